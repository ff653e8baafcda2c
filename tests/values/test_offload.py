"""Work on large values leaves the event loop free."""

import asyncio
import collections
import sys
import threading

import pytest

from cutonce.calls.answers import Result
from cutonce.engine.steps import walk
from cutonce.policy.expressions import ExpressionError, compile_expression
from cutonce.policy.steps import Step
from cutonce.values.offload import exceeds, offload
from cutonce_adapters.wire import deeper_than
from tests.support.harness import STORE


async def test_only_a_large_value_goes_to_a_thread():
    here = threading.get_ident()
    assert await offload({"text": "short", "rows": [1, 2]}, threading.get_ident) == here
    for large in ({"a": [{"b": [0] * 1000}]}, ["x" * 10_000] * 2, Result({"content": [{"text": "x" * 20_000}]})):
        assert await offload(large, threading.get_ident) != here


def test_sizing_a_value_stops_at_the_bound():
    endless = []
    endless.append(endless)
    assert exceeds(endless, 100) and exceeds([[1], 2], 2) and not exceeds([[1], 2], 3)


async def test_a_cancelled_caller_waits_for_its_thread():
    release, ended = threading.Event(), []
    task = asyncio.create_task(offload([0] * 1000, lambda: ended.append(release.wait(10))))
    await asyncio.sleep(0)
    task.cancel()
    assert not (await asyncio.wait([task], timeout=0.02))[0]
    release.set()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert ended == [True]


@pytest.mark.parametrize("kind", [{"value": "${{ item }}"}, {"call": "b.t", "with": {"n": "${{ item }}"}}])
async def test_a_long_loop_gives_other_calls_turns(kind):
    async def call(visit):
        return visit.arguments()["n"]

    scope, turns = {}, 0
    task = asyncio.create_task(walk([Step(id="all", forEach="lists.range(1000)", **kind)], scope, call))
    while not task.done():
        turns += 1
        await asyncio.sleep(0)
    assert scope["all"] == list(range(1000)) and turns >= 50


async def test_one_expression_can_run_on_many_threads():
    expression = compile_expression("rows.filter(n, n >= least).size() + abs(least)")
    scopes = [{"rows": list(range(600)), "least": least} for least in range(40)]
    assert await asyncio.gather(*(offload(each, expression.evaluate, each) for each in scopes)) == [600] * 40


async def test_by_default_neither_a_call_nor_an_expression_has_too_many_values(store, guard):
    proxy = await guard(STORE, "deny: [{tools: s.put, when: size(args.value) > 400000, reason: Too long.}]")
    assert (await proxy.call("put", key="a", value=[0] * 400_000))["status"] == "planned"
    assert (await proxy.call("put", key="a", value=[0] * 400_001))["reason"] == "Too long."


async def test_no_step_of_a_large_write_walks_its_value_on_the_event_loop(store, guard):
    intent = """
    gates: {reversible: allow}
    tools:
      s.put: {destructiveWhen: size(args.value) == 0, touches: string(size(args.value))}
    intents:
      fill:
        input: {type: object, properties: {value: {type: array}}}
        destructiveWhen: size(args.value) == 0
        apply: [{call: s.put, with: {key: a, value: "${{ args.value }}"}}]
        returns: ${{ size(args.value) }}
    """
    proxy, calls = await guard(STORE, intent), collections.Counter()

    def count(frame, event, arg):
        if event == "call" and frame.f_globals.get("__name__", "").startswith("cutonce"):
            calls[frame.f_code.co_qualname] += 1

    sys.setprofile(count)  # For this thread only.
    try:
        answer = await proxy.call("fill", value=[[0]] * 20_000)
    finally:
        sys.setprofile(None)
    assert (answer["result"], len(store.data["a"])) == (20_000, 20_000)
    assert [name for name, times in calls.items() if times >= 20_000] == []


def test_the_depth_of_a_wide_value():
    wide = [{"a": [1, "text", {}], "b": None} for _ in range(200)]
    assert [deeper_than(limit, wide) for limit in range(6)] == [True] * 4 + [False] * 2


async def test_arguments_with_too_many_values_are_refused(store, guard):
    proxy = await guard(STORE, "limits: {argumentValues: 10}")
    assert (await proxy.call("put", key="a", value=[0] * 8))["status"] == "planned"
    answer = await proxy.call("put", key="a", value=[0] * 9)
    assert (answer["status"], "limits.argumentValues" in answer["reason"]) == ("invalid", True)


async def test_the_items_before_one_that_fails_still_run():
    seen = []

    async def call(visit):
        seen.append(visit.scope["item"])

    with pytest.raises(ExpressionError):
        await walk([Step(forEach="[2, 1, 0]", when="2 / item > 0", call="b.t")], {}, call)
    assert seen == [2, 1]
