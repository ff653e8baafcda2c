"""Each column's means, and what can honestly be said of their difference."""

from dataclasses import dataclass
from statistics import fmean

from cutonce.insight.compare.runs import PASSED, Runs
from cutonce.insight.compare.significance import fisher, permutation

LEVEL = 0.05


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
