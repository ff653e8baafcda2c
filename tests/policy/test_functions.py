"""`under`, `diff` and `differences`, as expressions see them."""

import subprocess
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutonce.policy import functions
from cutonce.policy.expressions import ExpressionError, compile_expression
from tests.support.programs import need


def under(path, folder):
    return compile_expression("under(path, folder)").holds({"path": path, "folder": folder})


def diff(before, after):
    return compile_expression("diff(before, after)").evaluate({"before": before, "after": after})


def test_under():
    for path in ["/srv/keep", "/srv/keep/", "/srv/keep/a/b", "/srv/pub/../keep/x", "//srv/./keep//x", "/../srv/keep"]:
        assert under(path, "/srv/keep") and under(path, "/srv/keep/") and under(path, "/"), path
    for path in ["/srv", "/srv/keeper", "/srv/keep.bak/x", "/srv/keep/../pub", "/srv/keep/..", "/other/srv/keep"]:
        assert not under(path, "/srv/keep"), path


@pytest.mark.parametrize(
    ("path", "folder"),
    [
        ("keep/x", "/srv/keep"),
        ("", "/srv/keep"),
        ("~/keep/x", "/home/ops/keep"),
        ("/home/ops/keep/x", "~/keep"),
        ("C:\\keep\\x", "/keep"),
        ("/srv/keep/x\0/../../pub", "/srv/keep"),
        ("/srv/KEEP/x", "/srv/keep"),
        ("/srv/cafe\u0301/x", "/srv/caf\u00e9"),
    ],
)
def test_under_fails_where_the_text_cannot_tell(path, folder):
    with pytest.raises(ExpressionError, match=r"absolute paths|spell it the same way"):
        under(path, folder)


def test_diff():
    assert diff("same\n", "same\n") == ""
    assert diff("", "a\0b\n") == "--- before\n+++ after\n@@ -0,0 +1 @@\n+a\0b\n"
    assert diff("a\r\n", "a").splitlines()[3:] == ["-a", "+a", "\\ No newline at end of file"]
    lines = [f"{i}\n" for i in range(20_000)]
    changed = diff("".join(lines), "".join([*lines[:9000], "new\n", *lines[9001:]]))
    assert changed.splitlines()[2:8] == ["@@ -8998,7 +8998,7 @@", " 8997", " 8998", " 8999", "-9000", "+new"]


def test_a_long_file_shows_only_its_changes():
    lines = [f"{i}\n" if i % 3 else "\n" for i in range(20_000)]
    after = ["new\n" if i % 100 == 0 else line for i, line in enumerate(lines)]
    shown = diff("".join(lines), "".join(after)).splitlines()[2:]
    assert [sum(line.startswith(sign) for line in shown) for sign in "@-+"] == [200, 200, 200]


LINES = st.sampled_from(["a\n", "b\n", "c\r\n", "\n", "-- x\n", "é", "\f"]) | st.integers(0, 30).map("{}\n".format)
TEXTS = st.lists(LINES, max_size=30).map("".join)


@settings(max_examples=60)
@given(TEXTS, TEXTS, TEXTS, TEXTS, TEXTS)
def test_git_applies_the_diff(tmp_path_factory, start, old, middle, new, end):
    before, after = start + old + middle + end, start + middle + new + end
    path = tmp_path_factory.mktemp("diff") / "file"
    path.write_bytes(before.encode())
    patch = diff(before, after).replace("--- before\n+++ after", "--- a/file\n+++ b/file", 1).encode()
    subprocess.run(
        [need("git"), "apply", "--allow-empty"], input=patch, cwd=path.parent, capture_output=True, check=True
    )
    assert path.read_bytes() == after.encode()


@given(TEXTS, TEXTS, TEXTS, TEXTS)
@settings(max_examples=30)
def test_git_applies_the_diff_of_too_many_lines_to_match(tmp_path_factory, start, old, new, end):
    path = tmp_path_factory.mktemp("diff") / "file"
    path.write_bytes((start + old + end).encode())
    with mock.patch.multiple(functions, MAX_MATCHED_LINES=0, _changes=None):
        patch = diff(start + old + end, start + new + end).replace("--- before\n+++ after", "--- a/file\n+++ b/file", 1)
    command = [need("git"), "apply", "--allow-empty"]
    subprocess.run(command, input=patch.encode(), cwd=path.parent, capture_output=True, check=True)
    assert path.read_bytes() == (start + new + end).encode()


def test_only_the_changed_part_of_a_huge_file_is_split_into_lines():
    half = "a\n" * 500_000
    with mock.patch.object(functions, "_lines", wraps=functions._lines) as split:
        shown = diff(f"{half}old\n{half}", f"{half}new\n{half}")
    assert shown.splitlines()[2:] == ["@@ -499998,7 +499998,7 @@", *[" a"] * 3, "-old", "+new", *[" a"] * 3]
    assert sum(len(call.args[0]) for call in split.call_args_list) < 100


def test_differences_names_nested_fields_and_ignores_order_and_nulls():
    one = {"same": [1, 2], "gone": None, "tags": ["a", "a"], "owner": {"id": 1, "name": "x"}, "on": True}
    other = {"same": [2, 1.0], "tags": ["a"], "owner": {"id": 2, "name": "x"}, "on": 1, "new": 0}
    assert functions.differences(one, other) == ["new", "on", "owner.id", "tags"]
