"""The stdio transport: a server that runs as our child."""

import asyncio
import contextlib
import logging
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from subprocess import DEVNULL, PIPE
from typing import cast

from cutonce_adapters.base import Json, NotSent
from cutonce_adapters.mcp.client.transport import Transport
from cutonce_adapters.mcp.framing import Lines, parse
from cutonce_adapters.wire import encode

log = logging.getLogger(__name__)

_STDERR_TAIL = 2000
_GRACE = 1.0
# Its stdin closes when the proxy ends, however it ends, and it then kills the server's process group.
_WATCHDOG = 'read -r _; kill -s KILL -- "-$0"'


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    env: Mapping[str, str] = field(repr=False)
    cwd: str | None = None


class ProcessTransport(Transport, asyncio.SubprocessProtocol):
    def __init__(self, command: Command, limit: int, scrub: Callable[[str], str]) -> None:
        super().__init__()
        self._command = command
        self._scrub = scrub
        self._lines = Lines(limit)
        self._stderr = b""
        self._process: asyncio.SubprocessTransport | None = None
        self._watchdog: asyncio.subprocess.Process | None = None
        self._exited = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    async def open(self) -> None:
        argv, env, cwd = self._command.argv, self._command.env, self._command.cwd
        try:
            self._process, _ = await asyncio.get_running_loop().subprocess_exec(
                lambda: self, *argv, env=env, cwd=cwd, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise NotSent(self._scrub(f"cannot start `{argv[0]}`: {error}")) from None
        watch = ["/bin/sh", "-c", _WATCHDOG, str(self._process.get_pid())]
        self._watchdog = await asyncio.create_subprocess_exec(
            *watch, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True
        )

    async def send(self, message: Json, schema: Json | None = None) -> None:
        if not self._writable.is_set():
            await self._writable.wait()
        if self._stdin.is_closing() or self._exited.is_set():
            await asyncio.sleep(0.1)  # Its exit status and last words say more than a closed pipe does.
            raise NotSent(self._farewell())
        self._stdin.write(encode(message) + b"\n")

    async def close(self) -> None:
        if self._process is None:
            return
        self._stdin.close()
        for signum in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._exited.wait(), _GRACE)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.get_pid(), signum)
        await self._exited.wait()
        self._process.close()
        if self._watchdog:
            await self._watchdog.communicate(b"")

    @property
    def _stdin(self) -> asyncio.WriteTransport:
        assert self._process
        return cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def _farewell(self) -> str:
        code = self._process.get_returncode() if self._process else None
        reason = "its process closed the pipe" if code is None else f"its process exited with status {code}"
        tail = self._scrub(self._stderr.decode(errors="replace"))[-_STDERR_TAIL:].strip()
        return f"{reason}; its stderr ends: {tail}" if tail else reason

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            for line in self._lines.feed(data):
                self.on_message(parse(line), None)
            return
        # More is kept than is shown, so that a credential at the cut is still recognised.
        self._stderr = (self._stderr + data)[-4 * _STDERR_TAIL :]
        if log.isEnabledFor(logging.DEBUG):
            log.debug("%s: %s", self._command.argv[0], self._scrub(data.decode(errors="replace")).rstrip())

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd != 2:
            self._report_soon()

    def process_exited(self) -> None:
        self._exited.set()
        self._report_soon()

    def _report_soon(self) -> None:
        """The exit, the last answers and the last of stderr arrive in any order, so they get a moment."""
        self._writable.set()
        asyncio.get_running_loop().call_later(0.05, lambda: self.on_lost(self._farewell()))

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
