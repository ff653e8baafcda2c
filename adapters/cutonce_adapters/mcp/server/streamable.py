"""Serves many clients over Streamable HTTP."""

import asyncio
import contextlib
import re
import secrets
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any

from aiohttp import web

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import headers, protocol
from cutonce_adapters.mcp.framing import parse, too_large
from cutonce_adapters.mcp.server.core import BUSY, McpServer, check_envelope
from cutonce_adapters.mcp.server.session import Session
from cutonce_adapters.wire import encode, member

_KEEP_ALIVE = 15.0
_BACKLOG = 1 << 22
"""With this many bytes unread by a client, further notifications for it are dropped."""
_STREAM_HEADERS = {
    "Content-Type": "text/event-stream",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
_STATUS = {protocol.PARSE_ERROR: 400, protocol.INVALID_REQUEST: 400, BUSY: 503}
_MODERN_STATUS = _STATUS | {
    protocol.METHOD_NOT_FOUND: 404,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
}
# A session's id says what was agreed, so that any replica can take the session up. It grants nothing.
_SESSION_ID = re.compile(r"[0-9a-f]{32}\.([\d-]{10})\.([a-z+]{0,40})")


class _Refused(Exception):
    def __init__(self, status: int, reason: str, code: int = protocol.INVALID_REQUEST) -> None:
        self.status = status
        self.error = RpcError(code, reason)


class _Stream:
    """An event stream that opens only once there is something to say."""

    def __init__(self, request: web.Request) -> None:
        self.pump: asyncio.Task[web.StreamResponse] | None = None
        self._request = request
        self._queue: deque[bytes | None] = deque()
        self._unsent = 0

    def send(self, message: Json | list[Json]) -> None:
        if self._unsent < _BACKLOG or isinstance(message, list) or "id" in message:
            self.put(b"event: message\ndata: %b\n\n" % encode(message))

    def put(self, data: bytes | None) -> asyncio.Task[web.StreamResponse]:
        """Queues bytes, or with None the end of the stream."""
        if self.pump is None:
            self._wake = asyncio.Event()
            self.pump = asyncio.create_task(self._write())
        self._queue.append(data)
        self._unsent += len(data or b"")
        self._wake.set()
        return self.pump

    async def _write(self) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS)
        with contextlib.suppress(ConnectionError):
            await response.prepare(self._request)
            while (data := await self._next()) is not None:
                await response.write(data)
        return response

    async def _next(self) -> bytes | None:
        if not self._queue:
            self._wake.clear()
            try:
                await asyncio.wait_for(self._wake.wait(), _KEEP_ALIVE)
            except TimeoutError:
                return b":\n\n"
        data = self._queue.popleft()
        self._unsent -= len(data or b"")
        return data


