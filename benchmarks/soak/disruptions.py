"""What is done to the deployment while it works."""

import asyncio
import contextlib
import re
import time

import psutil

from benchmarks.soak.deployment import Deployment
from cutonce.ledger.freezes import Freeze


async def keep_freezing(deployment: Deployment) -> None:
    for _ in deployment.ticks():
        await asyncio.sleep(min(13, deployment.seconds / 3))
        async with deployment.thawed:
            await freeze(deployment)
            before = deployment.recorded()
            await asyncio.sleep(1)
            since = {*deployment.recorded()} - {*before}
            deployment.faults += [f"`{line}` during a freeze" for line in since if line.startswith("add")]
            await deployment.ledger.freezes.lift("soak", "command")
        deployment.counts["freezes"] += 1


async def freeze(deployment: Deployment) -> None:
    await deployment.ledger.freezes.add(Freeze(time.time(), "soak"), "command")
    await asyncio.sleep(1)


async def keep_killing(deployment: Deployment) -> None:
    for i in deployment.ticks():
        await asyncio.sleep(min(10, deployment.seconds / 4))
        deployment.counts["backends killed"] += 1
        if i % 2:
            for child in deployment.replicas[i // 2 % 2].process.children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    if re.search(r"--record|soak\.cards|postgres-mcp", " ".join(child.cmdline())):
                        child.kill()
        else:
            deployment.remote.process.kill()
            await asyncio.to_thread(deployment.remote.process.wait)
            await deployment.start_remote()


async def keep_editing(deployment: Deployment) -> None:
    for _ in deployment.ticks():
        await asyncio.sleep(min(7, deployment.seconds / 5))
        deployment.edit()
