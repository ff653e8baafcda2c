"""What the pages and the API share: routes that cannot be reached without an approver, and bounded bodies."""

from collections.abc import Awaitable, Callable
from functools import partialmethod
from urllib.parse import parse_qsl

from aiohttp import web

from cutonce.server.auth import HttpError
from cutonce.server.console.service import ApproverService
from cutonce_adapters.bodies import undecodable

View = Callable[[web.Request, ApproverService], Awaitable[web.Response]]

_LONGEST_BODY = 64 << 10


class Routes(list[tuple[str, str, View]]):
    """Methods, paths and views. A view needs a service, and only an approver is given one."""

    def _adding(self, method: str, *paths: str) -> Callable[[View], View]:
        def add(view: View) -> View:
            self.extend((method, path, view) for path in paths)
            return view

        return add

    get, post = partialmethod(_adding, "GET"), partialmethod(_adding, "POST")


async def read_body(request: web.Request) -> bytes:
    try:
        if (request.content_length or 0) <= _LONGEST_BODY and len(body := await request.read()) <= _LONGEST_BODY:
            return body
    except web.RequestPayloadError:
        raise undecodable(request) from None
    raise HttpError(413, f"The request is longer than {_LONGEST_BODY >> 10} KiB.")


async def read_form(request: web.Request) -> dict[str, str]:
    # Cookies treat another port as the same site. This header says whether the origin is the same too.
    if request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise HttpError(403, "This form came from another site. Nothing changed.")
    return dict(parse_qsl((await read_body(request)).decode(errors="replace")))


def root(request: web.Request) -> str:
    """The console's address from here. It is relative, so a reverse proxy may put the console under any path."""
    return "../" * (request.rel_url.raw_path.count("/") - 1) + "console/"


def redirect(request: web.Request, page: str) -> web.Response:
    return web.Response(status=303, headers={"Location": root(request) + page})
