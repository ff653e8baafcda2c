"""Opening a ledger, and transactions on it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine, create_async_engine

from cutonce.errors import UserError
from cutonce.ledger import tables
from cutonce.ledger.records import LedgerError
from cutonce_adapters.tasks import Tasks

T = TypeVar("T")

PATIENCE = 5.0
"""Seconds to wait for a lock or a connection."""
_MIGRATION_LOCK = 0x6375746F6E6365


class Conflict(LedgerError):
    """A row with the same unique key exists."""


class Database:
    def __init__(self, url: str) -> None:
        try:
            parsed = sa.make_url(url)
        except (sa.exc.ArgumentError, ValueError):
            parsed = sa.URL.create("unknown")
        kind = parsed.get_backend_name()
        self.name = parsed.set(query={}).render_as_string(hide_password=True)
        self._file = (
            Path(parsed.database) if kind == "sqlite" and parsed.database not in (None, "", ":memory:") else None
        )
        self._tasks = Tasks()
        if kind == "sqlite":
            self._engine = _sqlite(parsed)
        elif kind in ("postgres", "postgresql"):
            self._engine = _postgresql(parsed)
        else:
            raise UserError("The ledger must be a URL like `sqlite:///ledger.db` or `postgresql://user@host/database`.")

    async def open(self) -> None:
        """Creates the ledger, or brings it up to the current format."""
        if self._file:
            try:
                self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not self._file.exists():  # Closing a file that is in use would drop this process's locks on it.
                    os.close(os.open(self._file, os.O_CREAT, 0o600))
            except OSError as error:
                raise LedgerError(f"Cannot create the ledger {self._file}: {error.strerror}.") from None
        if await self.transact(lambda connection: connection.run_sync(_version)) != tables.VERSION:
            await self.transact(lambda connection: connection.run_sync(_migrate))

    async def close(self) -> None:
        await self._tasks.drain(None)
        await self._engine.dispose()

    async def transact(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        """Runs `work` in a transaction, to its end even if the caller is cancelled."""
        return await self._tasks.shield(self._transact(work))

    async def rows(self, query: sa.Executable, parameters: Any = None) -> Sequence[Any]:
        async def work(connection: AsyncConnection) -> Sequence[Any]:
            return (await connection.execute(query, parameters)).mappings().all()

        return await self.transact(work)

    async def change(self, statement: sa.Executable, parameters: Any = None) -> int:
        """Returns the number of rows changed."""

        async def work(connection: AsyncConnection) -> int:
            return (await connection.execute(statement, parameters)).rowcount

        return await self.transact(work)

    @contextlib.asynccontextmanager
    async def pages(self, query: sa.Executable) -> AsyncIterator[AsyncIterator[Sequence[Any]]]:
        """For more rows than fit in memory. On SQLite, no other query can run meanwhile."""
        with self._translated():
            async with self._engine.connect() as connection, connection.stream(query) as result:
                yield result.partitions(500)

    async def _transact(self, work: Callable[[AsyncConnection], Awaitable[T]]) -> T:
        with self._translated():
            async with self._engine.begin() as connection:
                return await work(connection)

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError:
            raise Conflict("The ledger already has this row.") from None
        except Exception as error:
            # While it connects, asyncpg raises errors of its own that SQLAlchemy does not wrap.
            from_driver = type(error).__module__.startswith("asyncpg")
            if not from_driver and not isinstance(error, sa.exc.DBAPIError | sa.exc.TimeoutError | OSError):
                raise
            cause = getattr(error, "orig", error)  # The wrapper's text has the statement and its parameters.
            raise LedgerError(f"The ledger {self.name} failed: {str(cause) or type(cause).__name__}") from None


def _sqlite(url: sa.URL) -> AsyncEngine:
    # One connection: SQLite has one writer, and a queue is fairer than its busy-waiting.
    engine = create_async_engine(
        url.set(drivername="sqlite+aiosqlite"),
        poolclass=sa.AsyncAdaptedQueuePool,
        pool_size=1,
        max_overflow=0,
        pool_timeout=3 * PATIENCE,
        pool_reset_on_return=None,
        connect_args={"timeout": PATIENCE},
    )

    @sa.event.listens_for(engine.sync_engine, "connect")
    def configure(connection: Any, record: Any) -> None:
        connection.run_async(_configure_sqlite)

    return engine


async def _configure_sqlite(connection: Any) -> None:
    for attempts_left in reversed(range(50)):
        try:
            await connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"
            )
            return
        except Exception as error:
            # Two processes that switch a new file to WAL at once get this error without any waiting.
            if "locked" not in str(error) or not attempts_left:
                await connection.close()
                raise
            await asyncio.sleep(0.02)


def _postgresql(url: sa.URL) -> AsyncEngine:
    try:
        import asyncpg  # type: ignore[import-untyped]
    except ImportError:
        raise UserError("A PostgreSQL ledger needs the `postgres` extra: pip install '.[postgres]'") from None
    # asyncpg reads the URL itself, as it knows libpq's options such as `sslmode`.
    dsn = url.set(drivername="postgresql").render_as_string(hide_password=False)
    # A replica that freezes in a transaction must not keep its locks from the one that recovers its run.
    settings = {"idle_in_transaction_session_timeout": "10s"}
    return create_async_engine(
        "postgresql+asyncpg://",
        async_creator=lambda: asyncpg.connect(
            dsn, timeout=PATIENCE, command_timeout=6 * PATIENCE, server_settings=settings
        ),
        pool_pre_ping=True,
        pool_timeout=3 * PATIENCE,
    )


def _version(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table("ledger_version"):
        return None
    return connection.scalar(sa.text("SELECT version_num FROM ledger_version"))  # type: ignore[no-any-return]


def _migrate(connection: sa.Connection) -> None:
    # Imported here because it is slow to load, and a current ledger never needs it.
    from alembic import command, config, util

    is_sqlite = connection.dialect.name == "sqlite"
    connection.exec_driver_sql("BEGIN IMMEDIATE" if is_sqlite else f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    try:
        command.upgrade(settings, "head")
    except util.CommandError:
        newer = f"The ledger has format {_version(connection)}, and this release reads up to {tables.VERSION}."
        raise LedgerError(f"{newer} Upgrade Cutonce.") from None
