"""One approver's plans, and what they can do with them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import Any, NamedTuple

from cutonce.approvals import actions, display, without_secrets
from cutonce.approvals.approvers import has_approved, needs_of
from cutonce.approvals.plan_view import PlanView
from cutonce.approvals.undo import ManualUndo, Preview, Target
from cutonce.backends.identity import is_clients
from cutonce.engine.planning.plan import OnConflict
from cutonce.engine.undoing.work import backends_used
from cutonce.errors import NotPossible
from cutonce.ledger import search
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.plans import Condition
from cutonce.ledger.records import PlanRecord, State, StepRecord
from cutonce.ledger.search import Filter
from cutonce.proxy.executor import Executor
from cutonce.proxy.undo import Sources, undoing
from cutonce.server.auth import HttpError
from cutonce.server.console.inputs import grant_terms, open_state, words
from cutonce.server.console.sign_in import Approver
from cutonce.server.console.standing import StandingService
from cutonce.values.digests import digest

PAGE = 50
SHORT_ID = 8
DECISIONS = {"approve": ("for", "times"), "reject": ("reason", "state"), "abort": ("reason",), "resolve": ("note",)}
"""What an approver can do to a plan, each with the fields that it takes."""
_LONGEST_UNCHECKED = 30
"""In seconds. Grants end and budgets refill by the clock alone."""


class UnderWay(NotPossible):
    def __init__(self, run: PlanRecord) -> None:
        super().__init__(f"Plan {run.id} is still running. Nothing was sent. Try again when it has ended, or abort it.")
        self.run = run


class PollState(NamedTuple):
    waiting: int
    version: str
    """It changes when anything that a page shows may have."""
    frozen: bool


class ApproverService:
    def __init__(self, approver: Approver, ledger: Ledger, proxy: Executor | None) -> None:
        """With no `proxy` there are no backends, and so no undo."""
        self.approver = approver
        self.ledger = ledger
        self.standing = StandingService(approver, ledger, proxy, self.sees)
        self._proxy = proxy

    def reaches(self, backend_ids: dict[str, str]) -> bool:
        return self._proxy is not None and self._proxy.runtime.holds(backend_ids)

    def can_undo(self, run: PlanRecord, steps: Sequence[StepRecord] = ()) -> bool:
        used = backends_used(run, steps)
        return self.reaches(used) or (self.approver.owns_ledger and (bool(run.origin) or is_clients(used)))

    def sees(self, backend_ids: dict[str, str]) -> bool:
        """Staging and production may share a ledger, and the approvers of one are not those of the other."""
        return self.approver.owns_ledger or self.reaches(backend_ids)

    async def plan(self, plan_id: str) -> PlanRecord:
        """By its id, or by the start of it that pages show."""
        record = await self.ledger.plans.get(plan_id)
        if record is None and len(plan_id) >= SHORT_ID:
            ids = await search.ids_starting_with(self.ledger.database, plan_id.lower(), *await self._own())
            if len(ids) > 1:
                raise HttpError(409, "More than one plan has an id that starts like this. Give more of it.")
            record = await self.ledger.plans.get(ids[0]) if ids else None
        if record is None or not self.sees(record.backend_ids):
            raise HttpError(404, "There is no such plan. It may be past retention, or belong to other backends.")
        return record

    async def plans(self, ids: Iterable[str]) -> list[PlanRecord]:
        """Leaves out those that are gone, or are not this approver's."""
        found = [await self.ledger.plans.get(each) for each in dict.fromkeys(ids)]
        return [each for each in found if each and self.sees(each.backend_ids)]

    async def waiting(
        self, limit: int, wanted: Filter, after: str | None = None, *, runs_first: bool = True
    ) -> list[PlanRecord]:
        own = self._among(each.backend_ids for each in await self.ledger.plans.summaries())
        page = [search.waits_behind(await self.plan(after), runs_first=runs_first)] if after else []
        conditions = wanted.conditions(self.ledger.clock())
        fetch = partial(self.ledger.plans.waiting, limit, own, *page, *conditions, runs_first=runs_first)
        return await _as_shown(fetch, wanted)

    async def history(self, limit: int, wanted: Filter, before: str | None = None) -> list[PlanRecord]:
        page = [search.older_than(await self.plan(before))] if before else []
        conditions = [*await self._own(), *page, *wanted.conditions(self.ledger.clock())]
        found: list[PlanRecord] = []
        async for span in search.slices(self.ledger.database):
            found += await _as_shown(partial(self.ledger.plans.history, limit - len(found), span, *conditions), wanted)
            if len(found) == limit:
                break
        return found

    async def next_after(self, record: PlanRecord, wanted: Filter) -> PlanRecord | None:
        """The request behind this one, or else the first, so that none that was skipped is forgotten."""
        following = await self.waiting(1, wanted, record.id) or await self.waiting(2, wanted)
        return next((each for each in following if each.id != record.id), None)

    async def callers_and_tools(self) -> tuple[list[str], list[str]]:
        return await search.callers_and_tools(self.ledger.database, *await self._own())

    async def waiting_callers_and_tools(self) -> tuple[list[str], list[str]]:
        ids = [each.id for each in await self.ledger.plans.summaries() if each.waits and self.sees(each.backend_ids)]
        return await search.callers_and_tools(self.ledger.database, search.among(ids[: search.SLICE]))

    async def listed(self, record: PlanRecord) -> PlanView:
        """For a list. Steps can be large, so they are read only where they tell that a run is partly undone."""
        ledger = self.ledger
        undo = await ledger.plans.undoing(record.id) if record.finished_at else None
        if record.state is State.APPLIED and not undo and await search.has_undone_writes(ledger.database, record.id):
            return await PlanView.read(ledger, record)
        undecided = record.state is State.PENDING and not needs_of(record)
        return PlanView(record, ledger.clock(), (), undo, () if undecided else await ledger.events.decisions(record.id))

    async def runs_undone_by(self, plans: Iterable[PlanRecord]) -> dict[str, PlanRecord | None]:
        return {each.id: await self.run_undone_by(each) for each in plans}

    async def run_undone_by(self, undo: PlanRecord) -> PlanRecord | None:
        runs = await self.plans(filter(None, [display.run_undone_by(undo)]))
        return next((run for run in runs if run.caller == undo.caller), None)

    async def successor(self, plan_id: str) -> str | None:
        return await search.successor(self.ledger.database, plan_id)

    async def poll(self) -> PollState:
        seen = [each for each in await self.ledger.plans.summaries() if self.sees(each.backend_ids)]
        waiting, now = [each.id for each in seen if each.waits], self.ledger.clock()
        time = now if len(waiting) < len(seen) else now // _LONGEST_UNCHECKED  # A run's steps make no event.
        version = digest([waiting, time, await self.ledger.events.latest_ids()])
        return PollState(len(waiting), version, bool(await self.standing.freezes()))

    async def obstacle(self, record: PlanRecord) -> str | None:
        """Why this approver cannot approve a pending plan, if they cannot."""
        name, via = self.approver.name, self.approver.via
        try:
            actions.check_approvable(self.ledger, record, name, via)
        except NotPossible as refused:
            return str(refused)
        given = has_approved(name, via.roles, await self.ledger.events.decisions(record.id))
        return "You have approved it already." if given else None

    async def decide(self, verb: str, record: PlanRecord, given: Mapping[str, Any]) -> None:
        """`verb` is one of `DECISIONS`, and `given` may have its fields."""
        ledger, who, via = self.ledger, self.approver.name, self.approver.via
        match verb:
            case "approve":
                seconds, times = grant_terms(given.get("for"), given.get("times"))
                await actions.approve(ledger, record, who, via, grant_for=seconds, times=times)
            case "reject":
                seen = open_state(given.get("state"))
                await actions.reject(ledger, record, who, words("reason", given.get("reason")), via, seen=seen)
            case "abort":
                await actions.abort(ledger, record, who, words("reason", given.get("reason")), via)
            case "resolve":
                await actions.resolve(ledger, record, who, words("note", given.get("note")), via)

    async def preview_undo(self, target: Target, *, skip: bool = False, refuses: bool = True) -> Preview:
        async with self._undoing(target, skip) as undo:
            return await undo.preview(refuses=refuses)

    async def undo(self, target: Target, fingerprint: Any, *, skip: bool = False) -> PlanRecord:
        """Returns the undo's or the rewind's own run, however that ended."""
        if not fingerprint or not isinstance(fingerprint, str):
            raise HttpError(400, "Look at the undo first, and send back the `fingerprint` that came with it.")
        async with self._undoing(target, skip) as undo:
            answer = await undo.apply(self.approver.name, fingerprint)
        if answer.plan_id is None:
            raise NotPossible(answer.reason)
        return await self.plan(answer.plan_id)

    def _undoing(self, target: Target, skip: bool) -> AbstractAsyncContextManager[ManualUndo]:
        def give_up(run: PlanRecord) -> None:
            raise UnderWay(run)

        sources = Sources(self._proxy, recorded=self.approver.owns_ledger)
        return undoing(self.ledger, target, sources, OnConflict(skip), give_up)

    async def _own(self) -> list[Condition]:
        return [] if self.approver.owns_ledger else [self._among(await self.ledger.plans.backend_sets())]

    def _among(self, backend_sets: Iterable[dict[str, str]]) -> Condition:
        own = {tuple(each.items()): each for each in backend_sets if self.sees(each)}
        return search.within(list(own.values()))


async def _as_shown(fetch: Callable[[Condition], Awaitable[list[PlanRecord]]], wanted: Filter) -> list[PlanRecord]:
    """Leaves out plans that match only in what is masked, or a search could spell out a secret letter by letter."""
    left_out: list[str] = []
    while True:
        found = await fetch(~search.among(left_out))
        masked = await asyncio.to_thread(list, map(without_secrets.plan, found)) if wanted.text else []
        if not (more := [each.id for each in masked if not wanted.finds(each)]):
            return found
        left_out += more
