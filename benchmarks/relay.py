"""What an allowed call costs in Cutonce, in a bare relay, and in two proxies that apply no policy."""

import asyncio
import contextlib
import itertools
import time
from statistics import median
from typing import NamedTuple

import click

from benchmarks.rig import servers
from benchmarks.rig.client import Client, connected

PROXIES = ("floor", "Cutonce", "mcp-proxy", "FastMCP")
PAYLOADS = {"64 B": 64, "1 MiB": 1 << 20}
REST = 6
"""Seconds between the load and the reading of memory."""


class Cost(NamedTuple):
    cpu_ms: float
    per_second: float
    latency_ms: float


async def load(server: servers.Server, client: Client, size: int, concurrency: int, seconds: float) -> Cost:
    text, latencies = "x" * size, []

    async def work() -> None:
        while (began := time.perf_counter()) < start + seconds:
            assert await client.text("echo", text=text) == text
            latencies.append(time.perf_counter() - began)

    cpu, start = server.cpu(), time.perf_counter()
    await asyncio.gather(*(work() for _ in range(concurrency)))
    elapsed = time.perf_counter() - start
    await asyncio.sleep(0.3)  # The last audit rows are part of the cost.
    return Cost((server.cpu() - cpu) / len(latencies) * 1000, len(latencies) / elapsed, median(latencies) * 1000)


def middle(costs: list[Cost]) -> Cost:
    return Cost(*map(median, zip(*costs, strict=True)))


async def compare(kind: str, names: list[str], payloads: list[str], seconds: float, rounds: int) -> None:
    async with contextlib.AsyncExitStack() as stack:
        target = servers.backend()
        if kind == "HTTP":
            names = [name for name in names if name != "mcp-proxy"]  # It has HTTP on one side only.
            backend = await stack.enter_async_context(servers.serving(lambda port, _: servers.backend("--port", port)))
            target = [backend.url]
        running = {name: await stack.enter_async_context(servers.proxy(name, target)) for name in names}
        clients = {name: await stack.enter_async_context(connected(running[name].url)) for name in names}
        for payload, concurrency in itertools.product(payloads, (1, 32)):
            costs: dict[str, list[Cost]] = {name: [] for name in names}
            # Taking turns spreads the machine's moods over all of them. The first round only warms up.
            for lasts, name in itertools.product([0.3] + [seconds] * rounds, names):
                costs[name].append(await load(running[name], clients[name], PAYLOADS[payload], concurrency, lasts))
            await asyncio.sleep(REST)
            for name in names:
                cost, pairs = middle(costs[name][1:]), list(zip(costs[name], costs["floor"], strict=True))[1:]
                cpu = f"{cost.cpu_ms:.2f} | {median(own.cpu_ms / floor.cpu_ms for own, floor in pairs):.1f}"
                rest = f"{cost.per_second:,.0f} | {cost.latency_ms:.2f} | {running[name].memory():.0f}"
                print(f"| {kind} | {payload} | {concurrency} | {name} | {cpu} | {rest} |", flush=True)


@click.command(help=__doc__)
@click.option("--proxy", "names", multiple=True, type=click.Choice(PROXIES[1:]), default=PROXIES[1:])
@click.option("--beside", multiple=True, type=click.Path(exists=True, resolve_path=True), help="Another `cutonce`.")
@click.option("--payload", "payloads", multiple=True, type=click.Choice(list(PAYLOADS)), default=list(PAYLOADS))
@click.option("--seconds", default=1.0, help="For each round.")
@click.option("--rounds", default=7)
def main(names: list[str], beside: list[str], payloads: list[str], seconds: float, rounds: int) -> None:
    print("| Backend | Payload | At once | Proxy | CPU ms a call | Times the floor | Calls/s | Median ms | RSS MB |")
    print("|---|---|--:|---|--:|--:|--:|--:|--:|")
    for kind in ("stdio", "HTTP"):
        asyncio.run(compare(kind, ["floor", *names, *beside], payloads, seconds, rounds))


if __name__ == "__main__":
    main()
