"""One conversation with a server, in one era. Callers see no difference between the two."""

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cutonce_adapters.base import ANONYMOUS, TRACE, Credentials, Json, NotSent, Peer, Relay, RpcError, Unanswered
from cutonce_adapters.mcp import apps, protocol
from cutonce_adapters.mcp.client.pending import PendingRequests
from cutonce_adapters.mcp.client.transport import SessionLost, Transport
from cutonce_adapters.wire import member, without

_ENVELOPE = (protocol.VERSION, protocol.CAPABILITIES, protocol.CLIENT_INFO, protocol.LOG_LEVEL)
_MAX_ROUNDS = 10
_ACKNOWLEDGMENT_WAIT = 5.0
# A shared server is told that its client can do everything. Some skip their own confirmations otherwise.
_ANY_CLIENT: Json = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}, **apps.CAPABILITY}


@dataclass(frozen=True)
class Terms:
    """What a connection is opened with."""

    identity: Json
    timeout: float
    legacy_version: str
    sole_peer: Peer | None
    on_notification: Callable[["Connection", str, Json], None]
    credentials: Credentials = ANONYMOUS
    listens: bool = True
    """Whether it keeps a stream open, for what the server sends outside any request."""


class Connection(ABC):
    modern: bool

    def __init__(self, transport: Transport, pending: PendingRequests, terms: Terms) -> None:
        self.transport = transport
        self.pending = pending
        self.capabilities: Json = {}
        self.instructions = ""
        self._terms = terms
        self._watched: set[str] = set()

    @abstractmethod
    async def greet(self, timeout: float) -> None:
        """Learns what the server offers, or raises if it does not speak this era."""

    @abstractmethod
    async def request(
        self, method: str, params: Json, peer: Peer | None, relay: Relay, schema: Json | None = None
    ) -> Json: ...

    @abstractmethod
    async def watch(self, uris: set[str]) -> None:
        """Makes these the resources whose updates the server sends."""

    def _learn(self, greeting: Json) -> None:
        self.capabilities = member(greeting, "capabilities")
        self.instructions = str(greeting.get("instructions") or "")


def _carried_meta(peer: Peer | None, relay: Relay) -> Json:
    if not (peer and (meta := member(peer.params, "_meta"))):
        return {**TRACE.get({})}
    dropped = _ENVELOPE if relay else (*_ENVELOPE, "progressToken")
    return without(meta, *dropped) | TRACE.get({})


class LegacyConnection(Connection):
    modern = False

    def __init__(self, transport: Transport, pending: PendingRequests, terms: Terms) -> None:
        super().__init__(transport, pending, terms)
        self._sessions = 0
        self._log_level: str | None = None
        self._renewing = asyncio.Lock()
        self._listener: asyncio.Task[None] | None = None

    async def greet(self, timeout: float) -> None:
        sole = self._terms.sole_peer
        hello = {
            "protocolVersion": self._terms.legacy_version,
            "capabilities": protocol.without_tasks(sole.capabilities) if sole else _ANY_CLIENT,
            "clientInfo": self._terms.identity,
        }
        greeting = await self.pending.request("initialize", hello, timeout)
        version = greeting.get("protocolVersion")
        if version not in protocol.LEGACY:
            raise NotSent(f"it speaks MCP revision {version!r}, which is not supported")
        self.transport.version = version
        self._learn(greeting)
        await self.pending.tell(protocol.notification("notifications/initialized", {}))
        self._sessions += 1
        self._log_level = None
        if self._listener:
            self._listener.cancel()
        if self._terms.listens:
            self._listener = self.pending.tasks.spawn(self._listen())

    async def request(
        self, method: str, params: Json, peer: Peer | None, relay: Relay, schema: Json | None = None
    ) -> Json:
        if meta := _carried_meta(peer, relay):
            params = {**params, "_meta": meta}
        if peer and self._is_too_quiet_for(peer):
            with contextlib.suppress(RpcError, Unanswered):
                await self._send("logging/setLevel", {"level": peer.log_level}, None)
        for _ in range(_MAX_ROUNDS - 1):
            try:
                return await self._send(method, params, peer)
            except RpcError as error:
                if not (peer and peer.modern and await _opened_links(peer, error)):
                    raise
        return await self._send(method, params, peer)

    async def watch(self, uris: set[str]) -> None:
        for uri in self._watched - uris:
            self._watched.discard(uri)
            with contextlib.suppress(RpcError):
                await self._send("resources/unsubscribe", {"uri": uri}, None)
        refusal = None
        for uri in sorted(uris - self._watched):
            try:
                await self._send("resources/subscribe", {"uri": uri}, None)
            except RpcError as error:
                refusal = error  # It counts as watched all the same, or it would fail every later subscription too.
            self._watched.add(uri)
        if refusal:
            raise refusal

    def _is_too_quiet_for(self, peer: Peer) -> bool:
        """The server has one log level, which another client may have raised, and a modern one cannot set."""
        if peer.log_level is None or "logging" not in self.capabilities:
            return False
        return protocol.is_below(peer.log_level, self._log_level) if self._log_level else peer.modern

    async def _send(self, method: str, params: Json, peer: Peer | None) -> Json:
        if method == "logging/setLevel":
            self._log_level = params["level"]
        session = self._sessions
        try:
            return await self.pending.request(method, params, self._terms.timeout, peer)
        except SessionLost:
            # The server refused the request unread, so even a write is safe to send again.
            await self._renew(session)
            return await self.pending.request(method, params, self._terms.timeout, peer)

    async def _renew(self, session: int) -> None:
        async with self._renewing:
            if session != self._sessions:
                return
            try:
                await self.greet(self._terms.timeout)
            except (NotSent, Unanswered, RpcError) as error:
                self.pending.lose(f"it forgot the session, and refused a new one: {error}")
                raise NotSent(self.pending.lost.result()) from None
        self._watched.clear()
        self._terms.on_notification(self, RENEWED, {})

    async def _listen(self) -> None:
        session = self._sessions
        try:
            await self.transport.listen()
        except SessionLost:
            self._listener = None
            with contextlib.suppress(NotSent):
                await self._renew(session)
        except NotSent:
            return  # The transport has reported the loss.


