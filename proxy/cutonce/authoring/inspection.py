"""Starts a policy's backends only to see their tools."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from cutonce.backends.launcher import Launcher, Link
from cutonce.policy.loading import PolicyFile

PATIENCE = 60.0


@contextlib.asynccontextmanager
async def inspected(file: PolicyFile) -> AsyncIterator[dict[str, Link]]:
    """Yields the backends once each has listed its tools, failed, or had its time. `problem` tells which."""
    links = {name: Launcher().link(name, file) for name in file.policy.backends}
    try:
        for link in links.values():
            link.backend.start()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                for link in links.values():
                    await link.backend.settled.wait()
        yield links
    finally:
        await asyncio.gather(*(link.backend.close() for link in links.values()))
