"""A backend's OAuth client: what its policy says, joined to its authorization server and to the ledger."""

import asyncio
import contextlib
import re
import time

import jwt
import msgspec

from cutonce.errors import NotPossible, UserError
from cutonce.ledger.database import Database
from cutonce.ledger.location import ledger_url
from cutonce.ledger.vault import Vault
from cutonce.policy.loading import PolicyFile
from cutonce.values.digests import digest
from cutonce_adapters.oauth import code_flow
from cutonce_adapters.oauth.discovery import Authority, discover, resource_of
from cutonce_adapters.oauth.requests import Client, OAuthError, Token, ask_for_token, revoke, texts

_EARLY = 60.0
"""A token is renewed this long before it expires, or halfway through its life if that is later."""
_EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"
_ACCESS_TOKEN = "urn:ietf:params:oauth:token-type:access_token"
_WANTS_SCOPES = re.compile(r"\bAADSTS(901002|9010010|90009)\b")
"""Entra's refusals of a refresh that has `resource`, or lacks `scope`. There, the scopes say whom a token is for."""


class Tokens(msgspec.Struct, frozen=True):
    """What is sealed in the ledger."""

    access: str
    """Empty once a sign-in has ended."""
    renew_at: float | None = None
    expires_at: float | None = None
    refresh: str | None = None
    holder: str = ""
    """A digest of the account that signed in, or of the JWT that was exchanged."""
    scopes: list[str] = []
    client: Client | None = None
    """That of a sign-in."""

    def with_token(self, token: Token, until: float | None = None) -> "Tokens":
        now = time.time()
        ends = [each for each in (None if token.lifetime is None else now + token.lifetime, until) if each is not None]
        end = min(ends, default=None)
        renew_at = end and max(end - _EARLY, (now + end) / 2)
        return Tokens(token.access, renew_at, end, token.refresh or self.refresh, self.holder, self.scopes, self.client)


