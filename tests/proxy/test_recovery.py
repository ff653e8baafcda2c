"""Promise 6: crashes, pauses, replicas, and a ledger that fails or grows old."""

import asyncio
import os
import signal
import sqlite3
import sys
from pathlib import Path

import aiohttp
import pytest
import sqlalchemy as sa

from cutonce.backends.launcher import Launcher
from cutonce.ledger import database
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import State
from cutonce.proxy.proxy import Proxy
from tests.support.fake import Ads
from tests.support.harness import ADS
from tests.support.processes import cutonce, eventually, serving
from tests.support.programs import ROOT

ALIGN = {"adUnitId": "home", "targetFloor": 2}
BEFORE = {"a": 1.5, "b": 0.5, "c": 3.0}
ALIGNED = {"a": 2, "b": 2, "c": 2}
CONFIRMED = "gates: {reversible: confirm}"
CRASHING = (sys.executable, "-P", ROOT / "tests/support/crashing.py")

# Each boundary of a run whose second write fails, and what a crash right after it must come to.
FAILING_RUN = [
    ("running", "failed"),
    ("journalled", "needs_attention"),
    ("sent", "needs_attention"),
    ("done", "rolled_back"),
    ("journalled", "needs_attention"),
    ("sent", "needs_attention"),
    ("failed", "rolled_back"),
    ("undoing", "rolled_back"),
    ("sent", "rolled_back"),
    ("undone", "rolled_back"),
]
GOOD_RUN = ["running", *["journalled", "sent", "done"] * 3]


@pytest.fixture
async def ledger():
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger:
        yield ledger


async def token_from(proxy):
    return (await proxy.call("align_ecpm_floors", **ALIGN))["confirmToken"]


def use(proxy, token):
    return proxy.call("align_ecpm_floors", **ALIGN, confirmToken=token)


async def kill(server, token, path):
    Path("trap").write_text(" ".join(["SIGKILL", *path]))
    with pytest.raises(aiohttp.ClientError):
        await use(server, token)
    assert await server.exited() == -signal.SIGKILL


async def crash(server, ledger, token, path):
    await kill(server, token, path)
    await ledger.database.change(sa.text("UPDATE plans SET lease_until = 1"))  # Spares us the wait.


@pytest.mark.parametrize("cuts", [range(5), range(5, 10)], ids=["applying", "rolling back"])
async def test_a_restart_recovers_from_a_kill_at_each_boundary(ads, write_policy, either_ledger, ledger, cuts):
    policy, crashed = write_policy(ADS, CONFIRMED), None
    for cut in [*cuts, None]:
        async with serving(policy, launcher=CRASHING) as server:
            if crashed:
                token, expected = crashed
                assert ((await use(server, token))["status"], ads.floors["home"]) == (expected, BEFORE), cut
                await ledger.plans.move(token, State.RESOLVED)  # Or the next try would need approval.
            if cut is not None:
                ads.fail("set_ecpm_floor", at=2)
                crashed = await token_from(server), FAILING_RUN[cut][1]
                await crash(server, ledger, crashed[0], [name for name, _ in FAILING_RUN[: cut + 1]])
                ads.mend()


@pytest.mark.parametrize(
    ("path", "status", "floors"), [(GOOD_RUN, "rolled_back", BEFORE), ([*GOOD_RUN, "applied"], "applied", ALIGNED)]
)
async def test_a_run_counts_as_applied_only_once_that_is_durable(
    ads, guard, write_policy, ledger, path, status, floors
):
    async with serving(write_policy(ADS, CONFIRMED), launcher=CRASHING) as server:
        await crash(server, ledger, token := await token_from(server), path)
    assert ((await use(await guard(ADS, CONFIRMED), token))["status"], ads.floors["home"]) == (status, floors)


async def test_a_survivor_rolls_back_unasked_once_the_default_lease_lapses(ads, guard, write_policy, either_ledger):
    async with serving(write_policy(ADS, CONFIRMED), launcher=CRASHING) as server:
        await kill(server, token := await token_from(server), GOOD_RUN[:7])
    assert ads.floors["home"] == {"a": 2, "b": 2, "c": 3.0}
    survivor = await guard(ADS, CONFIRMED)
    lease = survivor.proxy.file.policy.limits.lease
    assert lease * 1.2 < 30  # The promise. It looks five times a lease.
    survivor.clock.ahead = lease
    await eventually(lambda: ads.floors["home"] == BEFORE)
    assert (await use(survivor, token))["status"] == "rolled_back"


