"""A rewind of a client's own shell, alone and in turn with the filesystem server."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from mcp import Client, StdioServerParameters

from cutonce.approvals import actions
from cutonce.approvals.changes import changes, summary
from cutonce.approvals.plan_view import PlanView
from cutonce.approvals.timeline import Period
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Status
from cutonce.calls.caller import LOCAL
from cutonce.catalog.controls import TOKEN
from cutonce.engine.planning.plan import OnConflict
from cutonce.engine.undoing.spans import close_span, open_span
from cutonce.errors import NotPossible
from cutonce.policy.client import hooks_policy
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.undo import Sources, undoing
from cutonce.server.console.service import ApproverService
from cutonce.server.console.sign_in import Approver
from tests.support.processes import CUTONCE, cutonce, eventually, run
from tests.support.programs import ROOT, need

CALLER = LOCAL.in_session("chat")


def state(root):
    files = {each: each.read_bytes() for each in root.rglob("*") if each.is_file() and ".git" not in each.parts}
    git = subprocess.run("git show-ref --head; git ls-files -s", shell=True, cwd=root, capture_output=True)
    return files, git.stdout


class Agent:
    def __init__(self, project, client):
        self.project, self.client, self.ledger, self.files = project, client, client.ledger, None

    async def shell(self, command, *, ends=True, approved=False):
        args = {"command": command, "cwd": str(self.project), "project": str(self.project)}
        answer = await self.client.call("client.shell", args, CALLER)
        if approved:
            await actions.approve(self.ledger, await self.ledger.plans.get(answer.plan_id), "person")
            answer = await self.client.call("client.shell", args | {TOKEN: answer.plan_id}, CALLER)
        assert answer.status in (Status.PASSED, Status.APPLIED), answer
        await open_span(self.client.runtime, command, answer)
        await asyncio.to_thread(subprocess.run, command, shell=True, cwd=self.project, check=True)
        if ends:
            await close_span(self.client.runtime, command)

    async def write(self, name, content):
        result = await self.files.result("write_file", CALLER, path=str(self.project / name), content=content)
        assert not result.get("isError"), result

    async def period(self):
        return Period(await self.ledger.sessions.latest())

    async def rewind(self, what=None, *, skip_changed=False, force=False):
        sources = Sources(self.files and self.files.proxy, recorded=True)
        async with undoing(
            self.ledger, what or await self.period(), sources, OnConflict(skip_changed, force)
        ) as rewind:
            self.preview = await rewind.preview()
            return await rewind.apply("person", self.preview.fingerprint)

    async def undo(self, answer):
        return await self.rewind(await self.ledger.plans.get(answer.plan_id))


@pytest.fixture
async def agent(project, ledger, stack):
    return Agent(project, await stack.enter_async_context(Proxy(hooks_policy(None), ledger, Launcher())))


@pytest.fixture
async def mixed(agent, guard):
    backend = {"pack": "filesystem", "command": need("mcp-server-filesystem"), "args": [str(agent.project)]}
    agent.files = await guard(f"version: 1\ngates: {{reversible: allow}}\nbackends: {json.dumps({'s': backend})}")
    return agent


async def test_real_hook_events_go_back_with_a_bare_command(project, hook):
    before = state(project)
    for number, command in enumerate(["rm old.txt", "echo two >> main.py && git commit -qam second", "make -v"]):
        event = {"session_id": "abc", "cwd": str(project), "tool_name": "Bash", "tool_use_id": str(number)}
        event["tool_input"] = {"command": command}
        assert (await hook(event | {"hook_event_name": "PreToolUse"})).stdout == ""
        subprocess.run(command, shell=True, cwd=project, capture_output=True)
        await hook(event | {"hook_event_name": "PostToolUse"})
    diff = (await cutonce("diff", cwd=project)).stdout
    assert ("+two\n" in diff, "--- a/old.txt\n+++ /dev/null" in diff, "make" in diff) == (True, True, False)
    done = await cutonce("rewind", "--yes", cwd=project)
    assert f"bring back {project}/old.txt" in done.stdout, done.stderr
    assert state(project) == before


async def test_a_shell_and_a_server_that_change_one_file_in_turn(mixed, project):
    before = state(project)
    await mixed.shell("echo shell >> main.py; echo a > other.txt")
    await mixed.write("main.py", "server\n")
    await mixed.shell("echo again >> main.py; echo b >> other.txt; git commit -qam second")
    await mixed.write("main.py", "last\n")
    await mixed.write("old.txt", "only the server\n")
    await mixed.shell("git branch side; mv old.txt older.txt")
    after = state(project)
    diff = (await changes((await (await mixed.period()).work(mixed.ledger)).writes, str(project))).diff
    assert all(f"+{line}\n" in diff for line in ("shell", "server", "again", "last"))
    for _ in range(2):
        answer = await mixed.rewind()
        assert (answer.status, state(project)) == (Status.APPLIED, before), answer
        assert ((await mixed.undo(answer)).status, state(project)) == (Status.APPLIED, after)


@pytest.mark.parametrize("name", ["main.py", "other.txt"], ids=["shared with the server", "the shell's alone"])
async def test_a_person_s_edit_between_calls_is_never_lost(mixed, project, name):
    await mixed.shell("echo shell >> main.py; echo a > other.txt; rm old.txt")
    with open(project / name, "a") as file:
        file.write("person\n")
    await mixed.write("main.py", (project / "main.py").read_text() + "server\n")
    await mixed.shell("echo again >> main.py; echo b >> other.txt")
    after = state(project)
    try:
        reason = (await mixed.rewind()).reason
    except NotPossible as refusal:
        reason = str(refusal)
    assert (name in reason, state(project)) == (True, after)
    await mixed.rewind(skip_changed=True)
    assert ("person\n" in (project / name).read_text(), (project / "old.txt").read_bytes()) == (True, b"old\r\n")


async def test_what_was_left_alone_goes_back_once_it_can(agent, project):
    before = state(project)
    await agent.shell("echo agent > main.py; rm old.txt")
    (project / "main.py").write_text("person\n")
    await agent.rewind(skip_changed=True)
    assert ((project / "main.py").read_text(), (project / "old.txt").exists()) == ("person\n", True)
    (project / "main.py").write_text("agent\n")
    await agent.rewind()
    assert state(project) == before


async def test_after_a_skip_each_call_s_state_is_true(agent, project):
    await agent.shell("echo agent > main.py; echo a > gone.txt")
    await agent.shell("rm old.txt")
    await agent.shell("echo again >> main.py")
    after, period = state(project), await agent.period()

    async def statuses():
        return [(await PlanView.read(agent.ledger, run)).status for run, _ in (await period.runs(agent.ledger))[:3]]

    (project / "main.py").write_text("person\n")
    skipped = await agent.rewind(skip_changed=True)
    assert [(project / name).exists() for name in ("old.txt", "gone.txt")] == [True, False]
    assert await statuses() == ["partly_undone", "undone", "applied"]
    diff = (await changes((await period.work(agent.ledger)).writes, str(project))).diff
    assert [name in diff for name in ("main.py", "old.txt", "gone.txt")] == [True, False, False]
    assert "nothing else to take back" in (await cutonce("rewind", "chat", "--skip-changed")).stdout
    await agent.undo(skipped)
    (project / "main.py").write_text("agent\nagain\n")
    assert (state(project), await statuses()) == (after, ["applied"] * 3)


async def test_a_file_that_an_undo_deletes_or_force_overwrites_comes_back(agent, project):
    before = state(project)
    await agent.shell("echo a person saved this meanwhile > notes.txt; echo agent > main.py")
    [run] = await agent.ledger.plans.history(1)
    (project / "main.py").write_text("person\n")
    after = state(project)
    with pytest.raises(NotPossible, match="--force"):
        await agent.rewind(run)
    forced = await agent.rewind(run, force=True)
    assert (state(project), "main.py" in agent.preview.impact["overwrites"][0]) == (before, True)
    assert ((await agent.undo(forced)).status, state(project)) == (Status.APPLIED, after)


async def test_a_call_that_never_ended_is_listed_and_stays(agent, project):
    await agent.shell("rm old.txt")
    await agent.shell("echo unseen > main.py", ends=False)
    await agent.rewind()
    assert "echo unseen" in agent.preview.impact["leaves"][0]
    assert ((project / "main.py").read_text(), (project / "old.txt").exists()) == ("unseen\n", True)


@pytest.mark.parametrize("boundary", ["journalled sent", "journalled sent done undone"])
async def test_a_killed_rewind_is_finished_and_then_undone_whole(agent, project, boundary):
    before = state(project)
    await agent.shell("echo 1 > main.py; rm old.txt")
    await agent.shell("echo 2 > main.py; git commit -qam second")
    after = state(project)
    (project.parent / "trap").write_text(f"SIGKILL {boundary}")
    command = (sys.executable, "-P", ROOT / "tests/support/crashing.py", "rewind", "chat", "--yes")
    assert (await run(*command, cwd=project.parent, env=os.environ)).returncode == -9
    answer = await agent.rewind()
    assert (state(project), await agent.ledger.plans.waiting()) == (before, [])
    assert ((await agent.undo(answer)).status, state(project)) == (Status.APPLIED, after)


@pytest.mark.parametrize("target", ["thesis.txt", "main.py"])
async def test_a_file_that_was_moved_in_from_outside_is_not_deleted(agent, project, precious, target):
    await agent.shell("echo shell >> main.py; rm old.txt")
    await agent.shell(f"mv {precious} {target}; git branch side", approved=True)
    await agent.rewind()
    assert ((project / target).read_text(), (project / "old.txt").exists()) == ("years of work", True)
    assert f"all that is left of `{precious}`" in agent.preview.impact["leaves"][0]


async def test_one_call_is_undone_in_the_console_by_the_ledger_s_owner_alone(agent, project):
    before = state(project)
    await agent.shell("rm old.txt")
    [run] = await agent.ledger.plans.history(1)
    owner, other = (
        ApproverService(Approver("ada", "", actions.Via("console", roles)), agent.ledger, None) for roles in (None, [])
    )
    assert (owner.can_undo(run), other.can_undo(run)) == (True, False)
    with pytest.raises(NotPossible, match="cannot reach"):
        await other.preview_undo(run)
    await owner.undo(run, (await owner.preview_undo(run)).fingerprint)
    assert state(project) == before


@pytest.mark.parametrize("edit", ["an intent", "the backend's folders"])
async def test_one_policy_for_hooks_and_a_server_is_edited_in_the_session(project, home, hook, edit):
    def save(folders=(project,), intents=""):
        backend = {"pack": "filesystem", "command": need("mcp-server-filesystem"), "args": [*map(str, folders)]}
        rest = f"gates: {{reversible: allow}}\nintents: {{{intents}}}"
        policy.write_text(f"version: 1\nbackends: {json.dumps({'s': backend})}\n{rest}")

    async def shell(command, meanwhile=lambda: None):
        event = {"session_id": "abc", "cwd": str(project), "tool_name": "Bash", "tool_input": {"command": command}}
        assert (await hook(event | {"hook_event_name": "PreToolUse"}, policy=policy)).stdout == ""
        subprocess.run(command, shell=True, cwd=project, check=True)
        meanwhile()
        assert (await hook(event | {"hook_event_name": "PostToolUse"}, policy=policy)).stderr == ""

    async def write(text):
        assert not (await files.call_tool("write_file", {"path": str(project / "main.py"), "content": text})).is_error

    async def reloaded():
        return "added" in [each.name for each in (await files.list_tools()).tools]

    policy, before = home / "policy.yaml", state(project)
    (other := home / "other").mkdir()
    folders = [project, other] if "folders" in edit else [project]
    save()
    (earlier := home / "earlier.yaml").write_text(policy.read_text())
    server = StdioServerParameters(command=CUTONCE, args=["serve", "--stdio", "-c", str(policy)], env=dict(os.environ))
    async with Client(server) as files:
        await write("first\n")
        added = "added: {description: d, returns: [1]}"
        await shell("echo shell >> main.py; rm old.txt", lambda: save(folders, added))
        await eventually(reloaded, 20)
        await write("second\n")
        await shell("git commit -qam second")
    after = state(project)
    done = await cutonce("rewind", "--yes", cwd=project)
    named = ["-c", earlier] if "folders" in edit else []
    if named:
        assert ("as it was then with `-c FILE`" in done.stdout + done.stderr, state(project)) == (True, after)
        done = await cutonce("rewind", "--yes", *named, cwd=project)
    assert state(project) == before, done
    done = await cutonce("undo", "--yes", *named, done.stdout.split("cutonce undo ")[-1][:32], cwd=project)
    assert state(project) == after, done


@pytest.mark.parametrize("command", ["git reset -q --hard && git clean -qfd", "git stash -qa && git stash drop -q"])
async def test_ignored_files_that_git_takes_away_come_back(agent, project, command):
    subprocess.run("touch .gitignore; git add .; git commit -qm rules", shell=True, cwd=project, check=True)
    (project / ".gitignore").write_text(".env\n")
    (project / ".env").write_text("KEY=1\n")
    before = state(project)
    await agent.shell(command)
    assert not (project / ".env").exists()
    await agent.rewind()
    assert state(project) == before


TRACKS_ENV = """
    printf '.env\\nlogs\\n' > .gitignore; git add .; git commit -qm rules; git checkout -qb other
    mkdir logs; echo theirs | tee .env > logs/a; git add -f .env logs; git commit -qm tracked; git checkout -q -
    mkdir logs; echo mine | tee .env logs/a > logs/b
