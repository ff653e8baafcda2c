"""Scripts, inner intents, budgets, grants, freezes and `approvals.apply`, where one meets another."""

import asyncio

import pytest

from cutonce.approvals import actions
from cutonce.calls.caller import LOCAL
from cutonce.errors import NotPossible
from cutonce.ledger.freezes import Freeze
from cutonce.policy.loading import load
from cutonce.proxy.approved import resume
from tests.engine.test_script import LEAN, PUT, START
from tests.engine.test_standing import BOT, FREE, PARALLEL, budget, grant, paid, status
from tests.support.harness import STORE
from tests.support.processes import eventually

APPLY = "approvals: {wait: 0, apply: true}"
UNDOABLE = PUT + '  s.create: {undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}}'
SPEND = """
intents:
  spend:
    input: {type: object, properties: {usd: {type: integer}}}
    plan:
      - {id: left, call: s.get, with: {key: c}}
      - {require: left.data.value >= args.usd, deny: true, message: Too little is left.}
    apply:
      - {call: s.put, with: {key: c, value: "${{ left.data.value - args.usd }}"}}
      - {call: s.create, with: {value: "${{ args.usd }}"}}
  spend_all:
    input: {type: object, properties: {each: {type: array}}}
    apply: [{forEach: args.each, call: spend, with: {usd: "${{ item }}"}}]
"""


def ruled(*rules):
    return STORE.replace("rules:", "rules:" + "".join(f"\n  - {rule}" for rule in rules))


async def applied(proxy, name, **args):
    """The answer to `apply`, with no person's help."""
    return await proxy.call("apply", BOT, planId=(await proxy.call(name, BOT, **args))["planId"])


async def freeze(proxy):
    await proxy.ledger.freezes.add(Freeze(proxy.clock(), "ann"), "command")


async def state(proxy, plan_id):
    return (await proxy.ledger.plans.get(plan_id)).state


@pytest.mark.parametrize(("usd", "says"), [(2, "Too little is left"), (1, "other calls")])
@pytest.mark.parametrize("route", ["script", "spend_all"])
async def test_an_intent_that_follows_other_writes_is_checked_against_them(store, guard, route, usd, says):
    proxy = await guard(STORE, UNDOABLE, SPEND, LEAN)
    args = {"code": f"spend(usd={usd})\nspend(usd={usd})"} if route == "script" else {"each": [usd, usd]}
    answer = await applied(proxy, route, **args)
    assert (answer["status"], store.data) == ("rolled_back", START)
    assert says in answer["reason"]


@pytest.mark.parametrize("freed_by", ["time", "reload"])
async def test_a_call_that_has_since_run_unasked_is_not_run_again_by_its_approval(
    store, guard, write_policy, either_ledger, freed_by
):
    policy = STORE, FREE, APPLY
    proxy, _ = [await guard(*policy, budget(window="1m")) for _ in range(2)]
    await proxy.call("create", value=500)
    token = (await proxy.call("create", value=7))["confirmToken"]
    if freed_by == "time":
        proxy.clock.ahead = 61
    else:
        await proxy.proxy.adopt(load(write_policy(*policy)))
    assert await status(proxy, "create", value=7) == "passed"
    with pytest.raises(NotPossible, match="stale"):
        await proxy.approve(token)
    again = await proxy.call("create", value=7, confirmToken=token)
    assert (again["status"], "already ran" in again["notice"], paid(store)) == ("stale", True, 507)


async def test_a_grant_covers_only_its_own_calls_of_a_script(store, guard):
    late = """
    intents:
      late:
        apply:
          - {id: made, call: s.create, with: {value: 0}}
          - {call: s.create, with: {value: "${{ made.data.key }}"}}
    """
    policy = ruled("{tools: s.put, gate: approve}", "{tools: s.create, when: args.value == 'id1', gate: approve}")
    proxy = await guard(policy, UNDOABLE, late, LEAN)
    await grant(proxy, (await proxy.call("put", BOT, key="a", value=0))["planId"])
    answer = await applied(proxy, "script", code="put(key='b', value=0)\nlate()")
    assert (answer["status"], store.called("create"), store.data) == ("rolled_back", [{"value": 0}], START)


