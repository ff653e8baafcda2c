"""Opens connections to a server whose era and transport are not known beforehand."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial

from cutonce_adapters.base import NotSent, OAuthWanted, RpcError, Unanswered, Unauthorized
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.client.connection import Connection, LegacyConnection, ModernConnection, Terms
from cutonce_adapters.mcp.client.pending import PendingRequests
from cutonce_adapters.mcp.client.process import Command, ProcessTransport
from cutonce_adapters.mcp.client.transport import Transport, WrongTransport

Era = type[LegacyConnection] | type[ModernConnection]
FAILURES = (NotSent, Unanswered, RpcError)

_PROBE = 2.0
"""A legacy server may never answer `server/discover`, so the probe is not waited for long."""
_GREETING = 120.0
"""Long enough for a launcher to download the server first."""


class Connector(ABC):
    cheap: bool
    """Whether an attempt costs so little that any call may prompt one."""
    scrub: Callable[[str], str]
    """Takes credentials out of what the server says, before that is logged or shown."""

    @abstractmethod
    async def connect(self, eras: list[Era], terms: Terms) -> list[Connection]:
        """Returns at least one connection, in the order of `eras`."""

    async def close(self) -> None:
        return


class ProcessConnector(Connector):
    """Settles on one era, as a second process would not share the first one's state."""

    cheap = False

    def __init__(self, command: Command, limit: int, scrub: Callable[[str], str]) -> None:
        self._transport = partial(ProcessTransport, command, limit, scrub)
        self._dies_when_probed = False
        self.scrub = scrub

    async def connect(self, eras: list[Era], terms: Terms) -> list[Connection]:
        if self._dies_when_probed:
            eras = sorted(eras, key=lambda era: era.modern)
        try:
            return [await _connect(self._transport(), eras, terms)]
        except FAILURES:
            if len(eras) == 1 or not eras[0].modern:
                raise
            self._dies_when_probed = True
            return await self.connect(eras, terms)


class HttpConnector(Connector):
    """Opens every era that the server speaks, so that each client meets the server in its own."""

    cheap = True

    def __init__(self, url: str, headers: Mapping[str, str], limit: int, scrub: Callable[[str], str] = str) -> None:
        # Imported here because aiohttp is slow to load, and a stdio set-up never needs it.
        from cutonce_adapters import http
        from cutonce_adapters.mcp.client.http import SseTransport, StreamableTransport

        self.scrub = scrub
        self._http = http.client(headers)
        self._streamable = partial(StreamableTransport, self._http, url, limit)
        self._sse = partial(SseTransport, self._http, url, limit)

    async def connect(self, eras: list[Era], terms: Terms) -> list[Connection]:
        opened: list[Connection] = []
        errors: list[Exception] = []
        try:
            for era in eras:
                try:
                    transport = self._streamable(terms.credentials)
                    opened.append(await _connect(transport, [era], terms, _PROBE if opened else 30))
                except FAILURES as error:
                    errors.append(error)
        except asyncio.CancelledError:
            await asyncio.gather(*map(hang_up, opened))
            raise
        if opened:
            return opened
        if LegacyConnection in eras and isinstance(errors[0], WrongTransport):
            try:
                async with asyncio.timeout(30):
                    return [await _connect(self._sse(terms.credentials), [LegacyConnection], terms)]
            except (WrongTransport, TimeoutError):
                pass
        # A server of one era may turn the other's greeting away before it looks for a token.
        raise next((error for error in errors if isinstance(error, Unauthorized | OAuthWanted)), errors[0])

    async def close(self) -> None:
        await self._http.close()


async def _connect(transport: Transport, eras: list[Era], terms: Terms, timeout: float = _GREETING) -> Connection:
    """Greets in each era in turn, until one is understood."""
    pending = PendingRequests(transport, terms.sole_peer, lambda *said: terms.on_notification(connection, *said))
    connection: Connection = eras[0](transport, pending, terms)
    try:
        await transport.open()
        for era in eras[:-1]:
            connection = era(transport, pending, terms)
            try:
                await connection.greet(_PROBE if era.modern else timeout)
                return connection
            except FAILURES:
                if pending.lost.done():
                    raise
        connection = eras[-1](transport, pending, terms)
        try:
            await connection.greet(timeout)
        except RpcError as error:
            if error.code != protocol.UNSUPPORTED_VERSION or ModernConnection not in eras[:-1]:
                raise
            # It is a modern server that was too slow for the probe.
            connection = ModernConnection(transport, pending, terms)
            await connection.greet(timeout)
    except BaseException:
        await hang_up(connection)
        raise
    return connection


async def hang_up(connection: Connection) -> None:
    connection.pending.lose("the connection was closed")
    await connection.pending.tasks.cancel()
    await connection.transport.close()
