"""The approvers' JSON API."""

import aiohttp

from cutonce.ledger.records import LedgerError
from cutonce.server.console.service import PAGE
from tests.support.approving import (
    AGENT_KEY,
    ALIGN,
    ALIGNED,
    AUTH,
    BEFORE,
    BOTS_OWN_KEY,
    KEY,
    ask,
    repeat,
    state,
)
from tests.support.fake import Ads
from tests.support.harness import ADS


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
