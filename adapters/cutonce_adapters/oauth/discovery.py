"""Finds a service's authorization server, by RFC 9728 and then RFC 8414 or OpenID Connect, as MCP lays down."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from yarl import URL

from cutonce_adapters import http
from cutonce_adapters.base import Json
from cutonce_adapters.oauth.requests import Client, OAuthError, request, text, texts

_PARAMETER = re.compile(r'([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))')
_LOOPBACK = re.compile(r"(.*\.)?localhost|127(\.\d+){3}|::1")
_METHODS = ("client_secret_basic", "client_secret_post", "none")


@dataclass(frozen=True)
class Authority:
    """The authorization server of one service."""

    token_url: str
    authorization_url: str | None = None
    registration_url: str | None = None
    revocation_url: str | None = None
    resource: str | None = None
    scopes: list[str] = field(default_factory=list)
    """Those that the service asks for."""
    metadata: Json = field(default_factory=dict)

    @property
    def methods(self) -> list[str]:
        """The ways in which a client can prove who it is, best first."""
        offered = texts(self.metadata, "token_endpoint_auth_methods_supported")
        return [each for each in _METHODS if each in offered] or [_METHODS[0]]

    def client(self, client_id: str | None, secret: str | None, method: str | None = None) -> Client:
        return Client(self.token_url, client_id, secret, method or self.methods[0], self.resource, self.revocation_url)


def parameters(challenge: str) -> dict[str, str]:
    """Those of a `WWW-Authenticate` header."""
    return {name.lower(): quoted or bare for name, quoted, bare in _PARAMETER.findall(challenge)}


def resource_of(url: str) -> str:
    return str(URL(url).with_user(None).with_query(None).with_fragment(None))


async def discover(url: str, expected_issuer: str | None, *, mcp: bool) -> Authority:
    service = URL(resource_of(url))
    asked = parameters(await _challenge(url, mcp))
    named = [_address(asked["resource_metadata"], service)] if asked.get("resource_metadata") else []
    about = await _first([*named, *(_known(each, "oauth-protected-resource") for each in (service, service.origin()))])
    resource = text(about, "resource") or str(service)
    if not _covers(URL(_address(resource, service)), service):
        raise OAuthError(f"the backend's metadata is about another service, `{resource[:200]}`")
    # A server of MCP 2025-03-26 publishes none, and is its own authorization server.
    issuer = next(iter(texts(about, "authorization_servers")), str(service.origin()))
    metadata = await _metadata(_address(issuer, service))
    if not (token_url := text(metadata, "token_endpoint")):
        raise OAuthError("no authorization server can be found for it. Name one in the policy, with `oauth.tokenUrl`")
    claimed, expected = text(metadata, "issuer") or "", expected_issuer or issuer
    if claimed.rstrip("/") != expected.rstrip("/"):
        said = f"its authorization server's metadata names the issuer `{claimed[:200]}`, not `{expected[:200]}`"
        raise OAuthError(f"{said}. If you trust that issuer with this backend, set `oauth.issuer` to it")
    optional = [text(metadata, f"{each}_endpoint") for each in ("authorization", "registration", "revocation")]
    signs_in, registers, revokes = (each and _address(each, service) for each in optional)
    # Anyone can claim a name. So secrets go only to the issuer's host, or where the issuer's own metadata says.
    for key in ("token_endpoint", "revocation_endpoint") if claimed.rstrip("/") != issuer.rstrip("/") else ():
        elsewhere = (each := text(metadata, key)) and not http.same_origin(URL(_address(each, service)), URL(expected))
        if elsewhere and each != text(await _metadata(expected), key):
            raise OAuthError(f"`oauth.issuer` neither hosts nor names `{each!s:.200}`. Use `oauth.tokenUrl` instead")
    scopes = asked.get("scope", "").split() or texts(about, "scopes_supported")
    return Authority(_address(token_url, service), signs_in, registers, revokes, resource, scopes, metadata)


async def _challenge(url: str, mcp: bool) -> str:
    """Some servers let anyone shake hands, so the request is one that is more likely to need a token."""
    if not mcp:
        return (await request("GET", url, body=False)).challenge
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list", "params": {}}
    accept = {"Accept": "application/json, text/event-stream"}
    return (await request("POST", url, body=False, json=listing, headers=accept)).challenge


async def _metadata(issuer: str) -> Json:
    at, appended = URL(issuer), f"{issuer.rstrip('/')}/.well-known/openid-configuration"
    return await _first([_known(at, "oauth-authorization-server"), _known(at, "openid-configuration"), appended])


async def _first(addresses: Iterable[str]) -> Json:
    for address in dict.fromkeys(addresses):
        if (reply := await request("GET", address)).status == 200 and reply.body:
            return reply.body
    return {}


def _known(url: URL, name: str) -> str:
    return f"{url.origin()}/.well-known/{name}{url.raw_path.rstrip('/')}"


def _covers(resource: URL, service: URL) -> bool:
    return http.same_origin(resource, service) and f"{service.path}/".startswith(f"{resource.path.rstrip('/')}/")


def _address(given: str, service: URL) -> str:
    """It comes from a server, and may be opened in a browser or be sent a secret."""
    with contextlib.suppress(ValueError):
        url = URL(given)
        plain = service.scheme == "http" or _LOOPBACK.fullmatch(url.host or "")
        if url.host and given.isprintable() and (url.scheme == "https" or (url.scheme == "http" and plain)):
            return given
    raise OAuthError(f"its metadata has an address that is not an HTTPS URL, `{given[:200]}`")
