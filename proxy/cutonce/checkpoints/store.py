"""Takes checkpoints, and shows and takes back what spans changed. Any thread of any process may use a store."""

import errno
import fcntl
import hashlib
import os
import re
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TypedDict

from cutonce.calls import changes as model
from cutonce.checkpoints.changeset import Change, ChangeSet, follow
from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.diff import render
from cutonce.checkpoints.entries import NESTED, PASSED_OVER, Entry, is_displaced, is_unheld, noted, stamp
from cutonce.checkpoints.history import History
from cutonce.checkpoints.items import WHOLE, Area, Item, below, derive, differences, lookup, narrow, same
from cutonce.checkpoints.plan import Plan
from cutonce.checkpoints.project import Project
from cutonce.checkpoints.recorder import Recorder
from cutonce.checkpoints.restore import restore
from cutonce.checkpoints.timeline import Pair, Timeline
from cutonce.errors import NotPossible
from cutonce.files.paths import printable, with_parents

Span = Sequence[str]
"""The ids of the checkpoints before and after a call. A list has one or more, in the order that the calls began."""

_ID = re.compile(r"([0-9a-f]{16})-([0-9a-f]{32}|L[0-9a-f]{32})")
_REMEMBERED_PROJECTS = 8


class Reverted(TypedDict):
    span: list[str] | None
    """The revert's own span. None if conflicts stopped it, and it wrote nothing."""
    reverted: list[Change]
    conflicts: list[Change]
    unheld: list[Change]
    """What no checkpoint holds, as `changes` has said already."""
    left: list[Change]
    """What is held, and turns out not to go back."""


