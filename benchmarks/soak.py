"""Mixed calls to two replicas, while backends are killed, writes are frozen and the policy is reloaded.

Exits with 1 unless every call is answered, every write was allowed and agrees with its answer, and the proxies' size
stays flat.
"""

import asyncio
import contextlib
import itertools
import json
import random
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
from cutonce.approvals import actions
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import State

WRITES = """
    description: Write to both backends.
    input: {type: object, properties: {id: {type: string}}, required: [id]}
    apply:
      - {call: piped.add, with: {key: "${{ args.id }}/0"}}
      - {call: remote.add, with: {key: "${{ args.id }}/1"}}
      - {call: piped.add, with: {key: "${{ args.id }}/2"}}
"""
SCRIPT = "add(key=echo(text='{0}') + '/0')\nremote_add(key='{0}/1')\nadd(key='{0}/2')"
KINDS = ["previewed", "confirmed", "script", "approved", "granted"]
TIMES = 2
"""How many further calls each grant covers."""
HISTORIES = {
    "applied": {"add"},
    "rolled_back": {"", "add remove"},
    "needs_attention": {"", "add", "add remove"},
}
"""By an answer's status, what may have happened to each of its keys. With any other, nothing may."""
SLACK = {"MB": 5, "descriptors": 10, "processes": 2}
"""How much larger the last third's median may be than the second third's."""


class Soak:
    def __init__(self, folder: Path, seconds: int, ledger: str) -> None:
        self.folder = folder
        self.ledger_url = ledger
        self.ledger = Ledger(ledger)
        self.budget = seconds // 4
        self.seconds = seconds
        self.end = time.monotonic() + seconds
        self.port = servers.free_port()
        self.counts: Counter[str] = Counter()
        self.answers: dict[str, dict[str, str]] = {}
        self.approved: dict[str, str] = {}
        """The plan of each call that was approved. A proxy may run it at any time after."""
        self.grants: Counter[int] = Counter()
        """By client, how many calls its grants still cover."""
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
builtins: [apply, script]
approvals: {{apply: true, wait: 0}}
budgets:
  paid: {{tools: remote.add, when: args.key.startsWith('paid'), max: {self.budget}, window: 1d, per: all, then: deny}}
tools:
  piped.add: {{undo: {{call: piped.remove, with: &key {{key: "${{{{ args.key }}}}"}}}}}}
  remote.add: {{undo: {{call: remote.remove, with: *key}}}}
intents:
  previewed: &writes{WRITES}
  confirmed: {{<<: *writes, gate: confirm}}
  approved: {{<<: *writes, gate: approve}}
  granted: {{<<: *writes, gate: approve}}
