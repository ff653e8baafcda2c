"""A rewind takes nobody else's work, and misses none of the agent's."""

import json
import os
import random
import subprocess

import pytest

from cutonce.approvals.timeline import Period, choose
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Status
from cutonce.calls.caller import LOCAL
from cutonce.engine.planning.plan import OnConflict
from cutonce.hooks.front import HookFront, Origin
from cutonce.policy.client import hooks_policy
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.undo import Sources, undoing
from cutonce_adapters.hooks.clients import CLIENTS
from tests.support.processes import cutonce
from tests.support.programs import need


class Desk:
    """One project, with the sessions `A` and `B` and a person at work in it."""

    def __init__(self, proxy, root):
        self.proxy, self.ledger, self.front, self.root, self.count = proxy, proxy.ledger, HookFront(proxy), root, 0

    def sh(self, command, cwd=None):
        return subprocess.check_output(["bash", "-ec", command], cwd=cwd or self.root, text=True)

    def files(self):
        every = (each for each in self.root.rglob("*") if each.is_file() and ".git" not in each.parts)
        return {str(each.relative_to(self.root)): each.read_text() for each in every}

    async def begin(self, session, command=None, *, path=None, cwd=None, client="claude", started_in="", **given):
        self.count += 1
        event = CLIENTS[client].event(command, str(cwd or self.root), session) | {"tool_use_id": str(self.count)}
        event[CLIENTS[client].fields[2]] |= given
        if path:
            event |= {"tool_name": "Write", "tool_input": {"file_path": str(self.root / path), "content": ""}}
        parsed = CLIENTS[client].parse(json.dumps(event).encode())
        assert await self.front.open(parsed, Origin(client, os.getpid(), started_in)) is None
        return client, event

    async def end(self, call, **result):
        client, event = call
        closing = event | {"hook_event_name": CLIENTS[client].closing[0]} | result
        await self.front.close(CLIENTS[client].parse(json.dumps(closing).encode()))

    async def run(self, session, command, does=None, **options):
        call = await self.begin(session, command, **options)
        self.sh(does or command, options.get("cwd"))
        await self.end(call)

    async def write(self, session, path, text):
        await self.run(session, None, f"mkdir -p $(dirname {path}); echo {text} >> {path}", path=path)

    async def rewind(self, session, *, probable=False, skip=False):
        """Gives the plan's lines."""
        await self.ledger.audit.flush()
        target = Period(await self.ledger.sessions.named(session), probable=probable)
        async with undoing(self.ledger, target, Sources(self.proxy), OnConflict(skip)) as rewind:
            preview = await rewind.preview()
            if not preview.empty:
                self.answer = await rewind.apply("person", preview.fingerprint)
                assert self.answer.status is Status.APPLIED, self.answer
        return {name: "\n".join(lines) for name, lines in preview.impact.items()}


@pytest.fixture
async def desk(project, ledger, stack):
    return Desk(await stack.enter_async_context(Proxy(hooks_policy(None), ledger, Launcher())), project)


def copilot(text, **given):
    return {"client": "copilot", **given}, {"toolResult": {"resultType": "success", "textResultForLlm": text}}


BACKGROUNDS = {
    "Claude's flag or timeout": ({}, {"tool_response": {"backgroundTaskId": "b1"}}),
    "Copilot's async": copilot("<command started in background with shellId: 0>", mode="async"),
    "Copilot's timeout": copilot("<command with shellId: 1 is still running after 30 seconds.>"),
    "Gemini's flag": ({"client": "gemini", "is_background": True}, {}),
    "the shell's own": ({"command": "make > /dev/null &"}, {}),
    "interrupted, or Codex after 10 s": ({}, None),
}


@pytest.mark.parametrize("kind", BACKGROUNDS)
async def test_what_a_command_changes_in_the_background_goes_back_with_all(desk, kind):
    (given, result), before = BACKGROUNDS[kind], desk.files()
    call = await desk.begin("A", **{"command": "make"} | given)
    desk.sh("touch early")
    if result is not None:
        await desk.end(call, **result)
    desk.sh("rm old.txt; echo background >> main.py; git branch side")
    await desk.write("A", "main.py", "agent")
    await desk.write("B", "theirs", "B")
    leaves = (await desk.rewind("A"))["leaves"]
    assert [each in leaves for each in ("probably", "old.txt", "main.py", "side", "theirs")] == [True] * 4 + [False]
    assert (desk.files()["main.py"], "old.txt" in desk.files()) == ("print('one')\nbackground\n", False)
    await desk.rewind("A", probable=True)
    assert (desk.files(), desk.sh("git branch --list side")) == (before | {"theirs": "B\n"}, "")
    assert not any((await desk.rewind("A", probable=True)).values())


