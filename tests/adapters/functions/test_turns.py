"""The order in which a turn's calls run, and what they share."""

import asyncio
import re

import pytest

from tests.support.harness import ADS, STORE
from tests.support.processes import eventually

FREE = "gates: {reversible: allow}"
ALIGN = {"adUnitId": "home", "targetFloor": 2}


def floor(network, to=2, unit="home"):
    return "set_ecpm_floor", {"adUnitId": unit, "network": network, "floor": to}


async def test_a_write_passes_its_gate_in_every_format(ads, agent, format):
    a = await agent(ADS, format=format)
    assert list(await a.tools()) == list(a.proxy.tools)
    units, plan, held = await a.turn(
        ("list_ad_units", {}), ("align_ecpm_floors", ALIGN), ("disable_mediation_group", {"groupId": "g1"})
    )
    assert (units, plan["status"], held["status"]) == ({"adUnits": ["home", "feed"]}, "planned", "needs_approval")
    assert (ads.called("set_ecpm_floor"), ads.disabled) == ([], [])

    await a.proxy.approve(token := held["confirmToken"])
    applied, disabled = await a.turn(
        ("align_ecpm_floors", ALIGN | {"dryRun": False}),
        ("disable_mediation_group", {"groupId": "g1", "confirmToken": token}),
    )
    assert (applied["status"], disabled) == ("applied", {"disabled": "g1"})
    assert (ads.floors["home"], ads.disabled) == ({"a": 2, "b": 2, "c": 2}, ["g1"])


async def test_reads_run_side_by_side_and_a_write_waits_for_them(store, agent):
    a = await agent(STORE, FREE)
    store.fail("get", held := asyncio.Event())
    turn = asyncio.create_task(
        a.turn(("get", {"key": "a"}), ("no", {}), ("keys", {}), ("put", {"key": "a", "value": 9}))
    )
    await eventually(lambda: store.called("get") and store.called("keys"))
    assert store.data["a"] == 1
    held.set()
    assert (await turn)[0] == {"value": 1} and store.data["a"] == 9


WRITERS = """
builtins: [batch]
tools:
  s.put: {undo: {call: s.put, with: {key: "${{ args.key }}", value: 0}}}
intents:
  set:
    description: Set a.
    input: {type: object, properties: {value: {}}}
    apply: [{call: s.put, with: {key: a, value: "${{ args.value }}"}}]
"""
MERGE = """
merges:
  either:
    description: Get or put.
    input: {type: object}
    routes: [{when: has(args.value), call: s.put}, {call: s.keys}]
"""


@pytest.mark.parametrize(
    ("policy", "write"),
    [
        ("", lambda value: ("put", {"key": "a", "value": value})),
        (WRITERS, lambda value: ("set", {"value": value})),
        (WRITERS, lambda value: ("batch", {"calls": [{"tool": "put", "args": {"key": "a", "value": value}}]})),
        (MERGE, lambda value: ("either", {"key": "a", "value": value})),
    ],
    ids=["tool", "intent", "batch", "merge"],
)
async def test_each_read_sees_the_writes_before_it_and_none_after(store, agent, policy, write):
    a, read = await agent(STORE, FREE, policy), ("get", {"key": "a"})
    answers = await a.turn(read, write(7), read, write(8), write(9), read)
    assert [answers[i]["value"] for i in (0, 2, 5)] == [1, 7, 9]
    assert [args["value"] for args in store.called("put")] == [7, 8, 9]


async def test_rewrites_to_one_intent_call_collapse_into_one_plan(ads, agent, format):
    a = await agent(ADS, format=format)
    *home, feed = await a.turn(floor("a"), floor("b", 2.0), floor("c", "2"), floor("a", unit="feed"))
    assert home[0] == home[1] == home[2] and (len(home[0]["plan"]), len(feed["plan"])) == (3, 1)
    assert sorted(args["adUnitId"] for args in ads.called("get_ecpm_floors")) == ["feed", "home"]
    log = await a.proxy.log()
    assert [(row["status"], row["risk"]) for row in log] == [("planned", "reversible")] * 4
    assert len({row["plan_id"] for row in log}) == 2

    [applied] = await a.turn(("align_ecpm_floors", ALIGN | {"dryRun": False}))
    assert applied["status"] == "applied" and ads.floors == {"home": {"a": 2, "b": 2, "c": 2}, "feed": {"a": 1}}


