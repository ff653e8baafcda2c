"""What `init --lean` relies on: `find`, scripts that need no preview, and results that were cut."""

import json
import re

import pytest

from cutonce.calls.answers import text_of
from cutonce.calls.caller import LOCAL, Caller
from cutonce.catalog.search import overview
from cutonce.ledger import cut_results
from tests.engine.test_script import DOUBLE, PUT, START
from tests.support.harness import STORE

BUILTINS = "builtins: [apply, find, script, undo]"
FEW = "gates: {undoable: allow}\nlimits: {unpreviewedWrites: 3}"
CUT = "limits: {resultBytes: 200}"


async def found(proxy, query, caller=LOCAL):
    return text_of(await proxy.result("find", caller, query=query)).splitlines()


async def cut_call(proxy, key="a"):
    return re.search(r'result\("\w+"\)', text_of(await proxy.result("get", key=key)))[0]


async def test_a_few_undoable_writes_run_at_once_and_are_undone_in_one_step(store, guard):
    proxy = await guard(STORE, PUT, BUILTINS, FEW)
    assert ((await proxy.call("script", code=DOUBLE, dryRun=True))["status"], store.data) == ("planned", START)
    applied = await proxy.call("script", code=DOUBLE)
    assert (applied["status"], store.data) == ("applied", {"a": 2, "b": 4, "c": 6})
    await proxy.call("undo", planId=applied["planId"])
    assert store.data == START


@pytest.mark.parametrize(
    ("policy", "code", "status"),
    [
        ("gates: {undoable: allow}", "put(key='a', value=5)", "planned"),
        ("limits: {unpreviewedWrites: 3}", DOUBLE, "planned"),
        (FEW.replace("allow", "approve, reversible: approve"), DOUBLE, "needs_approval"),
        (FEW, f"{DOUBLE}\nput(key='a', value=0)", "planned"),
        (FEW.replace("allow", "allow, reversible: allow"), "put(key='a', value=5)\ncreate(value=1)", "planned"),
        (FEW, "delete(key='a')", "needs_approval"),
    ],
)
async def test_any_other_script_is_still_held(store, guard, policy, code, status):
    proxy = await guard(STORE, PUT, BUILTINS, policy)
    assert ((await proxy.call("script", code=code))["status"], store.data) == (status, START)


async def test_a_script_with_no_preview_is_rolled_back_too(store, guard):
    store.fail("put", at=3)
    answer = await (await guard(STORE, PUT, BUILTINS, FEW)).call("script", code=DOUBLE)
    assert (answer["status"], store.data) == ("rolled_back", START)


async def test_a_cut_result_is_whole_for_its_caller_on_any_replica_until_it_expires(store, guard, either_ledger):
    store.data["a"] = list(range(500))
    proxy, replica = [await guard(STORE, BUILTINS, CUT) for _ in range(2)]
    code = f"result = {await cut_call(proxy)}\nsum(result['value'])"
    store.data["a"] = []
    assert await replica.call("script", code=code) == {"result": 124750}
    assert (await proxy.call("script", Caller("other"), code=code))["status"] == "invalid"
    proxy.clock.ahead = 901
    assert "no longer kept" in (await proxy.call("script", code=code))["reason"]


async def test_a_cut_result_can_feed_a_write_and_stays_masked(store, guard):
    store.data["a"] = {"text": "x" * 500, "pin": "hunter2-hunter2"}
    proxy = await guard(STORE, BUILTINS, CUT, "tools: {s.get: {redactResult: value.pin}}")
    preview = await proxy.call("script", code=f"put(key='b', value={await cut_call(proxy)}['value'])")
    await proxy.call("apply", planId=preview["planId"])
    assert store.data["b"] == {"text": "x" * 500, "pin": "[redacted]"}


async def test_the_oldest_cut_result_makes_room(store, guard, either_ledger, monkeypatch):
    monkeypatch.setattr(cut_results, "MAX_BYTES", 1100)
    store.data |= dict.fromkeys(START, "x" * 500)
    proxy = await guard(STORE, BUILTINS, CUT)
    calls = [await cut_call(proxy, key) for key in START]
    answers = [await proxy.call("script", code=f"len({each}['value'])") for each in calls]
    assert [each.get("result") for each in answers] == [None, 500, 500]


