"""An MCP server that callers reach as themselves, each in a session of their own."""

import asyncio
import contextlib
from collections import Counter, OrderedDict
from collections.abc import AsyncIterator, Hashable
from dataclasses import replace
from typing import Any

from cutonce_adapters.base import Credentials, Json, NotSent, Peer, Relay, RpcError, Unauthorized
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.client.backend import PATIENCE, McpBackend, Watcher
from cutonce_adapters.mcp.client.connect import FAILURES, Era, hang_up
from cutonce_adapters.mcp.client.connection import Connection, Terms

MOST_SESSIONS = 1000

_Opening = asyncio.Task[Connection | str]
"""Gives the connection, or why there is none."""


class PerCallerBackend(McpBackend):
    """The supervised connection only lists the tools. A caller's own holds no socket while it is idle."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._sessions: OrderedDict[Hashable, _Opening] = OrderedDict()
        self._busy = Counter[Hashable]()
        self._meeting = asyncio.Lock()
        self._last_tried: Credentials | None = None

    async def close(self) -> None:
        await self._tasks.cancel()
        await asyncio.gather(*map(_end, self._sessions.values()))
        await super().close()

    async def meet(self, caller: Any) -> None:
        """Lists the tools as this caller, if the server shows them to nobody else."""
        assert self.signer
        if self._wants_a_caller:
            with contextlib.suppress(Unauthorized, TimeoutError):
                async with asyncio.timeout(PATIENCE), self._meeting:
                    credentials = self.signer.of(caller)
                    while self._wants_a_caller:
                        self._credentials = credentials
                        self._wanted.set()
                        await self._attempted.wait()
                        if self._last_tried is credentials:  # Otherwise that attempt was already under way.
                            break

    async def call_as(self, credentials: Credentials, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        async with self._session(credentials, peer) as connection:
            params = {"name": tool, "arguments": args}
            return await connection.request("tools/call", params, peer, relay, self._schemas.get(tool))

    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        raise NotSent("it takes calls only in a caller's name")

    async def request(self, method: str, params: Json, peer: Peer, relay: Relay = Relay.ALL) -> Json:
        assert self.signer
        async with self._session(self.signer.of(peer.caller), peer) as connection:
            return await connection.request(method, params, peer, relay)

    async def subscribe(self, uri: str, watcher: Watcher) -> None:
        raise RpcError(protocol.INVALID_PARAMS, "A backend that acts as each caller takes no subscriptions.")

    def inherit(self, earlier: McpBackend) -> None:
        return

    @property
    def _wants_a_caller(self) -> bool:
        failure = self.failure
        return isinstance(failure, Unauthorized | RpcError) or getattr(failure, "status", None) in (400, 401, 403, 404)

    async def _stay_connected(self, eras: list[Era], terms: Terms) -> str:
        self._last_tried = terms.credentials
        reason = await super()._stay_connected(eras, terms)
        if self.signer and self._wants_a_caller and self._credentials is terms.credentials:
            self._credentials = self.signer.shared
        if self._wants_a_caller and (status := getattr(self.failure, "status", None)) and not terms.credentials.bearer:
            return f"it answered HTTP {status}. Its tools will be listed with the credentials of the next caller"
        return reason

    async def _list_tools(self) -> None:
        try:
            await super()._list_tools()
        except Unauthorized as error:  # The token of the caller who listed them has run out.
            self._connections[0].pending.lose(str(error))
            raise

    def _reconnect(self) -> None:
        super()._reconnect()
        while self._sessions:
            self._tasks.spawn(_end(self._sessions.popitem()[1]))

    @contextlib.asynccontextmanager
    async def _session(self, credentials: Credentials, peer: Peer | None) -> AsyncIterator[Connection]:
        modern = peer is not None and peer.modern
        key = credentials.key, modern
        if (opening := self._sessions.get(key)) is None or _has_ended(opening):
            if opening:
                self._tasks.spawn(_end(opening))
            opening = self._sessions[key] = self._tasks.spawn(self._open(credentials, modern))
        self._sessions.move_to_end(key)
        self._busy[key] += 1
        try:
            self._make_room()
            await asyncio.wait([opening])
            if isinstance(connection := _outcome(opening), str):
                raise NotSent(connection)
            yield connection
        finally:
            self._busy[key] -= 1
            if not self._busy[key]:
                del self._busy[key]

    def _make_room(self) -> None:
        while len(self._sessions) > MOST_SESSIONS and (
            idle := next((key for key in self._sessions if key not in self._busy), None)
        ):
            self._tasks.spawn(_end(self._sessions.pop(idle)))

    async def _open(self, credentials: Credentials, modern: bool) -> Connection | str:
        eras, terms = await self._opening_terms()
        if self._connections:
            eras = [type(self._pick(modern))]  # type: ignore[list-item]
        terms = replace(terms, credentials=credentials, listens=False, on_notification=lambda *said: None)
        try:
            first, *others = await self._connector.connect(eras, terms)
        except FAILURES as error:
            return self._scrubbed(str(error), credentials)
        for other in others:
            self._tasks.spawn(hang_up(other))
        return first


def _outcome(opening: _Opening) -> Connection | str:
    return "connecting to it was cut short" if opening.cancelled() or opening.exception() else opening.result()


def _has_ended(opening: _Opening) -> bool:
    return opening.done() and (isinstance(found := _outcome(opening), str) or found.pending.lost.done())


async def _end(opening: _Opening) -> None:
    await asyncio.wait([opening])
    if isinstance(connection := _outcome(opening), Connection):
        await hang_up(connection)
