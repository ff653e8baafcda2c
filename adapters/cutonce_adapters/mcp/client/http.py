"""The two HTTP transports: Streamable HTTP, and the HTTP+SSE of 2024-11-05."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from yarl import URL

from cutonce_adapters import http
from cutonce_adapters.base import Credentials, Json, NotSent, OAuthWanted, Unanswered, Unauthorized
from cutonce_adapters.mcp import headers
from cutonce_adapters.mcp.client.transport import SessionLost, Transport, WrongTransport
from cutonce_adapters.mcp.framing import Events, Unreadable, parse_from_backend
from cutonce_adapters.mcp.protocol import METHOD_NOT_FOUND, VERSION, request
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import encode, member

_STREAM = "text/event-stream"
_POST = {"Content-Type": "application/json", "Accept": f"application/json, {_STREAM}"}
_TURNED_AWAY = {307, 308, 400, 401, 402, 403, 404, 405, 406, 407, 410, 411, 413, 414, 415, 421, 422, 426, 429, 431}
"""The statuses that say a request was not acted on. A 303 follows success, and gateways send 408 on giving up."""


def _failure(status: int, said: str = "", retry_after: str | None = None) -> Exception:
    kind = WrongTransport if status in (400, 404, 405) else NotSent if status in _TURNED_AWAY else Unanswered
    return kind(f"it answered HTTP {status} {said[:2000]}".rstrip(), status=status, retry_after=retry_after)


class _Remote(Transport):
    def __init__(self, session: aiohttp.ClientSession, url: str, limit: int, credentials: Credentials) -> None:
        super().__init__()
        self._credentials = credentials
        self._http = session
        self._url = URL(url)
        self._limit = limit
        # A balancer finds the session's server by a cookie. `unsafe` lets a bare IP address set one.
        self._jar = aiohttp.CookieJar(unsafe=True, quote_cookie=False)

    async def _request(self, method: str, url: URL, repeatable: bool = True, **options: Any) -> aiohttp.ClientResponse:
        try:
            return await http.send_as(
                self._credentials, self._http, method, url, repeatable=repeatable, jar=self._jar, **options
            )
        except Unauthorized:
            raise
        except NotSent as error:
            self.on_lost(str(error))
            raise


class StreamableTransport(_Remote):
    correlates = True
    _session: str | None = None

    async def send(self, message: Json, schema: Json | None = None) -> None:
        method, params = message.get("method"), member(message, "params")
        if method and VERSION in member(params, "_meta"):
            extra = headers.for_request(method, params, schema)
        else:
            extra = {} if method == "initialize" else self._session_headers()
        awaited = message.get("id") if method else None
        posting = self._request("POST", self._url, method != "tools/call", data=encode(message), headers=_POST | extra)
        async with await posting as reply:
            if method == "initialize":
                self._session = reply.headers.get(headers.SESSION)
            if reply.status >= 300:
                await self._refused(reply, awaited, extra)
                return
            if awaited is None:
                return
            if reply.content_type != _STREAM:
                body = parse_from_backend(await http.read(reply, self._limit))
                if not self._deliver(body, awaited):
                    raise Unanswered(f"it answered HTTP {reply.status} with no JSON-RPC response")
                return
            events = Events(self._limit)
            if await self._follow(reply, events, awaited):
                return
        await self._resume(events, awaited)

    async def listen(self) -> None:
        events, was_open, pause = Events(self._limit), False, 0.0
        while True:
            pause = min(max(2 * pause, events.retry, 0.1), 30)
            with contextlib.suppress(Unanswered):
                async with await self._stream(events) as reply:
                    if reply.status in (400, 404) and self._session and was_open:
                        raise SessionLost("it forgot the session")
                    if reply.content_type == _STREAM:
                        await self._follow(reply, events, None)
                        was_open, pause = True, max(events.retry, 0.1)
                    elif reply.status not in (409, 429, 502, 503, 504):
                        return  # It has no such stream.
            await asyncio.sleep(pause)
            events = Events(self._limit, events)

    async def close(self) -> None:
        if self._session:
            with contextlib.suppress(NotSent, Unanswered, TimeoutError):
                async with asyncio.timeout(1):
                    (await self._request("DELETE", self._url, False, headers=self._session_headers())).release()

    def _session_headers(self) -> dict[str, str]:
        pairs = ((headers.SESSION, self._session), (headers.PROTOCOL, self.version))
        return {name: value for name, value in pairs if value}

    async def _stream(self, events: Events) -> aiohttp.ClientResponse:
        resume = {"Last-Event-ID": events.last_id} if events.last_id else {}
        return await self._request("GET", self._url, headers={"Accept": _STREAM} | self._session_headers() | resume)

    async def _refused(self, reply: aiohttp.ClientResponse, awaited: int | None, sent: dict[str, str]) -> None:
        if reply.status >= 500:
            raise _failure(reply.status, "", reply.headers.get("Retry-After"))
        body = parse_from_backend(await http.read(reply, self._limit))
        answered = isinstance(body, dict) and "error" in body and body.get("id") == awaited
        if headers.SESSION in sent and reply.status in (400, 404) and (not answered or await self._forgot(sent)):
            raise SessionLost("it forgot the session")
        if answered:
            self._deliver(body, awaited)
            return
        said = str(member(body, "error").get("message", ""))
        bare = not self._credentials.headers and "Authorization" not in reply.request_info.headers
        if reply.status == 401 and bare and "bearer" in http.challenge(reply).lower():
            advice = "If it needs a sign-in, give it `oauth: {}` in the policy, and run `cutonce login`"
            raise OAuthWanted(f"{str(_failure(401, said)).rstrip('.')}. {advice}", status=401)
        raise _failure(reply.status, said, reply.headers.get("Retry-After"))

    async def _forgot(self, session: dict[str, str]) -> bool:
        """An error under the request's own id may come from a tool that ran. Then a ping still gets through."""
        ping = encode(request(secrets.token_hex(8), "ping", {}))
        with contextlib.suppress(NotSent, Unanswered):
            async with await self._request("POST", self._url, data=ping, headers=_POST | session) as reply:
                code = member(parse_from_backend(await http.read(reply, self._limit)), "error").get("code")
                return reply.status in (400, 404) and code != METHOD_NOT_FOUND
        return False

    async def _follow(self, reply: aiohttp.ClientResponse, events: Events, awaited: int | None) -> bool:
        """Delivers a stream's messages, and says whether the awaited answer was among them."""
        with contextlib.suppress(aiohttp.ClientError):
            while chunk := await reply.content.readany():
                for kind, data in events.feed(chunk):
                    if kind == "message" and self._deliver(parse_from_backend(data), awaited):
                        await _let_finish(reply)
                        return True
        return False

    async def _resume(self, events: Events, awaited: int) -> None:
        """A legacy server may end a stream early, and expects to be asked for the rest."""
        while events.last_id and self.version:
            await asyncio.sleep(max(events.retry, 0.1))
            events = Events(self._limit, events)
            try:
                async with await self._stream(events) as reply:
                    if reply.content_type != _STREAM:
                        break
                    if await self._follow(reply, events, awaited):
                        return
            except NotSent:
                break
        raise Unanswered("the connection closed before it answered")

    def _deliver(self, message: Any, awaited: int | None) -> bool:
        if isinstance(message, Unreadable) and awaited is not None and message.answers(awaited):
            raise Unanswered(f"its answer cannot be read: {message.reason}")
        self.on_message(message, awaited)
        is_response = isinstance(message, dict) and "method" not in message
        return is_response and awaited is not None and message.get("id") == awaited


