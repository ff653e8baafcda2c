"""One approver's plans, and what they can do with them."""

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, NamedTuple

from cutonce.approvals import actions, display
from cutonce.approvals.timeline import Period, Rewound
from cutonce.approvals.undo import Preview, Reversal
from cutonce.backends.identity import is_clients
from cutonce.digests import digest
from cutonce.engine.undo_plan import backends_used
from cutonce.errors import NotPossible
from cutonce.ledger import search
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.plans import Condition
from cutonce.ledger.records import OPEN, PlanRecord, State, StepRecord
from cutonce.ledger.search import Filter
from cutonce.policy.fields import duration
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.reach import Sources, undoing
from cutonce.proxy.rewind import Rewind, rewinding
from cutonce.server.auth import HttpError
from cutonce.server.console.fields import words
from cutonce.server.console.sign_in import Approver
from cutonce.server.console.standing import StandingService

PAGE = 50
SHORT_ID = 8
MOST_TIMES = 10**9


class PollState(NamedTuple):
    waiting: int
    version: str
    """What a page polls. It changes when the plans on that page do."""
    frozen: bool


class ApproverService:
    def __init__(self, approver: Approver, ledger: Ledger, proxy: Proxy | None) -> None:
        """With no `proxy` there are no backends, and so no undo."""
        self.approver = approver
        self.ledger = ledger
        self.standing = StandingService(approver, ledger, proxy)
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
        return await self.ledger.plans.waiting(limit, own, *page, *conditions, runs_first=runs_first)

    async def history(self, limit: int, wanted: Filter, before: str | None = None) -> list[PlanRecord]:
        page = [search.older_than(await self.plan(before))] if before else []
        conditions = [*await self._own(), *page, *wanted.conditions(self.ledger.clock())]
        found: list[PlanRecord] = []
        async for span in search.slices(self.ledger.database):
            found += await self.ledger.plans.history(limit - len(found), span, *conditions)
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
        ids = [each.id for each in await self.ledger.plans.summaries() if self.sees(each.backend_ids)]
        return await search.callers_and_tools(self.ledger.database, search.among(ids[: search.SLICE]))

    async def undo_of(self, run: PlanRecord) -> PlanRecord | None:
        return await self.ledger.plans.undoing(run.id) if run.finished_at else None

    async def run_undone_by(self, undo: PlanRecord) -> PlanRecord | None:
        runs = await self.plans(filter(None, [display.run_undone_by(undo)]))
        return next((run for run in runs if run.caller == undo.caller), None)

    async def successor(self, plan_id: str) -> str | None:
        return await search.successor(self.ledger.database, plan_id)

    async def poll(self, plan_id: str = "") -> PollState:
        """Watches one plan, or else all that wait."""
        seen = [each for each in await self.ledger.plans.summaries(plan_id) if self.sees(each.backend_ids)]
        watched: list[object] = [list(each) for each in seen if plan_id in ("", each.id)]
        if plan_id and watched:
            undo, decisions = await self.ledger.plans.undoing(plan_id), await self.ledger.events.decisions(plan_id)
            watched += [undo and undo.state, len(decisions), await self.successor(plan_id)]
        return PollState(sum(each.waits for each in seen), digest(watched), bool(await self.standing.freezes()))

    async def obstacle(self, record: PlanRecord) -> str | None:
        """Why this approver cannot approve a pending plan, if they cannot."""
        name, decisions = self.approver.name, await self.ledger.events.decisions(record.id)
        try:
            actions.check_approvable(self.ledger, record, name, self.approver.via)
        except NotPossible as refused:
            return str(refused)
        as_now = None if self.approver.via.roles is None else [*self.approver.via.roles]
        given = any(each.who == name and (each.details or {}).get("roles") == as_now for each in decisions)
        return "You have approved it already." if given else None

    async def approve(self, record: PlanRecord, grant_for: Any = None, times: Any = None) -> None:
        seconds = None if grant_for is None else _seconds(grant_for)
        if times is not None and not (seconds and type(times) is int and 1 <= times <= MOST_TIMES):
            raise HttpError(400, "`times` must be a whole number of at least 1, and needs `for`, such as `1h`.")
        await actions.approve(
            self.ledger, record, self.approver.name, self.approver.via, grant_for=seconds, times=times
        )

    async def reject(self, record: PlanRecord, reason: Any, seen: Any) -> None:
        """`seen` is the state that the approver was shown. They cannot overrule an approval that they have not seen."""
        if seen not in (None, *OPEN):
            raise HttpError(400, "`state` must be `pending` or `approved`: the one in which you saw the plan.")
        as_seen = dataclasses.replace(record, state=State.PENDING) if seen == State.PENDING else record
        await actions.reject(self.ledger, as_seen, self.approver.name, words("reason", reason), self.approver.via)

    async def abort(self, record: PlanRecord, reason: Any) -> None:
        await actions.abort(self.ledger, record, self.approver.name, words("reason", reason), self.approver.via)

    async def resolve(self, record: PlanRecord, note: Any) -> None:
        await actions.resolve(self.ledger, record, self.approver.name, words("note", note), self.approver.via)

    async def preview_undo(self, run: PlanRecord) -> Preview:
        async with self._undoing(run) as undo:
            return await undo.preview()

    async def undo(self, run: PlanRecord, fingerprint: Any) -> PlanRecord:
        return await self.carry_out(self._undoing(run), fingerprint)

    async def carry_out(self, opening: AbstractAsyncContextManager[Reversal | Rewind], fingerprint: Any) -> PlanRecord:
        """Returns the undo's or the rewind's own run, however that ended."""
        if not fingerprint or not isinstance(fingerprint, str):
            raise HttpError(400, "Look at the undo first, and send back the `fingerprint` that came with it.")
        async with opening as reversal:
            answer = await reversal.apply(self.approver.name, fingerprint)
        if answer.plan_id is None:
            raise NotPossible(answer.reason)
        return await self.plan(answer.plan_id)

    def rewinding(self, what: Period | Rewound, *, skip_changed: bool = False) -> AbstractAsyncContextManager[Rewind]:
        return rewinding(self.ledger, what, self._sources, skip_changed=skip_changed)

    def _undoing(self, run: PlanRecord) -> AbstractAsyncContextManager[Reversal | Rewind]:
        return self.rewinding(Rewound(run)) if run.rewind else undoing(self.ledger, run, self._sources)

    @property
    def _sources(self) -> Sources:
        return Sources(self._proxy, recorded=self.approver.owns_ledger)

    async def _own(self) -> list[Condition]:
        return [] if self.approver.owns_ledger else [self._among(await self.ledger.plans.backend_sets())]

    def _among(self, backend_sets: Iterable[dict[str, str]]) -> Condition:
        own = {tuple(each.items()): each for each in backend_sets if self.sees(each)}
        return search.within(list(own.values()))


def _seconds(text: Any) -> float:
    with contextlib.suppress(ValueError):
        if seconds := duration(text):
            return seconds
    raise HttpError(400, "`for` must be a duration longer than zero, like `15m` or `1h`.")
