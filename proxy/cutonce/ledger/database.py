"""Transactions on a ledger, whichever database holds it."""

import contextlib
import importlib
import re
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast
from urllib.parse import unquote

import sqlalchemy as sa

from cutonce.errors import UserError
from cutonce.ledger import large_values, migrate
from cutonce.ledger.records import LedgerError

if TYPE_CHECKING:
    from sqlalchemy.dialects.postgresql import Insert

T = TypeVar("T")
Pages = contextlib.AbstractAsyncContextManager[AsyncIterator[Sequence[Any]]]

PATIENCE = 5.0
"""Seconds to wait for a lock or a connection."""
_SEVERAL_HOSTS = re.compile(r"(postgres[^:]*://(?:[^@]*@)?+)([^/?]*,[^/?]*)")


class Conflict(LedgerError):
    """A row with the same unique key exists."""


class Driver(Protocol):
    errors: tuple[type[Exception], ...]
    """The driver's own errors, which SQLAlchemy does not wrap."""

    async def transact(self, work: Callable[[sa.Connection], T], durable: bool) -> T: ...

    def pages(self, query: sa.Executable, size: int) -> Pages: ...

    async def close(self) -> None: ...


class Database:
    def __init__(self, url: str, *, create: bool = True) -> None:
        parsed = _parse(url)
        self.name = parsed.set(query={}).render_as_string(hide_password=True)
        self._driver = _driver(parsed)
        self._create = create
        on_disk = parsed.get_backend_name() == "sqlite" and parsed.database not in (None, "", ":memory:")
        self.files = [Path(f"{parsed.database}{suffix}") for suffix in ("", "-wal", "-shm", "-journal") if on_disk]
        """Those that a SQLite ledger may keep."""
        self.key_file = Path(f"{parsed.database}.key") if on_disk else None
        """Where the key to its tokens is, unless CUTONCE_KEY gives one."""
        self.files += [self.key_file] if self.key_file else []

    async def open(self) -> None:
        if not (self._create or await self._exists()):
            advice = "Check the policy's `ledger` and CUTONCE_LEDGER. A proxy makes its ledger when it first starts."
            raise LedgerError(f"There is no ledger at {self.name}. {advice}")
        await self.transact(migrate.bring_up_to_date)

    async def close(self) -> None:
        await self._driver.close()

    async def transact(self, work: Callable[[sa.Connection], T], *, durable: bool = True) -> T:
        """Runs `work` in a transaction, to its end even if the caller is cancelled. It may run on another thread.

        A transaction that is not `durable` survives a crash, but not a power cut before the next durable one.
        """
        with self._translated():
            return await self._driver.transact(work, durable)

    async def rows(self, query: sa.Executable, parameters: Any = None) -> Sequence[Any]:
        def read(connection: sa.Connection) -> Sequence[Any]:
            rows = connection.execute(query, parameters).mappings().all()
            return [large_values.restored(connection, row) for row in rows]

        return await self.transact(read)

    async def change(self, statement: sa.Executable, parameters: Any = None) -> int:
        """Returns the number of rows changed."""
        return await self.transact(lambda connection: connection.execute(statement, parameters).rowcount)

    @contextlib.asynccontextmanager
    async def pages(self, query: sa.Executable) -> AsyncIterator[AsyncIterator[Sequence[Any]]]:
        """For more rows than fit in memory."""
        with self._translated():
            async with self._driver.pages(query, 500) as pages:
                yield pages

    async def _exists(self) -> bool:
        if self.files and not self.files[0].exists():
            return False  # Connecting would create the file.
        return await self.transact(migrate.format_of) is not None

    @contextlib.contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sa.exc.IntegrityError:
            raise Conflict("The ledger already has this row.") from None
        except Exception as error:
            if not isinstance(error, (sa.exc.DBAPIError, sa.exc.TimeoutError, OSError, *self._driver.errors)):
                raise
            cause = getattr(error, "orig", error)  # The wrapper's text has the statement and its parameters.
            raise LedgerError(f"The ledger {self.name} failed: {str(cause) or type(cause).__name__}") from None


class Part:
    """What keeps one kind of record in a ledger."""

    def __init__(self, database: Database, clock: Callable[[], float]) -> None:
        self._database = database
        self._clock = clock


def upsert(connection: sa.Connection | sa.Engine, table: sa.Table) -> "Insert":
    """An insert with `on_conflict_do_update` and `on_conflict_do_nothing`, which both dialects spell alike."""
    return cast("Insert", importlib.import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table))


def _parse(url: str) -> sa.URL:
    """An error never repeats the URL, in which a password may have been misread."""
    if re.match(r"[^:]*://[^:/]*:[^@]*@.*@", url):
        raise UserError("The ledger's URL has a second `@` after the user's name. In a password, write it as `%40`.")
    with contextlib.suppress(sa.exc.ArgumentError, ValueError):
        if found := _SEVERAL_HOSTS.match(url):  # SQLAlchemy reads several only from the query.
            parsed = sa.make_url(found[1] + url[found.end() :]).update_query_dict({"host": unquote(found[2])})
        else:
            parsed = sa.make_url(url)
        if parsed.get_backend_name() in ("sqlite", "postgres", "postgresql") and 0 <= (parsed.port or 0) < 1 << 16:
            return parsed
    raise UserError("The ledger must be a URL like `sqlite:///ledger.db` or `postgresql://user@host:5432/database`.")


def _driver(url: sa.URL) -> Driver:
    if url.get_backend_name() == "sqlite":
        from cutonce.ledger.sqlite import Sqlite

        return Sqlite(url, PATIENCE)
    try:
        from cutonce.ledger.postgresql import Postgresql
    except ImportError:
        raise UserError("A PostgreSQL ledger needs the `postgres` extra: pip install '.[postgres]'") from None
    return Postgresql(url, PATIENCE)
