"""`apply`, the size of answers, `gates.undoable` and `find`: fewer calls, and less to read."""

import json
import random

import aiohttp
import pytest

from cutonce.calls.answers import text_of, with_note
from cutonce.calls.caller import Caller
from cutonce.engine.reporting.brief import fitted
from cutonce_adapters.wire import encode
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce, serving

LEAN = "builtins: [apply, undo]"
PUT = """
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    impact: ${{ diff(string(old.data.value), string(args.value)) }}
    undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""


@pytest.mark.parametrize("gate", ["allow", "preview", "confirm", "approve"])
async def test_apply_passes_the_gate_that_repeating_the_call_would(store, guard, gate):
    proxy = await guard(STORE, LEAN, f"gates: {{reversible: {gate}}}\napprovals: {{wait: 0}}")
    preview = await proxy.call("create", value=5, dryRun=True)
    assert "call `apply`" in preview["next"]
    assert len(preview["planId"]) == (32 if "confirmToken" in preview else 16)
    assert (await proxy.call("apply", Caller("other"), planId=preview["planId"]))["status"] == "invalid"
    if gate == "approve":
        assert (await proxy.call("apply", planId=preview["planId"]))["status"] == "needs_approval"
        await proxy.approve(preview["planId"])
    await proxy.call("apply", planId=preview["planId"], dryRun=True)
    assert store.called("create") == []
    assert [await proxy.call("apply", planId=preview["planId"]) for _ in range(2)] == [{"key": "id1"}] * 2
    assert store.called("create") == [{"value": 5}]


async def test_apply_meets_a_newer_policy_and_follows_a_rewrite(ads, guard):
    proxy = await guard(ADS, LEAN)
    plan = (await proxy.call("set_ecpm_floor", adUnitId="home", network="a", floor=50))["planId"]
    strict = await guard(ADS.replace("> 100", "> 10"), LEAN)
    assert (await strict.call("apply", planId=plan))["status"] == "denied"
    await proxy.call("apply", planId=plan)
    assert ads.floors["home"] == dict.fromkeys("abc", 50)


async def test_a_tool_advertises_no_gate_argument_and_takes_both(store, guard):
    proxy = await guard(STORE, LEAN, "gates: {destructive: confirm}")
    assert not {"dryRun", "confirmToken"} & {
        name for each in proxy.tools.values() for name in each["inputSchema"]["properties"]
    }
    await proxy.apply("put", key="a", value=5)
    await proxy.apply("delete", key="b")
    assert store.data == {"a": 5, "c": 3}


@pytest.mark.parametrize("gate", ["allow", "preview", "confirm", "approve"])
async def test_listing_apply_changes_only_what_next_says(store, guard, gate):
    answers = [
        await (await guard(STORE, PUT, f"gates: {{reversible: {gate}}}", listed)).call(
            "put", key=key, value=5, dryRun=True
        )
        for key, listed in [("a", ""), ("b", LEAN)]
    ]
    assert list(answers[0]) == list(answers[1])
    assert [each["plan"] for each in answers] == [[{"tool": "s.put", "args": {"key": k, "value": 5}}] for k in "ab"]
    assert ["`apply`" in each["next"] for each in answers] == [False, True]
    assert ("approve" in answers[0]["next"]) == (gate == "approve")
    for each in answers:
        assert each["planId"] in (await cutonce("show", each["planId"])).stdout


@pytest.mark.parametrize("builtins", ["[apply, script, undo]", "[script, undo]"])
async def test_long_values_are_cut_for_the_agent_and_not_for_the_approver(store, guard, builtins):
    proxy, text = await guard(STORE, PUT, f"builtins: {builtins}"), "".join(f"line {i}\n" for i in range(500))
    preview = await proxy.call("put", key="a", value=text)
    assert len(encode(preview)) < 2200
    assert preview["plan"] == (await proxy.call("script", code=f"put(key='a', value={text!r})"))["plan"]
    assert preview["plan"][0]["args"]["value"].endswith(f"({len(text):,} characters)")
    assert "+line 3\n" in preview["impact"] and preview["impact"].endswith("500 lines added and 1 removed)")
    assert "+line 499" in (await cutonce("show", preview["planId"])).stdout
    result = await proxy.result("put", key="a", value=text, dryRun=False)
    assert (result["content"][-1]["text"], store.data["a"]) == (f"[planId: {preview['planId']}]", text)


@pytest.mark.parametrize(("writes", "listed"), [(12, 12), (100, 3)])
async def test_a_plan_is_whole_if_it_fits_and_else_counted_by_tool(ads, guard, writes, listed):
    ads.floors["home"] = {f"n{i}": 1 for i in range(writes)}
    proxy = await guard(ADS)
    for consent in ({}, {"dryRun": False}):
        answer = await proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=2, **consent)
        counts = {"ads.set_ecpm_floor": writes} if listed < writes else None
        assert (len(answer["plan"]), answer.get("calls")) == (listed, counts)
    assert set(ads.floors["home"].values()) == {2}


async def test_the_api_has_all_of_a_plan_that_was_cut(ads, write_policy):
    ads.floors["home"] = {f"n{i}": 1 for i in range(100)}
    async with serving(write_policy(ADS)) as server:
        preview = await server.call("align_ecpm_floors", adUnitId="home", targetFloor=2)
        async with aiohttp.request("GET", f"{server.url}/v1/plans/{preview['planId']}") as reply:
            plan = (await reply.json())["plan"]
    assert (len(plan), plan[:3]) == (100, preview["plan"])


def test_changes_lose_their_long_values_before_their_number():
    def changes(count):
        return [{"resource": f"note/{i}", "action": "create", "after": {"text": "é" * 5000}} for i in range(count)]

    few, many = (fitted({"changes": changes(n), "changeCounts": {"note": {"create": n}}}) for n in (5, 500))
    assert [each["resource"] for each in few["changes"]] == [f"note/{i}" for i in range(5)]
    assert few["changes"][0]["after"]["text"].endswith("(5,000 characters)")
    assert (len(many["changes"]), many["changeCounts"]) == (3, {"note": {"create": 500}})


def test_a_value_of_any_shape_is_made_to_fit():
    chance = random.Random(1)

    def value(depth):
        size = chance.choice([0, 1, 3, 12])
        if not depth or chance.random() < 0.2:
            return chance.choice([None, 10**size, "x" * size**3, "🙂" * size**3])
        items = [value(depth - 1) for _ in range(size)]
        return chance.choice([items, {"k" * chance.choice([1, 900]) + str(i): each for i, each in enumerate(items)}])

    for _ in range(100):
        fields = {"plan": [{"tool": "s.put", "args": value(3)}] * chance.choice([1, 200]), "impact": value(3)}
        cut = fitted(fields)
        assert len(encode(cut)) <= 2048 and isinstance(cut["plan"], list) and cut["plan"]
        assert cut == fields or len(encode(fields)) > 1800


def test_the_note_of_a_run_hides_no_structured_content():
    assert text_of(with_note({"structuredContent": {"n": 1}}, "planId", "ab")) == '{"n":1}\n[planId: ab]'


@pytest.mark.parametrize("otherwise", ["preview", "deny"])
async def test_only_a_plan_with_an_undo_for_every_write_meets_the_undoable_gate(store, guard, otherwise):
    policy = STORE.replace("rules:", "rules:\n  - {tools: s.put, when: args.key == 'b', gate: confirm}")
    both = "[{call: s.put, with: {key: c, value: 9}}, {call: s.create, with: {value: 1}}]"
    one = "[{call: s.put, with: {key: c, value: 8}}]"
    intents = f"intents: {{both: {{apply: {both}}}, one: {{apply: {one}}}, gated: {{gate: preview, apply: {one}}}}}"
    proxy = await guard(policy, PUT, intents, f"gates: {{undoable: allow, reversible: {otherwise}}}")
    assert await proxy.call("put", key="a", value=5) == {"key": "a"}
    assert (await proxy.call("put", key="b", value=5))["status"] == "needs_confirmation"
    held = "planned" if otherwise == "preview" else "denied"
    assert (await proxy.call("create", value=5))["status"] == held
    assert [(await proxy.call(name))["status"] for name in ("both", "gated", "one")] == [held, "planned", "applied"]
    assert store.data == {"a": 5, "b": 2, "c": 8}


async def test_the_undoable_gate_lets_no_blind_retry_through(store, guard):
    proxy = await guard(STORE, PUT, "gates: {undoable: allow}")
    store.fail("put", "swallow")
    assert [(await proxy.call("put", key="a", value=5))["status"] for _ in range(2)] == [
        "needs_attention",
        "needs_approval",
    ]
    assert store.data["a"] == 1


async def test_replay_knows_the_undoable_gate(store, guard):
    proxy = await guard(STORE, PUT, "gates: {undoable: allow}\nbuiltins: [apply, script, find]")
    await proxy.call("put", key="a", value=5)
    await proxy.call("apply", planId=(await proxy.call("script", code="create(value=1)"))["planId"])
    await proxy.log()
    report = json.loads((await cutonce("replay", "-c", proxy.path, "--json")).stdout)
    assert (report["unchanged"], sum(each["calls"] for each in report["skipped"])) == (1, 2)


async def test_with_find_tools_are_found_and_then_called(ads, guard):
    proxy = await guard(
        ADS.replace("    name: disable_m", "    listed: true\n    name: disable_m"), "builtins: [find, script]"
    )
    assert sorted(proxy.tools) == ["align_ecpm_floors", "disable_mediation_group", "find", "script"]
    found = (await proxy.result("find", query="list ad units, estimate impact"))["content"][0]["text"]
    assert (found.splitlines()[0], "estimate_impact" in found, "dryRun" in found) == ("list_ad_units()", False, False)
    assert await proxy.call("list_ad_units") == (await proxy.call("script", code="list_ad_units()"))["result"]


async def test_a_builtin_gives_way_to_a_tool_of_its_name(store, guard):
    store.tool(lambda: {"own": True}, "apply", annotations={"readOnlyHint": True})
    proxy = await guard(STORE.replace("s.get,", "s.get, s.apply,"), LEAN)
    preview = await proxy.call("put", key="a", value=5)
    assert (await proxy.call("apply"), "`cutonce_apply`" in preview["next"]) == ({"own": True}, True)
    await proxy.call("cutonce_apply", planId=preview["planId"])
    assert store.data["a"] == 5
