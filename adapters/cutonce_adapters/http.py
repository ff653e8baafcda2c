"""An HTTP client whose errors say whether the request may have been acted on."""

import contextlib
from collections.abc import Mapping
from typing import Any

import aiohttp
from yarl import URL

from cutonce_adapters.base import TRACE, Credentials, NotSent, TokenRenewed, Unanswered

SAFE_METHODS = ("GET", "HEAD", "QUERY")


def client(headers: Mapping[str, str]) -> aiohttp.ClientSession:
    session = aiohttp.ClientSession(
        headers=headers,
        # Cookies belong to one conversation, which brings its own jar to `send`.
        cookie_jar=aiohttp.DummyCookieJar(),
        # Servers commonly drop an idle connection after 5 s. A write that raced that would have an
        # unknown outcome, so we let go first.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=2),
        timeout=aiohttp.ClientTimeout(total=None, connect=10),
    )
    # When a connection breaks, aiohttp repeats a GET, PUT or DELETE, which may have run. No public switch stops it.
    session._retry_connection = False
    return session


async def send(
    http: aiohttp.ClientSession, method: str, url: Any, jar: aiohttp.CookieJar | None = None, **options: Any
) -> aiohttp.ClientResponse:
    """Makes a request. Redirects are followed only where they keep the origin, the method and the body."""
    headers = {**TRACE.get({}), **options.pop("headers", {})}
    try:
        for _ in range(5):
            cookies = _cookie_header({**http.headers, **headers}, jar, URL(url)) if jar else {}
            reply = await http.request(method, url, allow_redirects=False, headers={**headers, **cookies}, **options)
            if jar is not None and "Set-Cookie" in reply.headers:
                jar.update_cookies(reply.cookies, reply.url)
            moved = reply.status in (307, 308) or (method in ("GET", "HEAD") and 300 < reply.status < 304)
            if not (moved and (url := redirect(reply)) and same_origin(url, reply.url)):
                break
            reply.release()
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        # aiohttp's own texts quote the URL, which can hold a credential.
        cause = _cause(error)
        raise NotSent(f"cannot connect ({cause})") from None
    except (aiohttp.ClientError, ValueError) as error:
        raise dropped(error) from None
    return reply


async def send_as(
    credentials: Credentials, http: aiohttp.ClientSession, method: str, url: Any, *, repeatable: bool, **options: Any
) -> aiohttp.ClientResponse:
    """As `send`. A server may say 401 after it has acted, so only a `repeatable` request gets a second token."""
    headers = {**options.pop("headers", {}), **credentials.headers}
    if (bearer := credentials.bearer) is None:
        return await send(http, method, url, headers=headers, **options)
    token = await bearer.token()
    reply = await send(http, method, url, headers=headers | {"Authorization": f"Bearer {token}"}, **options)
    if reply.status in (401, 403):
        try:
            await bearer.refused(token, reply.status, challenge(reply))
        except BaseException as error:
            reply.release()
            if not (repeatable and isinstance(error, TokenRenewed)):
                raise
            return await send_as(credentials, http, method, url, repeatable=False, headers=headers, **options)
    return reply


def challenge(reply: aiohttp.ClientResponse) -> str:
    return ", ".join(reply.headers.getall("WWW-Authenticate", ())).encode(errors="replace").decode()


def redirect(reply: aiohttp.ClientResponse) -> URL | None:
    if reply.status in (301, 302, 303, 307, 308) and "Location" in reply.headers:
        with contextlib.suppress(ValueError):
            return reply.url.join(URL(reply.headers["Location"]))
    return None


def same_origin(one: URL, other: URL) -> bool:
    return (one.scheme, one.host, one.port) == (other.scheme, other.host, other.port)


def _cookie_header(headers: Mapping[str, str], jar: aiohttp.CookieJar, url: URL) -> dict[str, str]:
    """The configured cookies stay as they were written, and the server cannot replace them."""
    configured = next((value for name, value in headers.items() if name.lower() == "cookie"), "")
    pairs = [each.strip() for each in configured.split(";") if each.strip()]
    taken = {each.partition("=")[0] for each in pairs}
    pairs += [f"{name}={each.coded_value}" for name, each in jar.filter_cookies(url).items() if name not in taken]
    return {"Cookie": "; ".join(pairs)} if pairs else {}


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
