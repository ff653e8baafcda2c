"""Locks that keep runs apart, across processes.

A lock's name is a path, and it conflicts with every path above or below it. A name that ends in `/` is shared: it
conflicts only with names that are not. One row has all of a call's names, so they are taken at once or not at all. The
row waits until it conflicts with no holder and with no waiter that arrived before it. It has a lease until a run
starts. From then on it belongs to the run, and goes only when the run ends, which after a crash is when recovery has.
"""

import asyncio
import contextlib
import functools
import secrets
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import sqlalchemy as sa

from cutonce.files.paths import overlap
from cutonce.ledger.database import Database, Part
from cutonce.ledger.records import LedgerError
from cutonce.ledger.tables import locks, plans

SHARED = "/"

_POLL = 0.03
_ABANDONED_LEASES = 4
_PROBE = [" " * (64 << 10)]

_ONE_AT_A_TIME = sa.select(sa.func.pg_advisory_xact_lock(0x6375746C6F636B))
_DROP_LAPSED = locks.delete().where(locks.c.lease_until < sa.bindparam("now"))
_ROWS = sa.select(locks.c.holder, locks.c.names, locks.c.waiting_since, locks.c.plan_id, plans.c.lease_until).outerjoin(
    plans, plans.c.id == locks.c.plan_id
)
_ADD = locks.insert()
_UNCLAIMED = (locks.c.holder == sa.bindparam("who")) & locks.c.plan_id.is_(None)
_UPDATE = locks.update().where(_UNCLAIMED)
_RELEASE = locks.delete().where(_UNCLAIMED)
_RELEASE_RUN = locks.delete().where(locks.c.plan_id == sa.bindparam("plan"))


class LockTimeout(Exception):
    def __init__(self, abandoned_run: str | None = None) -> None:
        self.abandoned_run = abandoned_run
        """The run that holds the lock, if its process has stopped and no other recovers it."""


class LockLost(Exception):
    """The holder was silent for a whole lease before its run started."""


@dataclass(slots=True)
class Hold:
    names: frozenset[str]
    holder: str
    claimed: bool = False


class _Row(NamedTuple):
    holder: str
    names: list[str]
    waiting_since: float | None
    """None once it holds its locks."""
    run: str | None = None
    run_lease_until: float = 0


@dataclass(slots=True)
class _Waiter:
    row: _Row
    lease: float
    rival: _Row | None = None
    """What was in its way at the last look."""
    turn: asyncio.Future[Exception | None] = field(default_factory=asyncio.Future)
    """Done once it holds its locks, or with the ledger's error."""


def conflict(these: list[str], those: list[str]) -> bool:
    return any(
        overlap([name for name in one if not name.endswith(SHARED)], [name.removesuffix(SHARED) for name in other])
        for one, other in ((these, those), (those, these))
    )


