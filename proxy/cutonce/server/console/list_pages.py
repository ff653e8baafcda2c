"""The pages that show many plans: what waits, several to decide together, and history."""

from aiohttp import web

from cutonce.approvals import approvers
from cutonce.errors import NotPossible
from cutonce.ledger.records import LedgerError, PlanRecord, State
from cutonce.ledger.search import STATES
from cutonce.server.auth import HttpError
from cutonce.server.console.filters import query_string, read_filter
from cutonce.server.console.render import outcome, render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import PAGE, ApproverService

routes = Routes()

_MOST_WAITING = 100
"""On one page, and so also in one decision."""
_VERBS = {"approved": "approve", "rejected": "reject"}


@routes.get("")
@routes.get("/")
async def waiting(request: web.Request, service: ApproverService) -> web.Response:
    pulse, wanted = await service.poll(), read_filter(request, service.ledger.clock())
    found = await service.waiting(_MOST_WAITING + 1, wanted, request.query.get("after"))
    callers, tools = await service.waiting_callers_and_tools()
    return await render_for(
        request,
        service,
        "waiting",
        pulse=pulse,
        live=True,
        plans=(plans := found[:_MOST_WAITING]),
        runs=await service.runs_undone_by(plans),
        more=query_string(request, after=plans[-1].id) if found[_MOST_WAITING:] else None,
        needed={each.id: await _needed(service, each) for each in plans},
        is_first="after" not in request.query,
        callers=callers,
        tools=tools,
        decided={word: int(n) for word in _VERBS if (n := request.query.get(word, "")[:3]).isdecimal()},
    )


@routes.get("/pulse")
async def pulse(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response((await service.poll(request.query.get("plan", "")))._asdict())


@routes.get("/outcomes")
async def outcomes(request: web.Request, service: ApproverService) -> web.Response:
    """What became of plans that an open page still lists. Those that still wait are left out."""
    still = {each.id for each in await service.ledger.plans.summaries()}
    gone = await service.plans(each for each in _named(request.query.getall("plan", [])) if each not in still)
    return web.json_response({each.id: outcome(each, service.ledger.clock()) for each in gone})


@routes.get("/review")
async def review(request: web.Request, service: ApproverService) -> web.Response:
    """Shows in full the plans that were ticked, as a list shows too little to approve from."""
    plans = await service.plans(_named(request.query.getall("plan", [])))
    if not plans:
        return redirect(request, query_string(request))
    obstacles = {each.id: await service.obstacle(each) for each in plans}
    runs = await service.runs_undone_by(plans)
    return await render_for(request, service, "review", plans=plans, obstacles=obstacles, runs=runs)


@routes.post("/review")
async def decide(request: web.Request, service: ApproverService) -> web.Response:
    """Each plan is decided by itself, so one that a colleague has taken does not hold up the rest."""
    form = await read_form(request)
    plans = await service.plans(_named([name.removeprefix("plan-") for name in form if name.startswith("plan-")]))
    if not plans or (decision := form.get("decision", "")) not in _VERBS:
        raise HttpError(400, "Tick at least one plan, and then approve or reject. Nothing changed.")
    refused = []
    for record in plans:
        try:
            await service.decide(_VERBS[decision], record, {"reason": form.get("reason"), "state": State.PENDING})
        except LedgerError:
            raise
        except NotPossible as error:
            refused.append((record, str(error)))
    if not refused:
        return redirect(request, query_string(request, **{decision: len(plans)}))
    done = len(plans) - len(refused)
    return await render_for(request, service, "refused", 409, refused=refused, decision=decision, done=done)


@routes.get("/history")
async def history(request: web.Request, service: ApproverService) -> web.Response:
    found = await service.history(PAGE + 1, read_filter(request, service.ledger.clock()), request.query.get("before"))
    callers, tools = await service.callers_and_tools()
    return await render_for(
        request,
        service,
        "history",
        plans=(plans := found[:PAGE]),
        views=[await service.listed(each) for each in plans],
        runs=await service.runs_undone_by(plans),
        more=query_string(request, before=plans[-1].id) if found[PAGE:] else None,
        callers=callers,
        tools=tools,
        states=[each for each in STATES if each != State.PENDING],
    )


async def _needed(service: ApproverService, record: PlanRecord) -> str | None:
    """So that nobody opens a request only to find that they have approved it, or cannot."""
    if record.state is not State.PENDING or not approvers.needs_of(record):
        return None
    decisions = await service.ledger.events.decisions(record.id)
    given = f"Approved by {', '.join(str(each.who) for each in decisions)}. " if decisions else ""
    return f"{given}Needs {approvers.needed(record, decisions)}."


def _named(ids: list[str]) -> list[str]:
    if len(ids) > _MOST_WAITING:
        raise HttpError(400, f"Choose at most {_MOST_WAITING} plans at a time.")
    return ids
