"""Checks `Host` and `Origin`, so that a web page cannot reach a proxy that only its visitor can."""

import contextlib
import functools
import ipaddress
from urllib.parse import urlsplit

from cutonce.policy.settings import Server


def is_loopback(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def refusal(server: Server, host: str, origin: str | None) -> str | None:
    """Why a request with these headers is refused, if it is."""
    own = urlsplit(server.url or "")
    name = _hostname("//" + host)
    # DNS rebinding needs a name, so an address is always safe.
    if not (
        _is_address(name) or name in ("localhost", own.hostname, *server.allowed_hosts) or "*" in server.allowed_hosts
    ):
        return "This `Host` is not allowed. Add it to `server.allowedHosts`, or set `server.url`."
    if origin is None or origin in server.allowed_origins or origin == f"{own.scheme}://{own.netloc}":
        return None
    if origin.partition("://")[2] == host or (is_loopback(name) and is_loopback(_hostname(origin))):
        return None
    return "This `Origin` is not allowed. Add it to `server.allowedOrigins`."


@functools.lru_cache(maxsize=64)
def _hostname(url: str) -> str:
    with contextlib.suppress(ValueError):
        return urlsplit(url).hostname or ""
    return ""


@functools.lru_cache(maxsize=64)
def _is_address(name: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False
