"""`cutonce explain`."""

import json
from pathlib import Path

import pytest

from tests.support.harness import ADS, STORE
from tests.support.processes import listening
from tests.support.programs import free_port, need

CONDITIONAL = """\
version: 1
backends: {s: {url: "${S_URL}"}}
rules:
  - {tools: s.put, when: "'ops' in caller.roles", gate: allow}
  - {tools: s.put, when: args.value > 5, risk: destructive, reason: That is a lot.}
  - {tools: s.put, risk: reversible}
"""


@pytest.fixture
def explain(command):
    async def explain(policy, tool, args=None, *flags):
        Path("cutonce.yaml").write_text(policy)
        done = await command("explain", tool, *([] if args is None else [json.dumps(args)]), *flags)
        assert done.exit_code == 0, done.output
        assert not Path("ledger.db").exists()
        return json.loads(done.stdout) if "--json" in flags else done.stdout

    return explain


def outline(explanation):
    return [(event["event"], event["tool"], event["source"]) for event in explanation["trace"]]


async def test_the_rule_that_decided_and_those_passed_over(explain, store):
    assert await explain(CONDITIONAL, "put", {"key": "a", "value": 9}) == (
        "s.put: a rule is passed over, as its condition does not hold\n"
        "    by    rules[0], at cutonce.yaml:4:5\n"
        "    when  'ops' in caller.roles\n"
        's.put {"key":"a","value":9}: risk destructive, gate approve\n'
        "    by    rules[1], at cutonce.yaml:5:5\n"
        "    when  args.value > 5\n"
        "    why   That is a lot.\n"
        "\n"
        "put: risk destructive, gate approve. It returns its plan and a token, and applies only after a person "
        "approves.\n"
    )


async def test_an_allowed_write_is_not_sent(explain, store):
    said = await explain(CONDITIONAL, "s.put", {"key": "a", "value": 2, "dryRun": False}, "--role", "ops", "--json")
    assert (said["risk"], said["gate"], outline(said)) == ("reversible", "allow", [("decision", "s.put", "rules[0]")])
    assert (store.data["a"], store.called("put")) == (1, [])


async def test_a_guess_and_a_condition_that_fails(explain, store):
    assert "by    unlisted, left at its default" in await explain(CONDITIONAL, "delete", {"key": "a"})
    said = await explain(CONDITIONAL, "put", {"key": "a", "value": "x"}, "--json")
    assert (said["status"], said["gate"]) == ("denied", "deny")
    assert "`args.value > 5` failed" in said["reason"]
    assert outline(said) == [("skipped", "s.put", "rules[0]"), ("decision", "s.put", "rules[1]")]


async def test_without_arguments_the_rules_that_could_decide_are_listed(explain, store):
    said = await explain(CONDITIONAL, "put", None, "--json")
    assert said["status"] == "invalid"
    assert {source for _, _, source in outline(said)} == {"rules[0]", "rules[1]", "rules[2]"}


async def test_through_a_rewrite_into_an_intent(explain, ads):
    call = {"adUnitId": "home", "network": "a", "floor": 3}
    said = await explain(ADS, "set_ecpm_floor", call, "--json")
    assert outline(said) == [
        ("rewrite", "ads.set_ecpm_floor", "intents.align_ecpm_floors.replaces[1]"),
        ("intent", "align_ecpm_floors", "intents.align_ecpm_floors"),
        ("decision", "ads.get_ecpm_floors", "rules[0]"),
        *[("decision", "ads.set_ecpm_floor", "rules[1]")] * 2,
    ]
    assert (said["risk"], said["gate"], ads.called("set_ecpm_floor")) == ("reversible", "preview", [])
    denied = await explain(ADS, "set_ecpm_floor", call | {"floor": 101})
    assert "deny[0], at cutonce.yaml:24:5\n    when  args.floor > 100" in denied


