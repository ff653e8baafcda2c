"""One approver's plans, and what they can do with them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cutonce.approvals import actions
from cutonce.approvals.undo import ManualUndo, Preview, out_of_reach
from cutonce.digests import digest
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.plans import BackendSets
from cutonce.ledger.records import PlanRecord
from cutonce.proxy.proxy import Proxy
from cutonce.server.auth import HttpError
from cutonce.server.console.sign_in import Approver

LONGEST_WORDS = 2000
"""The longest reason or note, in characters."""
PAGE = 50


class PollState(NamedTuple):
    waiting: int
    version: str
    """What a page polls. It changes when the plans on that page do."""


class ApproverService:
    def __init__(self, approver: Approver, ledger: Ledger, proxy: Proxy | None) -> None:
        """With no `proxy` there are no backends, and so no undo."""
        self.approver = approver
        self.ledger = ledger
        self._proxy = proxy

    def reaches(self, backend_ids: dict[str, str]) -> bool:
        return self._proxy is not None and self._proxy.runtime.holds(backend_ids)

    async def plan(self, plan_id: str) -> PlanRecord:
        record = await self.ledger.plans.get(plan_id)
        if record is None or not self._sees(record.backend_ids):
            raise HttpError(404, "There is no such plan. It may be past retention, or belong to other backends.")
        return record

    async def waiting(self, limit: int) -> list[PlanRecord]:
        backend_sets = self._own(each.backend_ids for each in await self.ledger.plans.summaries())
        return await self.ledger.plans.waiting(limit, backend_sets)

    async def history(self, before: str | None, *, decided: bool) -> list[PlanRecord]:
        """One page, which starts after the plan `before`."""
        backend_sets = None if self.approver.owns_ledger else self._own(await self.ledger.plans.backend_sets())
        last = await self.plan(before) if before else None
        return await self.ledger.plans.history(PAGE, backend_sets, last, decided=decided)

    async def poll(self, plan_id: str = "") -> PollState:
        """Watches one plan, or else all that wait."""
        seen = [each for each in await self.ledger.plans.summaries(plan_id) if self._sees(each.backend_ids)]
        watched = [list(each) for each in seen if plan_id in ("", each.id)]
        return PollState(sum(each.waits for each in seen), digest(watched))

    async def approve(self, record: PlanRecord) -> None:
        await actions.approve(self.ledger, record, self.approver.name, self.approver.via)

    async def reject(self, record: PlanRecord, reason: Any) -> None:
        await actions.reject(self.ledger, record, self.approver.name, _words("reason", reason), self.approver.via)

    async def resolve(self, record: PlanRecord, note: Any) -> None:
        await actions.resolve(self.ledger, record, self.approver.name, _words("note", note), self.approver.via)

    async def preview_undo(self, run: PlanRecord) -> Preview:
        return await (await self._undoing(run)).preview()

    async def undo(self, run: PlanRecord, fingerprint: Any) -> PlanRecord:
        """Returns the undo's own run, however that ended."""
        if not fingerprint or not isinstance(fingerprint, str):
            raise HttpError(400, "Look at the undo first, and send back the `fingerprint` that came with it.")
        answer = await (await self._undoing(run)).apply(self.approver.name, fingerprint)
        if answer.plan_id is None:
            raise NotPossible(answer.reason)
        return await self.plan(answer.plan_id)

    async def _undoing(self, run: PlanRecord) -> ManualUndo:
        if self._proxy is None:
            raise out_of_reach(run)
        await self._proxy.settled(run.backend_ids)
        return ManualUndo(self._proxy.runtime, run, await self.ledger.steps(run.id))

    def _sees(self, backend_ids: dict[str, str]) -> bool:
        """Staging and production may share a ledger, and the approvers of one are not those of the other."""
        return self.approver.owns_ledger or self.reaches(backend_ids)

    def _own(self, backend_sets: Iterable[dict[str, str]]) -> BackendSets:
        # The ledger compares these as text, so each order of the same backends must be listed.
        return list(
            {
                tuple(backend_ids.items()): backend_ids for backend_ids in backend_sets if self._sees(backend_ids)
            }.values()
        )


def _words(name: str, text: Any) -> str | None:
    if text is None:
        return None
    if not isinstance(text, str) or len(text := text.replace("\r\n", "\n").strip()) > LONGEST_WORDS:
        raise HttpError(400, f"`{name}` must be text of at most {LONGEST_WORDS:,} characters.")
    return text
