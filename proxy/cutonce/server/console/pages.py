"""The console in a browser."""

from typing import Any

from aiohttp import web

from cutonce.approvals import display
from cutonce.approvals.undo import out_of_reach
from cutonce.engine.undo_plan import backends_used
from cutonce.ledger.records import STANDING, State
from cutonce.server.console import api
from cutonce.server.console.render import render
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import PAGE, ApproverService, PollState

routes = Routes()
routes.get("/plans/{id}/json")(api.plan)


@routes.get("")
@routes.get("/")
async def waiting(request: web.Request, service: ApproverService) -> web.Response:
    pulse = await service.poll()
    return await _page(request, service, "waiting", pulse, live=True, plans=await service.waiting(2 * PAGE))


@routes.get("/history")
async def history(request: web.Request, service: ApproverService) -> web.Response:
    decided = request.query.get("decided") == "true"
    plans = await service.history(request.query.get("before"), decided=decided)
    return await _page(
        request, service, "history", await service.poll(), plans=plans, decided=decided, more=len(plans) == PAGE
    )


@routes.get("/pulse")
async def pulse(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response((await service.poll(request.query.get("plan", "")))._asdict())


@routes.get("/plans/{id}")
async def plan(request: web.Request, service: ApproverService) -> web.Response:
    # The poll state is read first, so that a change between the two reads is noticed and not lost.
    pulse = await service.poll(request.match_info["id"])
    record = await service.plan(request.match_info["id"])
    steps = await service.ledger.steps(record.id)
    done = [step for step in steps if step.state in STANDING]
    shown = [display.step_as_json(record, step) for step in steps]
    undone_by = await service.ledger.plans.undoing(record.id)
    stopped = record.state not in (State.RUNNING, State.APPLIED)
    return await _page(
        request,
        service,
        "plan",
        pulse,
        live=True,
        plan=record,
        steps=shown + (record.progress(steps)[len(steps) :] if steps and stopped else []),
        undone_by=undone_by,
        partly_undone=display.is_partly_undone(record, steps, undone_by),
        has_undo=any(step.undo for step in done),
        undoable=any(step.undo for step in done) and all(step.undo or step.leaves for step in done),
        out_of_reach=None if service.reaches(backends_used(record, steps)) else str(out_of_reach(record)),
    )


@routes.post("/plans/{id}/approve")
async def approve(request: web.Request, service: ApproverService) -> web.Response:
    await service.approve(record := await service.plan(request.match_info["id"]))
    return redirect(request, f"plans/{record.id}")


@routes.post("/plans/{id}/reject")
async def reject(request: web.Request, service: ApproverService) -> web.Response:
    await service.reject(
        record := await service.plan(request.match_info["id"]), (await read_form(request)).get("reason")
    )
    return redirect(request, f"plans/{record.id}")


@routes.post("/plans/{id}/resolve")
async def resolve(request: web.Request, service: ApproverService) -> web.Response:
    await service.resolve(
        record := await service.plan(request.match_info["id"]), (await read_form(request)).get("note")
    )
    return redirect(request, f"plans/{record.id}")


@routes.get("/plans/{id}/undo")
async def preview_undo(request: web.Request, service: ApproverService) -> web.Response:
    record = await service.plan(request.match_info["id"])
    return await _page(
        request, service, "undo", await service.poll(), plan=record, undo=await service.preview_undo(record)
    )


@routes.post("/plans/{id}/undo")
async def undo(request: web.Request, service: ApproverService) -> web.Response:
    run = await service.undo(
        await service.plan(request.match_info["id"]), (await read_form(request)).get("fingerprint")
    )
    return redirect(request, f"plans/{run.id}")


async def _page(
    request: web.Request, service: ApproverService, name: str, pulse: PollState, **values: Any
) -> web.Response:
    return await render(request, name, approver=service.approver, now=service.ledger.clock(), pulse=pulse, **values)
