"""Each column's means, and their difference by two-sided tests that assume nothing of a distribution."""

import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from cutonce.insight.compare.runs import PASSED, Runs

LEVEL = 0.05
_DEALS = 9_999
_FEWEST_DEALS = 499
_DRAWS = 5_000_000
"""Bounds the work on one column, by shuffling large samples fewer times."""
_TIE = 1e-9
"""Rounding must not make an outcome that is as extreme as the observed one look less so."""


@dataclass(frozen=True)
class Finding:
    a: float
    b: float
    p: float

    @property
    def change(self) -> float:
        return self.b - self.a

    def reading(self, columns: int) -> str:
        """The more `columns` are tested, the likelier it is that chance alone makes one stand out."""
        if self.p >= LEVEL:
            return "not distinguishable from noise"
        direction = "higher in B" if self.change > 0 else "lower in B"
        return (
            direction if self.p * columns < LEVEL else f"perhaps {direction}; could be chance among {columns} columns"
        )


def compare(a: Runs, b: Runs, seed: int) -> dict[str, Finding]:
    findings = {PASSED: Finding(fmean(a.passed), fmean(b.passed), fisher(a.passed, b.passed))}
    for column, values in sorted(a.numbers.items()):
        if others := b.numbers.get(column):
            findings[column] = Finding(fmean(values), fmean(others), permutation(values, others, seed))
    return findings


def fisher(a: Sequence[bool], b: Sequence[bool]) -> float:
    """Fisher's exact test: the chance of a split of the passes that is no likelier than this one."""
    passes = sum(a) + sum(b)
    splits = range(max(0, passes - len(b)), min(len(a), passes) + 1)
    logs = {k: _log_choose(len(a), k) + _log_choose(len(b), passes - k) for k in splits}
    top = max(logs.values())
    rare = math.fsum(math.exp(each - top) for each in logs.values() if each <= logs[sum(a)] + _TIE)
    return rare / math.fsum(math.exp(each - top) for each in logs.values())


def permutation(a: Sequence[float], b: Sequence[float], seed: int) -> float:
    """The chance that dealing the same values into two such groups puts their means as far apart.

    Every deal is tried where there are few. The order of the values, and of the groups, does not matter.
    """
    centre = math.fsum([*a, *b]) / (len(a) + len(b))
    pool = sorted(value - centre for value in (*a, *b))
    smaller = min(a, b, key=len)
    # Once centred, one group's sum is in proportion to the gap between the means.
    gap = (
        abs(math.fsum(value - centre for value in smaller)) - _TIE * max(map(abs, pool)) - len(pool) * math.ulp(centre)
    )
    if (ways := math.comb(len(pool), len(smaller))) <= 20 * _DEALS:
        return sum(abs(sum(deal)) >= gap for deal in itertools.combinations(pool, len(smaller))) / ways
    deal, deals = random.Random(seed).sample, max(_FEWEST_DEALS, min(_DEALS, _DRAWS // len(smaller)))
    # The observed deal counts as one, so that p is never 0.
    return (1 + sum(abs(sum(deal(pool, len(smaller)))) >= gap for _ in range(deals))) / (1 + deals)


def _log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