"""

    def ticks(self) -> Iterator[int]:
        return itertools.takewhile(lambda _: time.monotonic() < self.end, itertools.count(1))

    async def work(self, urls: list[str], number: int) -> None:
        chance = random.Random(number)
        async with connected(urls[0], str(number)) as one, connected(urls[1], str(number)) as other:
            for i in self.ticks():
                await asyncio.sleep(chance.random() * 0.2)
                clients, name = chance.sample([one, other], 2), f"{chance.choice(['paid', 'free'])}-{number}-{i}"
                try:
                    if chance.random() < 0.9:
                        await self.read(clients[0], chance.choice(["echo", "remote_echo"]), name)
                    else:
                        await self.write(clients, chance, name, number)
                except Exception as error:
                    self.faults.append(f"a call got no proper answer: {error!r}")

    async def read(self, client: Client, tool: str, name: str) -> None:
        text = await client.text(tool, text=name)
        assert text == name or json.loads(text)["status"] == "failed", text
        self.counts["reads passed" if text == name else "reads failed"] += 1

    async def write(self, clients: list[Client], chance: random.Random, name: str, number: int) -> None:
        kind = chance.choice(KINDS)
        args = {"code": SCRIPT.format(name)} if kind == "script" else {"id": name}
        offer = self.answers[name] = await clients[0].json(kind, **args)
        if "planId" not in offer or chance.random() < 0.3:
            return
        plan, held = offer["planId"], offer["status"] == "needs_approval"
        if held and chance.random() < 0.8:
            grant_for = 3600 if kind == "granted" else None
            record = await self.ledger.plans.find(plan)
            await actions.approve(self.ledger, record, "soak", grant_for=grant_for, times=TIMES)
            self.approved[name] = plan
            self.grants[number] += TIMES if grant_for else 0
            if chance.random() < 0.5:
                return  # The agent has gone.
        # On both replicas at once, as from an agent that retries too soon.
        again = {"dryRun": False} if kind == "previewed" else {"confirmToken": plan}
        both = await asyncio.gather(clients[0].json("apply", planId=plan), clients[1].json(kind, **args, **again))
        answer = self.answers[name] = max(both, key=lambda each: each["status"] in HISTORIES)
        if answer["status"] in HISTORIES and kind in ("approved", "granted") and name not in self.approved:
            self.grants[number] -= 1
            self.counts["runs under a grant"] += 1
            if held or kind == "approved" or self.grants[number] < 0:
                self.faults.append(f"{name} ran with no approval and no grant")

    async def keep_freezing(self) -> None:
        for _ in self.ticks():
            await asyncio.sleep(min(13, self.seconds / 3))
            await self.freeze()
            before = self.recorded()
            await asyncio.sleep(1)
            self.faults += [f"`{line}` during a freeze" for line in {*self.recorded()} - {*before} if "add" in line]
            await self.ledger.freezes.lift("soak", "command")
            self.counts["freezes"] += 1

    async def freeze(self) -> None:
        await self.ledger.freezes.add(Freeze(time.time(), "soak"), "command")
        await asyncio.sleep(1)

    def recorded(self) -> list[str]:
        return [line for name in ("piped", "remote") for line in (self.folder / name).read_text().splitlines()]

    async def keep_killing(
        self, proxies: list[servers.Server], stack: contextlib.AsyncExitStack, remote: servers.Server
    ) -> None:
        for i in self.ticks():
            await asyncio.sleep(min(10, self.seconds / 4))
            self.counts["backends killed"] += 1
            if i % 2:
                for child in proxies[i // 2 % 2].process.children(recursive=True):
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

    async def keep_editing(self) -> None:
        for version in self.ticks():
            await asyncio.sleep(min(7, self.seconds / 5))
            (self.folder / "policy.yaml").write_text(self.policy(version) if version % 5 else "rulez: [")

    async def keep_measuring(self, proxy: servers.Server) -> None:
        for _ in self.ticks():
            await asyncio.sleep(1)
            self.sizes.append((proxy.memory(), proxy.process.num_fds(), len(proxy.process.children(recursive=True))))

    def replica(self, port: str, folder: Path) -> list[str]:
        serve = [servers.CUTONCE, "serve", "-c", str(self.folder / "policy.yaml"), "--listen", f"127.0.0.1:{port}"]
        return ["env", f"CUTONCE_LEDGER={self.ledger_url}", *serve]

    async def run(self, clients: int) -> None:
        (self.folder / "policy.yaml").write_text(self.policy(0))
        async with self.ledger, contextlib.AsyncExitStack() as stack:
            remote = await self.start_remote(stack)
            proxies = [await stack.enter_async_context(servers.serving(self.replica)) for _ in range(2)]
            urls, self.end = [each.url for each in proxies], time.monotonic() + self.seconds
            await asyncio.gather(
                self.keep_killing(proxies, stack, remote),
                self.keep_editing(),
                self.keep_freezing(),
                self.keep_measuring(proxies[0]),
                *(self.work(urls, number) for number in range(clients)),
            )
            await self.freeze()  # So that no approved plan starts after its answer has been asked for.
            async with connected(urls[0]) as client:
                for name, plan in self.approved.items():
                    self.answers[name] = await client.json("apply", planId=plan)
            log = "".join((each.folder / "log").read_text() for each in proxies)
            self.counts["reloads"] = log.count("reloaded the policy")
            self.faults += [f"a proxy logged a Traceback{text[:3000]}" for text in log.split("Traceback")[1:]]
            await self.account()

    async def account(self) -> None:
        """Holds what the backends recorded against what the agents were told, and against the budget."""
        history: dict[str, list[str]] = defaultdict(list)
        for verb, key in map(str.split, self.recorded()):
            history[key].append(verb)
            self.counts["writes at the backends"] += 1
        spent = sum(
            key.startswith("paid") and key.endswith("/1") and verbs == ["add"] for key, verbs in history.items()
        )
        self.counts[f"spent of a budget of {self.budget}"], self.counts["approvals"] = spent, len(self.approved)
        self.faults += ["the budget was passed"] if spent > self.budget else []
        for name, answer in self.answers.items():
            self.counts[f"plans {answer['status']}"] += 1
            for key in (f"{name}/{i}" for i in range(3)):
                if (happened := " ".join(history.pop(key, []))) not in HISTORIES.get(answer["status"], {""}):
                    self.faults.append(f"{key} got `{happened}`, and the answer was {answer}")
        self.faults += [f"nobody asked for {key}" for key in history]
        told = {answer["planId"] for answer in self.answers.values() if answer["status"] == "needs_attention"}
        plans = self.ledger.plans
        held = {each.id for state in (State.NEEDS_ATTENTION, State.RUNNING) for each in await plans.in_state(state)}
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
@click.option("--clients", default=20, type=click.IntRange(1, 500))
@click.option("--ledger", help="The URL of an empty database. Default: a new SQLite file.")
def main(seconds: int, clients: int, ledger: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(Path(folder), seconds, ledger or f"sqlite:///{folder}/ledger.db")
        asyncio.run(soak.run(clients))
    soak.report()
    raise SystemExit(bool(soak.faults))


if __name__ == "__main__":
    main()
