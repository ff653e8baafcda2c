"""Cuts what an agent is shown of a plan down to its start and its counts. The approver still sees everything."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from cutonce.ledger.records import PlanRecord
from cutonce.policy.fields import Gate
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_ITEMS = 3
_FIELDS = 20
_DEEPEST = 5
_ARGUMENT = 80
_TEXT = 400
_WHOLE = 1500


def brief_plan(record: PlanRecord) -> Json:
    """The `plan` of an answer and, if some calls are left out of it, how many there are of each tool."""
    if record.gate <= Gate.PREVIEW and _is_as_asked(record):
        return {"plan": [{"tool": record.calls[0]["tool"]}], "calls": None}
    cut = len(record.shown) > _ITEMS + 1
    plan = [brief(each, _argument) for each in record.shown[: _ITEMS if cut else None]]
    return {"plan": plan, "calls": dict(Counter(call["tool"] for call in record.calls)) if cut else None}


def _is_as_asked(record: PlanRecord) -> bool:
    """Whether the plan is one call with the agent's own arguments. With no person to show them to, it needs no echo."""
    return len(record.calls) == 1 and record.shown == [{"tool": record.calls[0]["tool"], "args": record.args}]


def _argument(text: str) -> str:
    """The agent wrote it, so a long one need only be recognised."""
    return text if len(text) <= _ARGUMENT else _start(text, _ARGUMENT // 4)


def _text(text: str) -> str:
    if len(text) <= _TEXT:
        return text
    if (hunk := text.find("\n@@ ", 0, _WHOLE)) < 0:
        return _start(text, _TEXT)
    added, removed = (text.count(f"\n{sign}", hunk) - text.count(f"\n{sign * 3} ", hunk) for sign in "+-")
    lines = text[:_TEXT].rpartition("\n")[0]
    return f"{lines}\n… (in all, {added:,} lines added and {removed:,} removed)"


def _start(text: str, length: int) -> str:
    return f"{text[:length]}… ({len(text):,} characters)"


def brief(value: Any, cut: Callable[[str], str] = _text) -> Any:
    kept = _pruned(value, cut, _DEEPEST)
    return kept if len(text := to_text(kept)) <= _WHOLE else _start(text, _WHOLE)


def _pruned(value: Any, cut: Callable[[str], str], depth: int) -> Any:
    if isinstance(value, str):
        return cut(value)
    if isinstance(value, list | dict) and value and depth < 0:
        return f"… {len(value):,} more"
    if isinstance(value, list):
        kept = [_pruned(each, cut, depth - 1) for each in value[: _ITEMS if len(value) > _ITEMS + 1 else None]]
        return kept if len(kept) == len(value) else [*kept, f"… {len(value) - len(kept):,} more"]
    if isinstance(value, dict):
        fields = {key: _pruned(value[key], cut, depth - 1) for key in list(value)[:_FIELDS]}
        return fields if len(fields) == len(value) else fields | {"…": f"{len(value) - len(fields):,} more"}
    return value
