"""Times `usage`, `suggest` and `replay` on a large ledger.

    python -m benchmarks.big_ledger [--calls N] [--ledger URL]

The rows are made up, with the product's own outlines and batch writer. A quarter of the calls belong to two
routines. The rest are unrelated calls to 40 tools, whose values often coincide.
"""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from cutonce.calls.answers import of_value
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.snapshots import snapshot
from cutonce.ledger.audit import CallRecord
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.outlines import outline
from cutonce.policy.loading import load
from cutonce.values.masking import Mask
from cutonce_adapters.wire import encode, to_text

POLICY = """
version: 1
backends: {b: {command: unused}}
rules:
  - {tools: [b.get_*, b.list_*], risk: read}
  - {tools: b.*, risk: reversible}
deny: [{tools: b.set_floor, when: args.floor > 100}]
gates: {reversible: allow}
"""
THINGS = (
    "user order invoice page file board card team event report label branch build alert host job plan seat tag zone"
)
OTHERS = [f"{verb}_{thing}" for thing in THINGS.split() for verb in ("get", "list")]
TOOLS = [*OTHERS, "get_floors", "set_floor", "create_ticket", "add_note"]
CALLERS = 50
NO_SECRETS = Mask(frozenset())

Call = tuple[str, dict[str, Any], dict[str, Any]]


def align(chance: random.Random) -> Iterator[Call]:
    unit, target = f"unit{chance.randrange(500)}", chance.randrange(1, 900) / 100
    floors = [{"network": f"net{n}", "floor": chance.randrange(1, 900) / 100} for n in chance.sample(range(12), 4)]
    yield "get_floors", {"unit": unit}, {"floors": floors}
    for each in floors:
        if each["floor"] != target:
            yield "set_floor", {"unit": unit, "network": each["network"], "floor": target}, {"ok": True}


def report(chance: random.Random) -> Iterator[Call]:
    ticket = f"T-{chance.getrandbits(40)}"
    yield "create_ticket", {"title": f"Trouble {chance.getrandbits(30)}"}, {"id": ticket, "state": "new"}
    yield "add_note", {"id": ticket, "text": f"Seen {chance.getrandbits(20)} times"}, {"ok": True}


def unrelated(chance: random.Random) -> Call:
    def thing() -> dict[str, Any]:
        return {"id": f"x{chance.randrange(5000)}", "name": f"n{chance.getrandbits(30)}", "size": chance.randrange(99)}

    tool = chance.choice(OTHERS)
    if tool.startswith("get"):
        return tool, {"id": f"x{chance.randrange(5000)}"}, thing()
    return tool, {"query": f"q{chance.getrandbits(20)}", "limit": 10}, {"items": [thing() for _ in range(10)]}


def traffic(chance: random.Random) -> Iterator[Call]:
    while True:
        for call in chance.choice([align, report])(chance):
            while chance.random() < 0.75:
                yield unrelated(chance)
            yield call


async def fill(url: str, policy: Path, calls: int) -> None:
    """Nobody pauses, so each caller's calls are one long burst."""
    definitions = [{"name": name, "description": name, "inputSchema": {"type": "object"}} for name in TOOLS]
    catalog, chance = Catalog(load(policy).policy, {"b": definitions}), random.Random(0)
    callers, start = [traffic(chance) for _ in range(CALLERS)], time.time() - calls / 10
    async with Ledger(url) as ledger:
        for n in range(calls):
            tool, args, value = next(callers[who := chance.randrange(CALLERS)])
            result, at = of_value(value), start + n / 10
            record = CallRecord(
                at=at,
                caller=f"agent{who}",
                tool=tool,
                target=f"b.{tool}",
                risk="read" if tool.startswith(("get", "list")) else "reversible",
                gate="allow",
                status="passed",
                error=False,
                seconds=chance.lognormvariate(-4, 1),
                result_bytes=len(encode(result)),
                plan_id=None,
                reason=None,
                args=to_text(args),
                roles=None,
                outline=to_text(outline(result, NO_SECRETS, ())),
                catalog=ledger.audit.catalog_id(catalog, at, lambda: snapshot(catalog, NO_SECRETS)),
            )
            ledger.audit.add(record)
            if n % 2000 == 0:
                await ledger.audit.flush()


def timed(url: str, *command: str) -> Any:
    began = time.perf_counter()
    argv, env = [sys.executable, "-m", "cutonce", *command, "--json"], os.environ | {"CUTONCE_LEDGER": url}
    with subprocess.Popen(argv, env=env, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, used = os.wait4(process.pid, 0)
    assert status == 0, command
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    seconds, cpu = time.perf_counter() - began, used.ru_utime + used.ru_stime
    print(f"| `{command[0]}` | {seconds:.1f} | {cpu:.1f} | {megabytes:.0f} |", flush=True)
    return json.loads(printed)


@click.command(help=__doc__)
@click.option("--calls", default=1_000_000)
@click.option("--ledger", help="An empty database. Default: a temporary SQLite file.")
def main(calls: int, ledger: str | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        (policy := Path(folder, "cutonce.yaml")).write_text(POLICY)
        url = ledger or f"sqlite:///{folder}/ledger.db"
        asyncio.run(fill(url, policy, calls))
        print("| Command | Seconds | CPU seconds | Peak MB |\n|---|---|---|---|")
        assert timed(url, "usage")["calls"] == calls
        drafted = [each["tools"] for each in timed(url, "suggest")["drafts"]]
        assert drafted == [["b.get_floors", "b.set_floor"], ["b.create_ticket", "b.add_note"]], drafted
        assert timed(url, "replay", "-c", str(policy))["unchanged"] == calls


if __name__ == "__main__":
    main()
