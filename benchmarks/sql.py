"""What it costs to show, write and take back rows of a big table, through postgres-mcp and a real PostgreSQL."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Awaitable
from statistics import median
from typing import Any

import asyncpg
import click

from benchmarks.rig import servers
from benchmarks.rig.client import Client, connected
from tests.support.postgres import postgres_server
from tests.support.programs import need

TABLE = """
CREATE TABLE orders (id int PRIMARY KEY, status text NOT NULL, total numeric(10, 2), note text);
INSERT INTO orders SELECT i, 'paid', i %% 200 + 0.99, md5(i::text) FROM generate_series(1, %d) AS i;
ANALYZE orders
"""
POLICY = """
version: 1
builtins: [undo]
backends: {db: %s}
gates: {destructive: confirm}
limits: {unaskedChanges: 10000}
"""
STAGES = ("Previewing", "Applying", "Undoing")


@contextlib.asynccontextmanager
async def warm_proxy(url: str) -> AsyncIterator[tuple[servers.Server, Client]]:
    backend = {"command": need("postgres-mcp"), "pack": "postgres-pro", "env": {"DATABASE_URI": url}}
    async with servers.cutonce(POLICY % json.dumps(backend)) as proxy, connected(proxy.url) as client:
        await there_and_back(client, url, 1)
        yield proxy, client


async def timed(work: Awaitable[Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = await work
    return time.perf_counter() - began, result


async def held_rows(url: str) -> int:
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback((db := await asyncpg.connect(url)).close)
        return int(await db.fetchval("SELECT count(*) FROM orders WHERE status = 'held'"))


async def there_and_back(client: Client, url: str, rows: int) -> tuple[float, float, float]:
    """The seconds of each stage."""
    sql = f"UPDATE orders SET status = 'held' WHERE id <= {rows}"
    previewing, plan = await timed(client.json("execute_sql", sql=sql))
    assert plan["changeCounts"] == {"orders": {"update": rows}}, plan
    applying, answer = await timed(client.text("execute_sql", sql=sql, confirmToken=plan["confirmToken"]))
    assert await held_rows(url) == rows, answer
    showing, undo = await timed(client.json("undo", planId=plan["planId"]))
    passed = {"confirmToken": undo["confirmToken"]} if "confirmToken" in undo else {"dryRun": False}
    undoing, answer = await timed(client.text("undo", planId=plan["planId"], **passed))
    assert await held_rows(url) == 0, answer
    return previewing, applying, showing + undoing


async def one_row(url: str, size: int, rounds: int) -> None:
    async with warm_proxy(url) as (_, client):
        updates = (f"UPDATE orders SET status = 'held' WHERE id = {size - n}" for n in range(rounds))
        previews = [await timed(client.json("execute_sql", sql=sql)) for sql in updates]
    assert all(plan["changeCounts"] == {"orders": {"update": 1}} for _, plan in previews)
    print(f"| Previewing an update of 1 row in {size:,} | {median(t for t, _ in previews) * 1000:.0f} ms | 100 ms |")


async def cost(url: str, rows: int, rounds: int) -> list[float]:
    """Each stage's seconds, and then the MB that the first round added to a new proxy's peak."""
    async with warm_proxy(url) as (proxy, client):
        before = proxy.memory()
        times = [await there_and_back(client, url, rows)]
        grown = proxy.peak_memory() - before
        times += [await there_and_back(client, url, rows) for _ in range(rounds - 1)]
    return [*map(median, zip(*times, strict=True)), grown]


async def measure(url: str, size: int, rounds: int) -> None:
    db = await asyncpg.connect(url)
    await db.execute(TABLE % size)
    await db.close()
    await one_row(url, size, rounds * 5)
    measures = [*((stage, "s") for stage in STAGES), ("The proxy's added memory for", "MB")]
    few, many = await cost(url, 1_000, rounds), await cost(url, 10_000, rounds)
    for (what, unit), a, b in zip(measures, few, many, strict=True):
        print(f"| {what} 1,000 rows, and 10,000 | {a:.2f} and {b:.2f} {unit}: {b / a:.1f} times | 12 times |")


@click.command(help=__doc__)
@click.option("--size", default=1_000_000, type=click.IntRange(10_000), help="The table's rows.")
@click.option("--rounds", default=3, type=click.IntRange(1))
def main(size: int, rounds: int) -> None:
    print("| Measure | Result | At most |\n|---|---|--:|")
    with postgres_server() as server:
        asyncio.run(measure(server.new_database(), size, rounds))


if __name__ == "__main__":
    main()