class Locks(Part):
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        super().__init__(database, clock)
        self._waiters: dict[str, _Waiter] = {}
        self._changed = asyncio.Event()
        self._looking = asyncio.Lock()
        self._serving: asyncio.Task[None] | None = None

    @property
    def waiting(self) -> int:
        """How many calls of this process wait for another run."""
        return sum(each.rival is not None for each in self._waiters.values())

    @contextlib.asynccontextmanager
    async def hold(
        self, names: frozenset[str], lease: float, wait: float | None, check: Callable[[], None], arrived: float
    ) -> AsyncIterator[Hold]:
        """Raises `LockTimeout` after `wait` seconds. `check` is called while waiting, and may raise to give up.

        `arrived`, a monotonic time, is the call's place in line. It keeps that when it asks again, as after a reload.
        """
        hold = Hold(names, secrets.token_hex(8))
        if not names:
            yield hold
            return
        check()
        row = _Row(hold.holder, sorted(names), time.time() - (time.monotonic() - arrived))
        waiter = self._waiters[hold.holder] = _Waiter(row, lease)
        self._changed.set()
        if not self._serving or self._serving.done():
            self._serving = asyncio.create_task(self._serve())
        keeping = asyncio.create_task(self._keep(hold, lease))
        try:
            await self._wait(waiter, wait, check)
            yield hold
        finally:
            keeping.cancel()
            self._waiters.pop(hold.holder, None)
            if not hold.claimed:
                await asyncio.shield(self._release(hold))
            self._changed.set()

    async def probe(self) -> None:
        """Raises unless the ledger can take a write of a usual size. The row has lapsed already, and locks nothing."""

        def work(connection: sa.Connection) -> None:
            self._begin(connection)
            connection.execute(_ADD, {"holder": secrets.token_hex(8), "names": _PROBE, "lease_until": 0})

        await self._database.transact(work, durable=False)

    async def _wait(self, waiter: _Waiter, wait: float | None, check: Callable[[], None]) -> None:
        started = time.monotonic()
        while not (await asyncio.wait([waiter.turn], timeout=_POLL))[0]:
            if rival := waiter.rival:
                check()
                waited = time.monotonic() - started
                if rival.run and rival.run_lease_until < self._clock() and waited > _ABANDONED_LEASES * waiter.lease:
                    raise LockTimeout(rival.run)
                if wait is not None and waited >= wait:
                    raise LockTimeout
        if error := waiter.turn.result():
            raise error

    async def _release(self, hold: Hold) -> None:
        async with self._looking:  # A look that is under way may yet add the row.
            pass
        with contextlib.suppress(LedgerError):  # The lease then ends the hold.
            await self._database.transact(lambda db: db.execute(_RELEASE, {"who": hold.holder}), durable=False)

    async def _serve(self) -> None:
        """Asks the ledger for all of this process's waiters at once. Only polling shows what other processes did."""
        while self._waiters:
            self._changed.clear()
            async with self._looking:
                waiters, rivals, error = dict(self._waiters), {}, None
                try:
                    rivals = await self._database.transact(functools.partial(self._look, waiters), durable=False)
                except Exception as failure:
                    error = failure
            for holder, waiter in waiters.items():
                waiter.rival = rivals.get(holder)
                if not waiter.rival:
                    self._waiters.pop(holder, None)
                    waiter.turn.set_result(error)
            if self._waiters:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._changed.wait(), _POLL)

    def _look(self, waiters: dict[str, _Waiter], connection: sa.Connection) -> dict[str, _Row]:
        """Puts the waiters in line, and gives locks to those whose turn it is. Returns each other one's rival."""
        self._begin(connection)
        stored = {row.holder: _Row(*row) for row in connection.execute(_ROWS).all()}
        line = {holder: waiter.row for holder, waiter in waiters.items()} | stored
        ahead: dict[tuple[str, ...], _Row] = {}
        rivals, new = {}, []
        for row in sorted(line.values(), key=lambda row: (row.waiting_since or 0, row.holder)):
            if waiter := waiters.get(row.holder):
                if rival := next((each for each in ahead.values() if conflict(each.names, row.names)), None):
                    rivals[row.holder] = rival
                place = {"waiting_since": rival and row.waiting_since, "lease_until": self._clock() + waiter.lease}
                if row.holder not in stored:
                    new.append({"holder": row.holder, "names": row.names, **place})
                elif not rival:
                    connection.execute(_UPDATE, {"who": row.holder, **place})
            ahead.setdefault(tuple(row.names), row)
        if new:
            connection.execute(_ADD, new)
        return rivals

    def _begin(self, connection: sa.Connection) -> None:
        """Keeps other takers out until the commit. In SQLite, the first write does that."""
        if connection.dialect.name == "postgresql":
            connection.execute(_ONE_AT_A_TIME)
        connection.execute(_DROP_LAPSED, {"now": self._clock()})

    async def _keep(self, hold: Hold, lease: float) -> None:
        while True:
            await asyncio.sleep(lease / 4)
            if hold.claimed:
                return
            with contextlib.suppress(LedgerError):  # The claim will find out.
                await self._database.change(_UPDATE, {"who": hold.holder, "lease_until": self._clock() + lease})


def give_to_run(connection: sa.Connection, hold: Hold, plan_id: str) -> None:
    """For the transaction that starts a run."""
    row = {"who": hold.holder, "plan_id": plan_id, "lease_until": None}
    if hold.names and connection.execute(_UPDATE, row).rowcount != 1:
        raise LockLost


def release_run(connection: sa.Connection, plan_id: str) -> None:
    """For the transaction that ends a run."""
    connection.execute(_RELEASE_RUN, {"plan": plan_id})
