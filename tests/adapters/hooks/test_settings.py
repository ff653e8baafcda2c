import json

import json5
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cutonce_adapters.documents import jsonc
from cutonce_adapters.hooks.clients import CLIENTS
from cutonce_adapters.hooks.settings import installed, with_hooks, without_hooks

OURS = "cutonce hook claude"
THEIRS = {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
SAVED = [
    None,
    "",
    "\n",
    "{}",
    "{\n}\n",
    '{"hooks": {}}',
    '{"hooks":{"PreToolUse":[],"BeforeTool":[ ]}}',
    '{\n  "hooks": {\n  }\n}\n',
    '\ufeff{\r\n\t"name": "é // no comment",\r\n}\r\n',
    '// Mine.\n{\n    "a": 1 // One.\n    /* Two. */\n}',
    "{ // Nothing yet.\n}",
    json.dumps({"hooks": {"PreToolUse": [THEIRS], "Stop": [THEIRS]}, "env": {}}, indent=2),
]


def install(text, client):
    return with_hooks(text, client, lambda event: OURS)


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
@pytest.mark.parametrize("text", SAVED)
def test_uninstall_gives_back_every_byte(name, text):
    client = CLIENTS[name]
    changed = install(text, client)
    assert list(installed(changed)[1]).count(client.opening) == 1
    assert json5.loads(changed.lstrip("\ufeff"))["hooks"][client.opening][-1] == client.entry(OURS, client.opening)
    assert install(changed, client) == changed
    assert without_hooks(changed, client) == text


def test_copilots_file_is_ours_alone():
    text = install(None, CLIENTS["copilot"])
    assert json.loads(text)["version"] == 1
    assert without_hooks(text, CLIENTS["copilot"]) is None


def test_what_was_changed_since_is_kept():
    claude = CLIENTS["claude"]
    settings = json.loads(install('{"a": 1}', claude)) | {"b": 2}
    settings["hooks"]["PreToolUse"].append(THEIRS)
    settings["hooks"]["PostToolUse"][0]["hooks"] += THEIRS["hooks"]
    rest = json.loads(without_hooks(json.dumps(settings, indent=4), claude))
    kept = {
        "PreToolUse": [THEIRS],
        "PostToolUse": [THEIRS | {"matcher": settings["hooks"]["PostToolUse"][0]["matcher"]}],
    }
    assert rest == {"a": 1, "hooks": kept, "b": 2}


@pytest.mark.parametrize("text", ["[]", "{", '{"a" 1}', '{"a": 1} 2', '{"hooks": []}', '{"a": nope}', "[" * 100_000])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError):
        install(text, CLIENTS["claude"])


TEXTS = st.text('a"\\/*,:{}\né', max_size=5)
VALUES = st.recursive(st.none() | TEXTS, lambda each: st.lists(each) | st.dictionaries(TEXTS, each), max_leaves=5)


@given(st.dictionaries(TEXTS, VALUES, max_size=4), st.sampled_from([None, 0, 2, "\t"]))
def test_any_json_is_read_as_json_reads_it_and_restored(settings, indent):
    text = json.dumps(settings, indent=indent, ensure_ascii=False)
    assert jsonc.parse(text).value == settings
    assert without_hooks(install(text, CLIENTS["gemini"]), CLIENTS["gemini"]) == text