async def test_without_script_a_cut_result_is_not_kept(store, guard):
    store.data["a"] = "x" * 500
    assert "Ask for a smaller part" in text_of(await (await guard(STORE, CUT)).result("get", key="a"))


async def test_find_names_only_the_tools_that_a_caller_may_use(store, guard):
    denial = "auth: {listByCaller: true}\ndeny: [{tools: s.delete, when: caller.id == 'guest'}]"
    proxy = await guard(STORE, BUILTINS, denial)
    assert proxy.tools["find"]["description"].endswith("Tools: get, keys, put, create, delete.")
    assert "delete" not in str(await proxy.proxy.tools_for(Caller("guest")))
    assert "delete(" not in str(await found(proxy, "get delete", Caller("guest")))


def test_many_tools_are_named_by_their_groups():
    names = [f"{verb}_{noun}_{n}" for noun in ("issues", "repos") for verb in ("get", "list") for n in range(100)]
    assert overview(names) == "400 tools, about: issues (200), repository (200)."
    assert len(overview([f"thing{n}_get" for n in range(5000)])) <= 1900


async def test_the_best_match_and_exact_names_come_whole(store, guard):
    schema = {"type": "object", "properties": {"length": {"type": "number", "description": "In minutes."}}}
    for name in ("book_room", "book_desk", "book_car"):
        store.tool(lambda length=0: {}, name, inputSchema=schema, description="Books it. At most a day.")
    proxy = await guard(STORE, BUILTINS)
    signature, whole, *others = await found(proxy, "book a desk")
    assert signature == "book_desk(length?: float)"
    assert json.loads(whole) == schema | {"description": "Books it. At most a day."}
    assert others == [f"book_{each}(length?: float)  # Books it." for each in ("room", "car")]
    assert await found(proxy, "book_car, book_desk") == ["book_car(length?: float)", whole, signature, whole]


@pytest.mark.parametrize(
    ("value", "shape"),
    [
        ([{"id": 7, "name": "Ann"}], "[{'id', 'name'}, ...]"),
        ({"ann": {"age": 30}, "bob": {"age": 40}}, "{KEY: {'age'}, ...}"),
        ({"T-17": "open"}, "{KEY: Any, ...}"),
        ({"ann": 30, "bob": 40}, "{KEY: Any, ...}"),
        ({"ann": ["tea"], "bob": ["jam"]}, "{KEY: [Any, ...], ...}"),
        ({"ann": "admin"}, "{KEY: Any, ...}"),
        ({"userId": 7, "tier": "free"}, "{'userId', 'tier'}"),
        ([{"network": "a", "floor": 1}], "[{'network', 'floor'}, ...]"),
    ],
)
@pytest.mark.parametrize("call", [{"tool": "get", "key": "a"}, {"tool": "script", "code": "get(key='a')\n1"}])
async def test_find_gives_the_shape_of_a_callers_earlier_result_without_its_data(store, guard, call, value, shape):
    store.data["a"] = value
    proxy, args = await guard(STORE, BUILTINS), dict(call)
    await proxy.call(args.pop("tool"), **args)
    assert (await found(proxy, "get"))[0] == f"get(key: str) -> {{'value': {shape}}}"
    assert (await found(proxy, "get", Caller("other")))[0] == "get(key: str)"


async def test_find_gives_a_declared_shape_although_the_list_drops_the_schema(store, guard):
    store.tool(store.put, outputSchema={"type": "object", "properties": {"key": {"type": "string"}}})
    assert (await found(await guard(STORE, BUILTINS, CUT), "put"))[0].endswith(" -> {key?: str}")


async def test_a_tool_named_as_a_python_builtin_is_called_by_its_keywords(store, guard):
    store.tool(store.put, "set")
    proxy = await guard(STORE.replace("s.put,", "s.put, s.set,"), BUILTINS)
    preview = await proxy.call("script", code="made = set(key='a', value=len(set([1, 1, 2])))\nmade['key']")
    assert ((await proxy.call("apply", planId=preview["planId"]))["result"], store.data["a"]) == ("a", 2)


async def test_utcnow_is_answered_with_what_works(store, guard):
    proxy = await guard(STORE, BUILTINS)
    reason = (await proxy.call("script", code="from datetime import datetime\ndatetime.utcnow()"))["reason"]
    advised = re.search("Write `(.*)`", reason)[1]
    assert (await proxy.call("script", code=f"from datetime import datetime, timezone\n{advised}.year"))[
        "result"
    ] > 2000
