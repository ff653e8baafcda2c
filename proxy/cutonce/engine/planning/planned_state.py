"""What things will be like after the writes that a plan has listed so far, as far as their changes tell."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cutonce.calls.answers import Result, of_value
from cutonce.calls.changes import NO_KEY, Change, agrees, between
from cutonce.policy.expressions import UNKNOWN, Scope
from cutonce.policy.model import PlannedRead
from cutonce.policy.states import rebased
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text


class States(NamedTuple):
    """One thing before and after a write, with the fields that stay the same too. None if it does not exist."""

    resource: str
    before: Json | None
    after: Json | None


class Overlap(NamedTuple):
    """A read of a thing that an earlier write changes."""

    resource: str
    line: int
    result: Result | None
    """What the read would give after that write, if that can be told."""


class PlannedState:
    def __init__(self) -> None:
        self.line = 0
        """In a script, the line whose write is being planned."""
        self._things: dict[str, tuple[Json | None, int]] = {}
        self.made: set[str] = set()
        """The things that those writes make, of which only the given fields are known."""

    def __bool__(self) -> bool:
        return bool(self._things)

    def __contains__(self, resource: str) -> bool:
        return resource in self._things

    def of(self, resource: str, needed: Iterable[str]) -> Json | None:
        state, line = self._things[resource]
        if state is not None and resource in self.made:
            self._things[resource] = (state := dict.fromkeys(needed, UNKNOWN) | state), line
        return state

    def add(self, write: Sequence[States], *, whole: bool = False) -> tuple[list[Change] | None, bool]:
        """A write's changes after the earlier writes, and whether its own reads saw what those leave.

        States that are `whole` also hold the fields that the write does not set, which keep their planned values.
        """
        changes: list[Change] | None = []
        current = True
        for resource, before, after in write:
            planned, _ = self._things.get(resource, (before, 0))
            current &= agrees(planned, before, ())
            # Two writes may describe one thing in other terms, as a file's move and its text do.
            if whole and planned and before and after and before != after and not planned.keys().isdisjoint(before):
                after = rebased(before, after, planned)
            if planned and not planned.keys() <= {*(before or ()), *(after or ())}:
                changes = None
            elif changes is not None:
                changes += between(resource, planned, after)
            if after is not None and (before is None or UNKNOWN in before.values()):
                self.made.add(resource)
            if UNKNOWN not in resource and not resource.endswith(NO_KEY):
                self._things[resource] = after, self.line
        return changes, current

    def overlap(self, read: PlannedRead, scope: Scope) -> Overlap | None:
        if (resource := read.resource.text(scope)) not in self._things:
            return None
        state, line = self._things[resource]
        scope = {**scope, "state": state}
        if state is None or UNKNOWN in to_text(state) or (data := read.data.render(scope)) is None:
            return Overlap(resource, line, None)
        text = of_value(read.text.text(scope)) if read.text else {}
        return Overlap(resource, line, Result(of_value(data) | text))
