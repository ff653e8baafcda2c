"""A proxy that is reached through its `/v1` routes."""

import contextlib
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote

import aiohttp
from yarl import URL

from cutonce.api.connection import Connection, Format, Reply
from cutonce.server.openapi import PLAN_HEADER, SESSION_HEADER, STATUS_HEADER
from cutonce_adapters import http
from cutonce_adapters.base import Json, NotSent, Unanswered
from cutonce_adapters.wire import decode_leniently, encode

_LARGEST_ANSWER = 1 << 30
_RAISES: dict[int, type[Exception]] = {400: ValueError, 401: PermissionError, 403: PermissionError, 413: ValueError}


@contextlib.asynccontextmanager
async def reach(url: str, key: str | None, session: str | None) -> AsyncIterator[Connection]:
    headers = {"Content-Type": "application/json", "Authorization": key and f"Bearer {key}", SESSION_HEADER: session}
    async with http.client({name: value for name, value in headers.items() if value}) as client:
        yield _Remote(client, URL(url.rstrip("/").removesuffix("/mcp")))


class _Remote(Connection):
    def __init__(self, client: aiohttp.ClientSession, base: URL) -> None:
        super().__init__()
        self._client = client
        self._base = base

    async def tools(self, format: Format) -> list[Json]:
        return list((await self._request("GET", f"tools?format={_text(format)}"))[0])

    async def _call(self, tool: str, args: Json) -> Reply:
        return await self._answer(f"tools/{_text(tool)}", args)

    async def _turn(self, turn: Any, format: Format) -> list[Json]:
        return list((await self._request("POST", f"tool-calls?format={_text(format)}", encode(turn)))[0])

    async def _resume(self, plan_id: str, args: Json | None) -> Reply:
        return await self._answer(f"plans/{_text(plan_id)}", args)

    async def _answer(self, path: str, args: Json | None) -> Reply:
        result, headers = await self._request("POST", path, encode(args))
        if STATUS_HEADER not in headers:
            raise ConnectionError(f"{self._base.origin()} did not answer as Cutonce does. Check the URL.")
        return Reply.of(headers[STATUS_HEADER], result, headers.get(PLAN_HEADER))

    async def _request(self, method: str, path: str, body: bytes | None = None) -> tuple[Any, Mapping[str, str]]:
        where, unknown = self._base.origin(), " Whether the call ran is unknown." if body else ""
        try:
            url = URL(f"{self._base}/v1/{path}", encoded=True)
            async with await http.send(self._client, method, url, data=body) as reply:
                found = decode_leniently((await http.read(reply, _LARGEST_ANSWER, "")).decode())
        except NotSent as error:
            raise ConnectionRefusedError(f"{where}: {error}. Is `cutonce serve` running there?") from None
        except Unanswered as error:
            raise ConnectionError(f"{where}: {error}.{unknown}") from None
        except ValueError:
            raise ConnectionError(f"{where} answered {reply.status}, and not as Cutonce does.{unknown}") from None
        if reply.ok or STATUS_HEADER in reply.headers:
            return found, reply.headers
        if reply.status == 401 and "Authorization" not in self._client.headers:
            raise PermissionError(f"{where} needs a credential. Pass an agent's key or JWT to `connect`, as `key=`.")
        reason = found.get("error") if isinstance(found, dict) else None
        raise _RAISES.get(reply.status, ConnectionError)(reason or f"{where} answered {reply.status}.{unknown}")


def _text(part: str) -> str:
    return quote(part, safe="")
