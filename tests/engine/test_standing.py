"""Budgets, grants, `called()` and the freeze, judged by what reaches the backend."""

import asyncio
import json
import signal
from collections import Counter

import aiohttp
import pytest

from cutonce.approvals import actions
from cutonce.calls.caller import LOCAL, Caller
from cutonce.errors import NotPossible
from cutonce.ledger.freezes import Freeze
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce, eventually, serving

FREE = "gates: {reversible: allow}"
BOT = Caller("bot")
PARALLEL = STORE.replace("timeout:", "parallelWrites: true, timeout:")
MANY = """
builtins: [apply, script]
approvals: {wait: 0}
tools: {s.create: {undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}}}
intents:
  many:
    input: {type: object, properties: {values: {type: array}}}
    apply: [{forEach: args.values, call: s.create, with: {value: "${{ item }}"}}]
  chained:
    apply:
      - {id: first, call: s.create, with: {value: 1}}
      - {call: s.create, with: {value: "${{ size(first.data.key) }}"}}
"""


def budget(**keys):
    return "budgets: " + json.dumps(
        {"pay": {"tools": "s.create", "amount": "args.value", "max": 500, "window": "1h"} | keys}
    )


def paid(store):
    return sum(value for key, value in store.data.items() if key.startswith("id"))


async def status(proxy, name, caller=LOCAL, **args):
    return (await proxy.proxy.call(name, args, caller)).status


async def grant(proxy, token, **options):
    await actions.approve(proxy.ledger, await proxy.ledger.plans.find(token), "ann", **{"grant_for": 3600} | options)


async def test_racing_calls_on_two_replicas_never_pass_a_budget(store, write_policy, either_ledger):
    path = write_policy(PARALLEL, FREE, budget(then="deny"))
    async with serving(path) as one, serving(path) as other:
        answers = await asyncio.gather(*(server.call("create", value=100) for server in [one, other] * 25))
    assert (Counter(answer.get("status") for answer in answers), len(store.called("create"))) == (
        {None: 5, "denied": 45},
        5,
    )


async def test_a_kill_loses_no_count(store, guard, write_policy):
    policy = PARALLEL, FREE, budget(then="deny")
    async with serving(write_policy(*policy)) as server:
        store.fail("create", "hang")
        call = asyncio.create_task(server.call("create", value=450))
        await eventually(lambda: paid(store))
        server.process.send_signal(signal.SIGKILL)
        with pytest.raises(aiohttp.ClientError):
            await call
    survivor = await guard(*policy, "limits: {lease: 100ms}")
    survivor.clock.ahead = 20
    await eventually(lambda: survivor.ledger.plans.count_waiting())
    assert (await status(survivor, "create", value=100), paid(store)) == ("denied", 450)


async def test_no_route_gets_round_a_budget_and_the_refusal_says_what_is_left(store, guard):
    proxy = await guard(STORE, FREE, MANY, budget(then="deny"))
    await proxy.call("many", values=[200, 200])
    refused = await proxy.call("many", values=[60, 60])
    assert (
        refused["reason"]
        == "Over budget: this needs 120 of the budget `pay`, 100 of 500 is left, and more comes in 60 min."
    )
    assert await status(proxy, "script", code="create(value=60)\ncreate(value=60)") == "denied"
    assert "earlier write" in (await proxy.call("chained"))["reason"]
    assert [await status(proxy, "create", value=value) for value in (-100, "lots", None, True)] == ["denied"] * 4
    assert paid(store) == 400
    proxy.clock.ahead = 3601
    assert (await status(proxy, "create", value=500), proxy.metric("cutonce_over_budget_total", budget="pay")) == (
        "passed",
        2,
    )


async def test_past_the_budget_a_person_decides_and_no_grant_can(store, guard):
    proxy = await guard(STORE, FREE, budget(max=0.3))
    assert [await status(proxy, "create", value=value) for value in (0.1, 0.2)] == ["passed"] * 2
    held = await proxy.call("create", value=7)
    assert (held["status"], "0 of 0.3 is left" in held["notice"]) == ("needs_approval", True)
    assert "confirmToken" in proxy.tools["create"]["inputSchema"]["properties"]
    with pytest.raises(NotPossible, match="No grant can cover"):
        await grant(proxy, held["confirmToken"])
    await proxy.approve(held["confirmToken"])
    assert await proxy.call("create", value=7, confirmToken=held["confirmToken"]) == {"key": "id3"}


async def test_only_what_failed_or_was_rolled_back_is_given_back(store, guard):
    proxy = await guard(STORE, FREE, MANY, budget(then="deny"))
    store.fail("create", at=3)
    assert await status(proxy, "many", values=[100, 100, 300]) == "rolled_back"
    store.fail("create", "drop", at=2)
    assert await status(proxy, "many", values=[100, 150, 200]) == "needs_attention"
    assert [await status(proxy, "create", value=value) for value in (351, 350)] == ["denied", "passed"]


