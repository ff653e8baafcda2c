"""A change is one thing's state before and after a write. It is plain data, stored and shown as it is."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, TypedDict

from cutonce.values.masking import MASKED, Mask, redacted
from cutonce_adapters.base import Json

UNKNOWN = "(known after apply)"
"""Stands for a value that a write will produce. In a scope, compare with `is`: data may hold the same text."""
NO_KEY = "(no key)"
"""Ends the name of a thing that nothing tells from others of its kind."""
_ABSENT = object()


class Change(TypedDict):
    resource: str
    """A kind of thing, a slash, and what names one of that kind, as in `customer/7`."""
    action: Literal["create", "update", "delete"]
    before: Json | None
    after: Json | None


def between(resource: str, before: Json | None, after: Json | None) -> list[Change]:
    """The change from one state to another, if they differ. None is the state of a thing that does not exist."""
    if before is None or after is None:
        action: Literal["create", "delete"] = "create" if before is None else "delete"
        return [] if before is after else [Change(resource=resource, action=action, before=before, after=after)]
    old, new = _differing_part(before, after), _differing_part(after, before)
    return [Change(resource=resource, action="update", before=old, after=new)] if old or new else []


def _differing_part(one: Json, other: Json) -> Json:
    return {
        name: _differing_part(each, theirs) if isinstance(each, dict) and isinstance(theirs, dict) else each
        for name, each in one.items()
        for theirs in [other.get(name, _ABSENT)]
        if each == UNKNOWN or not agrees(each, theirs, ())
    }


def inverse(change: Change) -> Change:
    action: Any = {"create": "delete", "delete": "create"}.get(change["action"], "update")
    return Change(resource=change["resource"], action=action, before=change["after"], after=change["before"])


def joined(parts: Iterable[Sequence[Change] | None]) -> list[Change] | None:
    """The changes of several writes. None if none of them is known."""
    known = [part for part in parts if part is not None]
    return [change for part in known for change in part] if known else None


def counts(changes: Iterable[Change] | None, impact: Any = None) -> dict[str, dict[str, int]] | None:
    """By kind of thing, then by action. Changes that could only be counted are in the plan's `impact`."""
    found: dict[str, dict[str, int]] = {}
    for change in changes or ():
        actions = found.setdefault(_kind(change), {})
        actions[change["action"]] = actions.get(change["action"], 0) + 1
    return found or (impact.get("changeCounts") if isinstance(impact, dict) else None)


def masked(changes: Sequence[Change] | None, mask: Mask, redact: Sequence[str] = ()) -> list[Change] | None:
    """`redact` names fields. What a secret replaces is masked too, as that is likely to be the old secret."""

    def one(change: Change) -> Change:
        before, after = (side and mask(redacted(side, redact)) for side in (change["before"], change["after"]))
        if before and after:
            before = {name: MASKED if after.get(name) == MASKED else each for name, each in before.items()}
        return Change(resource=mask(change["resource"]), action=change["action"], before=before, after=after)

    return None if changes is None else list(map(one, changes))


def difference(earlier: Sequence[Change] | None, later: Sequence[Change] | None) -> str | None:
    """Names the first way in which a later working-out breaks with what an earlier one knew. It quotes no value."""
    if earlier is None:
        return None
    if later is None:
        return "What would change is no longer known."
    waiting: dict[str, deque[Change]] = defaultdict(deque)
    for change in earlier:
        waiting[_kind(change) if UNKNOWN in change["resource"] else change["resource"]].append(change)
    for change in later:
        if not (queue := waiting[change["resource"]] or waiting[_kind(change)]):
            return f"`{change['resource']}` was not among the changes."
        if (shown := queue.popleft())["action"] != change["action"]:
            return f"The action on `{change['resource']}` is `{change['action']}`, and was `{shown['action']}`."
        if fields := ", ".join(f"`{name}`" for name in _differing(shown, change)):
            return f"`{change['resource']}` differs in {fields}."
    for shown in (each for queue in waiting.values() for each in queue):
        if shown["action"] != "update" or any(_differing(shown, shown | {"before": {}, "after": {}})):
            return f"`{shown['resource']}` is no longer among the changes."
    return None


def _differing(earlier: Change, later: Change) -> Iterator[str]:
    sides = [(earlier["before"] or {}, later["before"] or {}), (earlier["after"] or {}, later["after"] or {})]
    for name in dict.fromkeys(name for pair in sides for side in pair for name in side):
        pairs = [(old.get(name, _ABSENT), new.get(name, _ABSENT)) for old, new in sides]
        # A field with an unknown side may turn out not to change, and an update then leaves it out.
        dropped = all(new is _ABSENT for _, new in pairs) and any(old == UNKNOWN for old, _ in pairs)
        if not (dropped or all(agrees(*pair) for pair in pairs)):
            yield name


def agrees(earlier: Any, later: Any, wild: Sequence[str] = (UNKNOWN,)) -> bool:
    """Equality as JSON has it, where `true` is not 1. A `wild` value in `earlier` agrees with anything."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return all(agrees(earlier.get(key, _ABSENT), later.get(key, _ABSENT), wild) for key in earlier | later)
    if isinstance(earlier, list) and isinstance(later, list):
        return len(earlier) == len(later) and all(agrees(*pair, wild) for pair in zip(earlier, later, strict=True))
    return earlier in wild or (earlier == later and isinstance(earlier, bool) == isinstance(later, bool))


def _kind(change: Change) -> str:
    return change["resource"].partition("/")[0]
