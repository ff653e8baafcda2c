"""Each real client, against a mock model on loopback: a refusal, an approval, and a session that is taken back."""

import asyncio
import json
import os
import subprocess
import sys

import pytest

from cutonce.approvals import actions
from cutonce.hooks import setup
from cutonce.hooks.command import NAMES
from tests.hooks.conftest import GIT
from tests.support import mock_model
from tests.support.processes import CUTONCE, cutonce, eventually, run
from tests.support.programs import PATH, need

ADDITION = "*** Begin Patch\n*** Add File: new.txt\n+new\n*** End Patch\n"
CHANGE = "*** Begin Patch\n*** Update File: main.py\n@@\n-print('one')\n+print('two')\n*** End Patch\n"


def edits(client, project):
    """Calls that add `new.txt` and change `main.py`."""
    new, main = str(project / "new.txt"), str(project / "main.py")
    change = {"file_path": main, "old_string": "one", "new_string": "two"}
    return {
        "claude": [["Write", {"file_path": new, "content": "new\n"}], ["Read", {"file_path": main}], ["Edit", change]],
        "codex": [["apply_patch", ADDITION], shell(client, f"apply_patch <<'EOF'\n{CHANGE}EOF")],
        "gemini": [
            ["write_file", {"file_path": new, "content": "new\n"}],
            ["read_file", {"file_path": main}],
            ["replace", change | {"instruction": "Count on."}],
        ],
        "copilot": [
            ["create", {"path": new, "file_text": "new\n"}],
            ["view", {"path": main}],
            ["edit", {"path": main, "old_str": "one", "new_str": "two"}],
        ],
    }[client]


def shell(client, command):
    if client == "codex":
        return ["exec_command", {"cmd": command}]
    tool = {"claude": "Bash", "gemini": "run_shell_command", "copilot": "bash"}[client]
    return [tool, {"command": command, "description": "Work."}]


def add_proxy(client, home):
    """Also gives the client an MCP server behind `cutonce wrap`, and returns a call to it."""
    variables = {name: os.environ[name] for name in ("CUTONCE_LEDGER", "XDG_STATE_HOME")}
    server = {"command": CUTONCE, "args": ["wrap", "--", need("mcp-server-time")], "env": variables}
    settings, given = {"mcpServers": {"t": server}}, {"timezone": "UTC"}
    toml = f"[mcp_servers.t]\nrequired = true\ncommand = {json.dumps(CUTONCE)}\nargs = {json.dumps(server['args'])}\n"
    file, text, call = {
        "claude": (".claude.json", settings, ["mcp__t__get_current_time", given]),
        "codex": (
            ".codex/config.toml",
            f"{toml}startup_timeout_sec = 60\nenv_vars = {json.dumps(list(variables))}",
            ["exec", f"text(await tools.mcp__t__get_current_time({json.dumps(given)}))"],
        ),
        "gemini": (
            ".gemini/settings.json",
            settings | {"security": {"auth": {"selectedType": "gemini-api-key"}}},
            ["mcp_t_get_current_time", given],
        ),
        "copilot": (".copilot/mcp-config.json", settings, ["t-get_current_time", given]),
    }[client]
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text(text if isinstance(text, str) else json.dumps(text))
    return call


def state(project):
    git = subprocess.check_output("git show-ref --head && git status --porcelain", shell=True, cwd=project)
    return git, {each.name: each.read_bytes() for each in project.iterdir() if each.is_file()}


def session_of(client, project, calls):
    variables = {name: os.environ[name] for name in ("HOME", "CUTONCE_LEDGER", "XDG_STATE_HOME", *GIT)} | {"PATH": PATH}
    offline = [need("unshare"), "--map-root-user", "--net", sys.executable, "-P", mock_model.__file__]
    return run(*offline, client, need(client), stdin=json.dumps(calls), cwd=project, env=variables)


