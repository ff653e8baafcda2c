"""The production proxy, with nothing that outlasts it or tells anyone."""

import contextlib
import dataclasses
from collections.abc import AsyncIterator

from cutonce.backends.launcher import Launcher
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import PolicyFile
from cutonce.policy.settings import Approvals
from cutonce.proxy.proxy import Proxy


@contextlib.asynccontextmanager
async def sandboxed(file: PolicyFile, launcher: Launcher) -> AsyncIterator[Proxy]:
    """Its ledger is in memory, and it neither announces a pending plan nor waits for an approval."""
    policy = file.policy.model_copy(update={"approvals": Approvals.model_validate({"wait": 0})})
    async with (
        Ledger("sqlite:///:memory:") as ledger,
        Proxy(dataclasses.replace(file, policy=policy), ledger, launcher) as proxy,
    ):
        await proxy.verify_start()
        yield proxy
