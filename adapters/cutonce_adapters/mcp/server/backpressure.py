"""Writes to HTTP clients, any of which may stop reading."""

import asyncio

from aiohttp import web

from cutonce_adapters.base import Json
from cutonce_adapters.bodies import HttpError
from cutonce_adapters.wire import encode

SLICE = 1 << 16
"""A reply up to this size fits in the socket's buffers, and needs no watching."""
_STALL = 30.0
"""A client that takes nothing for this long is disconnected."""
_KEEP_ALIVE = 15.0
_BACKLOG = 1 << 22
"""With this many bytes unread on a stream, further notifications for it are dropped."""
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Backpressure:
    """Counts the bytes that are held for all clients together."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.unread = 0

    def admit(self) -> None:
        if self.unread >= self.budget:
            raise HttpError(503, "Too many answers are waiting for clients to read them. Try again shortly.")

    async def reply(self, request: web.Request, response: web.StreamResponse, body: bytes) -> web.StreamResponse:
        response.content_length = len(body)
        self.unread += len(body)
        try:
            await _write(request, response, body)
        finally:
            self.unread -= len(body)
        return response


class Stream:
    """An event stream that opens only once there is something to say."""

    pump: asyncio.Task[web.StreamResponse] | None = None

    def __init__(self, request: web.Request, backpressure: Backpressure) -> None:
        self._request = request
        self._backpressure = backpressure
        self._queue = asyncio.Queue[bytes | None]()
        self._unread = 0

    def send(self, message: Json | list[Json]) -> None:
        has_room = self._unread < _BACKLOG and self._backpressure.unread < self._backpressure.budget
        if has_room or isinstance(message, list) or "id" in message:
            self.put(b"event: message\ndata: %b\n\n" % encode(message))

    def put(self, data: bytes | None) -> asyncio.Task[web.StreamResponse]:
        """Queues bytes, or with None the end of the stream."""
        if self.pump is None:
            self.pump = asyncio.create_task(self._pump())
            self.pump.add_done_callback(lambda _: self._count(-self._unread))
        if not self.pump.done():
            self._queue.put_nowait(data)
            self._count(len(data or b""))
        return self.pump

    def _count(self, change: int) -> None:
        self._unread += change
        self._backpressure.unread += change

    async def _pump(self) -> web.StreamResponse:
        response = web.StreamResponse(headers=_STREAM_HEADERS)
        while (data := await self._next()) is not None and await _write(self._request, response, data):
            self._count(-len(data))
        return response

    async def _next(self) -> bytes | None:
        try:
            async with asyncio.timeout(_KEEP_ALIVE):
                return await self._queue.get()
        except TimeoutError:
            self.put(b":\n\n")
            return self._queue.get_nowait()


async def _write(request: web.Request, response: web.StreamResponse, data: bytes) -> bool:
    """Says whether the client is still there."""
    try:
        await response.prepare(request)
        for start in range(0, len(data), 4 * SLICE):
            async with asyncio.timeout(_STALL):
                await response.write(memoryview(data)[start : start + 4 * SLICE])
    except (ConnectionError, TimeoutError):
        if request.transport:
            request.transport.abort()
        return False
    return True