async def test_an_undo_that_may_have_run_is_repeated_only_if_idempotent(ads, guard, write_policy, ledger):
    policy = ADS.replace("idempotent: true", "idempotent: false"), CONFIRMED
    async with serving(write_policy(*policy), launcher=CRASHING) as server:
        ads.fail("set_ecpm_floor", at=2)
        await crash(server, ledger, token := await token_from(server), [name for name, _ in FAILING_RUN[:9]])
    answer = await use(await guard(*policy), token)
    assert [step["state"] for step in answer["steps"]] == ["undo_failed", "failed", "not_sent"]
    assert (answer["status"], len(ads.called("set_ecpm_floor"))) == ("needs_attention", 3)


async def test_another_scope_leaves_the_run_alone_and_a_person_can_close_it(ads, host, guard, write_policy, ledger):
    async with serving(write_policy(ADS, CONFIRMED), launcher=CRASHING) as server:
        await crash(server, ledger, token := await token_from(server), GOOD_RUN[:4])
    staging = await host(Ads(), "ADS_URL")
    assert (await use(other := await guard(ADS, CONFIRMED), token))["status"] == "invalid"
    assert await other.proxy.measure()
    assert other.metric("cutonce_runs_needing_attention") == 1
    assert "abandoned" in (await cutonce("pending")).stdout
    assert (await cutonce("resolve", token)).returncode == 0
    assert (staging.calls, (await ledger.plans.get(token)).state) == ([], State.RESOLVED)


async def test_a_paused_owner_sends_nothing_once_its_lease_is_lost(ads, guard, write_policy):
    policy = ADS, CONFIRMED, "limits: {lease: 3s}"
    async with serving(write_policy(*policy), launcher=CRASHING) as owner:
        token = await token_from(owner)
        Path("trap").write_text(" ".join(["SIGSTOP", *GOOD_RUN[:5]]))
        paused = asyncio.create_task(use(owner, token))
        await eventually(lambda: not Path("trap").exists())
        recovered = await use(await guard(*policy), token)
        sent = list(ads.calls)
        owner.process.send_signal(signal.SIGCONT)
        assert (await paused, recovered["status"]) == (recovered, "needs_attention")
    assert (ads.calls, ads.floors["home"]) == (sent, BEFORE)


async def test_two_replicas_share_plans_tokens_and_recovery(ads, write_policy, postgres, monkeypatch):
    monkeypatch.setenv("CUTONCE_LEDGER", postgres.new_database())
    policy = write_policy(ADS, "gates: {reversible: approve}", "limits: {lease: 3s}")
    async with serving(policy) as one, serving(policy) as other:
        token = await token_from(one)
        assert await token_from(other) == token
        assert (await cutonce("approve", token, "--yes")).returncode == 0
        answers = await asyncio.gather(*(use(replica, token) for replica in [other, one] * 25))
        assert (answers[0]["status"], answers) == ("applied", [answers[0]] * 50)
        assert (len(ads.called("set_ecpm_floor")), ads.floors["home"]) == (3, ALIGNED)

        ads.floors["home"] = dict(BEFORE)
        token = await token_from(other)
        assert (await cutonce("approve", token, "--yes")).returncode == 0
        ads.fail("set_ecpm_floor", "hang", at=3)
        doomed = asyncio.create_task(use(one, token))
        await eventually(lambda: ads.floors["home"] == ALIGNED)
        one.process.kill()
        await asyncio.gather(doomed, return_exceptions=True)
        steps = (await use(other, token))["steps"]
        assert ([step["state"] for step in steps], ads.floors["home"]) == (["undone", "undone", "unknown"], BEFORE)


