"""What runs have spent of each budget."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from cutonce.ledger import events
from cutonce.ledger.database import Part
from cutonce.ledger.events import Event
from cutonce.ledger.records import STANDING, StepState
from cutonce.ledger.tables import spends, steps

_ONE_AT_A_TIME = sa.select(sa.func.pg_advisory_xact_lock(0x637574627564))
_SLACK = 1 + 1e-12
"""For the rounding of floats, by which 0.1 and 0.2 would pass 0.3."""

_STANDS = (steps.c.plan_id == spends.c.plan_id) & sa.or_(
    *(steps.c.state == each for each in (*STANDING, StepState.LEFT))
)
_GIVE_BACK = spends.delete().where(
    spends.c.plan_id == sa.bindparam("plan"),
    ~sa.exists().where(_STANDS, spends.c.number.is_(None) | (steps.c.number == spends.c.number)),
)


class Spend(NamedTuple):
    backend: str
    """The digest of its identity."""
    amount: float
    number: int | None
    """Which of the run's writes it is. None if that is known only once they are sent."""


class Charge(NamedTuple):
    """What one plan would spend of one budget."""

    budget: str
    account: str
    """Whose share: a caller's, a session's, or everyone's."""
    max: float
    window: float
    backends: Collection[str]
    """The digests of the policy's backends. What was spent on others, such as staging, does not count."""
    spends: Sequence[Spend]

    @property
    def amount(self) -> float:
        return sum(each.amount for each in self.spends)


class Balance(NamedTuple):
    spent: float
    oldest: float | None

    def covers(self, charge: Charge) -> bool:
        return not charge.amount or self.spent + charge.amount <= charge.max * _SLACK


class Overspent(Exception):
    pass


class Budgets(Part):
    async def balances(self, charges: Sequence[Charge]) -> list[Balance]:
        return await self._database.transact(lambda connection: [self._balance(connection, each) for each in charges])

    def spend(
        self, connection: sa.Connection, plan_id: str, charges: Sequence[Charge], excused: Collection[str]
    ) -> None:
        """For the transaction that starts a run. Raises `Overspent` for a budget that is not `excused`."""
        if charges and connection.dialect.name == "postgresql":  # In SQLite, the transaction's first write has done so.
            connection.execute(_ONE_AT_A_TIME)
        now = self._clock()
        for charge in charges:
            if charge.budget not in excused and not self._balance(connection, charge).covers(charge):
                raise Overspent
            shared = {"plan_id": plan_id, "budget": charge.budget, "account": charge.account, "at": now}
            connection.execute(
                spends.insert(), [shared | each._asdict() | {"until": now + charge.window} for each in charge.spends]
            )

    async def accounts(self) -> list[tuple[str, str, str, float]]:
        """Each budget, account and backend that has spent something within its window, and how much."""
        keys = spends.c.budget, spends.c.account, spends.c.backend
        query = sa.select(*keys, sa.func.sum(spends.c.amount)).where(spends.c.until > self._clock()).group_by(*keys)
        return [tuple(row.values()) for row in await self._database.rows(query.order_by(*keys))]

    async def reset(self, budget: str, account: str, backends: Collection[str], who: str, route: str) -> None:
        """Forgets what an account has spent on the backends with these digests."""
        own = spends.delete().where(
            spends.c.budget == budget, spends.c.account == account, spends.c.backend.in_(backends)
        )

        def work(connection: sa.Connection) -> None:
            now, forgotten = self._clock(), connection.execute(own.returning(spends.c.amount, spends.c.until))
            spent = sum(amount for amount, until in forgotten if until > now)
            details = {"budget": budget, "account": account, "spent": spent}
            events.append(connection, Event(now, "reset", None, who, route, None, details))

        await self._database.transact(work)

    async def drop_before(self, moment: float) -> int:
        """What still counts in its window stays, however short the retention."""
        return await self._database.change(spends.delete().where(spends.c.at < moment, spends.c.until < self._clock()))

    def _balance(self, connection: sa.Connection, charge: Charge) -> Balance:
        query = sa.select(sa.func.coalesce(sa.func.sum(spends.c.amount), 0), sa.func.min(spends.c.at)).where(
            spends.c.budget == charge.budget,
            spends.c.account == charge.account,
            spends.c.at > self._clock() - charge.window,
            spends.c.backend.in_(charge.backends),
        )
        return Balance(*connection.execute(query).one())


def give_back(connection: sa.Connection, plan_id: str) -> None:
    """For the transaction that ends a run that did not apply. A write that stands, or may, stays counted."""
    connection.execute(_GIVE_BACK, {"plan": plan_id})