async def test_all_takes_a_whole_session_back_at_once_and_is_undone(desk):
    before = desk.files()
    await desk.begin("A", "make")
    desk.sh("echo 1 >> main.py")
    await desk.write("A", "main.py", "2")
    desk.sh("echo 3 >> main.py; mkdir new; touch new/a")
    await desk.write("B", "new/b", "B")
    after = desk.files()
    await desk.ledger.audit.flush()
    refused = await cutonce("rewind", "A", "--yes")
    assert ("`rewind --all`" in refused.stderr, desk.files()) == (True, after)
    done = await cutonce("rewind", "A", "--all", "--yes")
    assert desk.files() == before | {"new/b": "B\n"}, done
    done = await cutonce("undo", "--yes", done.stdout.split("cutonce undo ")[-1][:32])
    assert desk.files() == after, done


async def test_a_declined_write_answers_for_no_other_file(desk):
    await desk.begin("A", path="a.py")
    desk.sh("echo person > main.py")
    assert not any((await desk.rewind("A", probable=True)).values())


@pytest.mark.parametrize("ends_first", ["A", "B"])
@pytest.mark.parametrize("command", [None, "echo B > b.py", "git add -A && git commit -qm B"])
async def test_another_session_s_work_during_a_command_is_that_session_s(desk, command, ends_first):
    before, tests = desk.files(), await desk.begin("A", "pytest")
    desk.sh("touch report")
    calls = {"A": tests, "B": await desk.begin("B", command, path=None if command else "b.py")}
    desk.sh("echo B > b.py" + "; git add b.py; git commit -qm B" * ("git" in str(command)))
    git = desk.sh("git show-ref; git ls-files -s")
    for each in (calls.pop(ends_first), *calls.values()):
        await desk.end(each)
    assert "`b.py`" in (await desk.rewind("A", probable=True))["leaves"]
    assert (desk.files(), desk.sh("git show-ref; git ls-files -s")) == (before | {"b.py": "B\n"}, git)
    await desk.rewind("B")
    assert (desk.files(), desk.sh("git log --format=%s")) == (before, "first\n")


async def test_another_session_s_write_through_a_server_stays(desk, guard):
    backend = {"pack": "filesystem", "command": need("mcp-server-filesystem"), "args": [str(desk.root)]}
    server = await guard(f"version: 1\ngates: {{reversible: allow}}\nbackends: {json.dumps({'s': backend})}")
    before, tests = desk.files(), await desk.begin("A", "pytest")
    desk.sh("touch report")
    await server.result("write_file", LOCAL.in_session("B"), path=str(desk.root / "b.py"), content="B")
    await desk.end(tests)
    await desk.rewind("A", probable=True)
    assert desk.files() == before | {"b.py": "B"}


async def test_what_either_of_two_commands_may_have_changed_waits_for_all(desk):
    before, tests = desk.files(), await desk.begin("A", "pytest")
    desk.sh("touch report")
    await desk.run("B", "make", "touch built")
    await desk.end(tests)
    for session in "AB":
        assert "`built`" in (await desk.rewind(session))["leaves"]
        assert desk.files() == before | {"built": ""}
    await desk.rewind("A", probable=True)
    assert desk.files() == before


@pytest.mark.parametrize("who", ["B", "a person"])
@pytest.mark.parametrize("head", ["-b side", "--detach"])
async def test_a_stash_in_another_worktree_stays(desk, home, who, head):
    desk.sh(f"git worktree add -q {head} ../other; echo theirs > ../other/main.py")
    before, tests = desk.files(), await desk.begin("A", "pytest")
    desk.sh("touch report")
    if who == "B":
        await desk.run("B", "git stash -q; git tag mark", cwd=home / "other")
    else:
        desk.sh("git -C ../other stash -q")
    await desk.end(tests)
    await desk.rewind("A")
    assert (desk.files(), desk.sh("git show stash@{0}:main.py")) == (before, "theirs\n")
    assert desk.sh("git tag") == "mark\n" * (who == "B")


async def test_a_person_s_work_stays_after_their_worktree_left_the_branch(desk):
    desk.sh("git worktree add -q -b side ../other")
    theirs = "git commit -qm theirs --allow-empty; echo theirs > main.py; git stash -q; git switch -q --detach @^"
    await desk.run("A", "pytest", f"touch report; cd ../other; {theirs}")
    await desk.rewind("A")
    assert desk.sh("git log -1 --format=%s side; git show stash:main.py") == "theirs\ntheirs\n"


async def test_the_agent_s_own_stash_goes_back_beside_another_worktree(desk):
    desk.sh("git worktree add -q --detach ../other; echo mine > main.py")
    await desk.run("A", "git stash -q")
    await desk.rewind("A")
    assert desk.sh("git stash list; cat main.py") == "mine\n"


