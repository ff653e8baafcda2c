"""Tells a flow from a coincidence.

With few distinct values, almost any call takes something that an earlier one gave. So links count only by what they
predict. Naming a supplied call outright takes some bits, given how common such calls are around it. Describing it
from its supplier takes others: whether one follows, how soon, with which values, for which item. The difference is
the evidence. Each further bit makes it about half as likely that calls in random order would do as well.
"""

import math
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from typing import Any

from cutonce.insight.history import Burst
from cutonce.insight.mining.calls import Call
from cutonce.insight.mining.links import Pair, Stretch, Supplied
from cutonce.values.json_paths import Path, dig, field_of

FEWEST_RUNS = 3
_ENOUGH_BITS = 7.5
_RUNS_TO_DOUBT = 20
_KEPT_BURSTS = 100


@dataclass
class Evidence:
    runs: int = 0
    """Calls that supplied at least one other."""
    echoes: int = 0
    """Of those, the ones that only gave back what they had been given."""
    outright: float = 0.0
    choices: Counter[tuple[str, Any]] = field(default_factory=Counter)
    """How often each question in the description had each answer."""
    bursts: deque[tuple[Burst, int]] = field(default_factory=lambda: deque(maxlen=_KEPT_BURSTS))
    """Where to look again, and how many runs are there."""

    def add(self, other: "Evidence") -> None:
        self.runs += other.runs
        self.echoes += other.echoes
        self.outright += other.outright
        self.choices.update(other.choices)
        self.bursts += other.bursts

    def bits(self, suppliers: int) -> float:
        """`suppliers` is the number of calls to the supplying tool."""
        if self.runs < FEWEST_RUNS:
            return 0.0
        answers = defaultdict(list, followed=[self.runs, suppliers - self.runs])
        for (question, _), count in self.choices.items():
            answers[question].append(count)
        return self.outright - sum(map(_description_bits, answers.values()))


class Survey:
    def __init__(self) -> None:
        self._calls: Counter[str] = Counter()
        self._throughout: dict[Pair, Evidence] = defaultdict(Evidence)
        self._in_places: dict[Pair, Evidence] = defaultdict(Evidence)
        """From stretches that convince by themselves. One agent's habit must not drown in the others' calls."""
        self._doubted: set[Pair] = set()
        """Their links have looked like chance. To save time, they are weighed only where they are frequent."""

    def add(self, stretch: Stretch) -> None:
        counts = {tool: calls.bit_count() for tool, calls in stretch.of_tool.items()}
        self._calls.update(counts)
        for pair, supplied in stretch.links().items():
            if pair in self._doubted and len(supplied) < max(FEWEST_RUNS, counts[pair[0]] / 4):
                continue
            evidence, so_far = _weigh(stretch, pair, supplied), self._throughout[pair]
            so_far.add(evidence)
            if so_far.runs >= _RUNS_TO_DOUBT and so_far.bits(self._calls[pair[0]]) < 0:
                self._doubted.add(pair)
            else:
                self._doubted.discard(pair)
            if evidence.bits(counts[pair[0]]) >= 4 * _ENOUGH_BITS:
                self._in_places[pair].add(evidence)

    def flows(self) -> dict[Pair, Evidence]:
        """They never form a circle: where a routine is repeated, its end only seems to supply its start."""
        tried = sum(evidence.runs >= FEWEST_RUNS for evidence in self._throughout.values())
        bits = {pair: evidence.bits(self._calls[pair[0]]) for pair, evidence in self._throughout.items()}
        needed = _ENOUGH_BITS + math.log2(tried or 1)
        found = self._in_places | {pair: each for pair, each in self._throughout.items() if bits[pair] >= needed}
        kept: dict[Pair, Evidence] = {}
        reach: dict[str, set[str]] = defaultdict(set)
        for pair in sorted(found, key=lambda pair: (2 * found[pair].echoes > found[pair].runs, -bits[pair], pair)):
            giver, taker = pair
            if giver not in reach[taker]:
                kept[pair] = found[pair]
                for reached in [reach[giver], *(each for each in reach.values() if giver in each)]:
                    reached |= {taker} | reach[taker]
        return kept


def _description_bits(counts: list[int]) -> float:
    """The entropy of some answers, and the price of stating how likely each is."""
    counts, total = [count for count in counts if count], sum(counts)
    return sum(count * math.log2(total / count) for count in counts) + (len(counts) - 1) * (0.5 + math.log2(total) / 2)


def _weigh(stretch: Stretch, pair: Pair, supplied: Supplied) -> Evidence:
    calls, taking = stretch.calls, stretch.taking
    takers = stretch.of_tool[pair[1]]
    both = takers | stretch.of_tool[pair[0]]
    evidence, total = Evidence(runs=len(supplied)), both.bit_count()
    choices: list[tuple[str, Any]] = []
    bursts: Counter[int] = Counter()
    for position, links in supplied.items():
        supplier = calls[position]
        own = {each.digest: i for i, each in enumerate(supplier.taken)}
        evidence.echoes += links[0][1].digest in own
        bursts[stretch.same_burst[position]] += 1
        blocks = {stretch.same_burst[position] & both, stretch.same_caller[position] & both} - {both}
        left: list[Path] | None = None
        for i, value, between in links:
            places = supplier.places[value.digest]
            if left is None:
                form, left = _items(supplier, places[0])
                choices.append(("where", form))
            else:
                choices.append(("more", True))
            if (skipped := next((n for n, place in enumerate(left) if place in places), None)) is None:
                choices.pop()  # It repeats an item, which the description does not cover.
                continue
            left = left[skipped + 1 :] + left[:skipped]
            alike, shared = takers & taking[value.digest], [value.argument]
            for each in calls[i].taken:
                if each.digest in own:
                    alike &= taking[each.digest]
                    shared.append(f"{each.argument} {own[each.digest]}")
            share = alike.bit_count() / total
            for block in blocks:  # What is rare overall may be common for this caller, or just now.
                share = max(share, ((alike & block).bit_count() - 1) / (block.bit_count() - 1))
            evidence.outright -= math.log2(share)
            choices += [("between", between), ("skipped", skipped), ("shared", tuple(shared))]
            if not left:
                break
        else:
            choices.append(("more", False))
    evidence.choices.update(choices)
    evidence.bursts += [(stretch.burst(members.bit_length() - 1), runs) for members, runs in bursts.items()]
    return evidence


def _items(supplier: Call, place: Path) -> tuple[Path, list[Path]]:
    """A place without its indexes, and the same place in every item of the lists that it lies in."""
    places: list[Path] = [()]
    for key in place:
        if isinstance(key, int):
            places = [(*each, i) for each in places for i in range(len(dig(supplier.outline, each) or ()))]
        else:
            places = [(*each, key) for each in places]
    return field_of(place), places
