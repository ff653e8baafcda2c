"""The console as JSON. It takes no cookie, so no other site can make a browser call it.

Answers are ASCII, so unseen characters show as escapes wherever a person reads them.
"""

import asyncio

from aiohttp import web

from cutonce.approvals import display
from cutonce.approvals.plan_view import PlanView
from cutonce.errors import did_you_mean
from cutonce.ledger.records import PlanRecord, State
from cutonce.server.auth import HttpError
from cutonce.server.console.inputs import read_filter
from cutonce.server.console.routes import Routes, read_body
from cutonce.server.console.service import DECISIONS, PAGE, ApproverService
from cutonce.values.scrubbing import scrubbed_quote
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode

routes = Routes()

_MOST_WAITING = 1000


@routes.get("/api/plans")
async def waiting(request: web.Request, service: ApproverService) -> web.Response:
    wanted = read_filter(request, service.ledger.clock())
    plans = await service.waiting(_MOST_WAITING, wanted, request.query.get("after"), runs_first=False)
    return await _listed(service, plans)


@routes.get("/api/history")
async def history(request: web.Request, service: ApproverService) -> web.Response:
    wanted = read_filter(request, service.ledger.clock())
    return await _listed(service, await service.history(PAGE, wanted, request.query.get("before")))


@routes.get("/api/plans/{id}")
async def plan(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response(await _whole(service, await service.plan(request.match_info["id"])))


@routes.post(*(f"/api/plans/{{id}}/{verb}" for verb in DECISIONS))
async def decide(request: web.Request, service: ApproverService) -> web.Response:
    verb = request.url.name
    fields = await _fields(request, *DECISIONS[verb])
    await service.decide(verb, await service.plan(request.match_info["id"]), fields)
    return await plan(request, service)


@routes.get("/api/plans/{id}/undo")
async def preview_undo(request: web.Request, service: ApproverService) -> web.Response:
    preview = await service.preview_undo(await service.plan(request.match_info["id"]))
    return web.json_response(display.given(preview._asdict()))


@routes.post("/api/plans/{id}/undo")
async def undo(request: web.Request, service: ApproverService) -> web.Response:
    fingerprint = (await _fields(request, "fingerprint")).get("fingerprint")
    run = await service.undo(await service.plan(request.match_info["id"]), fingerprint)
    if run.state is State.APPLIED:
        return web.json_response(await _whole(service, run))
    error = f"The undo ended as {run.state}: {scrubbed_quote(run.reason, run.calls)}"
    return web.json_response({"error": error, **await _whole(service, run)}, status=409)


@routes.get("/api/grants")
async def grants(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response([display.grant_as_json(each) for each in await service.standing.grants()])


@routes.post("/api/grants/{id}/revoke")
async def revoke(request: web.Request, service: ApproverService) -> web.Response:
    await _fields(request)
    await service.standing.revoke(request.match_info["id"])
    return await grants(request, service)


@routes.get("/api/budgets")
async def budgets(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response([each.as_json() for each in await service.standing.accounts()])


@routes.post("/api/budgets/{id}/reset")
async def reset(request: web.Request, service: ApproverService) -> web.Response:
    await _fields(request)
    await service.standing.reset(request.match_info["id"])
    return await budgets(request, service)


@routes.get("/api/freezes")
async def freezes(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response([display.freeze_as_json(each) for each in await service.standing.freezes()])


@routes.post("/api/freeze")
async def freeze(request: web.Request, service: ApproverService) -> web.Response:
    await service.standing.freeze(**await _fields(request, "caller", "backend", "reason"))
    return await freezes(request, service)


@routes.post("/api/unfreeze")
async def unfreeze(request: web.Request, service: ApproverService) -> web.Response:
    await service.standing.unfreeze(**await _fields(request, "caller", "backend", "id"))
    return await freezes(request, service)


async def _listed(service: ApproverService, records: list[PlanRecord]) -> web.Response:
    views = [await service.listed(each) for each in records]
    return web.json_response(await asyncio.to_thread(lambda: [each.as_json() for each in views]))


async def _whole(service: ApproverService, record: PlanRecord) -> Json:
    view = await PlanView.read(service.ledger, record)
    return display.given(await asyncio.to_thread(view.as_json) | {"successor": await service.successor(record.id)})


async def _fields(request: web.Request, *known: str) -> Json:
    """A misspelt field is refused, as a decision cannot be made again to put it right."""
    try:
        fields = decode(await read_body(request) or b"{}")
    except ValueError as error:
        raise HttpError(400, f"The body is not JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise HttpError(400, "The body must be a JSON object.")
    if unknown := sorted(fields.keys() - set(known)):
        raise HttpError(400, f"This action takes no `{unknown[0]}`.{did_you_mean(unknown[0], known)}")
    return fields
