"""What an intent adds, how costs grow with the policy, the plan and the result, and how fast Cutonce starts."""

import asyncio
import contextlib
import itertools
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from statistics import median

from benchmarks.relay import Cost, load, middle
from benchmarks.rig import servers
from benchmarks.rig.client import HELLO, Client, connected

Work = Callable[[Client], Awaitable[None]]


def report(measure: str, result: str) -> None:
    print(f"| {measure} | {result} |", flush=True)


async def timed(work: Work, client: Client, times: int) -> float:
    """The median, in milliseconds."""
    taken = []
    for _ in range(times):
        began = time.perf_counter()
        await work(client)
        taken.append((time.perf_counter() - began) * 1000)
    return median(taken)


def planned(answer: dict) -> int:
    return sum(answer["calls"].values()) if "calls" in answer else len(answer["plan"])


def intent(writes: int) -> Work:
    keys = [f"key{i}" for i in range(writes)]

    async def work(client: Client) -> None:
        assert planned(await client.json("add_all", keys=keys)) == writes
        assert (await client.json("add_all", keys=keys, dryRun=False))["status"] == "applied"

    return work


def blob(size: int) -> Work:
    async def work(client: Client) -> None:
        assert len(await client.text("blob", size=size)) == size

    return work


async def added_by_an_intent() -> None:
    async def three_writes(client: Client) -> None:
        for i in range(3):
            assert await client.text("add", key=f"key{i}") == "ok"

    async with (
        servers.serving(lambda port, _: servers.backend("--port", port)) as backend,
        servers.cutonce(servers.policy([backend.url])) as proxy,
        connected(backend.url) as direct,
        connected(proxy.url) as guarded,
    ):
        without, with_proxy = await timed(three_writes, direct, 200), await timed(intent(3), guarded, 200)
    report("Preview and apply of a 3-write intent", f"{with_proxy - without:.1f} ms added to {without:.1f} ms")


async def planning() -> None:
    """The tool has the undo that the intent gives it, so both make the same plan. Each preview is of new keys."""
    undo = 'tools: {b.add: {undo: {call: b.remove, with: {key: "${{ args.key }}"}, idempotent: true}}}'
    text, batches = f"{servers.policy(servers.backend())}\nbuiltins: [script]\n{undo}", itertools.count()

    def preview(tool: str, writes: int) -> Work:
        async def work(client: Client) -> None:
            keys = [f"key{batch}_{i}" for batch in [next(batches)] for i in range(writes)]
            args = {"code": f"for key in {keys}:\n    add(key=key)"} if tool == "script" else {"keys": keys}
            assert planned(await client.json(tool, **args)) == writes

        return work

    async with servers.cutonce(text) as proxy, connected(proxy.url) as client:
        rounds = [[await timed(preview(tool, 100), client, 3) for tool in ("script", "add_all")] for _ in range(9)]
        script, by_intent = map(median, zip(*rounds, strict=True))
        before = proxy.cpu()
        await timed(preview("add_all", 1000), client, 10)
        cpu = (proxy.cpu() - before) * 100
    report(
        "Planning 100 writes: a script against an intent",
        f"{script:.1f} against {by_intent:.1f} ms ({script / by_intent:.1f} times)",
    )
    report("Planning an intent of 1,000 writes", f"{cpu:.0f} ms of CPU")


async def cost_of_a_long_policy() -> None:
    costs: dict[int, list[Cost]] = {10: [], 1000: []}
    async with contextlib.AsyncExitStack() as stack:
        texts = {n: servers.policy(servers.backend("--tools", str(n)), rules=n) for n in costs}
        proxies = {n: await stack.enter_async_context(servers.cutonce(texts[n])) for n in costs}
        clients = {n: await stack.enter_async_context(connected(proxies[n].url)) for n in costs}
        for n in [*costs] * 7:
            costs[n].append(await load(proxies[n], clients[n], 64, 32, 1.5))
    short, long = (middle(each).cpu_ms for each in costs.values())
    report("1,000 tools and rules against 10", f"{long:.3f} against {short:.3f} CPU ms a call, {long / short - 1:+.0%}")


async def growth(measure: str, small: Work, large: Work) -> None:
    """Each gets a new process, as a peak cannot be reset."""
    figures = []
    for work in (small, large):
        async with servers.cutonce(servers.policy(servers.backend())) as proxy, connected(proxy.url) as client:
            await intent(1)(client)
            idle = proxy.memory()
            figures.append((await timed(work, client, 7), proxy.peak_memory() - idle))
    (time_a, memory_a), (time_b, memory_b) = figures
    times = f"{time_b:,.0f} against {time_a:,.1f} ms ({time_b / time_a:.1f} times)"
    report(measure, f"{times}; peak {memory_b:.1f} against {memory_a:.1f} MB above idle")


def first_answer(command: list[str], ledger: str) -> float:
    """Seconds from starting a stdio server to the answer to its first tool call."""
    call = {"name": "echo", "arguments": {"text": "hello"}}
    began, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=os.environ | {"CUTONCE_LEDGER": ledger}) as process:
        assert process.stdin and process.stdout
        for number, (method, params) in enumerate([("initialize", HELLO), ("tools/call", call)]):
            message = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
            reply = json.loads(process.stdout.readline())
        assert reply["result"]["content"][0]["text"] == "hello", reply
        return time.perf_counter() - began


def starting() -> None:
    wrap = [servers.CUTONCE, "wrap", "--", *servers.backend()]
    with tempfile.TemporaryDirectory() as folder:
        new = median(first_answer(wrap, f"sqlite:///{folder}/{i}.db") for i in range(7))
        known = median(first_answer(wrap, f"sqlite:///{folder}/0.db") for _ in range(7))
    report("`wrap`, from start to the first tool result", f"{known:.2f} s; {new:.2f} s if it must create the ledger")
    taken = []
    for _ in range(15):
        began = time.perf_counter()
        subprocess.run([servers.CUTONCE, "--help"], capture_output=True, check=True)
        taken.append(time.perf_counter() - began)
    report("`cutonce --help`", f"{median(taken):.3f} s")


async def main() -> None:
    print("| Measure | Result |\n|---|---|")
    await added_by_an_intent()
    await planning()
    await cost_of_a_long_policy()
    await growth("A plan of 1,000 writes against 100", intent(100), intent(1000))
    await growth("A 10 MiB result against 1 MiB", blob(1 << 20), blob(10 << 20))
    starting()


if __name__ == "__main__":
    asyncio.run(main())
