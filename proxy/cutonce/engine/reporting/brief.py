"""Fits what an agent is shown of a plan into about 2 KB. The ledger keeps all of it, for whoever approves or asks."""

from itertools import islice
from typing import Any, NamedTuple

from cutonce.values.offload import exceeds
from cutonce_adapters.base import Json
from cutonce_adapters.wire import encode, to_text

_ROOM = 1800
"""In bytes. The rest of an answer takes about 250."""
_DEEPEST = 6
_ENTRIES = ("plan", "changes")


class _Limits(NamedTuple):
    entries: int
    """Of the plan's calls, and of its changes."""
    items: int
    fields: int
    text: int
    argument: int
    """The agent wrote it, so it need only be recognised."""


_TIGHTENING = (
    _Limits(entries=100, items=50, fields=100, text=1200, argument=200),
    _Limits(entries=100, items=10, fields=30, text=400, argument=200),
    _Limits(entries=100, items=3, fields=20, text=160, argument=80),
    _Limits(entries=3, items=3, fields=20, text=400, argument=200),
    _Limits(entries=3, items=3, fields=10, text=160, argument=80),
    _Limits(entries=1, items=1, fields=6, text=160, argument=80),
)


def fitted(fields: Json) -> Json:
    """The fields whole, or else with long values cut, or else with only the first entries of `plan` and `changes`."""
    if _fits(fields):
        return fields
    for limits in _TIGHTENING:
        if _fits(cut := {name: _field(name, value, limits) for name, value in fields.items()}):
            return cut
    return {
        name: [*map(_as_text, value)] if name in _ENTRIES and value else _as_text(value) for name, value in cut.items()
    }


def _fits(value: Any, room: int = _ROOM) -> bool:
    return not exceeds(value, room, room) and len(encode(value)) <= room


def _as_text(value: Any) -> Any:
    """For a value that is too large in every direction."""
    return value if _fits(value, _ROOM // 4) else _start(to_text(value), _ROOM // 8)


def _field(name: str, value: Any, limits: _Limits) -> Any:
    if name not in _ENTRIES or not value:
        return _pruned(value, limits)
    limits = limits._replace(text=limits.argument) if name == "plan" else limits
    return [_pruned(each, limits) for each in value[: limits.entries]]


def _pruned(value: Any, limits: _Limits, depth: int = _DEEPEST) -> Any:
    if isinstance(value, str):
        return _text(value, limits.text)
    if isinstance(value, list | dict) and value and depth < 0:
        return f"… {len(value):,} more"
    if isinstance(value, list):
        kept = [_pruned(each, limits, depth - 1) for each in value[: limits.items]]
        return kept if len(kept) == len(value) else [*kept, f"… {len(value) - len(kept):,} more"]
    if isinstance(value, dict):
        fields = {key: _pruned(value[key], limits, depth - 1) for key in islice(value, limits.fields)}
        return fields if len(fields) == len(value) else fields | {"…": f"{len(value) - len(fields):,} more"}
    return value


def _text(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    if (hunk := text.find("\n@@ ", 0, _ROOM)) < 0:
        return _start(text, limit // 2)
    added, removed = (text.count(f"\n{sign}", hunk) - text.count(f"\n{sign * 3} ", hunk) for sign in "+-")
    lines = text[:limit].rpartition("\n")[0]
    return f"{lines}\n… (in all, {added:,} lines added and {removed:,} removed)"


def _start(text: str, length: int) -> str:
    return f"{text[:length]}… ({len(text):,} characters)"
