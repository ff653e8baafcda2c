"""Tells from a request's credential who is asking. Agents and approvers never share a credential."""

import functools
import hashlib
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from aiohttp import web

from cutonce.calls.caller import LOCAL, SESSION_NAME, Caller, is_session_name
from cutonce.ledger.tables import storable
from cutonce.policy.auth import Auth, Jwt
from cutonce.policy.model import Policy
from cutonce.server.openapi import SESSION_HEADER
from cutonce.values.digests import digest
from cutonce.values.json_paths import dig
from cutonce_adapters.base import Json
from cutonce_adapters.bodies import HttpError as HttpError
from cutonce_adapters.mcp.headers import SESSION as MCP_SESSION
from cutonce_adapters.wire import to_text

if TYPE_CHECKING:
    from cutonce_adapters.oauth.jwks import Issuer

METADATA = "/.well-known/oauth-protected-resource"


class Principal(NamedTuple):
    """Whoever holds a credential."""

    caller: Caller
    approves: bool
    credential_digest: str
    """A digest of the policy's entry that authenticated them: their name and key, or the JWT settings."""
    expires_at: float | None = None


class Access:
    def __init__(self, policy: Callable[[], Policy], count_failure: Callable[[str], None] = lambda kind: None) -> None:
        """`policy` is asked on each request, so that a reload withdraws a key at once."""
        self._policy = policy
        self.count_failure = count_failure
        self._auth: Auth | None = None
        self._keys: dict[str, Principal] = {}
        self._issuers: dict[tuple[str, str], Issuer] = {}

    async def agent(self, request: web.Request) -> Caller:
        if not self._policy().auth.covers_agents:
            return _in_its_session(LOCAL, request)
        return _in_its_session(await self.agent_with(credential(request)), request)

    async def agent_with(self, secret: str) -> Caller:
        principal = await self.identify(secret)
        if principal.approves:
            raise HttpError(403, "This is an approver's credential, which cannot call tools. Use an agent's.")
        return principal.caller

    async def approver(self, secret: str) -> Principal:
        principal = await self.identify(secret)
        if not principal.approves:
            raise HttpError(403, "This is an agent's credential, which cannot approve. Use an approver's.")
        return principal

    async def identify(self, secret: str) -> Principal:
        if not secret:
            raise HttpError(401, "A credential is needed. Send it as `Authorization: Bearer KEY`.")
        if principal := self.keys.get(fingerprint(secret)):
            return principal
        if (jwt := self._policy().auth.jwt) and secret.count(".") == 2:
            try:
                return await self._bearer_of(secret, jwt)
            except HttpError as refused:
                if refused.status == 401:
                    self.count_failure("token")
                raise
        self.count_failure("key")
        raise HttpError(401, "This credential is unknown.")

    @property
    def keys(self) -> dict[str, Principal]:
        """By fingerprint, so that how long a lookup takes says nothing of a key."""
        if (auth := self._policy().auth) is not self._auth:
            agents = [(each, Caller(name, tuple(each.roles)), False) for name, each in auth.agents.items()]
            approvers = [(each, Caller(name, tuple(each.roles)), True) for name, each in auth.approvers.items()]
            self._keys = {
                fingerprint(key): Principal(replace(caller, credential=vouched), approves, vouched)
                for each, caller, approves in (*agents, *approvers)
                for key in each.key
                if (vouched := digest([caller.id, key]))
            }
            self._auth = auth
        return self._keys

    @property
    def approver_digests(self) -> list[str]:
        """Digests of the current approver keys and JWT settings. Empty if the policy has no approvers."""
        jwt = self._policy().auth.jwt
        by_key = [principal.credential_digest for principal in self.keys.values() if principal.approves]
        return [*by_key, jwt.digest] if jwt and jwt.approver_role else by_key

    def refusal(self, request: web.Request, refused: HttpError) -> web.Response:
        headers = {}
        if refused.status == 401:
            jwt = self._policy().auth.jwt
            hints = [f'resource_metadata="{self.base_url(request)}{METADATA}/mcp"'] if jwt else []
            hints += [f'scope="{" ".join(jwt.scopes)}"'] if jwt and jwt.scopes else []
            hints += ['error="invalid_token"'] if credential(request) else []
            headers["WWW-Authenticate"] = f"Bearer {', '.join(hints or ['realm=cutonce'])}"
        return web.json_response({"error": str(refused)}, status=refused.status, headers=headers)

    async def metadata(self, request: web.Request) -> web.Response:
        """RFC 9728: tells an MCP client where to get a token."""
        if (jwt := self._policy().auth.jwt) is None:
            raise web.HTTPNotFound
        resource = self.base_url(request) + request.path.removeprefix(METADATA)
        metadata = {"resource": resource, "authorization_servers": [jwt.issuer], "bearer_methods_supported": ["header"]}
        return web.json_response(metadata | ({"scopes_supported": jwt.scopes} if jwt.scopes else {}))

    def base_url(self, request: web.Request) -> str:
        return (self._policy().server.url or str(request.url.origin())).rstrip("/")

    async def _bearer_of(self, token: str, jwt: Jwt) -> Principal:
        from cutonce_adapters.oauth.jwks import BadToken, Issuer, KeysUnavailable  # Cryptography is slow to load.

        if (named := (jwt.issuer, jwt.jwks)) not in self._issuers:
            self._issuers = {named: Issuer(*named)}
        for_approvers = jwt.approver_audience or jwt.audience
        accepted = [jwt.audience, for_approvers]
        try:
            claims = await self._issuers[named].claims(token, accepted if jwt.audience_claim == "aud" else None)
        except BadToken as error:
            raise HttpError(401, f"This token is not valid: {error}.") from None
        except KeysUnavailable:
            raise HttpError(503, "The issuer's keys cannot be fetched, so no token can be checked.") from None
        audiences = _listed(_claim(claims, jwt.audience_claim))
        if not any(each in accepted for each in audiences):
            raise HttpError(401, f"This token is not valid: its `{jwt.audience_claim}` is not this proxy's audience.")
        name, roles = _claim(claims, jwt.id_claim), _claim(claims, jwt.roles_claim)
        if not name or not isinstance(name, str):
            raise HttpError(401, f"This token has no `{jwt.id_claim}` claim to name its holder.")
        caller = Caller(name, tuple(roles.split() if isinstance(roles, str) else map(to_text, _listed(roles))))
        # The ledger would hold another name, under which its holder could approve their own plan.
        if any(storable(text) != text for text in (caller.id, *caller.roles)):
            raise HttpError(401, "This token's name or roles hold a NUL or broken Unicode.")
        approves = jwt.approver_role in caller.roles and for_approvers in audiences
        if not approves and jwt.audience not in audiences:
            raise HttpError(403, "This token is meant for approving, and its holder lacks the approver's role.")
        vouched = jwt.digest
        caller = replace(caller, credential=vouched, claims=claims, jwt=token)
        return Principal(caller, approves, vouched, float(claims["exp"]))


def credential(request: web.Request) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else request.headers.get("X-API-Key", "")


def _in_its_session(caller: Caller, request: web.Request) -> Caller:
    named = request.headers.get(SESSION_HEADER, "").strip()
    if not is_session_name(named):
        raise HttpError(400, f"`{SESSION_HEADER}` must be {SESSION_NAME}.")
    if not named and (of_mcp := request.headers.get(MCP_SESSION)):
        named = _logged_as(of_mcp)
    return caller.in_session(named) if named else caller


@functools.lru_cache(maxsize=256)
def _logged_as(mcp_session: str) -> str:
    """Whoever reads the log must not learn the id with which to speak in an MCP session."""
    return fingerprint(mcp_session)[:16]


def fingerprint(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _claim(claims: Json, name: str) -> Any:
    """Some issuers name a claim by a URL, whose dots do not nest."""
    return claims[name] if name in claims else dig(claims, tuple(name.split(".")))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
