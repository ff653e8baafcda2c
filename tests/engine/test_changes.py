import pytest

from cutonce.calls.changes import UNKNOWN, between, counts, difference, joined, masked
from cutonce.values.masking import MASKED, Mask
from tests.support.approving import AUTH, KEY, Visitor
from tests.support.harness import STORE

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


PUT = """
builtins: [batch]
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    changes:
      resource: entry/${{ args.key }}
      before: {value: "${{ old.data.value }}"}
      after: {value: "${{ found == null ? args.value : found.data.value }}"}
    after: {id: found, call: s.get, with: {key: "${{ args.key }}"}}
    undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""


async def test_an_applied_plan_gives_what_each_write_changed(store, guard):
    store.data = {"a": 1}
    proxy = await guard(STORE, PUT)
    answer = await proxy.apply("batch", calls=[{"tool": "put", "args": {"key": "a", "value": n}} for n in (2, 3)])
    assert [(each["before"]["value"], each["after"]["value"]) for each in answer["changes"]] == [(1, 2), (2, 3)]
    assert (answer["changeCounts"], store.data) == ({"entry": {"update": 2}}, {"a": 3})


async def test_the_console_shows_changes_as_text_and_without_secrets(store, guard, stack):
    store.data = {"<b>": "old-secret"}
    proxy = await guard(STORE, PUT + "    redact: [value]\n", AUTH, "gates: {reversible: approve}", http=True)
    visitor = Visitor(stack, proxy.url)
    await visitor.sign_in(KEY)
    plan = await proxy.call("put", key="<b>", value="new-secret")
    assert plan["changes"][0]["before"] == plan["changes"][0]["after"] == {"value": MASKED}
    page = (await visitor.get(f"plans/{plan['planId']}")).text
    assert ("<bdi>entry/&lt;b&gt;</bdi>" in page, "-secret" in page) == (True, False)


async def test_changes_of_the_wrong_shape_stop_the_call(store, guard):
    proxy = await guard(STORE, "tools: {s.put: {changes: {resource: entry/a, after: 1}}}")
    answer = await proxy.call("put", key="a", value=1)
    assert ("must have a text as `resource`" in answer["reason"], store.called("put")) == (True, [])
