"""The least that a proxy on aiohttp can do: parse, renumber and forward. Takes PORT, then a URL or a command."""

import asyncio
import itertools
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import aiohttp
from aiohttp import web
from msgspec.json import decode, encode

Forward = Callable[[dict[str, Any]], Awaitable[Any]]


async def to_process(command: list[str]) -> Forward:
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=1 << 26)
    waiting: dict[int, asyncio.Future[Any]] = {}

    async def read() -> None:
        assert process.stdout
        async for line in process.stdout:
            waiting.pop((reply := decode(line))["id"]).set_result(reply)

    async def forward(message: dict[str, Any]) -> Any:
        assert process.stdin
        answer = waiting[message["id"]] = reader.get_loop().create_future()
        process.stdin.write(encode(message) + b"\n")
        return await answer

    reader = asyncio.create_task(read())
    return forward


async def to_url(url: str) -> Forward:
    session = aiohttp.ClientSession(headers={"Content-Type": "application/json"})

    async def forward(message: dict[str, Any]) -> Any:
        async with session.post(url, data=encode(message)) as reply:
            return decode(await reply.read())

    return forward


async def relay(target: list[str]) -> web.Application:
    forward = await (to_url(target[0]) if target[0].startswith("http:") else to_process(target))
    numbers = itertools.count()

    async def handle(request: web.Request) -> web.Response:
        message = decode(await request.read())
        if "id" not in message:
            return web.Response(status=202)
        reply = await forward(message | {"id": next(numbers)})
        return web.Response(body=encode(reply | {"id": message["id"]}), content_type="application/json")

    app = web.Application(client_max_size=1 << 26)
    app.router.add_post("/mcp", handle)
    return app


if __name__ == "__main__":
    web.run_app(relay(sys.argv[2:]), host="127.0.0.1", port=int(sys.argv[1]), access_log=None, print=None)
