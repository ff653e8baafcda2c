"""Derives a write's undo, where the calls leave no doubt about it."""

from collections.abc import Iterator
from typing import Any

from cutonce.catalog.guess.verbs import words
from cutonce.catalog.guess.wording import in_name
from cutonce.insight.drafting.code import Code, code, reference, selector
from cutonce.insight.drafting.fitter import Fitter
from cutonce.insight.mining.steps import Loop, Source, Step
from cutonce.json_paths import Path, dig, leaves
from cutonce.ledger.outlines import DATA, short_digest
from cutonce.policy.fields import Risk
from cutonce_adapters.base import Json

# Calling any other tool again with the old value could add to what it did: think of `adjust_stock(quantity)`.
_SETTING = frozenset("set update put write patch change modify rename configure save".split())
_ORIGINS = frozenset("source src from old".split())
_DESTINATIONS = frozenset("destination dest dst to new target".split())
_EARLIER = frozenset("previous old prior before".split())


def undo_of(step: Step, args: Json, fitter: Fitter, name: str) -> Json | None:
    """`args` are the step's, fitted, and `name` is its tool's own."""
    verb = in_name(name)
    if verb and verb.word in ("move", "rename") and (back := _moved_back(args)):
        return {"call": step.tool, "with": back}
    if verb is None or verb.word not in _SETTING:
        return None
    for source in fitter.visible(step.loops):
        # This read would not show what an earlier write to the same tool changed.
        if not any(done.tool == step.tool for done in fitter.done) and (old := _shown_by(source, step, args)):
            return {"call": step.tool, "idempotent": True, "with": args | old}
    if old := _reported(step, args):
        return {"call": step.tool, "with": args | old}
    return None


def _moved_back(args: Json) -> Json | None:
    origins = [name for name in args if _ORIGINS.intersection(words(name))]
    destinations = [name for name in args if _DESTINATIONS.intersection(words(name))]
    if len(args) != 2 or len(origins) != 1 or len(destinations) != 1 or origins == destinations:
        return None
    return {origins[0]: args[destinations[0]], destinations[0]: args[origins[0]]}


def _shown_by(source: Source, step: Step, args: Json) -> Json | None:
    """The old values, if each argument either names the thing that `source` shows or is one of its fields."""
    read = source
    while isinstance(read, Loop) and read.source:
        read = read.source
    if not isinstance(read, Step) or read.risk is not Risk.READ or any(not read.outline(key) for key in step.calls):
        return None
    asked = {key: read.calls[read.own(key)].args for key in step.calls}
    given = {key: call.args for key, call in step.calls.items()}
    subject = {name for name in args if all(given[key].get(name) in asked[key].values() for key in given)}
    # An argument of the read's own, such as `head`, may have made it show only a part.
    complete = source is read and all(len(each) <= len(subject) for each in asked.values())
    # A constant cannot identify a record, even if it always found the same value in place.
    varying = [name for name in args if isinstance(args[name], Code)]
    for record in _records(source, step):
        fields = {key: dig(source.outline(key), record) for key in given}
        naming = {
            name for name in varying if all(short_digest(given[k].get(name)) in fields[k].values() for k in given)
        } | subject
        changed = [name for name in args if name not in naming]
        # The read's own arguments name only the thing that it is about, and not what that thing mentions.
        identified = naming > subject or (complete and _is_whole(source.outline(next(iter(given))), record))
        if (
            naming
            and changed
            and identified
            and all(_holds(each, name) for name in changed for each in fields.values())
        ):
            return {name: reference(source, (*record, name)) for name in changed}
    return None


def _holds(record: Json, field: str) -> bool:
    """A null cannot be put back: where the tool forbids it, the argument is left out and nothing changes."""
    return field in record and record[field] != short_digest(None)


def _records(source: Source, step: Step) -> Iterator[Path]:
    """The places of objects that may describe the thing, the outermost first."""
    paths = [path for path, _ in leaves(source.outline(next(iter(step.calls))))]
    places = dict.fromkeys(path[:-1] for path in paths if not isinstance(source, Step) or path[:1] == (DATA,))
    for place in sorted(places, key=len):
        if all(isinstance(dig(source.outline(key), place), dict) for key in step.calls):
            yield place


def _is_whole(outline: Json, record: Path) -> bool:
    """The record is the result's data, or all that it wraps."""
    return all(isinstance(record[n], str) and len(dig(outline, record[:n])) == 1 for n in range(1, len(record)))


def _reported(step: Step, args: Json) -> Json | None:
    """The old value, from a result such as `{"network": "a", "floor": 2, "previous": 1.5}`."""
    results: list[Any] = [dig(call.outline, (DATA,)) for call in step.calls.values()]
    if not all(isinstance(result, dict) for result in results):
        return None
    old: Json = {}
    for field in results[0]:
        said = words(field)
        if _EARLIER.intersection(said) and all(_holds(result, field) for result in results):
            # A bare `previous` belongs to the argument that the tool is named after.
            about = [word for word in said if word not in _EARLIER] or words(step.tool)[-1:]
            old |= {name: code("result.data", selector((field,))) for name in args if words(name) == about}
    rest_names_it = all(
        isinstance(call.args.get(name), str) for call in step.calls.values() for name in args - old.keys()
    )
    return old if len(old) == 1 and rest_names_it else None
