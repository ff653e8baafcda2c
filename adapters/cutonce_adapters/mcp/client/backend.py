"""An MCP server under supervision: connected, reconnected with backoff, and its tool list followed."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import replace
from typing import Any, Protocol

from cutonce_adapters.base import ANONYMOUS, Backend, Credentials, Json, NotSent, Peer, Relay, RpcError, Signer
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.client.connect import FAILURES, Connector, Era, hang_up
from cutonce_adapters.mcp.client.connection import RENEWED, Connection, LegacyConnection, ModernConnection, Terms
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import listed, member

log = logging.getLogger(__name__)

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 30.0
_STABLE = 10.0
"""A connection that lasted this long resets the backoff."""
PATIENCE = 10.0
"""How long a call waits for an attempt to connect."""
_MAX_PAGES = 1000


class Watcher(Protocol):
    """Someone who is told when a resource changes."""

    modern: bool

    def notify(self, method: str, params: Json) -> None: ...


class McpBackend(Backend):
    def __init__(
        self,
        name: str,
        connector: Connector,
        *,
        identity: Json,
        timeout: float,
        revision: str | None = None,
        sole_peer: Awaitable[Peer] | None = None,
        signer: Signer | None = None,
    ) -> None:
        """`sole_peer` is for a proxy with one client. The server then sees that client's capabilities."""
        super().__init__(name)
        self.signer = signer
        self.failure: Exception | None = None
        """What ended the last attempt to connect, if it failed."""
        self._credentials = signer.shared if signer else ANONYMOUS
        self.prefix = ""
        self.hides: Collection[str] = ()
        self.on_list_change: Callable[[str], None] = lambda method: None
        self._connector = connector
        self._identity = identity
        self._timeout = timeout
        self._revision = revision
        self._sole_peer = sole_peer
        self._connections: list[Connection] = []
        self._schemas: dict[str, Json] = {}
        self._watchers: dict[str, set[Watcher]] = {}
        self._log_level: str | None = None
        self._tasks = Tasks()
        self._outdated = asyncio.Event()
        self._wanted = asyncio.Event()
        self._attempted = asyncio.Event()
        self._next_attempt = 0.0
        self._syncing = asyncio.Lock()

    @property
    def capabilities(self) -> Json:
        offered = {key: value for each in self._connections for key, value in each.capabilities.items()}
        return {key: value for key, value in offered.items() if key not in self.hides}

    @property
    def instructions(self) -> str:
        return self._connections[0].instructions if self._connections else ""

    def start(self) -> None:
        if self.signer:
            self.signer.start(self._reconnect)
        self._tasks.spawn(self._supervise())
        self._tasks.spawn(self._follow_tools())

    async def close(self) -> None:
        await self._tasks.cancel()
        await self._disconnect("it was shut down")
        await self._connector.close()
        if self.signer:
            await self.signer.close()

    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        connection = await self._connection(peer)
        params = {"name": tool, "arguments": args}
        return await connection.request("tools/call", params, peer, relay, self._schemas.get(tool))

    async def request(self, method: str, params: Json, peer: Peer, relay: Relay = Relay.ALL) -> Json:
        return await (await self._connection(peer)).request(method, params, peer, relay)

    async def subscribe(self, uri: str, watcher: Watcher) -> None:
        self._watchers.setdefault(uri, set()).add(watcher)
        try:
            await self._sync_watches()
        except FAILURES:
            self.unsubscribe(watcher, uri)
            raise

    def unsubscribe(self, watcher: Watcher, uri: str | None = None) -> None:
        """Ends one of the watcher's subscriptions, or all."""
        ended = [each for each, watchers in self._watchers.items() if watcher in watchers and uri in (each, None)]
        for each in ended:
            self._watchers[each].discard(watcher)
            if not self._watchers[each]:
                del self._watchers[each]
        if ended and self._connections:
            self._tasks.spawn(self._restore())

    def inherit(self, earlier: "McpBackend") -> None:
        """Takes over what clients have asked of the backend that this one replaces."""
        watchers, earlier._watchers = earlier._watchers, {}
        self._watchers = {} if "resources" in self.hides else watchers
        self._log_level = earlier._log_level
        self._tasks.spawn(self._restore())

    async def lower_log_level(self, level: str) -> None:
        """A legacy server has one level, so it gets the lowest that any client asked for."""
        self._log_level = min(level, self._log_level or level, key=protocol.LOG_LEVELS.index)
        await self._restore()

    async def tell(self, method: str, params: Json) -> None:
        """Passes on a notification from the only client. One from a client among several concerns no server."""
        for connection in self._connections:
            if self._sole_peer and not connection.modern:
                await connection.pending.tell(protocol.notification(method, params))

    def _pick(self, modern: bool) -> Connection:
        first = self._connections[0]
        return first if first.modern == modern else self._connections[-1]

    async def _connection(self, peer: Peer | None) -> Connection:
        modern = peer is not None and peer.modern
        if self._connections and not (connection := self._pick(modern)).pending.lost.done():
            return connection
        if self._next_attempt < time.monotonic() + 1:
            self._wanted.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._attempted.wait(), PATIENCE)
        if not self._connections:
            raise NotSent(self.problem)
        return self._pick(modern)

    def _reconnect(self) -> None:
        """A session belongs to the account that opened it."""
        if self.problem is None:
            for connection in self._connections:
                connection.pending.lose("its sign-in has changed")
        self._wanted.set()

    async def _opening_terms(self) -> tuple[list[Era], Terms]:
        sole = await asyncio.shield(self._sole_peer) if self._sole_peer else None
        legacy = self._revision if self._revision in protocol.LEGACY else protocol.LEGACY[0]
        terms = Terms(self._identity, self._timeout, legacy, sole, self._notified)
        eras: list[Era] = [LegacyConnection, ModernConnection]
        if self._revision:
            eras = [eras[self._revision == protocol.MODERN]]
        elif sole and sole.modern:
            eras.reverse()
        return eras, terms

    async def _supervise(self) -> None:
        eras, terms = await self._opening_terms()
        delay = _FIRST_DELAY
        while True:
            began = time.monotonic()
            self._wanted.clear()
            try:
                terms = replace(terms, credentials=self._credentials)
                reason = self._scrubbed(await self._stay_connected(eras, terms), terms.credentials)
            except Exception:  # Supervision must go on, whatever error a server causes.
                log.exception("connecting to the backend `%s` failed", self.name)
                reason = "connecting to it failed; the proxy's log has the details"
            delay = _FIRST_DELAY if self._connections and time.monotonic() - began > _STABLE else delay
            if reason != self.problem:
                log.warning("backend `%s` is down: %s", self.name, reason)
            least = _FIRST_DELAY if self._connector.cheap else delay
            self._next_attempt = time.monotonic() + least
            await self._disconnect(reason)
            await asyncio.sleep(least)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), delay - least)
            delay = min(2 * delay, _LONGEST_DELAY)

    async def _stay_connected(self, eras: list[Era], terms: Terms) -> str:
        """Connects, and returns with the reason once that has failed or ended."""
        try:
            self._connections = await self._connector.connect(eras, terms)
            await self._list_tools()
            if self.settled.is_set():
                log.info("backend `%s` is up", self.name)
            self.problem = self.failure = None
            self.on_tools()
        except FAILURES as error:
            self.failure = error
            return str(error)
        finally:
            # Those who wait look again on a later turn of the loop, when `problem` is up to date.
            self._attempted.set()
            self._attempted = asyncio.Event()
            self.settled.set()
        for kind in ("prompts", "resources"):
            if kind in self.capabilities:
                self.on_list_change(f"notifications/{kind}/list_changed")
        await self._restore()
        lost = [connection.pending.lost for connection in self._connections]
        done, _ = await asyncio.wait(lost, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()

    def _scrubbed(self, text: str, credentials: Credentials) -> str:
        return credentials.scrub(self._connector.scrub(text))

    async def _disconnect(self, reason: str) -> None:
        connections, self._connections, self.problem = self._connections, [], reason
        closing = asyncio.gather(*map(hang_up, connections))
        try:
            await asyncio.shield(closing)
        finally:
            await closing

    async def _list_tools(self) -> None:
        connection = self._connections[0]
        try:
            self.tools = await all_pages(connection.request, "tools/list", "tools", None)
        except RpcError:
            if "tools" in connection.capabilities:
                raise
        named = [tool for tool in self.tools if isinstance(tool, dict) and isinstance(tool.get("name"), str)]
        self._schemas = {tool["name"]: member(tool, "inputSchema") for tool in named}

    async def _follow_tools(self) -> None:
        pause = _FIRST_DELAY
        while True:
            await self._outdated.wait()
            self._outdated.clear()
            known = self.tools
            try:
                if self._connections:
                    await self._list_tools()
                if self.tools != known:
                    self.on_tools()
                pause = _FIRST_DELAY
            except Exception as error:
                reason = self._scrubbed(str(error), self._credentials)
                log.warning("backend `%s` changed its tools, and did not list them: %s", self.name, reason)
                self._outdated.set()
                pause = min(2 * pause, _LONGEST_DELAY)
            await asyncio.sleep(pause)  # A server that announces changes without pause must not keep us busy.

    async def _sync_watches(self) -> None:
        async with self._syncing:
            for connection in self._connections:
                await connection.watch({uri for uri in self._watchers if self._audience(uri, connection)})

    def _audience(self, uri: str, connection: Connection) -> list[Watcher]:
        watchers = self._watchers.get(uri, ()) if connection in self._connections else ()
        return [watcher for watcher in watchers if self._pick(watcher.modern) is connection]

    async def _restore(self) -> None:
        """Tells the server what clients have asked of it. A refusal costs only those notifications."""
        with contextlib.suppress(*FAILURES):
            await self._sync_watches()
        for connection in self._connections:
            if self._log_level and not connection.modern and "logging" in connection.capabilities:
                with contextlib.suppress(*FAILURES):
                    await connection.request("logging/setLevel", {"level": self._log_level}, None, Relay.META)

    def _notified(self, connection: Connection, method: str, params: Json) -> None:
        if method == RENEWED:
            self._outdated.set()
            self._tasks.spawn(self._restore())
        elif method == protocol.LIST_CHANGES["toolsListChanged"]:
            self._outdated.set()
        elif method in protocol.LIST_CHANGES.values() and method.split("/")[1] not in self.hides:
            self.on_list_change(method)
        elif method == protocol.RESOURCE_UPDATED and "resources" not in self.hides:
            # The update may be for a part of the resource that was subscribed to.
            uri = str(params.get("uri"))
            parents = [each for each in self._watchers if uri == each or uri.startswith(each.rstrip("/") + "/")]
            for watcher in {watcher for each in parents for watcher in self._audience(each, connection)}:
                watcher.notify(method, params)


async def all_pages(request: Callable[..., Awaitable[Json]], method: str, key: str, peer: Peer | None) -> list[Any]:
    items: list[Any] = []
    params: Json = {}
    for _ in range(_MAX_PAGES):
        page = await request(method, params, peer, Relay.META)
        items += listed(page, key)
        if page.get("nextCursor") in (None, "", params.get("cursor")):
            return items
        params = {"cursor": page["nextCursor"]}
    raise NotSent(f"its {method} has more than {_MAX_PAGES} pages")
