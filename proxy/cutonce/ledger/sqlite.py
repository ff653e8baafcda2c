"""SQLite, on one connection and one thread: it has one writer, and a queue is fairer than its busy-waiting.

A whole transaction goes to the thread at once. Crossing over for each statement would cost more than the commit.
"""

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa

from cutonce.ledger.records import LedgerError
from cutonce_adapters.tasks import outlasting

T = TypeVar("T")


class Sqlite:
    errors: tuple[type[Exception], ...] = (sqlite3.Error,)

    def __init__(self, url: sa.URL, patience: float) -> None:
        self._file = None if url.database in (None, "", ":memory:") else Path(str(url.database))
        self._patience = patience
        self._thread = ThreadPoolExecutor(1, "ledger")
        self._engine = sa.create_engine("sqlite://", creator=self._connect, poolclass=sa.StaticPool)

    async def transact(self, work: Callable[[sa.Connection], T]) -> T:
        too_late = time.monotonic() + 3 * self._patience

        def run() -> T:
            if time.monotonic() > too_late:
                raise TimeoutError("too much is waiting for it")
            with self._engine.begin() as connection:
                return work(connection)

        return await self._on_thread(run)

    @contextlib.asynccontextmanager
    async def pages(self, query: sa.Executable, size: int) -> AsyncIterator[AsyncIterator[Sequence[Any]]]:
        async def fetch() -> AsyncIterator[Sequence[Any]]:
            while page := await self._on_thread(lambda: result.fetchmany(size)):
                yield page

        result = await self.transact(lambda connection: connection.execute(query))
        try:
            yield fetch()
        finally:
            await self._on_thread(result.close)

    async def close(self) -> None:
        await self._on_thread(self._engine.dispose)
        self._thread.shutdown(wait=False)

    async def _on_thread(self, work: Callable[[], T]) -> T:
        return await outlasting(asyncio.wrap_future(self._thread.submit(work)))

    def _connect(self) -> sqlite3.Connection:
        if self._file:
            _create(self._file)
        connection = sqlite3.connect(self._file or ":memory:", timeout=self._patience)
        for attempts_left in reversed(range(50)):
            try:
                connection.executescript(
                    "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
                )
                break
            except sqlite3.Error as error:
                # Two processes that switch a new file to WAL at once get this error without any waiting.
                if "locked" not in str(error) or not attempts_left:
                    connection.close()
                    raise
                time.sleep(0.02)
        return connection


def _create(file: Path) -> None:
    """For its owner's eyes only."""
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not file.exists():  # Closing a file that is in use would drop this process's locks on it.
            os.close(os.open(file, os.O_CREAT, 0o600))
    except OSError as error:
        raise LedgerError(f"Cannot create the ledger {file}: {error.strerror}.") from None
