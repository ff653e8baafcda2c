"""Calls are made under one policy and decided again under another, while the backend hears nothing."""

import json

import pytest

from cutonce.approvals import actions
from cutonce.approvals.undo import ManualUndo
from cutonce.calls.caller import Caller
from cutonce.ledger.freezes import Freeze
from cutonce.values.text import timestamp
from tests.support.harness import ADS, STORE


def with_rule(rule, policy=STORE):
    return policy.replace("rules:\n", f"rules:\n  - {rule}\n")


@pytest.fixture
def replay(command, write_policy, monkeypatch):
    async def replay(proxy, fake, *parts):
        """Gives the changes as `(kind, tool, before, after, calls)`, and the whole report."""
        await proxy.log()
        heard = len(fake.requests)
        monkeypatch.delenv("S_URL", raising=False)
        report = await command("replay", "-c", write_policy(*parts), "--json")
        assert len(fake.requests) == heard
        kinds = ("loosened", "tightened", "changed", "undecided")
        keys = ("tool", "before", "after", "calls")
        return [(kind, *(each[key] for key in keys)) for kind in kinds for each in report[kind]], report

    return replay


async def test_changes_are_listed_with_loosened_gates_first(either_ledger, store, guard, replay, command, write_policy):
    proxy = await guard(STORE)
    for key in ("a", "a", "b"):
        await proxy.call("get", key=key)
    await proxy.call("delete", key="\x1b[2J")
    await proxy.call("put", key="a")
    assert (await replay(proxy, store, STORE))[1]["unchanged"] == 4

    new = (
        with_rule("{tools: s.delete, risk: reversible}") + "deny: [{tools: s.get, when: args.key == 'a', reason: No.}]"
    )
    changes, report = await replay(proxy, store, new)
    assert changes == [("loosened", "delete", "approve", "preview", 1), ("tightened", "get", "allow", "deny", 2)]
    assert (report["calls"], report["unchanged"], report["skipped"][0]["calls"]) == (5, 1, 1)
    assert ".yaml:6:" in report["loosened"][0]["place"]
    printed = await command("replay", "-c", write_policy(new), "--strict", exits=1)
    assert printed.startswith("Loosened\n  delete: approve -> preview, 1 call\n") and "\x1b" not in printed


async def test_the_callers_roles_count(store, guard, replay):
    proxy = await guard(STORE)
    await proxy.call("delete", Caller("ann", ("admin",)), key="a")
    await proxy.call("delete", Caller("bob"), key="a")
    changes, report = await replay(
        proxy, store, with_rule("{tools: s.delete, when: \"'admin' in caller.roles\", gate: allow}")
    )
    assert changes == [("loosened", "delete", "approve", "allow", 1)]
    assert report["loosened"][0]["example"] == {"caller": "ann", "args": {"key": "a"}}


@pytest.mark.parametrize(
    ("logging", "why"),
    [("tools: {s.put: {redact: value}}", "an argument is masked"), ("audit: {arguments: false}", "not recorded")],
)
async def test_a_condition_on_what_was_not_logged_is_not_guessed(logging, why, store, guard, replay):
    proxy = await guard(STORE, logging)
    await proxy.call("put", key="a", value="small")
    changes, report = await replay(proxy, store, with_rule("{tools: s.put, when: args.value == 'small', gate: allow}"))
    assert changes == [("undecided", "put", "preview", "allow to preview", 1)]
    assert report["undecided"][0]["mayLoosen"] and why in report["undecided"][0]["reason"]
    changes, _ = await replay(proxy, store, STORE, "deny: [{tools: s.put, when: args.value == 'small'}]")
    assert changes == [("undecided", "put", "preview", "preview to deny", 1)]
    assert (await replay(proxy, store, STORE, "gates: {reversible: allow}"))[0] == [
        ("loosened", "put", "preview", "allow", 1)
    ]


async def test_a_condition_that_needs_a_read_is_named(store, guard, replay):
    await (proxy := await guard(STORE)).call("put", key="a", value=1)
    reading = """
    tools:
      s.put: {plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}], destructiveWhen: old.data.value > 5}
    """
    changes, report = await replay(proxy, store, STORE, reading)
    assert changes == [("undecided", "put", "preview", "preview to approve", 1)]
    assert report["undecided"][0]["reason"] == "`old.data.value > 5` cannot be told: it needs a read"


