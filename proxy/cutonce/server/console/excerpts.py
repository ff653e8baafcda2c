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
from cutonce_adapters.base import Json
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
        shown = sorted(keys[:_MOST_FIELDS], key=lambda key: ("\\n" in texts[key][:1000], list(record.args).index(key)))
        return Excerpt(
            [siblings[record.tool, place].shorten(each) for place, each in enumerate(subject)],
            len(record.subject or ()) - len(subject),
            {key: siblings[record.tool, key].shorten(texts[key]) for key in shown},
            len(texts) - len(shown),
        )

    return {each[0].id: excerpt(*each) for each in described}


def of_fields(fields: Json) -> Excerpt:
    """For values that have no others to be told from."""
    texts = {key: _text(value) for key, value in itertools.islice(fields.items(), _MOST_FIELDS)}
    return Excerpt([], 0, {key: Siblings([]).shorten(text) for key, text in texts.items()}, len(fields) - len(texts))


def _texts(record: PlanRecord) -> dict[str, str]:
    """Leaves out what the subject says already."""
    said = (record.subject or [])[:_MOST_SUBJECTS]
    return {key: _text(value) for key, value in record.args.items() if value not in said}


def _text(value: Any) -> str:
    return display.scalar(value) if isinstance(value, str) and len(value) <= 1000 else to_text([value])[1:-1]
