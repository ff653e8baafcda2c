"""Which events each channel has yet to be told of.

A channel follows a plan from when it first needs a person until it has ended, and hears its events in order. So a
command with no policy only appends an event, and a plan that no channel follows leaves nothing to deliver.
"""

import contextlib
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger.database import Conflict, Part, upsert
from cutonce.ledger.events import Event, append
from cutonce.ledger.records import OPEN, State
from cutonce.ledger.tables import deliveries, events, plans
from cutonce.values.digests import digest
from cutonce_adapters.base import Json

_d = deliveries.c
_UNHEARD = ((events.c.plan_id == _d.topic) & (events.c.id > _d.heard)) | (events.c.id == _d.lone_event)
# A plan's events commit in the order of their ids, as whoever appends one has locked the plan's row.
_NEXT = sa.select(sa.func.min(events.c.id)).where(_UNHEARD).scalar_subquery()
_OVER = _NEXT.is_(None) & ~sa.exists().where(plans.c.id == _d.topic, plans.c.state.in_([*OPEN, State.RUNNING]))


class Delivery(NamedTuple):
    """The next event that a channel has to hear of a topic."""

    topic: str
    """A plan's id, or the digest of an event that has no plan."""
    channel: str
    backend_ids: dict[str, str]
    failures: int
    due_at: float
    receipt: Json | None
    """What the channel kept from its last message on this topic."""
    event_id: int


class Deliveries(Part):
    def follow(
        self,
        connection: sa.Connection,
        topic: str,
        backend_ids: dict[str, str],
        channels: Collection[str],
        *,
        heard: int = 0,
        lone_event: int | None = None,
    ) -> int:
        """For the transaction in which a plan comes to need a person. Returns how many channels are new to it."""
        row = {"topic": topic, "backend_ids": backend_ids, "heard": heard, "lone_event": lone_event}
        follow = upsert(connection, deliveries).values(failures=0, due_at=self._clock()).on_conflict_do_nothing()
        return sum(connection.execute(follow, row | {"channel": channel}).rowcount for channel in channels)

    async def add_lone(self, event: Event, backend_ids: dict[str, str], channels: Collection[str]) -> None:
        """Adds an event that has no plan, unless an equal one still waits for every channel."""
        topic = digest([event.kind, event.details, backend_ids])

        def work(connection: sa.Connection) -> None:
            if not self.follow(connection, topic, backend_ids, channels, lone_event=append(connection, event)):
                raise Conflict("An equal event is waiting.")

        with contextlib.suppress(Conflict):
            await self._database.transact(work, durable=False)

    async def backlog(self, channels: Collection[str]) -> list[Delivery]:
        """Oldest first, whether or not they are due."""
        ours, next_id = _d.channel.in_(list(channels)), _NEXT.label("event_id")
        waiting = sa.select(*(_d[name] for name in Delivery._fields[:-1]), next_id).where(ours, _NEXT.is_not(None))
        return [Delivery(**row) for row in await self._database.rows(waiting.order_by(next_id))]

    async def claim(self, delivery: Delivery, lease: float) -> Event | None:
        """The event, if this process is the one that is to send it. Another may once the lease has run out."""
        unchanged = deliveries.update().where(_this(delivery), _d.due_at == delivery.due_at)
        event = sa.select(*(events.c[name] for name in Event._fields)).where(events.c.id == delivery.event_id)

        def work(connection: sa.Connection) -> Event | None:
            won = connection.execute(unchanged.values(due_at=self._clock() + lease)).rowcount
            row: Any = won and connection.execute(event).first()
            return Event(*row) if row else None

        return await self._database.transact(work, durable=False)

    async def postpone(self, delivery: Delivery, seconds: float, *, failed: bool) -> None:
        later = {"failures": delivery.failures + failed, "due_at": self._clock() + seconds}
        await self._database.change(deliveries.update().where(_this(delivery)).values(later))

    async def settle(self, delivery: Delivery, receipt: Json | None) -> None:
        """The event has been sent, passed over or given up on."""
        # The time must differ from any that a rival has read, or its claim would pass.
        due_at = max(self._clock(), delivery.due_at + 1e-6)
        heard = {"heard": delivery.event_id, "lone_event": None, "failures": 0, "due_at": due_at, "receipt": receipt}

        def work(connection: sa.Connection) -> None:
            connection.execute(deliveries.update().where(_this(delivery)).values(heard))
            connection.execute(deliveries.delete().where(_this(delivery), _OVER))

        await self._database.transact(work, durable=False)

    async def drop_before(self, moment: float) -> int:
        """Drops what no proxy has come for, as its channel or its backends have left every policy."""
        live = sa.exists().where(plans.c.id == _d.topic, plans.c.expires_at > moment)
        return await self._database.change(deliveries.delete().where(_OVER | ((_d.due_at < moment) & ~live)))


def _this(delivery: Delivery) -> sa.ColumnElement[bool]:
    return (_d.topic == delivery.topic) & (_d.channel == delivery.channel)
