"""Queries over the audit rows. Long answers come in pages, so memory does not grow with the ledger."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from cutonce.answers import REFUSALS, Status
from cutonce.catalog.snapshots import Snapshot
from cutonce.ledger.database import Database, Pages
from cutonce.ledger.tables import calls, catalogs

_c = calls.c
_WORKED = (_c.status.in_([Status.PASSED.value, Status.APPLIED.value]), ~_c.error, _c.args.is_not(None))


class Burst(NamedTuple):
    caller: str
    first: float
    last: float


class History:
    def __init__(self, database: Database, since: float | None = None) -> None:
        self._database = database
        self._period = [] if since is None else [_c.at >= since]

    async def snapshots(self) -> dict[str, Snapshot]:
        """By id, the newest first."""
        rows = await self._database.rows(catalogs.select().order_by(catalogs.c.at.desc()))
        return {row["id"]: Snapshot.parse(row["snapshot"]) for row in rows}

    async def is_empty(self) -> bool:
        return not await self._database.rows(sa.select(_c.id).where(*self._period).limit(1))

    async def count(self, *, worked: bool = False) -> int:
        query = sa.select(sa.func.count().label("n")).select_from(calls).where(*self._period, *_WORKED * worked)
        return int((await self._database.rows(query))[0]["n"])

    def tallies(self) -> Pages:
        """Calls and result bytes by catalog, name, status, error and duration, which is rounded to two digits."""
        scales = [(10.0**power, 10.0 ** (2 - power)) for power in range(-3, 3)]
        rounded = sa.case(
            *((_c.seconds < below, sa.func.round(_c.seconds * scale) / scale) for below, scale in scales),
            else_=sa.func.round(_c.seconds),
        )
        keys = (_c.catalog, _c.tool, _c.status, _c.error, rounded.label("rounded"))
        query = sa.select(*keys, sa.func.count(), sa.func.sum(_c.result_bytes)).where(*self._period)
        return self._database.pages(query.group_by(*keys[:-1], sa.text("rounded")))

    async def commonest_refusal(self, tool: str) -> str | None:
        refused = _c.status.in_([status.value for status in REFUSALS])
        query = sa.select(_c.reason).where(*self._period, _c.tool == tool, refused).group_by(_c.reason)
        rows = await self._database.rows(query.order_by(sa.func.count().desc(), _c.reason).limit(1))
        return rows[0]["reason"] if rows else None

    def worked(self, bursts: Collection[Burst] = ()) -> Pages:
        """Calls that ran without an error, each caller's in order. `bursts` narrows them."""
        query = sa.select(_c.at, _c.caller, _c.catalog, _c.target, _c.risk, _c.gate, _c.args, _c.outline)
        if bursts:
            query = query.where(sa.or_(*((_c.caller == who) & _c.at.between(a, b) for who, a, b in bursts)))
        return self._database.pages(query.where(*self._period, *_WORKED).order_by(_c.caller, _c.at, _c.id))

    def distinct(self) -> Pages:
        """Calls that are alike in all that a decision sees and in how it went, each kind with its number as `n`."""
        keys = (_c.catalog, _c.tool, _c.target, _c.caller, _c.roles, _c.args, _c.risk, _c.gate, _c.status, _c.session)
        query = sa.select(*keys, _c.standing, sa.func.count().label("n")).where(*self._period)
        return self._database.pages(query.group_by(*keys, _c.standing))
