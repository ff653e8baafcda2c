"""Serves many clients over Streamable HTTP."""

import re
import secrets
from collections import OrderedDict, deque
from collections.abc import Hashable
from typing import Any

from aiohttp import web

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.bodies import HttpError, read_body
from cutonce_adapters.mcp import apps, headers, protocol
from cutonce_adapters.mcp.framing import parse
from cutonce_adapters.mcp.server.backpressure import SLICE, Backpressure, Stream
from cutonce_adapters.mcp.server.core import BUSY, McpServer, check_envelope
from cutonce_adapters.mcp.server.session import Session
from cutonce_adapters.wire import encode, member

_LEAST_UNREAD = 256 << 20
"""With this many bytes unread by all clients, or 16 messages of the largest size, requests are refused."""
_MAX_CAPABILITIES = 1 << 16
_STATUS = {protocol.PARSE_ERROR: 400, protocol.INVALID_REQUEST: 400, BUSY: 503}
_MODERN_STATUS = _STATUS | {
    protocol.METHOD_NOT_FOUND: 404,
    protocol.MISSING_CAPABILITY: 400,
    protocol.UNSUPPORTED_VERSION: 400,
}
# A session's id encodes what was negotiated, so that any replica can resume it. It grants no access.
_SESSION_ID = re.compile(r"[0-9a-f]{32}\.([\d-]{10})\.([a-z+-]{0,90})")
_ABILITIES = {"elicitation": ("form", "url"), "sampling": ("tools",), "roots": ()}


class StreamableFront:
    def __init__(self, server: McpServer, limit: int, max_sessions: int) -> None:
        self._server = server
        self._limit = limit
        self._max_sessions = max_sessions
        self._sessions: OrderedDict[tuple[Hashable, str], Session] = OrderedDict()
        self._ended: deque[tuple[Hashable, str]] = deque(maxlen=max_sessions)
        self._listening: dict[Session, Stream] = {}
        self.backpressure = Backpressure(max(_LEAST_UNREAD, 16 * limit))

    async def handle(self, request: web.Request, caller: Hashable) -> web.StreamResponse:
        message = None
        try:
            if request.method == "POST":
                message = parse(await read_body(request, self._limit))
                return await self._post(request, message, caller)
            if request.method not in ("GET", "DELETE") or headers.SESSION not in request.headers:
                return web.Response(status=405, headers={"Allow": "POST"})
            key = (caller, request.headers[headers.SESSION])
            session = self._session(key)
            if request.method == "GET":
                return await self._listen(request, session)
            self._ended.append(key)
            self._drop(key)
            return web.Response(status=204)
        except HttpError as refused:
            error = RpcError(BUSY if refused.status == 503 else protocol.INVALID_REQUEST, str(refused))
            asked = message.get("id") if isinstance(message, dict) and "method" in message else None
            response = _json(protocol.response(asked if protocol.is_id(asked) else None, error), refused.status)
            if request.content.exception():
                response.force_close()
            return response

    def close(self) -> None:
        for stream in self._listening.values():
            stream.put(None)

    async def _post(self, request: web.Request, message: Any, caller: Hashable) -> web.StreamResponse:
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
            raise HttpError(400, "This revision has no batches.")
        if isinstance(message, list) or (method and "id" in message):
            self.backpressure.admit()
        if method == "initialize" and len(encode(params.get("capabilities"))) > _MAX_CAPABILITIES:
            raise HttpError(413, f"`capabilities` may take {_MAX_CAPABILITIES:,} bytes at most.")
        session_id = None if modern or method == "initialize" else request.headers.get(headers.SESSION)
        session = self._session((caller, session_id)) if session_id else Session(caller)

        stream = Stream(request, self.backpressure)
        # The id of a new session is a header, which must not be overtaken by a stream.
        send = stream.send if method != "initialize" else lambda message: None
        try:
            reply = await self._server.receive(message, session, send, caller)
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
        status = (_MODERN_STATUS if modern else _STATUS).get(code, 200)
        if status == 400 and not modern and isinstance(method, str) and protocol.is_id(message.get("id")):
            status = 200  # It may be a backend's error, and legacy clients take a 400 for a broken session.
        fields = {"Content-Type": "application/json"}
        if method == "initialize" and not code:
            session_id = fields[headers.SESSION] = _new_id(session)
            self._keep((caller, session_id), session)
        if len(body := encode(reply)) <= SLICE:
            return web.Response(body=body, status=status, headers=fields)
        return await self.backpressure.reply(request, web.StreamResponse(status=status, headers=fields), body)

    def _check_modern(self, request: web.Request, method: str, params: Json) -> None:
        check_envelope(params)
        schema = self._server.host.input_schema(str(params.get("name"))) if method == "tools/call" else None
        headers.verify(request.headers, method, params, schema)

    async def _listen(self, request: web.Request, session: Session) -> web.StreamResponse:
        if earlier := self._listening.get(session):
            earlier.put(None)
        stream = self._listening[session] = Stream(request, self.backpressure)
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
            raise HttpError(404, "The session is unknown or has ended. Send `initialize` again.")
        session = Session(key[0])
        session.version, session.greeted = agreed[1], True
        for kind, *parts in (ability.split("-") for ability in agreed[2].split("+") if ability):
            session.capabilities |= apps.CAPABILITY if kind == "apps" else {kind: {part: {} for part in parts}}
        self._keep(key, session)
        return session

    def _keep(self, key: tuple[Hashable, str], session: Session) -> None:
        if len(self._sessions) >= self._max_sessions:
            # The one that is dropped loses only its subscriptions: its next request resumes it.
            idle = (old for old, each in self._sessions.items() if not each.requests and not each.send)
            if (oldest := next(idle, None)) is None:
                raise HttpError(503, f"{self._max_sessions} sessions are already in use (limits.sessions).")
            self._drop(oldest)
        self._sessions[key] = session
        self._server.sessions.add(session)

    def _drop(self, key: tuple[Hashable, str]) -> None:
        session = self._sessions.pop(key)
        self._server.forget(session)
        if stream := self._listening.get(session):
            stream.put(None)


def _new_id(session: Session) -> str:
    abilities = [
        "-".join([kind, *(part for part in parts if part in member(session.capabilities, kind))])
        for kind, parts in _ABILITIES.items()
        if session.capabilities.get(kind) is not None
    ]
    abilities += ["apps"] if apps.shows_apps(session.capabilities) else []
    return f"{secrets.token_hex(16)}.{session.version}.{'+'.join(abilities)}"


def _json(body: Any, status: int) -> web.Response:
    return web.Response(body=encode(body), status=status, content_type="application/json")
