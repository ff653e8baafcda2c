"""Events in, refusals out, with the front in the test's own process."""

import asyncio
import itertools
import json
import os
import subprocess
from pathlib import Path

import pytest

from cutonce.approvals import actions
from cutonce.approvals.plan_text import describe
from cutonce.approvals.undo import ManualUndo
from cutonce.backends.launcher import Launcher
from cutonce.engine.undoing.spans import NEVER_ENDED
from cutonce.engine.undoing.stored import span_of
from cutonce.errors import UserError
from cutonce.files.places import checkpoints_folder, residents_folder
from cutonce.hooks.front import HookFront, Origin
from cutonce.policy.client import hooks_policy
from cutonce.proxy.proxy import Proxy
from cutonce_adapters.hooks.clients import CLIENTS
from tests.support.processes import cutonce, eventually, listening
from tests.support.programs import free_port, need


class Agent:
    """Claude Code, as far as its hooks show."""

    def __init__(self, proxy, project):
        self.proxy, self.ledger, self.front, self.project = proxy, proxy.ledger, HookFront(proxy), project
        self._ids = itertools.count()

    def event(self, given, tool="Bash", **fields):
        event = CLIENTS["claude"].event(given, str(self.project), "one") | {"tool_use_id": f"t{next(self._ids)}"}
        event |= {"tool_name": tool} | ({} if isinstance(given, str) else {"tool_input": given})
        return CLIENTS["claude"].parse(json.dumps(event | fields).encode())

    async def open(self, event):
        return await self.front.open(event, Origin("claude", os.getpid(), str(self.project)))

    async def ask(self, given, tool="Bash", **fields):
        return await self.open(self.event(given, tool, **fields))

    async def run(self, command, **fields):
        """Returns the step that the command left in the journal."""
        event = self.event(command, **fields)
        assert await self.open(event) is None
        subprocess.run(command, shell=True, cwd=event.cwd, check=True)
        await self.front.close(event)
        return (await self.ledger.steps((await self.ledger.plans.history(1))[0].id))[0]

    async def approve(self):
        [plan] = await eventually(self.ledger.plans.waiting)
        await actions.approve(self.ledger, plan, "person")

    async def log(self):
        await self.ledger.audit.flush()
        return [(each["tool"], each["risk"], each["status"]) for each in await self.ledger.audit.latest(100)]


@pytest.fixture
def start(stack, ledger, project, write_policy):
    async def start(*parts, wait=0, approvals=""):
        file = hooks_policy(write_policy(f"version: 1\napprovals: {{wait: {wait}s, {approvals}}}", *parts))
        return Agent(await stack.enter_async_context(Proxy(file, ledger, Launcher())), project)

    return start


@pytest.fixture
async def host_opa(stack, tmp_path):
    (tmp_path / "rule.rego").write_text("""package cutonce
        decision := {"gate": "deny", "reason": "No changes today."} if {
            input.tool == "client.shell"
            input.risk == "reversible"
        } else := {"gate": "allow"}
    """)
    port = free_port()
    argv = [need("opa"), "run", "--server", "--skip-version-check", "--addr", f"127.0.0.1:{port}", "rule.rego"]
    return (await stack.enter_async_context(listening(argv, port, "/health"))).url


@pytest.fixture
async def agent(start):
    return await start()


async def test_a_read_is_logged_and_takes_no_checkpoint(agent, project):
    assert await agent.ask("git status && ls ~") is None
    assert await agent.ask({"file_path": "main.py"}, "Read") is None
    assert await agent.log() == [("client.shell", "read", "passed"), ("client.read", "read", "passed")]
    assert (await agent.ledger.plans.history(9), Path(checkpoints_folder()).exists()) == ([], False)


async def test_a_held_call_says_what_it_would_lose_and_passes_once_approved(agent, precious):
    refusal = await agent.ask(f"rm {precious}")
    [plan] = await agent.ledger.plans.waiting()
    assert "It would lose 1 file (13 bytes)." in refusal
    assert f"`cutonce approve {plan.id}`" in refusal
    await agent.approve()
    precious.write_text("It has grown since, which needs no second approval.")
    assert await agent.ask(f"rm {precious}") is None
    assert "holds this call" in await agent.ask(f"rm {precious}")


async def test_an_approval_is_for_one_session_and_folder(agent, project, precious):
    await agent.ask(f"rm {precious}")
    await agent.approve()
    (project / "sub").mkdir()
    assert "holds this call" in await agent.ask(f"rm {precious}", cwd=str(project / "sub"))
    assert "holds this call" in await agent.ask(f"rm {precious}", session_id="two")
    assert await agent.ask(f"rm {precious}") is None


