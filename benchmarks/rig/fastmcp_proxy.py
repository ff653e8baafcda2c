"""FastMCP's proxy in its fastest set-up, with one shared client. Takes PORT, then a URL or a command."""

import asyncio
import sys

from fastmcp import Client
from fastmcp.client.transports import StdioTransport
from fastmcp.server import create_proxy


async def main(port: int, target: list[str]) -> None:
    async with Client(target[0] if target[0].startswith("http:") else StdioTransport(target[0], target[1:])) as client:
        proxy = create_proxy(client)
        await proxy.run_http_async(
            show_banner=False, host="127.0.0.1", port=port, log_level="error", json_response=True
        )


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), sys.argv[2:]))