@pytest.mark.parametrize(("per", "passed"), [("all", 1), ("caller", 2), ("session", 3)])
async def test_whose_budget_it_is(store, guard, per, passed):
    proxy = await guard(STORE, FREE, budget(then="deny", per=per, max=1, amount=None, when="args.value > 0"))
    for caller in (BOT.in_session("1"), BOT.in_session("1"), BOT.in_session("2"), Caller("other")):
        for value in (0, 9):
            await proxy.call("create", caller, value=value)
    assert (paid(store), len(store.called("create"))) == (9 * passed, 4 + passed)


async def test_a_grant_lowers_approve_to_confirm_for_its_caller_tool_time_and_count(store, guard):
    store.data |= dict.fromkeys("defg", 0)
    proxy = await guard(STORE, "gates: {reversible: approve}\ndeny: [{tools: s.delete, when: args.key == 'g'}]")
    token = (await proxy.call("delete", BOT, key="a"))["confirmToken"]
    assert "Also granted" in (await cutonce("approve", token, "--for", "1h", "--times", "2", "--yes")).stdout
    await proxy.call("delete", BOT, key="a", confirmToken=token)
    assert await status(proxy, "delete", Caller("other"), key="b") == "needs_approval"
    assert await status(proxy, "put", BOT, key="b", value=1) == "needs_approval"
    assert await status(proxy, "delete", BOT, key="g") == "denied"
    offers = {key: await proxy.call("delete", BOT, key=key) for key in "bcd"}
    assert {offer["status"] for offer in offers.values()} == {"needs_confirmation"}
    assert json.loads((await cutonce("grants", "--json")).stdout)[0]["timesLeft"] == 2
    used = [await status(proxy, "delete", BOT, key=key, confirmToken=offers[key]["confirmToken"]) for key in "bcd"]
    assert (used, sorted(store.data)) == (["applied", "applied", "stale"], [*"defg"])
    assert proxy.metric("cutonce_granted_runs_total") == 2


async def test_a_grant_ends_when_revoked_or_expired_and_is_capped(store, guard):
    proxy = await guard(STORE, "approvals: {maxGrant: 2h, ttl: 1d}")
    token = (await proxy.call("delete", BOT, key="a"))["confirmToken"]
    assert "approvals.maxGrant" in (await cutonce("approve", token, "--for", "3h", "--yes")).stderr
    await grant(proxy, token)
    confirm = (await proxy.call("delete", BOT, key="b"))["confirmToken"]
    assert (await cutonce("revoke", (await proxy.ledger.grants.live())[0].id[:8])).returncode == 0
    stale = await proxy.call("delete", BOT, key="b", confirmToken=confirm)
    assert (stale["status"], "b" in store.data) == ("stale", True)
    await grant(proxy, stale["confirmToken"])
    proxy.clock.ahead = 3601
    assert await status(proxy, "delete", BOT, key="c") == "needs_approval"


async def test_a_grant_for_local_stays_in_its_session_and_covers_scripts_but_no_guard(store, guard):
    proxy, here = await guard(STORE, MANY), LOCAL.in_session("here")
    await grant(proxy, (await proxy.call("script", here, code="delete(key='a')"))["planId"], times=2)
    assert [grant.covers for grant in await proxy.ledger.grants.live()] == [["s.delete"]]
    assert await status(proxy, "delete", LOCAL.in_session("there"), key="b") == "needs_approval"
    assert await status(proxy, "delete", here, key=str(proxy.path)) == "needs_approval"
    assert await status(proxy, "script", here, code="for key in 'abc': delete(key=key)") == "needs_approval"
    await proxy.call(
        "apply", here, planId=(await proxy.call("script", here, code="for k in 'bc': delete(key=k)"))["planId"]
    )
    assert store.data == {"a": 1}


@pytest.mark.parametrize("approvers", ["{role: dba}", "{count: 2}"])
async def test_a_grant_does_not_stand_in_for_approvers_who_were_not_asked(store, guard, approvers):
    proxy = await guard(
        STORE.replace("rules:", f"rules:\n  - {{tools: s.delete, when: args.key == 'b', approvers: {approvers}}}")
    )
    await grant(proxy, (await proxy.call("delete", BOT, key="a"))["confirmToken"])
    assert [await status(proxy, "delete", BOT, key=key) for key in "bc"] == ["needs_approval", "needs_confirmation"]