class StreamableFront:
    def __init__(self, server: McpServer, limit: int, max_sessions: int) -> None:
        self._server = server
        self._limit = limit
        self._max_sessions = max_sessions
        self._sessions: OrderedDict[tuple[Hashable, str], Session] = OrderedDict()
        self._ended: deque[tuple[Hashable, str]] = deque(maxlen=max_sessions)
        self._listening: dict[Session, _Stream] = {}

    async def handle(self, request: web.Request, caller: Hashable) -> web.StreamResponse:
        try:
            if request.method == "POST":
                return await self._post(request, caller)
            if request.method not in ("GET", "DELETE") or headers.SESSION not in request.headers:
                return web.Response(status=405, headers={"Allow": "POST"})
            key = (caller, request.headers[headers.SESSION])
            session = self._session(key)
            if request.method == "GET":
                return await self._listen(request, session)
            self._ended.append(key)
            self._drop(key)
            return web.Response(status=204)
        except _Refused as refused:
            return _json(protocol.response(None, refused.error), refused.status)

    def close(self) -> None:
        for stream in self._listening.values():
            stream.put(None)

    async def _post(self, request: web.Request, caller: Hashable) -> web.StreamResponse:
        # A browser sends JSON to another origin only after asking, so this also stops forged requests.
        if not request.headers.get("Content-Type", "").lower().startswith("application/json"):
            raise _Refused(415, "Send the message with Content-Type: application/json.")
        try:
            if (request.content_length or 0) > self._limit:
                raise _Refused(413, f"Refused: {too_large(self._limit)}.")
            message = parse(await request.read())
        except web.HTTPRequestEntityTooLarge:
            raise _Refused(413, f"Refused: {too_large(self._limit)}.") from None
        version = request.headers.get(headers.PROTOCOL)
        method = message.get("method") if isinstance(message, dict) else None
        params = member(message, "params")
        modern = protocol.VERSION in member(params, "_meta") or version not in (None, *protocol.LEGACY)
        if modern and isinstance(method, str) and "id" in message:
            try:
                self._check_modern(request, method, params)
            except RpcError as error:
                return _json(protocol.response(message["id"], error), 400)
        elif modern and isinstance(message, list):
            raise _Refused(400, "This revision has no batches.")
        session_id = None if modern or method == "initialize" else request.headers.get(headers.SESSION)
        session = self._session((caller, session_id)) if session_id else Session(caller)

        stream = _Stream(request)
        # The id of a new session is a header, which must not be overtaken by a stream.
        send = stream.send if method != "initialize" else lambda message: None
        try:
            reply = await self._server.receive(message, session, send)
            if stream.pump or (reply is None and method and "id" in message):
                if reply:
                    stream.send(reply)
                return await stream.put(None)
        finally:
            if stream.pump:
                stream.pump.cancel()
        if reply is None:
            return web.Response(status=202)
        code = member(reply, "error").get("code", 0)
        response = _json(reply, (_MODERN_STATUS if modern else _STATUS).get(code, 200))
        if method == "initialize" and not code:
            abilities = "+".join(name for name in protocol.CAPABILITY_FOR.values() if name in session.capabilities)
            session_id = response.headers[headers.SESSION] = f"{secrets.token_hex(16)}.{session.version}.{abilities}"
            self._keep((caller, session_id), session)
        return response

    def _check_modern(self, request: web.Request, method: str, params: Json) -> None:
        check_envelope(params)
        schema = self._server.host.input_schema(str(params.get("name"))) if method == "tools/call" else None
        headers.verify(request.headers, method, params, schema)

    async def _listen(self, request: web.Request, session: Session) -> web.StreamResponse:
        if earlier := self._listening.get(session):
            earlier.put(None)
        stream = self._listening[session] = _Stream(request)
        session.send = stream.send
        try:
            return await stream.put(b":\n\n")
        finally:
            if self._listening.get(session) is stream:
                del self._listening[session]
                session.send = None

    def _session(self, key: tuple[Hashable, str]) -> Session:
        if session := self._sessions.get(key):
            self._sessions.move_to_end(key)
            return session
        agreed = _SESSION_ID.fullmatch(key[1])
        if not agreed or agreed[1] not in protocol.LEGACY or key in self._ended:
            raise _Refused(404, "The session is unknown or has ended. Send `initialize` again.")
        session = Session(key[0])
        session.version, session.greeted = agreed[1], True
        session.capabilities.update({name: {} for name in agreed[2].split("+") if name})
        self._keep(key, session)
        return session

    def _keep(self, key: tuple[Hashable, str], session: Session) -> None:
        if len(self._sessions) >= self._max_sessions:
            # The one that is dropped loses only its subscriptions: its next request takes it up again.
            idle = (old for old, each in self._sessions.items() if not each.requests and not each.send)
            if (oldest := next(idle, None)) is None:
                raise _Refused(503, f"{self._max_sessions} sessions are already in use (limits.sessions).", BUSY)
            self._drop(oldest)
        self._sessions[key] = session
        self._server.sessions.add(session)

    def _drop(self, key: tuple[Hashable, str]) -> None:
        session = self._sessions.pop(key)
        self._server.forget(session)
        if stream := self._listening.get(session):
            stream.put(None)


def _json(body: Any, status: int) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json")
