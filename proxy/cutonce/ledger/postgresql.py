"""PostgreSQL, through asyncpg and a pool.

A pooler such as PgBouncer gives each transaction to any server connection. So nothing may outlast a transaction: no
named prepared statement, no setting and no lock.
"""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

import asyncpg  # type: ignore[import-untyped]
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from cutonce.ledger.postgresql_url import target
from cutonce_adapters.tasks import Tasks

T = TypeVar("T")


class _Connection(asyncpg.Connection):  # type: ignore[misc]
    async def execute(self, query: str, *args: Any, **options: Any) -> Any:
        # A replica that freezes in a transaction must not keep its locks from the one that recovers its run.
        # Sent with the BEGIN, the setting takes no round trip of its own.
        if query.startswith("BEGIN"):
            query += "; SET LOCAL idle_in_transaction_session_timeout = '10s'"
        return await super().execute(query, *args, **options)


class Postgresql:
    errors: tuple[type[Exception], ...] = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self, url: sa.URL, patience: float) -> None:
        self._target = target(url, patience)
        self._patience = patience
        self._tasks = Tasks()
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            connect_args={"async_creator_fn": self._connect, "prepared_statement_cache_size": 0},
            pool_pre_ping=True,
            pool_timeout=3 * patience,
        )

    async def _connect(self) -> Any:
        connect = functools.partial(
            asyncpg.connect,
            timeout=self._target.timeout,
            command_timeout=6 * self._patience,
            statement_cache_size=0,
            connection_class=_Connection,
        )
        *others, last = self._target.dsns
        for dsn in others:
            with contextlib.suppress(OSError, asyncpg.CannotConnectNowError, asyncpg.TargetServerAttributeNotMatched):
                return await connect(dsn)
        return await connect(last)

    async def transact(self, work: Callable[[sa.Connection], T], durable: bool) -> T:
        """Always durable: asking for less would take a round trip of its own."""

        async def run() -> T:
            async with self._engine.begin() as connection:
                return await connection.run_sync(work)

        return await self._tasks.shield(run())

    @contextlib.asynccontextmanager
    async def pages(self, query: sa.Executable, size: int) -> AsyncIterator[AsyncIterator[Sequence[Any]]]:
        async with self._engine.connect() as connection, connection.stream(query) as result:
            yield result.partitions(size)

    async def close(self) -> None:
        await self._tasks.drain(None)
        await self._engine.dispose()
