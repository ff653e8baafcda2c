"""Scripted stdio backends, and clients that put on the wire exactly what a test gives them."""

import asyncio
import contextlib
import io
import json
import sys
from pathlib import Path

import aiohttp

from tests.support.processes import CUTONCE

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}


class Puppet:
    """A backend that runs `puppet_server.py`. Its tools are `<name>_read` and `<name>_write`."""

    def __init__(self, name="p", start="", **keys):
        self.name = name
        self._journal = Path(f"{name}.jsonl").absolute()
        args = ["-I", "-S", str(Path(__file__).with_name("puppet_server.py")), str(self._journal), start]
        self.spec = {"command": sys.executable, "args": args, "prefix": f"{name}_", **keys}

    def got(self, method):
        """The messages of one method that arrived. Each start of the process counts as a `started`."""
        lines = self._journal.read_bytes().split(b"\n")[:-1] if self._journal.exists() else []
        return [message for message in map(json.loads, lines) if message.get("method") == method]


def policy(*puppets, backends=None, **keys):
    """Every tool is allowed, and all are reads except `write`."""
    backends = {each.name: each.spec for each in puppets} | (backends or {})
    rules = [{"tools": "*.write", "risk": "reversible", "gate": "allow"}, {"tools": "*", "risk": "read"}]
    return json.dumps({"version": 1, "backends": backends, "rules": rules, **keys})


def rpc(id, method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params} | ({} if id is None else {"id": id})


def call(id, tool, /, _meta=None, **arguments):
    return rpc(id, "tools/call", name=tool, arguments=arguments, **({"_meta": _meta} if _meta else {}))


def said(reply):
    """The text of a tool's result, parsed."""
    return json.loads(reply["result"]["content"][0]["text"])


def _bytes(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode()


class HttpClient:
    def __init__(self, http, url):
        self.http, self.url = http, url
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

    async def post(self, message, **headers):
        """The status, and every message that came back."""
        data = io.BytesIO(_bytes(message))
        async with self.http.post(self.url, data=data, headers=self.headers | headers) as reply:
            body = await reply.read()
        if session := reply.headers.get("Mcp-Session-Id"):
            self.headers["Mcp-Session-Id"] = session
        if reply.content_type == "text/event-stream":
            return reply.status, [json.loads(line[5:]) for line in body.split(b"\n") if line.startswith(b"data:")]
        return reply.status, [json.loads(body)] if body else []

    async def ask(self, message):
        return (await self.post(message))[1][-1]

    async def greet(self):
        await self.post(rpc(0, "initialize", **HELLO))
        await self.post(rpc(None, "notifications/initialized"))
        return self

    async def listen(self):
        return await self.http.get(self.url, headers=self.headers)


async def http_client(stack, url):
    http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
    return HttpClient(http, f"{url}/mcp")


class StdioClient:
    def __init__(self, process):
        self.process = process

    def send(self, *messages):
        self.process.stdin.write(b"".join(_bytes(message) + b"\n" for message in messages))

    async def receive(self):
        """The next message that is not a change of lists. A line that is not JSON fails the test."""
        while True:
            message = json.loads(await self.process.stdout.readline())
            if isinstance(message, list) or not message.get("method", "").endswith("list_changed"):
                return message

    async def ask(self, message):
        self.send(message)
        return await self.receive()


@contextlib.asynccontextmanager
async def stdio_client(path, *flags, launcher=(CUTONCE,)):
    """Runs `cutonce serve --stdio` on a policy file, and greets it."""
    log, pipe = Path("proxy.log"), asyncio.subprocess.PIPE
    with log.open("wb") as stderr:
        argv = [*launcher, "serve", "--stdio", "-c", str(path), *flags]
        process = await asyncio.create_subprocess_exec(*argv, stdin=pipe, stdout=pipe, stderr=stderr, limit=1 << 25)
    try:
        client = StdioClient(process)
        assert "result" in await client.ask(rpc(0, "initialize", **HELLO))
        client.send(rpc(None, "notifications/initialized"))
        yield client
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()
    assert "Traceback" not in log.read_text(), log.read_text()