async def test_a_write_that_loses_the_undoable_gate_needs_a_grant_of_its_own(store, guard):
    proxy = await guard(STORE, PUT, LEAN, "gates: {reversible: approve, undoable: allow}")
    await grant(proxy, (await proxy.call("create", BOT, value=0))["planId"])
    held = await proxy.call("script", BOT, code="put(key='a', value=5)\ncreate(value=1)")
    assert held["status"] == "needs_approval"
    await grant(proxy, held["planId"])
    assert (await applied(proxy, "script", code="put(key='b', value=5)\ncreate(value=2)"))["status"] == "applied"


async def test_a_grant_does_not_lower_the_gate_of_an_undo(store, guard):
    proxy = await guard(STORE, PUT, LEAN, "gates: {reversible: approve}")
    await grant(proxy, (await proxy.call("put", BOT, key="a", value=0))["planId"])
    run = await applied(proxy, "script", code="put(key='b', value=0)")
    assert await status(proxy, "undo", BOT, planId=run["planId"]) == "needs_approval"


async def test_only_someone_with_every_role_of_a_plan_can_grant_it(store, guard):
    rules = (f"{{tools: s.delete, when: args.key == '{key}', approvers: {{role: {key}}}}}" for key in "ab")
    proxy = await guard(ruled(*rules), LEAN)
    record = await proxy.ledger.plans.get(
        (await proxy.call("script", BOT, code="for key in 'ab': delete(key=key)"))["planId"]
    )
    await actions.approve(proxy.ledger, record, "ann", actions.Via("console", ["a"]))
    with pytest.raises(NotPossible, match="role `a`"):
        await actions.approve(proxy.ledger, record, "bob", actions.Via("console", ["b"]), grant_for=60)


async def test_a_plan_from_before_a_reload_is_offered_on_the_terms_that_it_has(store, guard, write_policy):
    proxy = await guard(STORE)
    await proxy.call("delete", key="a")
    await proxy.proxy.adopt(load(write_policy(STORE, LEAN, APPLY)))
    offer = await proxy.call("delete", key="a")
    assert ("as soon as" in offer["next"], "`apply`" in offer["next"]) == (False, False)
    await proxy.approve(offer["confirmToken"])
    assert await proxy.call("delete", key="a", confirmToken=offer["confirmToken"]) == {"deleted": "a"}


async def test_a_plan_that_has_run_says_so_although_its_tool_has_gone(store, guard, write_policy):
    proxy = await guard(STORE, LEAN)
    ran, unused = [(await proxy.call("delete", key=key))["planId"] for key in "ab"]
    await asyncio.gather(*map(proxy.approve, (ran, unused)))
    await proxy.call("apply", planId=ran)
    await proxy.proxy.adopt(load(write_policy(STORE, LEAN, "tools: {s.delete: {hidden: true}}")))
    assert [await status(proxy, "apply", planId=each) for each in (ran, unused)] == ["applied", "denied"]
    assert (await resume(proxy.proxy, ran, None, LOCAL)).status == "applied"
    assert store.called("delete") == [{"key": "a"}]


async def test_an_owner_who_is_named_later_has_not_approved(store, guard, write_policy):
    auth = "auth: {agents: {bot: {key: agent-key-0123456789%s}}, approvers: {approver: {key: other-key-0123456789}}}"
    proxy = await guard(STORE, auth % "")
    await proxy.approve(token := (await proxy.call("delete", BOT, key="a"))["confirmToken"])
    await proxy.proxy.adopt(load(write_policy(STORE, auth % ", owner: approver")))
    assert (await status(proxy, "delete", BOT, key="a", confirmToken=token), store.data) == ("stale", START)


async def test_a_refusal_says_if_the_plan_will_still_run_by_itself(store, guard, either_ledger):
    proxy = await guard(STORE, LEAN, APPLY)
    plan = (await proxy.call("script", BOT, code="import time\ndelete(key='a' if time.time() else 'b')"))["planId"]
    await freeze(proxy)
    await proxy.approve(plan)
    refused = await proxy.call("apply", BOT, planId=plan)
    assert (refused["status"], "runs by itself" in refused["reason"], store.data) == ("denied", True, START)
    await proxy.ledger.freezes.lift("ann", "command")
    await asyncio.gather(*(guard(STORE, LEAN, APPLY) for _ in range(2)))
    await eventually(lambda: store.called("delete"))
    assert ((await proxy.call("apply", BOT, planId=plan))["status"], len(store.called("delete"))) == ("applied", 1)