class OAuthClient(contextlib.AbstractAsyncContextManager["OAuthClient", None]):
    """It opens the policy's ledger for itself, as `check` and `explain` need the tokens and have no ledger."""

    def __init__(self, backend: str, file: PolicyFile) -> None:
        spec = file.policy.backends[backend]
        assert spec.oauth and spec.url
        self.backend = backend
        self.spec = spec.oauth
        # A token is never sent to another address than the one that it was got for.
        asked = self.spec.model_dump(include={"flow", "client_id", "token_url", "audience"})
        self.name = digest([backend, spec.url, asked, self.spec.flow != "code" and self.spec.scopes])
        self._url, self._mcp = spec.url, not spec.openapi
        # MCP requires `resource`. Other services' authorization servers may refuse it.
        named = (self._mcp or self.spec.flow == "exchange") and not self.spec.audience
        self.sends_resource = self.spec.send_resource and (named or not self.spec.token_url)
        """Without it, a scope could be for another service, so the backend may choose none."""
        self._database = Database(ledger_url(file.policy.ledger, file.folder))
        self._vault = Vault(self._database, time.time)
        self._opening = asyncio.Lock()
        self._opened = False
        self._authority: Authority | None = None

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def vault(self) -> Vault:
        async with self._opening:
            if not self._opened:
                await self._database.open()
                _ = self._vault.cipher
                self._opened = True
        return self._vault

    async def close(self) -> None:
        await self._database.close()

    def seal(self, name: str, tokens: Tokens) -> str:
        return self._vault.seal(name, msgspec.json.encode(tokens))

    def unseal(self, name: str, sealed: str) -> Tokens | None:
        return msgspec.json.decode(plain, type=Tokens) if (plain := self._vault.unseal(name, sealed)) else None

    async def login(self, visit: code_flow.Visit) -> None:
        """Asks for the scopes of the last sign-in too, and for any that the backend has missed since."""
        spec, vault = self.spec, await self.vault()
        entry = await vault.get(self.name)
        earlier = self.unseal(self.name, entry.sealed) or Tokens("")
        try:
            authority = await self._discovered()
            same = earlier.client is None or earlier.client.token_url == authority.token_url
            if spec.client_secret and not same:
                advice = f"If `oauth.clientId` is meant for it, run `cutonce logout {self.backend}` first"
                raise OAuthError(f"it now names another authorization server. {advice}")
            kept = earlier.scopes if same and not spec.scopes else []
            wanted = (entry.wanted or "").split() if self.sends_resource else []
            scopes = [*(spec.scopes or authority.scopes), *kept, *wanted]
            if scopes and not spec.scopes and "offline_access" in texts(authority.metadata, "scopes_supported"):
                scopes.append("offline_access")
            scopes = list(dict.fromkeys(scopes))
            client = authority.client(spec.client_id, spec.client_secret, spec.auth_method) if spec.client_id else None
            client, token = await code_flow.sign_in(authority, client, scopes, visit, spec.redirect_port)
        except OAuthError as error:
            raise NotPossible(f"Signing in to `{self.backend}` failed: {error}.") from None
        signed_in = Tokens("", holder=_account(client, token), scopes=scopes, client=client).with_token(token)
        await vault.put(self.name, self.seal(self.name, signed_in))

    async def logout(self) -> bool:
        """Says whether there was a sign-in. Raises `OAuthError` if its tokens are deleted and not revoked."""
        await self._database.open()
        if not (sealed := await self._vault.take(self.name)):
            return False
        tokens = None
        with contextlib.suppress(UserError):  # Signing out needs no key.
            tokens = self.unseal(self.name, sealed)
        if tokens is None:
            raise OAuthError("CUTONCE_KEY is not the key that encrypted them")
        for kind, token in (("refresh_token", tokens.refresh), ("access_token", tokens.access)):
            try:
                if token:
                    await revoke(self._client_of(tokens), token, kind)
            except OAuthError as error:
                # A server need not be able to revoke an access token, which then lapses with its grant or in time.
                if (kind, error.code) != ("access_token", "unsupported_token_type") or not tokens.refresh:
                    raise
        return True

    async def refresh(self, tokens: Tokens, *, by_scopes: bool = False) -> Tokens:
        """`by_scopes` names the sign-in's scopes in place of its resource. Some servers refuse that."""
        client, form = self._client_of(tokens), {"grant_type": "refresh_token", "refresh_token": tokens.refresh}
        if by_scopes := by_scopes or not self.spec.send_resource:
            client, form["scope"] = msgspec.structs.replace(client, resource=None), " ".join(tokens.scopes)
        try:
            token = await ask_for_token(client, form)
        except OAuthError as error:
            if tokens.scopes and not by_scopes and _WANTS_SCOPES.search(str(error)):
                return await self.refresh(tokens, by_scopes=True)
            if error.code != "invalid_grant":
                raise
            return msgspec.structs.replace(tokens, access="", refresh=None)
        return tokens.with_token(token)

    async def own_token(self) -> Token:
        return await self._ask({"grant_type": "client_credentials"})

    async def exchange(self, subject: str) -> Token:
        """RFC 8693."""
        types = dict.fromkeys(["subject_token_type", "requested_token_type"], _ACCESS_TOKEN)
        return await self._ask({"grant_type": _EXCHANGE, "subject_token": subject, **types})

    def _client_of(self, tokens: Tokens) -> Client:
        """Tokens go back to the server that gave them, whichever the backend names now."""
        assert tokens.client
        return msgspec.structs.replace(tokens.client, secret=self.spec.client_secret or tokens.client.secret)

    async def _ask(self, form: dict[str, str | None]) -> Token:
        spec = self.spec
        authority = self._authority = self._authority or await self._discovered()
        form |= {"scope": " ".join(spec.scopes or authority.scopes), "audience": spec.audience}
        return await ask_for_token(authority.client(spec.client_id, spec.client_secret, spec.auth_method), form)

    async def _discovered(self) -> Authority:
        if not self.spec.token_url:
            return await discover(self._url, self.spec.issuer, mcp=self._mcp)
        resource = resource_of(self._url) if self.sends_resource else None
        return Authority(self.spec.token_url, self.spec.authorization_url, resource=resource)


def _account(client: Client, token: Token) -> str:
    """Where the tokens do not say who signed in, each sign-in counts as another account."""
    for each in filter(None, (token.id_token, token.access)):
        # It came straight from the authorization server, and only tells sign-ins apart.
        with contextlib.suppress(jwt.PyJWTError):
            if subject := jwt.decode(each, options={"verify_signature": False}).get("sub"):
                return digest([client.token_url, subject])
    return digest(token.access)
