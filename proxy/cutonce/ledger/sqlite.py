"""SQLite, on one connection and one thread: it has one writer, and a queue is fairer than its busy-waiting.

A whole transaction goes to the thread at once. Crossing over for each statement would cost more than the commit.
Transactions that wait for the thread together share one commit, and so one wait for the disk.
"""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import sqlalchemy as sa

from cutonce.ledger.migrate import VERSION_TABLE
from cutonce.ledger.records import LedgerError
from cutonce_adapters.tasks import outlasting

T = TypeVar("T")

_LARGEST_GROUP = 32
"""Other processes cannot write while a group runs."""


class _Job(NamedTuple):
    work: Callable[[sa.Connection], Any]
    durable: bool
    too_late: float
    future: Future[Any]


class Sqlite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)

    def __init__(self, url: sa.URL, patience: float) -> None:
        self._file = None if url.database in (None, "", ":memory:") else Path(str(url.database))
        self._patience = patience
        self._inodes: dict[str, int | None] = {}
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._jobs: deque[_Job] = deque()
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.StaticPool)
        self._connection: sa.Connection | None = None

    async def transact(self, work: Callable[[sa.Connection], T], durable: bool) -> T:
        job = _Job(work, durable, time.monotonic() + 3 * self._patience, Future())
        self._jobs.append(job)
        self._thread.submit(self._commit_group)
        result: T = await outlasting(asyncio.wrap_future(job.future))
        return result

    @contextlib.asynccontextmanager
    async def pages(self, query: sa.Executable, size: int) -> AsyncIterator[AsyncIterator[Sequence[Any]]]:
        async def fetch() -> AsyncIterator[Sequence[Any]]:
            while page := await self._on_thread(lambda: result.fetchmany(size)):
                yield page

        result = await self.transact(lambda connection: connection.execute(query), durable=False)
        try:
            yield fetch()
        finally:
            await self._on_thread(result.close)

    async def close(self) -> None:
        if self._connection:
            await self._on_thread(self._connection.close)
        await self._on_thread(self._engine.dispose)
        self._thread.shutdown(wait=False)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await outlasting(asyncio.wrap_future(self._thread.submit(work)))

    def _commit_group(self) -> None:
        """Runs the jobs that are waiting, with one commit. No job that saw a write is answered before that commit."""
        if not (group := [self._jobs.popleft() for _ in range(min(len(self._jobs), _LARGEST_GROUP))]):
            return
        try:
            self._check_in_place()
            connection = self._connection = self._connection or self._engine.connect()
            with connection.begin():
                driver: Any = connection.connection.driver_connection
                driver.execute(f"PRAGMA synchronous = {'FULL' if any(job.durable for job in group) else 'NORMAL'}")
                answers = []
                for job in group:
                    answers.append(_run(job, connection, driver))
                    if not driver.in_transaction:
                        answers.pop()()
        except BaseException as error:
            answers = [partial(job.future.set_exception, error) for job in group if not job.future.done()]
        for answer in answers:
            answer()

    def _connect(self) -> sqlite3.Connection:
        if self._file:
            _create(self._file)
        connection = sqlite3.connect(self._file or ":memory:", timeout=self._patience)
        try:
            _refuse_foreign(connection)
            _configure(connection, time.monotonic() + self._patience)
        except sqlite3.Error:
            connection.close()
            raise
        if self._file:
            real = self._file.resolve()
            self._inodes = {path: _inode(path) for path in (str(real), f"{real}-wal")}
        return connection

    def _check_in_place(self) -> None:
        """SQLite would go on committing to a deleted file, which no approver sees and no crash leaves behind."""
        for path, inode in self._inodes.items():
            if _inode(path) != inode:
                raise OSError(f"{Path(path).name} was deleted or replaced while in use, so Cutonce must be restarted")


def _run(job: _Job, connection: sa.Connection, driver: sqlite3.Connection) -> Callable[[], None]:
    """Returns what answers the job. A job that fails takes back only its own writes.

    The driver begins a transaction at the first write, so that a group of reads never waits for another process.
    """
    if joins := driver.in_transaction:
        driver.execute("SAVEPOINT job")
    try:
        if time.monotonic() > job.too_late:
            raise TimeoutError("too much is waiting for it")
        answer = partial(job.future.set_result, job.work(connection))
    except Exception as error:
        if joins and not driver.in_transaction:  # SQLite has rolled the whole group back, as for a full disk.
            raise
        driver.execute("ROLLBACK TO job") if joins else driver.rollback()
        answer = partial(job.future.set_exception, error)
    if joins:
        driver.execute("RELEASE job")
    return answer


def _create(file: Path) -> None:
    """Makes the file private to its owner, even if it already exists and is empty."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():  # Closing a file that is in use would drop this process's locks on it.
            os.close(os.open(file, os.O_CREAT, 0o600))
        elif file.is_file() and not file.stat().st_size:
            with contextlib.suppress(PermissionError):  # A mounted file may be another user's.
                file.chmod(0o600)
    except OSError as error:
        raise LedgerError(f"Cannot create the ledger {file}: {error.strerror}.") from None


def _refuse_foreign(connection: sqlite3.Connection) -> None:
    """If the ledger were in a backend's own database, an agent's SQL could approve plans."""
    names = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if names and VERSION_TABLE not in names:
        raise sqlite3.DatabaseError("it is another program's database, and the ledger needs a file of its own")


def _configure(connection: sqlite3.Connection, deadline: float) -> None:
    while True:
        try:
            connection.executescript("PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON")
            connection.execute("PRAGMA schema_version").fetchall()  # The first read creates the `-wal` file.
            return
        except sqlite3.Error as error:
            # Two processes that switch a new file to WAL at once get this error without any waiting.
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _inode(path: str) -> int | None:
    try:
        return os.stat(path).st_ino
    except FileNotFoundError:
        return None
