"""What concurrent writes cost beside no proxy, whether waiters go in order, and how much a large write stores."""

import asyncio
import base64
import contextlib
import json
import random
import sqlite3
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

import click

from benchmarks.rig import servers
from benchmarks.rig.client import Client, connected

CLIENTS = 50
DELAY = 0.1
SIZE = 4_000_000

POLICY = """
version: 1
backends:
  b: {url: "%s"}
  c: {url: "%s", prefix: c_}
rules:
  - {tools: [b.add, b.remove, c.add, c.remove], risk: reversible, gate: allow}
  - {tools: b.other0, risk: reversible}
tools:
  b.other0: {undo: {call: b.remove, with: {key: large}}}
gates: {reversible: %s}
intents:
  add_to_both:
    apply:
      - {call: b.add, with: {key: both}, undo: {call: b.remove, with: {key: both}}}
      - {call: c.add, with: {key: both}}
"""


def slow_backend() -> contextlib.AbstractAsyncContextManager[servers.Server]:
    return servers.serving(
        lambda port, folder: servers.backend("--port", port, "--delay", str(DELAY), "--record", str(folder / "writes"))
    )


@contextlib.asynccontextmanager
async def clients(url: str, count: int) -> AsyncIterator[list[Client]]:
    async with contextlib.AsyncExitStack() as stack:
        yield [await stack.enter_async_context(connected(url)) for _ in range(count)]


async def seconds_for(writers: list[Client], writes: int) -> float:
    async def work(client: Client) -> None:
        for _ in range(writes):
            assert await client.text("add", key=random.randbytes(8).hex()) == "ok"

    began = time.perf_counter()
    await asyncio.gather(*map(work, writers))
    return time.perf_counter() - began


async def side_by_side(proxy: servers.Server, backend: servers.Server, writes: int, rounds: int) -> None:
    async with clients(backend.url, CLIENTS) as direct, clients(proxy.url, CLIENTS) as proxied:
        await seconds_for(proxied, 1)
        cpu = proxy.cpu()
        times = [(await seconds_for(direct, writes), await seconds_for(proxied, writes)) for _ in range(rounds)]
        cpu = (proxy.cpu() - cpu) / (CLIENTS * writes * rounds) * 1000
    without, through = (CLIENTS * writes / median(each) for each in zip(*times, strict=True))
    found = f"{median(b / a for a, b in times):.1f} times: {through:.0f} a second against {without:.0f}"
    print(f"| {CLIENTS} clients' writes of 100 ms, beside no proxy | {found}, at {cpu:.1f} ms of CPU each | 4 times |")


async def in_order(proxy: servers.Server, backends: list[servers.Server]) -> None:
    """Writers keep both backends busy. A write counts as later if it began after the waiter had reached the proxy."""
    arrived = float("inf")

    async def work(client: Client, tool: str) -> None:
        while not waiter.done():
            await client.text(tool, key="later" if time.perf_counter() > arrived + DELAY else "earlier")

    async def wait(client: Client) -> float:
        nonlocal arrived
        await asyncio.sleep(1)
        arrived = time.perf_counter()
        assert (await client.json("add_to_both"))["status"] == "applied"
        return time.perf_counter() - arrived

    async with clients(proxy.url, 21) as (own, *others):
        waiter = asyncio.create_task(wait(own))
        await asyncio.gather(*(work(client, "c_add" if i % 2 else "add") for i, client in enumerate(others)))
    passed = sum((each.folder / "writes").read_text().partition("add both")[0].count("later") for each in backends)
    found = f"{passed}, and it took {await waiter:.2f} s"
    print(f"| Later writes that pass a waiter for two busy backends | {found} | 0 |")


def ledger_bytes(folder: Path) -> int:
    """Its pages, wherever they are. The write-ahead log is used again, so it does not count as growth."""
    with contextlib.closing(sqlite3.connect(folder / "ledger.db")) as ledger:
        [(size,)] = ledger.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
    return int(size)


async def growth(proxy: servers.Server) -> None:
    text = base64.b64encode(random.Random(1).randbytes(SIZE * 3 // 4)).decode()
    async with connected(proxy.url) as client:
        before = ledger_bytes(proxy.folder)
        assert json.loads(await client.text("other0", text=text))["status"] == "planned"
        assert await client.text("other0", text=text, dryRun=False) == text
    times = (ledger_bytes(proxy.folder) - before) / SIZE
    print(f"| The ledger's growth for a previewed write of 4 MB | {times:.1f} times | 3 times |")


async def measure(writes: int, rounds: int) -> None:
    async with slow_backend() as b, slow_backend() as c:
        async with servers.cutonce(POLICY % (b.url, c.url, "allow")) as proxy:
            await side_by_side(proxy, b, writes, rounds)
            await in_order(proxy, [b, c])
        async with servers.cutonce(POLICY % (b.url, c.url, "preview")) as proxy:
            await growth(proxy)


@click.command(help=__doc__)
@click.option("--writes", default=10, help="For each client, in each round.")
@click.option("--rounds", default=5)
def main(writes: int, rounds: int) -> None:
    print("| Measure | Result | At most |\n|---|---|--:|")
    asyncio.run(measure(writes, rounds))


if __name__ == "__main__":
    main()
