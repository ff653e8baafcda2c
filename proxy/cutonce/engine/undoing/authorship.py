"""Decides which of the changes around a client's call are that call's own.

Checkpoints record whatever changed while a call ran. What another session's call recorded too belongs to the call with
the stronger claim to it. A change is only *probably* a call's if the claims are equal, or if it was made after the call
went into the background or was interrupted.
"""

import asyncio
import functools
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cutonce.checkpoints.changeset import Change
from cutonce.checkpoints.repository import SHARED, Repository
from cutonce.checkpoints.store import Store
from cutonce.engine.undoing.spans import GOES_ON, NEVER_ENDED, PROBABLY, authored, take_after
from cutonce.engine.undoing.stored import Span
from cutonce.engine.undoing.writes import Write, WriteSet
from cutonce.errors import UserError
from cutonce.files.paths import is_among, overlap
from cutonce.files.places import checkpoints_folder
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.open_calls import Recorded
from cutonce.values.text import first_few
from cutonce_adapters.base import Json

# How strong a call's claim to a change is.
_RECORDED, _RAN_GIT, _NAMED_FOLDER, _NAMED, _CERTAIN = range(5)
_LONGEST_CALL = 86_400.0
_MOST_NAMES = 50


async def attributed(ledger: Ledger, writes: Sequence[Write], runs: Collection[str], *, probable: bool) -> list[Write]:
    """The writes, with each client's call cut down to its own changes, and with those that are `probable` if asked."""
    if not (calls := [each for each in writes if each.is_clients and not each.step.reverts]):
        return list(writes)
    sessions, first = {each.run.session for each in calls}, calls[-1].run
    rivals = [
        each
        for each in await ledger.open_calls.recorded_since(first.created_at - _LONGEST_CALL)
        if each.plan_id not in runs and not (each.is_rewind and each.session in sessions)
    ]
    served = [
        (each.finished_at, each.plan_id in runs, WriteSet.of(each.tool, each.subject, each.backend_ids).files)
        for each in (await ledger.writes_since(first) if first.finished_at else ())
    ]
    judge = _Judge(calls[::-1], await ledger.open_calls.openings(), rivals, served, probable)
    return await asyncio.to_thread(lambda: [judge.share(each) for each in writes])


