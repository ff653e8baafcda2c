"""Runs a proxy behind its fronts until it is told to stop."""

import asyncio
import contextlib
import functools
import signal
from collections.abc import AsyncIterator

from cutonce.backends.launcher import Launcher
from cutonce.errors import UserError
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.location import ledger_url
from cutonce.policy.loading import PolicyFile
from cutonce.policy.settings import parse_listen
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.reload import Reloader
from cutonce.proxy.sessions import stdio_caller
from cutonce.server.origins import is_loopback
from cutonce_adapters.base import Peer
from cutonce_adapters.mcp.server.stdio import StdioFront
from cutonce_adapters.tasks import Tasks

_LAST_ANSWERS = 15.0
"""How long requests that came before the end of stdin get to be answered."""


@contextlib.asynccontextmanager
async def running(file: PolicyFile, launcher: Launcher, *, read_only: bool = False) -> AsyncIterator[Proxy]:
    async with (
        Ledger(ledger_url(file.policy.ledger, file.folder)) as ledger,
        Proxy(file, ledger, launcher, read_only=read_only) as proxy,
    ):
        yield proxy


async def serve_until_stopped(
    file: PolicyFile, *, listen: str | None, stdio: bool, read_only: bool, wrapping: bool = False, no_auth: bool = False
) -> None:
    """When `wrapping`, only metrics are served at `listen`."""
    vet = functools.partial(_refuse_open_door, None if no_auth or wrapping else listen)
    vet(file)
    loop = asyncio.get_running_loop()
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signum, stop.set)
    client: asyncio.Future[Peer] = loop.create_future()
    launcher = Launcher(sole_peer=None if listen and not wrapping else client, inherit_environment=wrapping)
    async with contextlib.AsyncExitStack() as stack:
        proxy = await stack.enter_async_context(running(file, launcher, read_only=read_only))
        stack.push_async_callback((chores := Tasks()).cancel)
        if not wrapping:
            reloader = Reloader(proxy, vet)
            chores.spawn(reloader.watch())
            loop.add_signal_handler(signal.SIGHUP, lambda: chores.spawn(reloader.reload()))
        if listen:
            from cutonce.server.app import listening  # aiohttp is slow to load, and stdio does not need it.

            await stack.enter_async_context(listening(proxy, listen, only_metrics=wrapping))
        caller = await stdio_caller(proxy.ledger) if stdio else None
        work = [stop.wait(), _verify(proxy)]
        if caller:
            front = StdioFront(proxy.mcp, caller, file.policy.limits.message_bytes, client)
            stack.push_async_callback(front.close)
            work.append(front.serve(_LAST_ANSWERS))
        stack.push_async_callback(proxy.drain)
        done, unfinished = await asyncio.wait(map(asyncio.ensure_future, work), return_when=asyncio.FIRST_COMPLETED)
        for task in unfinished:
            task.cancel()
        for task in done:
            task.result()


def _refuse_open_door(listen: str | None, file: PolicyFile) -> None:
    if listen and not is_loopback(parse_listen(listen)[0]) and not file.policy.auth.covers_agents:
        raise UserError(
            f"Anyone who can reach {listen} could call these tools. Add `auth.agents` or `auth.jwt` to the policy, "
            "or pass --allow-unauthenticated if something in front of the proxy checks callers."
        )


async def _verify(proxy: Proxy) -> None:
    """Runs until it raises."""
    await proxy.verify_start()
    await asyncio.Future()
