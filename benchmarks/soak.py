"""Mixed calls from many clients, while backends are killed and the policy is reloaded.

Exits with 1 unless every call is answered, every write agrees with its answer, and the proxy's size stays flat.
"""

import asyncio
import contextlib
import itertools
import json
import random
import sqlite3
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import click
import psutil

from benchmarks.rig import servers
from benchmarks.rig.client import Client, connected

WRITES = """
    description: Write to both backends.
    input: {type: object, properties: {id: {type: string}}, required: [id]}
    apply:
      - {call: piped.add, with: &key {key: "${{ args.id }}/0"}, undo: {call: piped.remove, with: *key}}
      - {call: remote.add, with: &key1 {key: "${{ args.id }}/1"}, undo: {call: remote.remove, with: *key1}}
      - {call: piped.add, with: &key2 {key: "${{ args.id }}/2"}, undo: {call: piped.remove, with: *key2}}
"""
HISTORIES = {
    "applied": {"add"},
    "rolled_back": {"", "add remove"},
    "needs_attention": {"", "add", "add remove"},
}
"""By an answer's status, what may have happened to each of its keys. With any other, nothing may."""
SLACK = {"MB": 5, "descriptors": 10, "processes": 2}
"""How much larger the last third's median may be than the second third's."""


class Soak:
    def __init__(self, folder: Path, seconds: float) -> None:
        self.folder = folder
        self.seconds = seconds
        self.end = time.monotonic() + seconds
        self.port = servers.free_port()
        self.counts: Counter[str] = Counter()
        self.answers: dict[str, dict[str, str]] = {}
        self.sizes: list[tuple[float, int, int]] = []
        self.faults: list[str] = []

    def policy(self, version: int) -> str:
        """Every other version changes a backend's settings, which replaces its process."""
        command, *args = servers.backend("--record", str(self.folder / "piped"))
        piped = {"command": command, "args": args, "timeout": f"{30 + version // 2}s"}
        backends = {"piped": piped, "remote": {"url": f"http://127.0.0.1:{self.port}/mcp", "prefix": "remote_"}}
        return f"""
version: 1
backends: {json.dumps(backends)}
limits: {{pendingPerCaller: 100000}}
rules: [{{tools: ["*.add", "*.remove"], risk: reversible}}, {{tools: "*", risk: read}}]
deny: [{{tools: "*.echo", when: "args.text == 'v{version}'"}}]
intents:
  previewed: &writes{WRITES}
  confirmed: {{<<: *writes, gate: confirm}}
"""

    def ticks(self) -> Iterator[int]:
        return itertools.takewhile(lambda _: time.monotonic() < self.end, itertools.count(1))

    async def work(self, url: str, number: int) -> None:
        chance = random.Random(number)
        async with connected(url) as client:
            for i in self.ticks():
                await asyncio.sleep(chance.random() * 0.2)
                try:
                    await self.act(client, chance, f"{number}-{i}")
                except Exception as error:
                    self.faults.append(f"a call got no proper answer: {error!r}")

    async def act(self, client: Client, chance: random.Random, name: str) -> None:
        if chance.random() < 0.9:
            text = await client.text(chance.choice(["echo", "remote_echo"]), text=name)
            assert text == name or json.loads(text)["status"] == "failed", text
            self.counts["reads passed" if text == name else "reads failed"] += 1
            return
        tool = chance.choice(["previewed", "confirmed"])
        answer = await client.json(tool, id=name)
        if "plan" in answer and chance.random() < 0.7:
            consent = {"confirmToken": answer["confirmToken"]} if tool == "confirmed" else {"dryRun": False}
            # Twice at once, as from an agent that retries too soon.
            both = await asyncio.gather(*(client.json(tool, id=name, **consent) for _ in range(2)))
            answer = max(both, key=lambda each: each["status"] in HISTORIES)
        self.answers[name] = answer
        self.counts[f"intents {answer['status']}"] += 1

    async def keep_killing(
        self, proxy: servers.Server, stack: contextlib.AsyncExitStack, remote: servers.Server
    ) -> None:
        for i in self.ticks():
            await asyncio.sleep(min(10, self.seconds / 4))
            self.counts["backends killed"] += 1
            if i % 2:
                for child in proxy.process.children(recursive=True):
                    with contextlib.suppress(psutil.NoSuchProcess):
                        if "--record" in child.cmdline():
                            child.kill()
            else:
                remote.process.kill()
                await asyncio.to_thread(remote.process.wait)
                remote = await self.start_remote(stack)

    async def start_remote(self, stack: contextlib.AsyncExitStack) -> servers.Server:
        command = servers.backend("--port", str(self.port), "--record", str(self.folder / "remote"))
        return await stack.enter_async_context(servers.serving(lambda port, folder: command, self.port))

    async def keep_editing(self, proxy: servers.Server) -> None:
        for version in self.ticks():
            await asyncio.sleep(min(7, self.seconds / 5))
            (proxy.folder / "policy.yaml").write_text(self.policy(version) if version % 5 else "rulez: [")

    async def keep_measuring(self, proxy: servers.Server) -> None:
        for _ in self.ticks():
            await asyncio.sleep(1)
            self.sizes.append((proxy.memory(), proxy.process.num_fds(), len(proxy.process.children(recursive=True))))

    async def run(self, clients: int) -> None:
        async with contextlib.AsyncExitStack() as stack:
            remote = await self.start_remote(stack)
            proxy = await stack.enter_async_context(servers.cutonce(self.policy(0)))
            chores = [self.keep_killing(proxy, stack, remote), self.keep_editing(proxy), self.keep_measuring(proxy)]
            await asyncio.gather(*chores, *(self.work(proxy.url, number) for number in range(clients)))
            log = (proxy.folder / "log").read_text()
            self.counts["reloads"] = log.count("reloaded the policy")
            self.faults += [f"the proxy logged a Traceback{text[:3000]}" for text in log.split("Traceback")[1:]]
            self.account(proxy.folder / "ledger.db")

    def account(self, ledger: Path) -> None:
        """Holds what the backends recorded against what the agents were told."""
        history: dict[str, list[str]] = defaultdict(list)
        for backend in ("piped", "remote"):
            for verb, key in map(str.split, (self.folder / backend).read_text().splitlines()):
                history[key].append(verb)
                self.counts["writes at the backends"] += 1
        for name, answer in self.answers.items():
            for key in (f"{name}/{i}" for i in range(3)):
                if (happened := " ".join(history.pop(key, []))) not in HISTORIES.get(answer["status"], {""}):
                    self.faults.append(f"{key} got `{happened}`, and the answer was {answer}")
        self.faults += [f"nobody asked for {key}" for key in history]
        told = {answer["planId"] for answer in self.answers.values() if answer["status"] == "needs_attention"}
        with contextlib.closing(sqlite3.connect(ledger)) as database:
            held = {
                row[0] for row in database.execute("SELECT id FROM plans WHERE state IN ('needs_attention', 'running')")
            }
        self.faults += [f"the ledger and the agent disagree on run {plan}" for plan in told ^ held]

    def report(self) -> None:
        for what, count in sorted(self.counts.items()):
            print(f"{count:>9,} {what}")
        third = len(self.sizes) // 3
        for (unit, slack), series in zip(SLACK.items(), zip(*self.sizes, strict=True), strict=True):
            thirds = [median(series[i * third : (i + 1) * third]) for i in range(3)]
            print(
                f"{unit}, median of each third: {', '.join(f'{each:.0f}' for each in thirds)}; most {max(series):.0f}"
            )
            if thirds[2] > thirds[1] + slack:
                self.faults.append(f"the proxy's {unit} grew")
        print(*self.faults[:20], f"{len(self.faults)} faults", sep="\n")


@click.command(help=__doc__)
@click.option("--seconds", default=300, type=click.IntRange(6, 3600))
@click.option("--clients", default=100, type=click.IntRange(1, 500))
def main(seconds: int, clients: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), seconds)
        asyncio.run(soak.run(clients))
    soak.report()
    raise SystemExit(bool(soak.faults))


if __name__ == "__main__":
    main()
