"""Checks `Host` and `Origin`, so that a web page cannot reach a proxy that only its visitor can."""

import contextlib
import functools
import ipaddress
from typing import NamedTuple
from urllib.parse import urlsplit

from cutonce.policy.settings import Server

_DEFAULT_PORTS = {"http": 80, "https": 443}


class _Origin(NamedTuple):
    scheme: str
    name: str
    port: int | None


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def refusal(server: Server, host: str, origin: str | None) -> str | None:
    """Why a request with these headers is refused, if it is."""
    if not _is_own(host) and "*" not in server.allowed_hosts:
        asked = _parse(f"//{host}")
        allowed = (_parse(each) for each in (server.url or "", *(f"//{name}" for name in server.allowed_hosts)))
        if not asked or not any(each and each.name == asked.name for each in allowed):
            return "This `Host` is not allowed. Add it to `server.allowedHosts`, or set `server.url`."
    if origin is None or origin in server.allowed_origins:
        return None
    if (page := _parse(origin)) and page.scheme:
        asked = _parse(f"{page.scheme}://{host}")
        if page == asked or page in map(_parse, (server.url or "", *server.allowed_origins)):
            return None
        if asked and is_loopback(asked.name) and is_loopback(page.name):
            return None
    return "This `Origin` is not allowed. Add it to `server.allowedOrigins`."


@functools.lru_cache(maxsize=64)
def _is_own(host: str) -> bool:
    """DNS rebinding needs a name that the attacker controls, so an address is always safe."""
    name = asked.name if (asked := _parse(f"//{host}")) else ""
    with contextlib.suppress(ValueError):
        return name == "localhost" or bool(ipaddress.ip_address(name))
    return False


@functools.lru_cache(maxsize=64)
def _parse(url: str) -> _Origin | None:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.username is None:
            return _Origin(parts.scheme, parts.hostname, parts.port or _DEFAULT_PORTS.get(parts.scheme))
    return None
