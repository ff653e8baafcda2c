"""The stdio transport: a server that we start, by way of a reaper."""

import asyncio
import contextlib
import logging
import marshal
import socket
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from cutonce_adapters.base import Json, NotSent
from cutonce_adapters.mcp.client.transport import Transport
from cutonce_adapters.mcp.framing import Lines, parse_from_backend
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import encode

log = logging.getLogger(__name__)

_SMALL = 4096
"""A longer message is written at once, so that a full pipe holds the next one back."""
_STDERR_TAIL = 2000
_REAPER = (sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")))
_LAST_WORDS = 0.5
"""How long the rest gets to arrive after the first sign of the end. A server's child can hold a pipe open."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    cwd: str | None = None


class ProcessTransport(Transport, asyncio.SubprocessProtocol):
    _stdin: asyncio.WriteTransport
    _orders: asyncio.StreamWriter | None = None
    _reaper: asyncio.SubprocessTransport | None = None

    def __init__(self, command: Command, limit: int, scrub: Callable[[str], str]) -> None:
        super().__init__()
        self._command = command
        self._scrub = scrub
        self._lines = Lines(limit)
        self._outbox: list[bytes] = []
        self._stderr = b""
        self._ending = ""
        self._awaited: set[int | str] = {1, 2, "report"}
        self._tasks = Tasks()
        self._lost = asyncio.Event()
        self._reaper_exited = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    async def open(self) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                reports, self._orders = await asyncio.open_connection(sock=ours)
                self._reaper, _ = await asyncio.get_running_loop().subprocess_exec(
                    lambda: self, *_REAPER, str(theirs.fileno()), pass_fds=[theirs.fileno()], start_new_session=True
                )
        except OSError as error:
            raise NotSent(f"cannot start `{self._command.argv[0]}`: {error}") from None
        self._stdin = cast(asyncio.WriteTransport, self._reaper.get_pipe_transport(0))
        self._tasks.spawn(self._hear(reports))
        argv, env, cwd = self._command.argv, self._command.env, self._command.cwd
        # A policy's strings may be of a subclass, which marshal refuses.
        plain = [*map(str, argv)], {str(key): str(value) for key, value in env.items()}, cwd
        self._orders.write(marshal.dumps(plain))

    async def send(self, message: Json, schema: Json | None = None) -> None:
        while not self._writable.is_set():
            await self._writable.wait()
        if self._ending or self._stdin.is_closing():
            await self._lost.wait()  # Its exit status and last words say more than a closed pipe does.
            raise NotSent(self._farewell())
        data = encode(message)
        if len(data) > _SMALL:
            self._flush()
            self._stdin.write(data)
            self._stdin.write(b"\n")
            return
        if not self._outbox:
            asyncio.get_running_loop().call_soon(self._flush)
        self._outbox += data, b"\n"

    def _flush(self) -> None:
        """Waking the server costs more than all else in a call, so one turn of the loop makes one write."""
        data, self._outbox = b"".join(self._outbox), []
        if not self._stdin.is_closing():
            self._stdin.write(data)

    async def close(self) -> None:
        if self._orders:
            self._orders.close()
        if self._reaper:
            self._flush()
            self._stdin.close()
            await self._reaper_exited.wait()
            self._reaper.close()
        await self._tasks.cancel()

    async def _hear(self, reports: asyncio.StreamReader) -> None:
        with contextlib.suppress(OSError, ValueError):
            self._ending = (await reports.readline()).decode().strip()
        self._ended("report")

    def _ended(self, part: int | str) -> None:
        """The exit status, the last answers and the last of stderr arrive in any order."""
        self._awaited.discard(part)
        if part != 2 or not self._awaited:  # A server may well do without stderr.
            asyncio.get_running_loop().call_later(_LAST_WORDS if self._awaited else 0, self._report)

    def _report(self) -> None:
        self._ending = self._ending or "its process closed the pipe"
        self._writable.set()
        self._lost.set()
        self.on_lost(self._farewell())

    def _farewell(self) -> str:
        tail = self._scrub(self._stderr.decode(errors="replace"))[-_STDERR_TAIL:].strip()
        return self._scrub(self._ending) + (f"; its stderr ends: {tail}" if tail else "")

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            for line in self._lines.feed(data):
                self.on_message(parse_from_backend(line), None)
            return
        # More is kept than is shown, so that a credential at the cut is still recognised.
        self._stderr = (self._stderr + data)[-4 * _STDERR_TAIL :]
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", self._command.argv[0], self._scrub(data.decode(errors="replace")).rstrip())

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.pipe_data_received(1, b"\n")
        self._ended(fd)

    def process_exited(self) -> None:
        self._reaper_exited.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
