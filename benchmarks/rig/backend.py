"""An MCP server that does as little as one can, on stdio or, with --port, on HTTP."""

import argparse
import sys
from typing import Any

import msgspec

Json = dict[str, Any]


def tool(name: str, **types: str) -> Json:
    properties = {key: {"type": kind} for key, kind in types.items()}
    return {"name": name, "inputSchema": {"type": "object", "properties": properties, "required": list(types)}}


class Backend:
    def __init__(self, tools: int, record: str | None) -> None:
        """`record` names a file that gets a line for each write, and outlives a kill."""
        self.tools = [tool("echo", text="string"), tool("blob", size="integer")]
        self.tools += [tool("add", key="string"), tool("remove", key="string")]
        self.tools += [tool(f"other{i}", text="string") for i in range(tools - len(self.tools))]
        self.record = open(record, "a", buffering=1) if record else None  # noqa: SIM115
        self.user = ""
        """Who sent the request that is being answered."""

    def answer(self, data: bytes) -> bytes | None:
        message = msgspec.json.decode(data)
        if "id" not in message:
            return None
        return msgspec.json.encode({"jsonrpc": "2.0", "id": message["id"], **self.outcome(message)})

    def outcome(self, message: Json) -> Json:
        match message["method"]:
            case "tools/call" if rows := message["params"]["arguments"].get("rows"):
                data = {"rows": [{"id": i, "name": f"row {i}"} for i in range(rows)]}
                return {"result": {"content": [], "structuredContent": data}}
            case "tools/call":
                text = self.call(message["params"]["name"], message["params"]["arguments"])
                return {"result": {"content": [{"type": "text", "text": text}]}}
            case "tools/list":
                return {"result": {"tools": self.tools}}
            case "initialize":
                info = {"name": "bench", "version": "1"}
                return {"result": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info}}
        return {"error": {"code": -32601, "message": "Method not found"}}

    def call(self, name: str, args: Json) -> str:
        if name in ("add", "remove") and self.record:
            self.record.write(f"{name} {args['key']} {self.user}\n")
        return "x" * int(args["size"]) if name == "blob" else str(args.get("text", "ok"))


def serve_http(backend: Backend, port: int, needs_user: bool, delay: float) -> None:
    import asyncio

    from aiohttp import web

    async def handle(request: web.Request) -> web.Response:
        data = await request.read()
        if needs_user:
            if "X-User" not in request.headers:
                return web.Response(status=403)
            backend.user = request.headers["X-User"]
        body = backend.answer(data)
        if delay and b'"tools/call"' in data:
            await asyncio.sleep(delay)
        return web.Response(body=body, status=200 if body else 202, content_type="application/json")

    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/mcp", handle)
    web.run_app(app, host="127.0.0.1", port=port, access_log=None, print=None)


def serve_stdio(backend: Backend) -> None:
    for line in sys.stdin.buffer:
        if answer := backend.answer(line):
            sys.stdout.buffer.write(answer + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int)
    parser.add_argument("--tools", type=int, default=50)
    parser.add_argument("--record")
    parser.add_argument("--user", action="store_true", help="Refuse a request without `X-User`, and record that.")
    parser.add_argument("--delay", type=float, default=0, help="Seconds that a call over HTTP takes.")
    options = parser.parse_args()
    backend = Backend(options.tools, options.record)
    serve_http(backend, options.port, options.user, options.delay) if options.port else serve_stdio(backend)
