"""Replays a model's recorded tool calls through the proxy, and prints what `suggest` drafts from them.

    python -m benchmarks.recorded_log LOG.json [--shuffles N] [--ledger URL]

The log is in the format of tau-bench's `historical_trajectories`: a list of conversations, each with its Chat
Completions messages under `traj`. It may also be the retail `.jsonl` in `few_shot_data`. All calls come from one
caller, with no pause between conversations.
"""

import asyncio
import json
import logging
import random
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click
from aiohttp import web

from cutonce.backends.launcher import Launcher
from cutonce.calls.caller import LOCAL
from cutonce.insight.drafting.intents import Draft
from cutonce.insight.history import History
from cutonce.insight.suggest import draft_intents
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.proxy import Proxy
from cutonce.server.app import hosting

POLICY = """
version: 1
backends: {b: {url: "${URL}/mcp"}}
rules:
  - {tools: [b.get_*, b.list_*, b.find_*, b.search_*, b.calculate, b.think], risk: read}
  - {tools: b.*, risk: reversible}
gates: {reversible: allow}
"""


class Call(NamedTuple):
    tool: str
    args: dict[str, Any]
    result: str


def recorded(log: Path) -> Iterator[Call]:
    for conversation in json.loads(log.read_bytes()):
        asked = {}
        for message in conversation["traj"]:
            asked |= {each["id"]: each["function"] for each in message.get("tool_calls") or ()}
            if message["role"] == "tool":
                function = asked[message["tool_call_id"]]
                yield Call(function["name"], json.loads(function["arguments"]), message["content"])


def rebuilt(log: Path) -> Iterator[Call]:
    """These transcripts have results but no calls. A record's first appearance is taken to be the read of its id."""
    for number, line in enumerate(log.read_bytes().splitlines()):
        user, seen = None, set()
        for text in re.findall(r"^tool: (.*)$", json.loads(line)["messages_display"], re.M):
            record = json.loads(text) if text.startswith("{") else {}
            if re.fullmatch(r"[a-z]+_[a-z]+_\d+", text):
                yield Call("find_user_id", {"customer": f"Customer {number}"}, user := text)
            for field, kind in (("order_id", "order"), ("product_id", "product"), ("orders", "user")):
                if field in record and (key := user if kind == "user" else record[field]) not in seen:
                    seen.add(key)
                    yield Call(f"get_{kind}_details", {f"{kind}_id": key}, text)


def backend(calls: list[Call]) -> web.Application:
    """An MCP server that gives the recorded results, in order."""
    results = (call.result for call in calls)
    tools = [{"name": name, "inputSchema": {"type": "object"}} for name in sorted({call.tool for call in calls})]
    fixed = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": {"name": "log"}},
        "tools/list": {"tools": tools},
    }

    async def handle(request: web.Request) -> web.Response:
        message = await request.json()
        if message["method"] == "tools/call":
            text = next(results)
            result = {"content": [{"type": "text", "text": text}], "isError": text.startswith("Error")}
        elif (result := fixed.get(message["method"])) is None:
            return web.Response(status=400 if "id" in message else 202)
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": result})

    app = web.Application()
    app.router.add_post("/mcp", handle)
    return app


async def drafts_from(calls: list[Call], url: str | None = None) -> list[Draft]:
    with tempfile.TemporaryDirectory() as folder:
        (policy := Path(folder, "cutonce.yaml")).write_text(POLICY)
        async with (
            hosting(backend(calls), "127.0.0.1:0") as address,
            Ledger(url or f"sqlite:///{folder}/ledger.db") as ledger,
            Proxy(load(policy, {"URL": address}), ledger, Launcher()) as proxy,
        ):
            for call in calls:
                answer = await proxy.call(call.tool, call.args, LOCAL)
                assert answer.result["content"][0]["text"] == call.result, answer
            await ledger.audit.flush()
            return await draft_intents(History(ledger.database))


@click.command(help=__doc__)
@click.argument("log", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--shuffles", default=10, help="How often to replay the same calls in random order.")
@click.option("--ledger", help="An empty database to keep the calls in, for `cutonce suggest`.")
def main(log: Path, shuffles: int, ledger: str | None) -> None:
    logging.disable(logging.WARNING)  # A log need not use every tool that the rules name.
    calls = list(rebuilt(log) if log.suffix == ".jsonl" else recorded(log))
    print(f"{len(calls):,} calls.\n\n| Draft | Runs | Calls | Round trips saved |\n|---|--:|--:|--:|")
    for each in asyncio.run(drafts_from(calls, ledger)):
        steps = ", then ".join(f"`{step.name}`{' for each' if step.loops else ''}" for step in each.steps)
        print(f"| {steps} | {each.runs} | {each.calls} | {each.round_trips_saved} |")
    orders = (random.Random(seed).sample(calls, len(calls)) for seed in range(shuffles))
    print(f"\nDrafts from {shuffles} shuffles: {sum(len(asyncio.run(drafts_from(order))) for order in orders)}.")


if __name__ == "__main__":
    main()
