"""A server and a client that each speak exactly one revision, and keep every message as it was on the wire.

The SDKs cannot be held to an old revision, and drop what they do not know. These share no code with the product.
"""

import asyncio
import contextlib
import json
import sys
from dataclasses import dataclass
from typing import Any

import aiohttp
import pytest
from aiohttp import web

from cutonce.server.app import hosting
from tests.support.processes import eventually

MODERN, LEGACY = "2026-07-28", "2025-11-25"
REVISIONS = ["2024-11-05", "2025-03-26", "2025-06-18", LEGACY, MODERN]
META = "io.modelcontextprotocol/"
EVERYTHING = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {}}

# Joins a process's stdio to a socket, so that a stdio server's behaviour can be written in the test.
_PIPE = """
import os, socket, sys, threading
link = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
def down():
    while data := link.recv(65536): os.write(1, data)
    os._exit(0)
threading.Thread(target=down, daemon=True).start()
while data := os.read(0, 65536): link.sendall(data)
"""


class Refused(Exception):
    """A JSON-RPC error, raised by a handler or received by a client."""

    def __init__(self, code, message="refused", data=None):
        super().__init__(message)
        self.code, self.message, self.data = code, message, data
        self.json = {"code": code, "message": message} | ({"data": data} if data else {})


class _Asks(Exception):
    pass


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def _message(**fields):
    return {"jsonrpc": "2.0", **fields}


@dataclass
class Call:
    """What a handler gets."""

    server: "Server"
    id: Any
    params: dict
    send: Any

    def notify(self, method, **params):
        self.send(_message(method=f"notifications/{method}", params=params))

    def progress(self, progress):
        self.notify("progress", progress=progress, progressToken=self.params["_meta"]["progressToken"])

    async def ask(self, method, params):
        """Asks in the way of the server's era. Returns the client's result, or `{"error": ...}`."""
        if self.server.revision != MODERN:
            return await self.server.ask(method, params, self.send)
        if self.params.get("requestState") == self.server.state:
            return self.params["inputResponses"]["q"]
        raise _Asks({"q": {"method": method, "params": params}})


