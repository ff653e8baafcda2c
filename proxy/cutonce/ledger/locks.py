"""Locks that keep runs apart, across processes.

A lock's name is a path, and it conflicts with every path above or below it. One row holds all of a holder's locks, so
they are taken at once or not at all. The row has a lease until a run starts. From then on it belongs to the run, and
goes only when the run ends, which after a crash is when recovery has.
"""

import asyncio
import contextlib
import heapq
import secrets
import time
import weakref
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

import sqlalchemy as sa

from cutonce.files.paths import overlap
from cutonce.ledger.database import Database
from cutonce.ledger.records import LedgerError
from cutonce.ledger.tables import locks, plans

_POLL = 0.03
_LONGEST_STREAK = 1.0
"""A process whose calls have held a lock for this long in a row leaves a gap for other processes."""
_ABANDONED_LEASES = 4
_PROBE = [" " * (64 << 10)]

_ONE_AT_A_TIME = sa.select(sa.func.pg_advisory_xact_lock(0x6375746C6F636B))
_DROP_LAPSED = locks.delete().where(locks.c.lease_until < sa.bindparam("now"))
_HELD = sa.select(locks.c.names, locks.c.plan_id, plans.c.lease_until).outerjoin(plans, plans.c.id == locks.c.plan_id)
_TAKE = locks.insert()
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


class _Queue:
    """The calls of this process that want the same locks, oldest first. Only the first asks the ledger."""

    def __init__(self) -> None:
        self.busy_since = time.monotonic()
        self._taken = False
        self._turns: list[tuple[float, int, asyncio.Future[None]]] = []

    def join(self, arrived: float) -> asyncio.Future[None]:
        """Whoever gets its turn must `release`. Cancelling it before that leaves the queue."""
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        heapq.heappush(self._turns, (arrived, id(turn), turn))
        if not self._taken:
            self.release()
        return turn

    def release(self) -> None:
        while self._turns and self._turns[0][2].cancelled():
            heapq.heappop(self._turns)
        self._taken = bool(self._turns)
        if self._taken:
            heapq.heappop(self._turns)[2].set_result(None)


class Locks:
    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self.waiting = 0
        """How many calls of this process wait for locks that another run holds."""
        self._database = database
        self._clock = clock
        self._queues: weakref.WeakValueDictionary[frozenset[str], _Queue] = weakref.WeakValueDictionary()

    @contextlib.asynccontextmanager
    async def hold(
        self, names: frozenset[str], lease: float, wait: float | None, check: Callable[[], None], arrived: float
    ) -> AsyncIterator[Hold]:
        """Raises `LockTimeout` after `wait` seconds. `check` is called while waiting, and may raise to give up.

        `arrived` is the call's place in line, which it keeps when it has to ask again, as after a reload.
        """
        hold = Hold(names, secrets.token_hex(8))
        if not names:
            yield hold
            return
        queue = self._queues.setdefault(names, _Queue())
        deadline = None if wait is None else asyncio.get_running_loop().time() + wait
        async with contextlib.AsyncExitStack() as stack:
            await self._queue_up(queue, arrived, deadline, check)
            stack.callback(queue.release)
            await self._acquire(hold, lease, deadline, check, stack)
            stack.callback(asyncio.create_task(self._keep(hold, lease)).cancel)
            yield hold

    async def probe(self) -> None:
        """Raises unless the ledger can take a write of a usual size. The row has lapsed already, and locks nothing."""

        def work(connection: sa.Connection) -> None:
            self._begin(connection)
            connection.execute(_TAKE, {"holder": secrets.token_hex(8), "names": _PROBE, "lease_until": 0})

        await self._database.transact(work, durable=False)

    async def _queue_up(self, queue: _Queue, arrived: float, deadline: float | None, check: Callable[[], None]) -> None:
        check()
        if (turn := queue.join(arrived)).done():
            return
        self.waiting += 1
        try:
            while not (await asyncio.wait([turn], timeout=_POLL))[0]:
                check()
                if deadline is not None and asyncio.get_running_loop().time() >= deadline:
                    raise LockTimeout
        except BaseException:
            if not turn.cancel():
                queue.release()
            raise
        finally:
            self.waiting -= 1

    async def _acquire(
        self,
        hold: Hold,
        lease: float,
        deadline: float | None,
        check: Callable[[], None],
        stack: contextlib.AsyncExitStack,
    ) -> None:
        loop, queue = asyncio.get_running_loop(), self._queues[hold.names]
        if time.monotonic() - queue.busy_since > _LONGEST_STREAK:
            await asyncio.sleep(2 * _POLL)
            queue.busy_since = time.monotonic()
        attempt, started = self._attempt(hold, lease), loop.time()

        async def release() -> None:
            # An attempt runs to its end even if this call is cancelled. If the ledger fails, the lease ends the hold.
            with contextlib.suppress(LedgerError):
                if await attempt is None and not hold.claimed:
                    await self._database.transact(lambda db: db.execute(_RELEASE, {"who": hold.holder}), durable=False)

        stack.push_async_callback(release)
        while rival := await asyncio.shield(attempt):
            check()
            run, lease_until = rival
            if run and lease_until < self._clock() and loop.time() - started > _ABANDONED_LEASES * lease:
                raise LockTimeout(run)
            if deadline is not None and loop.time() >= deadline:
                raise LockTimeout
            self.waiting += 1
            try:
                await asyncio.sleep(_POLL)
            finally:
                self.waiting -= 1
            attempt = self._attempt(hold, lease)

    def _attempt(self, hold: Hold, lease: float) -> asyncio.Task[tuple[str | None, float] | None]:
        """Gives None if it took the locks, and else the run that is in the way, with the end of its lease."""

        def work(connection: sa.Connection) -> tuple[str | None, float] | None:
            self._begin(connection)
            for names, run, lease_until in connection.execute(_HELD).all():
                if overlap(names, hold.names):
                    return run, lease_until
            row = {"holder": hold.holder, "names": sorted(hold.names), "lease_until": self._clock() + lease}
            connection.execute(_TAKE, row)
            return None

        return asyncio.create_task(self._database.transact(work, durable=False))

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
