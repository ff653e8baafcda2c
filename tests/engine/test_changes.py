import pytest

from cutonce.calls.changes import UNKNOWN, between, counts, difference, joined, masked
from cutonce.values.masking import MASKED, Mask

GOLD = between("customer/7", {"tier": "free", "name": "Ada"}, {"tier": "gold", "name": "Ada"})


def test_an_update_has_only_the_fields_that_differ():
    assert GOLD == [
        {"resource": "customer/7", "action": "update", "before": {"tier": "free"}, "after": {"tier": "gold"}}
    ]
    assert between("a/1", {"x": 1}, {"x": 1.0}) == between("a/1", None, None) == []
    [change] = between("a/1", {"flag": [1], "gone": None}, {"flag": [True]})
    assert (change["before"], change["after"]) == ({"flag": [1], "gone": None}, {"flag": [True]})


def test_changes_are_counted_by_kind_and_action():
    every = joined([GOLD, None, between("file/a/b", None, {}), between("file/c", {}, None), GOLD])
    assert counts(every) == {"customer": {"update": 2}, "file": {"create": 1, "delete": 1}}
    assert (joined([None]), joined([None, []]), counts([])) == (None, [], None)


def test_a_secret_is_masked_with_what_it_replaces():
    changes = between("key/hunter2", {"pin": "1", "text": "old", "n": 1}, {"pin": "2", "text": "hunter2", "n": 2})
    [change] = masked(changes, Mask(frozenset(["hunter2"])), ["pin"])
    hidden = {"pin": MASKED, "text": MASKED}
    assert list(change.values()) == [f"key/{MASKED}", "update", hidden | {"n": 1}, hidden | {"n": 2}]


@pytest.mark.parametrize(
    ("earlier", "later", "said"),
    [
        (GOLD, GOLD, None),
        (None, GOLD, None),
        (GOLD, None, "What would change is no longer known."),
        (GOLD, between("customer/7", {"tier": "pro"}, {"tier": "gold"}), "`customer/7` differs in `tier`."),
        (GOLD, between("customer/7", {"tier": "free"}, {"tier": "gold", "n": 1}), "`customer/7` differs in `n`."),
        (GOLD, between("customer/7", None, {}), "The action on `customer/7` is `create`, and was `update`."),
        (GOLD, [], "`customer/7` is no longer among the changes."),
        (GOLD, GOLD + GOLD, "`customer/7` was not among the changes."),
        (GOLD + between("a/1", {}, None), between("a/1", {}, None) + GOLD, None),
        (between("a/1", {"x": 1}, {"x": UNKNOWN}), between("a/1", {"x": 1}, {"x": 2}), None),
        (between("a/1", {"x": 1}, {"x": UNKNOWN}), between("a/1", {"x": 1}, {"x": 1}), None),
        (between("a/1", {"x": 1}, {"x": UNKNOWN}), between("a/1", {"x": 3}, {"x": 2}), "`a/1` differs in `x`."),
        (between("a/1", {"x": 1}, {"x": 2}), between("a/1", {"x": 1}, {"x": UNKNOWN}), "`a/1` differs in `x`."),
        (between(f"a/{UNKNOWN}", None, {"x": [UNKNOWN, 1]}), between("a/9", None, {"x": [5, 1]}), None),
        (between(f"a/{UNKNOWN}", None, {}), between("b/9", None, {}), "`b/9` was not among the changes."),
    ],
)
def test_a_later_working_out_must_agree_on_all_that_was_known(earlier, later, said):
    assert difference(earlier, later) == said
