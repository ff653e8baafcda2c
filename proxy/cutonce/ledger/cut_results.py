"""The whole of each result that `limits.resultBytes` has cut, for a script's `result("ID")`."""

from typing import Any

import sqlalchemy as sa

from cutonce.ledger.database import Part
from cutonce.ledger.tables import cut_results
from cutonce_adapters.wire import decode, encode

MAX_BYTES = 64 << 20
"""For each caller. Past it, the oldest go first."""

_c = cut_results.c


class CutResults(Part):
    async def add(self, caller: str, result_id: str, value: Any, ttl: float) -> None:
        def store(connection: sa.Connection) -> None:
            row = {"id": result_id, "caller": caller, "size": len(data := encode(value)), "value": data.decode()}
            connection.execute(cut_results.insert(), row | {"expires_at": self._clock() + ttl})
            total = sa.func.sum(_c.size).over(order_by=[_c.expires_at.desc(), _c.id]).label("total")
            own = sa.select(_c.id, total).where(_c.caller == caller).subquery()
            connection.execute(
                cut_results.delete().where(_c.id.in_(sa.select(own.c.id).where(own.c.total > MAX_BYTES)))
            )

        await self._database.transact(store, durable=False)

    async def get(self, caller: str, result_id: str) -> Any:
        """None if it is unknown, another caller's, or no longer kept."""
        query = sa.select(_c.value).where(_c.id == result_id, _c.caller == caller, _c.expires_at > self._clock())
        return next((decode(row["value"]) for row in await self._database.rows(query)), None)

    async def drop_expired(self) -> None:
        await self._database.change(cut_results.delete().where(_c.expires_at <= self._clock()))
