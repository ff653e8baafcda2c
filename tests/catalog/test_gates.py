"""The engine, the list of tools and `replay` give one gate to one call."""

import json
import random

import pytest

from tests.support.harness import STORE
from tests.support.processes import cutonce

GATES = ["allow", "preview", "confirm", "approve"]
PUT = {"call": "s.put", "with": {"key": "c", "value": 9}}
CREATE = {"call": "s.create", "with": {"value": 1}}
UNDO = {"undo": {"call": "s.put", "with": {"key": "c", "value": 3}}}


@pytest.mark.parametrize("seed", range(2, 6))
async def test_they_agree_under_any_gates(store, guard, seed):
    chance = random.Random(seed)
    gates = {risk: chance.choice(GATES) for risk in ("reversible", "undoable", "destructive")}
    intents = {
        f"intent{i}": {"apply": chance.choice([[PUT], [PUT, PUT], [PUT, CREATE]])}
        | chance.choice([{}, {"gate": chance.choice(GATES)}, {"destructiveWhen": "1 < 2"}])
        for i in range(10)
    }
    tools = {"s.put": UNDO | {"destructiveWhen": "args.key == 'b'"}}
    proxy = await guard(
        STORE,
        *(f"{key}: {json.dumps(each)}" for key, each in [("gates", gates), ("tools", tools), ("intents", intents)]),
    )
    for name, args in [*((name, {}) for name in intents), *(("put", {"key": key, "value": 5}) for key in "ab")]:
        answer = await proxy.call(name, **args, dryRun=True)
        needed = {"allow": None, "preview": "dryRun"}.get(
            (await proxy.ledger.plans.get(answer["planId"])).gate, "confirmToken"
        )
        assert needed in (None, *proxy.tools[name]["inputSchema"].get("properties", ()))
    await proxy.log()
    report = json.loads((await cutonce("replay", "-c", proxy.path, "--json")).stdout)
    assert report["unchanged"] == 12, report


async def test_a_write_with_no_undo_takes_the_undoable_gate_from_a_scripts_intent(store, guard):
    policy = STORE.replace("risk: reversible", "risk: reversible, gate: allow")
    rest = f"tools: {json.dumps({'s.put': UNDO})}\nintents: {json.dumps({'one': {'apply': [PUT]}})}"
    proxy = await guard(policy, rest, "builtins: [script]\ngates: {undoable: allow, reversible: confirm}")
    answers = [await proxy.call("script", code=code) for code in ("one()", "one()\ncreate(value=1)")]
    assert [each["status"] for each in answers] == ["planned", "needs_confirmation"]
