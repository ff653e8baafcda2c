"""The pages that show many plans: what waits, several to decide together, and history."""

from aiohttp import web

from cutonce.errors import NotPossible
from cutonce.ledger.records import LedgerError, State
from cutonce.ledger.search import STATES
from cutonce.server.auth import HttpError
from cutonce.server.console.inputs import query_string, read_filter
from cutonce.server.console.render import render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import PAGE, ApproverService

routes = Routes()

_MOST_WAITING = 100
"""On one page, and so also in one decision."""
_VERBS = {"approved": "approve", "rejected": "reject"}


@routes.get("")
@routes.get("/")
async def waiting(request: web.Request, service: ApproverService) -> web.Response:
    """An open page names each `plan` that it lists, to learn what became of those that no longer wait."""
    wanted = read_filter(request, service.ledger.clock())
    still = {each.id for each in await service.ledger.plans.summaries() if each.waits}
    gone = await service.plans(each for each in _named(request.query.getall("plan", [])) if each not in still)
    found = await service.waiting(_MOST_WAITING + 1, wanted, request.query.get("after"))
    callers, tools = await service.waiting_callers_and_tools()
    return await render_for(
        request,
        service,
        "waiting",
        plans=(plans := found[:_MOST_WAITING]),
        runs=await service.runs_undone_by(plans),
        more=query_string(request, after=plans[-1].id) if found[_MOST_WAITING:] else None,
        views={each.id: await service.listed(each) for each in plans},
        gone=[await service.listed(each) for each in gone],
        is_first="after" not in request.query,
        callers=callers,
        tools=tools,
        decided={word: int(n) for word in (*_VERBS, "short") if (n := request.query.get(word, "")[:3]).isdecimal()},
    )


@routes.get("/pulse")
async def pulse(request: web.Request, service: ApproverService) -> web.Response:
    return web.json_response((await service.poll())._asdict())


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
    others = {each.id for each in plans} - {record.id for record, _ in refused}
    decided = {decision: len(others), "short": sum(each.state is State.PENDING for each in await service.plans(others))}
    if not refused:
        return redirect(request, query_string(request, **decided))
    return await render_for(request, service, "refused", 409, refused=refused, decision=decision, decided=decided)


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


def _named(ids: list[str]) -> list[str]:
    if len(ids) > _MOST_WAITING:
        raise HttpError(400, f"Choose at most {_MOST_WAITING} plans at a time.")
    return ids
