"""Answers JSON-RPC messages from clients of either era, whatever carries them."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine, Hashable, Iterator, Sequence
from typing import Any, Protocol

from cutonce_adapters.base import Json, NotSent, Peer, RpcError, Unanswered
from cutonce_adapters.mcp import apps, protocol
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.framing import Unreadable
from cutonce_adapters.mcp.server import revisions
from cutonce_adapters.mcp.server.input_required import Handler, InputRequiredHandler
from cutonce_adapters.mcp.server.resources import Resources, required_text
from cutonce_adapters.mcp.server.session import InputNeeded, Request, Send, Session, name_in
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)

BUSY = -31000
"""Outside the range that JSON-RPC reserves, as the specification asks of an application's own codes."""
_HANDSHAKE_WAIT = 3.0
_MAX_BATCH = 100
_MAX_SUBSCRIPTIONS = 1000


class Host(Protocol):
    """What stands behind the server."""

    async def tools_for(self, caller: Any) -> list[Json]: ...

    def input_schema(self, tool: str) -> Json | None: ...

    async def call_tool(self, name: str, arguments: Any, caller: Any, peer: Peer | None) -> Json: ...

    def mcp_backends(self) -> Sequence[McpBackend]: ...

    async def started(self, within: float | None = None) -> None:
        """Waits for backends that are still starting, but never for long."""


class _Listener:
    """A modern client's `subscriptions/listen`."""

    modern = True

    def __init__(self, request: Request) -> None:
        self.request = request
        self.methods: set[str] = set()
        self.tag = {protocol.SUBSCRIPTION: request.id}

    def notify(self, method: str, params: Json) -> None:
        if method in self.methods:
            self.request.notify(method, {**params, "_meta": member(params, "_meta") | self.tag})


