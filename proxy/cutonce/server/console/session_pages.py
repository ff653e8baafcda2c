"""Sessions: their list, one's timeline and diff, and its rewind."""

from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import web

from cutonce.approvals.changes import changes, summary
from cutonce.approvals.plan_view import PlanView
from cutonce.approvals.timeline import Period, is_reversal
from cutonce.engine.undoing.writes import Write
from cutonce.ledger.sessions import SessionRecord
from cutonce.server.auth import HttpError
from cutonce.server.console.inputs import query_string
from cutonce.server.console.render import render_for
from cutonce.server.console.routes import Routes, read_form, redirect
from cutonce.server.console.service import PAGE, ApproverService

routes = Routes()

_SESSION = "/sessions/{id:[^/]+}"
_MOST_RUNS = 500
_MOST_SESSIONS = 20 * PAGE
"""That are read for one page."""


@routes.get("/sessions")
async def sessions(request: web.Request, service: ApproverService) -> web.Response:
    """Other policies' sessions may share the ledger, so it reads on until this approver's fill the page."""
    records, seen, wanted = await service.ledger.sessions.latest(), [], request.query.get("q", "").strip()
    reached = int(text) if (text := request.query.get("skip", "")[:9]).isdecimal() else 0
    for record in records[reached : reached + _MOST_SESSIONS]:
        reached += 1
        each = await summary(service.ledger, record)
        words = [record.id, record.caller, record.client or "", record.folder or "", *each.changed, *each.deleted]
        if _sees(service, each.backend_ids) and any(wanted.casefold() in word.casefold() for word in words):
            seen.append(each)
        if len(seen) == PAGE:
            break
    more = query_string(request, skip=reached) if records[reached:] else None
    return await render_for(request, service, "sessions", sessions=seen, more=more, address=_address)


@routes.get(_SESSION)
async def session(request: web.Request, service: ApproverService) -> web.Response:
    period = await _period(request, service)
    [record], runs = period.sessions, await period.runs(service.ledger)
    writes = (await period.work(service.ledger)).with_left
    standing = {write.step.plan_id for write in writes if write.step.undo}
    timeline, later_stands = [], False
    for run, steps in reversed(runs):
        if is_reversal(run, steps) or not all(Write(run, step).changed_nothing for step in steps):
            timeline.append((run, PlanView(run, service.ledger.clock(), steps).status, later_stands))
        later_stands |= run.id in standing
    return await render_for(
        request,
        service,
        "session",
        session=record,
        address=_address,
        timeline=timeline[:_MOST_RUNS],
        older=max(len(timeline) - _MOST_RUNS, 0),
        changes=await changes(writes, record.folder),
        rewindable=bool(standing),
    )


@routes.get(f"{_SESSION}/rewind")
async def preview_rewind(request: web.Request, service: ApproverService) -> web.Response:
    period, skips = await _period(request, service), "skip" in request.query
    preview = await service.preview_undo(period, skip=skips, refuses=False)
    values: dict[str, Any] = {"session": period.sessions[0], "after": period.after, "rewind": preview, "skips": skips}
    return await render_for(request, service, "rewind", address=_address, **values)


@routes.post(f"{_SESSION}/rewind")
async def rewind(request: web.Request, service: ApproverService) -> web.Response:
    period, fingerprint = await _period(request, service), (await read_form(request)).get("fingerprint")
    run = await service.undo(period, fingerprint, skip="skip" in request.query)
    return redirect(request, f"plans/{run.id}")


async def _period(request: web.Request, service: ApproverService) -> Period:
    name, caller = request.match_info["id"], request.query.get("caller")
    for record in await service.ledger.sessions.named(name):
        if record.id == name and caller in (None, record.caller):
            runs = await service.ledger.plans.of_sessions([(record.caller, record.id)])
            after = next((run for run in runs if run.id == request.query.get("to")), None)
            if _sees(service, [run.backend_ids for run in runs]) and (after or "to" not in request.query):
                return Period([record], after=after)
    raise HttpError(404, "There is no such session or run. It may be past retention, or have used other backends.")


def _sees(service: ApproverService, backend_sets: list[dict[str, str]]) -> bool:
    return service.approver.owns_ledger or (bool(backend_sets) and all(map(service.sees, backend_sets)))


def _address(session: SessionRecord, page: str = "", **query: object) -> str:
    """From the console's root."""
    given = {name: value for name, value in query.items() if value}
    return f"sessions/{quote(session.id, safe='')}{page}?{urlencode({'caller': session.caller} | given)}"