class Store:
    """Has a folder for each project, with its own lock, contents, timeline and history."""

    def __init__(self, folder: Path | str) -> None:
        self._folder = Path(os.path.realpath(folder))
        self._recorders: dict[str, Recorder] = {}

    def take(
        self,
        project: Project,
        named: Iterable[Path | str] = (),
        *,
        before: str | None = None,
        only: bool = False,
        ignored: bool = False,
    ) -> str:
        """Takes a checkpoint, in which the named paths have caps of their own. Equal states have equal ids.

        After a call, pass the same paths, and `before`. Then a file that the caps now leave out is still followed,
        and the store learns which calls ran at the same time. With `only`, the call is known to have changed nothing
        but the named files, so any other change is left out as someone else's.

        With `ignored`, the whole project counts as named, for a call that may delete or replace any ignored file.
        """
        key, named = _key(project), list(named)
        held = [*named, project.root] if ignored else named
        with self._open(key, project) as (contents, timeline):
            start = _checkpoint(timeline, key, before) if before else None
            taken = self._record(project, contents, held, ())
            dropped = [
                each.name
                for item, old, new in (differences(contents, start, taken) if start else ())
                if new in PASSED_OVER or is_displaced(new)
                for each in below(contents, item, old)
            ]
            if dropped:
                taken = self._record(project, contents, held, set(dropped))
            if start and (edits := dict(_still_left_out(contents, project, start, taken))):
                taken = derive(contents, taken, edits)
            if start and only and not any(".git" in name.split("/") for name in project.names(named)):
                taken = narrow(contents, start, taken, project.names(named))
            contents.database.commit()
            timeline.note(taken, start)
            if start and only:
                timeline.note_partial((start, taken), taken)
        return f"{key}-{taken}"

    def unseen(self, checkpoint: str) -> list[str]:
        """The folders that it did not look into, in which only a change to a named path is seen."""
        key = _parse(checkpoint)[0]
        with self._open(key) as (contents, timeline):
            entry = lookup(contents, _checkpoint(timeline, key, checkpoint), Item(Area.UNSEEN, WHOLE))
        return entry.value.split("\n") if entry else []

    def changes(self, spans: Sequence[Span]) -> list[Change]:
        """The items that the spans left changed. One that cannot be taken back has a `problem`."""
        with self._changeset(spans) as (_, changeset):
            return changeset.changes()

    def states(self, span: Span, root: str) -> list[model.Change]:
        """What a span changed, with no file's contents. `root` is its project's."""
        with self._changeset([span]) as (_, changeset):
            return changeset.states(root)

    def diff(self, spans: Sequence[Span], limit: int = 100_000) -> str:
        """A unified diff of at most `limit` characters, with control characters escaped. Words start with `#`."""
        with self._changeset(spans) as (contents, changeset):
            return render(contents, changeset, limit)

    def conflicts(
        self, project: Project, spans: Sequence[Span], *, force: bool = False
    ) -> tuple[list[Change], list[Change]]:
        """The items that cannot be taken back without losing someone else's work. `force` gives up that in files.

        First come those that stop a revert, and then those in ignored files, which a revert always leaves alone.
        """
        with self._plan(project, spans, force) as (_, _, changeset, plan):
            ignored = {item: why for item, why in plan.conflicts.items() if item not in plan.blocked}
            return changeset.listed(plan.blocked), changeset.listed(ignored)

    def prepare(self, project: Project, spans: Sequence[Span]) -> str:
        """Takes a checkpoint of all that `revert` would overwrite, to be journalled and then given to it."""
        with self._plan(project, spans) as (_, _, _, plan):
            return f"{_key(project)}-{plan.now}"

    def revert(
        self,
        project: Project,
        spans: Sequence[Span],
        skip_changed: bool = False,
        *,
        before: str | None = None,
        force: bool = False,
    ) -> Reverted:
        """Takes back what the spans changed. With conflicts it writes nothing, unless told to skip them.

        `before` comes from `prepare`. Calling again with it after a kill finishes the job, and gives the whole span.
        """
        key = _key(project)
        with self._plan(project, spans, force) as (contents, timeline, changeset, plan):
            conflicts, left = changeset.listed(plan.conflicts), changeset.listed(plan.left)
            unheld = list(changeset.unheld.values())
            result = Reverted(span=None, reverted=[], conflicts=conflicts, unheld=unheld, left=left)
            if plan.blocked and not skip_changed:
                return result
            start = _checkpoint(timeline, key, before) if before else plan.now
            wanted = plan.done | plan.writes
            edits = {item: entry for item, entry in wanted.items() if not same(lookup(contents, start, item), entry)}
            # Derived, and not taken, so that nothing that a person does meanwhile counts as the revert's.
            end = derive(contents, start, edits)
            restore(contents, self._history(key), project.root, plan.writes)
            contents.database.commit()
            timeline.note(end, start)
        result["span"] = [f"{key}-{start}", f"{key}-{end}"]
        result["reverted"] = [changeset.change(each) for each in sorted(edits)]
        return result

    def part(self, span: Span, among: Sequence[Change], *, without: bool = False) -> list[str] | None:
        """The span with no changes but those to these items, or `without` those. None if that leaves no change."""
        key, listed = _parse(span[0])[0], {(each["kind"], each["name"]) for each in among}
        with self._open(key) as (contents, timeline):
            [(before, after)] = _pairs(timeline, key, [span])
            found = {item: new for item, _, new in differences(contents, before, after)}
            kept = [item for item in found if ((item.area.value, item.label) in listed) != without]
            if not kept:
                return None
            folders = with_parents(item.name for item in kept if item.area == Area.FILE and found[item])
            kept += [item for item in found if item.area == Area.FILE and item.name in folders]
            edits = {item: found[item] for item in kept}
            end = after if edits == found else derive(contents, before, edits)
            contents.database.commit()
            timeline.note(end)
            if end != after:
                timeline.note_partial((before, end), after)
        return [span[0], f"{key}-{end}"]

    def prune(self, older_than: timedelta) -> int:
        """Deletes the checkpoints last used longer ago than this, and frees their disk. Gives their count."""
        cutoff, count = time.time() - older_than.total_seconds(), 0
        for folder in [each for each in self._folder.glob("?" * 16) if each.is_dir()]:
            with self._open(folder.name) as (contents, timeline):
                pruned, kept = timeline.prune(cutoff)
                count += pruned
                if not kept:
                    shutil.rmtree(folder)
                    continue
                self._history(folder.name).prune(contents, cutoff)
                if pruned:
                    contents.keep_only(kept)
                contents.database.commit()
        return count

    @contextmanager
    def _changeset(self, spans: Sequence[Span]) -> Iterator[tuple[Contents, ChangeSet]]:
        key = _parse(spans[0][0])[0]
        with self._open(key) as (contents, timeline):
            yield contents, follow(contents, timeline, _pairs(timeline, key, spans))

    @contextmanager
    def _plan(
        self, project: Project, spans: Sequence[Span], force: bool = False
    ) -> Iterator[tuple[Contents, Timeline, ChangeSet, Plan]]:
        key = _key(project)
        with self._open(key, project) as (contents, timeline):
            pairs = _pairs(timeline, key, spans)
            changeset = follow(contents, timeline, pairs)
            now = self._record(
                project, contents, (), {each.name for each in changeset.stretches if each.area == Area.FILE}
            )
            contents.database.commit()
            timeline.note(now)
            plan = Plan(contents, changeset, pairs, now, project, self._history(key), force)
            yield contents, timeline, changeset, plan

    def _record(self, project: Project, contents: Contents, named: Sequence[Path | str], exact: Collection[str]) -> str:
        key = _key(project)
        recorder = self._recorders.pop(key, None)
        if recorder is None or recorder.generation != contents.generation:
            recorder = Recorder(self._history(key), contents.generation)
        for stale in list(self._recorders)[:-_REMEMBERED_PROJECTS]:
            self._recorders.pop(stale, None)
        self._recorders[key] = recorder
        beyond = [str(each) for each in named if not project.contains(each)]
        return recorder.record(project, project.survey(named, exact, self._folder), contents, beyond)

    def _history(self, key: str) -> History:
        return History(self._folder / key / "objects")

    @contextmanager
    def _open(self, key: str, project: Project | None = None) -> Iterator[tuple[Contents, Timeline]]:
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self._folder / f"{key}.lock", "a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                (folder := self._folder / key).mkdir(mode=0o700, exist_ok=True)
                contents = Contents(folder / "contents.db", project.limits.free_bytes if project else 0)
                with closing(contents.database):
                    try:
                        yield contents, Timeline(folder / "checkpoints")
                    except BaseException:
                        self._recorders.pop(key, None)  # It remembers what is now rolled back.
                        raise
        except (OSError, sqlite3.Error) as error:
            raise NotPossible(self._explain(error, key)) from error

    def _explain(self, error: OSError | sqlite3.Error, key: str) -> str:
        number, code = getattr(error, "errno", None), getattr(error, "sqlite_errorcode", None)
        if number in (errno.ENOSPC, errno.EDQUOT) or code == sqlite3.SQLITE_FULL:
            return f"The disk is full, or nearly. Free some space, or delete old checkpoints from `{self._folder}`."
        if isinstance(error, sqlite3.Error):
            return (
                f"The checkpoints in `{self._folder / key}` cannot be used: {error}. Delete that folder to start anew."
            )
        return f"A checkpoint could not be taken or restored: {printable(str(error))}. Mend that, and try again."


