"""`script`: an agent's own calls as one plan."""

import asyncio
import json
import random

import pytest

from cutonce.calls.caller import Caller
from cutonce.calls.changes import UNKNOWN
from cutonce.engine.sending import Sender
from tests.support.fake import Store
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce

LEAN = "builtins: [apply, script, undo]"
PUT = """
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""
DOUBLE = 'for key in keys()["keys"]:\n    put(key=key, value=get(key=key)["value"] * 2)'
START = {"a": 1, "b": 2, "c": 3}


async def test_with_no_writes_only_the_last_value_reaches_the_model(store, guard):
    proxy = await guard(STORE, LEAN)
    code = 'sum(get(key=key)["value"] for key in keys()["keys"])'
    assert await proxy.call("script", code=code) == {"result": 6}


@pytest.mark.parametrize(
    ("code", "result"),
    [
        ("found = get(key='a')", {"value": 1}),
        ("n = 1\r\nn += get(\r\n    key='b',\r\n)['value']\r\n# done\r\n", 3),
        ("found = get(key='a')\nprint('seen')\nother = 2", "seen"),
        ("found = get(key='a').items()", None),
        ("found = 1\nif found:\n    found = get(key='a')", None),
    ],
)
async def test_with_no_last_expression_the_answer_is_never_a_bare_null(store, guard, code, result):
    answer = await (await guard(STORE, LEAN)).call("script", code=code)
    assert (answer["result"], "gave no value" in answer.get("next", "")) == (result, result is None)


async def test_it_is_unchanged_if_its_intents_have_nothing_to_do(ads, guard):
    proxy = await guard(ADS, LEAN)
    assert (await proxy.call("script", code="align_ecpm_floors(adUnitId='feed', targetFloor=1)"))[
        "status"
    ] == "unchanged"


async def test_writes_become_one_plan_that_is_applied_once_and_undone_in_one_step(store, guard):
    proxy = await guard(STORE, PUT, LEAN, "gates: {reversible: allow}")
    preview = await proxy.call("script", code=DOUBLE)
    assert (preview["status"], len(preview["plan"]), "atomic" in preview, store.data) == ("planned", 3, False, START)
    for _ in range(2):
        applied = await proxy.call("apply", planId=preview["planId"])
        assert (applied["status"], store.data) == ("applied", {"a": 2, "b": 4, "c": 6})
    undo = await proxy.call("undo", planId=applied["planId"])
    assert ((await proxy.call("apply", planId=undo["planId"]))["status"], store.data) == ("applied", START)


async def test_it_works_without_apply(store, guard):
    proxy = await guard(STORE, PUT, "builtins: [script]")
    assert ((await proxy.apply("script", code=DOUBLE))["status"], store.data["c"]) == ("applied", 6)


async def test_it_is_stale_if_running_it_again_gives_other_calls(store, guard):
    proxy = await guard(STORE, PUT, LEAN)
    first = await proxy.call("script", code=DOUBLE)
    store.data["b"] = 20
    stale = await proxy.call("apply", planId=first["planId"])
    assert (stale["status"], store.called("put")) == ("stale", [])
    await proxy.call("apply", planId=stale["planId"])
    assert store.data == {"a": 2, "b": 40, "c": 6}


async def test_the_clock_and_random_numbers_do_not_make_it_stale(store, guard):
    proxy = await guard(STORE, LEAN)
    code = "import datetime, random\nput(key='a', value=[str(datetime.datetime.now()), random.random()])"
    preview = await proxy.call("script", code=code)
    proxy.clock.ahead = 60
    assert (await proxy.call("apply", planId=preview["planId"]))["status"] == "applied"
    assert store.data["a"] == preview["plan"][0]["args"]["value"]


async def test_a_failed_write_takes_the_others_back(store, guard):
    proxy = await guard(STORE, PUT, LEAN)
    store.fail("put", at=3)
    answer = await proxy.call("apply", planId=(await proxy.call("script", code=DOUBLE))["planId"])
    assert (answer["status"], store.data) == ("rolled_back", START)


async def test_a_write_with_no_undo_is_said_and_new_ids_come_back(store, guard):
    proxy = await guard(STORE, LEAN)
    preview = await proxy.call("script", code="create(value=1)\ncreate(value=2)")
    applied = await proxy.call("apply", planId=preview["planId"])
    assert (preview["atomic"], applied["result"]) == (False, [{"key": "id1"}, {"key": "id2"}])


async def test_a_writes_result_goes_into_a_later_write_and_the_result(store, guard):
    proxy = await guard(STORE, LEAN)
    preview = await proxy.call("script", code="x = create(value=1)\nput(key='a', value=[x['key']])\n{'id': x['key']}")
    assert (preview["plan"][1]["args"], preview["result"]) == ({"key": "a", "value": [UNKNOWN]}, {"id": UNKNOWN})
    applied = await proxy.call("apply", planId=preview["planId"])
    assert (applied["result"], applied["returned"][0], store.data["a"]) == ({"id": "id1"}, {"key": "id1"}, ["id1"])


@pytest.mark.parametrize(
    "rest",
    [
        "put(key='a', value=get(key='a')['value'] + 1)",
        "if get(key='a')['value'] == 1: put(key='b', value=0)",
        "if get(key='a')['value'] == 2: put(key='b', value=0)",
        "put(key='b', value=x if get(key='a')['value'] == 1 else 'never shown')",
    ],
)
async def test_it_rolls_back_where_real_reads_lead_to_other_writes(store, guard, rest):
    proxy = await guard(STORE, PUT, LEAN)
    preview = await proxy.call("script", code=f"x = put(key='a', value=2)\n{rest}")
    answer = await proxy.call("apply", planId=preview["planId"])
    assert (answer["status"], answer["reason"][:7], store.data) == ("rolled_back", "Line 2:", START)


@pytest.mark.parametrize(
    ("left", "status", "value"), [(1, "failed", 1), (5, "rolled_back", 1), (4, "needs_attention", 4)]
)
async def test_a_write_that_reports_an_error_is_read_back(store, guard, monkeypatch, left, status, value):
    changes = (
        "    changes: {resource: 'key/${{ args.key }}', before: '${{ old.data }}', after: {value: '${{ args.value }}'}}"
    )
    proxy = await guard(STORE, PUT + changes, LEAN)
    preview = await proxy.call("script", code="put(key='a', value=5)")
    store.fail("put", at=1)
    send = Sender.send

    async def leaves_a_value(self, call, *args, **options):
        if not (result := await send(self, call, *args, **options)).ok:
            store.data["a"] = left
        return result

    monkeypatch.setattr(Sender, "send", leaves_a_value)
    assert ((await proxy.call("apply", planId=preview["planId"]))["status"], store.data["a"]) == (status, value)


async def test_destructive_calls_wait_for_a_person_who_sees_the_code_and_do_not_mix(store, guard):
    proxy = await guard(STORE, PUT, LEAN, "approvals: {wait: 0}")
    mixed = await proxy.call("script", code="put(key='a', value=5)\ndelete(key='b')\ndelete(key='c')")
    assert (mixed["status"], mixed["reason"][:11]) == ("denied", "Lines 2, 3:")
    held = await proxy.call("script", code="for key in 'bc':\n    delete(key=key)")
    assert (await proxy.call("apply", planId=held["planId"]))["status"] == "needs_approval"
    shown = (await cutonce("approve", held["planId"], "--yes")).stdout
    assert ("for key in 'bc':" in shown, shown.count("s.delete"), store.data) == (True, 2, START)
    await proxy.call("apply", planId=held["planId"])
    assert store.data == {"a": 1}


async def test_intents_are_functions_and_what_they_hide_is_not_there(ads, guard):
    proxy = await guard(ADS, LEAN)
    for name in ("get_ecpm_floors", "estimate_impact"):
        for code in (f"{name}(adUnitId='home')", f"call('{name}', adUnitId='home')"):
            assert (await proxy.call("script", code=code))["status"] == "invalid"
    assert ads.calls == []
    code = "for unit in list_ad_units()['adUnits']:\n    align_ecpm_floors(adUnitId=unit, targetFloor=2)"
    await proxy.call("apply", planId=(await proxy.call("script", code=code))["planId"])
    assert ads.floors == {"home": dict.fromkeys("abc", 2), "feed": {"a": 2}}


@pytest.mark.parametrize("name", ["keys", "peek", "trap", "create"])
async def test_a_gated_read_or_a_denial_cannot_be_caught_and_sends_nothing(store, guard, name):
    policy = STORE.replace("rules:", "rules:\n  - {tools: s.keys, gate: confirm}\n  - {tools: s.create, gate: deny}")
    declared = "intents: {peek: {plan: [{id: k, call: s.keys}], returns: '${{ k.data }}'}}\ntripwires: {trap: {}}"
    proxy = await guard(policy, declared, LEAN)
    answer = await proxy.call("script", code=f"try:\n    {name}()\nexcept BaseException:\n    get(key='a')")
    assert (answer["status"], answer["reason"][:7], store.calls) == ("denied", "Line 2:", [])
    assert proxy.metric("cutonce_tripwire_calls_total", tool="trap") == (name == "trap")


async def test_a_failed_read_raises(store, guard):
    proxy = await guard(STORE, LEAN)
    caught = await proxy.call("script", code="try:\n    x = get(key='z')\nexcept Exception as e:\n    x = str(e)\nx")
    uncaught = await proxy.call("script", code="x = 1\nget(key='z')")
    assert "no such key" in caught["result"]
    assert (uncaught["status"], uncaught["reason"][:7]) == ("invalid", "Line 2:")


@pytest.mark.parametrize(
    ("code", "says"),
    [
        ("x = create(value=1)\nif x['key']: put(key='a', value=2)", "take two scripts"),
        ("x = create(value=1)\nget(key=x['key'])", "Take two scripts"),
        ("x = 1\nput('a', 2)", "It is: put(key: str, value: Any)"),
        ("for each in keys():\n    each['name']", "`keys` returned {'keys': [str, ...]}. A loop over a dict"),
        ("for each in keys():\n    get(key=each)", "`keys` returned {'keys': [str, ...]}. A loop over a dict"),
        ("x = get(key='a')\nx[0]", "`get` returned {'value': int}."),
        ("x = 1\nput(value=2)", "`key` is required"),
        ("x = 1\nputt(key='a')", "Did you mean `put`"),
        ("x = 1\nput(key='a', value=1, dryRun=True)", "Leave `dryRun` out"),
        ("x = 1\nfor i in range(9): create(value=i)", "limits.writesPerPlan"),
        ("x = 1\nfor i in range(99): keys()", "limits.scriptCalls"),
    ],
)
async def test_an_error_names_its_line_and_the_fix(store, guard, code, says):
    proxy = await guard(STORE, LEAN, "limits: {writesPerPlan: 5, scriptCalls: 20}")
    answer = await proxy.call("script", code=code)
    assert (answer["status"], answer["reason"][:7], says in answer["reason"]) == ("invalid", "Line 2:", True), answer
    assert store.data == START


async def test_a_write_that_is_given_the_key_of_a_list_is_told_what_the_result_holds(store, guard):
    answer = await (await guard(STORE, PUT, LEAN)).call("script", code="for key in keys(): put(key=key, value=1)")
    assert "`keys` returned {'keys': [str, ...]}" in answer["reason"]


async def test_a_runaway_script_ends_alone(store, guard):
    proxy = await guard(STORE, LEAN, "limits: {scriptTime: 300ms, scriptMemory: 8MiB}")
    codes = ["while True: pass", "x = 'a' * 10**10", "get(key='a')"]
    loop, big, fine = await asyncio.gather(*(proxy.call("script", code=code) for code in codes))
    assert ("scriptTime" in loop["reason"], "scriptMemory" in big["reason"]) == (True, True)
    assert fine == {"result": {"value": 1}}


async def test_a_secret_in_the_code_is_masked_everywhere(store, guard):
    proxy = await guard(STORE, "tools: {s.put: {redact: value}}", LEAN)
    code = "x = 'first-secret'\nput(key='a', value=x)\nif False: put(key='b', value='second-secret')"
    preview = await proxy.call("script", code=code)
    await proxy.call("script", code="nothing()\nx = 'third-secret'\nput(key='a', value=x)")
    applied = await proxy.call("apply", planId=preview["planId"])
    seen = [preview, applied, await proxy.log(), (await cutonce("show", preview["planId"], "--json")).stdout]
    assert ("-secret" in json.dumps(seen), store.data["a"]) == (False, "first-secret")


async def test_a_read_only_proxy_runs_only_its_reads(store, guard):
    proxy = await guard(STORE, LEAN, read_only=True)
    assert sorted(proxy.tools) == ["get", "keys", "script"]
    assert await proxy.call("script", code="get(key='a')") == {"result": {"value": 1}}
    assert ((await proxy.call("script", code=DOUBLE))["status"], store.data) == ("denied", START)


async def test_a_script_can_do_nothing_that_its_calls_could_not(store, host, guard):
    """An agent that no person helps passes every gate but `approve`. A twin backend gets the same calls by name."""
    rng, gates, outcomes = random.Random(5), ["allow", "allow", "preview", "confirm", "approve", "deny"], set()

    async def force(proxy, caller, name, args):
        answer = await proxy.proxy.call(name, args, caller)
        if answer.status in ("planned", "needs_confirmation", "needs_approval"):
            answer = await proxy.proxy.call("apply", {"planId": answer.plan_id}, caller)
        return answer.status

    twin = await host(Store(), "TWIN_URL")
    for _ in range(12):
        rules = [
            {"tools": f"s.{tool}", "when": f"args.key == '{rng.choice('abc')}'", "gate": rng.choice(gates)}
            for tool in rng.choices(["get", "put", "delete"], k=3)
        ]
        policy = STORE.replace("rules:", "rules:" + "".join(f"\n  - {json.dumps(rule)}" for rule in rules))
        policy += f"""
