"""A row for every call, written in batches off the request's path."""

import asyncio
import logging
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger.database import Database
from cutonce.ledger.records import LedgerError
from cutonce.ledger.tables import calls
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode

log = logging.getLogger(__name__)

_INTERVAL = 0.2
_MAX_WAITING = 20_000


class CallRecord(NamedTuple):
    at: float
    caller: str
    tool: str
    """The name that was called."""
    target: str | None
    """The backend's tool, or the intent, that the name led to."""
    risk: str | None
    gate: str | None
    status: str
    error: bool
    seconds: float
    result_bytes: int
    plan_id: str | None
    reason: str | None
    args: str | None
    """Masked, as JSON."""


class AuditLog:
    def __init__(self, database: Database) -> None:
        self.dropped = 0
        self._database = database
        self._waiting: list[CallRecord] = []
        self._wake = asyncio.Event()
        self._failing = False

    def add(self, record: CallRecord) -> None:
        if len(self._waiting) >= _MAX_WAITING:
            self.dropped += 1
        else:
            self._waiting.append(record)
            self._wake.set()

    async def keep_flushing(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_INTERVAL)
            await self.flush()

    async def flush(self) -> None:
        """Rows that the ledger refuses wait for the next attempt."""
        batch, self._waiting = self._waiting, []
        self._wake.clear()
        if not batch:
            return
        try:
            await self._database.change(calls.insert(), [record._asdict() for record in batch])
            self._failing = False
        except LedgerError as error:
            if not self._failing:
                log.error("audit rows are waiting: %s", error)
            self._failing = True
            later, self._waiting = self._waiting, batch
            self._wake.set()
            for record in later:
                self.add(record)

    async def latest(self, limit: int, **equal: Any) -> list[Json]:
        """Oldest first."""
        query = calls.select().filter_by(**equal).order_by(calls.c.at.desc(), calls.c.id.desc()).limit(limit)
        rows = await self._database.rows(query)
        return [{**row, "args": decode(row["args"] or "null")} for row in reversed(rows)]

    async def drop_before(self, moment: float) -> int:
        """Drops some of the rows from before `moment`, few enough not to hold up a write."""
        old = sa.select(calls.c.id).where(calls.c.at < moment).limit(5000)
        return await self._database.change(calls.delete().where(calls.c.id.in_(old)))