async def _let_finish(reply: aiohttp.ClientResponse) -> None:
    """The stream's end usually follows its answer at once, and only then can the connection be reused."""
    if not reply.content.at_eof():
        with contextlib.suppress(TimeoutError, aiohttp.ClientError):
            async with asyncio.timeout(0.02):
                await reply.content.readany()


class SseTransport(_Remote):
    """One long GET carries everything from the server. Its first event names the address to post to."""

    def __init__(self, session: aiohttp.ClientSession, url: str, limit: int, credentials: Credentials) -> None:
        super().__init__(session, url, limit, credentials)
        self._endpoint = self._url
        self._reader = Tasks()
        self._posts: set[asyncio.Timeout] = set()

    async def open(self) -> None:
        events = self._events(await self._request("GET", self._url, headers={"Accept": _STREAM}))
        kind, data = await anext(events, ("", b""))
        self._reader.spawn(self._read(events))
        if kind != "endpoint" or isinstance(data, Unreadable):
            raise WrongTransport("it is not an MCP endpoint")
        try:
            self._endpoint = self._url.join(URL(data.decode()))
            if self._endpoint.origin() != self._url.origin():
                raise NotSent("it asked for messages to be posted to another origin")
        except ValueError:
            raise NotSent("it asked for messages to be posted to an address that is not a URL") from None

    async def send(self, message: Json, schema: Json | None = None) -> None:
        try:
            async with asyncio.timeout(None) as post:
                self._posts.add(post)
                repeatable, data = message.get("method") != "tools/call", encode(message)
                async with await self._request("POST", self._endpoint, repeatable, data=data, headers=_POST) as reply:
                    status = reply.status
        except TimeoutError:
            return  # The stream has ended, which settles the request.
        finally:
            self._posts.discard(post)
        if status == 404:
            self.on_lost("it forgot the session")
        if status >= 300:
            raise _failure(status)

    async def close(self) -> None:
        await asyncio.sleep(0)  # A reader that has not started yet could not release its stream.
        await self._reader.cancel()

    async def _events(self, reply: aiohttp.ClientResponse) -> AsyncIterator[tuple[str, bytes | Unreadable]]:
        parser = Events(self._limit)
        with contextlib.suppress(aiohttp.ClientError):
            async with reply:
                while reply.content_type == _STREAM and (chunk := await reply.content.readany()):
                    for event in parser.feed(chunk):
                        yield event

    async def _read(self, events: AsyncIterator[tuple[str, bytes | Unreadable]]) -> None:
        try:
            async for kind, data in events:
                if kind == "message":
                    self.on_message(parse_from_backend(data), None)
        finally:
            self.on_lost("its event stream ended")
            for post in self._posts:  # Some servers never reply to a post for a stream that is gone.
                post.reschedule(0)
