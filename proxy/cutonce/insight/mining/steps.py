"""The runs of one routine, side by side."""

from dataclasses import dataclass, field
from typing import Any

from cutonce.insight.mining.calls import Call
from cutonce.policy.fields import Risk
from cutonce.values.json_paths import Path, dig

Key = tuple[int, ...]
"""A run's number, then the index of the item in each loop."""


class Unfit(Exception):
    """No intent does what these runs did."""


@dataclass(eq=False)
class Source:
    """Something that later arguments can come from."""

    loops: "tuple[Loop, ...]"
    """Those that it lies in, the outermost first."""
    name: str = field(default="", kw_only=True)

    def outline(self, key: Key) -> Any:
        raise NotImplementedError

    def own(self, key: Key) -> Key:
        return key[: len(self.loops) + 1]

    def is_seen_in(self, loops: "tuple[Loop, ...]") -> bool:
        return loops[: len(self.loops)] == self.loops


@dataclass(eq=False)
class Loop(Source):
    """An item of a list in a result. With no `source`, the list is an input."""

    source: Source | None
    path: Path

    def __post_init__(self) -> None:
        self.loops = (*self.loops, self)

    def items(self, key: Key) -> list[Any]:
        found = dig(self.source.outline(key), self.path) if self.source else None
        return found if isinstance(found, list) else []

    def outline(self, key: Key) -> Any:
        return dig(self.items(key), (key[len(self.loops)],))

    def keys(self, run: int) -> list[Key]:
        """Those of all its items in a run."""
        outer = self.loops[-2].keys(run) if len(self.loops) > 1 else [(run,)]
        return [(*key, i) for key in outer for i in range(len(self.items(key)))]


@dataclass(eq=False)
class Step(Source):
    tool: str
    calls: dict[Key, Call]
    supplier: "Step | None" = None
    identifier: Path | None = None
    """For a step in a loop, the field of the item that its calls took."""

    def outline(self, key: Key) -> Any:
        call = self.calls.get(self.own(key))
        return call and call.outline

    @property
    def risk(self) -> Risk:
        return max(Risk(call.risk) for call in self.calls.values())
