"""Pages, waits, the clock, intents inside intents, and the other steps that real services need."""

import asyncio
import json
import time

import pytest

from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from tests.support.harness import STORE
from tests.support.processes import cutonce, eventually

FREE = "gates: {reversible: allow}"
START = {"a": 1, "b": 2, "c": 3}
PAGED = STORE.replace("s.keys]", "s.keys, s.page]")
PAGES = """
intents:
  zero:
    plan:
      - id: pages
        call: s.page
        with: {number: "${{ attempt }}", after: "${{ last == null ? '' : last.data[0] }}"}
        repeat: {until: size(result.data) == 0, max: 10}
    apply:
      - forEach: pages.map(page, page.data).flatten()
        call: s.put
        with: {key: "${{ item }}", value: 0}
        leaves: A zero.
"""
SET = """
  set:
    input: {type: object, properties: {key: {type: string}, value: {}}, required: [key]}
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    apply:
      - call: s.put
        with: {key: "${{ args.key }}", value: "${{ args.value }}"}
        undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
    returns: ${{ old.data.value }}
"""
WAIT = f"""
intents:{SET}
  ready:
    plan:
      - {{id: seen, call: s.get, with: {{key: c}}, repeat: {{until: result.data.value == 9, max: 9999, every: 20ms}}}}
    returns: ${{{{ size(seen) > 1 }}}}
  release:
    apply:
      - {{call: set, with: {{key: a, value: 5}}}}
      - {{id: waited, call: ready}}
      - {{call: set, with: {{key: b, value: 6}}}}
    returns: ${{{{ waited.data }}}}
"""


@pytest.fixture
def paged(store):
    store.tool(lambda number, after: sorted(store.data)[number - 1 : number], "page")
    return store


async def test_every_page_is_planned(paged, guard):
    await (await guard(PAGED, PAGES)).apply("zero")
    assert paged.data == dict.fromkeys("abc", 0)
    assert [tuple(each.values()) for each in paged.called("page")[:4]] == [(1, ""), (2, "a"), (3, "b"), (4, "c")]


async def test_a_plan_is_never_silently_partial(paged, guard):
    answer = await (await guard(PAGED, PAGES.replace("max: 10", "max: 3"), FREE)).call("zero")
    assert (answer["status"], "repeat.max" in answer["reason"], paged.data) == ("failed", True, START)


@pytest.mark.parametrize("end", ["ready", "freeze", "shutdown"])
async def test_a_run_that_waits_keeps_its_lease_and_locks_and_can_be_stopped(store, guard, end):
    proxy = await guard(STORE, WAIT, FREE, "limits: {lease: 2s, lockWait: 0}")
    run = asyncio.create_task(proxy.call("release"))
    await eventually(lambda: store.called("get").count({"key": "c"}) > 2)
    [first] = await proxy.ledger.plans.running()

    async def renewed():
        return (await proxy.ledger.plans.get(first.id)).lease_until > first.lease_until

    await eventually(renewed)
    assert (store.data["a"], (await proxy.call("put", key="b", value=0))["status"]) == (5, "failed")
    if end == "ready":
        store.data["c"] = 9
        assert ((await run)["result"], store.data) == (True, {"a": 5, "b": 6, "c": 9})
    else:
        await (cutonce("freeze") if end == "freeze" else proxy.proxy.drain())
        assert ((await run)["status"], store.data) == ("rolled_back", START)


async def test_now_is_when_the_plan_was_first_made_and_a_step_can_take_the_name(store, guard):
    intents = """
    intents:
      stamp:
        apply: [{call: s.put, with: {key: a, value: "${{ int(now - duration('1h')) }}"}}]
      own:
        plan: [{id: now, call: s.get, with: {key: b}}]
        returns: ${{ [now.data.value][0] }}
    deny: [{tools: s.create, when: "now > timestamp('2020-01-01T00:00:00Z')"}]
    """
    proxy, before = await guard(STORE, intents), time.time()
    shown = (await proxy.call("stamp"))["plan"][0]["args"]["value"]
    proxy.clock.ahead = 600
    assert ((await proxy.call("stamp", dryRun=False))["status"], store.data["a"]) == ("applied", shown)
    assert before - 3601 <= shown <= time.time() - 3600
    assert (await proxy.call("own"), (await proxy.call("create", value=1))["status"]) == (2, "denied")


