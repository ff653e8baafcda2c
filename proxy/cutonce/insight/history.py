"""Queries over the audit rows. Long answers come in pages, so memory does not grow with the ledger."""

from collections.abc import Collection
from types import SimpleNamespace
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.calls.answers import REFUSALS, Status
from cutonce.catalog.snapshots import Snapshot
from cutonce.ledger import large_values
from cutonce.ledger.database import Database, Pages
from cutonce.ledger.tables import Abridged, calls, catalogs, contents, events, plans
from cutonce.values.scrubbing import scrubbed

_c = calls.c
_DECIDED = _c["catalog", "tool", "target", "caller", "roles", "args", "risk", "gate", "status", "session", "standing"]
_WORKED = (_c.status.in_([Status.PASSED.value, Status.APPLIED.value]), ~_c.error, _c.args.is_not(None))


class Burst(NamedTuple):
    caller: str
    first: float
    last: float


class History:
    def __init__(self, database: Database, since: float | None = None) -> None:
        self._database = database
        self._since = since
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
        return scrubbed(rows[0]["reason"]) if rows else None

    def worked(self, bursts: Collection[Burst] = ()) -> Pages:
        """Calls that ran without an error, each caller's in order. `bursts` narrows them."""
        query = sa.select(_c.at, _c.caller, _c.catalog, _c.target, _c.risk, _c.gate, _c.args, _c.outline)
        if bursts:
            query = query.where(sa.or_(*((_c.caller == who) & _c.at.between(a, b) for who, a, b in bursts)))
        return self._database.pages(query.where(*self._period, *_WORKED).order_by(_c.caller, _c.at, _c.id))

    def distinct(self) -> Pages:
        """Calls that are alike in all that a decision sees and in how it went, each kind with its number as `n`."""
        query = sa.select(*_DECIDED, sa.func.count().label("n")).where(*self._period)
        return self._database.pages(query.group_by(*_DECIDED))

    def in_order(self, lead: float) -> Pages:
        """Each call by itself, with the `calls` of its plan unless that was a person's own.

        It starts `lead` seconds before the period, and those calls have an `n` of 0.
        """
        n = sa.literal(1) if self._since is None else sa.case((_c.at >= self._since, 1), else_=0)
        by_agent = plans.c.decided_at.is_(None) | (plans.c.decided_at > plans.c.created_at)
        planned = sa.select(contents.c.calls).join(plans).where(plans.c.id == _c.plan_id, by_agent).scalar_subquery()
        query = sa.select(*_DECIDED, n.label("n"), _c.id, _c.at, _c.error, _c.plan_id, planned.label("calls"))
        return self._database.pages(query.where(_c.at >= (self._since or 0) - lead).order_by(_c.at, _c.id))

    async def whole(self, row: Any) -> Any:
        """A row of `in_order`, with any large values of its `calls` put back."""
        if not isinstance(getattr(row, "calls", None), Abridged):
            return row
        return SimpleNamespace(**await self._database.transact(lambda db: large_values.restored(db, row._asdict())))

    async def resets(self) -> list[tuple[float, str, str]]:
        """When a person reset which budget and account, oldest first."""
        query = sa.select(events.c.at, events.c.details).where(events.c.kind == "reset").order_by(events.c.at)
        rows = await self._database.rows(query)
        return [(row["at"], row["details"]["budget"], row["details"]["account"]) for row in rows]
