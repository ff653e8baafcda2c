"""The requests of an OAuth client. They carry none of a backend's headers, and are never repeated."""

import asyncio
import base64
import contextlib
import math
import re
from typing import Any, NamedTuple
from urllib.parse import quote_plus

import msgspec
from yarl import URL

from cutonce_adapters import http
from cutonce_adapters.base import Failure, Json
from cutonce_adapters.wire import decode, listed

TIMEOUT = 10.0
_LIMIT = 1 << 20
_SECRET_FIELDS = ("client_secret", "code", "code_verifier", "refresh_token", "subject_token", "token")
_NOT_BEARER = ("dpop", "mac", "pop", "n_a")
"""Types that need a proof, or give no access. Servers have many names for a bearer token, such as Slack's `user`."""


class OAuthError(Exception):
    """The message is a clause that quotes no secret. `code` is the server's own word for the error."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


class Reply(NamedTuple):
    status: int
    body: Json
    """Empty unless the answer is a JSON object."""
    challenge: str


class Client(msgspec.Struct, frozen=True):
    """Cutonce, as one authorization server knows it."""

    token_url: str
    id: str | None
    secret: str | None = None
    method: str = "client_secret_basic"
    resource: str | None = None
    """What its tokens are for (RFC 8707)."""
    revocation_url: str | None = None


class Token(NamedTuple):
    access: str
    lifetime: float | None
    refresh: str | None
    id_token: str | None


async def request(method: str, url: str, *, body: bool = True, **options: Any) -> Reply:
    options["headers"] = {"Accept": "application/json", **options.get("headers", {})}
    try:
        async with (
            asyncio.timeout(TIMEOUT),
            http.client({}) as session,
            await http.send(session, method, url, **options) as reply,
        ):
            found = None
            with contextlib.suppress(ValueError):
                found = decode(await http.read(reply, _LIMIT, "for OAuth")) if body else None
            return Reply(reply.status, found if isinstance(found, dict) else {}, http.challenge(reply))
    except (Failure, TimeoutError) as error:
        raise OAuthError(f"asking {URL(url).host} failed: {str(error) or 'no answer in time'}") from None


async def ask_for_token(client: Client, form: dict[str, str | None]) -> Token:
    """A field of the form that is empty is left out."""
    reply, secrets = await _post(client, client.token_url, {**form, "resource": client.resource})
    body, access = reply.body, text(reply.body, "access_token")
    if reply.status != 200 or not access:
        raise refusal(body, reply.status, "gave no token", *secrets)
    if not re.fullmatch(r"[!-~]+", access) or str(body.get("token_type")).lower() in _NOT_BEARER:
        raise OAuthError("the authorization server gave a token that is not a bearer token")
    lifetime = None
    with contextlib.suppress(ValueError):  # Some servers write it as text.
        lifetime = seconds if 0 <= (seconds := float(str(body.get("expires_in")))) < math.inf else None
    return Token(access, lifetime, text(body, "refresh_token"), text(body, "id_token"))


async def revoke(client: Client, token: str, kind: str) -> None:
    """RFC 7009."""
    if not client.revocation_url:
        raise OAuthError("no address for revoking tokens is known for the authorization server")
    reply, secrets = await _post(client, client.revocation_url, {"token": token, "token_type_hint": kind})
    if not 200 <= reply.status < 300:
        raise refusal(reply.body, reply.status, "refused", *secrets)


async def _post(client: Client, url: str, form: dict[str, str | None]) -> tuple[Reply, list[str | None]]:
    """Also gives the secrets that were sent, which an error may quote."""
    headers = {}
    pair = base64.b64encode(f"{quote_plus(client.id or '')}:{quote_plus(client.secret or '')}".encode()).decode()
    if client.secret and client.method == "client_secret_basic":
        headers["Authorization"] = f"Basic {pair}"
    else:
        form = form | {"client_id": client.id, "client_secret": None if client.method == "none" else client.secret}
    reply = await request("POST", url, data={k: v for k, v in form.items() if v}, headers=headers)
    return reply, [client.secret, pair, *map(form.get, _SECRET_FIELDS)]


def refusal(body: Json, status: int | None, what: str, *secrets: str | None) -> OAuthError:
    code, unsaid = text(body, "error"), f"HTTP {status}" if status else "no code came back"
    said = ": ".join(filter(None, (code, text(body, "error_description")))) or unsaid
    for secret in filter(None, secrets):
        said = said.replace(secret, "[redacted]")
    about_resource = code == "invalid_target" or re.search(r"AADSTS9010(02|010)\b", said)
    advice = ". If it takes no `resource`, as with Entra, set `oauth.sendResource: false`" if about_resource else ""
    return OAuthError(f"the authorization server {what} ({said[:300]}){advice}", code)


def text(document: Json, key: str) -> str | None:
    return value if isinstance(value := document.get(key), str) and value else None


def texts(document: Json, key: str) -> list[str]:
    return [each for each in listed(document, key) if isinstance(each, str)]
