"""An undo's share of the calls that a client ran itself. A project's spans go back together."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cutonce.checkpoints.changeset import Change
from cutonce.checkpoints.project import Project
from cutonce.checkpoints.store import Store
from cutonce.engine.planning.plan import Block, OnConflict
from cutonce.engine.runtime import Runtime
from cutonce.engine.undoing.spans import store_of
from cutonce.engine.undoing.stored import span_of
from cutonce.engine.undoing.writes import Write, WriteSet
from cutonce.files.paths import overlap, printable
from cutonce.ledger.records import StepRecord, StepState
from cutonce.policy.client import revert_steps
from cutonce_adapters.base import Json

_VERBS = {"created": "delete", "deleted": "bring back", "modified": "restore"}
_UNNAMED = " (the command did not name it, so you may have saved it)"
_KINDS = {"ref": "the ref ", "index": "what is staged for ", "git": "git's own ", "repository": "the repository "}


class Findings(NamedTuple):
    changes: list[Change]
    conflicts: list[Change]
    overwrites: list[Change]
    """The conflicts that `--force` goes past, unless they are left alone."""
    ignored: Sequence[Change] = ()
    """The conflicts in ignored files, which stay and stop nothing."""


@dataclass
class Spans:
    """Calls in one project, with no write of another backend to the same things between them."""

    project: str
    writes: list[Write] = field(default_factory=list)
    """Newest first."""

    @property
    def pairs(self) -> list[list[str]]:
        return [list(each.span.checkpoints) for each in reversed(self.writes) if each.span]

    def examine(self, store: Store, on_conflict: OnConflict) -> Findings:
        project = Project.rooted(Path(self.project))
        changes = [each for each in store.changes(self.pairs) if not each["problem"]]
        conflicts, ignored = store.conflicts(project, self.pairs)
        if not (conflicts or ignored) or on_conflict.only_skips:
            return Findings(changes, conflicts, [], ignored)
        staying, still_ignored = store.conflicts(project, self.pairs, force=True)
        if on_conflict.force:
            conflicts, ignored = conflicts + ignored, still_ignored
        return Findings(changes, staying, [each for each in conflicts if each not in staying + ignored], ignored)

    def write_set(self, changes: Sequence[Change]) -> WriteSet:
        files = frozenset(f"{self.project}/{each['name']}" for each in changes if each["kind"] == "file")
        return WriteSet(files, frozenset(self.project for each in changes if each["kind"] != "file"))

    def block(self, attempts: Iterable[StepRecord], on_conflict: OnConflict) -> Block:
        args = {"project": self.project, "spans": self.pairs}
        # An attempt that was killed has taken the checkpoint from which this rewind can be undone.
        killed = (each.args for each in attempts if each.state is StepState.UNKNOWN)
        before = next((each["before"] for each in killed if all(each.get(key) == args[key] for key in args)), "")
        scope = args | {"skips": on_conflict.skip, "force": on_conflict.force, "before": before}
        return Block(revert_steps(), scope, [self.project], covers=[each.step for each in self.writes])

    def action(self, change: Change) -> str:
        mark = _UNNAMED if change["kind"] == "file" and change["name"] in self._unnamed else ""
        return f"{_VERBS[change['action']]} {self.label(change)}{mark}"

    @cached_property
    def _unnamed(self) -> set[str]:
        """The files that changed during a shell call which did not name them."""
        return {
            name
            for step in (each.step for each in self.writes)
            if step.undo and "named" in step.undo and "command" in step.shown
            for name in (
                each["resource"].removeprefix(f"file{printable(self.project)}/") for each in step.changes or ()
            )
            if not overlap([name], step.undo["named"])
        }

    def problem(self, change: Change) -> str:
        return f"{self.label(change)}: {change['problem']}."

    def label(self, change: Change) -> str:
        kind, name = change["kind"], change["name"]
        return f"{self.project}/{name}" if kind == "file" else f"{_KINDS.get(kind, '')}{name} in {self.project}"


def by_project(writes: Iterable[Write]) -> dict[str, Spans]:
    projects: dict[str, Spans] = {}
    for write in writes:
        if span := write.span:
            projects.setdefault(span.project, Spans(span.project)).writes.append(write)
    return projects


def interleaved(writes: Sequence[Write], write_sets: dict[str, WriteSet]) -> list[Write | Spans]:
    """Newest first. `write_sets` has all that the spans of each project changed."""
    order: list[Write | Spans] = []
    open_groups: dict[str, Spans] = {}
    for write in writes:
        if span := write.span:
            if span.project not in open_groups:
                order.append(open_groups.setdefault(span.project, Spans(span.project)))
            open_groups[span.project].writes.append(write)
        else:
            order.append(write)
            for project in [each for each in open_groups if write.write_set.sees(write_sets[each])]:
                del open_groups[project]
    return order


def problems_in(scope: Json, kind: str) -> list[str]:
    """The `conflicts` that a block's revert found, or what it `left`."""
    done = scope.get("reverted")
    return [Spans(scope["project"]).problem(each) for each in done.data[kind]] if "skips" in scope and done else []


async def rest_of(runtime: Runtime, step: StepRecord, scope: Json) -> Json | None:
    """A call's undo after a revert that left some things alone. None if all of it went back, and empty if none did."""
    span, done = span_of(step), scope.get("reverted")
    if not (span and step.undo and done and (staying := [*done.data["conflicts"], *step.undo.get("doubted", ())])):
        return None
    recorded = (span_of(step, own=False) or span).checkpoints
    rest = await asyncio.to_thread(store_of(runtime).part, recorded, staying)
    if rest is None and not step.undo.get("doubted"):
        return None
    stored = {name: each for name, each in step.undo.items() if name not in ("own", "doubted")}
    return {} if rest == list(span.checkpoints) else stored | {"rest": rest or [recorded[0]] * 2}
