"""A row for every call, backend call and failed sign-in, written in batches off the request's path."""

import asyncio
import functools
import logging
import time
from collections import Counter
from collections.abc import Callable
from itertools import chain, count, islice
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.ledger.database import Database, upsert
from cutonce.ledger.events import Event, drop_old
from cutonce.ledger.outlines import CALLED, DATA
from cutonce.ledger.records import LedgerError
from cutonce.ledger.tables import calls, catalogs, events, sessions, storable
from cutonce.values.scrubbing import scrubbed, scrubbed_quote
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode

log = logging.getLogger(__name__)

CANCELLED = "cancelled"
"""The status of a call that ended with no answer."""

MAX_ARGUMENT_BYTES = 16 << 10
"""Longer arguments are left out of a row."""

_INTERVAL = 0.2
_MAX_WAITING = 20_000
_RECENT = 2000
_RENEWAL = 3600.0
"""A catalog that is in use is written again this often, so that retention does not delete it."""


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
    roles: str | None
    """The caller's claims, as JSON."""
    outline: str | None
    """The result's outline, as JSON. A script's has under `CALLED` the last outline of each name that it called."""
    catalog: str | None
    """The id of the catalog that was in use for the call."""
    session: str | None = None
    standing: str | None = None
    """What moved its gate from the one that the rules gave, and who had to approve, as JSON."""


def _insert(connection: sa.Connection, records: list[CallRecord]) -> None:
    """Goes to the driver directly, as binding each value through SQLAlchemy would cost more than the insert.

    A statement takes many rows, because after each one the ledger's thread must wait for the interpreter again.
    """
    for size in (128, 16, 1):
        whole = len(records) - len(records) % size
        if groups := [tuple(chain.from_iterable(records[i : i + size])) for i in range(0, whole, size)]:
            connection.exec_driver_sql(_statement(connection.dialect.name, size), groups)
        records = records[whole:]


@functools.cache
def _statement(dialect: str, rows: int) -> str:
    places = (f"${i}" if dialect == "postgresql" else "?" for i in count(1))
    values = ", ".join(f"({', '.join(islice(places, len(CallRecord._fields)))})" for _ in range(rows))
    return f"INSERT INTO calls ({', '.join(CallRecord._fields)}) VALUES {values}"


_APPEND = events.insert()
_SEEN = ("caller", "id", "client", "folder", "started_at", "last_at")


def _store_catalogs(connection: sa.Connection, rows: list[Json]) -> None:
    new = upsert(connection, catalogs)
    connection.execute(new.on_conflict_do_update(index_elements=["id"], set_=dict(new.excluded)), rows)


@functools.lru_cache(maxsize=4)
def _store_sessions(engine: sa.Engine) -> sa.Insert:
    """Every write needs this statement, and building it costs more than running it."""
    new, old = upsert(engine, sessions), sessions.c
    merged: Json = {name: sa.func.coalesce(old[name], new.excluded[name]) for name in ("client", "folder")}
    merged["last_at"] = sa.case((old.last_at > new.excluded.last_at, old.last_at), else_=new.excluded.last_at)
    return new.on_conflict_do_update(index_elements=["caller", "id"], set_=merged)


def shown_call(row: Any) -> Json:
    args, roles = (decode(row[key] or "null") for key in ("args", "roles"))
    return {**row, "args": scrubbed(args), "reason": scrubbed_quote(row["reason"], args), "roles": roles}


