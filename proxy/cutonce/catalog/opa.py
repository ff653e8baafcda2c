"""What OPA is asked about a call, and what its answer does to the policy's own decision."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from cutonce.calls.caller import Caller
from cutonce.catalog.rules import Decision, undecidable
from cutonce.policy.expressions import has_unknown
from cutonce.policy.fields import Gate
from cutonce_adapters.base import Json

SOURCE = ("opa",)


def question(tool: str, args: Json, caller: Caller, decision: Decision, via: str | None) -> Json:
    """An argument that depends on an earlier write is listed by name only. OPA sees its value before it is sent."""
    unknown = [name for name, value in args.items() if has_unknown(value)]
    return {
        "tool": tool,
        "args": {name: value for name, value in args.items() if name not in unknown},
        "caller": caller.json,
        "risk": decision.risk.value,
        "gate": decision.gate.value,
        "via": via,
    } | ({"unknown": unknown} if unknown else {})


def weigh(decision: Decision, answer: Any, declared: Collection[Gate]) -> Decision:
    """The stricter gate wins. An answer such as `false` or `{"allow": false}` is never taken for consent."""
    if answer == {}:
        return decision
    if not isinstance(answer, dict) or answer.get("gate") not in list(Gate):
        return undecidable("OPA must answer `{}`, or `{gate, reason}` with one of the five gates.", SOURCE)
    gate, reason = Gate(answer["gate"]), answer.get("reason")
    if gate <= decision.gate:
        return decision.at_least(gate)
    if gate is not Gate.DENY and gate not in declared:
        return undecidable(f"OPA asked for the gate `{gate}`, which `opa.gates` does not list.", SOURCE)
    return replace(decision.at_least(gate), reason=reason if isinstance(reason, str) else "", source=SOURCE)
