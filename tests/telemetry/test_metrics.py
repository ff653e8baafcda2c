import pytest

from cutonce.approvals import actions
from cutonce.calls.answers import Status
from cutonce.ledger.records import LedgerError
from tests.support.harness import STORE
from tests.support.processes import cutonce, eventually

ENTRIES = """
resources: {entry: {key: key, read: s.get, put: s.put}}
builtins: [apply, batch, script, undo]
"""


async def totals(proxy):
    """The ledger's counters that are not 0."""
    assert await proxy.proxy.measure()
    families = [each for each in proxy.proxy.metrics.registry.collect() if each.name[8:] in ("decisions", "undos")]
    return {label: s.value for each in families for s in each.samples if s.value for label in s.labels.values()}


async def test_a_script_of_200_writes_saves_198_round_trips_and_counts_them_by_the_backends_tool(store, guard):
    store.data |= {str(n): 0 for n in range(200)}
    proxy = await guard(STORE, ENTRIES, "limits: {unaskedChanges: 200}")
    assert proxy.metric("cutonce_writes_total", tool="s.put", undoable="true") == 0
    plan = await proxy.call("script", code="for n in range(200):\n    put(key=str(n), value=1)")
    assert (await proxy.call("apply", planId=plan["planId"]))["status"] == "applied"
    assert store.data["199"] == 1
    assert proxy.metric("cutonce_round_trips_saved_total") == 198
    assert proxy.metric("cutonce_writes_total", tool="s.put", undoable="true") == 200
    answers = {status: proxy.metric("cutonce_answers_total", status=status) for status in Status}
    assert answers == dict.fromkeys(Status, 0) | {"planned": 1, "applied": 1}


@pytest.mark.parametrize(
    ("code", "saved"),
    [
        ("[get(key='a'), get(key='b'), get(key='c')]", 2),
        ("get(key='a')\nput(key='a', value=7)\nget(key='b')\nput(key='b', value=7)\nget(key='c')", 3),
    ],
)
async def test_each_read_of_a_script_is_saved_once(store, guard, code, saved):
    proxy = await guard(STORE, ENTRIES)
    if plan_id := (await proxy.call("script", code=code)).get("planId"):
        assert (await proxy.call("apply", planId=plan_id))["status"] == "applied"
    assert proxy.metric("cutonce_round_trips_saved_total") == saved


async def test_a_write_counts_only_if_it_ran(store, guard):
    proxy = await guard(STORE)
    await proxy.apply("delete", key="a")
    store.fail("delete")
    await proxy.result("delete", key="b", confirmToken=await approved(proxy, "b"))
    assert set(store.data) == {"b", "c"}
    assert [proxy.metric("cutonce_writes_total", tool="s.delete", undoable=each) for each in ("true", "false")] == [
        0,
        1,
    ]


async def approved(proxy, key):
    await proxy.approve(token := (await proxy.call("delete", key=key))["confirmToken"])
    return token


async def test_what_commands_decide_and_undo_is_counted_by_every_replica_and_outlasts_retention(store, guard):
    proxy = await guard(STORE, ENTRIES, "limits: {lease: 2s}")
    a, b, _ = [(await proxy.call("delete", key=key))["confirmToken"] for key in "abc"]
    run = await proxy.apply("script", code="put(key='a', value=8)\nput(key='b', value=9)")
    await cutonce("undo", run["planId"], "--yes", "-c", proxy.path, check=True)
    await cutonce("reject", b, check=True)
    await cutonce("approve", a, "--yes", "--for", "10m", check=True)
    await proxy.call("delete", key="a", confirmToken=a)
    assert store.data == {"b": 2, "c": 3}
    expected = {"approved": 1, "granted": 1, "rejected": 1, "applied": 1}
    assert await totals(proxy) == expected

    proxy.clock.ahead = 86400
    await eventually(lambda: proxy.ledger.plans.in_state("expired"))
    await proxy.ledger.drop_older_than(1)
    assert await proxy.ledger.plans.history(10) == []
    assert await totals(proxy) == await totals(await guard(STORE)) == expected | {"expired": 1}


async def test_a_plan_is_approved_once_however_many_people_it_needs(store, guard):
    proxy = await guard(STORE.replace("destructive}", "destructive, approvers: {count: 2}}"))
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    for who, expected in (("one", {}), ("two", {"approved": 1})):
        await actions.approve(proxy.ledger, await proxy.ledger.plans.find(token), who, actions.Via("console", ()))
        assert await totals(proxy) == expected


async def test_the_ledgers_counters_are_absent_until_it_is_read_and_never_fall(store, guard, monkeypatch):
    async def down():
        raise LedgerError("It is down.")

    proxy = await guard(STORE)
    monkeypatch.setattr(proxy.ledger.plans, "totals", down)
    assert not await proxy.proxy.measure()
    assert proxy.metric("cutonce_decisions_total", decision="approved") is None
    for reading in (3, 2, 3):
        proxy.proxy.metrics.catch_up({"approved": reading})
        assert proxy.metric("cutonce_decisions_total", decision="approved") == 3
