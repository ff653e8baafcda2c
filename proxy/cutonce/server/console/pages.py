"""A plan's page, and the forms on it."""

import contextlib
from collections.abc import Awaitable, Callable

from aiohttp import web

from cutonce.approvals import actions, display
from cutonce.approvals.undo import out_of_reach
from cutonce.errors import NotPossible
from cutonce.ledger.records import STANDING, LedgerError, PlanRecord, State
from cutonce.server.console import api
from cutonce.server.console.filters import query_string, read_filter
from cutonce.server.console.render import render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import ApproverService

routes = Routes()
routes.get("/plans/{id}/json")(api.plan)

_GRANT_LENGTHS = (900, 3600, 4 * 3600)


@routes.get("/plans/{id}")
async def plan(request: web.Request, service: ApproverService) -> web.Response:
    record = await service.plan(request.match_info["id"])
    if record.id != request.match_info["id"]:
        return redirect(request, f"plans/{record.id}{query_string(request)}")
    return await _plan_page(request, service, record.id)


@routes.post("/plans/{id}/approve")
async def approve(request: web.Request, service: ApproverService) -> web.Response:
    form = await read_form(request)
    times = int(form["times"]) if form.get("times", "").isdecimal() and len(form["times"]) < 11 else form.get("times")
    grant = (form.get("for"), times) if "grant" in form else ()
    return await _decide(request, service, lambda record: service.approve(record, *grant))


@routes.post("/plans/{id}/reject")
async def reject(request: web.Request, service: ApproverService) -> web.Response:
    form = await read_form(request)
    seen = form.get("state", State.PENDING)
    return await _decide(request, service, lambda record: service.reject(record, form.get("reason"), seen))


@routes.post("/plans/{id}/resolve")
async def resolve(request: web.Request, service: ApproverService) -> web.Response:
    form = await read_form(request)
    return await _decide(request, service, lambda record: service.resolve(record, form.get("note")))


@routes.post("/plans/{id}/abort")
async def abort(request: web.Request, service: ApproverService) -> web.Response:
    form = await read_form(request)
    return await _decide(request, service, lambda record: service.abort(record, form.get("reason")))


@routes.get("/plans/{id}/undo")
async def preview_undo(request: web.Request, service: ApproverService) -> web.Response:
    record = await service.plan(request.match_info["id"])
    return await render_for(
        request, service, "undo", await service.poll(), plan=record, undo=await service.preview_undo(record)
    )


@routes.post("/plans/{id}/undo")
async def undo(request: web.Request, service: ApproverService) -> web.Response:
    run = await service.undo(
        await service.plan(request.match_info["id"]), (await read_form(request)).get("fingerprint")
    )
    return redirect(request, f"plans/{run.id}")


async def _decide(
    request: web.Request, service: ApproverService, act: Callable[[PlanRecord], Awaitable[None]]
) -> web.Response:
    """Whoever comes too late is shown the plan as it now is, with who decided, and keeps what they typed."""
    record = await service.plan(request.match_info["id"])
    try:
        await act(record)
    except LedgerError:
        raise
    except NotPossible as refused:
        form, status = await read_form(request), 403 if isinstance(refused, actions.NotAllowed) else 409
        typed = form.get("reason") or form.get("note") or ""
        return await _plan_page(request, service, record.id, status, str(refused), typed)
    return redirect(request, f"plans/{record.id}{query_string(request)}")


async def _plan_page(
    request: web.Request, service: ApproverService, plan_id: str, status: int = 200, problem: str = "", typed: str = ""
) -> web.Response:
    # The poll state is read first, so that a change between the two reads is noticed and not lost.
    pulse = await service.poll(plan_id)
    record = await service.plan(plan_id)
    steps, decisions = await service.ledger.steps(plan_id), await service.ledger.events.decisions(plan_id)
    done = [step for step in steps if step.state in STANDING]
    shown = [display.step_as_json(record, step) for step in steps]
    undone_by = await service.undo_of(record)
    stopped = record.state not in (State.RUNNING, State.APPLIED)
    return await render_for(
        request,
        service,
        "plan",
        pulse,
        status,
        live=not problem,
        problem=problem,
        typed=typed,
        plan=record,
        steps=shown + (record.progress(steps)[len(steps) :] if steps and stopped else []),
        decisions=decisions,
        missing=actions.approvals_missing(record, decisions),
        obstacle=await service.obstacle(record),
        grant_lengths=_grant_lengths(record),
        frozen=any(each.stops(record.caller, record.backend_ids) for each in await service.standing.freezes()),
        successor=await service.successor(plan_id),
        following=await service.next_after(record, read_filter(request, service.ledger.clock())),
        run=await service.run_undone_by(record),
        undone_by=undone_by,
        partly_undone=display.is_partly_undone(record, steps, undone_by),
        has_undo=any(step.undo for step in done),
        undoable=any(step.undo for step in done) and all(step.undo or step.leaves for step in done),
        out_of_reach=None if record.rewind or service.can_undo(record, steps) else str(out_of_reach(record)),
    )


def _grant_lengths(record: PlanRecord) -> list[int]:
    """In seconds. Empty if no grant can cover the plan."""
    with contextlib.suppress(NotPossible):
        if longest := int((record.terms or {}).get("maxGrant", 0)):
            actions.check_grantable(record, longest)
            return [*(each for each in _GRANT_LENGTHS if each < longest), longest]
    return []
