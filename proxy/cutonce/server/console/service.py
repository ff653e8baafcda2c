"""One approver's plans, and what they can do with them."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from cutonce.approvals import actions
from cutonce.approvals.undo import Preview, Undoing, out_of_reach
from cutonce.digests import digest
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.plans import Scopes
from cutonce.ledger.records import PlanRecord
from cutonce.proxy.proxy import Proxy
from cutonce.server.auth import Refused
from cutonce.server.console.sign_in import Approver

LONGEST_WORDS = 2000
"""Of a reason or a note, in characters."""
PAGE = 50


class Pulse(NamedTuple):
    waiting: int
    version: str
    """Changes when what is being watched does."""


class Desk:
    def __init__(self, approver: Approver, ledger: Ledger, proxy: Proxy | None) -> None:
        """With no `proxy` there are no backends, and so no undo."""
        self.approver = approver
        self.ledger = ledger
        self._proxy = proxy

    def reaches(self, scope: dict[str, str]) -> bool:
        return self._proxy is not None and self._proxy.world.holds(scope)

    async def plan(self, plan_id: str) -> PlanRecord:
        record = await self.ledger.plans.get(plan_id)
        if record is None or not self._sees(record.scope):
            raise Refused(404, "There is no such plan. It may be past retention, or belong to other backends.")
        return record

    async def waiting(self, limit: int) -> list[PlanRecord]:
        scopes = self._own(each.scope for each in await self.ledger.plans.glance())
        return await self.ledger.plans.waiting(limit, scopes)

    async def history(self, before: str | None, *, decided: bool) -> list[PlanRecord]:
        """One page, which starts after the plan `before`."""
        scopes = None if self.approver.owns_ledger else self._own(await self.ledger.plans.scopes())
        last = await self.plan(before) if before else None
        return await self.ledger.plans.history(PAGE, scopes, last, decided=decided)

    async def pulse(self, plan_id: str = "") -> Pulse:
        """Watches one plan, or else all that wait."""
        seen = [each for each in await self.ledger.plans.glance(plan_id) if self._sees(each.scope)]
        watched = [list(each) for each in seen if plan_id in ("", each.id)]
        return Pulse(sum(each.waits for each in seen), digest(watched))

    async def approve(self, record: PlanRecord) -> None:
        await actions.approve(self.ledger, record, self.approver.name)

    async def reject(self, record: PlanRecord, reason: Any) -> None:
        await actions.reject(self.ledger, record, self.approver.name, _words("reason", reason))

    async def resolve(self, record: PlanRecord, note: Any) -> None:
        await actions.resolve(self.ledger, record, self.approver.name, _words("note", note))

    async def preview_undo(self, run: PlanRecord) -> Preview:
        return await (await self._undoing(run)).preview()

    async def undo(self, run: PlanRecord, fingerprint: Any) -> PlanRecord:
        """Returns the undo's own run, however that ended."""
        if not fingerprint or not isinstance(fingerprint, str):
            raise Refused(400, "Look at the undo first, and send back the `fingerprint` that came with it.")
        answer = await (await self._undoing(run)).apply(self.approver.name, fingerprint)
        if answer.plan_id is None:
            raise NotPossible(answer.reason)
        return await self.plan(answer.plan_id)

    async def _undoing(self, run: PlanRecord) -> Undoing:
        if self._proxy is None:
            raise out_of_reach(run)
        await self._proxy.started(backends=frozenset(run.scope))
        return Undoing(self._proxy.world, run)

    def _sees(self, scope: dict[str, str]) -> bool:
        """Staging and production may share a ledger, and the approvers of one are not those of the other."""
        return self.approver.owns_ledger or self.reaches(scope)

    def _own(self, scopes: Iterable[dict[str, str]]) -> Scopes:
        # The ledger compares scopes as text, so each order of the same backends is a scope of its own.
        return list({tuple(scope.items()): scope for scope in scopes if self._sees(scope)}.values())


def _words(name: str, text: Any) -> str | None:
    if text is None:
        return None
    if not isinstance(text, str) or len(text := text.replace("\r\n", "\n").strip()) > LONGEST_WORDS:
        raise Refused(400, f"`{name}` must be text of at most {LONGEST_WORDS:,} characters.")
    return text