def _still_left_out(contents: Contents, project: Project, before: str, after: str) -> Iterator[tuple[Item, Entry]]:
    """What `after` holds, and a span must not take for a change that can go back."""
    for item, old, new in differences(contents, before, after):
        if old and is_displaced(old) and not is_unheld(new):  # There is room for it now.
            if (seen := stamp(project.root / item.name)) and noted(old, seen) == old:
                yield item, old
        elif item.name.endswith("/.git") and is_unheld(new) and not lookup(contents, before, item.parent):
            yield item.parent, NESTED  # A new clone stays whole, as its `.git` must stay.


def _key(project: Project) -> str:
    return hashlib.sha256(os.fsencode(project.root)).hexdigest()[:16]


def _parse(checkpoint: str) -> tuple[str, str]:
    if not (match := _ID.fullmatch(checkpoint)):
        raise NotPossible(f"`{printable(checkpoint[:100])}` is not the id of a checkpoint.")
    return match[1], match[2]


def _checkpoint(timeline: Timeline, key: str, checkpoint: str) -> str:
    owner, digest = _parse(checkpoint)
    if owner != key:
        raise NotPossible(f"Checkpoint `{checkpoint}` is of another project.")
    if digest not in timeline:
        raise NotPossible(f"Checkpoint `{checkpoint}` is gone. Checkpoints are kept for as long as `audit.retention`.")
    return digest


def _pairs(timeline: Timeline, key: str, spans: Sequence[Span]) -> list[Pair]:
    return [(_checkpoint(timeline, key, before), _checkpoint(timeline, key, after)) for before, after in spans]