async def test_intents_and_rewritten_calls(ads, guard, replay):
    proxy = await guard(ADS)
    await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=50)
    await proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=101)
    await proxy.call("set_ecpm_floor", adUnitId="home", network="a", floor=5)
    await proxy.call("get_ecpm_floors", adUnitId="home")
    await proxy.call("disable_mediation_group", groupId="g1")
    assert (await replay(proxy, ads, ADS))[1]["unchanged"] == 6
    changes, _ = await replay(proxy, ads, ADS.replace("args.floor > 100", "args.floor > 4 && args.floor < 100"))
    assert changes == [
        ("loosened", "align_ecpm_floors", "deny", "preview", 1),
        ("tightened", "align_ecpm_floors", "preview", "deny", 2),
        ("tightened", "set_ecpm_floor", "preview", "deny", 1),
    ]


async def test_a_new_name_does_not_hide_a_loosened_gate(store, guard, replay):
    proxy = await guard(STORE)
    await proxy.call("delete", key="a")
    await proxy.call("keys")
    renames = "tools: {s.delete: {name: remove}, s.keys: {name: ls}}\ngates: {destructive: confirm}"
    changes, _ = await replay(proxy, store, STORE, renames)
    assert changes == [("loosened", "delete", "approve", "confirm", 1), ("changed", "keys", "allow", "allow", 1)]


async def test_merges_and_batches(store, guard, replay):
    extras = """
    builtins: [batch]
    merges: {look: {input: {properties: {key: {}}}, routes: [{when: has(args.key), call: s.get}, {call: s.keys}]}}
    """
    proxy = await guard(STORE, extras)
    await proxy.call("look")
    await proxy.call("look", key="a")
    await proxy.call("batch", calls=[{"tool": "look"}, {"tool": "look", "args": {"key": "a"}}])
    changes, report = await replay(proxy, store, with_rule("{tools: s.get, gate: confirm}"), extras)
    assert changes == [("tightened", "batch", "allow", "confirm", 1), ("tightened", "look", "allow", "confirm", 1)]
    assert report["unchanged"] == 1


async def test_opa_and_other_proxies_calls_are_said_to_be_left_out(store, guard, replay):
    await (proxy := await guard(STORE)).call("delete", key="a")
    changes, report = await replay(proxy, store, STORE, "gates: {destructive: allow}\nopa: {url: 'http://127.0.0.1:9'}")
    assert changes == [("undecided", "delete", "approve", "allow to deny", 1)]
    assert "OPA" in report["undecided"][0]["reason"]
    _, report = await replay(proxy, store, "version: 1\nbackends: {other: {command: x}}")
    assert report["skipped"] == [{"calls": 1, "reason": "this policy has no backend named `s`"}]


@pytest.mark.parametrize(
    ("logging", "change"),
    [
        ("", ("loosened", "approve", "allow")),
        ("audit: {arguments: false}", ("undecided", "approve", "allow to approve")),
    ],
)
async def test_a_guess_from_the_call(logging, change, store, guard, replay):
    store.tool(lambda sql: [], "query")
    proxy = await guard(STORE, "unlisted: destructive", logging)
    await proxy.call("query", sql="SELECT 1")
    assert (await replay(proxy, store, STORE))[0] == [(change[0], "query", *change[1:], 1)]


async def test_a_plan_that_reads_through_its_own_tool(store, guard, replay):
    await (proxy := await guard(STORE, "audit: {arguments: false}")).call("get", key="a")
    own = "tools: {s.get: {plan: [{when: args.key != '', call: s.get, with: {key: \"${{ args.key.substring(1) }}\"}}]}}"
    assert (await replay(proxy, store, STORE, own))[1]["unchanged"] == 1


async def test_standing_decisions_are_no_change_of_policy(store, guard, replay):
    budget = "budgets: {puts: {tools: s.put, amount: args.value, max: 5, window: 1h}}"
    required = "tools: {s.create: {plan: [{require: args.value != 0, deny: true}]}}"
    policy = (STORE, required, budget)
    proxy = await guard(*policy)
    assert (await proxy.apply("put", key="a", value=6)) and store.data["a"] == 6
    assert (await proxy.call("create", value=0))["status"] == "denied"
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    await actions.approve(proxy.ledger, await proxy.ledger.plans.find(token), "dana", grant_for=60)
    assert (await proxy.call("delete", key="b"))["status"] == "needs_confirmation"
    await proxy.ledger.freezes.add(Freeze(proxy.clock(), "dana"), "command")
    assert (await proxy.call("delete", key="c"))["status"] == "denied"

    changes, report = await replay(proxy, store, *policy)
    assert (changes, report["unchanged"]) == ([], 6)

    changes, _ = await replay(proxy, store, STORE, required, budget.replace("max: 5", "max: 50"))
    assert changes == [("loosened", "put", "approve", "preview", 2)]
    changes, _ = await replay(proxy, store, STORE)
    assert changes == [("loosened", "put", "approve", "preview", 2), ("loosened", "create", "deny", "preview", 1)]


