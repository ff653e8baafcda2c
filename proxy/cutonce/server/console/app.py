"""The console's web app: who may use it, and the headers on every response."""

import hmac
import logging
import re
from collections.abc import Callable
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from cutonce.approvals.actions import NotAllowed
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import LedgerError
from cutonce.policy.model import Policy
from cutonce.proxy.executor import Executor
from cutonce.server.auth import Access, HttpError, credential
from cutonce.server.console import api, list_pages, pages, session_pages, standing_page
from cutonce.server.console.render import render, render_for
from cutonce.server.console.routes import View, read_form, redirect
from cutonce.server.console.service import ApproverService, UnderWay
from cutonce.server.console.sign_in import COOKIE, Approver, Authenticator
from cutonce.server.origins import is_loopback

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # With `no-referrer`, a form's `Origin` would be `null`.
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_RETURN_TO = re.compile(r"history|standing|sessions|plans/[0-9a-z]+")
ROUTES = [*list_pages.routes, *pages.routes, *session_pages.routes, *standing_page.routes, *api.routes]


class Console:
    def __init__(self, ledger: Ledger, policy: Callable[[], Policy], access: Access, proxy: Executor | None) -> None:
        self._ledger = ledger
        self._policy = policy
        self._access = access
        self._proxy = proxy
        self._sessions = Authenticator(ledger, access)

    def mount(self, parent: web.Application) -> None:
        app = web.Application(middlewares=[self._explain])
        app.on_response_prepare.append(_harden)
        app.add_routes(web.route(method, path, self._seated(view)) for method, path, view in ROUTES)
        app.add_routes(
            [
                web.get("/sign-in", self._follow_link, allow_head=False),
                web.post("/sign-in", self._sign_in),
                web.post("/sign-out", self._seated(self._sign_out)),
                web.static("/static", Path(__file__).with_name("static")),
            ]
        )
        parent.add_subapp("/console", app)

    def _seated(self, view: View) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            service = ApproverService(await self._approver(request), self._ledger, self._proxy)
            try:
                return await view(request, service)
            except UnderWay as busy:
                if _is_api(request):
                    raise
                return await render_for(request, service, "under_way", run=busy.run)

        return handle

    async def _approver(self, request: web.Request) -> Approver:
        if _is_api(request):
            return await self._sessions.from_header(request)
        # A sign-on proxy adds its header to whatever the browser sends, so that needs the form's token too.
        identify = self._sessions.from_header if credential(request) else self._sessions.from_cookie
        approver = await identify(request)
        if request.method == "POST":
            token = (await read_form(request)).get("token", "")
            if not hmac.compare_digest(token.encode(), approver.form_token.encode()):
                raise HttpError(
                    403, "This form is not from your present sign-in. Nothing changed. Load its page again."
                )
        return approver

    async def _follow_link(self, request: web.Request) -> web.Response:
        if secret := await self._sessions.open_with_link(request.query.get("code", "")):
            return self._with_cookie(request, "", secret)
        try:
            await self._sessions.from_cookie(request)  # A second click on a link finds its session open.
        except HttpError:
            if "code" in request.query:
                self._access.count_failure("link")
            spent = "This link has been used, has expired, or is for another ledger."
            raise HttpError(401, spent if "code" in request.query else "") from None
        return redirect(request, "")

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        page = form["next"] if _RETURN_TO.fullmatch(form.get("next", "")) else ""
        if not (secret := form.get("credential", "").strip()):
            return await self._sign_in_page(request, HttpError(401, "Enter an approver's key or token."), page)
        try:
            return self._with_cookie(request, page, await self._sessions.open_with_credential(secret))
        except HttpError as refused:
            return await self._sign_in_page(request, refused, page)

    async def _sign_out(self, request: web.Request, service: ApproverService) -> web.Response:
        await self._sessions.close(request)
        return self._with_cookie(request, "", "")

    def _with_cookie(self, request: web.Request, page: str, secret: str) -> web.Response:
        """An empty secret removes the cookie."""
        public = "" if is_loopback(request.url.host or "") else self._policy().server.url or ""
        # A link is followed with no `Origin`, and a reverse proxy may put a loopback address in `Host`.
        seen_as = request.headers.get("Origin") or request.headers.get("X-Forwarded-Proto") or public
        response = redirect(request, page)
        response.set_cookie(
            COOKIE,
            secret,
            max_age=None if secret else 0,
            path="",  # The browser then takes the console's own, as it sees it.
            secure=seen_as.startswith("https"),
            httponly=True,
            samesite="Lax",  # `Strict` would sign out whoever follows the webhook's link.
        )
        return response

    async def _sign_in_page(self, request: web.Request, refused: HttpError, page: str) -> web.Response:
        takes_keys = bool(self._access.approver_digests)
        return await render(request, "sign_in", refused.status, problem=str(refused), next=page, takes_keys=takes_keys)

    @web.middleware
    async def _explain(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except HttpError as error:
            refused = error
        except LedgerError as error:
            log.error("the console cannot use the ledger: %s", error)
            refused = HttpError(503, "The ledger does not answer. Try again shortly. The proxy's log has the cause.")
        except NotPossible as error:
            refused = HttpError(403 if isinstance(error, NotAllowed) else 409, str(error))
        except web.HTTPClientError as error:
            refused = HttpError(error.status, f"{error.reason}.")
        response = await self._refusal(request, refused)
        if request.content.exception():
            response.force_close()  # Nothing more can be parsed on this connection.
        return response

    async def _refusal(self, request: web.Request, refused: HttpError) -> web.Response:
        if _is_api(request):
            return self._access.refusal(request, refused)
        page = found[0] if (found := _RETURN_TO.search(request.path)) else ""
        if refused.status == 401:
            return await self._sign_in_page(request, refused, page)
        back = "" if refused.status == 404 else page
        return await render(request, "problem", refused.status, problem=str(refused), back=back)


def _is_api(request: web.Request) -> bool:
    return request.path.startswith("/console/api/")


async def _harden(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(_HEADERS)
