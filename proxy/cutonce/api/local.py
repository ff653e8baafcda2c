"""A proxy that runs in the program's own event loop."""

import contextlib
import copy
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from cutonce.api.connection import Connection, Format, Reply
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Answer
from cutonce.calls.caller import LOCAL, Caller
from cutonce.errors import UserError
from cutonce.policy.loading import load
from cutonce.proxy.approved import resume
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.turns import FunctionCalling
from cutonce.server.serve import running
from cutonce_adapters.base import Json
from cutonce_adapters.functions.toolset import FORMATS, Toolset


@contextlib.asynccontextmanager
async def start(path: str, key: str | None, session: str | None) -> AsyncIterator[Connection]:
    async with contextlib.AsyncExitStack() as stack:
        try:
            proxy = await stack.enter_async_context(running(load(Path(path)), Launcher()))
            await proxy.verify_start()
        except UserError as error:
            raise ValueError(str(error)) from None
        caller = await _holder_of(key, proxy) if key else LOCAL
        yield _Local(proxy, caller.in_session(session or ""))


async def _holder_of(key: str, proxy: Proxy) -> Caller:
    from cutonce.server.auth import Access, HttpError  # aiohttp is slow to load.

    try:
        return await Access(lambda: proxy.file.policy).agent_with(key)
    except HttpError as refused:
        raise PermissionError(str(refused)) from None


class _Local(Connection):
    def __init__(self, proxy: Proxy, caller: Caller) -> None:
        super().__init__()
        self._proxy = proxy
        self._caller = caller
        self._functions = FunctionCalling(proxy)

    async def tools(self, format: Format) -> list[Json]:
        return copy.deepcopy((await self._toolset(format)).declarations)

    async def _call(self, tool: str, args: Json) -> Reply:
        return _reply(await self._proxy.call(tool, args, self._caller))

    async def _turn(self, turn: Any, format: Format) -> list[Json]:
        toolset = await self._toolset(format)
        return await self._functions.answer(toolset, toolset.calls(turn), self._caller)

    async def _resume(self, plan_id: str, args: Json | None) -> Reply:
        return _reply(await resume(self._proxy, plan_id, args, self._caller))

    async def _toolset(self, format: Format) -> Toolset:
        if format not in FORMATS:
            raise ValueError(f"Pass `format` as one of: {', '.join(FORMATS)}.")
        return await self._functions.toolset(format, self._caller)


def _reply(answer: Answer) -> Reply:
    return Reply.of(answer.status, answer.result, answer.plan_id)