@pytest.mark.parametrize("command", ["cd {} && make", "git -C {} commit -am work"])
@pytest.mark.parametrize(("folder", "named"), [("inner", True), ("../other", True), ("src", False)])
async def test_a_command_that_works_where_no_checkpoint_looks_is_named(desk, command, folder, named):
    desk.sh("git worktree add -q inner; git clone -q . ../other; mkdir src")
    await desk.run("A", command.format(folder), f"echo agent > {folder}/main.py")
    assert ("is not seen" in (await desk.rewind("A"))["leaves"]) is named


@pytest.mark.parametrize("twice", [False, True])
async def test_a_person_s_edit_survives_a_write_that_waits_at_its_prompt(desk, twice):
    waiting = await desk.begin("A", path="a.py")
    if twice:
        await desk.write("A", "b.py", "subagent")
    desk.sh("echo person >> b.py")
    await desk.write("A", "b.py", "subagent")
    desk.sh("touch a.py")
    await desk.end(waiting)
    await desk.rewind("A", skip=True)
    assert desk.files()["b.py"] == ("subagent\nperson\nsubagent\n" if twice else "person\n")
    assert "a.py" not in desk.files()


@pytest.mark.parametrize("says_where", [False, True])
async def test_a_session_stays_its_folder_s_latest_after_a_restart_in_a_submodule(desk, monkeypatch, says_where):
    desk.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule add -q ../lib; git commit -qm lib")
    started_in = str(desk.root) * says_where
    await desk.run("B", "touch earlier", started_in=started_in)
    before = desk.files()
    await desk.run("A", "touch top", started_in=started_in)
    desk.front = HookFront(desk.proxy)
    await desk.run("A", "touch inner", cwd=desk.root / "lib", started_in=started_in)
    await desk.ledger.audit.flush()
    monkeypatch.chdir(desk.root)
    [session] = (await choose(desk.ledger, None, None, None, None, desk.root / "none.yaml")).sessions
    await desk.rewind(session.id)
    assert desk.files() == before


@pytest.mark.parametrize(
    "push", ["git push -q origin HEAD:main", "git -C . push -qu origin HEAD:new", "git push -q origin v1"]
)
async def test_a_push_stays_and_git_still_knows_of_it(desk, push):
    desk.sh("git init -q --bare ../remote; git remote add origin ../remote; git push -q origin HEAD:main; git tag v1")
    await desk.run("A", "git commit -qm second --allow-empty")
    await desk.run("A", push)
    remote = desk.sh("git for-each-ref refs/remotes")
    assert "What it pushed stays on the remote." in (await desk.rewind("A"))["leaves"]
    assert (desk.sh("git for-each-ref refs/remotes"), desk.sh("git log --format=%s")) == (remote, "first\n")


async def test_the_plan_marks_the_files_that_a_command_did_not_name(desk):
    await desk.write("A", "main.py", "agent")
    await desk.write("A", "new/a.py", "agent")
    await desk.run("A", "rm old.txt; make", "rm old.txt; echo person | tee notes >> main.py")
    lines = (await desk.rewind("A"))["takesBack"].splitlines()
    assert [os.path.basename(each.split(" (")[0]) for each in lines if "did not name" in each] == ["main.py", "notes"]


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHECKPOINT_SEEDS", "4"))))
async def test_in_any_order_nobody_else_s_work_is_gone(desk, seed):
    """Everyone appends lines that say who wrote them. The person saves whenever no command of `A` runs."""
    rng, running, names = random.Random(seed), [], ["a", "b", "c", "d/e", "d/f", "main.py"]
    for number in range(24):
        who, name = rng.choice(["A", "A", "B", "B", "person"]), rng.choice(names)
        append = f"mkdir -p $(dirname {name}); echo {who} {number} >> {name}"
        if running and rng.random() < 0.4:
            _, call, does = running.pop(rng.randrange(len(running)))
            desk.sh(does)
            await desk.end(call)
        elif who == "person":
            desk.sh("" if any(owner == "A's shell" for owner, *_ in running) else append)
        elif (tool := rng.choice(["write", "named", "script"])) == "write":
            running.append((who, await desk.begin(who, path=name), append))
        else:
            call = await desk.begin(who, f"echo >> {name}" if tool == "named" else f"make {number}")
            running.append((f"{who}'s shell", call, append))
    for _, call, does in running:
        desk.sh(does)
        await desk.end(call)

    def lines():
        return {(name, line) for name, text in desk.files().items() for line in text.splitlines()}

    written, plan = lines(), await desk.rewind("A", skip=True)
    assert {each for each in written if not each[1].startswith("A ")} <= lines()
    for name in {name for name, line in lines() if line.startswith("A ")}:
        assert f"`{name}`" in plan["leaves"] or f"/{name}: " in plan["changed"], plan