async def test_a_locked_ledger_stops_writes_and_not_reads(ads, guard, monkeypatch):
    monkeypatch.setattr(database, "PATIENCE", 0.3)
    proxy = await guard(ADS, CONFIRMED)
    token = await token_from(proxy)
    other = sqlite3.connect("ledger.db", timeout=30, check_same_thread=False)
    await asyncio.to_thread(other.execute, "BEGIN IMMEDIATE")
    answer = await use(proxy, token)
    assert (answer["status"], "ledger" in answer["reason"], ads.floors["home"]) == ("failed", True, BEFORE)
    assert await proxy.call("list_ad_units") == {"adUnits": ["home", "feed"]}
    other.close()
    assert ((await use(proxy, token))["status"], ads.floors["home"]) == ("applied", ALIGNED)


@pytest.mark.parametrize(("name", "replaced"), [("ledger.db", False), ("ledger.db", True), ("ledger.db-wal", False)])
async def test_a_deleted_ledger_stops_writes_and_not_reads(ads, guard, caplog, name, replaced):
    proxy = await guard(ADS, CONFIRMED)
    token = await token_from(proxy)
    Path(name).unlink()
    if replaced:
        Path(name).touch()
    answer = await use(proxy, token)
    assert (answer["status"], f"{name} was deleted" in caplog.text, ads.floors["home"]) == (
        "needs_attention",
        True,
        BEFORE,
    )
    assert (await proxy.call("align_ecpm_floors", **ALIGN))["status"] == "failed"
    assert await proxy.call("list_ad_units") == {"adUnits": ["home", "feed"]}
    assert not await proxy.proxy.measure()


async def test_a_full_ledger_stops_writes(ads, guard, caplog):
    proxy = await guard(ADS, "gates: {reversible: allow}")
    ads.floors["home"] = {"n" * 20_000: 1}
    await proxy.ledger.database.rows(sa.text("PRAGMA max_page_count = 1"))  # It can grow no further.
    answer = await proxy.call("align_ecpm_floors", **ALIGN)
    assert (answer["status"], "is full" in caplog.text, ads.called("set_ecpm_floor")) == ("failed", True, [])
    assert "ledger.db" not in answer["reason"]


async def test_a_run_stops_when_the_ledger_goes_down_and_is_recovered_when_it_is_back(
    ads, guard, postgres, monkeypatch
):
    monkeypatch.setenv("CUTONCE_LEDGER", postgres.new_database())
    proxy = await guard(ADS, CONFIRMED, "limits: {lease: 3s}", http=True)
    token = await token_from(proxy)
    ads.fail("set_ecpm_floor", release := asyncio.Event(), at=2)
    applying = asyncio.create_task(use(proxy, token))
    await eventually(lambda: len(ads.called("set_ecpm_floor")) == 2)
    await asyncio.to_thread(postgres.stop)
    try:
        release.set()
        assert ((await applying)["status"], ads.floors["home"]) == ("needs_attention", {"a": 2, "b": 2, "c": 3.0})
        assert await proxy.call("list_ad_units") == {"adUnits": ["home", "feed"]}
        async with aiohttp.request("GET", f"{proxy.url}/readyz") as reply:
            assert (reply.status, (await reply.json())["status"]) == (503, "ledger_down")
    finally:
        await asyncio.to_thread(postgres.start)
    assert ((await use(proxy, token))["status"], ads.floors["home"]) == ("needs_attention", BEFORE)
    assert "list_ad_units" in [row["tool"] for row in await proxy.log()]


async def test_a_proxy_keeps_to_its_retention_and_spares_what_needs_attention(ads, guard, either_ledger):
    proxy = await guard(ADS, CONFIRMED, "audit: {retention: 1h}")
    ads.fail("set_ecpm_floor", "drop", at=2)
    assert (await use(proxy, stuck := await token_from(proxy)))["status"] == "needs_attention"
    await proxy.approve(applied := await token_from(proxy))
    assert (await use(proxy, applied))["status"] == "applied"
    assert await proxy.log()

    async def calls_are_gone():
        return not await proxy.log()

    proxy.clock.ahead = 3601
    async with Proxy(proxy.proxy.file, proxy.ledger, Launcher()):  # It sweeps at its start, and then hourly.
        await eventually(calls_are_gone)
    assert (await proxy.ledger.plans.get(applied), await proxy.ledger.steps(applied)) == (None, [])
    assert [step.state for step in await proxy.ledger.steps(stuck)] == ["undone", "unknown"]