async def test_deny_sees_each_collapsed_call_as_it_came(ads, agent):
    a = await agent(ADS.replace("args.floor > 100", "args.network == 'x'"))
    assert [each["status"] for each in await a.turn(floor("a"), floor("x"), floor("b"))] == [
        "planned",
        "denied",
        "planned",
    ]


async def test_a_rewrite_after_a_write_is_planned_again(ads, agent):
    a, other = await agent(ADS), {"adUnitId": "home", "targetFloor": 5}
    await a.turn(("align_ecpm_floors", other))
    before, _, after = await a.turn(floor("a"), ("align_ecpm_floors", other | {"dryRun": False}), floor("b"))
    assert (before["plan"][0]["from"], after["plan"][0]["from"]) == (1.5, 5)


@pytest.mark.parametrize(
    "first", [("align_ecpm_floors", ALIGN), ("align_ecpm_floors", ALIGN | {"dryRun": False}), floor("a")]
)
async def test_a_turn_cannot_use_up_a_preview_that_the_model_has_not_read(ads, agent, first):
    a, apply = await agent(ADS), ("align_ecpm_floors", ALIGN | {"dryRun": False})
    assert [each["status"] for each in await a.turn(first, apply)] == ["planned", "planned"]
    assert ads.called("set_ecpm_floor") == []
    assert (await a.turn(apply))[0]["status"] == "applied"


async def test_an_apply_repeated_in_one_turn_writes_once(store, agent):
    a, create = await agent(STORE), ("create", {"value": 1, "dryRun": False})
    await a.turn(create)
    await a.turn(create, create, create)
    assert len(store.called("create")) == 1


async def test_a_client_that_leaves_ends_the_turn_but_not_the_apply(ads, agent):
    a, feed = await agent(ADS), {"adUnitId": "feed", "targetFloor": 2}
    await a.turn(("align_ecpm_floors", ALIGN), ("align_ecpm_floors", feed))
    ads.fail("set_ecpm_floor", held := asyncio.Event(), at=2)
    turn = asyncio.create_task(a.turn(*(("align_ecpm_floors", each | {"dryRun": False}) for each in (ALIGN, feed))))
    await eventually(lambda: len(ads.called("set_ecpm_floor")) == 2)
    turn.cancel()

    async def noticed():
        return "cancelled" in [row["status"] for row in await a.proxy.log()]

    await eventually(noticed)
    held.set()
    await eventually(lambda: not a.proxy.proxy.runtime.runs)
    assert ads.floors == {"home": {"a": 2, "b": 2, "c": 2}, "feed": {"a": 1}}


async def test_a_crash_in_one_call_does_not_hide_what_the_others_wrote(store, agent, monkeypatch):
    a = await agent(STORE, FREE)
    monkeypatch.setattr("cutonce.engine.runtime.did_you_mean", None)
    wrote, crashed, read = await a.turn(("put", {"key": "a", "value": 5}), ("no", {}), ("get", {"key": "a"}))
    assert (wrote, crashed["status"], read) == ({"key": "a"}, "needs_attention", {"value": 5})


async def test_the_model_is_told_the_id_that_undoes_a_write(store, agent, format):
    a = await agent(STORE, FREE, WRITERS.replace("[batch]", "[undo]"), format=format)
    said = await a.answers(a.vendor.turn([("c0", "put", {"key": "a", "value": 9})]))
    [run] = re.findall(r"\[planId: ([\w-]+)\]", str(said))
    assert store.data["a"] == 9
    await a.turn(("undo", {"planId": run}))
    assert store.data["a"] == 0
