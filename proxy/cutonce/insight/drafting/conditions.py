"""Finds why a step was made for some of a list's items and not for others."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from cutonce.insight.drafting.code import Code, code, expression, reference
from cutonce.insight.drafting.fitter import Fitter
from cutonce.insight.drafting.inputs import ABSENT, identified, seen_type
from cutonce.insight.mining.steps import Key, Source, Step, Unfit
from cutonce.ledger.outlines import DATA, short_digest
from cutonce.values.json_paths import Path, dig, field_of, last_name, leaves
from cutonce_adapters.base import Json

_WORTH_READING = 1 / 3
"""If the agent reads a smaller share of a list, reading all of it mostly adds text that it does not want."""

Claim = tuple[Callable[[Key], bool], Callable[[], list[Code]]]
"""Says whether the step is made for an item, and gives the conditions that say the same."""


class Chooser:
    def __init__(self, fitter: Fitter, step: Step, args: Json, vocabulary: dict[int, Any]) -> None:
        """`args` are the step's, fitted. `vocabulary` has values that a digest may turn out to stand for."""
        self._fitter = fitter
        self._step = step
        self._args = args
        self._vocabulary = vocabulary
        self.picked = False
        """Nothing in the items explains the choice, so the intent's caller has to name them."""

    def conditions(self, *, read_only: bool) -> list[Code]:
        """If the whole routine is `read_only`, it does no harm to read an item that the agent passed over."""
        fitter, step = self._fitter, self._step
        if not step.loops or step.loops[-1].source is None:
            chances = step.supplier.calls if step.supplier and step.loops == step.supplier.loops else ()
            if not fitter.holds(chances, step.calls.__contains__, mostly=True):
                raise Unfit
            return []
        if maps := fitter.inputs.maps.get(step):
            self.picked = True
            return [code(key, " in ", keyed) for key, keyed in maps]
        keys = [key for run in sorted(fitter.runs) for key in step.loops[-1].keys(run) if self._was_possible(key)]
        claims: list[Claim] = [(lambda key: True, list), *self._unless_so_already(), *self._by_field(keys)]
        for mostly in (False, True):
            for claim, conditions in claims:
                if fitter.holds(keys, lambda key: claim(key) == (key in step.calls), mostly=mostly):  # noqa: B023
                    return conditions()
            if read_only and (read := sum(key in step.calls for key in keys)) >= _WORTH_READING * len(keys):
                fitter.notes.append(
                    f"The agent called `{step.tool}` for {read} of {len(keys)} items. The draft reads them all."
                )
                return []
        return self._named()

    def _was_possible(self, key: Key) -> bool:
        return self._step.supplier is None or self._step.supplier.outline(key) is not None

    def _fields(self) -> Iterator[tuple[Source, Path]]:
        """Those of the item, and of what has been read about it."""
        first = next(iter(self._step.calls))
        for source in self._fitter.visible(self._step.loops):
            for path, _ in leaves(source.outline(first)) if source.loops == self._step.loops else ():
                if path == field_of(path) and (not isinstance(source, Step) or path[:1] == (DATA,)):
                    yield source, path

    def _unless_so_already(self) -> Iterator[Claim]:
        """An item is left alone if it has the value that the others are given."""
        calls = self._step.calls
        for name, value in self._args.items():
            given = {(key[0], short_digest(call.args.get(name))) for key, call in calls.items()}
            if len(by_run := dict(given)) < len(given):
                continue
            for source, path in self._fields():
                differs = functools.partial(_differs, source, path, by_run)
                yield differs, functools.partial(_compared, reference(source, path), "!=", value)

    def _by_field(self, keys: list[Key]) -> Iterator[Claim]:
        """The items that were taken, or those that were left, all have one value in some field."""
        for source, path in self._fields():
            for operator, taken in (("==", True), ("!=", False)):
                digests = [dig(source.outline(key), path) for key in keys if (key in self._step.calls) == taken]
                if not digests or (digest := max(digests[:50], key=digests.count)) is None:
                    continue
                # To set one item apart, any of its fields would do.
                if isinstance(digest, int) and digests.count(digest) >= len(self._fitter.runs) / 2:
                    differs = functools.partial(_differs, source, path, dict.fromkeys(self._fitter.runs, digest))
                    claim = (lambda key, differs=differs: not differs(key)) if taken else differs
                    yield claim, functools.partial(self._against, reference(source, path), operator, path, digest)

    def _against(self, field: Code, operator: str, path: Path, digest: int) -> list[Code]:
        if (value := self._vocabulary.get(digest, ABSENT)) is not ABSENT:
            return _compared(field, operator, value)
        name = last_name(path, "value")
        meaning = f"{'Take only' if operator == '==' else 'Leave out'} the items whose {name} is this."
        # Under its bare name, it would look like the value to write.
        wish = ("only" if operator == "==" else "except") + name[0].upper() + name[1:]
        asked = self._fitter.inputs.add(wish, {"type": ["string", "number"], "description": meaning}, {})
        self._fitter.notes.append(
            f"The log has only a digest of `{asked}`, so it is an input. If it never varies, write its value in."
        )
        return _compared(field, operator, code(f"args.{asked}"))

    def _named(self) -> list[Code]:
        step = self._step
        if len(step.loops) > 1:
            raise Unfit
        what, identifier, names = identified(step)
        by_run: dict[int, list[Any]] = {}
        for key, name in names.items():
            by_run.setdefault(key[0], []).append(name)
        schema = {"type": "array", "items": seen_type(names.values()), "description": f"The {what} of each to take."}
        self.picked = True
        return [code(identifier, " in args.", self._fitter.inputs.add(f"{what}List", schema, by_run))]


def _differs(source: Source, path: Path, by_run: dict[int, int], key: Key) -> bool:
    return bool(dig(source.outline(key), path) != by_run.get(key[0]))


def _compared(field: Code, operator: str, value: Any) -> list[Code]:
    return [code(field, f" {operator} ", expression(value))]
