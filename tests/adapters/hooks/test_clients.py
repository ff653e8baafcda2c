"""Events in the shapes that the real clients send."""

import json

import pytest

from cutonce_adapters.hooks.clients import CLIENTS
from cutonce_adapters.hooks.events import BadEvent
from cutonce_adapters.hooks.settings import with_hooks

PATCH = """*** Begin Patch\r
*** Add File: a b.txt\r
+*** Delete File: only text
*** Update File: old.py
*** Move to: ../new.py
*** Delete File: /etc/gone
*** End Patch"""


def parse(client, tool, given, **fields):
    _, name, arguments = CLIENTS[client].fields
    event = CLIENTS[client].event("", "/p", "s") | {name: tool, arguments: given} | fields
    return CLIENTS[client].parse(json.dumps(event).encode())


@pytest.mark.parametrize(
    ("client", "tool", "given", "call"),
    [
        ("claude", "Bash", {"command": "ls", "description": "List."}, ("shell", {"command": "ls"})),
        ("claude", "Bash", {"command": "echo \ud83d"}, ("shell", {"command": "echo \ufffd"})),
        ("claude", "Grep", {"pattern": "x"}, ("read", {"path": "/p"})),
        (
            "gemini",
            "run_shell_command",
            {"command": "ls", "dir_path": "a"},
            ("shell", {"command": "ls", "cwd": "/p/a"}),
        ),
        ("gemini", "write_file", {"file_path": "a/../b", "content": "x"}, ("write", {"path": "/p/b", "content": "x"})),
        ("copilot", "bash", '{"command": "ls"}', ("shell", {"command": "ls"})),
        ("copilot", "view", {"path": "/q"}, ("read", {"path": "/q"})),
    ],
)
def test_a_call_has_one_form(client, tool, given, call):
    assert parse(client, tool, given).call == (call[0], {"cwd": "/p"} | call[1])


@pytest.mark.parametrize(("client", "given"), [("codex", {"command": PATCH}), ("copilot", PATCH)])
def test_a_patch_names_all_its_files(client, given):
    args = parse(client, "apply_patch", given).call.args
    assert args["paths"] == ["/p/a b.txt", "/p/old.py", "/new.py", "/etc/gone"]
    assert args["deletes"] == ["/p/old.py", "/etc/gone"]


def test_copilot_tells_a_closing_event_by_its_outcome():
    outcomes = [{}, {"toolResult": {}}, {"error": "No match found"}]
    assert [parse("copilot", "view", {"path": "a"}, **each).is_closing for each in outcomes] == [False, True, True]


@pytest.mark.parametrize(
    ("tool", "given"), [("Bash", {}), ("Bash", {"command": ["ls"]}), ("Bash", "ls"), ("apply_patch", {"command": "x"})]
)
def test_a_call_that_cannot_be_read_is_an_error(tool, given):
    with pytest.raises(BadEvent):
        parse("codex", tool, given)


@pytest.mark.parametrize("client", ["claude", "copilot"])
@pytest.mark.parametrize("names", [("session_id", "hook_event_name"), ("sessionId", "hookEventName")])
def test_vs_codes_events_are_read(client, names):
    def sent(tool):
        event = {"timestamp": "", "cwd": "/p", "tool_name": tool, "tool_input": {"command": "ls"}}
        return CLIENTS[client].parse(json.dumps(event | {names[0]: "s", names[1]: "PreToolUse"}).encode())

    assert [sent(each).call.tool for each in ("run_in_terminal", "run_task")] == ["shell", "other"]
    assert [sent(each) for each in ("list_dir", "runSubagent", "mcp_a_b")] == [None] * 3
    assert CLIENTS[client].refusal("No.")["hookSpecificOutput"]["permissionDecision"] == "deny"


def test_hooks_that_are_as_they_should_be_keep_their_place():
    settings = json.loads(with_hooks(None, CLIENTS["codex"], lambda _: "cutonce hook codex"))
    settings["hooks"]["PreToolUse"].append({"hooks": [{"type": "command", "command": "lint"}]})
    assert with_hooks(text := json.dumps(settings), CLIENTS["codex"], lambda _: "cutonce hook codex") == text
