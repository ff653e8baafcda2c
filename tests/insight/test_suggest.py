"""A scripted agent leaves a log. The draft, run from where the agent's last run began, must end where that did."""

import random

import pytest

from cutonce.calls.caller import Caller
from cutonce.demo import backend as demo
from cutonce.server.app import hosting
from tests.insight.desk import LEAVES, POLICY
from tests.insight.routines import (
    HOSTILE,
    by_field,
    chain,
    delete_each,
    id_after_a_title,
    id_in_prose,
    listed,
    noisy,
    own_value_each,
    picked,
    practise,
    read_then_write_each,
    several_notes,
    two_lookups,
    two_writes_each,
)
from tests.support.programs import need

FINE_GRAINED = """
version: 1
backends:
  ads: {url: "${ADS_URL}"}
rules:
  - {tools: [ads.list_*, ads.get_*, ads.estimate_impact], risk: read}
  - {tools: ads.set_ecpm_floor, risk: reversible}
  - {tools: ads.disable_group, risk: destructive}
"""


@pytest.fixture
async def ads(stack, monkeypatch):
    ads = demo.Ads()
    monkeypatch.setenv(
        "ADS_URL", await stack.enter_async_context(hosting(demo.application(ads), "127.0.0.1:0")) + "/mcp"
    )
    return ads


async def align(call, unit, target):
    for each in (await call("get_ecpm_floors", adUnitId=unit))["floors"]:
        if each["floor"] != target:
            await call("set_ecpm_floor", adUnitId=unit, network=each["network"], floor=target)


async def test_a_read_and_a_write_per_item_on_the_demo_backend(either_ledger, ads, guard, agent, adopt, command):
    proxy = await guard(FINE_GRAINED)
    call = noisy(agent(proxy), ("list_ad_units", {}), ("estimate_impact", {"groupId": ["g1", "g2"]}))
    for unit, target in [("home", 2), ("feed", 1.4), ("video", 3), ("feed", 2.5), ("home", 0.8)]:
        ads.floors = demo.Ads().floors
        await align(call, unit, target)
    expected, ads.floors = ads.floors, demo.Ads().floors

    [draft], proxy = await adopt(proxy)
    assert (await command("check", "-c", proxy.path, "--strict")).endswith("The policy is good.\n")
    assert draft["example"] == {"adUnitId": "home", "floor": 0.8}
    assert (draft["runs"], draft["calls"], draft["roundTripsSaved"]) == (5, 5 + 17, 5 + 2 * 17 - 2 * 5)
    assert draft["intent"]["apply"][0]["when"] == "item.floor != args.floor"

    ads.locked.add(("home", "delta"))
    assert (await proxy.apply(draft["name"], **draft["example"]))["status"] == "rolled_back"
    assert ads.floors == demo.Ads().floors
    ads.locked.clear()
    await agent(proxy)(draft["name"], **draft["example"])
    assert ads.floors == expected


async def test_a_loop_in_a_loop_gives_an_intent_for_all_and_one_for_each(ads, guard, agent, adopt):
    proxy = await guard(FINE_GRAINED, "gates: {reversible: allow}")
    call = noisy(agent(proxy), ("estimate_impact", {"groupId": ["g1", "g2"]}))
    for target in (2.5, 1.4, 3):
        ads.floors = demo.Ads().floors
        for unit in (await call("list_ad_units"))["adUnits"]:
            await align(call, unit, target)
    expected, ads.floors = ads.floors, demo.Ads().floors

    [whole, part], proxy = await adopt(proxy)
    assert (whole["example"], part["example"]) == ({"floor": 3}, {"adUnitId": "video", "floor": 3})
    ads.locked.add(("video", "comet"))
    assert (await proxy.call(whole["name"], floor=3))["status"] == "rolled_back"
    assert ads.floors == demo.Ads().floors
    ads.locked.clear()
    await agent(proxy)(whole["name"], floor=3)
    assert ads.floors == expected


