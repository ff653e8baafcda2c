"""The backend tools that have answered in each session, for `called()`."""

import sqlalchemy as sa

from cutonce.calls.caller import Caller
from cutonce.ledger.database import Part, upsert
from cutonce.ledger.tables import answered, storable
from cutonce.values.digests import digest

_OF_SESSION = sa.select(answered.c.tool).where(answered.c.session == sa.bindparam("session"))


class Answered(Part):
    async def tools(self, caller: Caller) -> list[str]:
        return [row["tool"] for row in await self._database.rows(_OF_SESSION, {"session": _key(caller)})]

    async def add(self, caller: Caller, tool: str) -> None:
        row = {"session": _key(caller), "tool": storable(tool), "at": self._clock()}
        await self._database.transact(lambda db: db.execute(upsert(db, answered).on_conflict_do_nothing(), row))

    async def drop_before(self, moment: float) -> int:
        return await self._database.change(answered.delete().where(answered.c.at < moment))


def _key(caller: Caller) -> str:
    return digest([caller.id, caller.session])
