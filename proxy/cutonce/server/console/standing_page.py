"""The page for freezes, runs under way, grants and budgets."""

from aiohttp import web

from cutonce.server.console.render import render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import ApproverService
from cutonce.server.console.standing import id_of

routes = Routes()


@routes.get("/standing")
async def standing(request: web.Request, service: ApproverService) -> web.Response:
    return await render_for(
        request,
        service,
        "standing",
        freezes=[(each, service.standing.may_lift(each) and id_of(each)) for each in await service.standing.freezes()],
        callers=(await service.callers_and_tools())[0],
        backends=await service.standing.backend_names(),
        titles=await service.standing.backend_titles(),
        running=[each for each in await service.ledger.plans.running() if service.sees(each.backend_ids)],
        grants=await service.standing.grants(),
        accounts=await service.standing.accounts(),
    )


@routes.post("/standing/freeze")
async def freeze(request: web.Request, service: ApproverService) -> web.Response:
    form = await read_form(request)
    await service.standing.freeze(form.get("caller"), form.get("backend"), form.get("reason"))
    return redirect(request, "standing")


@routes.post("/standing/unfreeze")
async def unfreeze(request: web.Request, service: ApproverService) -> web.Response:
    await service.standing.unfreeze()
    return redirect(request, "standing")


@routes.post("/standing/freezes/{id}/lift")
async def lift(request: web.Request, service: ApproverService) -> web.Response:
    await service.standing.lift(request.match_info["id"])
    return redirect(request, "standing")


@routes.post("/standing/grants/{id}/revoke")
async def revoke(request: web.Request, service: ApproverService) -> web.Response:
    await service.standing.revoke(request.match_info["id"])
    return redirect(request, "standing")


@routes.post("/standing/budgets/{id}/reset")
async def reset(request: web.Request, service: ApproverService) -> web.Response:
    await service.standing.reset(request.match_info["id"])
    return redirect(request, "standing")
