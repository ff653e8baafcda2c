"""A person's order to stop writing: for everyone, a caller, a backend or one run."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.digests import digest_of
from cutonce.ledger import events
from cutonce.ledger.database import Database
from cutonce.ledger.events import Event
from cutonce.ledger.tables import freezes


class Freeze(NamedTuple):
    """A field that is None holds for all."""

    at: float
    who: str
    reason: str | None = None
    caller: str | None = None
    backend: str | None = None
    plan_id: str | None = None
    """Set where one run is aborted."""
    identity: str | None = None
    """The digest of `backend`. An approver of staging must not freeze production's backend of the same name."""

    def stops(self, caller: str | None, backends: Mapping[str, str], plan_id: str | None = None) -> bool:
        """`backends` are identities by name. With no `caller`, the writes are a person's."""
        if self.plan_id or caller is None:
            return plan_id is not None and self.plan_id == plan_id
        return self.caller in (None, caller) and (self.backend is None or self.holds_for(backends))

    def holds_for(self, backends: Mapping[str, str]) -> bool:
        return any(
            self.backend in (None, name) and self.identity in (None, digest_of(each)) for name, each in backends.items()
        )


class Frozen(Exception):
    """The text is for the agent."""

    def __init__(self, freeze: Freeze) -> None:
        what = (
            "A person aborted this run."
            if freeze.plan_id
            else "A person has frozen writes. Do not retry; ask the user."
        )
        super().__init__(f"{what} Their reason: {freeze.reason}" if freeze.reason else what)


_ALL = sa.select(*(freezes.c[name] for name in Freeze._fields)).order_by(freezes.c.at)
_END = freezes.delete().where(freezes.c.plan_id == sa.bindparam("plan"))


def check(
    connection: sa.Connection, caller: str | None, backends: Mapping[str, str], plan_id: str | None = None
) -> None:
    """Raises `Frozen` if such a write may not be sent."""
    for freeze in _all(connection):
        if freeze.stops(caller, backends, plan_id):
            raise Frozen(freeze)


def end_run(connection: sa.Connection, plan_id: str) -> None:
    connection.execute(_END, {"plan": plan_id})


def _all(connection: sa.Connection) -> list[Freeze]:
    rows: Any = connection.execute(_ALL)
    return [Freeze(*row) for row in rows]


class Freezes:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock

    async def in_force(self) -> list[Freeze]:
        return [each for each in await self._database.transact(_all) if each.plan_id is None]

    async def check(self, caller: str | None, backends: Mapping[str, str], plan_id: str | None = None) -> None:
        await self._database.transact(lambda connection: check(connection, caller, backends, plan_id))

    async def add(self, freeze: Freeze, route: str) -> None:
        def work(connection: sa.Connection) -> None:
            connection.execute(freezes.insert(), freeze._asdict())
            kind, details = (
                "aborted" if freeze.plan_id else "frozen",
                {"caller": freeze.caller, "backend": freeze.backend},
            )
            events.append(connection, Event(freeze.at, kind, freeze.plan_id, freeze.who, route, freeze.reason, details))

        await self._database.transact(work)

    async def lift(
        self,
        who: str,
        route: str,
        *,
        everything: bool,
        caller: str | None,
        backend: str | None,
        identities: Collection[str] | None = None,
    ) -> int:
        """Lifts the freezes that name exactly this caller and backend, or else `everything`. Returns how many.

        With `identities`, only the freezes that are limited to one of those digests are lifted. An empty one
        stands for those that are not limited.
        """

        def work(connection: sa.Connection) -> int:
            named = sa.true() if everything else (freezes.c.caller == caller) & (freezes.c.backend == backend)
            if identities is not None:
                named &= sa.func.coalesce(freezes.c.identity, "").in_(identities)
            if lifted := connection.execute(freezes.delete().where(freezes.c.plan_id.is_(None), named)).rowcount:
                details = {"caller": caller, "backend": backend}
                events.append(connection, Event(self._clock(), "unfrozen", None, who, route, None, details))
            return lifted

        return await self._database.transact(work)