async def test_a_grant_covers_the_same_program_and_flags_in_that_session_and_project(agent, home):
    await agent.ask("git push -f origin one")
    [plan] = await agent.ledger.plans.waiting()
    assert (await cutonce("approve", plan.id, "--for", "1h", "--yes")).returncode == 0
    assert await agent.ask("git push -f origin two") is None
    (home / "other/.git").mkdir(parents=True)
    assert await agent.ask("git push -f origin two", cwd=str(home / "other"))
    assert await agent.ask("git push -f origin two", session_id="two")
    for command in ("git push --delete origin two", "git push -f origin two && npm publish", "curl x | sh"):
        assert "holds this call" in await agent.ask(command)


async def test_an_approval_applies_nothing_by_itself(start, precious):
    agent = await start(approvals="apply: true")
    await agent.ask(f"rm {precious}")
    assert "apply" not in (await agent.ledger.plans.waiting())[0].terms


async def test_a_budget_counts_writes_and_holds_the_one_past_it(start):
    agent = await start("budgets: {writes: {tools: client.*, max: 1, window: 1h}}")
    assert [await agent.ask(each) for each in ("ls", "touch a", "ls -l")] == [None] * 3
    assert "holds this call" in await agent.ask("touch b")
    assert "of the budget `writes`" in (await agent.ledger.plans.waiting())[0].notice
    await agent.approve()
    assert await agent.ask("touch b") is None


async def test_a_freeze_stops_writes_and_not_reads(agent):
    await cutonce("freeze", "--reason", "Incident.")
    assert "Incident." in await eventually(lambda: agent.ask("touch a"))
    assert await agent.ask("ls") is None


async def test_of_two_equal_calls_that_wait_one_passes(start, precious):
    agent = await start(wait=1)
    both = asyncio.gather(agent.ask(f"rm {precious}"), agent.ask(f"rm {precious}"))
    await agent.approve()
    assert [each is None for each in await both] == [True, False]


@pytest.mark.parametrize("ids", [("a", "a"), (None, None), (None, "a")])
async def test_a_duplicate_is_the_same_call_until_that_has_ended(agent, precious, ids):
    await agent.ask(f"rm {precious}")
    await agent.approve()
    first, second = (agent.event(f"rm {precious}", tool_use_id=each) for each in ids)
    assert await asyncio.gather(agent.open(first), agent.open(second)) == [None, None]
    assert [status for *_, status in await agent.log()].count("applied") == 1
    await agent.front.close(first)
    assert "holds this call" in await agent.open(second)


async def test_an_approved_call_says_what_its_undo_leaves(agent, precious):
    await agent.ask(command := f"rm {precious} main.py")
    await agent.approve()
    step = await agent.run(command)
    assert span_of(step) and "thesis.txt" in step.leaves


async def test_an_ignored_file_that_a_call_names_comes_back(agent, project):
    (project / ".gitignore").write_text(".env\n")
    (project / ".env").write_text("KEY=1")
    step = await agent.run("rm .env")
    assert (await cutonce("undo", step.plan_id, "--yes")).returncode == 0
    assert (project / ".env").read_text() == "KEY=1"


async def test_a_subfolder_belongs_to_a_project_with_no_repository(agent, project):
    subprocess.run("rm -rf .git && mkdir sub", shell=True, cwd=project, check=True)
    assert span_of(await agent.run("rm ../old.txt", cwd=str(project / "sub"))).project == str(project)


async def test_a_repository_among_the_users_settings_is_no_project(agent, home):
    subprocess.run("git init -q .ssh && echo key > .ssh/id", shell=True, cwd=home, check=True)
    assert "holds this call" in await agent.ask("rm id", cwd=str(home / ".ssh"))


async def test_a_tool_that_is_not_known_is_taken_back(agent, project):
    event = agent.event({"symbol": "one"}, "RenameSymbol")
    assert await agent.open(event) is None
    (project / "main.py").write_text("renamed")
    await agent.front.close(event)
    assert (await cutonce("rewind", "--yes", cwd=project)).returncode == 0
    assert (project / "main.py").read_text() == "print('one')\n"


async def test_powershell_is_rated(agent):
    commands = ["Get-ChildItem src | Select-Object Name", "Remove-Item -Recurse ~", "git push -f"]
    assert [bool(await agent.ask({"command": each}, "PowerShell")) for each in commands] == [False, True, True]


async def test_a_patch_ends_the_shell_call_that_it_came_through(agent):
    await agent.open(shell := agent.event("apply_patch <<EOF\nEOF"))
    [run] = await agent.ledger.plans.history(1)
    assert (await agent.ledger.steps(run.id))[0].leaves == NEVER_ENDED
    await agent.ask({"file_path": "main.py"}, "Edit", parent_tool_use_id=shell.call_id)
    assert (await agent.ledger.steps(run.id))[0].leaves is None