@dataclass
class _Judge:
    _calls: Sequence[Write]
    """Oldest first."""
    _openings: dict[str, Json]
    _rivals: Sequence[Recorded]
    _served: Sequence[tuple[float | None, bool, frozenset[str]]]
    """When backends wrote, whether for the same session, and which files."""
    _probable: bool

    def __post_init__(self) -> None:
        self._store = Store(checkpoints_folder())
        self._changes = functools.cache(lambda before, after: self._store.changes([[before, after]]))
        self._repository = functools.cache(lambda project: Repository.of(Path(project)))
        self._listed: set[tuple[str, str]] = set()

    def share(self, write: Write) -> Write:
        if write.is_clients and not write.step.reverts:
            with suppress(UserError):  # Its checkpoints are gone, or on another machine. The plan says so.
                return self._share(write)
        return write

    def _share(self, write: Write) -> Write:
        step, span, undo = write.step, write.span, write.step.undo or {}
        project = step.args["project"]
        taken, doubted = self._contested(write, span, undo) if span else ([], [])
        without = taken if self._probable else taken + doubted
        leaves = [step.leaves, _sentence("Another call changed these meanwhile, so they stay", taken)]
        if opening := self._openings.get(step.plan_id):
            whole = Span(project, (opening["before"], take_after(self._store, opening)))
            others, _ = self._contested(write, whole, None)
            unseen = [each for each in self._unrecorded(write, whole) if each not in others]
            leaves.append(_sentence("These changed since, and cannot go back", [c for c in unseen if c["problem"]]))
            doubted += (unseen := [each for each in unseen if not each["problem"]])
            if unseen and self._probable:
                span, without, undo = whole, others, {"checkpoints": None} | undo | authored(opening)
            if self._probable or not unseen:
                leaves[0] = (step.leaves or "").replace(NEVER_ENDED, "").replace(GOES_ON, "").strip()
        if self._probable:
            doubted = []
        new = [each for each in doubted if (project, each["name"]) not in self._listed]
        self._listed.update((project, each["name"]) for each in new)
        leaves.append(_sentence(PROBABLY, new))
        step = replace(step, undo=None, leaves=" ".join(filter(None, leaves)) or None)
        if span and span == write.span and not (without or doubted) and len(set(span.checkpoints)) > 1:
            step.undo = write.step.undo
        elif span and (own := self._store.part(span.checkpoints, without, without=True)):
            step.undo = undo | {"project": project, "own": own, "doubted": doubted}
            step.changes = self._store.states(own, project)
        return replace(write, step=step)

    def _contested(self, write: Write, span: Span, undo: Json | None) -> tuple[list[Change], list[Change]]:
        """The changes to which another call has a stronger claim, and an equal one. With no `undo`, it is open."""
        began = write.run.decided_at or write.run.created_at
        ended = float("inf") if undo is None else undo.get("ended", began)
        served = (paths for at, own, paths in self._served if began < (at or ended) <= ended and not (own and undo))
        claims = {("file", path): _CERTAIN for paths in served for path in paths}
        twice: set[tuple[str, str]] = set()
        for rival in self._rivals:
            project, pair = rival.undo["project"], rival.undo["checkpoints"]
            if pair and rival.began < ended and began < rival.ended and self._are_related(project, span.project):
                with suppress(UserError):
                    found = self._claims(self._changes(*pair), rival.undo, rival.command)
                    theirs = {self._place(each, project): _CERTAIN if rival.is_rewind else n for each, n in found}
                    claims |= {place: max(claim, claims.get(place, claim)) for place, claim in theirs.items()}
                    # What changed both during the other call and outside it may be the work of both.
                    first, last = span.checkpoints
                    outside = [(first, pair[0])] * (began < rival.began) + [(pair[1], last)] * (rival.ended < ended)
                    for part in outside if undo and project == span.project else ():
                        twice |= theirs.keys() & {self._place(each, project) for each in self._changes(*part)}
        changes = self._changes(*span.checkpoints) if claims else []
        taken, doubted = [], []
        for change, claim in self._claims(changes, undo or {}, write.step.shown.get("command")):
            if (place := self._place(change, span.project)) in claims and (undo is None or claims[place] > claim):
                taken.append(change)
            elif claims.get(place) == claim or place in twice:
                doubted.append(change)
        return taken, doubted

    def _claims(self, changes: Sequence[Change], undo: Json, command: str | None) -> list[tuple[Change, int]]:
        ran_git = re.search(r"\bgit\s", command or "") and any(each["kind"] != "file" for each in changes)

        def claim(change: Change) -> int:
            if command is None:  # A file tool's span has only its own files.
                return _CERTAIN
            if change["kind"] == "file" and is_among(change["name"], named := undo.get("named", ())):
                return _NAMED if change["name"] in named else _NAMED_FOLDER
            return _RAN_GIT if ran_git else _RECORDED

        return [(each, claim(each)) for each in changes]

    def _unrecorded(self, write: Write, whole: Span) -> list[Change]:
        """Those of the changes since a call began that were made between the session's recorded calls, or after."""
        later = [each.span for each in self._calls if each.span and each.run.created_at >= write.run.created_at]
        inner = [end for each in later if each.project == whole.project for end in each.checkpoints]
        ends = [whole.checkpoints[0], *inner, whole.checkpoints[1]]
        gaps = {
            (each["kind"], each["name"])
            for pair in zip(ends[::2], ends[1::2], strict=True)
            for each in self._changes(*pair)
        }
        return [each for each in self._changes(*whole.checkpoints) if (each["kind"], each["name"]) in gaps]

    def _are_related(self, one: str, other: str) -> bool:
        this, that = self._repository(one), self._repository(other)
        return overlap([one], [other]) or bool(this and that and this.shared == that.shared)

    def _place(self, change: Change, project: str) -> tuple[str, str]:
        """The same for one thing in all the projects that have it, such as a ref in two worktrees."""
        kind, name = change["kind"], change["name"]
        is_shared = kind == "ref" or (kind == "git" and is_among(name, SHARED))
        repository = self._repository(project) if is_shared else None
        return kind, f"{repository.shared if repository else project}/{name}"


def _sentence(start: str, changes: Sequence[Change]) -> str | None:
    names = list(dict.fromkeys(f"`{each['name']}` ({each['action']})" for each in changes))
    return f"{start}: {', '.join(first_few(names, _MOST_NAMES))}." if names else None
