"""PostgreSQL, through asyncpg and a pool."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, TypeVar

import asyncpg  # type: ignore[import-untyped]
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from cutonce_adapters.tasks import Tasks

T = TypeVar("T")


class Postgresql:
    errors: tuple[type[Exception], ...] = (asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

    def __init__(self, url: sa.URL, patience: float) -> None:
        # asyncpg reads the URL itself, as it knows libpq's options such as `sslmode`.
        dsn = url.set(drivername="postgresql").render_as_string(hide_password=False)
        # A replica that freezes in a transaction must not keep its locks from the one that recovers its run.
        settings = {"idle_in_transaction_session_timeout": "10s"}
        self._tasks = Tasks()
        self._engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=lambda: asyncpg.connect(
                dsn, timeout=patience, command_timeout=6 * patience, server_settings=settings
            ),
            pool_pre_ping=True,
            pool_timeout=3 * patience,
        )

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
