"""Cuts what an agent is shown of a plan down to its start and its counts. The approver still sees everything."""

from collections import Counter
from typing import Any

from cutonce.ledger.records import PlanRecord
from cutonce.policy.fields import Gate
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_ITEMS = 3
_FIELDS = 20
_ARGUMENT = 80
"""The agent wrote its arguments, so a longer one need only be recognised."""
_TEXT = 400
_WHOLE = 1500


def brief_plan(record: PlanRecord) -> Json:
    """The `plan` of an answer and, if some calls are left out of it, how many there are of each tool."""
    if record.gate <= Gate.PREVIEW and _is_as_asked(record):
        return {"plan": [{"tool": record.calls[0]["tool"]}], "calls": None}
    cut = len(record.shown) > _ITEMS + 1
    plan = [_bounded(_brief(each, _ARGUMENT)) for each in record.shown[: _ITEMS if cut else None]]
    return {"plan": plan, "calls": dict(Counter(call["tool"] for call in record.calls)) if cut else None}


def _is_as_asked(record: PlanRecord) -> bool:
    """Whether the plan is one call with the agent's own arguments. With no person to show them to, it needs no echo."""
    return len(record.calls) == 1 and record.shown == [{"tool": record.calls[0]["tool"], "args": record.args}]


def brief(value: Any) -> Any:
    return _bounded(_brief(value, _TEXT))


def _bounded(value: Any) -> Any:
    return value if len(text := to_text(value)) <= _WHOLE else _start(text, _WHOLE)


def _brief(value: Any, longest: int, depth: int = 0) -> Any:
    if isinstance(value, str):
        return value if len(value) <= longest else _start(value, longest if longest > _ARGUMENT else _ARGUMENT // 4)
    if isinstance(value, list | dict) and value and depth > 5:
        return f"… {len(value):,} more"
    if isinstance(value, list):
        kept = [_brief(each, longest, depth + 1) for each in value[: _ITEMS if len(value) > _ITEMS + 1 else None]]
        return kept if len(kept) == len(value) else [*kept, f"… {len(value) - len(kept):,} more"]
    if isinstance(value, dict):
        fields = {key: _brief(value[key], longest, depth + 1) for key in list(value)[:_FIELDS]}
        return fields if len(fields) == len(value) else fields | {"…": f"{len(value) - len(fields):,} more"}
    return value


def _start(text: str, length: int) -> str:
    if "\n@@ " in text[:_WHOLE] and length > _ARGUMENT:
        body = text[text.index("\n@@ ") :]
        added, removed = (body.count(f"\n{sign}") - body.count(f"\n{sign * 3} ") for sign in "+-")
        return f"{text[:length].rpartition(chr(10))[0]}\n… (in all, {added:,} lines added and {removed:,} removed)"
    return f"{text[:length]}… ({len(text):,} characters)"