@pytest.mark.parametrize("client", NAMES)
async def test_a_session(client, home, project, precious, ledger):
    (spare := home / "spare.txt").write_text("not needed")
    timing = add_proxy(client, home)
    assert (await cutonce("hook", "install", client)).returncode == 0
    before = state(project)

    commands = [
        "rm old.txt && git add -A && git commit -qm work && false",
        "cutonce approve 1234",
        f"rm {precious}",
        f"rm {spare}",
    ]
    calls = [*edits(client, project), timing, *(shell(client, each) for each in commands)]
    session = asyncio.create_task(session_of(client, project, calls))

    async def held():
        assert not session.done(), session.result()
        return await ledger.plans.waiting()

    [first] = await eventually(held, 120)
    assert first.impact["files"]["paths"] == [str(precious)]
    await actions.reject(ledger, first, "person", "That is my thesis.")
    [second] = await eventually(held)
    assert spare.exists()
    await actions.approve(ledger, second, "person")
    done = await session

    *_, time, _, own, rejected, _ = json.loads(done.stdout)
    assert "`cutonce approve` is for a person" in own
    assert "That is my thesis." in rejected
    assert "datetime" in time
    await cutonce("hook", "stop")
    log = await ledger.audit.latest(100)
    assert [each["tool"] for each in log if not each["tool"].startswith("client.")] == ["get_current_time"]
    assert len({each["session"] for each in log}) == 1
    assert (precious.exists(), spare.exists()) == (True, False)
    assert state(project)[1] == {"main.py": b"print('two')\n", "new.txt": b"new\n"}
    assert subprocess.check_output(["git", "log", "--format=%s"], cwd=project) == b"work\nfirst\n"

    rewound = await cutonce("rewind", "--yes", cwd=project)
    assert state(project) == before, rewound
    assert "spare.txt" in rewound.stdout  # It cannot be taken back, and is listed.
    assert "not reported" not in rewound.stdout


@pytest.fixture
def guarded(project, write_policy):
    """Runs a client under a policy that denies `private/`, and gives what the model was told."""
    (project / "private").mkdir()
    (project / "private/util.py").write_text("one")
    denial = "{tools: client.*, when: \"has(args.path) && args.path.contains('/private')\", reason: Keep out.}"

    async def guarded(client, *calls):
        setup.install(client, write_policy(f"version: 1\napprovals: {{wait: 0s}}\ndeny: [{denial}]"))
        done = await session_of(client, project, calls)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return guarded


async def test_codex_keeps_its_project_and_check_knows_its_trust(guarded, home):
    (home / ".ssh").mkdir()
    (key := home / ".ssh/id_ed25519").write_text("key")
    [told] = await guarded("codex", ["exec_command", {"cmd": "rm id_ed25519", "workdir": str(key.parent)}])
    assert ("holds this call" in told, key.exists()) == (True, True)
    assert setup.check("codex") is None
    assert "Codex skips" in (await cutonce("hook", "install", "codex")).stdout


async def test_gemini_cannot_name_a_denied_file_in_another_way(guarded, home, project):
    (home / ".gemini").mkdir()
    (home / ".gemini/settings.json").write_text('{"security": {"auth": {"selectedType": "gemini-api-key"}}}')
    change = {"old_string": "one", "new_string": "two", "instruction": "Count on."}
    bare, *others = await guarded(
        "gemini",
        ["replace", {"file_path": "util.py", **change}],
        ["replace", {"file_path": "@private/util.py", **change}],
        ["write_file", {"file_path": "%70rivate/util.py", "content": "two"}],
    )
    assert ("absolute path" in bare, ["Keep out." in each for each in others]) == (True, [True, True])
    assert (project / "private/util.py").read_text() == "one"


async def test_each_path_of_copilots_search_reaches_the_policy(guarded):
    calls = [[tool, {"pattern": "one", "paths": ["main.py", "private"]}] for tool in ("grep", "rg")]
    assert ["Keep out." in each for each in await guarded("copilot", *calls)] == [True, True]


async def test_claude_asks_before_it_removes_a_worktree(guarded, project):
    calls = [["EnterWorktree", {"name": "w"}], ["ExitWorktree", {"action": "remove", "discard_changes": True}]]
    assert "holds this call" in (await guarded("claude", *calls))[-1]
    assert (project / ".claude/worktrees/w/main.py").exists()


async def test_claude_s_background_command_goes_back_with_all(guarded, project):
    (project / "job.sh").write_text("sleep 2; rm old.txt")
    before, job = state(project), ["Bash", {"command": "bash job.sh", "run_in_background": True}]
    await guarded("claude", job, shell("claude", "while [ -e old.txt ]; do sleep 0.1; done"))
    assert not (project / "old.txt").exists()
    rewound = await cutonce("rewind", "--all", "--yes", cwd=project)
    assert state(project) == before, rewound
