"""Real processes: the `cutonce` command, and servers that tests start."""

import asyncio
import atexit
import contextlib
import functools
import inspect
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from tests.support import fork_server
from tests.support.programs import free_port

CUTONCE = str(Path(sys.executable).with_name("cutonce"))
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "SSL_")
"""Variables that a fork would get too late, so each set of their values has its own fork server."""


async def eventually(condition, timeout=60):
    """Returns the condition's first truthy value. The timeout only bounds a failure."""
    deadline = time.monotonic() + timeout
    while True:
        value = condition()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.03)


async def run(*argv, stdin="", **options):
    """Runs a program to its end without blocking servers that run in this process."""
    command = [str(each) for each in argv]
    return await asyncio.to_thread(subprocess.run, command, input=stdin, capture_output=True, text=True, **options)


@functools.cache
def _fork_server(settings):
    """The words to put before a command to have it forked. The server lasts as long as this process."""
    cleanup = contextlib.ExitStack()
    atexit.register(cleanup.close)
    address = f"{cleanup.enter_context(tempfile.TemporaryDirectory())}/socket"
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        command = [sys.executable, "-P", fork_server.__file__, "serve", str(listener.fileno())]
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        server = subprocess.Popen(command, env=dict(settings), cwd="/", pass_fds=[listener.fileno()], **pipes)
    cleanup.enter_context(server)
    return sys.executable, "-IS", fork_server.__file__, "run", address


async def forked(script, *args, **options):
    """Runs a Python script to its end, in a process of its own that starts with the product imported."""
    settings = frozenset(each for each in options.get("env", os.environ).items() if each[0].startswith(_READ_AT_START))
    return await run(*_fork_server(settings), script, *args, **options)


async def cutonce(*args, **options):
    """Servers and hooks start cold, as their parent process and their imports are part of what is tested."""
    start = run if args and args[0] in ("serve", "wrap", "demo", "hook") else forked
    done = await start(CUTONCE, *args, **options)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    output: Path

    @property
    def log(self):
        return self.output.read_text(errors="replace")

    async def call(self, tool, /, **args):
        """One MCP call with no session, as a replica behind a load balancer gets it. Returns its text, parsed."""
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}}
        async with aiohttp.request("POST", f"{self.url}/mcp", json=message) as reply:
            return json.loads((await reply.json())["result"]["content"][0]["text"])

    async def exited(self):
        await eventually(lambda: self.process.poll() is not None)
        return self.process.returncode


@contextlib.asynccontextmanager
async def listening(argv, port, ready_path=None, **options):
    """Runs a server until the block ends. It is ready once it accepts, or `ready_path` answers 200."""

    async def ready():
        assert server.process.poll() is None, server.log
        with contextlib.suppress(aiohttp.ClientError, OSError):
            if ready_path is None:
                (await asyncio.open_connection("127.0.0.1", port))[1].close()
                return True
            async with aiohttp.request("GET", server.url + ready_path) as reply:
                return reply.status == 200

    with tempfile.NamedTemporaryFile() as output:
        command = [str(each) for each in argv]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options)
        server = Server(process, f"http://127.0.0.1:{port}", Path(output.name))
        try:
            await eventually(ready)
            yield server
        finally:
            process.send_signal(signal.SIGCONT)
            process.terminate()
            try:
                await asyncio.to_thread(process.wait, 10)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def serving(policy, *flags, launcher=(CUTONCE,), ready="/readyz", env=None):
    """Runs `cutonce serve` on a policy file."""
    port = free_port()
    argv = [*launcher, "serve", "-c", policy, "--listen", f"127.0.0.1:{port}", *flags]
    return listening(argv, port, ready, env=os.environ | (env or {}))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")
