"""Finds where each argument of a step comes from: a result, an earlier argument, a constant or an input."""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from cutonce.insight.drafting.code import Code, code, expression, joined, reference, sources
from cutonce.insight.drafting.inputs import ABSENT, Inputs, Values
from cutonce.insight.mining.flows import FEWEST_RUNS
from cutonce.insight.mining.steps import Key, Loop, Source, Step, Unfit
from cutonce.ledger.outlines import IDS, short_digest
from cutonce.policy.writer import selector
from cutonce.values.json_paths import Path, dig, field_of, last_name, leaves
from cutonce.values.masking import MASKED
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_LONGEST_CONSTANT = 200
_SHORTEST_PIECE = 3
_MAX_CUTS = 12
_BY_POSITION = "An id is picked by position from the prose of `{}`. Check that no title can pass for it."


@dataclass
class Known:
    """An argument that has been accounted for, and that others may repeat."""

    code: Code
    loops: tuple[Loop, ...]
    values: Values
    step: Step

    def at(self, key: Key) -> Any:
        return self.values.get(key[: len(self.loops) + 1], ABSENT)


class Fitter:
    """Takes the steps of one routine in order."""

    def __init__(self, runs: int, inputs: Inputs) -> None:
        self.runs = set(range(runs))
        """Those that agree with all that has been found so far."""
        self.inputs = inputs
        self.known: list[Known] = []
        self.done: list[Step] = []
        self.args: dict[Step, Json] = {}
        self.drawn_on: set[Source] = set()
        """Steps whose results or arguments a later step takes."""
        self.notes: list[str] = []
        """What the draft's reader should check."""
        self._fewest = max(FEWEST_RUNS, runs / 2)

    def arguments(self, step: Step) -> Json:
        self._step = step
        given = {key: call.args for key, call in step.calls.items() if key[0] in self.runs}
        names = dict.fromkeys(name for args in given.values() for name in args)
        fitted = self.args[step] = {
            name: self._fit({key: args.get(name, ABSENT) for key, args in given.items()}, (name,), step.loops)
            for name in names
        }
        self.drawn_on.update(sources(fitted), (loop.source for loop in step.loops if loop.source))
        return fitted

    def holds(self, keys: Iterable[Key], claim: Callable[[Key], bool], *, mostly: bool = False) -> bool:
        """With `mostly`, up to a third of the runs may disagree, and those are set aside."""
        allowed = min(len(self.runs) // 3, len(self.runs) - self._fewest) if mostly else 0
        against: set[int] = set()
        for key in keys:
            if key[0] in self.runs and key[0] not in against and not claim(key):
                against.add(key[0])
                if len(against) > allowed:
                    return False
        self.runs -= against
        return True

    def visible(self, loops: tuple[Loop, ...]) -> list[Source]:
        """The nearest first. The results of an inner loop are not kept by item, so nothing can use them."""
        steps = [step for step in reversed(self.done) if step.is_seen_in(loops) and len(step.loops) < 2]
        return sorted([*(loop for loop in loops if loop.source), *steps], key=lambda source: -len(source.loops))

    def _fit(self, values: Values, path: Path, loops: tuple[Loop, ...]) -> Any:
        values = {key: value for key, value in values.items() if key[0] in self.runs}
        first = next(iter(values.values()))
        if all(value is not ABSENT and to_text([value]) == to_text([first]) for value in values.values()):
            if isinstance(first, str) and (found := self._from_result(values, loops, indexed=False)):
                return found
            if MASKED not in (text := to_text(first)) and len(text) <= _LONGEST_CONSTANT:
                return first
        found = (
            self._repeated(values, loops)
            or self._from_result(values, loops)
            or self._in_parts(values, path, loops)
            or self._composed(values, path, loops)
            or self._repeated(values, loops, mostly=True)
            or self._asked_for(values, path, loops)
        )
        self.known.append(Known(expression(found), loops, values, self._step))
        return found

    def _repeated(self, values: Values, loops: tuple[Loop, ...], *, mostly: bool = False) -> Code | None:
        if any(value is ABSENT or MASKED in to_text(value) for value in values.values()):
            return None
        for known in self._known_in(loops):
            if self.holds(values, lambda key: known.at(key) == values[key], mostly=mostly):  # noqa: B023
                self.drawn_on.update({known.step} - {self._step})
                return known.code
        return None

    def _known_in(self, loops: tuple[Loop, ...]) -> list[Known]:
        return [known for known in self.known if loops[: len(known.loops)] == known.loops]

    def _from_result(self, values: Values, loops: tuple[Loop, ...], *, indexed: bool = True) -> Code | None:
        if not all(type(value) in (str, int, float, bool) for value in values.values()):
            return None
        digests = {key: short_digest(value) for key, value in values.items()}
        first = next(iter(digests))
        for source in self.visible(loops):
            if not indexed and source.loops:
                continue
            paths = [path for path, digest in leaves(source.outline(first)) if digest == digests[first]]
            # A sentence may quote a title, with any number of digits in it, before it gives the id.
            for path in [*paths, (IDS, -1)]:
                if (indexed or path == field_of(path)) and all(
                    dig(source.outline(key), path) == each for key, each in digests.items()
                ):
                    if isinstance(source, Step) and path[0] == IDS:
                        self.notes.append(_BY_POSITION.format(source.tool))
                    return reference(source, path)
        return None

    def _in_parts(self, values: Values, path: Path, loops: tuple[Loop, ...]) -> Any:
        first = next(iter(values.values()))
        if isinstance(first, dict) and all(isinstance(v, dict) and v.keys() == first.keys() for v in values.values()):
            return {name: self._fit(_part(values, name), (*path, name), loops) for name in first}
        if not all(isinstance(value, list) for value in values.values()):
            return None
        if all(len(value) == 1 for value in values.values()):
            return [self._fit(_part(values, 0), (*path, 0), loops)]
        return self._mapped(values, path, loops)

    def _mapped(self, values: Values, path: Path, loops: tuple[Loop, ...]) -> Code | None:
        """A list with an entry for each item of a result's list."""
        entries = {(*key, i): entry for key, value in values.items() for i, entry in enumerate(value)}
        if all(len(value) < 2 for value in values.values()):
            return None
        for source in self.visible(loops):
            for at in _lists(source.outline(next(iter(entries)))):
                loop = Loop(loops, source, at, name=f"entry{len(loops) or ''}")
                if all(len(loop.items(key)) == len(value) for key, value in values.items()) and all(
                    {short_digest(leaf) for _, leaf in leaves(entry)} & {d for _, d in leaves(loop.outline(key))}
                    for key, entry in entries.items()
                ):
                    body = expression(self._fit(entries, (*path, 0), loop.loops))
                    mapped = [] if body == code(loop) else [code(".map(", loop, ", ", body, ")")]
                    return code(reference(source, at), *mapped)
        return None

    def _composed(self, values: Values, path: Path, loops: tuple[Loop, ...]) -> Code | None:
        """Text that holds a value from elsewhere, as a path holds a file's name."""
        if not all(isinstance(value, str) and MASKED not in value for value in values.values()):
            return None
        for piece, texts in self._pieces(values, loops):
            parts = {key: value.rpartition(texts[key]) for key, value in values.items()}
            before, after = _part(parts, 0), _part(parts, 2)
            # What is left may vary from run to run only where the piece varies within one.
            rest = {key: part[::2] for key, part in parts.items()}
            if not _varies_within_runs(rest) and (len(set(rest.values())) == 1 or _varies_within_runs(texts)):
                name = last_name(path, "")
                slash = "/" if all(text.endswith("/") for text in before.values()) else ""
                before = {key: text.removesuffix(slash) for key, text in before.items()}
                head = self._fit(before, (name + ("Folder" if slash else "Prefix"),), loops)
                tail = self._fit(after, (f"{name}Suffix",), loops)
                heads = [head + slash] if isinstance(head, str) else [head, slash]
                return joined(" + ", [expression(each) for each in (*heads, piece, tail) if each != ""])
        return None

    def _pieces(self, values: Values, loops: tuple[Loop, ...]) -> Iterator[tuple[Code, Values]]:
        def inside(texts: Values) -> bool:
            return len(set(map(str, texts.values()))) > 1 and all(
                isinstance(text, str) and len(text) >= _SHORTEST_PIECE and text in values[key]
                for key, text in texts.items()
            )

        known = [(each.code, {key: each.at(key) for key in values}) for each in self._known_in(loops)]
        yield from sorted((pair for pair in known if inside(pair[1])), key=lambda pair: -len(str(pair[1])))[:1]
        for texts in _cuts(values):
            if all(texts.values()) and texts != values and (found := self._from_result(texts, loops)):
                is_number = all(text.isdigit() for text in texts.values())
                yield code("string(", found, ")") if is_number else found, texts

    def _asked_for(self, values: Values, path: Path, loops: tuple[Loop, ...]) -> Code:
        by_run = {key[:1]: value for key, value in values.items()}
        mostly = bool(loops and loops[0].source)
        if self.holds(values, lambda key: values[key] == by_run[key[:1]], mostly=mostly):
            found = self.inputs.single(self._step, path, by_run)
            # A later step may take one part of it.
            for below, _ in leaves(next(iter(by_run.values()))):
                if below and None not in (parts := {key: dig(each, below) for key, each in by_run.items()}).values():
                    self.known.append(Known(code(found, selector(below)), (), parts, self._step))
            self.known.append(Known(found, (), by_run, self._step))
            return found
        if loops != self._step.loops or len(loops) > 1:
            raise Unfit
        return self.inputs.per_item(self._step, path, values)


def _part(values: Values, name: str | int) -> Values:
    return {key: value[name] for key, value in values.items()}


def _cuts(values: Values) -> Iterator[Values]:
    """Parts of texts that a result may have given: a path's two halves, or what lies between words that all share."""
    for side in (2, 0):
        yield {key: text.rpartition("/")[side] for key, text in values.items()}
    both_ways = ([text[::way][:_LONGEST_CONSTANT] for text in values.values()] for way in (1, -1))
    head, tail = map(commonprefix, both_ways)
    starts, ends = ([0, *(gap.end() for gap in re.finditer(r"[\W_]", each))][:_MAX_CUTS] for each in (head, tail))
    for start, end in itertools.product(starts, ends):
        yield {key: text[start : len(text) - end] for key, text in values.items()}


def _varies_within_runs(values: Values) -> bool:
    return len({(key[0], value) for key, value in values.items()}) > len({key[0] for key in values})


def _lists(outline: Any, path: Path = ()) -> Iterator[Path]:
    if isinstance(outline, list):
        yield path
    for name, each in outline.items() if isinstance(outline, dict) else ():
        yield from _lists(each, (*path, name))
