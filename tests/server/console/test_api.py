"""The approvers' JSON API."""

import asyncio
import dataclasses

import aiohttp
import pytest

from cutonce.ledger.freezes import Freeze
from cutonce.ledger.records import LedgerError
from cutonce.ledger.tables import events
from cutonce.proxy.reload import Reloader
from cutonce.server.console.service import PAGE
from tests.support.approving import (
    AGENT_KEY,
    ALIGN,
    ALIGNED,
    AUTH,
    BEFORE,
    BOT,
    BOTS_OWN_KEY,
    KEY,
    ask,
    repeat,
    state,
)
from tests.support.fake import Ads
from tests.support.harness import ADS, STORE
from tests.support.processes import eventually

BUDGET = "budgets: {groups: {tools: ads.disable_group, max: 1, window: 1h, then: deny}}"


async def api(proxy, line, key=KEY, **options):
    method, path = line.split()
    headers = {"Authorization": f"Bearer {key}"}
    async with aiohttp.request(method, f"{proxy.url}/console/api/{path}", headers=headers, **options) as reply:
        return reply.status, await reply.json()


async def ids(proxy, path):
    return [plan["id"] for plan in (await api(proxy, f"GET {path}"))[1]]


async def test_approve_reject_and_history(ads, guard, either_ledger):
    proxy = await guard(ADS, AUTH, http=True)
    first, second = await ask(proxy), await ask(proxy, "g2")
    await proxy.call("align_ecpm_floors", adUnitId="feed", targetFloor=9)
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    assert await ids(proxy, "plans") == [first, second]

    status, approved = await api(proxy, f"POST plans/{first}/approve")
    assert (status, approved["status"], approved["decidedBy"], ads.disabled) == (200, "approved", "oncall", [])
    assert (await api(proxy, f"POST plans/{first}/approve"))[0] == 409
    await api(proxy, f"POST plans/{second}/reject", json={"reason": "Après le trimestre."})
    await repeat(proxy, first)
    assert ((await repeat(proxy, second, "g2"))["reason"], ads.disabled) == ("Après le trimestre.", ["g1"])

    assert await ids(proxy, "plans") == []
    assert await ids(proxy, "history") == [run, second, first]
    assert await ids(proxy, "history?decided=true") == [second, first]
    assert await ids(proxy, f"history?before={second}") == [first]


