"""The guarded tools for agents that do not speak MCP: function calling, and plain HTTP."""

import codecs
import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

from aiohttp import web

from cutonce.calls.answers import Answer, Refusal, Status
from cutonce.calls.caller import Caller
from cutonce.engine.context import ledger_failure
from cutonce.engine.reporting.offers import whole
from cutonce.errors import did_you_mean
from cutonce.ledger.records import LedgerError
from cutonce.proxy.approved import resume
from cutonce.proxy.proxy import Proxy
from cutonce.proxy.turns import FunctionCalling
from cutonce.server.auth import Access, HttpError
from cutonce.server.openapi import PLAN_HEADER, STATUS_HEADER, describe, http_status
from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.bodies import read_body
from cutonce_adapters.functions.toolset import FORMATS, Toolset
from cutonce_adapters.functions.vendor import BadTurn
from cutonce_adapters.mcp.apps import for_model
from cutonce_adapters.mcp.framing import Unreadable, parse
from cutonce_adapters.mcp.server.backpressure import Backpressure
from cutonce_adapters.wire import encode


class V1:
    def __init__(self, proxy: Proxy, access: Access, backpressure: Backpressure) -> None:
        """`backpressure` is that of `/mcp`, so that both fronts stay within one bound."""
        self._proxy = proxy
        self._access = access
        self._backpressure = backpressure
        self._limits = proxy.file.policy.limits
        self._functions = FunctionCalling(proxy)

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/tools", self._list, allow_head=False),
            web.post("/v1/tool-calls", self._answer_turn),
            web.post("/v1/tools/{name}", self._call),
            web.get("/v1/plans/{id}", self._plan, allow_head=False),
            web.post("/v1/plans/{id}", self._resume),
            web.get("/v1/openapi.json", self._describe, allow_head=False),
        ]

    async def _list(self, request: web.Request) -> web.StreamResponse:
        caller = await self._access.agent(request)
        with self._in_flight(1):
            toolset = await self._toolset(request, caller)
        return await self._reply(request, toolset.declarations)

    async def _answer_turn(self, request: web.Request) -> web.StreamResponse:
        caller = await self._access.agent(request)
        media = _choice(request, "media", ["true", "false"], "true") == "true"
        with self._in_flight(1):
            toolset = await self._toolset(request, caller)
        if isinstance(turn := await self._read(request), Unreadable):
            raise HttpError(400, f"The body cannot be read: {turn.reason}. Send the model's turn as JSON.")
        try:
            calls = toolset.calls(turn)
        except BadTurn as bad:
            raise HttpError(400, str(bad)) from None
        with self._in_flight(len(calls)):
            messages = await self._functions.answer(toolset, calls, caller, media=media)
        return await self._reply(request, messages)

    async def _call(self, request: web.Request) -> web.StreamResponse:
        caller, name = await self._access.agent(request), request.match_info["name"]
        arguments = await self._read(request)
        if arguments is None or isinstance(arguments, Unreadable):
            why = f"The arguments cannot be read: {arguments.reason}." if arguments else "The arguments are null."
            arguments = Refusal(Status.INVALID, f"{why} Send one JSON object, or `{{}}` for none.")
        with self._in_flight(1):
            answer = await self._proxy.call(name, arguments, caller)
        unknown = answer.status is Status.INVALID and name not in self._proxy.runtime.catalog.routes
        return await self._answer(request, answer, HTTPStatus.NOT_FOUND if unknown else http_status(answer))

    async def _resume(self, request: web.Request) -> web.StreamResponse:
        caller = await self._access.agent(request)
        arguments = await self._read(request) if request.can_read_body else None
        if isinstance(arguments, Unreadable):
            raise HttpError(400, f"The body cannot be read: {arguments.reason}. Send the call's arguments as JSON.")
        with self._in_flight(1):
            await self._proxy.started()
            answer = await resume(self._proxy, request.match_info["id"], arguments, caller)
        return await self._answer(request, answer, http_status(answer))

    async def _answer(self, request: web.Request, answer: Answer, status: HTTPStatus) -> web.StreamResponse:
        headers = {STATUS_HEADER: answer.status.value} | ({PLAN_HEADER: answer.plan_id} if answer.plan_id else {})
        return await self._reply(request, answer.result, status, headers)

    async def _plan(self, request: web.Request) -> web.StreamResponse:
        caller, runtime = await self._access.agent(request), self._proxy.runtime
        try:
            record = await runtime.ledger.plans.get(request.match_info["id"][:100])
            steps = await runtime.ledger.steps(record.id) if record else []
        except LedgerError as error:
            raise HttpError(503, f"{ledger_failure(error)} Try again shortly.") from None
        if record is None or record.caller != caller.id or not runtime.holds(record.backend_ids):
            raise HttpError(404, "You have no plan with this id.")
        plan = {"id": record.id, "state": record.state_at(runtime.ledger.clock()).value, **whole(record, steps)}
        plan |= {"reason": record.reason} if record.reason else {}
        return await self._reply(request, plan | ({"answer": record.answer["result"]} if record.answer else {}))

    async def _describe(self, request: web.Request) -> web.StreamResponse:
        caller = await self._access.agent(request)
        with self._in_flight(1):
            tools = await self._proxy.tools_for(caller)
        policy, url = self._proxy.file.policy, self._access.base_url(request)
        return await self._reply(request, describe(for_model(tools), url, needs_credential=policy.auth.covers_agents))

    async def _toolset(self, request: web.Request, caller: Caller) -> Toolset:
        return await self._functions.toolset(_choice(request, "format", list(FORMATS)), caller)

    @contextlib.contextmanager
    def _in_flight(self, calls: int) -> Iterator[None]:
        if calls > (limit := self._limits.calls_in_flight):
            raise HttpError(413, f"A turn may have {limit:,} calls (limits.callsInFlight), and this has {calls:,}.")
        self._backpressure.admit()
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self._proxy.mcp.in_flight(calls))
            except RpcError as busy:
                raise HttpError(503, str(busy)) from None
            yield

    async def _read(self, request: web.Request) -> Any:
        return parse((await read_body(request, self._limits.message_bytes)).removeprefix(codecs.BOM_UTF8))

    async def _reply(
        self, request: web.Request, body: Any, status: int = HTTPStatus.OK, headers: Json | None = None
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=status, headers={"Content-Type": "application/json", **(headers or {})})
        return await self._backpressure.reply(request, response, encode(body))


def _choice(request: web.Request, name: str, choices: list[str], default: str = "") -> str:
    if (given := request.query.get(name, default)) not in choices:
        raise HttpError(
            400, f"Pass `{name}` in the query, as one of: {', '.join(choices)}.{did_you_mean(given, choices)}"
        )
    return given
