"""YAML as people write and save it."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from cutonce.policy import source
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from tests.support.harness import ADS

ENVIRON = {"ADS_URL": "http://127.0.0.1:1/mcp"}
ACCENTED = ADS.replace("stops all fill", "arrête tout 完")
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-le": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode("utf-16-le"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


def read(data):
    problems = []
    document = source.parse(data.encode() if isinstance(data, str) else data, "f", problems)
    if problems:
        raise PolicyError(problems)
    return document


def refusal(data):
    with pytest.raises(PolicyError) as raised:
        read(data)
    return str(raised.value)


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_policy_loads_the_same_however_it_is_saved(tmp_path, save):
    (tmp_path / "clean.yaml").write_bytes(ACCENTED.encode())
    (tmp_path / "saved.yaml").write_bytes(save(ACCENTED))
    clean, saved = (load(tmp_path / name, ENVIRON) for name in ("clean.yaml", "saved.yaml"))
    assert saved.document == clean.document
    assert saved.policy.deny[0].reason == "A floor above 100 arrête tout 完."
    assert saved.place("deny", 0, "when")[1:] == (25, 11)


@pytest.mark.parametrize(
    "text", ["on", "no", "yes", "off", "1:30", "010", "0x1f", "1_000", "2024-01-01", ".inf", ".nan"]
)
def test_what_yaml_would_turn_into_something_else_stays_text(text):
    assert read(f"{text}: {text}") == {text: text}


def test_json_scalars_keep_their_types():
    assert read("a: [1, -2.5, 1e3, true, False, null, ~, '1', !!str 2]")["a"] == [
        *(1, -2.5, 1000.0, True, False, None, None, "1", "2")
    ]


def test_every_duplicate_key_is_listed():
    assert refusal("a: 1\nb: {x: 1, 'x': 2}\na: 3") == (
        "f:2:11: `x` is already given on line 2. Keep one of them.\n"
        "f:3:1: `a` is already given on line 1. Keep one of them."
    )


@pytest.mark.parametrize(
    ("text", "place", "advice"),
    [
        ("when: ! a.b", "1:7", "drops it"),
        ("when: !has(a.b)", "1:7", "double quotes"),
        ("when: !(a > 1)", "1:13", "double quotes"),
        ("when: a ? b : c", "1:13", "double quotes"),
        ("when: 'a' in b", "1:11", "double quotes"),
        ("with: {k: ${{ x }}}", "1:12", "double quotes"),
        ("tools: *.get", "1:9", "If it is a glob"),
        ("tools: *_file", "1:8", "If it is a glob"),
        ("when: \"a.matches('\\d')\"", "1:19", "write a backslash as `\\\\`"),
        ('a: 1\nb: "open\nc: 2\n', "2:4", "Close the quote"),
        ("a:\n\t- b", "2:1", "not tabs"),
        ("a:\n    b: 1\n  c: 2", "3:3", "Check the indentation"),
        ("a: !!python/object:os.system x", "1:4", "tag"),
        ("a:\u00a01", "1:1", "plain space"),
        ("a: 1\nb:\u00a02\nc: 3", "2:1", "Line 2 has a no-break space"),
        ("a: 1\n---\nb: 2", "2:1", "Remove the `---`"),
        ("# nothing", "1:1", "empty"),
        ("- a", "1:1", "must be a mapping"),
        ("a: &a [*a]", "1:8", "no earlier anchor"),
        (b"a: 1\nb: caf\xe9 au lait\n", "2:1", "Save the file as UTF-8"),
        (b"a: 1\n\nb: x\0y", "3:1", "control characters"),
    ],
)
def test_a_yaml_mistake_has_its_place_and_its_fix(text, place, advice):
    said = refusal(text)
    assert said.startswith(f"f:{place}: ")
    assert advice in said


def test_aliases_and_merge_keys_give_copies():
    document = read("a: &a {x: [1], y: 2}\nb: {<<: *a, y: 3}\nc: *a")
    assert document == {"a": {"x": [1], "y": 2}, "b": {"x": [1], "y": 3}, "c": {"x": [1], "y": 2}}
    assert document["c"]["x"] is not document["a"]["x"]


def test_alias_bombs_are_refused():
    laughs = "a0: &a0 [x, x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 30}]\n" for i in range(1, 30))
    assert "expands to more than" in refusal(laughs)
    assert "expands to more than" in refusal(f"a: &a {'x' * 1_000_000}\nb: [{'*a, ' * 5000}]")


def test_a_file_that_is_too_deep_or_too_long_is_refused():
    assert "nests more than 64 deep" in refusal("a: " + "[" * 100 + "]" * 100)
    assert "nest" in refusal("a: " + "[" * 100_000)
    assert "over the limit of 8 MiB" in refusal(b"#" * (9 << 20))


def test_a_file_that_cannot_be_read(tmp_path):
    for path, why in ((tmp_path / "none.yaml", "No such file"), (tmp_path, "Is a directory")):
        with pytest.raises(PolicyError, match=why):
            load(path)


@given(st.text("ab1 \n\t:-[]{},&*!|>'\"#?<%", max_size=30))
def test_any_text_is_read_or_refused_at_a_place(text):
    try:
        assert isinstance(read(text), dict)
    except PolicyError as error:
        assert all(problem.place.line >= 1 for problem in error.problems)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@given(JSON)
def test_what_a_yaml_writer_writes_is_read_back(value):
    class Quoting(yaml.SafeDumper):
        pass

    Quoting.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))
    assert read(yaml.dump({"a": value}, Dumper=Quoting)) == {"a": value}
