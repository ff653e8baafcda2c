"""What people decided, what they should hear of, and what else the audit log keeps beside calls.

An event that tells of a change in the ledger is written in the same transaction. None is ever changed.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger.database import Database, Part, upsert
from cutonce.ledger.tables import calls, events, horizons
from cutonce_adapters.base import Json

DECISIONS = ("approved", "rejected", "resolved", "aborted", "preapproved")

_APPEND = events.insert()


class Event(NamedTuple):
    at: float
    kind: str
    plan_id: str | None = None
    who: str | None = None
    route: str | None = None
    """How the decision came: `command`, `console`, `api`, `client`, `slack` or `grant`."""
    reason: str | None = None
    details: Json | None = None


_FIELDS = sa.select(*(events.c[name] for name in Event._fields)).order_by(events.c.id)


def append(connection: sa.Connection, event: Event) -> int:
    """Returns its id."""
    key: Any = connection.execute(_APPEND, event._asdict()).inserted_primary_key
    return int(key[0])


def decisions(connection: sa.Connection, plan_id: str) -> list[Event]:
    rows: Any = connection.execute(_FIELDS.where(events.c.plan_id == plan_id, events.c.kind.in_(DECISIONS)))
    return [Event(*row) for row in rows]


class Events(Part):
    async def decisions(self, plan_id: str) -> list[Event]:
        """Oldest first."""
        return await self._database.transact(lambda connection: decisions(connection, plan_id))

    async def since(self, kind: str, moment: float, limit: int | None = None) -> list[Event]:
        """Newest first."""
        query = _FIELDS.where(events.c.kind == kind, events.c.at >= moment).order_by(None).order_by(events.c.at.desc())
        return [Event(**row) for row in await self._database.rows(query.limit(limit))]

    async def latest_ids(self) -> list[int | None]:
        """Of the events and of the calls. One of them changes with nearly all that happens."""
        query = sa.select(*(sa.select(sa.func.max(each.c.id)).scalar_subquery() for each in (events, calls)))
        return list((await self._database.rows(query))[0].values())

    async def drop_before(self, moment: float) -> int:
        return await drop_old(self._database, events, moment)


async def drop_old(database: Database, table: sa.Table, moment: float) -> int:
    """Drops some of the rows from before `moment`, few enough not to hold up a write.

    It notes how far it has come, so that a reader of the calls or events learns what it has missed.
    """

    def drop(connection: sa.Connection) -> int:
        old = sa.select(table.c.id).where(table.c.at < moment).limit(5000)
        if ids := connection.scalars(table.delete().where(table.c.id.in_(old)).returning(table.c.id)).all():
            note = upsert(connection, horizons).values(source=table.name, last_id=(last := max(ids)))
            further = horizons.c.last_id < last
            connection.execute(
                note.on_conflict_do_update(index_elements=["source"], set_={"last_id": last}, where=further)
            )
        return len(ids)

    return await database.transact(drop)
