"""A person's order to stop writing: for everyone, a caller, a backend or one run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger import events
from cutonce.ledger.database import Part
from cutonce.ledger.events import Event
from cutonce.ledger.tables import freezes
from cutonce.values.digests import digest, digest_of


class Writer(NamedTuple):
    """An agent that is about to write."""

    caller: str
    deployment: str
    backends: Mapping[str, str]
    """Identities, by name."""


class Freeze(NamedTuple):
    """A field that is None holds for all."""

    at: float
    who: str
    reason: str | None = None
    caller: str | None = None
    backend: str | None = None
    plan_id: str | None = None
    """Set where one run is aborted."""
    deployment: str | None = None
    """An approver of staging must not freeze production, which may share the ledger."""
    digests: list[str] | None = None
    """With `deployment`, those of the backends that it had. They stay frozen wherever they are served from."""

    @property
    def id(self) -> str:
        """A freeze never changes, so its fields identify it, whichever release stored it."""
        return digest([float(self.at), *self[1:]])[:12]

    def stops(self, writer: Writer | None, plan_id: str | None = None) -> bool:
        """With no `writer`, the writes are a person's."""
        if self.plan_id or writer is None:
            return plan_id is not None and self.plan_id == plan_id
        return self.caller in (None, writer.caller) and self.holds_for(writer.deployment, writer.backends)

    def is_named(self, caller: str | None, backend: str | None) -> bool:
        """Whether `unfreeze` with these options means it. With neither, it means every one."""
        return not (caller or backend) or (self.caller, self.backend) == (caller or None, backend or None)

    def holds_for(self, deployment: str | None, backends: Mapping[str, str]) -> bool:
        """Either sign is enough, so that neither a moved backend nor a moved policy thaws anything."""
        by_name = self.deployment in (None, deployment) and self.backend in (None, *backends)
        return by_name or any(digest_of(each) in (self.digests or ()) for each in backends.values())


class Frozen(Exception):
    """The text is for the agent."""

    def __init__(self, freeze: Freeze) -> None:
        frozen = "A person has frozen writes. Do not retry; ask the user."
        what = f"`{freeze.who}` aborted this run. Do not retry; ask the user." if freeze.plan_id else frozen
        super().__init__(f"{what} Their reason: {freeze.reason}" if freeze.reason else what)


_ALL = sa.select(*(freezes.c[name] for name in Freeze._fields)).order_by(freezes.c.at)
_END = freezes.delete().where(freezes.c.plan_id == sa.bindparam("plan"))


def check(connection: sa.Connection, writer: Writer | None, plan_id: str | None = None) -> None:
    """Raises `Frozen` if such a write may not be sent."""
    for freeze in _all(connection):
        if freeze.stops(writer, plan_id):
            raise Frozen(freeze)


def end_run(connection: sa.Connection, plan_id: str) -> None:
    connection.execute(_END, {"plan": plan_id})


def _all(connection: sa.Connection) -> list[Freeze]:
    rows: Any = connection.execute(_ALL)
    return [Freeze(*row) for row in rows]


class Freezes(Part):
    async def in_force(self) -> list[Freeze]:
        return [each for each in await self._database.transact(_all) if each.plan_id is None]

    async def check(self, writer: Writer | None, plan_id: str | None = None) -> None:
        await self._database.transact(lambda connection: check(connection, writer, plan_id))

    async def add(self, freeze: Freeze, route: str) -> None:
        kind = "aborted" if freeze.plan_id else "frozen"
        event = Event(freeze.at, kind, freeze.plan_id, freeze.who, route, freeze.reason, _named(freeze))

        def work(connection: sa.Connection) -> None:
            connection.execute(freezes.insert(), freeze._asdict())
            events.append(connection, event)

        await self._database.transact(work)

    async def lift(self, who: str, route: str, chosen: Callable[[Freeze], bool] | None = None) -> int:
        """With no `chosen`, it lifts those that `who` made. Returns how many were lifted."""
        wanted = chosen or (lambda freeze: freeze.who == who)

        def work(connection: sa.Connection) -> int:
            lifted = 0
            for each in _all(connection):
                same = (freezes.c[name] == value for name, value in each._asdict().items() if name != "digests")
                if not each.plan_id and wanted(each) and connection.execute(freezes.delete().where(*same)).rowcount:
                    events.append(connection, Event(self._clock(), "unfrozen", None, who, route, None, _named(each)))
                    lifted += 1
            return lifted

        return await self._database.transact(work)


def _named(freeze: Freeze) -> dict[str, Any]:
    return {"freeze": freeze.id, "caller": freeze.caller, "backend": freeze.backend}
