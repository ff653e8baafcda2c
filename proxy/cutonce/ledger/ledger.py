"""The parts of a ledger, opened and closed together, and the steps that its runs have journalled."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Self

import sqlalchemy as sa

from cutonce.ledger.audit import AuditLog
from cutonce.ledger.budgets import Budgets
from cutonce.ledger.cut_results import CutResults
from cutonce.ledger.database import Database
from cutonce.ledger.deliveries import Deliveries
from cutonce.ledger.events import Events
from cutonce.ledger.freezes import Freezes
from cutonce.ledger.grants import Grants
from cutonce.ledger.journal import Journal
from cutonce.ledger.locks import Locks
from cutonce.ledger.open_calls import OpenCalls
from cutonce.ledger.plans import Plans
from cutonce.ledger.records import STANDING, PlanRecord, State, StepRecord
from cutonce.ledger.sessions import Answered, Sessions
from cutonce.ledger.sign_ins import SignIns
from cutonce.ledger.tables import plans, steps
from cutonce.ledger.vault import Vault
from cutonce_adapters.base import Json

_MOST_IDS = 500


class LaterWrite(NamedTuple):
    plan_id: str
    tool: str
    subject: Json | None
    backend_ids: dict[str, str]
    finished_at: float | None


class Ledger:
    def __init__(self, url: str, clock: Callable[[], float] = time.time, *, create: bool = True) -> None:
        """Without `create`, a ledger that does not exist is an error."""
        self.clock = clock
        self.database = Database(url, create=create)
        self.plans = Plans(self.database, clock)
        self.locks = Locks(self.database, clock)
        self.events = Events(self.database, clock)
        self.deliveries = Deliveries(self.database, clock)
        self.grants = Grants(self.database, clock)
        self.budgets = Budgets(self.database, clock)
        self.freezes = Freezes(self.database, clock)
        self.answered = Answered(self.database, clock)
        self.open_calls = OpenCalls(self.database, clock)
        self.cut_results = CutResults(self.database, clock)
        self.audit = AuditLog(self.database)
        self.sessions = Sessions(self.database, clock)
        self.sign_ins = SignIns(self.database, clock)

    async def __aenter__(self) -> Self:
        try:
            await self.database.open()
        except BaseException:
            await self.database.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.audit.flush()
        await self.database.close()

    def journal(self, plan_id: str, owner: str, lease: float) -> Journal:
        return Journal(self.database, self.clock, plan_id, owner, lease)

    async def steps(self, plan_id: str) -> list[StepRecord]:
        return (await self.steps_of([plan_id]))[plan_id]

    async def steps_of(self, plan_ids: Sequence[str]) -> dict[str, list[StepRecord]]:
        found: dict[str, list[StepRecord]] = {each: [] for each in plan_ids}
        for start in range(0, len(plan_ids), _MOST_IDS):
            query = steps.select().where(steps.c.plan_id.in_(plan_ids[start : start + _MOST_IDS]))
            for row in await self.database.rows(query.order_by(steps.c.number)):
                found[row["plan_id"]].append(StepRecord(**row))
        return found

    async def writes_since(self, run: PlanRecord) -> list[LaterWrite]:
        """The writes that stand from runs that ended after this one, newest first, without undos and undone runs."""
        # Resolving a run moves its `finished_at`, so there the lease tells when it last wrote.
        wrote_later = (plans.c.state != State.RESOLVED) | (plans.c.lease_until > run.lease_until)
        later = ((plans.c.finished_at > run.finished_at) & wrote_later) | (plans.c.state == State.RUNNING)
        query = (
            sa.select(steps.c.plan_id, steps.c.tool, steps.c.subject, plans.c.backend_ids, plans.c.finished_at)
            .join_from(steps, plans)
            .where(later, steps.c.reverts.is_(None), steps.c.state.in_(STANDING))
            .order_by(plans.c.finished_at.desc())
        )
        return [LaterWrite(*row.values()) for row in await self.database.rows(query)]

    async def drop_older_than(self, seconds: float) -> None:
        await self.sign_ins.drop_expired()
        await self.grants.drop_expired()
        await self.cut_results.drop_expired()
        await Vault(self.database, self.clock).drop_expired()
        moment = self.clock() - seconds
        await self.sessions.drop_before(moment)
        for part in (self.deliveries, self.events, self.budgets, self.answered):
            while await part.drop_before(moment):
                pass
        while await self.plans.drop_before(moment) + await self.audit.drop_before(moment):
            pass
