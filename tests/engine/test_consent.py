"""An approval or a preview allows what was shown, once, and nothing else."""

import asyncio
import json
from pathlib import Path

import pytest

from cutonce.approvals.undo import ManualUndo
from cutonce.backends.launcher import Launcher
from cutonce.calls.caller import Caller
from cutonce.errors import NotPossible
from cutonce.policy.loading import load
from tests.engine.test_plan_life import WATCHED
from tests.engine.test_script import LEAN, PUT, START
from tests.engine.test_standing import BOT, grant
from tests.support.harness import STORE
from tests.support.processes import eventually

SESSIONS = [Caller("bot", session=name) for name in ("one", "two")]


def keyed(key):
    return STORE.replace("timeout:", f"headers: {{Authorization: Bearer {key}-0123456789}}, timeout:")


async def test_an_approval_under_a_test_key_does_not_run_under_a_live_one(store, guard):
    test, live = await guard(keyed("test")), await guard(keyed("live"))
    await test.approve(token := (await test.call("delete", key="a"))["confirmToken"])
    answer = await live.call("delete", key="a", confirmToken=token)
    assert (answer["status"], store.data) == ("stale", START)
    assert "in its backend credential." in answer["reason"]
    assert b"-0123456789" not in b"".join(path.read_bytes() for path in Path().glob("ledger.db*"))

    await live.approve(answer["confirmToken"])
    await (await guard(keyed("live"))).call("delete", key="a", confirmToken=answer["confirmToken"])
    assert "a" not in store.data


async def test_a_grant_under_a_test_key_covers_nothing_under_a_live_one(store, guard):
    test, live = await guard(keyed("test")), await guard(keyed("live"))
    await grant(test, (await test.call("delete", BOT, key="a"))["planId"])
    statuses = [(await each.call("delete", BOT, key="b"))["status"] for each in (test, live)]
    assert (statuses, store.data) == (["needs_confirmation", "needs_approval"], START)


@pytest.mark.parametrize(
    "backend",
    [
        "{command: server, env: {API_TOKEN: %s}}",
        "{command: server, env: {DATABASE: 'postgres://me:%s@db/x'}}",
        "{command: server, args: ['postgres://me:%s@db/x']}",
        "{url: 'http://me:%s@127.0.0.1/mcp'}",
        "{url: 'http://127.0.0.1/mcp', headers: {X-Api-Key: %s}}",
    ],
)
async def test_whatever_an_identity_leaves_out_is_in_the_credential(write_policy, backend):
    policies = [load(write_policy(f"version: 1\nbackends: {{s: {backend % key}}}")) for key in ("old", "old", "new")]
    old, same, new = (Launcher().create("s", each) for each in policies)
    await asyncio.gather(*(each.backend.close() for each in (old, same, new)))
    assert (old.identity, old.credential) == (new.identity, same.credential)
    assert old.credential != new.credential


async def test_an_undo_under_another_credential_says_so_first(store, guard):
    policy = PUT, "builtins: [undo]", "gates: {reversible: allow}"
    old, new = await guard(keyed("old"), *policy), await guard(keyed("new"), *policy)
    run = await old.ledger.plans.get((await old.result("put", key="a", value=9))["_meta"]["cutonce/planId"])
    before, after = (ManualUndo(each.proxy.runtime, run) for each in (old, new))
    assert ["another credential" in (await each.preview()).notice for each in (before, after)] == [False, True]
    with pytest.raises(NotPossible, match="differs"):
        await after.apply("ann", (await before.preview()).fingerprint)
    held = await new.call("undo", planId=run.id)
    assert (held["status"], "another credential" in held["notice"], store.data["a"]) == ("needs_confirmation", True, 9)
    await after.apply("ann", (await after.preview()).fingerprint)
    assert store.data == START


async def test_a_repeat_never_writes_until_the_call_is_previewed_again(store, guard, either_ledger):
    proxy = await guard(STORE)
    for ahead in (0, 0, 0, 0, 0, 9000, 9000):
        proxy.clock.ahead = ahead
        answer = await proxy.call("create", value=1, dryRun=False)
    assert (len(store.called("create")), answer["applied"]) == (1, False)
    assert ("already sent" in answer["reason"], "without dryRun" in answer["next"]) == (True, True)
    await proxy.call("create", value=1)
    for _ in range(5):
        await proxy.call("create", value=1, dryRun=False)
    assert len(store.called("create")) == 2


@pytest.mark.parametrize("gate", ["allow", "preview", "confirm"])
async def test_a_plan_that_is_applied_five_times_writes_once(store, guard, gate):
    proxy = await guard(STORE, LEAN, f"gates: {{reversible: {gate}}}")
    plan = await proxy.call("create", value=1, dryRun=True)
    answers = [await proxy.call("apply", planId=plan["planId"]) for _ in range(5)]
    assert (answers, len(store.called("create"))) == (answers[:1] * 5, 1)


async def test_a_new_preview_that_goes_stale_can_still_be_applied(store, guard):
    proxy = await guard(STORE, WATCHED)
    await proxy.apply("put", key="a", value=9)
    await proxy.call("put", key="a", value=9)
    store.data["a"] = 5
    assert (await proxy.call("put", key="a", value=9, dryRun=False))["status"] == "stale"
    await proxy.call("put", key="a", value=9, dryRun=False)
    assert store.data["a"] == 9


@pytest.mark.parametrize("gate", ["preview", "confirm"])
@pytest.mark.parametrize("second_comes", ["at once", "during the write"])
async def test_of_two_sessions_that_apply_one_plan_only_one_is_told_that_it_wrote(store, guard, gate, second_comes):
    proxy = await guard(STORE, f"gates: {{reversible: {gate}}}")
    *_, plan = [await proxy.call("create", each, value=1) for each in SESSIONS]
    consent = {"dryRun": False} if gate == "preview" else {"confirmToken": plan["confirmToken"]}
    store.fail("create", release := asyncio.Event())
    first = asyncio.create_task(proxy.result("create", SESSIONS[0], value=1, **consent))
    if second_comes == "during the write":
        await eventually(lambda: store.called("create"))
    second = asyncio.create_task(proxy.result("create", SESSIONS[1], value=1, **consent))
    await asyncio.wait([second], timeout=0.05)
    release.set()
    told = ["wrote nothing" in json.dumps(await each) for each in (first, second)]
    assert (sorted(told), len(store.called("create"))) == ([False, True], 1)


async def test_a_value_that_only_the_undo_holds_may_drift_and_the_undo_has_the_latest(store, guard):
    proxy = await guard(STORE, PUT, "builtins: [undo]")
    plan = await proxy.call("put", key="a", value=9)
    store.data["a"] = 5
    await proxy.call("put", key="a", value=9, dryRun=False)
    assert store.data["a"] == 9
    await proxy.apply("undo", planId=plan["planId"])
    assert store.data["a"] == 5


@pytest.mark.parametrize(
    ("part", "later"),
    [
        ("calls", PUT),
        ("impact", "tools: {s.put: {impact: much}}"),
        ("gate", "gates: {reversible: approve}"),
    ],
)
async def test_stale_names_what_differs_each_time_it_is_said(store, guard, part, later):
    confirmed = "" if part == "gate" else "gates: {reversible: confirm}"
    token = (await (await guard(STORE, "gates: {reversible: confirm}")).call("put", key="a", value=9))["confirmToken"]
    proxy = await guard(STORE, confirmed, later)
    for _ in range(2):
        answer = await proxy.call("put", key="a", value=9, confirmToken=token)
        assert answer["reason"] == f"The plan differs from the one that was shown in its {part}. Nothing ran."
    assert store.data == START
