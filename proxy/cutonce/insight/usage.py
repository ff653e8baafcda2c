"""How much each tool is used, how that goes, and what its definition costs."""

import itertools
from collections import Counter
from dataclasses import dataclass, field

from cutonce.calls.answers import REFUSALS, Status
from cutonce.catalog.snapshots import Listed, Snapshot
from cutonce.insight.history import History
from cutonce_adapters.base import Json

UNKNOWN_NAMES = "(unknown names)"


@dataclass
class ToolUsage:
    name: str
    listed: Listed | None = None
    calls: int = 0
    errors: int = 0
    refusals: int = 0
    result_bytes: int = 0
    durations: Counter[float] = field(default_factory=Counter)

    def milliseconds(self, share: float) -> float:
        """The time within which this share of the calls were answered."""
        ordered = sorted(self.durations)
        totals = itertools.accumulate(map(self.durations.__getitem__, ordered))
        reached = (seconds for seconds, total in zip(ordered, totals, strict=True) if total >= share * self.calls)
        return round(1000 * next(reached, 0.0), 2)

    def as_json(self) -> Json:
        return {
            "tool": self.name,
            "kind": self.listed and self.listed.kind,
            "calls": self.calls,
            "errors": self.errors,
            "refusals": self.refusals,
            "medianMs": self.milliseconds(0.5),
            "p95Ms": self.milliseconds(0.95),
            "resultBytes": self.result_bytes,
            "definitionBytes": self.listed.definition_bytes if self.listed else 0,
        }


@dataclass
class Usage:
    called: list[ToolUsage]
    """The busiest first."""
    never_called: dict[str, Listed]
    snapshots: list[Snapshot]
    """The latest of each proxy that had a call."""

    def as_json(self) -> Json:
        return {
            "calls": sum(tool.calls for tool in self.called),
            "tools": [tool.as_json() for tool in self.called],
            "neverCalled": [
                {"tool": name, "kind": listed.kind, "definitionBytes": listed.definition_bytes}
                for name, listed in self.never_called.items()
            ],
            "definitionBytes": {
                "before": sum(each.bytes_before for each in self.snapshots),
                "after": sum(each.bytes_after for each in self.snapshots),
            },
        }


async def measure(history: History) -> Usage:
    snapshots = await history.snapshots()
    ever_listed = {name for snapshot in snapshots.values() for name in snapshot.listed}
    tools: dict[str, ToolUsage] = {}
    met = set()
    async with history.tallies() as pages:
        async for page in pages:
            for catalog, name, status, error, seconds, calls, result_bytes in page:
                met.add(catalog)
                # An agent can make up any number of names.
                name = UNKNOWN_NAMES if name not in ever_listed and status == Status.INVALID else name
                tool = tools.get(name) or tools.setdefault(name, ToolUsage(name))
                tool.calls += calls
                tool.refusals += calls * (status in REFUSALS)
                tool.errors += calls * (error and status not in REFUSALS)
                tool.result_bytes += result_bytes
                tool.durations[float(seconds)] += calls
    current = _current([snapshot for key, snapshot in snapshots.items() if key in met])
    listed = {name: each for snapshot in reversed(current) for name, each in snapshot.listed.items()}
    for tool in tools.values():
        tool.listed = listed.get(tool.name)
    called = sorted(tools.values(), key=lambda tool: (-tool.calls, tool.name))
    return Usage(called, {name: each for name, each in listed.items() if name not in tools}, current)


def _current(newest_first: list[Snapshot]) -> list[Snapshot]:
    """Proxies may share a ledger. Two snapshots with much the same tools are one proxy at two times."""
    kept: list[tuple[Snapshot, set[str]]] = []
    for snapshot in newest_first:
        own = set(snapshot.definitions())
        if not any(2 * len(own & other) >= min(len(own), len(other)) for _, other in kept if other):
            kept.append((snapshot, own))
    return [snapshot for snapshot, _ in kept]
