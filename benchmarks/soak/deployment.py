"""Two replicas on one ledger, their backends, and what the soak has found out about them."""

import asyncio
import contextlib
import itertools
import json
import time
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, Protocol

from benchmarks.rig import servers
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
HISTORIES = {
    "applied": {"add"},
    "rolled_back": {"", "add, remove"},
    "needs_attention": {"", "add", "add, remove"},
}
"""By an answer's status, what may have happened to each of its keys. With any other, nothing may."""

History = dict[str, str]
"""By key, the writes that the backends recorded."""


class Work(Protocol):
    def account(self, history: History, unfinished: set[str]) -> None:
        """Takes out the keys and the unfinished runs that it can explain, and notes a fault where one disagrees."""


class Deployment:
    def __init__(self, folder: Path, seconds: int, ledger: str, backends: dict[str, Any] | None = None) -> None:
        """`backends` are added to the policy's own two."""
        self.folder = folder
        self.policy = folder / "policy.yaml"
        self.ledger_url = ledger
        self.ledger = Ledger(ledger)
        self.budget = seconds // 4
        self.seconds = seconds
        self.counts: Counter[str] = Counter()
        self.faults: list[str] = []
        self.thawed = asyncio.Lock()
        """No freeze starts while this is held."""
        self._backends = backends or {}
        self._port = servers.free_port()
        self._versions = itertools.count()
        self._stack = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self.edit()
        async with self.ledger, self._stack:
            await self.start_remote()
            self.replicas = [await self._stack.enter_async_context(self.replica(self.policy)) for _ in range(2)]
            self._end = time.monotonic() + self.seconds
            yield

    def ticks(self) -> Iterator[int]:
        return itertools.takewhile(lambda _: time.monotonic() < self._end, itertools.count(1))

    def edit(self) -> None:
        """Every other version changes a backend's settings, which replaces its process. Every fifth has an error."""
        version = next(self._versions)
        command, *args = self.backend("piped")
        piped = {"command": command, "args": args, "timeout": f"{30 + version // 2}s"}
        backends = {"piped": piped, "remote": {"url": f"http://127.0.0.1:{self._port}/mcp", "prefix": "remote_"}}
        text = f"""
version: 1
backends: {json.dumps(backends | self._backends)}
limits: {{pendingPerCaller: 100000}}
rules: [{{tools: ["*.add", "*.remove"], risk: reversible}}, {{tools: [piped.*, remote.*], risk: read}}]
deny: [{{tools: "*.echo", when: "args.text == 'v{version}'"}}]
builtins: [apply, script, undo]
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
        self.policy.write_text("rulez: [" if version % 5 == 4 else text)

    def backend(self, name: str, *options: str) -> list[str]:
        return servers.backend("--record", str(self.folder / f"{name}.record"), *options)

    async def start_remote(self) -> None:
        serving = servers.serving(lambda port, folder: self.backend("remote", "--port", port), self._port)
        self.remote = await self._stack.enter_async_context(serving)

    @contextlib.asynccontextmanager
    async def replica(self, policy: Path) -> AsyncIterator[servers.Server]:
        serve = ["env", f"CUTONCE_LEDGER={self.ledger_url}", servers.CUTONCE, "serve", "-c", str(policy)]
        async with servers.serving(lambda port, folder: [*serve, "--listen", f"127.0.0.1:{port}"]) as server:
            yield server
            self.counts["reloads"] += (log := (server.folder / "log").read_text()).count("reloaded the policy")
            self.check_log(log)

    def check_log(self, log: str) -> None:
        self.faults += [f"a process logged a Traceback{text[:3000]}" for text in log.split("Traceback")[1:]]

    def recorded(self) -> list[str]:
        return [line for file in self.folder.glob("*.record") for line in file.read_text().splitlines()]

    async def account(self, *works: Work) -> None:
        """Holds what the backends recorded, and the ledger, against what agents and people were told."""
        writes: dict[str, list[str]] = defaultdict(list)
        for verb, key, *user in map(str.split, self.recorded()):
            writes[key].append(" ".join([verb, *user]))
            self.counts["writes at the backends"] += 1
        history = {key: ", ".join(each) for key, each in writes.items()}
        states = (State.NEEDS_ATTENTION, State.RUNNING)
        unfinished = {each.id for state in states for each in await self.ledger.plans.in_state(state)}
        for work in works:
            work.account(history, unfinished)
        self.faults += [f"nobody asked for {key}" for key in history]
        self.faults += [f"nobody was told that run {plan} is unfinished" for plan in unfinished]
