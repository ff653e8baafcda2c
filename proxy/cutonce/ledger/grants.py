"""A person's approval of one kind of call, for a while."""

import dataclasses
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

import sqlalchemy as sa

from cutonce.errors import NotPossible
from cutonce.ledger import events, plans
from cutonce.ledger.database import Part
from cutonce.ledger.events import Event
from cutonce.ledger.tables import grants


@dataclass(slots=True, kw_only=True)
class Grant:
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    plan_id: str
    caller: str
    session: str | None
    """The only one in which it holds, or None for all."""
    backend_ids: dict[str, str]
    covers: list[str]
    """Backend tools, intents, or kinds of shell command."""
    roles: list[str]
    """Those that its plan needed of an approver."""
    granted_by: str
    created_at: float
    expires_at: float
    times: int | None = None
    """How many more calls it covers. None for any number."""


class GrantGone(Exception):
    """It expired, was revoked or was used up while a call was on its way."""


class Grants(Part):
    async def live(self, caller: str | None = None) -> list[Grant]:
        query = grants.select().where(self._live(), sa.true() if caller is None else grants.c.caller == caller)
        return [Grant(**row) for row in await self._database.rows(query.order_by(grants.c.expires_at))]

    async def find(self, prefix: str) -> Grant:
        prefix = prefix.strip().lower()
        found = [grant for grant in await self.live() if prefix and grant.id.startswith(prefix)]
        if not found:
            raise NotPossible(f"There is no grant `{prefix}` in force. See `cutonce grants`.")
        if len(found) > 1:
            raise NotPossible(f"More than one grant starts with `{prefix}`. Give more of its id.")
        return found[0]

    def add(self, connection: sa.Connection, grant: Grant, route: str) -> None:
        """For the transaction that approves its plan."""
        connection.execute(grants.insert(), dataclasses.asdict(grant))
        plans.count(connection, "granted")
        details = {"grant": grant.id, "caller": grant.caller, "covers": grant.covers, "times": grant.times}
        details["expiresAt"] = grant.expires_at  # type: ignore[assignment]
        events.append(
            connection, Event(grant.created_at, "granted", grant.plan_id, grant.granted_by, route, None, details)
        )

    def use(self, connection: sa.Connection, plan_id: str, uses: Mapping[str, int]) -> None:
        """For the transaction that starts a run. `uses` says how many of its calls each grant covers."""
        for grant_id, count in sorted(uses.items()):
            enough = grants.c.times.is_(None) | (grants.c.times >= count)
            update = grants.update().where(grants.c.id == grant_id, self._live(), enough)
            if not (grant := connection.execute(update.values(times=grants.c.times - count).returning(grants)).first()):
                raise GrantGone
            details = {"grant": grant_id, "madeWith": grant.plan_id, "calls": count}
            events.append(
                connection, Event(self._clock(), "preapproved", plan_id, grant.granted_by, "grant", None, details)
            )

    async def revoke(self, grant: Grant, who: str, route: str) -> None:
        def work(connection: sa.Connection) -> None:
            if connection.execute(grants.delete().where(grants.c.id == grant.id)).rowcount:
                events.append(
                    connection, Event(self._clock(), "revoked", grant.plan_id, who, route, None, {"grant": grant.id})
                )

        await self._database.transact(work)

    async def drop_expired(self) -> None:
        await self._database.change(grants.delete().where(~self._live()))

    def _live(self) -> sa.ColumnElement[bool]:
        return (grants.c.expires_at > self._clock()) & (sa.func.coalesce(grants.c.times, 1) > 0)
