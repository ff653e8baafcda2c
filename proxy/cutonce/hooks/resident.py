"""The process that stays between a client's events, so that each is answered without loading the engine anew."""

import asyncio
import contextlib
import logging
import os
import signal
import socket
import sys
import time
from pathlib import Path

from cutonce.backends.launcher import Launcher
from cutonce.engine.undoing.spans import prune_checkpoints
from cutonce.errors import UserError
from cutonce.hooks.command import BUSY, END, ERROR, PRINT, REPLACED
from cutonce.hooks.front import HookFront, Origin
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.location import ledger_url
from cutonce.ledger.records import LedgerError
from cutonce.policy.client import hooks_policy
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.reload import contents
from cutonce.values.text import visible
from cutonce_adapters.hooks.clients import CLIENTS
from cutonce_adapters.hooks.events import BadEvent, Unclear
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import encode

log = logging.getLogger(__name__)

IDLE = 1800.0
_PRUNE_INTERVAL = 3600.0
_LAST_ANSWERS = 2.0


class Resident:
    """It keeps nothing that the ledger lacks. So it follows a new policy as it does an upgrade: it makes way."""

    def __init__(self, listener: socket.socket, lock: int, address: str, stamp: str, policy: Path | None) -> None:
        self._listener = listener
        self._lock: int | None = lock
        self._address = address
        self._stamp = stamp.encode()
        self._policy = policy
        self._seen: dict[Path, bytes | None] = {}
        self._front: HookFront | None = None
        self._problem = ""
        """Why there is no front."""
        self._answers = Tasks()
        self._ending = asyncio.Event()
        self._last_used = time.monotonic()

    async def serve(self) -> None:
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._ending.set)
        async with contextlib.AsyncExitStack() as stack:
            proxy, chores = None, Tasks()
            try:
                file = hooks_policy(self._policy)
                self._seen = contents(file.files)
                ledger = await stack.enter_async_context(Ledger(ledger_url(file.policy.ledger, file.folder)))
                proxy = await stack.enter_async_context(Proxy(file, ledger, Launcher()))
                self._front = HookFront(proxy)
                chores.spawn(_keep_pruning(proxy))
            except UserError as error:
                self._problem = str(error)
            os.chdir("/")
            self._server = await asyncio.start_unix_server(self._accept, sock=self._listener)
            chores.spawn(self._end_when_unused())
            await self._ending.wait()
            self._server.close()
            await self._answers.drain(_LAST_ANSWERS)
            if proxy:
                await proxy.drain()  # It also ends each wait for an approval.
            await self._answers.drain(_LAST_ANSWERS)
            await chores.cancel()

    def _make_way(self) -> None:
        """Lets a successor start at once, while this process finishes its answers."""
        self._server.close()
        if self._lock is not None:
            os.close(self._lock)
        self._lock = None
        self._ending.set()

    async def _end_when_unused(self) -> None:
        """Nobody can reach a process whose socket has been deleted."""
        with contextlib.suppress(OSError):
            own = os.stat(self._address)
            while os.path.samestat(own, os.stat(self._address)):
                if not self._answers and time.monotonic() - self._last_used > IDLE:
                    break
                await asyncio.sleep(1)
        self._make_way()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._answers.spawn(self._converse(reader, writer))

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(ConnectionError, EOFError, ValueError):
            stamp, *sizes = (await reader.readline()).split()
            if stamp != self._stamp:
                self._make_way()
                writer.write(REPLACED + END)
                return
            facts, event = [await reader.readexactly(int(size)) for size in sizes]
            writer.write(BUSY)
            reply, left = asyncio.create_task(self._reply(facts, event)), asyncio.create_task(reader.read(1))
            try:
                while not (await asyncio.wait([reply, left], timeout=1, return_when=asyncio.FIRST_COMPLETED))[0]:
                    writer.write(BUSY)
                if reply.done():
                    writer.write(reply.result() + END)
                    await writer.drain()
            finally:
                # If the client has left, an approval that comes now must be kept for the next try.
                reply.cancel()
                left.cancel()
                self._last_used = time.monotonic()

    async def _reply(self, facts: bytes, data: bytes) -> bytes:
        try:
            name, pid, project = os.fsdecode(facts).split("\0")
            if (event := CLIENTS[name].parse(data)) is None:
                return PRINT
            if self._front is None:
                self._make_way()  # The next event tries again.
                raise UserError(self._problem)
            if event.is_closing:
                await self._front.close(event)
                return PRINT
            if contents(self._seen) != self._seen:
                hooks_policy(self._policy)
                self._make_way()
                return REPLACED
            refusal = await self._front.open(event, Origin(name, int(pid), project))
            return PRINT + (encode(CLIENTS[name].refusal(refusal)) + b"\n" if refusal else b"")
        except Unclear as error:
            return PRINT + encode(CLIENTS[name].refusal(f"This call has not run. {error}")) + b"\n"
        except BadEvent as error:
            cause = f"The event cannot be read, as {error}."
        except UserError as error:
            if isinstance(error, LedgerError):
                self._make_way()  # The next event opens the ledger anew, in case it was deleted or replaced.
            cause = str(error)
        except Exception as error:
            log.exception("an event could not be answered")
            cause = f"{type(error).__name__}: {error}."
        return ERROR + " ".join(map(visible, cause.splitlines())).encode(errors="replace")


async def _keep_pruning(proxy: Proxy) -> None:
    while True:
        try:
            await prune_checkpoints(proxy.runtime)
        except UserError as error:
            log.error("cannot delete old checkpoints: %s", error)
        await asyncio.sleep(min(_PRUNE_INTERVAL, proxy.file.policy.audit.retention))


async def _main(listener: str, lock: str, address: str, stamp: str, policy: str) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    await Resident(
        socket.socket(fileno=int(listener)), int(lock), address, stamp, Path(policy) if policy else None
    ).serve()


if __name__ == "__main__":
    asyncio.run(_main(*sys.argv[1:]))
