"""From a service's answer to a tool's result."""

import base64
import contextlib
from collections.abc import Callable

import aiohttp

from cutonce_adapters import http
from cutonce_adapters.base import HEADERS, HttpResult, Json, Unanswered
from cutonce_adapters.openapi.media_types import is_json
from cutonce_adapters.wire import whole_characters

_LONGEST_EXCERPT = 2000
_TELLING_HEADERS = ("Location", "ETag", "Last-Modified")
_FOR_THE_AGENT = ("Link", "Retry-After")


async def result_of(reply: aiohttp.ClientResponse, limit: int, scrub: Callable[[str], str]) -> HttpResult:
    """Raises `Unanswered` unless the status says whether the request was acted on."""
    result = await _content(reply, limit, scrub)
    names = {name.lower() for name in reply.headers} - {"set-cookie"}
    headers = {_printable(name): scrub(_printable(", ".join(reply.headers.getall(name)))) for name in sorted(names)}
    if lines := [f"{name}: {headers[name.lower()]}" for name in _FOR_THE_AGENT if name.lower() in headers]:
        result["content"].append(_text("\n".join(lines)) | {"_meta": {HEADERS: True}})
    return HttpResult(result, reply.status, headers)


async def _content(reply: aiohttp.ClientResponse, limit: int, scrub: Callable[[str], str]) -> Json:
    status = f"HTTP {reply.status} {_printable(reply.reason or '')}".strip()
    if 200 <= reply.status < 300:
        body = await http.read(reply, limit)
        # An empty file is a body too.
        if body or (reply.method, reply.status) == ("GET", 200):
            return {"content": [_block(reply, body)]}
        lines = [f"{name}: {_printable(reply.headers[name])}" for name in _TELLING_HEADERS if name in reply.headers]
        return {"content": [_text(scrub("\n".join([status, *lines])))]}
    if _points_elsewhere(reply):
        return {"content": [_text(scrub(f"{status}\nLocation: {_printable(reply.headers['Location'])}"))]}
    if 300 <= reply.status < 400 and "Location" in reply.headers:
        said = f"a redirect to {_printable(reply.headers['Location'])}, which is not followed"
    else:
        try:
            body = await http.read(reply, limit)
            said = _decoded(reply, body) or body.decode(errors="replace")
        except Unanswered as error:
            said = str(error)
    message = scrub(f"{status}: {said}" if said else status)
    # A gateway sends 408 on giving up, and a 302 or 303 often follows a write that worked.
    if (400 <= reply.status < 500 and reply.status != 408) or reply.status in (304, 307, 308):
        return {"content": [_text(message)], "isError": True}
    said = f"it answered {message[:_LONGEST_EXCERPT]}"
    raise Unanswered(said, status=reply.status, retry_after=reply.headers.get("Retry-After"))


def _points_elsewhere(reply: aiohttp.ClientResponse) -> bool:
    """A download is often answered with a signed link to another host, which is then all that was asked for."""
    target = http.redirect(reply) if reply.method in http.SAFE_METHODS else None
    return target is not None and not http.same_origin(target, reply.url)


def _block(reply: aiohttp.ClientResponse, body: bytes) -> Json:
    if (text := _decoded(reply, body)) is not None:
        return _text(text)
    data, media_type = base64.b64encode(body).decode(), _printable(reply.content_type)
    if (kind := media_type.partition("/")[0]) in ("image", "audio"):
        return {"type": kind, "data": data, "mimeType": media_type}
    uri = str(reply.url.with_user(None).with_query(None))
    return {"type": "resource", "resource": {"uri": uri, "mimeType": media_type, "blob": data}}


def _decoded(reply: aiohttp.ClientResponse, body: bytes) -> str | None:
    with contextlib.suppress(ValueError, LookupError):
        if is_json(reply.content_type):
            return whole_characters(body.decode(reply.charset or "utf-8", "replace")).removeprefix("\ufeff")
        # Anything else may be a file, which keeps its bytes. Some charsets can yield half a character.
        return body.decode(reply.charset or "utf-8").encode().decode()
    return None


def _printable(header: str) -> str:
    """aiohttp keeps a header's stray bytes as surrogates, which JSON cannot hold."""
    return header.encode(errors="replace").decode()


def _text(text: str) -> Json:
    return {"type": "text", "text": text}
