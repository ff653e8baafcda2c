"""Which changes form a group, and which stand apart."""

import pytest

from cutonce.approvals import plan_text
from cutonce.approvals.grouping import grouped
from cutonce.calls.changes import UNKNOWN, between


def updates(pairs, field="value"):
    return [each for i, (old, new) in enumerate(pairs) for each in between(f"row/{i}", {field: old}, {field: new})]


def words(changes):
    return [line.words for line in plan_text.changes(changes)][3:]


@pytest.mark.parametrize(
    ("usual", "odd"),
    [
        (lambda i: (i, i + 5), (50, 45)),
        (lambda i: (i, i + 5), (50, 70)),
        (lambda i: (f"{i % 7}.50", "9.00"), ("450.00", "9.00")),
        (lambda i: ("free", "gold"), ("banned", "gold")),
        (lambda i: (f"name {i}", "x"), ("name", None)),
        (lambda i: (1, 2), (1, "two")),
        (lambda i: (f"a{i}\nb\n", f"c{i}\nd\n"), ("a\n" * 1200, "c\nd\n")),
    ],
)
def test_the_odd_one_comes_first(usual, odd):
    first, rest = grouped(updates([*map(usual, range(100)), odd]))
    assert (first.resource, first.odd_in, len(rest.members), rest.odd_in) == ("row/100", "value", 100, "")


def test_an_even_spread_and_a_far_id_are_not_odd():
    assert len(grouped(updates((i, i * 2) for i in range(1, 10_001)))) == 1
    assert len(grouped(updates(((i, None) for i in [*range(99), 10**6]), "order_id"))) == 1


def test_a_group_of_texts_shows_its_edits_and_one_of_the_same_size_stands_apart():
    edits = [(f"{i}\na\nb\n", f"{i}\nc\n{'steal()' if i == 5 else 'd'}\n") for i in range(9)]
    assert [row.resource for row in grouped(updates(edits))] == ["row/5", "row (8)"]
    assert words(updates(edits))[-5:] == ["@@ in 8 of them @@", "-a", "-b", "+c", "+d"]
    assert words(updates(("a\n", f"b\n{i}\n") for i in range(9)))[-1] == "and 4 more"


def test_a_large_group_names_each_of_its_few_values():
    assert "admin (20)" in words(updates(("a", [*"bcdefghij", "admin"][i % 10]) for i in range(200)))[-1]


def test_the_word_none_is_not_an_absent_value():
    assert words(updates([(None, "none")]))[-1] == 'value: none → "none"'


def test_a_list_shows_only_what_differs_in_it():
    old, new = ([{"name": "web", "image": image, "port": 80}] for image in ("v1", "v2"))
    assert words(updates([(old, new)], "pods")) == ["update row/0", '"pods[web].image": v1 → v2']


def test_a_text_that_is_not_yet_known_is_no_deletion():
    assert words(updates([("a\nb\n", UNKNOWN)])) == ["update row/0", f"value: 2 lines → {UNKNOWN}"]


def test_a_group_shows_no_secret():
    shown = "\n".join(words(updates(((f"old-Xk{i}", f"new-Xk{i}") for i in range(9)), "password")))
    assert ("Xk" in shown, "redacted" in shown) == (False, True)