class Server:
    state = "asked"

    def __init__(self, revision, instructions=None):
        self.revision = revision
        self.instructions = instructions
        self.capabilities = {kind: {"listChanged": True} for kind in ("tools", "prompts", "resources")}
        self.capabilities["resources"]["subscribe"] = True
        self.capabilities |= {"logging": {}, "completions": {}}
        self.lists = {"tools": [], "prompts": [], "resources": [], "resourceTemplates": []}
        self.handlers = {}
        """By method, or by the name of a tool."""
        self.received = []
        self.cancelled = []
        self.watched = set()
        self.send = None
        """Reaches a legacy client outside any request."""
        self.listeners = []
        self._tasks = {}
        self._answers = {}

    def tool(self, handler, **definition):
        self.lists["tools"].append({"name": handler.__name__, "inputSchema": {"type": "object"}, **definition})
        self.handlers[handler.__name__] = handler

    def got(self, method):
        return [each.get("params", {}) for each in self.received if each.get("method") == method]

    def announce(self, method, **params):
        if self.revision != MODERN:
            self.send(_message(method=f"notifications/{method}", params=params))
        for call in self.listeners[-1:]:
            call.notify(method, **params, _meta={META + "subscriptionId": call.id})

    async def ask(self, method, params, send=None):
        number = f"q{len(self._answers)}"
        self._answers[number] = asyncio.Future()
        (send or self.send)(_message(id=number, method=method, params=params))
        reply = await self._answers[number]
        return reply.get("result") or {"error": reply["error"]}

    async def serve(self, stack, transport):
        """Starts serving, and returns the server's entry for a policy's `backends`."""
        stack.callback(lambda: [task.cancel() for task in self._tasks.values()])
        if transport == "http":
            app = web.Application()
            app.router.add_route("*", "/mcp", self._http)
            return {"url": await stack.enter_async_context(hosting(app, "127.0.0.1:0")) + "/mcp"}
        socket = await stack.enter_async_context(await asyncio.start_server(self._stdio, "127.0.0.1", 0))
        return {"command": sys.executable, "args": ["-IS", "-c", _PIPE, str(socket.sockets[0].getsockname()[1])]}

    async def _stdio(self, reader, writer):
        self.send = lambda message: writer.write(json.dumps(message).encode() + b"\n")
        with contextlib.closing(writer), contextlib.suppress(ConnectionError):
            async for line in reader:
                self._take(json.loads(line), self.send)

    async def _http(self, request):
        queue, task = asyncio.Queue(), None
        if request.method == "GET":
            self.send = queue.put_nowait
        elif request.method != "POST" or not (task := self._take(await request.json(), queue.put_nowait)):
            return web.Response(status=202)
        stream = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await stream.prepare(request)
        try:
            while "method" in (message := await queue.get()):
                await stream.write(f"data: {json.dumps(message)}\n\n".encode())
            await stream.write(f"data: {json.dumps(message)}\n\n".encode())
        finally:
            if task and self.revision == MODERN:
                task.cancel()
        return stream

    def _take(self, message, send):
        self.received.append(message)
        if "method" not in message:
            self._answers[message["id"]].set_result(message)
        elif message["method"] == "notifications/cancelled":
            self._tasks[message["params"]["requestId"]].cancel()
        elif "id" in message:
            call = Call(self, message["id"], message.get("params", {}), send)
            self._tasks[call.id] = asyncio.create_task(self._respond(message["method"], call))
            return self._tasks[call.id]
        return None

    async def _respond(self, method, call):
        try:
            result = await self._result(method, call)
            outcome = {"result": {"resultType": "complete", **result} if self.revision == MODERN else result}
        except _Asks as asks:
            asking = {"resultType": "input_required", "inputRequests": asks.args[0], "requestState": self.state}
            outcome = {"result": asking}
        except Refused as refused:
            outcome = {"error": refused.json}
        except asyncio.CancelledError:
            self.cancelled.append(call.params.get("name", method))
            raise
        call.send(_message(id=call.id, **outcome))

    async def _result(self, method, call):
        if (META + "protocolVersion" in call.params.get("_meta", {})) != (self.revision == MODERN):
            raise Refused(-32601, "That is another era.")
        if handler := self.handlers.get(call.params["name"] if method == "tools/call" else method):
            return await handler(call)
        greeting = {"capabilities": self.capabilities, "instructions": self.instructions}
        match method.split("/"):
            case ["initialize"]:
                return {"protocolVersion": self.revision, "serverInfo": {"name": "s", "version": "1"}, **greeting}
            case ["server", "discover"]:
                return {"supportedVersions": [MODERN], **greeting}
            case [kind, *templates, "list"]:
                key = "resourceTemplates" if templates else kind
                return {key: self.lists[key]}
            case ["subscriptions", "listen"]:
                return await self._listen(call)
            case ["resources", "subscribe"]:
                self.watched.add(call.params["uri"])
            case ["resources", "unsubscribe"]:
                self.watched.discard(call.params["uri"])
            case ["logging", "setLevel"]:
                pass
            case _:
                raise Refused(-32601, "Method not found")
        return {}

    async def _listen(self, call):
        self.listeners.append(call)
        self.watched = set(call.params["notifications"].get("resourceSubscriptions", []))
        self.announce("subscriptions/acknowledged", notifications=call.params["notifications"])
        await asyncio.Future()