async def test_history_comes_in_pages(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    ads.shares = {f"g{n}": 0 for n in range(PAGE + 1)}
    made = [await ask(proxy, group) for group in ads.shares]
    proxy.clock.ahead = 3600
    newer = await ids(proxy, "history")
    assert (len(newer), newer + await ids(proxy, f"history?before={newer[-1]}")) == (PAGE, made[::-1])


async def test_a_search_does_not_match_what_is_masked(store, guard, either_ledger):
    proxy = await guard(STORE, AUTH, http=True)
    shown = (await proxy.result("put", key="hunter2", value="v"))["structuredContent"]["planId"]
    await proxy.call("put", key="hunter2", value="v", dryRun=False)
    for key in "ab":
        await proxy.apply("put", key=key, value="PORT=80\nDB_PASSWORD=hunter2\n")
    waiting = (await proxy.call("delete", key="TOKEN=hunter2"))["confirmToken"]
    assert (await ids(proxy, "history?q=hunter"), await ids(proxy, "history?q=password=h")) == ([shown], [])
    assert (await ids(proxy, "plans?q=hunter"), await ids(proxy, "plans?q=token=")) == ([], [waiting])
    assert len(await ids(proxy, "history?q=db_password")) == 2


async def test_search_and_filters(store, guard, either_ledger, monkeypatch):
    monkeypatch.setattr("cutonce.ledger.search.SLICE", 1)
    proxy = await guard(STORE, AUTH, "tools: {s.put: {redact: [value]}}", http=True)
    keys = ["Notes/été.md", 'C:\\say "100%"', "a_b", "axb"]
    for key in keys:
        await proxy.apply("put", key=key, value="hunter2-secret")
        proxy.clock.ahead += 60
    fourth, third, second, first = await ids(proxy, "history")
    lapsed = (await proxy.call("delete", BOT, key="a"))["confirmToken"]
    assert (await ids(proxy, "plans?caller=bot"), await ids(proxy, "plans?tool=put")) == ([lapsed], [])
    assert await ids(proxy, f"plans?after={lapsed}") == []
    proxy.clock.ahead += 3600

    for query, expected in (
        ({"q": "notes/été PUT"}, [first]),
        ({"q": keys[1]}, [second]),
        ({"q": "%"}, [second]),
        ({"q": "a_b"}, [third]),
        ({"q": fourth[:8]}, [fourth]),
        ({"q": "hunter2"}, []),
        ({"q": "\0"}, []),
        ({"caller": "bot"}, [lapsed]),
        ({"state": "expired"}, [lapsed]),
        ({"state": "undone"}, []),
        ({"tool": "put", "state": "applied", "since": "62.5m"}, [fourth, third]),
        ({"until": "62.5m", "since": "2001-01-01"}, [second, first]),
    ):
        assert [each["id"] for each in (await api(proxy, "GET history", params=query))[1]] == expected, query
    for query, words in (("state=aplied", "`applied`"), ("since=soon", "`30m`"), (f"q={'x' * 201}", "200")):
        status, answer = await api(proxy, f"GET history?{query}")
        assert (status, words in answer["error"]) == (400, True)
    assert (await api(proxy, f"GET plans/{first[:8]}"))[1]["id"] == first
    assert (await api(proxy, f"GET plans/{first[:7]}"))[0] == 404


async def test_plans_that_named_their_backend_in_other_words_are_still_listed_and_counted(ads, guard):
    proxy = await guard(ADS, AUTH, "limits: {pendingPerCaller: 2}", http=True)
    model = await proxy.ledger.plans.get(await ask(proxy))
    older = {"ads": f"{model.backend_ids['ads'].split()[0]} /usr/bin/node in /srv"}
    await proxy.ledger.plans.add(dataclasses.replace(model, id="older", live_key=None, backend_ids=older))
    assert await ids(proxy, "plans") == [model.id, "older"]
    assert (await proxy.call("disable_mediation_group", BOT, groupId="g2"))["status"] == "denied"
    await api(proxy, "POST plans/older/reject")
    assert await ids(proxy, "history") == ["older"]


async def test_a_rejection_can_say_which_state_it_saw(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    await proxy.approve(token := await ask(proxy))
    status, answer = await api(proxy, f"POST plans/{token}/reject", json={"state": "pending"})
    assert (status, "`approver`" in answer["error"], await state(proxy, token)) == (409, True, "approved")
    decisions = (await api(proxy, f"POST plans/{token}/reject", json={"state": "approved"}))[1]["decisions"]
    assert [(each["decision"], each["by"]) for each in decisions] == [("approved", "approver"), ("rejected", "oncall")]


async def test_standing_decisions_reach_only_the_approvers_own_backends(ads, host, guard, either_ledger):
    production = await guard(ADS, AUTH, BUDGET, http=True)
    await host(Ads(), "ADS_URL")
    staging = await guard(ADS, AUTH, BUDGET, http=True)
    for proxy in (production, staging):
        await api(proxy, f"POST plans/{(token := await ask(proxy))}/approve", json={"for": "1h", "times": 3})
        await repeat(proxy, token)

    async def next_calls():
        calls = [each.call("disable_mediation_group", BOT, groupId="g2") for each in (production, staging)]
        return [(await each)["status"] for each in calls]

    async def change(kind, verb):
        """Staging's approver tries it on production's, and then on their own."""
        (theirs,), (own,) = [(await api(each, f"GET {kind}"))[1] for each in (production, staging)]
        assert (await api(staging, f"POST {kind}/{theirs['id']}/{verb}"))[0] == 404
        assert (await api(staging, f"POST {kind}/{own['id']}/{verb}"))[0] == 200
        return own

    (account,) = (await api(staging, "GET budgets"))[1]
    assert (await api(staging, f"POST budgets/{account['id']}/reset", BOTS_OWN_KEY))[0] == 403
    assert (await change("budgets", "reset")).items() >= {"account": "bot", "spent": 1, "left": 0, "max": 1}.items()
    assert await next_calls() == ["denied", "needs_confirmation"]
    (reset,) = await staging.ledger.database.rows(events.select().where(events.c.kind == "reset"))
    assert (reset["who"], reset["details"]) == ("oncall", {"budget": "groups", "account": "bot", "spent": 1})

    await api(production, f"POST budgets/{(await api(production, 'GET budgets'))[1][0]['id']}/reset")
    assert (await change("grants", "revoke"))["timesLeft"] == 3
    assert await next_calls() == ["needs_confirmation", "needs_approval"]

    await api(staging, "POST freeze", json={"caller": "bot"})
    assert (await next_calls(), await api(production, "POST unfreeze")) == (["needs_confirmation", "denied"], (200, []))
    assert (await next_calls())[1] == "denied"
    assert await api(staging, "POST unfreeze", json={"caller": "bot"}) == (200, [])
    await staging.ledger.freezes.add(Freeze(staging.clock(), "root"), "command")
    assert ((await api(staging, "POST unfreeze"))[0], await next_calls()) == (403, ["denied", "denied"])


@pytest.mark.parametrize("named", [{}, {"backend": "ads"}])
async def test_a_freeze_outlasts_a_move_of_its_backend_or_of_its_policy(named, ads, host, guard):
    async def is_stopped(proxy):
        return (await proxy.call("align_ecpm_floors", BOT, **ALIGN))["status"] == "denied"

    served = AUTH + "server: {url: 'https://cutonce.example.com'}"
    first, second = await guard(ADS, AUTH, http=True), await guard(ADS, served, http=True)
    await api(first, "POST freeze", json=named)
    assert await is_stopped(second)
    moved = await host(Ads(), "ADS_URL")
    first.path.write_text(first.path.read_text().replace("${ADS_URL}", moved.url))
    assert await Reloader(first.proxy).reload() and await is_stopped(first)
    assert (await api(first, "POST unfreeze", BOTS_OWN_KEY))[0] == 403
    assert (await api(first, "POST unfreeze"), await is_stopped(first)) == ((200, []), False)

    await api(second, "POST freeze", json=named)
    assert (await is_stopped(await guard(ADS, served)), await is_stopped(first)) == (True, False)


async def test_an_abort_and_a_freeze_stop_a_run(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    for path in ("plans/{}/abort", "freeze"):
        ads.calls.clear()
        ads.fail("set_ecpm_floor", held := asyncio.Event())
        run = asyncio.create_task(proxy.apply("align_ecpm_floors", **ALIGN))
        await eventually(lambda: ads.called("set_ecpm_floor"))
        (record,) = await proxy.ledger.plans.running()
        await api(proxy, f"POST {path.format(record.id)}", json={"reason": "Incident 12"})
        held.set()
        assert ("Incident 12" in (await run)["reason"], ads.floors["home"]) == (True, BEFORE)


async def test_only_another_approver_approves(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    token = await ask(proxy)
    for key, refusal in (("", 401), (token, 401), (AGENT_KEY, 403), (BOTS_OWN_KEY, 403)):
        assert (await api(proxy, f"POST plans/{token}/approve", key))[0] == refusal
    assert await state(proxy, token) == "pending"


async def test_an_approver_answers_only_for_their_policys_backends(ads, host, guard):
    production = await guard(ADS, http=True)
    waiting, run = await ask(production), (await production.apply("align_ecpm_floors", **ALIGN))["planId"]
    await host(Ads(), "ADS_URL")
    staging = await guard(ADS, AUTH, http=True)
    own = await ask(staging)
    assert (await ids(staging, "plans"), await ids(staging, "history")) == ([own], [])
    for line in (f"GET plans/{waiting}", f"POST plans/{waiting}/approve", f"GET plans/{run}/undo"):
        assert (await api(staging, line))[0] == 404
    assert await state(production, waiting) == "pending"


async def test_undo_runs_what_was_shown_once(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    undo = f"plans/{(await proxy.apply('align_ecpm_floors', **ALIGN))['planId']}/undo"
    preview = (await api(proxy, f"GET {undo}"))[1]
    assert [call["args"]["floor"] for call in preview["calls"]] == [3, 0.5, 1.5]
    assert (await api(proxy, f"POST {undo}"))[0] == 400
    assert (await api(proxy, f"POST {undo}", json={"fingerprint": "another"}))[0] == 409
    shown = {"fingerprint": preview["fingerprint"]}
    ads.fail("set_ecpm_floor")
    status, failed = await api(proxy, f"POST {undo}", json=shown)
    assert (status, failed["status"], ads.floors["home"]) == (409, "failed", ALIGNED)

    status, done = await api(proxy, f"POST {undo}", json=shown)
    assert (status, done["status"], done["decidedBy"], ads.floors["home"]) == (200, "applied", "oncall", BEFORE)
    assert (await api(proxy, f"GET {undo.removesuffix('/undo')}"))[1]["undoneBy"] == done["id"]
    assert "already been undone" in (await api(proxy, f"POST {undo}", json=shown))[1]["error"]


async def test_resolve(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    ads.fail("disable_group", "500")
    run = (await proxy.apply("disable_mediation_group", groupId="g1"))["planId"]
    assert await ids(proxy, "plans") == [run]
    resolved = (await api(proxy, f"POST plans/{run}/resolve", json={"note": "It landed."}))[1]
    assert (resolved["status"], resolved["resolvedBy"]) == ("resolved", "oncall")
    assert (resolved["reason"].endswith("It landed."), resolved["steps"][0]["state"]) == (True, "unknown")


async def test_bad_requests_are_explained_and_change_nothing(ads, guard, monkeypatch):
    proxy = await guard(ADS, AUTH, http=True)
    token = await ask(proxy)
    for body, expected, words in (
        (b"{", 400, "not JSON"),
        (b'{"reason": "\xff"}', 400, "not JSON"),
        (b"[]", 400, "JSON object"),
        (b'{"reasons": "no"}', 400, "Did you mean `reason`?"),
        (b'{"reason": 5}', 400, "must be text"),
        (b'{"reason": "%s"}' % (b"x" * 2001), 400, "2,000"),
        (b" " * 70_000, 413, "64 KiB"),
    ):
        status, answer = await api(proxy, f"POST plans/{token}/reject", data=body)
        assert (status, words in answer["error"]) == (expected, True), answer
    for path, body, expected in (
        (f"plans/{token}/approve", {"for": "0s"}, 400),
        (f"plans/{token}/approve", {"for": ["1h"]}, 400),
        (f"plans/{token}/approve", {"times": 2}, 400),
        (f"plans/{token}/approve", {"for": "1h", "times": True}, 400),
        (f"plans/{token}/approve", {"for": "9h"}, 409),
        (f"plans/{token}/reject", {"state": {}}, 400),
        (f"plans/{token}/abort", {}, 409),
        ("freeze", {"backend": "adz"}, 400),
        ("freeze", {"caller": 5}, 400),
    ):
        assert (await api(proxy, f"POST {path}", json=body))[0] == expected, body
    garbled = {"data": b"not gzip", "headers": {"Content-Encoding": "gzip", "X-API-Key": KEY}}
    for path in (f"api/plans/{token}/reject", "sign-in"):
        async with aiohttp.request("POST", f"{proxy.url}/console/{path}", **garbled) as reply:
            assert (reply.status, "Content-Encoding" in await reply.text()) == (400, True)
    for line, expected in (("GET plans/%00%ff", 404), ("GET nothing", 404), (f"GET plans/{token}/approve", 405)):
        assert (await api(proxy, line))[0] == expected
    assert await state(proxy, token) == "pending"

    async def down(*_):
        raise LedgerError("The ledger postgresql://db.internal failed")

    monkeypatch.setattr(proxy.ledger.plans, "get", down)
    status, answer = await api(proxy, f"POST plans/{token}/approve")
    assert (status, "db.internal" in answer["error"]) == (503, False)


async def test_anothers_freeze_of_the_same_scope_is_lifted_only_by_its_id(ads, guard):
    proxy = await guard(ADS, AUTH, http=True)
    await api(proxy, "POST freeze", BOTS_OWN_KEY)
    theirs, mine = (await api(proxy, "POST freeze"))[1]
    assert theirs["id"] != mine["id"]
    assert await api(proxy, "POST unfreeze") == (200, [theirs])
    assert [(await api(proxy, "POST unfreeze", json=each))[0] for each in ({}, {"id": ""}, {"id": 1})] == [
        409,
        409,
        400,
    ]
    assert await api(proxy, "POST unfreeze", json={"id": theirs["id"]}) == (200, [])