def puts(**terms):
    return f"budgets: {{puts: {json.dumps({'tools': 's.put', 'amount': 'args.value', 'window': '1h'} | terms)}}}"


async def test_a_budget_is_added_up_by_account_and_window(either_ledger, store, guard, replay, command, write_policy):
    policy = (STORE, "gates: {reversible: allow}")
    proxy = await guard(*policy)
    for caller, value in (("ann", 0.1), ("ann", 0.2), ("bob", 0.3), ("ann", 0.25), ("ann", 0)):
        await proxy.call("put", Caller(caller), key="a", value=value)
    proxy.clock.ahead = 3601
    await proxy.call("put", Caller("ann"), key="a", value=0.3)

    changes, report = await replay(proxy, store, *policy, puts(max=0.3))
    assert (changes, report["tightened"][0]["example"]["args"]["value"]) == (
        [("tightened", "put", "allow", "approve", 1)],
        0.25,
    )
    assert report["tightened"][0]["reason"] == "The budget `puts` has run out."
    # What is denied spends nothing, so the smaller call after it still fits.
    assert (await replay(proxy, store, *policy, puts(max=0.55, per="all", then="deny")))[0] == [
        ("tightened", "put", "allow", "deny", 1)
    ]
    since = timestamp(proxy.clock() - 60)
    report = await command(
        "replay", "-c", write_policy(*policy, puts(max=0.8, window="2h")), "--since", since, "--json"
    )
    assert (report["calls"], len(report["tightened"])) == (1, 1)


async def test_a_raised_budget_lets_through_only_what_fits(store, guard, replay):
    policy = (STORE, "gates: {reversible: allow}")
    proxy = await guard(*policy, puts(max=2, then="deny"))
    for _ in range(6):
        await proxy.call("put", key="a", value=1)
    changes, report = await replay(proxy, store, *policy, puts(max=3, then="deny"))
    assert (changes, report["unchanged"]) == ([("loosened", "put", "deny", "allow", 1)], 5)

    [(*account, backend, _)] = await proxy.ledger.budgets.accounts()
    await proxy.ledger.budgets.reset(*account, [backend], "dana", "console")
    await proxy.call("put", key="a", value=2)
    assert (await replay(proxy, store, *policy, puts(max=2, then="deny")))[1]["unchanged"] == 7


async def test_a_plan_spends_once_however_it_is_applied(ads, guard, replay):
    policy = (ADS, "builtins: [apply, undo]")
    proxy = await guard(*policy)
    run = (await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=5))["planId"]
    undo = ManualUndo(proxy.proxy.runtime, await proxy.ledger.plans.find(run))
    await undo.apply("dana", (await undo.preview()).fingerprint)
    await proxy.call("apply", planId=(await proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=6))["planId"])
    await proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=7)
    assert len(ads.called("set_ecpm_floor")) == 9
    for most, changes in ((9, []), (8, [("tightened", "align_ecpm_floors", "preview", "approve", 1)])):
        budget = f"budgets: {{floors: {{tools: ads.set_ecpm_floor, max: {most}, window: 1h}}}}"
        assert (await replay(proxy, ads, *policy, budget))[0] == changes


async def test_a_masked_amount_leaves_a_budget_in_doubt(store, guard, replay):
    policy = (STORE, "gates: {reversible: allow}\ntools: {s.put: {redact: value}}")
    await (proxy := await guard(*policy)).call("put", key="a", value=1)
    changes, report = await replay(proxy, store, *policy, puts(max=5))
    assert changes == [("undecided", "put", "allow", "allow to approve", 1)]
    assert report["undecided"][0]["reason"] == "the budget `puts` may run out"


async def test_other_approvers_are_a_change(store, guard, replay):
    def asking(approvers):
        return with_rule(f"{{tools: s.delete, risk: destructive, approvers: {approvers}}}")

    proxy = await guard(asking("{role: dba, count: 2}"))
    await proxy.call("delete", key="a")
    for approvers, kinds in (
        ("{role: dba, count: 2}", []),
        ("{count: 2}", ["loosened"]),
        ("{role: dba, count: 3}", ["tightened"]),
    ):
        assert [each[0] for each in (await replay(proxy, store, asking(approvers)))[0]] == kinds
