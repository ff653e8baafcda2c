"""A large value is kept once for its plan, and is read back as it was written."""

import random

import pytest
import sqlalchemy as sa

from cutonce.insight.history import History
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import State, StepState
from cutonce.ledger.search import Filter
from cutonce.ledger.tables import Document, large_values, metadata
from tests.ledger.test_ledger import add
from tests.support.harness import STORE

TEXT = random.Random(1).randbytes(100_000).hex()
UNDO = "tools: {s.put: {undo: {call: s.put, with: {key: last, value: '${{ args.value }}'}}}}"


async def stored_characters(ledger):
    columns = [each for table in metadata.tables.values() for each in table.c if isinstance(each.type, Document)]
    sums = [sa.select(sa.func.sum(sa.func.length(each)).label("n")) for each in (*columns, large_values.c.text)]
    return sum([(await ledger.database.rows(each))[0]["n"] or 0 for each in sums])


@pytest.mark.parametrize("value", [TEXT, [{"id": i, "name": f"r{i}"} for i in range(9000)]], ids=["text", "rows"])
async def test_a_previewed_write_and_its_undo_are_stored_about_once(store, guard, either_ledger, value):
    proxy = await guard(STORE, UNDO, "builtins: [apply, undo]")
    plan_id = (await proxy.call("put", key="a", value=value))["planId"]
    await proxy.call("apply", planId=plan_id)
    assert len(str(value)) * 0.8 < await stored_characters(proxy.ledger) < len(str(value)) * 1.3
    assert (await proxy.ledger.plans.get(plan_id)).args == {"key": "a", "value": value}
    await proxy.call("undo", planId=plan_id)
    await proxy.call("undo", planId=plan_id, dryRun=False)
    assert store.data["a"] == store.data["last"] == value


async def test_any_document_comes_back_whole_and_goes_with_its_plan(either_ledger):
    rng = random.Random(2)

    def document(depth):
        if not depth or rng.random() < 0.25:
            return rng.choice([None, 10**30, "@", "é\0" * 9000, TEXT[: rng.randrange(60_000)], list(range(9000))])
        members = [document(depth - 1) for _ in range(rng.randint(0, 2))]
        return members if rng.random() < 0.5 else {str(i): each for i, each in enumerate(members)}

    async with Ledger(either_ledger) as ledger:
        run = await add(ledger, State.RUNNING, owner="me")
        journal = ledger.journal(run.id, "me", 15)
        for _ in range(12):
            step = await journal.begin(tool="put", args={"a": document(10), "b": TEXT}, shown={})
            await journal.mark(step, StepState.DONE, undo={"scope": document(3)})
        assert await ledger.steps(run.id) == journal.steps
        await ledger.plans.move(run.id, State.APPLIED, by_owner="me")
        await ledger.drop_older_than(-60)
        assert not await ledger.database.rows(large_values.select())


async def test_an_impact_that_is_one_text_is_kept_once_too(store, guard):
    proxy = await guard(STORE, "tools: {s.put: {impact: '${{ args.value }}'}}")
    plan_id = (await proxy.call("put", key="a", value=TEXT))["planId"]
    assert await stored_characters(proxy.ledger) < len(TEXT) * 1.3
    assert (await proxy.ledger.plans.get(plan_id)).impact == TEXT


async def test_a_search_sees_large_arguments_but_not_masked_ones(store, guard):
    proxy = await guard(STORE, "tools: {s.put: {redact: [value.hidden]}}", "gates: {reversible: allow}")
    await proxy.call("put", key="a", value={"open": f"{TEXT} needle", "hidden": f"{TEXT} thimble"})
    found = [await proxy.ledger.plans.history(9, *Filter(word).conditions(0)) for word in ("needle", "thimble")]
    assert list(map(len, found)) == [1, 0]


async def test_a_replay_is_given_a_plans_large_calls(store, guard):
    proxy = await guard(STORE, "gates: {reversible: allow}")
    await proxy.call("put", key="a", value=TEXT)
    await proxy.ledger.audit.flush()
    history = History(proxy.ledger.database)
    async with history.in_order(0) as pages:
        [row] = [await history.whole(row) async for page in pages for row in page]
    assert row.calls[0]["args"]["value"] == TEXT
