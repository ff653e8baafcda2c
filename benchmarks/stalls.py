"""How long one caller's large input holds up the others, and how its cost grows. Needs `.ci/install-tools`.

A second caller asks for `/healthz` again and again. A stall is the CPU time that the proxy uses between one such
request and its answer, so it does not grow when the machine is busy with something else.
"""

import asyncio
import contextlib
import json
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp

from benchmarks.rig import servers
from benchmarks.rig.client import Client, connected
from cutonce.approvals.display import outline
from cutonce.cli.terminal import print_lines

Json = dict[str, Any]

PROGRAMS = servers.PEERS / "node_modules/.bin"
POLICY = """
version: 1
backends: BACKENDS
rules:
  - {tools: b.other0, when: "sqlRisk(args.text) != 'read'", risk: destructive}
  - {tools: [b.echo, b.blob, b.other0], risk: read}
  - {tools: [b.add, b.remove, b.other1], risk: reversible}
deny:
  - {tools: b.echo, when: "has(args.list) && size(args.list) == 1"}
tools:
  b.other1: {redact: [text], impact: "${{ diff('', args.text) }}"}
intents:
  compare:
    input: {type: object, properties: {a: {type: string}, b: {type: string}}}
    apply: [{call: b.add, with: {key: one}}]
    impact: ${{ diff(args.a, args.b) }}
  names:
    input: {type: object, properties: {rows: {type: integer}}}
    plan:
      - {id: read, call: b.blob, with: {size: 0, rows: "${{ args.rows }}"}}
      - {id: names, forEach: read.data.rows, value: "${{ item.name.upperAscii() }}"}
    returns: ${{ size(names) }}
  add_all:
    input: {type: object, properties: {keys: {type: array, items: {type: string}}}}
    apply:
      - forEach: args.keys
        call: b.add
        with: {key: "${{ item }}"}
        undo: {call: b.remove, with: {key: "${{ item }}"}}
"""


class Case(NamedTuple):
    name: str
    size: int
    tool: str
    arguments: Callable[[int, Path], Json]
    answer: str
    """A part of the right answer."""


def lines(count: int, every: int = 0) -> str:
    return "".join(f"changed {i}\n" if every and i % every == 0 else f"line {i}\n" for i in range(count))


def observations(count: int, folder: Path) -> Json:
    entities = [
        {"type": "entity", "name": f"e{i}", "entityType": "t", "observations": ["a", "b"]} for i in range(count)
    ]
    (folder / "memory.jsonl").write_text("\n".join(map(json.dumps, entities)))
    return {"deletions": [{"entityName": f"e{i}", "observations": ["a"]} for i in range(count)]}


def files(count: int, folder: Path) -> Json:
    (below := folder / str(count)).mkdir(exist_ok=True)
    for i in range(count):
        (below / f"{i}.txt").write_text(lines(2000, 50))
    return {"path": str(below), "pattern": "*.txt", "oldText": "changed", "newText": "replaced"}


