"""Chooses sessions as a person names them, and gathers what they did."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from cutonce.engine.undoing.work import Work, ran_at, work_of_runs
from cutonce.errors import NotPossible
from cutonce.files.paths import holds_home
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.ledger.sessions import SessionRecord


class Period(NamedTuple):
    """The runs of some sessions, from some point on."""

    sessions: Sequence[SessionRecord]
    since: float | None = None
    after: PlanRecord | None = None
    probable: bool = False
    """Whether the changes that are only probably theirs count too."""

    async def runs(self, ledger: Ledger) -> list[tuple[PlanRecord, list[StepRecord]]]:
        """Oldest first, with their steps."""
        runs = sorted(await ledger.plans.of_sessions([(each.caller, each.id) for each in self.sessions]), key=ran_at)
        if self.since is not None:
            runs = [run for run in runs if ran_at(run) >= self.since]
        if self.after is not None:
            runs = [run for run in runs if ran_at(run) > ran_at(self.after)]
        steps = await ledger.steps_of([run.id for run in runs])
        return [(run, steps[run.id]) for run in runs]

    async def work(self, ledger: Ledger) -> Work:
        runs = [each for each in await self.runs(ledger) if not is_reversal(*each)]
        return await work_of_runs(ledger, runs, probable=self.probable)


def is_reversal(run: PlanRecord, steps: Sequence[StepRecord]) -> bool:
    """Whether it is an undo or a rewind."""
    return bool(run.rewind or any(step.reverts for step in steps))


async def choose(
    ledger: Ledger, name: str | None, since: float | None, to: str | None, caller: str | None, policy: Path
) -> Period:
    """With no name, the current folder's latest session, or with `since` all of its sessions."""
    after = await ledger.plans.find(to) if to else None
    if name is not None:
        sessions = [await find(ledger, name, caller)]
    elif after and after.session:
        sessions = [await find(ledger, after.session, after.caller)]
    else:
        sessions = [each for each in await _here(ledger, policy) if caller in (None, each.caller)]
        if not sessions:
            raise NotPossible(f"No session in {ledger.database.name} is of this folder. See `cutonce sessions`.")
        sessions = sessions if since is not None else sessions[:1]
    if after and not (after.finished_at and any((after.caller, after.session) == each[:2] for each in sessions)):
        raise NotPossible(f"Plan {after.id} is not a run of this session. See `cutonce log --session SESSION`.")
    return Period(sessions, since, after)


async def find(ledger: Ledger, name: str, caller: str | None = None) -> SessionRecord:
    """By its id, the start of that, or the id that its client's hooks use."""
    found = [each for each in await ledger.sessions.named(name.strip()) if caller in (None, each.caller)]
    found = [each for each in found if name.strip() in (each.id, each.alias)] or found
    if not name.strip() or not found:
        raise NotPossible(f"The ledger {ledger.database.name} has no session `{name}`. See `cutonce sessions`.")
    if len({each.id for each in found}) > 1:
        raise NotPossible(f"More than one session starts with `{name}`. Give more of its id.")
    if len(found) > 1:
        callers = ", ".join(f"`{each.caller}`" for each in found)
        raise NotPossible(f"Several callers have a session `{name}`: {callers}. Choose one with --caller.")
    return found[0]


async def session_id(ledger: Ledger, name: str) -> str:
    """For a filter: the id that a name stands for, whoever's session it is, or else the name."""
    found = {each.id for each in await ledger.sessions.named(name)}
    return found.pop() if len(found) == 1 else name


async def _here(ledger: Ledger, policy: Path) -> list[SessionRecord]:
    """Latest first. A folder that has none belongs to the nearest project above it, which is never a home folder."""
    sessions, here = await ledger.sessions.latest(), Path.cwd().resolve()
    under_policy = await ledger.plans.sessions_under(str(policy.absolute()))
    real = {folder: Path(os.path.realpath(folder)) for folder in {each.folder for each in sessions} if folder}
    for folder in (here, *(each for each in here.parents if not holds_home(each))):
        if found := [each for each in sessions if real.get(each.folder or "") == folder or each[:2] in under_policy]:
            return found
    return []
