"""Shortens the values in a list of plans, and keeps whatever tells one from the others."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

from cutonce.approvals import display
from cutonce.ledger.records import PlanRecord
from cutonce.policy.functions import shared_start
from cutonce.policy.model import CLIENT
from cutonce.values.json_paths import last_name, leaves
from cutonce_adapters.wire import to_text

_WHOLE = 140
"""A value up to this long is not cut."""
_ENDS, _AROUND = 40, 24
_MOST_FORKS = 4
_MOST_FIELDS = 4
_MOST_SUBJECTS = 3
_WORD_START, _WORD_END = re.compile(r"[\w-]{0,24}\Z"), re.compile(r"[\w-]{1,24}|.?", re.DOTALL)


class Piece(NamedTuple):
    text: str
    differs: bool = False


class Excerpt(NamedTuple):
    subject: list[list[Piece]]
    more_subjects: int
    fields: dict[str, list[Piece]]
    more_fields: int


class Siblings:
    """The texts that one field has in the plans of one tool."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._texts = sorted(set(texts))
        self._shared = [shared_start(one, other) for one, other in itertools.pairwise(self._texts)]

    @property
    def vary(self) -> bool:
        return bool(self._shared)

    def shorten(self, text: str) -> list[Piece]:
        forks = self._forks(text)[-_MOST_FORKS:]
        kept = set(range(len(text))) if len(text) <= _WHOLE else {*range(_ENDS), *range(len(text) - _ENDS, len(text))}
        stressed: set[int] = set()
        for fork in forks:
            kept.update(range(max(fork - _AROUND, 0), min(fork + _AROUND, len(text))))
            start, end = _WORD_START.search(text, max(fork - _AROUND, 0), fork), _WORD_END.match(text, fork)
            # Texts that differ from their first word need no help.
            if start and end and start.start() > 1:
                stressed.update(range(start.start(), end.end()))
        pieces, reached = [], 0
        runs = itertools.groupby(enumerate(sorted(kept)), lambda each: (each[1] - each[0], each[1] in stressed))
        for (_, differs), run in runs:
            places = [place for _, place in run]
            if places[0] > reached:
                pieces.append(Piece(" … " if places[0] - reached > 3 else text[reached : places[0]]))
            pieces.append(Piece(text[places[0] : (reached := places[-1] + 1)], differs))
        return pieces

    def _forks(self, text: str) -> list[int]:
        """Each place at which another text first differs from this one."""
        at = bisect.bisect_left(self._texts, text)
        sides = reversed(self._shared[:at]), iter(self._shared[at:])
        return sorted({length for side in sides for length in itertools.accumulate(side, min)})


def excerpts(records: Iterable[PlanRecord]) -> dict[str, Excerpt]:
    """By plan id."""
    described = [(each, (each.subject or [])[:_MOST_SUBJECTS], _texts(each)) for each in records]
    found: defaultdict[tuple[str, object], list[str]] = defaultdict(list)
    for record, subject, texts in described:
        for key, text in (*enumerate(subject), *texts.items()):
            found[record.tool, key].append(text)
    siblings = {key: Siblings(texts) for key, texts in found.items()}

    def excerpt(record: PlanRecord, subject: list[str], texts: dict[str, str]) -> Excerpt:
        keys = sorted(texts, key=lambda key: (not siblings[record.tool, key].vary, len(texts[key]) > _WHOLE))
        shown = sorted(keys[:_MOST_FIELDS], key=lambda key: ("\\n" in texts[key][:1000], list(texts).index(key)))
        return Excerpt(
            [siblings[record.tool, place].shorten(each) for place, each in enumerate(subject)],
            len(record.subject or ()) - len(subject),
            {key: siblings[record.tool, key].shorten(texts[key]) for key in shown},
            len(texts) - len(shown),
        )

    return {each[0].id: excerpt(*each) for each in described}


def of_impact(record: PlanRecord) -> Excerpt:
    """Its first short values, such as a count of rows or the element that a click would hit. A diff is left out."""
    named = [
        (name, value)
        for path, value in leaves(record.impact)
        if (name := last_name(path, "")) and "\n" not in str(value)
    ]
    shown: dict[str, list[Piece]] = {}
    for name, value in named[:_MOST_FIELDS]:
        shown.setdefault(name, Siblings([]).shorten(_text(value)))
    return Excerpt([], 0, shown, len(named) - len(shown))


def _texts(record: PlanRecord) -> dict[str, str]:
    """Leaves out what the subject says already, and a coding agent's project where that is its folder."""
    said, args = (record.subject or [])[:_MOST_SUBJECTS], display.arguments(record.args, *record.calls)
    same = ["project"] if CLIENT in record.backend_ids and args.get("project") == args.get("cwd") else []
    same += [key for key in args if key.endswith("path") and any(str(args[key]).endswith(f"/{it}") for it in said)]
    return {key: _text(value) for key, value in args.items() if value not in said and key not in same}


def _text(value: Any) -> str:
    return display.scalar(value) if isinstance(value, str) and len(value) <= 1000 else to_text([value])[1:-1]
