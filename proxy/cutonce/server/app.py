"""The routes, and the socket that they are served on."""

import contextlib
import logging
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client.aiohttp import make_aiohttp_handler

from cutonce.errors import NotPossible
from cutonce.policy.settings import parse_listen
from cutonce.proxy.proxy import Proxy
from cutonce.server import origins
from cutonce.server.auth import METADATA, Access, HttpError
from cutonce.server.console.app import Console
from cutonce.server.v1 import V1
from cutonce_adapters.mcp.server.streamable import StreamableFront

log = logging.getLogger(__name__)

_PROBES = ("/healthz", "/readyz")


def build(proxy: Proxy, *, only_metrics: bool = False) -> web.Application:
    limits = proxy.file.policy.limits
    front = StreamableFront(proxy.mcp, limits.message_bytes, limits.sessions)
    access = Access(lambda: proxy.file.policy, proxy.count_failed_sign_in)
    exposition = make_aiohttp_handler(proxy.metrics.registry)

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        reason = origins.refusal(proxy.file.policy.server, request.host, request.headers.get("Origin"))
        if reason and request.path not in _PROBES:
            return web.json_response({"error": reason}, status=403)
        try:
            with proxy.traces.continuing(request.headers):
                return await handler(request)
        except HttpError as refused:
            response = access.refusal(request, refused)
            if request.content.exception():
                response.force_close()  # Nothing more can be parsed on this connection.
            return response

    async def mcp(request: web.Request) -> web.StreamResponse:
        return await front.handle(request, await access.agent(request))

    async def metrics(request: web.Request) -> web.StreamResponse:
        await proxy.measure()
        return await exposition(request)

    async def health(request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def ready(request: web.Request) -> web.Response:
        """A backend that is down does not count: it is down for every replica, and the others still serve."""
        ledger_up = await proxy.measure()
        status = "closing" if proxy.closing.is_set() else "starting" if proxy.starting else "ready"
        status = status if ledger_up else "ledger_down"
        backends = {name: "down" if handle.backend.problem else "up" for name, handle in proxy.runtime.handles.items()}
        return web.json_response({"status": status, "backends": backends}, status=200 if status == "ready" else 503)

    async def end_streams(app: web.Application) -> None:
        front.close()

    app = web.Application(middlewares=[admit], client_max_size=limits.message_bytes + 1)
    app.router.add_get("/metrics", metrics)
    if only_metrics:
        return app
    app.on_shutdown.append(end_streams)
    app.add_routes(
        [
            web.route("*", "/mcp", mcp),
            web.route("*", "/mcp/", mcp),
            *V1(proxy, access, front.backpressure).routes(),
            web.get(METADATA, access.metadata),
            web.get(f"{METADATA}/mcp", access.metadata),
            web.get("/healthz", health),
            web.get("/readyz", ready),
        ]
    )
    Console(proxy.ledger, lambda: proxy.file.policy, access, proxy).mount(app)
    return app


@contextlib.asynccontextmanager
async def listening(proxy: Proxy, address: str, *, only_metrics: bool = False) -> AsyncIterator[str]:
    """Serves the proxy, and yields its URL."""
    async with hosting(build(proxy, only_metrics=only_metrics), address) as url:
        log.info("listening on %s/%s", url, "metrics" if only_metrics else "mcp")
        if not only_metrics:
            log.info("the console is at %s/console, and the ledger is %s", url, proxy.ledger.database.name)
        yield url


@contextlib.asynccontextmanager
async def hosting(app: web.Application, address: str) -> AsyncIterator[str]:
    host, port = parse_listen(address)
    runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, backlog=1024).start()
        except OSError as error:
            raise NotPossible(f"Cannot listen on {address}: {error.strerror}. Choose another address.") from None
        yield f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
