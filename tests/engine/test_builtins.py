"""`batch` and `undo`."""

import asyncio

from cutonce.calls.caller import Caller
from tests.support.harness import STORE

BUILTINS = """
builtins: [batch, undo]
approvals: {wait: 0s}
deny: [{tools: s.put, when: args.value == 13, reason: Unlucky.}]
tools:
  s.keys: {hidden: true}
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo:
      - {id: now, call: s.get, with: {key: "${{ args.key }}"}}
      - {require: now.data.value == args.value, message: It has changed since.}
      - {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""
BEFORE = {"a": 1, "b": 2, "c": 3}


def put(key, value):
    return {"tool": "put", "args": {"key": key, "value": value}}


def get(key):
    return {"tool": "get", "args": {"key": key}}


async def test_there_are_no_builtins_by_default(store, guard):
    proxy = await guard(STORE)
    assert ((await proxy.call("batch", calls=[get("a")]))["status"], store.calls) == ("invalid", [])
    assert not {"batch", "undo"} & set(proxy.tools)


async def test_a_batch_reads_at_once_and_writes_all_or_nothing(store, guard):
    proxy = await guard(STORE, BUILTINS)
    assert await proxy.call("batch", calls=[get("a"), get("b")]) == {"results": [{"value": 1}, {"value": 2}]}
    calls = [put("a", 10), put("a", 20), put("b", 30)]
    store.fail("put", at=3)
    assert ((await proxy.apply("batch", calls=calls))["status"], store.data) == ("rolled_back", BEFORE)
    applied = await proxy.apply("batch", calls=calls)
    assert applied["result"] == [{"key": "a"}, {"key": "a"}, {"key": "b"}]
    assert store.data == {"a": 20, "b": 30, "c": 3}
    assert ((await proxy.apply("undo", planId=applied["planId"]))["status"], store.data) == ("applied", BEFORE)


async def test_a_batch_is_no_way_around_anything(store, guard):
    proxy = await guard(
        STORE.replace("rules:", "rules:\n  - {tools: s.put, when: args.key == 'c', gate: approve}"), BUILTINS
    )
    for other, status, reason in [
        (get("a"), "denied", "is a read"),
        ({"tool": "delete", "args": {"key": "b"}}, "denied", "is destructive"),
        ({"tool": "create", "args": {"value": 1}}, "denied", "no undo"),
        (put("b", 13), "denied", "Unlucky."),
        ({"tool": "keys"}, "denied", "listed"),
        ({"tool": "batch", "args": {"calls": [put("b", 9)]}}, "denied", "listed"),
        ({"tool": "s.put"}, "invalid", "no tool"),
        ({"tool": "put", "args": {"key": "b"}}, "invalid", "`value` is required"),
        ({"tool": "put", "args": {"key": "b", "value": 9, "dryRun": True}}, "invalid", "`dryRun`"),
    ]:
        answer = await proxy.call("batch", calls=[put("a", 9), other], dryRun=False)
        assert (answer["status"], reason in answer["reason"]) == (status, True), answer
    assert (await proxy.call("batch", calls=[put("a", 9), put("c", 9)]))["status"] == "needs_approval"
    assert {name for name, _ in store.calls} == {"get"}


async def test_an_undo_passes_the_runs_gate_and_runs_once(store, guard):
    proxy = await guard(STORE, BUILTINS, "gates: {reversible: approve}")
    run = (await proxy.apply("batch", calls=[put("a", 9)]))["planId"]
    assert (await proxy.call("undo", Caller("other"), planId=run))["status"] == "invalid"
    held = await proxy.call("undo", planId=run, dryRun=False)
    assert (held["status"], held["plan"]) == ("needs_approval", [{"tool": "s.put", "args": {"key": "a", "value": 1}}])
    assert store.data["a"] == 9
    await proxy.approve(token := held["confirmToken"])
    answers = await asyncio.gather(*(proxy.call("undo", planId=run, confirmToken=token) for _ in range(5)))
    assert ({answer["status"] for answer in answers}, len(store.called("put")), store.data) == ({"applied"}, 2, BEFORE)
    assert "already been undone" in (await proxy.call("undo", planId=run))["reason"]
    assert (await proxy.call("undo", planId=token, dryRun=False))["status"] == "needs_approval"


async def test_an_undo_that_cannot_be_done_writes_nothing(store, guard):
    proxy = await guard(STORE, BUILTINS, "gates: {reversible: allow, destructive: confirm}")

    async def run(key, value):
        return (await proxy.result("put", key=key, value=value))["_meta"]["cutonce/planId"]

    store.data["b"] = 13
    changed, denied, flaky = await run("a", 9), await run("b", 9), await run("c", 9)
    store.data["a"] = 10
    deleted = (await proxy.call("delete", key="a"))["confirmToken"]
    store.fail("put")
    for plan_id, status, reason in [
        (changed, "failed", "It has changed since."),
        (denied, "denied", "Unlucky."),
        (flaky, "failed", "injected"),
        (deleted, "invalid", "this plan is pending"),
        ("nonsense", "invalid", "no run"),
    ]:
        answer = await proxy.call("undo", planId=plan_id)
        assert (answer["status"], reason in answer["reason"]) == (status, True), answer
    assert store.data == {"a": 10, "b": 9, "c": 9}
    await proxy.call("delete", key="a", confirmToken=deleted)
    assert "`s.delete` has no undo" in (await proxy.call("undo", planId=deleted))["reason"]
    assert ((await proxy.call("undo", planId=flaky))["status"], store.data) == ("applied", {"b": 9, "c": 3})
