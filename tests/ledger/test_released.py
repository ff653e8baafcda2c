"""A ledger that the released commit 588bb4c wrote keeps working. `released/make.py` says how it was made.

Only commands and calls touch the ledger here, so this holds for every later format. If it fails, fix the code or
the migration, and leave the dumps alone: people have such ledgers.
"""

import asyncio
import contextlib
import json
import sqlite3

import pytest

from tests.ledger.released.deployment import ADS_POLICY, HERE, TWO_BACKENDS, deployed
from tests.support.processes import run
from tests.support.programs import need


@pytest.fixture
async def released(either_ledger):
    """Restores the dump, and gives what the release said about it."""
    database = either_ledger.partition(":")[0]
    dump = (HERE / f"{database}.sql").read_text(encoding="utf-8")
    if database == "sqlite":
        with contextlib.closing(sqlite3.connect(either_ledger.removeprefix("sqlite:///"))) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; {dump}")
    else:
        await run(need("psql"), "-X", "-v", "ON_ERROR_STOP=1", either_ledger, stdin=dump, encoding="utf-8", check=True)
    return json.loads((HERE / f"{database}.json").read_text())


def as_released(now, then):
    """`now` without the fields that later releases have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_released(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_released(*pair) for pair in zip(now, then, strict=True)]
    return now


async def test_what_the_release_left_open_can_be_finished(released, either_ledger, stack, tmp_path):
    site = await stack.enter_async_context(deployed(either_ledger, tmp_path))
    ads, store, plans = site.ads, site.store, released["plans"]
    ads.floors, store.data = released["floors"], released["store"]
    token, intent, batch, stuck = (plans[name]["id"] for name in ("pending", "intent", "batch", "stuck"))

    async def read(*command):
        return json.loads(await site.cutonce(*command, "--json"))

    # Everything reads as it did, although several processes are the first to open the ledger.
    waiting, *shown = await asyncio.gather(read("pending"), *(read("show", plan["id"]) for plan in plans.values()))
    assert [(each["id"], each["status"]) for each in waiting] == [(token, "pending"), (stuck, "needs_attention")]
    assert as_released(dict(zip(plans, shown, strict=True)), plans) == plans

    # The token is honoured only if the backend's identity, the call's key and the plan's fingerprint are unchanged.
    async with site.serving(ADS_POLICY) as proxy:
        again = await proxy.call("disable_mediation_group", groupId="g1")
        assert (again["status"], again["confirmToken"], ads.disabled) == ("needs_approval", token, [])
        await site.cutonce("approve", token, "--yes")
        for _ in range(2):
            answer = await proxy.call("disable_mediation_group", groupId="g1", confirmToken=token)
            assert (answer, ads.disabled) == ({"disabled": "g1"}, ["g1"])

    assert (ads.floors["home"], ads.floors["video"]) == ({"a": 2, "b": 2, "c": 2}, {"a": 7})
    assert store.data != {"greeting": "héllo"}
    await asyncio.gather(
        site.cutonce("undo", intent, "-c", ADS_POLICY, "--yes"),
        site.cutonce("undo", batch, "-c", TWO_BACKENDS, "--yes"),
        site.cutonce("resolve", stuck, "--note", "The floor is right."),
    )
    assert ads.floors == {"home": {"a": 1.5, "b": 0.5, "c": 3.0}, "feed": {"a": 1.0}, "video": {"a": 4.25}}
    assert store.data == {"greeting": "héllo"}

    waiting, resolved, log = await asyncio.gather(read("pending"), read("show", stuck), read("log"))
    assert (waiting, resolved["status"]) == ([], "resolved")
    assert resolved["reason"] == plans["stuck"]["reason"] + " Resolved: The floor is right."
    old_ids = {call["id"] for call in released["log"]}
    assert as_released([call for call in log if call["id"] in old_ids], released["log"]) == released["log"]
    assert [call["tool"] for call in log if call["id"] not in old_ids].count("disable_mediation_group") == 3