class AuditLog:
    def __init__(self, database: Database) -> None:
        self.dropped = 0
        self._database = database
        self._waiting: list[CallRecord] = []
        self._events: list[Event] = []
        self._failures: Counter[str] = Counter()
        """Failed sign-ins by kind. They are only counted, so that a flood of them cannot crowd out a call."""
        self._reported = 0
        """How many of the dropped rows the ledger has been told of."""
        self._wake = asyncio.Event()
        self._failing = False
        self._catalogs: dict[str, Json] = {}
        """Snapshots that have yet to be written, by id."""
        self._sessions: dict[tuple[str, str], Json] = {}
        """Those that have had a call since the last flush, by caller and id."""
        self._catalog: object = None
        self._catalog_id = ""
        self._catalog_due = 0.0

    def add(self, record: CallRecord, client: str | None = None, folder: object = None) -> None:
        """`client` and `folder` describe the call's session, unless it has been described before.

        With no `folder`, the call is a person's, and does not count as a use of the session.
        """
        if len(self._waiting) >= _MAX_WAITING:
            self.dropped += 1
            return
        if "\0" in f"{record.caller}{record.tool}{record.target}{record.reason}":
            record = CallRecord(*(storable(each) if isinstance(each, str) else each for each in record))  # type: ignore[arg-type]
        if record.session and folder:
            if (seen := self._sessions.get(key := (record.caller, record.session))) is None:
                seen = self._sessions[key] = dict(zip(_SEEN, (*key, client, str(folder), record.at), strict=False))
            seen["last_at"] = record.at + record.seconds
        self._waiting.append(record)
        self._wake.set()

    def add_event(self, event: Event) -> None:
        if len(self._events) >= _MAX_WAITING:
            self.dropped += 1
            return
        self._events.append(event)
        self._wake.set()

    def add_failed_sign_in(self, kind: str) -> None:
        self._failures[kind] += 1
        self._wake.set()

    def catalog_id(self, catalog: object, now: float, describe: Callable[[], tuple[str, Json]]) -> str:
        """`describe` gives the id and the snapshot, and is called only if the catalog has changed or is due to be
        written again.
        """
        if catalog is not self._catalog or now >= self._catalog_due:
            self._catalog_id, snapshot = describe()
            self._catalogs[self._catalog_id] = {"id": self._catalog_id, "at": now, "snapshot": snapshot}
            self._catalog, self._catalog_due = catalog, now + _RENEWAL
        return self._catalog_id

    async def keep_flushing(self) -> None:
        while True:
            await self._wake.wait()
            await asyncio.sleep(_INTERVAL)
            await self.flush()

    async def flush(self) -> None:
        """Rows that the ledger refuses wait for the next attempt."""
        batch, self._waiting = self._waiting, []
        told, self._events = self._events, []
        failures, self._failures = self._failures, Counter()
        lost, self._reported = self.dropped - self._reported, self.dropped
        self._wake.clear()
        counts = [Event(time.time(), "sign_in_failed", details={"with": k, "count": n}) for k, n in failures.items()]
        if lost:
            counts.append(Event(time.time(), "dropped", reason="The ledger was down.", details={"count": lost}))
        if not (batch or told or counts):
            return
        snapshots, self._catalogs = self._catalogs, {}
        seen, self._sessions = self._sessions, {}

        def write(connection: sa.Connection) -> None:
            if snapshots:
                _store_catalogs(connection, [snapshots[key] for key in sorted(snapshots)])
            if seen:
                connection.execute(_store_sessions(connection.engine), [seen[key] for key in sorted(seen)])
            _insert(connection, batch)
            if told or counts:
                connection.execute(_APPEND, [each._asdict() for each in (*told, *counts)])

        try:
            await self._database.transact(write)
            self._failing = False
        except LedgerError as error:
            if not self._failing:
                log.error("audit rows are waiting: %s", error)
            self._failing = True
            self._catalogs = snapshots | self._catalogs
            self._sessions |= seen
            self._failures += failures
            self._reported -= lost
            told += self._events
            self._events = told[:_MAX_WAITING]
            self.dropped += len(told) - len(self._events)
            later, self._waiting = self._waiting, batch
            self._wake.set()
            for record in later:
                self.add(record)

    async def latest(self, limit: int, since: float | None = None, **equal: Any) -> list[Json]:
        """Oldest first."""
        shown = [column for column in calls.c if column.name not in ("outline", "catalog", "standing")]
        query = (
            sa.select(*shown)
            .filter_by(**equal)
            .where(calls.c.at >= (since or 0))
            .order_by(calls.c.at.desc(), calls.c.id.desc())
            .limit(limit)
        )
        rows = await self._database.rows(query)
        return [shown_call(row) for row in reversed(rows)]

    async def outlines(self, caller: str, catalog: str) -> Json:
        """By name, the fullest outline of data that this caller's calls have left among the log's latest rows."""
        await self.flush()
        recent = sa.select(calls).order_by(calls.c.id.desc()).limit(_RECENT).subquery().c
        query = sa.select(recent.tool, recent.outline).where(recent.caller == caller, recent.catalog == catalog)
        rows = await self._database.rows(query.where(recent.outline.is_not(None)).distinct())
        outlines = ((row["tool"], decode(row["outline"])) for row in rows)
        named = ((k, v.get(DATA)) for tool, own in outlines for k, v in own.get(CALLED, {tool: own}).items())
        return dict(sorted(named, key=lambda each: len(str(each))))

    async def drop_before(self, moment: float) -> int:
        await self._database.change(catalogs.delete().where(catalogs.c.at < moment - _RENEWAL))
        return await drop_old(self._database, calls, moment)
