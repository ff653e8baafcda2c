"""Starts the backend and the proxies as real processes, on loopback."""

import asyncio
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

import psutil

RIG = Path(__file__).parent
ROOT = RIG.parents[1]
PEERS = ROOT / ".tools"
CUTONCE = str(Path(sys.executable).with_name("cutonce"))
MB = 1e6

INTENT = """
intents:
  add_all:
    description: Add every key.
    input: {type: object, properties: {keys: {type: array, items: {type: string}}}, required: [keys]}
    apply:
      - forEach: args.keys
        call: b.add
        with: {key: "${{ item }}"}
        undo: {call: b.remove, with: {key: "${{ item }}"}, idempotent: true}
"""


def backend(*options: str) -> list[str]:
    return [sys.executable, str(RIG / "backend.py"), *options]


def policy(target: list[str], rules: int = 50) -> str:
    """The rule for the tool that is called comes last, and a `deny` reads its argument."""
    where = {"url": target[0]} if target[0].startswith("http:") else {"command": target[0], "args": target[1:]}
    named = {"add": "reversible", "remove": "reversible", "blob": "read", "echo": "read"}
    risks = {f"other{i}": "read" for i in range(rules - len(named))} | named
    lines = ["version: 1", f"backends: {json.dumps({'b': where})}", "rules:"]
    lines += [f"  - {{tools: b.{name}, risk: {risk}}}" for name, risk in risks.items()]
    return "\n".join([*lines, "deny:", "  - tools: b.echo", "    when: args.text.startsWith('DROP')", INTENT])


@dataclass
class Server:
    process: psutil.Popen
    url: str
    folder: Path

    def cpu(self) -> float:
        """Seconds, of all its threads and none of its children."""
        return sum(self.process.cpu_times()[:2])

    def memory(self) -> float:
        return self.process.memory_info().rss / MB

    def peak_memory(self) -> float:
        """Only Linux keeps this."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / MB


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.asynccontextmanager
async def serving(command: Callable[[str, Path], list[str]], port: int | None = None) -> AsyncIterator[Server]:
    """`command` is given a port, and a new folder that also holds the log and any ledger."""
    port = port or free_port()
    with tempfile.TemporaryDirectory() as name, (Path(name) / "log").open("w") as log:
        folder, env = Path(name), os.environ | {"CUTONCE_LEDGER": f"sqlite:///{name}/ledger.db"}
        env["FASTMCP_CHECK_FOR_UPDATES"] = "off"
        process = psutil.Popen(command(str(port), folder), stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=env)
        try:
            while not await _accepts(port):
                assert process.poll() is None, (folder / "log").read_text()
            yield Server(process, f"http://127.0.0.1:{port}/mcp", folder)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
            await asyncio.to_thread(process.wait)


async def _accepts(port: int) -> bool:
    await asyncio.sleep(0.02)
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def cutonce(text: str, program: str = CUTONCE) -> contextlib.AbstractAsyncContextManager[Server]:
    def command(port: str, folder: Path) -> list[str]:
        (folder / "policy.yaml").write_text(text)
        return [program, "serve", "-c", str(folder / "policy.yaml"), "--listen", f"127.0.0.1:{port}"]

    return serving(command)


def proxy(name: str, target: list[str]) -> contextlib.AbstractAsyncContextManager[Server]:
    """`target` is the backend's command, or its URL alone. `name` may be the path of another `cutonce`."""
    if name == "Cutonce" or os.sep in name:
        return cutonce(policy(target), CUTONCE if name == "Cutonce" else name)
    if name == "mcp-proxy":
        program = [str(PEERS / "mcp-proxy/bin/mcp-proxy"), "--log-level", "ERROR"]
        return serving(lambda port, folder: [*program, "--port", port, "--", *target])
    python, script = (
        (sys.executable, "floor.py") if name == "floor" else (PEERS / "fastmcp/bin/python", "fastmcp_proxy.py")
    )
    return serving(lambda port, folder: [str(python), str(RIG / script), port, *target])
