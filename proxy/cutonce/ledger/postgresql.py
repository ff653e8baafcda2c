"""PostgreSQL, through asyncpg and a pool.

A pooler such as PgBouncer gives each transaction to any server connection. So nothing may outlast a transaction: no
named prepared statement, no setting and no lock.
"""

import contextlib
import functools
import re
import ssl
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import asyncpg  # type: ignore[import-untyped]
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

from cutonce.errors import UserError
from cutonce_adapters.tasks import Tasks

T = TypeVar("T")
_OPTIONAL = {"channel_binding": ("disable", "prefer"), "gssencmode": ("disable", "prefer")}
"""Features that asyncpg lacks, each with the values that let a client go without."""
_UNSUPPORTED = re.compile(
    r"hostaddr|keepalives(_\w+)?|tcp_user_timeout|load_balance_hosts|replication|require(_auth|peer|ssl)|gssdelegation"
    r"|ssl(compression|certmode|crldir|keylogfile|sni)|(min|max)_protocol_version|oauth_\w+|scram_\w+_key"
)
"""The rest of libpq's own options. Any other name is a setting of the server, such as `search_path`."""
_HOST = re.compile(r"/.*|(\[[^\]]+\]|[^:\[\]]+)(:[0-9]{1,5})?")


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
        self._target = _target(url, patience)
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


class _Target(NamedTuple):
    dsns: list[str]
    """One for each host, in the order to try them."""
    timeout: float | None
    """For each of them."""


def _target(url: sa.URL, patience: float) -> _Target:
    """Reads the URL as `psql` does. asyncpg would send an option that it does not know to the server."""
    options = {name: each if isinstance(each, str) else ",".join(each) for name, each in url.query.items()}
    for name, harmless in _OPTIONAL.items():
        if options.pop(name, harmless[0]) not in harmless:
            raise _bad(name, "can only be `prefer` or `disable`. To verify the server, use `sslmode=verify-full`")
    for name in filter(_UNSUPPORTED.fullmatch, options):
        raise _bad(name, "is not supported. Remove it")
    if name := options.pop("fallback_application_name", ""):
        options.setdefault("application_name", name)
    if options.get("sslrootcert") == "system":
        if not (bundle := ssl.get_default_verify_paths().cafile):
            raise _bad("sslrootcert", "is `system`, and the system has no file of certificates. Name one")
        options = {"sslmode": "verify-full", **options, "sslrootcert": bundle}
    timeout: float | None = patience
    if written := options.pop("connect_timeout", ""):
        if not re.fullmatch(r"-?[0-9]{1,9}", written):
            raise _bad("connect_timeout", "must be a whole number of seconds")
        timeout = int(written) if int(written) > 0 else None
    base = url.set(drivername="postgresql")
    dsns = [base.set(query=options | place) for place in _places(options)]
    return _Target([each.render_as_string(hide_password=False) for each in dsns], timeout)


def _places(options: dict[str, str]) -> list[dict[str, str]]:
    """asyncpg has one timeout for all hosts, so a silent first host would use up the time of the second."""
    hosts, ports = (options[name].split(",") if name in options else [] for name in ("host", "port"))
    if not all(each.isascii() and each.isdecimal() and int(each) < 1 << 16 for each in ports):
        raise _bad("port", "must be a port's number, or one for each host")
    if not all(_HOST.fullmatch(each) for each in hosts):
        raise _bad("host", "must be a list like `one:5432,two:5432`")
    if len(hosts) < 2:
        return [{}]
    if len(ports) < 2:
        return [{"host": host} for host in hosts]
    if len(ports) != len(hosts):
        raise _bad("port", "must be a port's number, or one for each host")
    return [{"host": host, "port": port} for host, port in zip(hosts, ports, strict=True)]


def _bad(option: str, problem: str) -> UserError:
    return UserError(f"In the ledger's URL, `{option}` {problem}.")