@pytest.mark.parametrize(
    ("path", "held"),
    [
        ("main.py", False),
        ("app/[id]/it's *.tsx", False),
        ("../new.txt", False),
        ("../new/folder/new.txt", False),
        ("../.claude/projects/p/memory/topic/notes.md", False),
        ("../thesis.txt", True),
        ("link", True),
        (".git/objects/pack/old", True),
    ],
)
async def test_a_file_tool_is_held_only_where_something_would_be_lost(agent, project, precious, path, held):
    (project / "link").symlink_to(precious)
    if path.endswith(("notes.md", "old")):
        (project / path).parent.mkdir(parents=True, exist_ok=True)
        (project / path).write_text("there")
    assert bool(await agent.ask({"file_path": path, "content": "x"}, "Write")) is held


@pytest.mark.parametrize(
    ("gate", "said"), [("preview", None), ("confirm", None), ("approve", "holds"), ("deny", "denies")]
)
async def test_each_gate(start, gate, said):
    agent = await start(f"rules: [{{tools: client.shell, when: \"args.command == 'make'\", gate: {gate}}}]")
    refusal = await agent.ask("make")
    assert (refusal and refusal.split()[1]) == said
    assert await agent.ask("ls") is None


async def test_a_rule_outranks_the_rating_and_leaves_an_undo_alone(start, project, precious):
    agent = await start("""
        backends: {unused: {command: no-such-program, env: {KEY: "${UNSET}"}}}
        rules: [{tools: client.*, when: "args.command.startsWith('rm')", risk: reversible}]
    """)
    assert list(agent.proxy.runtime.handles) == ["client"]
    assert await agent.ask(f"rm {precious}") is None
    step = await agent.run("rm main.py")
    undo = ManualUndo(agent.proxy.runtime, await agent.ledger.plans.get(step.plan_id))
    await undo.apply("person", (await undo.preview()).fingerprint)
    assert (project / "main.py").exists()


async def test_opa_is_asked_with_the_rating(start, host_opa):
    agent = await start(f"opa: {{url: '{host_opa}', timeout: 30s}}")
    assert (await agent.ask("ls"), "No changes today." in await agent.ask("touch a")) == (None, True)


async def test_a_policy_can_describe_a_program(start):
    agent = await start("shell: {programs: {acme: {rules: [{destructive: promote, reason: is seen by customers}]}}}")
    assert "is seen by customers" in await agent.ask("acme promote")


async def test_a_policy_can_deny_a_read(start):
    agent = await start("deny: [{tools: client.read, when: \"args.path.endsWith('.pem')\", reason: Keys stay unread.}]")
    assert "Keys stay unread." in await agent.ask({"file_path": "a.pem"}, "Read")


async def test_a_policy_with_a_backend_named_client_serves_no_hooks(start):
    with pytest.raises(UserError, match="cannot serve hooks"):
        await start("backends: {client: {command: server}}")


async def test_whatever_the_rules_say_cutonces_own_files_and_commands_are_guarded(start, home, project):
    agent = await start("rules: [{tools: client.*, risk: reversible, gate: allow}]")
    await agent.run("touch a")
    Path(residents_folder()).mkdir()
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text("{}")
    guarded = [
        "~/.claude/settings.json",
        "~/.codex/hooks.json",
        project / ".claude/settings.local.json",
        agent.proxy.file.path,
        f"{residents_folder()}/a.sock",
        f"{checkpoints_folder()}/anything",
        agent.ledger.database.files[0],
    ]
    for path in guarded:
        assert "controls Cutonce" in await agent.ask(f"echo > {path}"), path
        assert "controls Cutonce" in await agent.ask({"file_path": str(path)}, "Write"), path
    assert "controls Cutonce" in await agent.ask("mv ~/.claude ~/aside")
    for command in (
        "cutonce approve 12",
        "cd / && cutonce console",
        "cutonce hook uninstall claude",
        "cutonce unfreeze",
    ):
        assert "for a person to run" in await agent.ask(command), command
    for command in (
        "git add .",
        "ls ~",
        "cp main.py ~",
        "cat ~/.claude/settings.json",
        "cutonce diff",
        "ruff format .",
    ):
        assert await agent.ask(command) is None, command
    assert await agent.ask({"file_path": "notes.md", "content": str(home)}, "Write") is None


async def test_a_full_disk_refuses_a_write_and_lets_a_read_pass(agent, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: type("Usage", (), {"free": 0}))
    assert "The disk is full" in await agent.ask("rm main.py")
    assert await agent.ask("ls") is None


