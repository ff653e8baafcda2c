"""Reads the body of a request that we serve, within bounds on its size and on the time that it takes."""

import asyncio

from aiohttp import web

from cutonce_adapters.wire import too_large

_UPLOAD_TIME = 120.0


class HttpError(Exception):
    """Refuses a request that we serve."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


async def read_body(request: web.Request, limit: int) -> bytes:
    # A browser sends JSON to another origin only after asking, so this also stops forged requests.
    if not request.headers.get("Content-Type", "").lower().startswith("application/json"):
        raise HttpError(415, "Send the message with Content-Type: application/json.")
    try:
        if (request.content_length or 0) <= limit:
            # A timer costs more than the rest of this function, and a small body has usually arrived already.
            body = request.content.read_nowait() if request.content.is_eof() else await _upload(request, limit)
            if len(body) <= limit:
                return body
    except web.RequestPayloadError:
        raise undecodable(request) from None
    except TimeoutError:
        raise HttpError(408, f"The body did not arrive within {_UPLOAD_TIME:g} s.") from None
    raise HttpError(413, f"Refused: {too_large(limit)}.")


def undecodable(request: web.Request) -> HttpError:
    request.content.feed_eof()  # Or aiohttp reads on after the reply, and logs the same error as a crash.
    return HttpError(400, "The body does not match its Content-Encoding or Transfer-Encoding.")


async def _upload(request: web.Request, limit: int) -> bytes:
    """Not `request.read()`, whose copy would stay in memory for as long as the connection idles."""
    parts, size = [], 0
    async with asyncio.timeout(_UPLOAD_TIME):
        while size <= limit and (part := await request.content.readany()):
            parts.append(part)
            size += len(part)
    return b"".join(parts)
