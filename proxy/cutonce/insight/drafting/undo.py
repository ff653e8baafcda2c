"""Derives a write's undo from an earlier read, which gives the old values and can be made again as a guard."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Any

from cutonce.catalog.guess.wording import in_name
from cutonce.insight.drafting.code import Code, code, expression, joined, reference, template
from cutonce.insight.drafting.fitter import Fitter
from cutonce.insight.mining.steps import Loop, Source, Step
from cutonce.ledger.outlines import DATA, short_digest
from cutonce.onboarding.drafter import SETTING, doubt_about
from cutonce.policy.fields import Risk
from cutonce.policy.writer import selector
from cutonce.values.json_paths import Path, dig, leaves
from cutonce_adapters.base import Json


@dataclass
class Undo:
    read: Json
    guard: Code
    write: Json
    restored: Code

    def steps(self, names: Mapping[Source, str]) -> list[Any]:
        check = {"require": self.guard.text(names), "message": "This has changed since. Undoing would lose the change."}
        # Naming the write keeps the second read from being made while the undo is only planned.
        again = template(self.read, names) | {"id": "restored", "when": "sent != null"}
        last = {"require": self.restored.text(names), "message": "This did not come back as it was."}
        return [template(self.read, names), check, template(self.write, names), again, last]


def undo_of(step: Step, fitter: Fitter, name: str) -> Undo | None:
    """`name` is the tool's own."""
    verb = in_name(name)
    # No read shows what an earlier write to the same tool changed.
    if not (verb and verb.word in chain(*SETTING.values())) or any(done.tool == step.tool for done in fitter.done):
        return None
    return next(filter(None, (_shown_by(source, step, fitter.args) for source in fitter.visible(step.loops))), None)


def _shown_by(source: Source, step: Step, fitted: Mapping[Step, Json]) -> Undo | None:
    """Each argument must either name the thing that `source` shows or be one of its fields."""
    read, args = source, fitted[step]
    place: Path = ()
    while isinstance(read, Loop) and read.source:
        place, read = (*read.path, 0, *place), read.source
    if not isinstance(read, Step) or read.risk is not Risk.READ or any(not read.outline(key) for key in step.calls):
        return None
    asked = {key: read.calls[read.own(key)].args for key in step.calls}
    given = {key: call.args for key, call in step.calls.items()}
    if any(each.keys() < args.keys() for each in given.values()):
        return None  # It would put back a field that the write left alone.
    subject = {name for name in args if all(given[key].get(name) in asked[key].values() for key in given)}
    # An argument of the read's own, such as `head`, may have made it show only a part.
    complete = source is read and all(len(each) <= len(subject) for each in asked.values())
    for record in _records(source, step):
        fields = {key: dig(source.outline(key), record) for key in given}
        # A constant cannot identify a record, even if it always found the same value in place.
        ids = {
            name: field
            for name in args
            for field in next(iter(fields.values()))
            if isinstance(args[name], Code) and all(short_digest(given[k][name]) == fields[k].get(field) for k in given)
        }
        changed = [name for name in args if name not in {*ids, *subject}]
        # The read's own arguments name only the thing that it is about, and not what that thing mentions.
        identified = ids.keys() - subject or (
            (ids or subject) and complete and _is_whole(source.outline(next(iter(given))), record)
        )
        if not (changed and identified and all(_holds(each, name) for name in changed for each in fields.values())):
            continue
        if any(all(fields[k][name] in map(short_digest, asked[k].values()) for k in given) for name in changed):
            continue  # The read searched by the old value, so it will not find the thing again.
        if any(map(doubt_about, changed)):
            return None
        old = {name: reference(source, (*record, name)) for name in changed}
        # The old value passes too, as an `idempotent` undo may follow a write that never happened.
        same = {field: code(" == ", args[name]) for name, field in ids.items()}
        tests = same | {name: code(" in ", expression([args[name], old[name]])) for name in changed}
        return Undo(
            {"id": "current", "call": read.tool, "with": fitted[read]},
            _passes("current", (*place, *record), tests),
            {"id": "sent", "call": step.tool, "idempotent": True, "with": args | old},
            _passes("restored", (*place, *record), same | {name: code(" == ", old[name]) for name in changed}),
        )
    return None


def _passes(root: str, place: Path, tests: dict[str, Code]) -> Code:
    """Whether the record at `place` passes a test of each field. In a list, it may have moved."""
    for i, key in enumerate(place):
        if isinstance(key, int):
            return code(root, selector(place[:i]), ".exists(each, ", _passes("each", place[i + 1 :], tests), ")")
    return joined(" && ", [code(root, selector((*place, field)), test) for field, test in tests.items()])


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