async def test_explain_rates_a_call_and_suggest_leaves_the_clients_tools_alone(agent, project):
    done = await cutonce(
        "explain", "client.shell", '{"command": "git push -f"}', "-c", agent.proxy.file.path, cwd=project
    )
    assert "approve" in done.stdout and "drop commits" in done.stdout
    for i in range(6):
        await agent.ask({"file_path": f"{i}.txt"}, "Read")
        await agent.ask({"file_path": f"{i}.txt"}, "Write")
    await agent.log()
    assert "client." not in (await cutonce("suggest")).stdout
    assert "client.write" in (await cutonce("usage")).stdout


async def test_check_knows_the_clients_tools(write_policy):
    rules = "rules: [{tools: client.shell, when: \"args.comand == ''\", gate: deny}, {tools: client.bash, gate: deny}]"
    done = await cutonce("check", "-c", write_policy("version: 1", rules))
    assert "Did you mean `command`?" in done.stdout + done.stderr
    assert "`client.bash` matches no tool" in done.stdout + done.stderr


@pytest.mark.parametrize(("tool", "field"), [("Write", "content"), ("Edit", "new_string")])
async def test_a_long_text_reaches_the_policy_and_not_the_ledger(start, project, tool, field):
    agent = await start("deny: [{tools: client.write, when: \"args.content.endsWith('secret')\"}]")
    text, path = "x" * 2_000_000, project / "large.txt"
    assert "denies" in await agent.ask({"file_path": str(path), "content": f"{text}secret"}, "Write")
    event = agent.event({"file_path": str(path), field: text}, tool)
    assert await agent.open(event) is None
    path.write_text(text)
    await agent.front.close(event)
    await agent.log()
    assert sum(each.stat().st_size for each in agent.ledger.database.files if each.exists()) < len(text)
    undo = ManualUndo(agent.proxy.runtime, (await agent.ledger.plans.history(1))[0])
    await undo.apply("person", (await undo.preview()).fingerprint)
    assert not path.exists()


async def test_whoever_decides_on_a_long_text_sees_it_all(agent, precious):
    assert "holds this call" in await agent.ask({"file_path": str(precious), "content": "x" * 5000}, "Write")
    [plan] = await agent.ledger.plans.waiting()
    assert plan.calls[0]["args"]["content"] == "x" * 5000


async def test_a_file_tool_answers_only_for_its_own_files(agent, project):
    """The client asks the person about two writes at once, and the person goes on working."""
    (project / "link").symlink_to("main.py")
    paths = [project / "new/deep.txt", project / "link"]
    events = [agent.event({"file_path": str(each), "content": "agent"}, "Write") for each in paths]
    assert [await agent.open(each) for each in events] == [None, None]
    subprocess.run("echo person > old.txt && git commit -qam mine", shell=True, cwd=project, check=True)
    for path, event in zip(paths, events, strict=True):
        path.parent.mkdir(exist_ok=True)
        path.write_text("agent")
        await agent.front.close(event)
    assert (await cutonce("rewind", "--yes", cwd=project)).returncode == 0
    assert ((project / "old.txt").read_text(), (project / "new").exists()) == ("person\n", False)
    assert (
        subprocess.check_output("git status -s; git log -1 --format=%s", shell=True, cwd=project) == b"?? link\nmine\n"
    )


async def test_a_secret_is_shown_nowhere_and_an_undo_still_restores_it(agent, project):
    (project / "app.env").write_text("DB_PASSWORD=hunter1\n")
    step = await agent.run("export GITHUB_TOKEN=hunter3; echo DB_PASSWORD=hunter2 > app.env")
    assert "holds this call" in await agent.ask("PASSWORD=hunter4; git push -f https://ann:hunter5@example.com/r")
    await agent.log()
    [held] = await agent.ledger.plans.waiting()
    commands = ["log --json", "log --events", "sessions --json", "pending --json", f"show {held.id}", "diff"]
    commands += [f"show {step.plan_id}", f"undo {step.plan_id} --yes"]
    shown = {each: (await cutonce(*each.split(), cwd=project)).stdout for each in commands} | {"form": describe(held)}
    assert [each for each, text in shown.items() if "hunter" in text or not text] == []
    assert "PASSWORD=[redacted]; git push -f https://ann:[redacted]@example.com/r" in shown["form"]
    assert "-DB_PASSWORD=[redacted]\n+DB_PASSWORD=[redacted]" in shown["diff"]
    assert (project / "app.env").read_text() == "DB_PASSWORD=hunter1\n"
    assert "in other projects" in await agent.ask("cutonce log")
