"""Finds which calls supplied which. A set of calls is an integer with one bit for each, so a search is a few ANDs."""

import itertools
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any

from cutonce.catalog.snapshots import Snapshot
from cutonce.insight.history import Burst
from cutonce.insight.mining.calls import Call, Taken

PAUSE = 300.0
"""Seconds of silence that end a burst."""
_LONGEST = 1000
"""Calls that are looked at together. A longer burst is cut."""
_MAX_BETWEEN = 12
"""Other calls to the same two tools that may come between a supplier and the next call that it supplies."""

Advance = Callable[[int], object]
"""Called with the number of calls in each batch that has been read."""
Pair = tuple[str, str]
"""A tool that supplies, and one that is supplied."""
Supplied = dict[int, list[tuple[int, Taken, int]]]
"""By a supplier's position: each call that it supplied, the value, and how many of the pair's calls came between."""


class Stretch:
    """Consecutive bursts."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.calls = calls
        self.of_tool: dict[str, int] = defaultdict(int)
        self.taking: dict[str, int] = defaultdict(int)
        self._giving: dict[str, int] = defaultdict(int)
        for i, call in enumerate(calls):
            self.of_tool[call.tool] |= (bit := 1 << i)
            for each in call.taken:
                self.taking[each.digest] |= bit
        wanted = self.taking.keys()
        for i, call in enumerate(calls):
            for digest in wanted & call.given:
                self._giving[digest] |= 1 << i
        pairs = list(enumerate(itertools.pairwise(calls), 1))
        self.same_caller = _blocks([i for i, (a, b) in pairs if a.caller != b.caller], len(calls))
        self.same_burst = _blocks([i for i, (a, b) in pairs if _parted(a, b)], len(calls))

    def burst(self, position: int) -> Burst:
        members = self.same_burst[position]
        first, last = self.calls[(members & -members).bit_length() - 1], self.calls[members.bit_length() - 1]
        return Burst(first.caller, first.at, last.at)

    def links(self) -> dict[Pair, Supplied]:
        """A call has at most one supplier of each other tool: the latest, or one that shares its arguments."""
        found: dict[Pair, Supplied] = defaultdict(dict)
        calls, of_tool, taking, giving = self.calls, self.of_tool, self.taking, self._giving
        for i, call in enumerate(calls):
            values = [each for each in call.taken if each.digest in giving]
            if not values:
                continue
            if len(values) > 1:
                values.sort(key=lambda each: (not each.telling, taking[each.digest].bit_count()))
            before, own = (1 << i) - 1, of_tool[call.tool]
            candidates = self.same_burst[i] & before & ~own
            for value in values:
                while suppliers := giving[value.digest] & candidates:
                    tool = calls[suppliers.bit_length() - 1].tool
                    candidates &= ~of_tool[tool]
                    suppliers &= of_tool[tool]
                    for each in call.taken:
                        if each is not value and each.telling:
                            suppliers = suppliers & taking[each.digest] or suppliers
                    supplier = suppliers.bit_length() - 1
                    earlier = found[tool, call.tool].get(supplier)
                    last = earlier[-1][0] if earlier else supplier
                    between = (((own | of_tool[tool]) & before) >> last + 1).bit_count()
                    if between <= _MAX_BETWEEN:
                        found[tool, call.tool].setdefault(supplier, []).append((i, value, between))
        return {pair: supplied for pair, supplied in found.items() if supplied}


async def stretches(
    pages: AsyncIterator[Sequence[Any]], snapshots: Mapping[str, Snapshot], advance: Advance = int
) -> AsyncIterator[Stretch]:
    """Leaves out calls to intents and merges, as an intent cannot make them."""
    controls = {
        (key, listed.target): tuple(listed.controls)
        for key, snapshot in snapshots.items()
        for listed in snapshot.listed.values()
        if listed.target
    }
    held: list[Call] = []
    async for page in pages:
        held += [Call(row, own) for row in page if (own := controls.get(row[2:4])) is not None]
        while len(held) > _LONGEST:
            end = next((i for i in range(_LONGEST, 0, -1) if _parted(held[i - 1], held[i])), _LONGEST)
            yield Stretch(held[:end])
            del held[:end]
        advance(len(page))
    if held:
        yield Stretch(held)


def _parted(earlier: Call, later: Call) -> bool:
    return bool(earlier.caller != later.caller or later.at - earlier.at > PAUSE)


def _blocks(starts: list[int], length: int) -> list[int]:
    """For each position, the set of those in its block."""
    blocks = []
    for start, end in itertools.pairwise([0, *starts, length]):
        blocks += [(1 << end) - (1 << start)] * (end - start)
    return blocks