async def test_through_a_merge_and_what_raises_a_call(explain, store):
    policy = STORE + (
        "tools: {s.put: {redact: value, destructiveWhen: args.key == 'a'}, s.keys: {hidden: true}}\n"
        "tripwires: {boom: {}}\n"
        "merges: {m: {routes: [{when: has(args.value), call: s.put}, {call: s.get}]}}\n"
        "intents: {i: {gate: confirm, destructiveWhen: true, apply: [{call: s.create, with: {value: 1}}]}}\n"
    )
    said = await explain(policy, "m", {"key": "a", "value": "sesame"}, "--json")
    assert outline(said) == [
        ("merge", "m", "merges.m.routes[0]"),
        ("decision", "s.put", "rules[1]"),
        ("decision", "s.put", "tools.s.put.destructiveWhen"),
    ]
    assert said["gate"] == "approve"
    assert "sesame" not in json.dumps(said)
    raised = outline(await explain(policy, "i", {}, "--json"))[-2:]
    assert raised == [("decision", "i", "intents.i.destructiveWhen"), ("decision", "i", "intents.i.gate")]
    for name, source in {"boom": "tripwires.boom", "keys": "tools.s.keys.hidden", "get": "merges.m.routes[1]"}.items():
        said = await explain(policy, name, {}, "--json")
        assert (said["status"], said["trace"][0]["source"]) == ("denied", source)


async def test_opa_is_asked(explain, store):
    Path("p.rego").write_text('package cutonce\ndecision := {"gate": "approve", "reason": "It is Friday."}\n')
    port = free_port()
    policy = STORE + f"opa: {{url: 'http://127.0.0.1:{port}', timeout: 30s}}\n"
    argv = [need("opa"), "run", "--server", "--skip-version-check", "--addr", f"127.0.0.1:{port}", "p.rego"]
    async with listening(argv, port, "/health"):
        said = await explain(policy, "get", {"key": "a"}, "--json")
    assert outline(said) == [("decision", "s.get", "rules[0]"), ("decision", "s.get", "opa")]
    assert (said["gate"], said["trace"][1]["reason"]) == ("approve", "It is Friday.")
    assert (await explain(policy, "get", {"key": "a"}, "--json"))["status"] == "denied"


async def test_text_from_arguments_cannot_drive_the_terminal(explain, store):
    assert "\\u202e" in await explain(STORE, "get", {"key": "\u202e"})


async def test_bad_usage(command, store):
    Path("cutonce.yaml").write_text(STORE)
    for args, said in {
        ("gett",): "Did you mean `get`?",
        ("get", "{key: a}"): "not JSON",
        ("get", "[]"): "must be a JSON object",
        ("get", '{"a":' * 70 + "1" + "}" * 70): "nest more than 64 deep",
    }.items():
        done = await command("explain", *args)
        assert (done.exit_code, said in done.stderr) == (2, True), done.output


async def test_a_guess_from_the_call(explain, store):
    store.tool(lambda sql: [], "query")
    assert "its `sql` only reads" in await explain(CONDITIONAL, "query", {"sql": "SELECT 1"})
    trace = (await explain(CONDITIONAL, "query", None, "--json"))["trace"]
    assert {event["gate"] for event in trace} == {"allow", "preview", "approve"}


async def test_budgets_approvers_and_what_a_session_has_called(explain, store):
    policy = STORE.replace("risk: destructive", "risk: destructive, approvers: {role: dba, count: 2}") + (
        "budgets: {puts: {tools: s.put, amount: args.value, max: 5, window: 1h}}\n"
        "deny: [{tools: s.delete, when: \"called('s.get')\"}]\n"
    )
    said = await explain(policy, "put", {"key": "a", "value": 6})
    assert "the budget puts is charged 6, of 5 in 1 h for each caller. Past that, the gate is approve\n" in said
    assert "put: risk reversible, gate approve." in said
    assert "s.delete needs 2 different signed-in approvers with the role `dba`\n" in await explain(
        policy, "delete", {"key": "a"}
    )
    assert (await explain(policy, "delete", {"key": "a"}, "--called", "s.get", "--json"))["status"] == "denied"
