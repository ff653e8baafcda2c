"""A rewind's share of the calls that a client ran itself. A project's spans go back together."""

import asyncio
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from cutonce.engine.planning.plan import Block
from cutonce.engine.undoing.writes import Footprint, Write
from cutonce.ledger.records import StepRecord, StepState
from cutonce.policy.model import CLIENT
from cutonce.policy.steps import Reversal, UndoStep
from cutonce_adapters.base import Json

if TYPE_CHECKING:
    from cutonce.checkpoints.store import Change, Store

_VERBS = {"created": "delete", "deleted": "bring back", "modified": "restore"}
_KINDS = {"ref": "the ref ", "index": "what is staged for ", "git": "git's own ", "repository": "the repository "}


class Findings(NamedTuple):
    changes: list["Change"]
    conflicts: list["Change"]


@dataclass
class Spans:
    """Calls in one project, with no write of another backend to the same things between them."""

    project: str
    writes: list[Write] = field(default_factory=list)
    """Newest first."""

    @property
    def pairs(self) -> list[list[str]]:
        return [list(each.span.checkpoints) for each in reversed(self.writes) if each.span]

    async def examine(self, store: "Store") -> Findings:
        from cutonce.checkpoints.project import Project

        def work() -> Findings:
            changes = [each for each in store.changes(self.pairs) if not each["problem"]]
            return Findings(changes, store.conflicts(Project.rooted(Path(self.project)), self.pairs))

        return await asyncio.to_thread(work)

    def footprint(self, changes: Sequence["Change"]) -> Footprint:
        files = frozenset(f"{self.project}/{each['name']}" for each in changes if each["kind"] == "file")
        return Footprint(files, frozenset(self.project for each in changes if each["kind"] != "file"))

    def block(self, attempts: Iterable[StepRecord], *, skip_changed: bool, whole: bool) -> Block:
        """Unless the `whole` goes back, the calls go on standing, so that a later rewind can do the rest."""
        covers = [each.step for each in self.writes] if whole else []
        args = {"project": self.project, "spans": self.pairs}
        # An attempt that was killed has taken the checkpoint from which this rewind can be undone.
        killed = (each.args for each in attempts if each.state is StepState.UNKNOWN)
        before = next((each["before"] for each in killed if all(each.get(key) == args[key] for key in args)), "")
        scope = args | {"skips": skip_changed, "before": before}
        return Block(_steps(), scope, [self.project], covers=covers)

    def action(self, change: "Change") -> str:
        return f"{_VERBS[change['action']]} {_KINDS.get(change['kind'], '')}{self._name(change)}"

    def problem(self, change: "Change") -> str:
        return f"{_KINDS.get(change['kind'], '')}{self._name(change)}: {change['problem']}."

    def _name(self, change: "Change") -> str:
        return f"{self.project}/{change['name']}" if change["kind"] == "file" else f"{change['name']} in {self.project}"


def by_project(writes: Iterable[Write]) -> dict[str, Spans]:
    projects: dict[str, Spans] = {}
    for write in writes:
        if span := write.span:
            projects.setdefault(span.project, Spans(span.project)).writes.append(write)
    return projects


def interleaved(writes: Sequence[Write], footprints: dict[str, Footprint]) -> list[Write | Spans]:
    """Newest first. `footprints` has all that the spans of each project changed."""
    order: list[Write | Spans] = []
    open_groups: dict[str, Spans] = {}
    for write in writes:
        if span := write.span:
            if span.project not in open_groups:
                order.append(open_groups.setdefault(span.project, Spans(span.project)))
            open_groups[span.project].writes.append(write)
        else:
            order.append(write)
            for project in [each for each in open_groups if write.footprint.sees(footprints[each])]:
                del open_groups[project]
    return order


def problems_in(scope: Json, kind: str) -> list[str]:
    """The `conflicts` that a block's revert found, or what it `left`."""
    done = scope.get("reverted")
    return [Spans(scope["project"]).problem(each) for each in done.data[kind]] if "skips" in scope and done else []


@functools.cache
def _steps() -> list[UndoStep]:
    spans = {"project": "${{ project }}", "spans": "${{ spans }}"}
    revert = {"skipChanged": "${{ skips }}", "before": "${{ before != '' ? before : kept.data.before }}"}
    steps: list[Any] = [
        {"id": "found", "when": "!skips", "call": f"{CLIENT}.conflicts", "with": spans},
        {"when": "!skips", "require": "size(found.data.conflicts) == 0", "message": "${{ found.data.reason }}"},
        {"id": "kept", "call": f"{CLIENT}.prepare", "with": spans},
        {"id": "reverted", "call": f"{CLIENT}.revert", "with": spans | revert},
    ]
    return Reversal.model_validate({"undo": steps}).undo
