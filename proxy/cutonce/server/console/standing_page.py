"""The page for freezes, runs under way, grants and budgets."""

from aiohttp import web

from cutonce.server.console.render import render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import ApproverService

routes = Routes()

_MOST_REFUSALS = 1000
_CHANGES = ("freeze", "unfreeze", "freezes/{id}/lift", "grants/{id}/revoke", "budgets/{id}/reset")


@routes.get("/standing")
async def standing(request: web.Request, service: ApproverService) -> web.Response:
    events, grants = service.ledger.events, await service.standing.grants()
    refusals = await events.since("refused", service.ledger.clock() - 86400, _MOST_REFUSALS)
    return await render_for(
        request,
        service,
        "standing",
        freezes=[(each, service.standing.may_lift(each)) for each in await service.standing.freezes()],
        callers=(await service.callers_and_tools())[0],
        backends=await service.standing.backend_names(),
        titles=await service.standing.backend_titles(),
        running=[each for each in await service.ledger.plans.running() if service.sees(each.backend_ids)],
        grants=grants,
        uses=await events.since("preapproved", min(each.created_at for each in grants)) if grants else [],
        refusals=[each for each in refusals if service.sees((each.details or {})["backends"])],
        more_refusals=len(refusals) == _MOST_REFUSALS,
        accounts=await service.standing.accounts(),
    )


@routes.post(*(f"/standing/{path}" for path in _CHANGES))
async def change(request: web.Request, service: ApproverService) -> web.Response:
    standing, form = service.standing, await read_form(request)
    match request.url.name:
        case "freeze":
            await standing.freeze(form.get("caller"), form.get("backend"), form.get("reason"))
        case "unfreeze":
            await standing.unfreeze()
        case "lift":
            await standing.unfreeze(id=request.match_info["id"])
        case "revoke":
            await standing.revoke(request.match_info["id"])
        case "reset":
            await standing.reset(request.match_info["id"])
    return redirect(request, "standing")
