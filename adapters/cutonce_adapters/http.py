"""An HTTP client whose errors say whether the request may have been acted on."""

from collections.abc import Mapping
from typing import Any

import aiohttp

from cutonce_adapters.base import NotSent, Unanswered


def client(headers: Mapping[str, str]) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        headers=headers,
        # Callers share this client, so one's cookies must not ride on another's request.
        cookie_jar=aiohttp.DummyCookieJar(),
        # Servers commonly drop an idle connection after 5 s. A write that raced that would have an
        # unknown outcome, so we let go first.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(total=None, connect=10),
    )
    # When a connection breaks, aiohttp repeats a GET, PUT or DELETE, which may have run. No public switch stops it.
    session._retry_connection = False
    return session


async def send(http: aiohttp.ClientSession, method: str, url: Any, **options: Any) -> aiohttp.ClientResponse:
    """Makes a request. Redirects are followed only where they keep the origin, the method and the body."""
    try:
        for _ in range(5):
            reply = await http.request(method, url, allow_redirects=False, **options)
            moved = reply.status in (307, 308) or (method in ("GET", "HEAD") and 300 < reply.status < 304)
            if not moved or "Location" not in reply.headers:
                break
            url = reply.url.join(type(reply.url)(reply.headers["Location"]))
            if url.origin() != reply.url.origin():
                break
            reply.release()
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        # aiohttp's own texts quote the URL, which can hold a credential.
        cause = _cause(error)
        raise NotSent(f"cannot connect ({cause})") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise dropped(error) from None
    return reply


async def read(reply: aiohttp.ClientResponse, limit: int, setting: str = "(limits.messageBytes)") -> bytes:
    parts, size = [], 0
    try:
        while part := await reply.content.readany():
            parts.append(part)
            size += len(part)
            if size > limit:
                raise Unanswered(f"its answer is over the limit of {limit:,} bytes {setting}")
    except aiohttp.ClientError as error:
        raise dropped(error) from None
    return b"".join(parts)


def _cause(error: OSError) -> str:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return f"its certificate is not trusted: {getattr(error.certificate_error, 'verify_message', 'invalid')}"
    return error.strerror or "no answer in time"


def dropped(error: Exception) -> Unanswered:
    return Unanswered(f"the connection broke ({type(error).__name__})")