async def test_called_sees_what_was_read_while_the_call_waited(store, guard):
    proxy = await guard(STORE, """deny: [{tools: s.delete, when: "called('s.get')"}]""")
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    waiting = await proxy.waiting("delete", key="a", confirmToken=token)
    await proxy.call("get", key="a")
    await proxy.approve(token)
    assert ((await waiting).get("status"), store.data) == ("denied", START)


POLL = "{call: s.get, with: {key: a}, repeat: {until: result.data.value == 1, max: 1000, every: 20ms}}"


@pytest.mark.parametrize("where", ["intent", "tool"])
async def test_a_freeze_ends_a_poll_that_holds_locks(store, guard, where):
    plan, first = (
        f"plan: [{POLL}]",
        "{call: s.put, with: {key: a, value: 0}, undo: {call: s.put, with: {key: a, value: 1}}}",
    )
    write = "{call: s.create, with: {value: 1}}"
    policy = {
        "intent": f"intents: {{wait: {{{plan}, apply: [{write}]}}}}",
        "tool": f"intents: {{wait: {{apply: [{first}, {write}]}}}}\ntools: {{s.create: {{{plan}}}}}",
    }
    proxy = await guard(STORE, LEAN, policy[where])
    plan = (await proxy.call("wait"))["planId"]
    store.data["a"] = int(where == "tool")
    call = asyncio.create_task(proxy.call("apply", planId=plan))
    await eventually(lambda: len(store.called("get")) > 3)
    await freeze(proxy)
    answer = await asyncio.wait_for(call, 3)
    assert ("frozen" in answer["reason"], paid(store)) == (True, 0)


async def test_a_covered_write_is_not_sent_if_the_write_that_covers_it_was_skipped(store, guard):
    skips = """
    intents:
      skips:
        apply:
          - {id: seen, call: s.get, with: {key: a}}
          - {when: seen.data.value == 0, call: s.create, with: {value: 0}}
          - {call: s.put, with: {key: b, value: 9}, undo: covered}
    """
    proxy = await guard(STORE, UNDOABLE, skips, LEAN)
    answer = await applied(proxy, "script", code="put(key='c', value=0)\nskips()")
    assert (answer["status"], store.data) == ("rolled_back", START)


async def test_a_script_reads_no_further_under_a_policy_that_has_been_replaced(store, guard, write_policy):
    proxy = await guard(STORE, LEAN)
    store.fail("keys", release := asyncio.Event())
    call = asyncio.create_task(proxy.call("script", code="keys()\nget(key='a')"))
    await eventually(lambda: store.calls)
    await proxy.proxy.adopt(load(write_policy(STORE, LEAN, "deny: [{tools: s.get}]")))
    release.set()
    assert ((await call).get("status"), store.called("get")) == ("denied", [])


async def test_racing_scripts_and_batches_on_two_replicas_pass_neither_a_grant_nor_a_budget(
    store, guard, either_ledger
):
    policy = PARALLEL, UNDOABLE, "builtins: [apply, batch, script]\ngates: {reversible: approve}", budget(max=10)
    one, other = await guard(*policy), await guard(*policy)

    async def race(first, second):
        calls = [{"tool": "create", "args": {"value": value}} for value in (first, second, 0)]
        offers = [await one.call("batch", BOT, calls=calls)]
        offers += [
            await one.call("script", BOT, code=f"for v in {first, second, 0}: create(value=v) #{n}") for n in "ab"
        ]
        await asyncio.gather(*(each.call("apply", BOT, planId=o["planId"]) for o in offers for each in (one, other)))

    await grant(one, (await one.call("create", BOT, value=0))["planId"], times=7)
    await race(1, 1)
    assert (len(store.called("create")), paid(store)) == (6, 4)
    await grant(one, (await one.call("script", BOT, code="create(value=0)\ncreate(value=0)"))["planId"])
    await race(2, 2)
    assert paid(store) == 8