def short_lines(count: int, _: Path) -> Json:
    return {"a": "a\n" * (count // 2), "b": "b\n" * (count // 2)}


def rows(count: int, _: Path) -> Json:
    return {"text": "rows", "list": [{"id": i, "name": f"row {i}"} for i in range(count)]}


def query(count: int, _: Path) -> Json:
    return {"text": "SELECT " + ", ".join(f"c{i}" for i in range(count)) + f" FROM t{time.time_ns()}"}


CASES = [
    Case("`delete_observations` of {} items", 1000, "delete_observations", observations, "planned"),
    Case("`replace_text` in {} files of 20 kB", 100, "replace_text", files, "planned"),
    Case("A plan of {} writes", 1000, "add_all", lambda n, _: {"keys": [str(i) for i in range(n)]}, "planned"),
    Case("`diff` of {} lines, all changed", 5_000_000, "compare", short_lines, "planned"),
    Case("`diff` of {} lines, 1% changed", 200_000, "compare", lambda n, _: {"a": lines(n), "b": lines(n, 100)}, "@@"),
    Case("A redacted text of {} lines", 50_000, "other1", lambda n, _: {"text": lines(n)}, "planned"),
    Case("`sqlRisk` of {} columns", 2400, "other0", query, "SELECT"),
    Case("A rule on an argument of {} objects", 33_000, "echo", rows, "rows"),
    Case("An argument of {} objects, with a rule", 400_000, "echo", rows, "rows"),
    Case(
        "An argument of {} empty lists",
        5_000_000,
        "blob",
        lambda n, _: {"size": 0, "rows": 2, "list": [[]] * n},
        "row 1",
    ),
    Case("A result of {} objects, passed on", 400_000, "blob", lambda n, _: {"size": 0, "rows": n}, "row 1"),
    Case("`forEach` over a result of {} objects", 100_000, "names", lambda n, _: {"rows": n}, "0000"),
]


@contextlib.asynccontextmanager
async def running() -> AsyncIterator[tuple[servers.Server, Client, Path]]:
    with tempfile.TemporaryDirectory() as name:
        command, *args = servers.backend("--tools", "6")
        memory = {"MEMORY_FILE_PATH": f"{name}/memory.jsonl"}
        backends = {
            "b": {"command": command, "args": args},
            "memory": {"command": str(PROGRAMS / "mcp-server-memory"), "env": memory, "pack": "memory"},
            "fs": {"command": str(PROGRAMS / "mcp-server-filesystem"), "args": [name], "pack": "filesystem"},
        }
        policy = POLICY.replace("BACKENDS", json.dumps(backends))
        async with servers.cutonce(policy) as proxy, connected(proxy.url) as client:
            yield proxy, client, Path(name)


async def longest_stall(proxy: servers.Server, call: "asyncio.Task[None]") -> float:
    longest = 0.0
    async with aiohttp.ClientSession() as http:
        while not call.done():
            before = proxy.cpu()
            async with http.get(proxy.url.replace("/mcp", "/healthz")) as reply:
                await reply.read()
            longest = max(longest, proxy.cpu() - before)
            await asyncio.sleep(0.002)
    await call
    return longest


async def measure(case: Case, proxy: servers.Server, client: Client, folder: Path) -> None:
    async def call(arguments: Json) -> None:
        reply = await client.send(
            {"id": 0, "method": "tools/call", "params": {"name": case.tool, "arguments": arguments}}
        )
        assert case.answer.encode() in reply, reply[:500]

    async def cost(size: int, times: int) -> float:
        each, before = [case.arguments(size, folder) for _ in range(times)], proxy.cpu()
        for arguments in each:
            await call(arguments)
        return (proxy.cpu() - before) / times

    await cost(case.size // 10, 1)
    small, large = await cost(case.size // 10, 4), await cost(case.size, 1)
    stall = await longest_stall(proxy, asyncio.create_task(call(case.arguments(case.size, folder))))
    name = case.name.format(f"{case.size:,}")
    print(f"| {name} | {stall * 1000:,.0f} | {large * 1000:,.0f} | {large / small:.1f} |", flush=True)


def showing(count: int) -> float:
    text, began = lines(count), time.process_time()
    with tempfile.TemporaryFile("w") as file, contextlib.redirect_stdout(file):
        print_lines(outline(text))
    return time.process_time() - began


async def main(wanted: str) -> None:
    print("| Input | Longest stall, ms | CPU, ms | Times the CPU of a tenth |\n|---|--:|--:|--:|")
    async with running() as (proxy, client, folder):
        for case in CASES:
            if wanted in case.name:
                await measure(case, proxy, client, folder)
    small, large = showing(5000), showing(50_000)
    print(f"| Printing 50,000 lines, as `show` does | | {large * 1000:,.0f} | {large / small:.1f} |")


if __name__ == "__main__":
    asyncio.run(main("".join(sys.argv[1:])))