class Client:
    """Speaks to the proxy over HTTP. `answer` takes a question and returns its result."""

    def __init__(self, url, revision, capabilities=EVERYTHING, answer=None):
        self.url = url + "/mcp"
        self.revision = revision
        self.capabilities = capabilities
        self.answer = answer
        self.notifications = []
        self.questions = []
        self.last_id = 0
        self._session = {}
        self._tasks = []

    async def __aenter__(self):
        self._http = aiohttp.ClientSession()
        if self.revision == MODERN:
            self.greeting = await self.request("server/discover")
        else:
            hello = {"capabilities": self.capabilities, "clientInfo": {"name": "c", "version": "1"}}
            self.greeting = await self.request("initialize", protocolVersion=self.revision, **hello)
            await self.post(_message(method="notifications/initialized"))
        return self

    async def __aexit__(self, *exception):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await self._http.close()

    def heard(self, method):
        return [each["params"] for each in self.notifications if each["method"] == f"notifications/{method}"]

    def start(self, work):
        self._tasks.append(asyncio.ensure_future(work))
        return self._tasks[-1]

    async def call(self, tool, _meta=None, **arguments):
        """A tool's text, parsed."""
        result = await self.request("tools/call", name=tool, arguments=arguments, _meta=_meta or {})
        return json.loads(result["content"][0]["text"])

    async def request(self, method, **params):
        """Answers questions until there is a final result."""
        while (result := await self.round(method, **params)).get("resultType") == "input_required":
            answers = {key: await self._answer(each) for key, each in result["inputRequests"].items()}
            params |= {"inputResponses": answers, "requestState": result["requestState"]}
        return result

    async def round(self, method, **params):
        headers = {}
        if self.revision == MODERN:
            envelope = {META + "protocolVersion": MODERN, META + "clientCapabilities": self.capabilities}
            params["_meta"] = params.get("_meta", {}) | envelope
            name = params.get("name") or params.get("uri")
            headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method} | ({"Mcp-Name": name} if name else {})
        self.last_id += 1
        reply = await self.post(_message(id=self.last_id, method=method, params=params), headers)
        if "error" in reply:
            raise Refused(**reply["error"])
        return reply["result"]

    async def listen(self, *uris):
        """Follows list changes and these resources. Returns a function that stops following the resources."""
        if self.revision != MODERN:
            self.start(self._follow(await self._http.get(self.url, headers=self._session)))
            for uri in uris:
                await self.request("resources/subscribe", uri=uri)
            return lambda: [self.start(self.request("resources/unsubscribe", uri=uri)) for uri in uris]
        wanted = {f"{kind}ListChanged": True for kind in ("tools", "prompts", "resources")}
        task = self.start(self.round("subscriptions/listen", notifications=wanted | {"resourceSubscriptions": uris}))
        await eventually(lambda: self.heard("subscriptions/acknowledged"))
        return task.cancel

    async def post(self, message, headers=None):
        async with self._http.post(self.url, json=message, headers=self._session | (headers or {})) as reply:
            if "Mcp-Session-Id" in reply.headers:
                self._session = {"Mcp-Session-Id": reply.headers["Mcp-Session-Id"]}
            return await (reply.json() if reply.content_type == "application/json" else self._follow(reply))

    async def _follow(self, reply):
        async for line in reply.content:
            if line.startswith(b"data:"):
                if "method" not in (message := json.loads(line[5:])):
                    return message
                if "id" in message:
                    self.start(self._reply(message))
                else:
                    self.notifications.append(message)
        return None

    async def _reply(self, question):
        await self.post(_message(id=question["id"], result=await self._answer(question)))

    async def _answer(self, question):
        self.questions.append({"method": question["method"], "params": question["params"]})
        return await self.answer(question)


class Stage:
    """Puts servers behind the real proxy, and clients in front of it."""

    def __init__(self, stack, guard):
        self._stack, self._guard = stack, guard

    async def serve(self, transport="http", risk="read", settings=None, **servers):
        backends = {
            name: await server.serve(self._stack, transport) | (settings or {}).get(name, {})
            for name, server in servers.items()
        }
        policy = {"version": 1, "backends": backends, "rules": [{"tools": "*", "risk": risk}]}
        self.guarded = await self._guard(json.dumps(policy), http=True)
        await eventually(lambda: all(server.send or server.listeners for server in servers.values()))

    async def client(self, revision, **options):
        return await self._stack.enter_async_context(Client(self.guarded.url, revision, **options))


def in_every_pairing(test):
    """Runs a test with a client of each era, in front of servers of each era on each transport."""
    for name, values in [("front", [LEGACY, MODERN]), ("back", [LEGACY, MODERN]), ("transport", ["http", "stdio"])]:
        test = pytest.mark.parametrize(name, values)(test)
    return test
