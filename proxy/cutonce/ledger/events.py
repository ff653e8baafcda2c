"""What people decided, what they should hear of, and what else the audit log keeps beside calls.

An event that tells of a change in the ledger is written in the same transaction. None is ever changed.
"""

from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger import retention
from cutonce.ledger.database import Part
from cutonce.ledger.tables import events
from cutonce_adapters.base import Json

DECISIONS = ("approved", "rejected", "resolved", "aborted")

_APPEND = events.insert()


class Event(NamedTuple):
    at: float
    kind: str
    plan_id: str | None = None
    who: str | None = None
    route: str | None = None
    """How the decision came: `command`, `console`, `api`, `client` or `slack`."""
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

    async def drop_before(self, moment: float) -> int:
        return await retention.drop_before(self._database, events, moment)
