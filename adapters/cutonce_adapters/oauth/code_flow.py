"""A person's sign-in: the authorization code flow with PKCE, and a redirect to this machine (RFC 8252)."""

import asyncio
import base64
import contextlib
import hashlib
import secrets
from collections.abc import Callable, Mapping, Sequence

from aiohttp import web
from yarl import URL

from cutonce_adapters.oauth.discovery import Authority
from cutonce_adapters.oauth.requests import Client, OAuthError, Token, ask_for_token, refusal, request, text, texts

Visit = Callable[[str, Callable[[str], bool]], None]
"""Sends a person to an address. It also gets a function that takes the address at which their browser ends up, for
when that is on another machine, and says whether it belongs to this sign-in.
"""

_PATIENCE = 600.0


async def sign_in(
    authority: Authority, client: Client | None, scopes: Sequence[str], visit: Visit, port: int = 0
) -> tuple[Client, Token]:
    """With no `client`, one is registered."""
    if not authority.authorization_url:
        raise OAuthError("its authorization server lets no person sign in. Try `flow: clientCredentials`")
    if "S256" not in (texts(authority.metadata, "code_challenge_methods_supported") or ["S256"]):
        raise OAuthError("its authorization server does not support PKCE with S256")
    state, verifier = secrets.token_urlsafe(32), secrets.token_urlsafe(64)
    returned: asyncio.Future[Mapping[str, str]] = asyncio.get_running_loop().create_future()

    def arrive(address: str) -> bool:
        with contextlib.suppress(ValueError):
            query = URL(address.strip()).query
            if secrets.compare_digest(query.get("state", "").encode(), state.encode()) and not returned.done():
                returned.set_result(query)
                return True
        return False

    async def callback(request: web.BaseRequest) -> web.Response:
        if arrive(request.raw_path):
            return web.Response(text="You can close this page, and go back to the terminal.")
        return web.Response(status=400, text="This is not the sign-in that Cutonce is waiting for.")

    runner = web.ServerRunner(web.Server(callback, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise OAuthError(f"the port {port} cannot be opened for the redirect ({error.strerror})") from None
        redirect = f"http://127.0.0.1:{runner.addresses[0][1]}/callback"
        client = client or await _register(authority, redirect, scopes)
        query = {
            "response_type": "code",
            "client_id": client.id,
            "redirect_uri": redirect,
            "state": state,
            "code_challenge": base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("="),
            "code_challenge_method": "S256",
            "resource": client.resource,
            "scope": " ".join(scopes),
        }
        visit(str(URL(authority.authorization_url).update_query({k: v for k, v in query.items() if v})), arrive)
        try:
            code = _code(await asyncio.wait_for(returned, _PATIENCE), authority)
        except TimeoutError:
            raise OAuthError(f"nobody signed in within {_PATIENCE / 60:g} minutes") from None
    finally:
        await runner.cleanup()
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": verifier, "redirect_uri": redirect}
    return client, await ask_for_token(client, {**form})


def _code(answer: Mapping[str, str], authority: Authority) -> str:
    """RFC 9207: an answer that may be another server's is not looked at."""
    issuer = text(authority.metadata, "issuer")
    promised = authority.metadata.get("authorization_response_iss_parameter_supported") is True
    if issuer and (promised or "iss" in answer) and answer.get("iss") != issuer:
        raise OAuthError(f"the browser came back with an answer that does not name the issuer `{issuer[:200]}`")
    if "error" in answer or not answer.get("code"):
        raise refusal(dict(answer), None, "refused the sign-in")
    return answer["code"]


async def _register(authority: Authority, redirect: str, scopes: Sequence[str]) -> Client:
    """RFC 7591. Each sign-in registers anew, so no client is ever shown to a server that did not issue it."""
    if not authority.registration_url:
        raise OAuthError("its authorization server registers no clients. Make one there, and set `oauth.clientId`")
    method = "none" if "none" in authority.methods else authority.methods[0]
    about = {
        "client_name": "Cutonce",
        "application_type": "native",
        "redirect_uris": [redirect],
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": method,
        "scope": " ".join(scopes),  # Some servers grant a client no scope that it did not register.
    }
    reply = await request("POST", authority.registration_url, json={k: v for k, v in about.items() if v})
    if reply.status not in (200, 201) or not (client_id := text(reply.body, "client_id")):
        raise refusal(reply.body, reply.status, "did not register Cutonce, so `oauth.clientId` is needed")
    granted = text(reply.body, "token_endpoint_auth_method") or method
    return authority.client(client_id, text(reply.body, "client_secret"), granted)