async def test_callers_who_work_at_once_are_kept_apart(ads, guard, agent, adopt):
    proxy = await guard(FINE_GRAINED, "gates: {reversible: allow}")
    reader, writer = agent(proxy, Caller("reader")), agent(proxy, Caller("writer"))

    async def shared_out(tool, /, **args):
        return await (reader if tool == "get_ecpm_floors" else writer)(tool, **args)

    for i, unit in enumerate(list(ads.floors) * 2):
        await align(shared_out, unit, 10 + i)
    assert (await adopt(proxy))[0] == []


async def test_a_long_pause_ends_a_burst(desk, guard, agent, adopt):
    call = agent(proxy := await guard(POLICY, LEAVES))
    for i in range(8):
        made = await call("create_ticket", title=f"t{i}", queue="q")
        proxy.clock.ahead += 3600
        await call("add_note", id=made["id"], text="later")
    assert (await adopt(proxy))[0] == []


async def test_the_same_calls_in_random_order_draft_nothing(ads, guard, agent, adopt):
    call = agent(proxy := await guard(FINE_GRAINED, "gates: {reversible: allow}"))
    calls = [("list_ad_units", {}), ("estimate_impact", {"groupId": "g1"})] * 6
    for i, unit in enumerate(list(ads.floors) * 3):
        calls += [("get_ecpm_floors", {"adUnitId": unit})]
        calls += [("set_ecpm_floor", {"adUnitId": unit, "network": each, "floor": i}) for each in ads.floors[unit]]
    random.Random(7).shuffle(calls)
    for tool, args in calls:
        await call(tool, **args)
    assert (await adopt(proxy))[0] == []


ROUTINES = {
    chain: {"title": "Printer 5", "private": True},
    id_in_prose: {"title": "Report 5"},
    id_after_a_title: {"title": "PC 4 of 9"},
    two_lookups: {"email": "person5@example.com", "title": "Laptop 5", "queue": "q5"},
    several_notes: {"title": "Audit 5", "items": [{"text": f"Finding {n} of 5"} for n in range(4)]},
    by_field: {"queue": "q5"},
    read_then_write_each: {"queue": "q5", "priority": 10},
    picked: {"queue": "q5", "idList": [130, 128, 129]},
    own_value_each: {"queue": "q5", "textById": {str(key): f"Note {key * 7}" for key in range(126, 131)}},
    two_writes_each: {"queue": "q5"},
    delete_each: {"queue": "q5"},
}


@pytest.mark.parametrize("routine", ROUTINES, ids=lambda routine: routine.__name__)
async def test_a_draft_ends_where_the_routine_did(routine, desk, guard, agent, adopt, command):
    proxy = await guard(POLICY, LEAVES, "#\n  d.set_state: {leaves: The state.}" * (routine is chain))
    before = await practise(desk, agent(proxy), routine)
    expected, desk.tickets = desk.tickets, before

    [draft, *_], proxy = await adopt(proxy)
    await command("check", "-c", proxy.path, "--strict")
    unknown = {"onlyState": "new"} if routine is by_field else {}
    notes = " ".join(draft["notes"])
    assert ("only a digest of `onlyState`" in notes) == bool(unknown)
    assert ("picked by position" in notes) == (routine in (id_in_prose, id_after_a_title))
    await agent(proxy)(draft["name"], **draft["example"], **unknown)
    assert desk.tickets == expected
    assert (draft["runs"], draft["example"]) == (6, ROUTINES[routine])


async def test_a_status_that_another_task_takes_does_not_join_the_run(desk, guard, agent, adopt):
    call = agent(proxy := await guard(POLICY))
    for i in range(6):
        desk.stock(f"q{i}", "held", "new")
        [hit] = (await call("find_ticket", title=f"q{i} trouble 0"))["hits"]
        await call("set_state", id=hit["id"], state="closed")
        if i % 2:
            await call("set_state", id=hit["id"] + 1, state="held")
    [draft], _ = await adopt(proxy)
    assert (draft["tools"], draft["example"]) == (["d.find_ticket", "d.set_state"], {"title": "q5 trouble 0"})


async def test_a_draft_does_not_drop_the_second_write_to_each_item(desk, guard, agent, adopt):
    async def two_notes_each(call, i):
        for each in await listed(call, i):
            await call("add_note", id=each["id"], text="Seen.")
            await call("add_note", id=each["id"], text="Closing.")

    await practise(desk, agent(proxy := await guard(POLICY, LEAVES)), two_notes_each)
    assert (await adopt(proxy))[0] == []