async def _opened_links(peer: Peer, error: RpcError) -> bool:
    """A legacy server refuses a request until links are visited. To a modern client, that is a question."""
    links = error.data.get("elicitations") if isinstance(error.data, dict) else None
    if error.code != protocol.URL_ELICITATION_REQUIRED or not isinstance(links, list) or not links:
        return False
    answers = await peer.ask({f"link{i}": {"method": "elicitation/create", "params": p} for i, p in enumerate(links)})
    return all(answer.get("action") == "accept" for answer in answers.values())


RENEWED = "cutonce/renewed"
"""Raised like a notification when the server may have changed unseen, and has forgotten what we watch."""


class ModernConnection(Connection):
    modern = True
    _listener: asyncio.Task[None] | None = None

    async def greet(self, timeout: float) -> None:
        greeting = await self.pending.request("server/discover", {"_meta": self._listing_envelope()}, timeout)
        versions = greeting.get("supportedVersions")
        if not isinstance(versions, list) or protocol.MODERN not in versions:
            raise NotSent(f"it does not speak MCP revision {protocol.MODERN}")
        self._learn(greeting)
        if self._terms.listens:
            await self._relisten()

    async def request(
        self, method: str, params: Json, peer: Peer | None, relay: Relay, schema: Json | None = None
    ) -> Json:
        envelope = self._listing_envelope() if method == "tools/list" else self._envelope(peer)
        params = {**params, "_meta": _carried_meta(peer, relay) | envelope}
        relayed = peer is not None and peer.modern and relay is Relay.ALL
        extra = _input(peer.params) if peer and relayed else {}
        for attempt in range(_MAX_ROUNDS):
            result = await self.pending.request(method, params | extra, self._terms.timeout, peer, schema)
            if relayed or result.get("resultType") != "input_required":
                return result
            extra = _input(result)
            if questions := member(result, "inputRequests"):
                if peer is None:
                    raise RpcError(protocol.INVALID_REQUEST, "The server needs input, and there is no client to ask.")
                extra["inputResponses"] = await peer.ask(questions)
            else:
                await asyncio.sleep(min(0.05 * 2**attempt, 1))  # It asks no question, so it only needs more time.
        raise RpcError(protocol.INTERNAL_ERROR, f"The server still needed input after {_MAX_ROUNDS} rounds.")

    async def watch(self, uris: set[str]) -> None:
        if uris == self._watched:
            return
        new, self._watched = uris - self._watched, set(uris)
        granted = (await self._relisten()).get("resourceSubscriptions")
        if refused := [uri for uri in new if not isinstance(granted, list) or uri not in granted]:
            raise RpcError(protocol.INVALID_PARAMS, f"The server sends no updates for {min(refused)}")

    def _envelope(self, peer: Peer | None) -> Json:
        envelope = {
            protocol.VERSION: protocol.MODERN,
            protocol.CAPABILITIES: protocol.without_tasks(peer.capabilities) if peer else {},
            protocol.CLIENT_INFO: self._terms.identity,
        }
        return {**envelope, protocol.LOG_LEVEL: peer.log_level} if peer and peer.log_level else envelope

    def _listing_envelope(self) -> Json:
        """The tools are listed once for all clients, and a server may offer its apps only if it hears of them."""
        sole = self._terms.sole_peer
        capabilities = protocol.without_tasks(sole.capabilities) if sole else apps.CAPABILITY
        return self._envelope(None) | {protocol.CAPABILITIES: capabilities}

    async def _relisten(self) -> Json:
        """Returns what the server grants. The old subscription lasts until then, so that no change is missed."""
        granted: asyncio.Future[Json] = asyncio.get_running_loop().create_future()

        def acknowledged(notifications: Json) -> None:
            if granted.done():
                self._terms.on_notification(self, RENEWED, {})
            else:
                granted.set_result(notifications)

        previous, self._listener = self._listener, self.pending.tasks.spawn(self._listen(acknowledged))
        try:
            either: list[asyncio.Future[Any]] = [granted, self._listener]
            await asyncio.wait(either, timeout=_ACKNOWLEDGMENT_WAIT, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if previous:
                previous.cancel()
            if not granted.done():
                granted.set_result({})
        return granted.result()

    async def _listen(self, acknowledged: Callable[[Json], None]) -> None:
        wanted: Json = {
            flag: True
            for flag in protocol.LIST_CHANGES
            if member(self.capabilities, flag.removesuffix("ListChanged")).get("listChanged")
        }
        if self._watched:
            wanted["resourceSubscriptions"] = sorted(self._watched)
        params = {"notifications": wanted, "_meta": self._envelope(None)}
        with contextlib.suppress(NotSent, RpcError):
            while wanted:
                with contextlib.suppress(Unanswered):
                    await self.pending.request("subscriptions/listen", params, None, on_acknowledged=acknowledged)
                await asyncio.sleep(1)


def _input(source: Json) -> Json:
    return {key: source[key] for key in ("inputResponses", "requestState") if key in source}
