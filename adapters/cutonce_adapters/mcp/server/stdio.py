"""Serves one client on this process's stdin and stdout.

Threads do the reading and writing, because the event loop cannot watch a plain file, and must not make
a terminal that it shares non-blocking.
"""

import asyncio
import contextlib
import os
import queue
import select
import threading
from collections.abc import Hashable
from concurrent.futures import CancelledError
from typing import Any

from cutonce_adapters.base import Json, Peer
from cutonce_adapters.mcp.framing import Lines, parse
from cutonce_adapters.mcp.server.core import McpServer
from cutonce_adapters.mcp.server.session import Request, Session
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import encode

_BACKLOG = 1 << 22
"""With this many bytes unread by the client, notifications are dropped and no more requests are read."""
_MAX_EARLY = 256


class StdioFront:
    def __init__(self, server: McpServer, caller: Hashable, limit: int, peer: asyncio.Future[Peer]) -> None:
        """`peer` is resolved at the first request, with the client as it can be reached outside any request."""
        self._peer = peer
        self._server = server
        self._lines = Lines(limit)
        self._session = Session(caller)
        self._session.send = self._send
        self._tasks = Tasks()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0  # Two counts, so that each has one thread that writes it.
        self._early: list[Json] = []
        self._ended = asyncio.Event()
        # From here on, a stray print goes to stderr and cannot corrupt the protocol.
        self._writer = threading.Thread(target=self._write, args=[os.dup(1)], daemon=True)
        os.dup2(2, 1)
        server.sessions.add(self._session)
        server.on_request = self._meet

    async def serve(self, grace: float) -> None:
        """Returns once stdin has ended, and its last requests are answered or have had `grace` seconds."""
        self._writer.start()
        threading.Thread(target=self._read, args=[asyncio.get_running_loop()], daemon=True).start()
        await self._ended.wait()
        self._server.close()
        await self._tasks.drain(grace)

    async def close(self) -> None:
        self._ended.set()
        await self._tasks.drain(1)
        await self._tasks.cancel()
        self._outbox.put(None)
        if self._writer.is_alive():
            await asyncio.to_thread(self._writer.join, 2)

    def _meet(self, request: Request) -> None:
        if request.client is self._session and request.method != "ping":
            self._server.on_request = None
            self._peer.set_result(Request(self._session, None, "", request.params, self._send_once_greeted))

    def _send_once_greeted(self, message: Json) -> None:
        """A backend is greeted before the client is, and may speak at once."""
        if self._session.greeted:
            self._send(message)
        elif len(self._early) < _MAX_EARLY and not self._peer.result().modern:
            self._early.append(message)

    def _send(self, message: Json | list[Json]) -> None:
        is_notification = isinstance(message, dict) and "id" not in message
        if not is_notification or self._queued - self._written < _BACKLOG:
            data = encode(message) + b"\n"
            self._queued += len(data)
            self._outbox.put(data)

    async def _feed(self, chunk: bytes) -> None:
        for i, line in enumerate(self._lines.feed(chunk or b"\n")):
            if i:
                await asyncio.sleep(0)  # An answer that takes no waiting counts before the next request is taken.
            while self._queued - self._written >= _BACKLOG and not self._ended.is_set():
                await asyncio.sleep(0.01)
            if not self._ended.is_set():
                self._tasks.spawn(self._answer(parse(line)))
        if not chunk:
            self._ended.set()

    async def _answer(self, message: Any) -> None:
        if reply := await self._server.receive(message, self._session, self._send):
            self._send(reply)
        while self._early and self._session.greeted:
            self._send(self._early.pop(0))

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        while not self._ended.is_set():
            try:
                chunk = os.read(0, 1 << 18)
            except BlockingIOError:  # Whoever shares the descriptor may have made it non-blocking.
                select.select([0], [], [])
                continue
            except OSError:
                chunk = b""
            with contextlib.suppress(RuntimeError, CancelledError):  # The loop has closed.
                asyncio.run_coroutine_threadsafe(self._feed(chunk), loop).exception()

    def _write(self, descriptor: int) -> None:
        while data := self._outbox.get():
            rest = memoryview(data)
            with contextlib.suppress(OSError):  # The client has gone, and stdin will say so.
                while rest:
                    try:
                        rest = rest[os.write(descriptor, rest) :]
                    except BlockingIOError:
                        select.select([], [descriptor], [])
            self._written += len(data)
