"""`cutonce undo`, as a person runs it."""

import json

import pytest

from cutonce.approvals.undo import ManualUndo
from cutonce.errors import NotPossible
from tests.support.fake import Ads
from tests.support.harness import ADS
from tests.support.processes import cutonce

ALIGN = {"adUnitId": "home", "targetFloor": 2}
BEFORE = {"a": 1.5, "b": 0.5, "c": 3.0}


async def test_it_shows_asks_and_undoes_once(ads, guard):
    proxy = await guard(ADS)
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    declined = await cutonce("undo", run[:8], "-c", proxy.path, stdin="n\n")
    assert (declined.returncode, "3 calls" in declined.stdout, "floor: 0.5" in declined.stdout) == (1, True, True)
    assert declined.stdout.count("(takes a write back)") == 3
    assert ads.floors["home"] == {"a": 2, "b": 2, "c": 2}

    assert (await cutonce("undo", run, "-c", proxy.path, "--yes")).returncode == 0
    assert ads.floors["home"] == BEFORE
    undo = await proxy.ledger.plans.undoing(run)
    assert undo.decided_by
    assert f"undone by   {undo.id} (applied)" in (await cutonce("show", run)).stdout
    assert json.loads((await cutonce("show", run, "--json")).stdout)["undoneBy"] == undo.id
    with pytest.raises(NotPossible, match="already been undone"):
        await ManualUndo(proxy.proxy.runtime, await proxy.ledger.plans.get(run)).preview()


async def test_it_passes_deny_and_keeps_to_its_scope(ads, host, guard):
    applied = await (await guard(ADS)).apply("align_ecpm_floors", **ALIGN)
    strict = await guard(ADS.replace("args.floor > 100", "args.floor < 1"))
    run = await strict.ledger.plans.get(applied["planId"])
    with pytest.raises(NotPossible, match="stops all fill"):
        await ManualUndo(strict.proxy.runtime, run).preview()

    staging = await host(Ads(), "ADS_URL")
    with pytest.raises(NotPossible, match=r"other backends: `ads` \(127"):
        await ManualUndo((await guard(ADS)).proxy.runtime, run).preview()
    assert (ads.floors["home"], staging.calls) == ({"a": 2, "b": 2, "c": 2}, [])


async def test_only_what_was_shown_runs(ads, guard):
    proxy = await guard(ADS)
    run = await proxy.ledger.plans.get((await proxy.apply("align_ecpm_floors", **ALIGN))["planId"])
    with pytest.raises(NotPossible, match="differs from the one that was shown"):
        await ManualUndo(proxy.proxy.runtime, run).apply("approver", "another fingerprint")
    assert ads.floors["home"] == {"a": 2, "b": 2, "c": 2}
