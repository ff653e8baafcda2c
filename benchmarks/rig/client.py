"""A light MCP client over Streamable HTTP, so that most of the machine is left to the proxy."""

import contextlib
import itertools
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from msgspec.json import decode, encode

HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


class Client:
    def __init__(self, http: aiohttp.ClientSession, url: str) -> None:
        self._http = http
        self._url = url
        self._numbers = itertools.count(1)

    async def send(self, message: dict[str, Any]) -> bytes:
        async with self._http.post(self._url, data=encode({"jsonrpc": "2.0", **message})) as reply:
            if session := reply.headers.get("Mcp-Session-Id"):
                self._http.headers.update({"Mcp-Session-Id": session, "MCP-Protocol-Version": "2025-11-25"})
            body = await reply.read()
            return body.rpartition(b"data:")[2] if reply.content_type == "text/event-stream" else body

    async def request(self, method: str, params: dict[str, Any]) -> Any:
        reply = decode(await self.send({"id": next(self._numbers), "method": method, "params": params}))
        assert "result" in reply, reply
        return reply["result"]

    async def text(self, tool: str, **args: Any) -> str:
        return str((await self.request("tools/call", {"name": tool, "arguments": args}))["content"][0]["text"])

    async def json(self, tool: str, **args: Any) -> Any:
        return decode(await self.text(tool, **args))


@contextlib.asynccontextmanager
async def connected(url: str, session: str = "", key: str = "") -> AsyncIterator[Client]:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers |= {"Cutonce-Session": session} if session else {}
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    connector = aiohttp.TCPConnector(keepalive_timeout=2)  # The peers drop an idle connection after 5 s.
    async with aiohttp.ClientSession(connector=connector, headers=headers, timeout=aiohttp.ClientTimeout(120)) as http:
        client = Client(http, url)
        await client.request("initialize", HELLO)
        await client.send({"method": "notifications/initialized"})
        await client.request("tools/list", {})
        yield client
