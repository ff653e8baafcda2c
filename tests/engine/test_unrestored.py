"""An undo whose old value is a null that its tool forbids."""

import pytest

from cutonce.calls.caller import LOCAL
from tests.support.harness import STORE
from tests.support.processes import cutonce

POLICY = """
gates: {reversible: allow, destructive: allow}
tools:
  s.%s:
    plan: [{id: old, call: s.get, with: {key: a}}]
    undo: {call: s.update, with: {key: a, size: "${{ old.data.value.size }}", note: "${{ %s }}"}}
"""
OLD = "old.data.value.note"


@pytest.mark.parametrize(
    ("tool", "args", "old", "note"),
    [
        ("update", {"note": "new"}, OLD, "new"),
        ("update", {"note": "new"}, "result.data.note", "new"),
        ("annotate", {"text": "new"}, OLD, "new"),
        ("update", {"size": 2}, OLD, None),
        ("delete", {}, OLD, None),
    ],
)
async def test_an_undo_names_the_value_that_it_could_not_clear(store, guard, tool, args, old, note):
    @store.tool
    def update(key: str, size: int = 0, note: str = ""):
        before = store.data.get(key, {"note": None})
        store.data[key] = before | {name: value for name, value in {"size": size, "note": note}.items() if value}
        return before

    @store.tool
    def annotate(key: str, text: str):
        return update(key, note=text)

    store.data["a"] = {"size": 1, "note": None}
    proxy = await guard(STORE, POLICY % (tool, old))
    run = (await proxy.result(tool, key="a", **args))["_meta"]["cutonce/planId"]
    undone = await cutonce("undo", run, "-c", proxy.path, "--yes")
    assert store.data["a"] == {"size": 1, "note": note}, undone
    assert ("`note` may keep its new value" in undone.stdout) == bool(note)


@pytest.mark.parametrize("old", [None, "old"])
async def test_a_write_that_its_undo_could_not_clear_does_not_run_unasked(store, guard, old):
    @store.tool
    def update(key: str, size: int = 0, note: str = ""):
        store.data[key] |= {"note": note}

    store.data["a"] = {"size": 1, "note": old}
    policy = POLICY.replace("reversible: allow, destructive: allow", "undoable: allow") % ("update", OLD)
    proxy = await guard(STORE.replace("s.create", "s.update"), policy)
    answer = await proxy.proxy.call("update", {"key": "a", "note": "new"}, LOCAL)
    [call] = (await proxy.ledger.plans.get(answer.plan_id)).calls
    assert (store.data["a"]["note"], call["undoable"]) == (("new", True) if old else (None, False))
    assert ("`note` may keep its new value" in call.get("leaves", "")) == (old is None)