class McpServer:
    def __init__(self, host: Host, identity: Json, max_calls: int) -> None:
        self.host = host
        self.sessions: set[Session] = set()
        self.closing = asyncio.Event()
        self.on_request: Callable[[Request], None] | None = None
        self._identity = identity
        self._max_calls = max_calls
        self._calls = 0
        self._resources = Resources(host.mcp_backends)
        self._input_required = InputRequiredHandler()
        self._listeners: set[_Listener] = set()
        both: dict[str, Handler] = {
            "tools/list": self._list_tools,
            "tools/call": self._call_tool,
            "prompts/get": self._once_started(self._resources.get_prompt),
            "resources/read": self._once_started(self._resources.read),
            "completion/complete": self._once_started(self._resources.complete),
            **dict.fromkeys(protocol.LISTS, self._once_started(self._resources.listing)),
        }
        self._modern = both | {"server/discover": self._discover, "subscriptions/listen": self._listen}
        self._legacy = both | {
            "initialize": self._initialize,
            "ping": self._ping,
            "logging/setLevel": self._set_level,
            "resources/subscribe": self._once_started(self._subscribe),
            "resources/unsubscribe": self._unsubscribe,
        }

    def announce(self, method: str) -> None:
        """Tells every client that a list has changed."""
        self._resources.forget(method)
        for session in self.sessions:
            session.notify(method, {})
        for listener in self._listeners:
            listener.notify(method, {})

    def forget(self, session: Session) -> None:
        self.sessions.discard(session)
        self._resources.unsubscribe(session)
        session.cancel()

    def close(self) -> None:
        """Ends the streams that would otherwise stay open for ever."""
        self.closing.set()
        self._input_required.close()

    @contextlib.contextmanager
    def in_flight(self, calls: int) -> Iterator[None]:
        """Counts another front's calls against the same bound, or raises `BUSY`."""
        if busy := self._no_room_for(calls):
            raise busy
        self._calls += calls
        try:
            yield
        finally:
            self._calls -= calls

    def _no_room_for(self, calls: int) -> RpcError | None:
        if self._calls + len(self._input_required) + calls <= self._max_calls:
            return None
        reason = f"{self._max_calls} requests may be in flight at once (limits.callsInFlight). Try again shortly."
        return RpcError(BUSY, reason)

    async def receive(
        self, message: Any, session: Session, send: Send, caller: Hashable = None
    ) -> Json | list[Json] | None:
        """Handles a message or a batch, and returns the response, if any. `send` takes what precedes it.

        `caller` equals the session's own, and may carry what holds for this message alone.
        """
        if isinstance(message, list) and 0 < len(message) <= _MAX_BATCH:
            replies = await asyncio.gather(*(self._receive(each, session, send, caller) for each in message))
            return [reply for reply in replies if reply] or None
        return await self._receive(message, session, send, caller)

    async def _receive(self, message: Any, session: Session, send: Send, caller: Hashable) -> Json | None:
        if isinstance(message, Unreadable):
            return protocol.response(message.id, RpcError(protocol.PARSE_ERROR, f"Unreadable: {message.reason}."))
        if not isinstance(message, dict):
            return _invalid(None, f"A message is an object, or a batch of 1 to {_MAX_BATCH} objects.")
        method, request_id, params = message.get("method"), message.get("id"), message.get("params")
        if method is None and ("result" in message or "error" in message):
            session.take_answer(message)
            return None
        if "id" in message and not protocol.is_id(request_id):
            return _invalid(None, "`id` must be a string or an integer.")
        if not isinstance(method, str) or not (params is None or isinstance(params, dict)):
            return _invalid(request_id, "`method` must be a string, and `params` an object.")
        if request_id is None:
            await self._notified(method, params or {}, session)
            return None
        request = Request(session, request_id, method, params or {}, send)
        request.caller = caller or session.caller
        return await self._respond(request)

    async def _respond(self, request: Request) -> Json | None:
        if (busy := self._no_room_for(1)) and not self._input_required.resumes(request):
            return protocol.response(request.id, busy)
        request.task = asyncio.current_task()
        request.client.requests.add(request)
        self._calls += 1
        outcome: Json | RpcError | None = None
        try:
            outcome = await (self._serve_modern(request) if request.modern else self._serve_legacy(request))
        except RpcError as error:
            outcome = revisions.error(request.method, error, request.version)
        except (NotSent, Unanswered) as error:
            outcome = RpcError(protocol.INTERNAL_ERROR, f"The backend failed: {error}")
        except asyncio.CancelledError:
            if not request.cancelled or not request.task or request.task.uncancel():
                raise
            return None
        except Exception:
            log.exception("%s failed", request.method)
            outcome = RpcError(protocol.INTERNAL_ERROR, "Internal error. The proxy's log has the details.")
        finally:
            self._calls -= 1
            request.client.requests.discard(request)
            request.end(answered=outcome is not None)
        return protocol.response(request.id, outcome)

    async def _serve_legacy(self, request: Request) -> Json:
        result = await self._handler(self._legacy, request)(request)
        return revisions.for_legacy(request.method, result, request.client.version)

    async def _serve_modern(self, request: Request) -> Json:
        check_envelope(request.params)
        if (version := request.params["_meta"][protocol.VERSION]) != protocol.MODERN:
            data = {"supported": [protocol.MODERN], "requested": version}
            raise RpcError(protocol.UNSUPPORTED_VERSION, "Unsupported protocol version", data)
        if protocol.LOG_LEVEL in request.params["_meta"] and request.log_level is None:
            raise _bad_level(protocol.LOG_LEVEL)
        try:
            result = await self._input_required.run(request, self._handler(self._modern, request))
        except InputNeeded as needed:
            result = {"resultType": "input_required", "inputRequests": needed.questions}
        return revisions.for_modern(request.method, result, self._identity)

    def _handler(self, handlers: dict[str, Handler], request: Request) -> Handler:
        # Nothing unknown is passed on: it could reach a tool around the host.
        if request.method not in handlers:
            raise RpcError(protocol.METHOD_NOT_FOUND, f"Method not found: {request.method[:200]}")
        if self.on_request:
            self.on_request(request)
        return handlers[request.method]

    def _once_started(self, handler: Handler) -> Handler:
        async def handle(request: Request) -> Json:
            await self.host.started()
            return await handler(request)

        return handle

    async def _notified(self, method: str, params: Json, session: Session) -> None:
        if method == protocol.CANCELLED and protocol.is_id(params.get("requestId")):
            session.cancel(params["requestId"])
        elif method == "notifications/initialized":
            session.greeted = True
        elif method == "notifications/roots/list_changed":
            await asyncio.gather(*(backend.tell(method, params) for backend in self.host.mcp_backends()))

    async def _greeting(self) -> Json:
        await self.host.started(_HANDSHAKE_WAIT)
        backends = self.host.mcp_backends()
        offered: Json = {}
        for backend in backends:
            # A client asks only once, so a backend that is not up yet is taken to offer everything.
            assumed: Json = {kind: {} for kind in ("prompts", "resources", "logging", "completions")}
            found = assumed if backend.problem else protocol.without_tasks(backend.capabilities)
            for kind in sorted(found.keys() - set(backend.hides)):
                offered[kind] = member(offered, kind) | member(found, kind)
        offered["tools"] = {"listChanged": True}
        if "prompts" in offered:
            offered["prompts"] = {"listChanged": True}
        if "resources" in offered:
            offered["resources"] = {"listChanged": True, "subscribe": True}
        instructing = [backend for backend in backends if backend.instructions]
        titled = [f"# {backend.name}\n\n{backend.instructions}" for backend in instructing]
        instructions = instructing[0].instructions if len(instructing) == 1 else "\n\n".join(titled)
        return {"capabilities": offered} | ({"instructions": instructions} if instructions else {})

    async def _initialize(self, request: Request) -> Json:
        session, wanted = request.client, request.params.get("protocolVersion")
        session.name = name_in(request.params, "clientInfo")
        session.version = wanted if wanted in protocol.LEGACY else protocol.LEGACY[0]
        session.capabilities.update(member(request.params, "capabilities"))
        return {"protocolVersion": session.version, "serverInfo": self._identity, **await self._greeting()}

    async def _discover(self, request: Request) -> Json:
        return {"supportedVersions": [protocol.MODERN], **await self._greeting()}

    async def _ping(self, request: Request) -> Json:
        return {}

    async def _list_tools(self, request: Request) -> Json:
        tools = await self.host.tools_for(request.caller)
        return {"tools": tools if apps.shows_apps(request.capabilities) else apps.for_model(tools)}

    def _call_tool(self, request: Request) -> Coroutine[Any, Any, Json]:
        name = required_text(request.params, "name")
        return self.host.call_tool(name, request.params.get("arguments"), request.caller, request)

    async def _set_level(self, request: Request) -> Json:
        if (level := request.params.get("level")) not in protocol.LOG_LEVELS:
            raise _bad_level("level")
        request.client.log_level = level
        await asyncio.gather(*(backend.lower_log_level(level) for backend in self.host.mcp_backends()))
        return {}

    async def _subscribe(self, request: Request) -> Json:
        session, uri = request.client, required_text(request.params, "uri")
        if session not in self.sessions:
            raise RpcError(protocol.INVALID_REQUEST, "Subscribing needs a session. Send `initialize` first.")
        if len(session.subscriptions) >= _MAX_SUBSCRIPTIONS:
            raise RpcError(BUSY, f"A client may subscribe to {_MAX_SUBSCRIPTIONS} resources at most.")
        await self._resources.subscribe(uri, session, request)
        session.subscriptions.add(uri)
        return {}

    async def _unsubscribe(self, request: Request) -> Json:
        uri = required_text(request.params, "uri")
        request.client.subscriptions.discard(uri)
        self._resources.unsubscribe(request.client, uri)
        return {}

    async def _listen(self, request: Request) -> Json:
        wanted = member(request.params, "notifications")
        granted: Json = {flag: True for flag in protocol.LIST_CHANGES if wanted.get(flag) is True}
        listener = _Listener(request)
        methods = {protocol.LIST_CHANGES[flag] for flag in granted}
        try:
            if isinstance(uris := wanted.get("resourceSubscriptions"), list):
                await self.host.started()
                granted["resourceSubscriptions"] = await self._watch(uris[:_MAX_SUBSCRIPTIONS], listener)
            request.notify(protocol.ACKNOWLEDGED, {"notifications": granted, "_meta": listener.tag})
            listener.methods = methods | {protocol.RESOURCE_UPDATED}
            self._listeners.add(listener)
            await self.closing.wait()
        finally:
            self._listeners.discard(listener)
            self._resources.unsubscribe(listener)
        return {"_meta": listener.tag}

    async def _watch(self, uris: list[Any], listener: _Listener) -> list[str]:
        """Subscribes to those that can be subscribed to, and returns them."""
        watched = []
        for uri in map(str, uris):
            try:
                await self._resources.subscribe(uri, listener, listener.request)
                watched.append(uri)
            except (NotSent, Unanswered, RpcError) as error:
                log.debug("cannot subscribe to a resource: %s", error)
        return watched


def check_envelope(params: Json) -> None:
    meta = member(params, "_meta")
    if not isinstance(meta.get(protocol.VERSION), str) or not isinstance(meta.get(protocol.CAPABILITIES), dict):
        raise RpcError(protocol.INVALID_PARAMS, f"`_meta` needs {protocol.VERSION} and {protocol.CAPABILITIES}.")


def _bad_level(key: str) -> RpcError:
    return RpcError(protocol.INVALID_PARAMS, f"`{key}` must be one of {', '.join(protocol.LOG_LEVELS)}.")


def _invalid(request_id: Any, reason: str) -> Json:
    return protocol.response(request_id, RpcError(protocol.INVALID_REQUEST, reason))