"""


@pytest.mark.parametrize(
    "command",
    [
        *("git checkout -q other", "git switch -qc new other", "git pull -q . other", "git reset -q --hard other"),
        "git checkout -q other && git checkout -q -",
    ],
)
async def test_ignored_files_that_git_overwrites_come_back(agent, project, command):
    subprocess.run(TRACKS_ENV, shell=True, cwd=project, check=True)
    before = state(project)
    await agent.shell(command)
    assert state(project)[0].get(project / ".env") != b"mine\n"
    await agent.rewind()
    assert state(project) == before


async def test_an_ignored_log_that_grows_beside_a_checkout_is_no_conflict(agent, project):
    subprocess.run(TRACKS_ENV + "echo 'date >> logs/b' > test.sh", shell=True, cwd=project, check=True)
    await agent.shell("git checkout -q other && sh test.sh")
    (project / "logs/b").write_text("later\n")
    await agent.rewind()
    assert [(project / name).read_text() for name in (".env", "logs/a", "logs/b")] == ["mine\n", "mine\n", "later\n"]
    assert agent.preview.impact["leaves"] == [f"{project}/logs/b: someone else has changed it since."]


async def test_a_script_s_checkout_over_an_ignored_file_goes_back(agent, project):
    subprocess.run(TRACKS_ENV + "echo git checkout -q other > go.sh", shell=True, cwd=project, check=True)
    await agent.shell("sh go.sh")
    await agent.rewind()
    assert (project / ".env").read_text() == "mine\n"


async def test_a_staged_deletion_is_listed_as_one_deleted_file(agent):
    await agent.shell("git rm -q old.txt")
    [session] = await agent.ledger.sessions.latest()
    assert [os.path.basename(each) for each in (await summary(agent.ledger, session)).deleted] == ["old.txt"]
