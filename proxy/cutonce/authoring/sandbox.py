"""The production executor, or only its backends, started so that nothing is kept and nobody is notified."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator

from cutonce.backends.launcher import BackendHandle, Launcher
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import PolicyFile
from cutonce.proxy.executor import Executor, Generation

PATIENCE = 60.0


@contextlib.asynccontextmanager
async def sandboxed(file: PolicyFile, launcher: Launcher) -> AsyncIterator[Executor]:
    """Its ledger is in memory, and no call waits for an approval, as nobody could give one."""
    approvals = file.policy.approvals.model_copy(update={"wait": 0})
    policy = file.policy.model_copy(update={"approvals": approvals})
    async with (
        Ledger("sqlite:///:memory:") as ledger,
        Executor(dataclasses.replace(file, policy=policy), ledger, launcher) as executor,
    ):
        await executor.verify_start()
        yield executor


@contextlib.asynccontextmanager
async def inspected(file: PolicyFile) -> AsyncIterator[dict[str, BackendHandle]]:
    """Yields the backends once each has listed its tools, failed, or had its time. `problem` tells which."""
    generation = Generation(file, Launcher())
    try:
        await generation.start()
        await generation.settle(PATIENCE)
        yield generation.handles
    finally:
        await generation.close([])
