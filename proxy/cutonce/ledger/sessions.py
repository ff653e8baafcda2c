"""Sessions: which one a call belongs to, who had it where, and which tools have answered in it."""

import secrets
from collections.abc import Callable
from typing import NamedTuple

import sqlalchemy as sa

from cutonce.calls.caller import Caller
from cutonce.ledger.database import Conflict, Part, upsert
from cutonce.ledger.tables import answered, sessions, storable
from cutonce.values.digests import digest
from cutonce_adapters.base import Json

PAUSE = 1800.0
"""After this many seconds without a call, a caller who names no session begins another."""
_OF_SESSION = sa.select(answered.c.tool).where(answered.c.session == sa.bindparam("session"))


class SessionRecord(NamedTuple):
    caller: str
    id: str
    client: str | None
    folder: str | None
    started_at: float
    last_at: float | None
    """None until it has had a call."""
    link: str | None
    """What later calls find it by: its client's process, or its caller. One session at a time has a link."""
    proxies: list[str] | None
    """The stdio proxies that have served it."""
    alias: str | None
    """The id by which its client's hooks know it."""


Choice = Callable[[SessionRecord | None], Json]
"""Takes the session that has a link, and gives the fields to set. Another `id` passes the link on."""


class Sessions(Part):
    async def for_caller(self, caller: str) -> str:
        """The session of a caller who names none."""
        now = self._clock()

        def choose(last: SessionRecord | None) -> Json:
            goes_on = last and now - (last.last_at or last.started_at) < PAUSE
            return {"id": last.id if last and goes_on else new_id()}

        return await self.link(caller, f"caller/{caller}", choose)

    async def by_alias(self, caller: str, alias: str) -> str | None:
        query = sa.select(sessions.c.id).filter_by(caller=caller, alias=alias).order_by(sessions.c.started_at.desc())
        return next((row["id"] for row in await self._database.rows(query)), None)

    async def latest(self, limit: int | None = None) -> list[SessionRecord]:
        """Those that have had a call, the most recently used first."""
        return await self._select(sa.true(), limit)

    async def named(self, start: str) -> list[SessionRecord]:
        """Those whose id or alias starts so."""
        columns = (sessions.c.id, sessions.c.alias)
        return await self._select(sa.or_(*(sa.func.substr(each, 1, len(start)) == start for each in columns)))

    async def _select(self, condition: sa.ColumnElement[bool], limit: int | None = None) -> list[SessionRecord]:
        query = sessions.select().where(condition, sessions.c.last_at.is_not(None)).order_by(sessions.c.last_at.desc())
        return [SessionRecord(**row) for row in await self._database.rows(query.limit(limit))]

    async def link(self, caller: str, link: str, choose: Choice) -> str:
        """Returns the chosen id. Of processes that race to begin a session, one does and the others join it."""

        def work(connection: sa.Connection) -> str:
            row = connection.execute(sessions.select().filter_by(link=link).with_for_update()).first()
            values = choose(SessionRecord(*row) if row else None) | {"link": link}
            if row and row.id != values["id"]:
                connection.execute(sessions.update().filter_by(link=link).values(link=None))
            chosen = sessions.update().filter_by(caller=caller, id=values["id"])
            if not connection.execute(chosen.values(values)).rowcount:
                connection.execute(sessions.insert(), {"caller": caller, "started_at": self._clock(), **values})
            return str(values["id"])

        try:
            return await self._database.transact(work, durable=False)
        except Conflict:
            return await self._database.transact(work, durable=False)

    async def drop_before(self, moment: float) -> None:
        ended = sa.func.coalesce(sessions.c.last_at, sessions.c.started_at)
        await self._database.change(sessions.delete().where(ended < moment))


def new_id() -> str:
    return secrets.token_hex(8)


class Answered(Part):
    """The backend tools that have answered in each session, for `called()`."""

    async def tools(self, caller: Caller) -> list[str]:
        return [row["tool"] for row in await self._database.rows(_OF_SESSION, {"session": _key(caller)})]

    async def add(self, caller: Caller, tool: str) -> None:
        row = {"session": _key(caller), "tool": storable(tool), "at": self._clock()}
        await self._database.transact(lambda db: db.execute(upsert(db, answered).on_conflict_do_nothing(), row))

    async def drop_before(self, moment: float) -> int:
        return await self._database.change(answered.delete().where(answered.c.at < moment))


def _key(caller: Caller) -> str:
    return digest([caller.id, caller.session])
