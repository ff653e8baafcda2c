"""The undos that `suggest` derives from a log, and those that it must not."""

import copy

import pytest

from tests.insight.desk import POLICY
from tests.insight.routines import (
    by_field,
    listed,
    practise,
    read_then_write_each,
    two_writes_each,
)


async def test_a_derived_undo_restores_what_a_read_of_each_item_showed(desk, guard, agent, adopt):
    before = await practise(desk, agent(proxy := await guard(POLICY)), read_then_write_each)
    [draft, *_], proxy = await adopt(proxy)
    desk.tickets = copy.deepcopy(before)
    desk.fail("set_priority", at=3)
    assert (await proxy.call(draft["name"], **draft["example"]))["status"] == "rolled_back"
    assert desk.tickets == before


async def test_a_derived_undo_restores_what_a_search_showed_and_constants_too(desk, guard, agent, adopt):
    async def find_and_set(call, i):
        [hit] = (await call("find_ticket", title=f"q{i} trouble 0"))["hits"]
        await call("set_both", id=hit["id"], state="new", priority=5 + i)

    proxy = await guard(POLICY, "builtins: [undo]")
    for i in range(4):
        desk.stock(f"q{i}", "new", "held")
        await find_and_set(agent(proxy), i)
    [draft], proxy = await adopt(proxy)
    before = copy.deepcopy(desk.tickets)
    done = await agent(proxy)(draft["name"], title="q0 trouble 1", priority=9)
    assert desk.tickets != before
    await agent(proxy)("undo", planId=done["planId"])
    assert desk.tickets == before


async def find_and_set(call, i):
    [hit] = (await call("find_ticket", title=f"q{i} trouble 0"))["hits"]
    await call("set_both", id=hit["id"], state="closed", priority=5 + i)


@pytest.mark.parametrize("routine", [by_field, read_then_write_each, find_and_set], ids=lambda each: each.__name__)
async def test_a_derived_undo_never_destroys_a_later_change(routine, desk, guard, agent, adopt):
    before = await practise(desk, agent(proxy := await guard(POLICY, "builtins: [undo]")), routine)
    [draft, *_], proxy = await adopt(proxy)
    given = draft["example"] | ({"onlyState": "new"} if routine is by_field else {})

    desk.tickets = copy.deepcopy(before)
    done = await agent(proxy)(draft["name"], **given)
    desk.tickets = dict(reversed(desk.tickets.items()))
    await agent(proxy)("undo", planId=done["planId"])
    assert desk.tickets == before

    done = await agent(proxy)(draft["name"], **given)
    changed = next(each for key, each in desk.tickets.items() if each != before[key])
    changed |= {"state": "urgent", "priority": 99}
    assert "has changed since" in str(await proxy.call("undo", planId=done["planId"]))
    assert (changed["state"], changed["priority"]) == ("urgent", 99)


async def test_a_derived_undo_fails_if_the_old_value_does_not_come_back(desk, guard, agent, adopt):
    @desk.tool
    def set_floor(id: int, priority: int):
        desk.tickets[id]["priority"] = max(priority, desk.tickets[id]["priority"])
        return "Done."

    async def escalate(call, i):
        [hit] = (await call("find_ticket", title=f"q{i} trouble 0"))["hits"]
        await call("set_floor", id=hit["id"], priority=50 + i)

    before = await practise(desk, agent(proxy := await guard(POLICY, "builtins: [undo]")), escalate)
    [draft], proxy = await adopt(proxy)
    desk.tickets = before
    done = await agent(proxy)(draft["name"], **draft["example"])
    assert "did not come back" in (await proxy.call("undo", planId=done["planId"]))["reason"]


async def test_no_undo_is_derived_from_a_search_by_the_field_that_is_written(desk, guard, agent, adopt):
    @desk.tool
    def set_title(id: int, title: str):
        desk.tickets[id]["title"] = title
        return "Done."

    async def retitle(call, i):
        [hit] = (await call("find_ticket", title=f"q{i} trouble 0"))["hits"]
        await call("set_title", id=hit["id"], title=f"Solved {i}")

    await practise(desk, agent(proxy := await guard(POLICY)), retitle)
    [draft], _ = await adopt(proxy)
    assert draft["needsUndo"] == ["d.set_title"]


async def test_no_undo_is_derived_for_a_field_that_the_write_may_leave_alone(desk, guard, agent, adopt):
    @desk.tool
    def update_ticket(id: int, **fields):
        desk.tickets[id] |= fields
        return "Done."

    async def update(call, i):
        [hit] = (await call("find_ticket", title=f"q{i} trouble 0"))["hits"]
        await call("update_ticket", id=hit["id"], state="closed", **({"priority": 5 + i} if i % 2 else {}))

    await practise(desk, agent(proxy := await guard(POLICY)), update)
    [draft], _ = await adopt(proxy)
    assert draft["needsUndo"] == ["d.update_ticket"]


async def test_without_an_undo_the_draft_says_so_and_cannot_apply(desk, guard, agent, adopt, command):
    await practise(desk, agent(proxy := await guard(POLICY)), two_writes_each)
    [draft], proxy = await adopt(proxy)
    assert draft["needsUndo"] == ["d.add_note"]
    assert "No undo could be derived for `d.add_note`" in await command("suggest")
    await command("check", "-c", proxy.path)
    desk.calls.clear()
    answer = await proxy.call(draft["name"], queue="q0", dryRun=False)
    assert (answer["status"], desk.calls) == ("failed", [])
    assert "Write the `undo` of `d.add_note`" in answer["reason"]


async def test_an_old_value_of_null_is_no_undo(desk, guard, agent, adopt):
    async def routine(call, i):
        for each in await listed(call, i):
            desk.tickets[each["id"]]["priority"] = None
            await call("get_ticket", id=each["id"])
            await call("set_priority", id=each["id"], priority=7)

    await practise(desk, agent(proxy := await guard(POLICY)), routine)
    drafts, _ = await adopt(proxy)
    assert drafts[0]["needsUndo"] == ["d.set_priority"]
