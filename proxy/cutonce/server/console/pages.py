"""A plan's page, and the forms on it."""

from aiohttp import web

from cutonce.approvals import actions, approvers
from cutonce.approvals.plan_view import PlanView
from cutonce.approvals.undo import out_of_reach
from cutonce.errors import NotPossible
from cutonce.ledger.records import STANDING, LedgerError, PlanRecord, State
from cutonce.server.console import api
from cutonce.server.console.inputs import query_string, read_filter
from cutonce.server.console.render import render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import DECISIONS, ApproverService
from cutonce_adapters.base import Json

routes = Routes()
routes.get("/plans/{id}/json")(api.plan)

_GRANT_LENGTHS = (900, 3600, 4 * 3600)


@routes.get("/plans/{id}")
async def plan(request: web.Request, service: ApproverService) -> web.Response:
    record = await service.plan(request.match_info["id"])
    if record.id != request.match_info["id"]:
        return redirect(request, f"plans/{record.id}{query_string(request)}")
    return await _plan_page(request, service, record.id)


@routes.post(*(f"/plans/{{id}}/{verb}" for verb in DECISIONS))
async def decide(request: web.Request, service: ApproverService) -> web.Response:
    """Whoever comes too late is shown the plan as it now is, with who decided, and keeps what they typed."""
    form, record = await read_form(request), await service.plan(request.match_info["id"])
    try:
        await service.decide(request.url.name, record, _as_fields(form))
    except LedgerError:
        raise
    except NotPossible as refused:
        status = 403 if isinstance(refused, actions.NotAllowed) else 409
        typed = form.get("reason") or form.get("note") or ""
        return await _plan_page(request, service, record.id, status, str(refused), typed)
    return redirect(request, f"plans/{record.id}{query_string(request)}")


@routes.get("/plans/{id}/undo")
async def preview_undo(request: web.Request, service: ApproverService) -> web.Response:
    record, skips = await service.plan(request.match_info["id"]), "skip" in request.query
    preview = await service.preview_undo(record, skip=skips, refuses=False)
    return await render_for(request, service, "undo", plan=record, undo=preview, skips=skips)


@routes.post("/plans/{id}/undo")
async def undo(request: web.Request, service: ApproverService) -> web.Response:
    record, form = await service.plan(request.match_info["id"]), await read_form(request)
    run = await service.undo(record, form.get("fingerprint"), skip="skip" in request.query)
    return redirect(request, f"plans/{run.id}")


def _as_fields(form: dict[str, str]) -> Json:
    """A browser sends a grant's fields whichever button was pressed, and a number as text."""
    fields: Json = {"state": State.PENDING} | form
    if "grant" not in form:
        return fields | {"for": None, "times": None}
    return (
        fields | {"times": int(times)} if (times := form.get("times", "")).isdecimal() and len(times) < 11 else fields
    )


async def _plan_page(
    request: web.Request, service: ApproverService, plan_id: str, status: int = 200, problem: str = "", typed: str = ""
) -> web.Response:
    record = await service.plan(plan_id)
    view = await PlanView.read(service.ledger, record)
    return await render_for(
        request,
        service,
        "plan",
        status,
        problem=problem,
        typed=typed,
        view=view,
        needed=approvers.needed(record, view.decisions),
        obstacle=await service.obstacle(record),
        grant_lengths=_grant_lengths(record),
        frozen=await service.standing.is_frozen(record),
        successor=await service.successor(plan_id),
        following=await service.next_after(record, read_filter(request, service.ledger.clock())),
        run=await service.run_undone_by(record),
        has_undo=any(step.undo for step in view.steps if step.state in STANDING),
        out_of_reach=None if record.rewind or service.can_undo(record, view.steps) else out_of_reach(record),
    )


def _grant_lengths(record: PlanRecord) -> list[int]:
    """In seconds. Empty if no grant can cover the plan."""
    longest = int(actions.longest_grant(record))
    return [*(each for each in _GRANT_LENGTHS if each < longest), longest] if longest else []