async def test_an_inner_intent_joins_the_plan_with_its_gate_and_its_undos(store, guard):
    outer = """
  both:
    apply:
      - {id: was, forEach: "['a', 'b']", call: set, with: {key: "${{ item }}", value: 0}}
      - {call: s.put, with: {key: c, value: "${{ was.map(each, each.item + string(each.data)) }}"}}
"""
    proxy = await guard(STORE, f"intents:{SET}    gate: confirm{outer}", FREE)
    store.fail("put", at=3)
    assert ((await proxy.apply("both"))["status"], store.data) == ("rolled_back", START)
    held = await proxy.call("both")
    assert (held["status"], [each["args"]["key"] for each in held["plan"]]) == ("needs_confirmation", [*"abc"])
    await proxy.call("both", confirmToken=held["confirmToken"])
    assert store.data == {"a": 0, "b": 0, "c": ["a1", "b2"]}


@pytest.mark.parametrize(("value", "status"), [(7, "applied"), (8, "rolled_back")])
async def test_an_inner_intent_can_take_an_earlier_result_and_is_still_denied(store, guard, value, status):
    outer = """
  fresh:
    input: {type: object, properties: {value: {}}}
    apply:
      - {id: made, call: s.create, with: {value: 0}, undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}}
      - {call: set, with: {key: "${{ made.data.key }}", value: "${{ args.value }}"}}
deny: [{tools: set, when: args.value == 8}]
"""
    answer = await (await guard(STORE, f"intents:{SET}{outer}")).apply("fresh", value=value)
    assert (answer["status"], store.data) == (status, START | ({"id1": 7} if value == 7 else {}))


async def test_a_destructive_call_cannot_hide_in_an_inner_intent(store, guard):
    outer = "  drop: {apply: [{call: s.delete, with: {key: c}}]}\n"
    outer += "  mixed: {apply: [{call: set, with: {key: a, value: 0}}, {call: drop}]}"
    assert (await (await guard(STORE, f"intents:{SET}{outer}")).call("mixed"))["status"] == "denied"


@pytest.mark.parametrize(
    ("intents", "says"),
    [
        ("a: {apply: [{call: b}]}, b: {apply: [{call: a}]}", "leads back to itself"),
        ("a: {plan: [{call: b}], returns: 1}, b: {apply: [{call: s.put}]}", "only reads can be called here"),
        ("a: {apply: [{call: labls}]}, labels: {returns: 1}", "Did you mean `labels`"),
        ("a: {plan: [{call: labls}], returns: 1}, labels: {apply: [{call: s.put}]}", "lacks its backend"),
        ("labels: {apply: [{call: labls}]}", "lacks its backend"),
        ("a: {apply: [{call: s.put, undo: {call: labls}}]}, labels: {returns: 1}", "lacks its backend"),
        ("a: {apply: [{call: s.put, undo: coverd}]}", "or `covered`"),
        ("a: {plan: [{id: r, call: s.get, repeat: {until: 'true', max: 2}}], returns: '${{ r.data }}'}", "is a list"),
        ("a: {apply: [{call: b, leaves: x}]}, b: {returns: 1}", "cannot have `leaves`"),
        ("a: {apply: [{call: s.put, undo: covered}]}", "needs an earlier write"),
        ("a: {apply: [{call: s.put, repeat: {until: 'true', max: 2}}]}", "`repeat` is for reads"),
        ("a: {plan: [{call: s.get, with: {key: '${{ attempt }}'}}], returns: 1}", "Unknown name `attempt`"),
    ],
)
def test_mistakes_are_found_at_load(store, write_policy, intents, says):
    with pytest.raises(PolicyError, match=says):
        load(write_policy(STORE, f"intents: {{{intents}}}"))