async def test_a_destructive_call_is_never_bundled_with_a_write(desk, guard, agent, adopt):
    async def close_and_delete(call, i):
        for each in await listed(call, i):
            await call("set_state", id=each["id"], state="closed")
            await call("delete_ticket", id=each["id"])

    await practise(desk, agent(proxy := await guard(POLICY)), close_and_delete)
    [draft], _ = await adopt(proxy)
    assert draft["tools"] == ["d.list_tickets", "d.set_state"]
    assert "`d.delete_ticket`. That stays apart" in draft["notes"][-1]


async def test_logged_text_stays_text_and_secrets_become_inputs(desk, guard, agent, adopt, command):
    proxy = await guard(POLICY, LEAVES, "#\n  d.find_user: {redact: email}")

    async def routine(call, i):
        user = await call("find_user", email=f"secret{i}@example.com")
        made = await call("create_ticket", title=f"{HOSTILE} {i}", queue=HOSTILE)
        await call("assign", id=made["id"], userId=user["userId"])
        await call("add_note", id=made["id"], text=HOSTILE)

    await practise(desk, agent(proxy), routine)
    [draft], proxy = await adopt(proxy)
    assert all(line.isprintable() for line in (await command("suggest")).split("\n"))
    assert draft["example"] == {"email": "[redacted]", "title": f"{HOSTILE} 5"}
    await agent(proxy)(draft["name"], email="ann", title="new")
    made = desk.tickets[max(desk.tickets)]
    assert (made["queue"], made["notes"], made["owner"]) == (HOSTILE, [[HOSTILE, False]], "u-nna")


async def test_on_the_filesystem_server(tmp_path, guard, agent, adopt, command):
    def stock(i):
        for folder in ("old", "new/keep"):
            (root / f"p{i}" / folder).mkdir(parents=True)
        for name in (f"a {i}.txt", f"b{i}.md", "notes.txt"):
            (root / f"p{i}/new" / name).write_text(name)

    def files(i):
        return sorted(str(each.relative_to(root / f"p{i}")) for each in (root / f"p{i}").rglob("*"))

    (root := tmp_path / "root").mkdir()
    backend = f"fs: {{command: {need('mcp-server-filesystem')}, args: [{root}], pack: filesystem}}"
    call = agent(proxy := await guard(f"version: 1\nbackends:\n  {backend}"))
    call = noisy(call, ("list_allowed_directories", {}), ("get_file_info", {"path": [str(root)]}))
    for i in range(4):
        stock(i)
        for line in (await call("list_directory", path=f"{root}/p{i}/new"))["content"].split("\n"):
            if line.startswith("[FILE] "):
                await call("move_file", source=f"{root}/p{i}/new/{line[7:]}", destination=f"{root}/p{i}/old/{line[7:]}")
    expected = files(3)
    (root / "p3").rename(root / "was")
    stock(3)

    [draft], proxy = await adopt(proxy)
    assert list(draft["example"]) == ["path", "destinationFolder"]
    await agent(proxy)(draft["name"], **draft["example"])
    assert files(3) == expected


async def test_on_the_memory_server(tmp_path, guard, agent, adopt, command):
    store = tmp_path / "memory.jsonl"
    backend = f"m: {{command: {need('mcp-server-memory')}, env: {{MEMORY_FILE_PATH: {store}}}, pack: memory}}"
    call = agent(proxy := await guard(f"version: 1\nbackends:\n  {backend}\ngates: {{reversible: allow}}"))
    people = [{"name": f"P{n}", "entityType": f"team{n % 5}", "observations": []} for n in range(13)]
    await call("create_entities", entities=people)
    for i in range(5):
        before = store.read_text()
        names = [each["name"] for each in (await call("search_nodes", query=f"team{i}"))["entities"]]
        await call(
            "add_observations", observations=[{"entityName": each, "contents": [f"Met in week {i}"]} for each in names]
        )
    expected = store.read_text()
    store.write_text(before)

    [draft], proxy = await adopt(proxy)
    assert draft["example"] == {"query": "team4", "contents": "Met in week 4"}
    await agent(proxy)(draft["name"], **draft["example"])
    assert store.read_text() == expected