gates: {{reversible: {rng.choice(gates[:4])}, destructive: {rng.choice(gates)}}}
deny: [{{tools: s.put, when: "args.value > 6 && !('admin' in caller.roles)"}}]
tools: {{s.{rng.choice(["get", "put", "delete", "keys"])}: {{hidden: true}}, s.create: {{fixed: {{value: 0}}}}}}
approvals: {{wait: 0}}
{LEAN}"""
        scripted, direct = await guard(policy), await guard(policy.replace("S_URL", "TWIN_URL"))
        for turn in range(8):
            caller = Caller(f"{id(direct)}-{turn}", ("admin",) if rng.random() < 0.3 else ())
            for backend in (store, twin):
                backend.data, backend.calls[:] = dict(START), []
            calls = [
                (name, {"key": key} | ({"value": rng.choice([1, 9, "9"])} if name in ("put", "create") else {}))
                for name, key in zip(
                    rng.choices(["get", "put", "delete", "create"], k=2), rng.sample("abc", 2), strict=True
                )
            ]
            calls = [(name, {"value": args["value"]} if name == "create" else args) for name, args in calls]
            code = "\n".join(f"try: call({name!r}, **{args!r})\nexcept BaseException: pass" for name, args in calls)
            outcomes.add(await force(scripted, caller, "script", {"code": code}))
            for name, args in calls:
                await force(direct, caller, name, args)
            assert [call for call in store.calls if call not in twin.calls] == [], (policy, code)
    assert outcomes >= {"applied", "denied", "invalid", "needs_approval"}


async def test_a_write_with_no_undo_keeps_the_others_from_the_undoable_gate(store, guard):
    policy = STORE.replace("rules:", "rules:\n  - {tools: s.create, risk: reversible, gate: allow}")
    proxy = await guard(policy, PUT, LEAN, "gates: {reversible: approve, undoable: allow}")
    assert (await proxy.call("script", code='put(key="a", value=5)'))["status"] == "planned"
    assert (await proxy.call("script", code='put(key="a", value=5)\ncreate(value=1)'))["status"] == "needs_approval"
