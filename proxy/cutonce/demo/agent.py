"""A scripted agent: an MCP client that counts what a model in its place would have to read."""

from typing import Any, Self

from cutonce.calls.answers import Result
from cutonce_adapters.base import Relay
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.client.connect import HttpConnector
from cutonce_adapters.wire import encode


class Agent:
    def __init__(self, url: str) -> None:
        connector = HttpConnector(url, {}, limit=1 << 24)
        self._server = McpBackend("agent", connector, identity={"name": "demo-agent", "version": "1"}, timeout=60)
        self.calls = 0
        self.history_bytes = 0
        """The calls made and the texts that came back."""
        self._earlier_turns = 0

    async def __aenter__(self) -> Self:
        self._server.start()
        await self._server.settled.wait()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._server.close()

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self._server.tools]

    @property
    def definition_bytes(self) -> int:
        return len(encode(self._server.tools))

    @property
    def bytes_read(self) -> int:
        """A model reads the definitions and the whole history on each turn: one for each call, and one to finish."""
        return self._earlier_turns + self.definition_bytes + self.history_bytes

    async def call(self, tool: str, **args: Any) -> Result:
        self._earlier_turns = self.bytes_read
        result = Result(await self._server.call(tool, args, None, Relay.META))
        self.calls += 1
        self.history_bytes += len(encode({"name": tool, "arguments": args})) + len(result.text.encode())
        return result
