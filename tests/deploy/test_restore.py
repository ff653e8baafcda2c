"""The manual's way to back a ledger up and restore it."""

import asyncio
import contextlib
import re
import sqlite3

from tests.support.harness import ADS
from tests.support.processes import cutonce, eventually
from tests.support.programs import ROOT

CLOSING = re.search(r"```sql\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.S)[1]
POLICY = ADS, "gates: {reversible: confirm}"
ALIGN = {"adUnitId": "home", "targetFloor": 2}


async def test_a_restored_ledger_neither_repeats_nor_takes_back_what_ran_after_the_backup(ads, guard, monkeypatch):
    proxy = await guard(*POLICY)
    approved = (await proxy.call("disable_mediation_group", groupId="g1"))["confirmToken"]
    await proxy.approve(approved)
    running = (await proxy.call("align_ecpm_floors", **ALIGN))["confirmToken"]
    ads.fail("set_ecpm_floor", release := asyncio.Event(), at=2)
    applying = asyncio.create_task(proxy.call("align_ecpm_floors", **ALIGN, confirmToken=running))
    await eventually(lambda: len(ads.called("set_ecpm_floor")) == 2)
    with (
        contextlib.closing(sqlite3.connect("ledger.db")) as live,
        contextlib.closing(sqlite3.connect("copy.db")) as copy,
    ):
        live.backup(copy)
        copy.executescript(CLOSING)
    release.set()
    assert (await applying)["status"] == "applied"

    monkeypatch.setenv("CUTONCE_LEDGER", "sqlite:///copy.db")
    restored = await guard(*POLICY)
    assert (await restored.call("disable_mediation_group", groupId="g1", confirmToken=approved))["status"] == "invalid"
    assert (await restored.call("align_ecpm_floors", **ALIGN, confirmToken=running))["status"] == "needs_attention"
    assert running in (await cutonce("pending")).stdout
    assert (await cutonce("resolve", running)).returncode == 0
    assert (ads.floors["home"], ads.called("disable_group")) == ({"a": 2, "b": 2, "c": 2}, [])
    async with asyncio.timeout(20):  # The closed run holds no lock.
        assert (await restored.apply("align_ecpm_floors", adUnitId="home", targetFloor=3))["status"] == "applied"
