"""The parts of a ledger, opened and closed together."""

import time
from collections.abc import Callable, Sequence
from typing import Self

from cutonce.ledger.answered import Answered
from cutonce.ledger.audit import AuditLog
from cutonce.ledger.budgets import Budgets
from cutonce.ledger.cut_results import CutResults
from cutonce.ledger.database import Database
from cutonce.ledger.deliveries import Deliveries
from cutonce.ledger.events import Events
from cutonce.ledger.freezes import Freezes
from cutonce.ledger.grants import Grants
from cutonce.ledger.journal import Journal, LaterWrite, read_steps_of, writes_since
from cutonce.ledger.locks import Locks
from cutonce.ledger.open_calls import OpenCalls
from cutonce.ledger.plans import Plans
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.ledger.sessions import Sessions
from cutonce.ledger.sign_ins import SignIns
from cutonce.ledger.vault import Vault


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
        return await read_steps_of(self.database, plan_ids)

    async def writes_since(self, run: PlanRecord) -> list[LaterWrite]:
        return await writes_since(self.database, run)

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