@pytest.mark.parametrize("undo_works", [True, False])
async def test_a_covered_write_goes_with_the_earlier_one_and_only_then(store, guard, undo_works):
    intent = """
    intents:
      onboard:
        apply:
          - {id: made, call: s.create, with: {value: 0}, undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}}
          - {call: s.put, with: {key: "${{ made.data.key }}", value: 1}, undo: covered}
          - {call: s.put, with: {key: "${{ made.data.key }}", value: 2}, undo: covered}
    """
    proxy = await guard(STORE, intent, "gates: {undoable: allow}\nbuiltins: [undo]")
    run = (await proxy.call("onboard"))["planId"]
    assert ((await proxy.call("undo", planId=run))["status"], store.data) == ("applied", START)
    store.fail("put", at=2)
    store.fail("delete", None if undo_works else "error")
    answer = await proxy.call("onboard")
    if undo_works:
        assert (answer["status"], "leaves" in answer, store.data) == ("rolled_back", False, START)
    else:
        assert [step["state"] for step in answer["steps"]] == ["undo_failed", "done", "failed"]


async def test_a_business_rule_is_a_refusal_in_the_answer_the_log_and_the_metrics(store, guard):
    rule = "[{id: old, call: s.get, with: {key: a}}, {require: old.data.value > 1, deny: true, message: Shipped.}]"
    proxy = await guard(STORE, f"tools: {{s.put: {{plan: {rule}}}}}")
    assert await proxy.call("put", key="a", value=0) == {"status": "denied", "reason": "Shipped."}
    assert [row["status"] for row in await proxy.log()] == ["denied"]
    assert proxy.metric("cutonce_calls_total", tool="put", risk="reversible", status="denied") == 1


async def test_an_error_shows_the_value_masked_and_cut_short(store, guard):
    store.data["a"] = {"token": "hunter22", "long": "x" * 500, "items": list(range(50))}
    intent = """
    tools: {s.put: {redact: value}}
    intents:
      each:
        input: {type: object, properties: {secret: {}}}
        plan: [{id: found, call: s.get, with: {key: a}}]
        apply: [{forEach: found.data.value, call: s.put, with: {key: a, value: "${{ args.secret }}"}, leaves: x}]
    """
    reason = (await (await guard(STORE, intent)).call("each", secret="hunter22"))["reason"]
    assert reason.endswith('is {"token": "[redacted]", "long": a text of 500 characters, "items": [0, 1, 2, 3, …]}.')


@pytest.mark.parametrize("name", ["all", "batch"])
async def test_reads_run_side_by_side_up_to_a_bound_and_keep_their_order(store, guard, name):
    store.data, release = {f"k{i:02}": i for i in range(20)}, asyncio.Event()
    for at in range(1, 9):
        store.fail("get", release, at)
    intent = """
    builtins: [batch]
    intents:
      all:
        plan: [{id: keys, call: s.keys}, {id: each, forEach: keys.data.keys, call: s.get, with: {key: "${{ item }}"}}]
        returns: {results: "${{ each.map(e, e.data) }}"}
    """
    args = {"calls": [{"tool": "get", "args": {"key": key}} for key in store.data]} if name == "batch" else {}
    proxy = await guard(STORE, intent)
    call = asyncio.create_task(proxy.call(name, **args))
    await eventually(lambda: len(store.called("get")) >= 8)
    await proxy.call("keys")
    assert len(store.called("get")) == 8
    release.set()
    assert await call == {"results": [{"value": i} for i in range(20)]}


async def test_call_makes_one_call_through_the_policy(store, write_policy):
    async def call(*args):
        done = await cutonce("call", *args, "-c", path)
        return done.returncode, json.loads(done.stdout)

    path = write_policy(STORE)
    assert ((await call("put", '{"key": "a", "value": 5}'))[1]["status"], store.data["a"]) == ("planned", 1)
    assert (await call("put", '{"key": "a", "value": 5, "dryRun": false}'), store.data["a"]) == ((0, {"key": "a"}), 5)
    assert (await call("nothing"))[0] == 1