async def test_called_holds_in_its_session_on_every_route_and_replica(store, guard, either_ledger):
    policy = STORE, FREE, MANY, """deny: [{tools: s.*, when: "risk != 'read' && called('s.g*')", reason: Seen.}]"""
    one, other = await guard(*policy), await guard(*policy)
    first, second, third = (BOT.in_session(each) for each in "123")
    await one.call("keys", first)
    assert await status(other, "create", first, value=1) == "passed"
    await one.call("get", first, key="a")
    assert [await status(other, "many", first, values=[2]), await status(other, "get", first, key="a")] == [
        "denied",
        "passed",
    ]
    assert await status(other, "script", second, code="create(value=get(key='a')['value'])") == "denied"
    assert (await status(one, "create", third, value=4), paid(store)) == ("passed", 5)


@pytest.mark.parametrize("name", ["s.put", "wipe", "merged"])
async def test_deny_sees_the_risk_that_planning_finds(store, guard, name):
    declared = """
    tools: {s.put: {destructiveWhen: args.value == 0}}
    intents:
      wipe:
        input: &in {type: object, properties: {value: {}}}
        apply: [&put {call: s.put, with: {key: a, value: "${{ args.value }}"}}]
    merges: {merged: {input: *in, routes: [*put]}}
    """
    proxy = await guard(STORE, FREE, declared, f"""deny: [{{tools: {name}, when: "risk == 'destructive'"}}]""")
    called = "wipe" if name == "s.put" else name
    await proxy.call(called, value=7)
    assert (await status(proxy, called, value=0), store.data["a"]) == ("denied", 7)


async def test_a_policy_that_uses_none_of_this_reads_without_the_ledger(store, guard, monkeypatch):
    proxy = await guard(STORE, budget())
    monkeypatch.setattr(proxy.ledger.database, "transact", None)
    assert await proxy.call("get", BOT.in_session("1"), key="a") == {"value": 1}
    monkeypatch.undo()


@pytest.mark.parametrize("stop", ["freeze", "abort"])
async def test_a_run_stops_before_its_next_write_and_rolls_back(ads, guard, either_ledger, stop):
    proxy, before = await guard(ADS, FREE), dict(ads.floors["home"])
    ads.fail("set_ecpm_floor", release := asyncio.Event(), at=2)
    run = asyncio.create_task(proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=2))
    await eventually(lambda: len(ads.called("set_ecpm_floor")) == 2)
    target = [(await proxy.ledger.plans.running())[0].id] if stop == "abort" else []
    assert (await cutonce(stop, *target, "--reason", "Enough.")).returncode == 0
    release.set()
    answer = await run
    assert (answer["status"], "Enough." in answer["reason"], ads.floors["home"]) == ("rolled_back", True, before)
    assert "c" not in [call["network"] for call in ads.called("set_ecpm_floor")]
    assert (
        await status(proxy, "align_ecpm_floors", adUnitId="feed", targetFloor=2)
        == {"abort": "applied", "freeze": "denied"}[stop]
    )


async def test_a_freeze_spares_reads_others_a_persons_undo_and_the_approved_plan(ads, guard):
    proxy, align = await guard(ADS, FREE, "builtins: [undo]"), {"adUnitId": "feed", "targetFloor": 2}
    run = (await proxy.call("align_ecpm_floors", BOT, **align))["planId"]
    await proxy.approve(token := (await proxy.call("disable_mediation_group", BOT, groupId="g1"))["confirmToken"])
    assert "Did you mean `ads`" in (await cutonce("freeze", "--backend", "adz")).stderr
    await cutonce("freeze", "--caller", "bot", "--backend", "ads")
    assert await status(proxy, "disable_mediation_group", BOT, groupId="g1", confirmToken=token) == "denied"
    assert [await status(proxy, "undo", BOT, planId=run), await status(proxy, "list_ad_units", BOT)] == [
        "denied",
        "passed",
    ]
    assert await status(proxy, "align_ecpm_floors", adUnitId="home", targetFloor=2) == "applied"
    assert ((await cutonce("undo", run, "-c", proxy.path, "--yes")).returncode, ads.floors["feed"]) == (0, {"a": 1})
    await cutonce("unfreeze")
    await proxy.call("disable_mediation_group", BOT, groupId="g1", confirmToken=token)
    assert ads.disabled == ["g1"]


async def test_unfreeze_leaves_anothers_freeze_unless_it_is_named(ads, guard):
    freezes = (await guard(ADS)).ledger.freezes
    await freezes.add(theirs := Freeze(1, "dana", "Incident 12"), "console")
    await cutonce("freeze")
    assert theirs.id in (await cutonce("unfreeze")).stdout
    assert ((await cutonce("unfreeze")).returncode, await freezes.in_force()) == (1, [theirs])
    await freezes.add(other := Freeze(2, "lee"), "console")
    await cutonce("unfreeze", theirs.id)
    assert await freezes.in_force() == [other]
    assert (await cutonce("unfreeze", "--all")).stdout == "Nothing is frozen now.\n"
