"""The console by itself, for a laptop whose proxies speak only stdio. It serves no tools."""

import contextlib

from aiohttp import web
from aiohttp.typedefs import Handler

from cutonce.ledger.ledger import Ledger
from cutonce.policy.model import Policy
from cutonce.proxy.executor import Executor
from cutonce.server import origins
from cutonce.server.app import hosting
from cutonce.server.auth import Access
from cutonce.server.console.app import Console

_NO_POLICY = Policy.model_validate({"version": 1})


def hosted(ledger: Ledger, executor: Executor | None, address: str) -> contextlib.AbstractAsyncContextManager[str]:
    """Serves until the block ends, and gives its URL."""

    def policy() -> Policy:
        return executor.file.policy if executor else _NO_POLICY

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if reason := origins.refusal(policy().server, request.host, request.headers.get("Origin")):
            return web.json_response({"error": reason}, status=403)
        try:
            return await handler(request)
        finally:
            await ledger.audit.flush()  # No daemon runs here to do it.

    async def home(request: web.Request) -> web.Response:
        raise web.HTTPSeeOther("console/")

    app = web.Application(middlewares=[admit])
    app.router.add_get("/", home)
    Console(ledger, policy, Access(policy, ledger.audit.add_failed_sign_in), executor).mount(app)
    return hosting(app, address)
