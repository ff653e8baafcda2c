"""A backend's access token, for each flow. It is kept in memory, and renewed through the ledger by one process."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable

from cutonce.backends.oauth import OAuthClient, Tokens
from cutonce.calls.caller import Caller
from cutonce.errors import UserError
from cutonce.ledger.records import LedgerError
from cutonce.values.digests import digest
from cutonce_adapters.base import TokenRenewed, Unauthorized
from cutonce_adapters.oauth.discovery import parameters
from cutonce_adapters.oauth.requests import OAuthError
from cutonce_adapters.tasks import Tasks

log = logging.getLogger(__name__)

_LEASE = 30.0
"""Longer than a request for a token may take."""
_POLL = 0.05
_RETRY = 5.0
"""How long a token that still works is used, after renewing it has failed."""


class StoredBearer(ABC):
    def __init__(self, client: OAuthClient, renewals: Tasks, name: str) -> None:
        self.secrets = deque[str](maxlen=3)
        self._client = client
        self._renewals = renewals
        self._name = name
        self._tokens: Tokens | None = None
        self._sealed = ""
        """The ledger's entry, as last seen."""
        self._refused = ""
        self._if_refused = "Repeat the call"
        self._not_before = 0.0
        self._renewal: asyncio.Task[str | None] | None = None

    async def token(self) -> str:
        if self._is_fresh() or (time.monotonic() < self._not_before and self._works()):
            problem = None
        else:
            if self._renewal is None or self._renewal.done():
                self._renewal = self._renewals.spawn(self._try_renewing())
            # A refresh token may work only once, so a renewal goes on if its caller leaves.
            problem = await asyncio.shield(self._renewal)
        if problem and not self._works():
            raise Unauthorized(problem)
        assert self._tokens
        return self._tokens.access

    async def refused(self, token: str, status: int, challenge: str) -> None:
        if status == 401:
            self._refused = token if self._tokens and token == self._tokens.access else self._refused
            await self.token()
            raise TokenRenewed(
                f"it refused its token (HTTP 401), which has been renewed. {self._if_refused}", status=401
            )
        if (asked := parameters(challenge)).get("error") == "insufficient_scope":
            raise Unauthorized(await self._lacks(asked.get("scope", "")[:500].split()), status=status)

    async def _lacks(self, scopes: list[str]) -> str:
        return f"its token lacks a scope. Add it to `oauth.scopes` in the policy: {' '.join(scopes)}"

    def _check_renewable(self) -> None:
        """Raises `Unauthorized` if only a person or a caller could bring a new token."""
        return

    @abstractmethod
    async def _obtain(self) -> Tokens: ...

    def _adopt(self, tokens: Tokens | None) -> None:
        self._tokens = tokens
        if tokens and tokens.access:
            self.secrets.append(tokens.access)

    def _works(self) -> bool:
        held = self._tokens
        return bool(held and held.access not in ("", self._refused) and time.time() < (held.expires_at or float("inf")))

    def _is_fresh(self) -> bool:
        return bool(self._works() and self._tokens and time.time() < (self._tokens.renew_at or float("inf")))

    async def _load(self) -> None:
        before = self._sealed
        sealed = (await (await self._client.vault()).get(self._name)).sealed
        if before == self._sealed != sealed:  # Otherwise a renewal has overtaken this read.
            self._sealed = sealed
            self._adopt(self._client.unseal(self._name, sealed))

    async def _try_renewing(self) -> str | None:
        """Returns what went wrong, if anything did."""
        try:
            await self._renew()
            return None
        except LedgerError as error:
            log.error("%s", error)
            problem = "its token cannot be read from the ledger; the proxy's log has the cause"
        except (OAuthError, Unauthorized, UserError) as error:
            problem = str(error)
        self._not_before = time.monotonic() + _RETRY
        return problem

    async def _renew(self) -> None:
        vault, name = await self._client.vault(), self._name
        while True:
            await self._load()
            if self._is_fresh():
                return
            self._check_renewable()
            if not await vault.claim(name, seen := self._sealed, _LEASE):
                await asyncio.sleep(_POLL)
                continue
            sealed = seen
            try:
                tokens = await self._obtain()
                if self._sealed == seen:  # Otherwise someone has signed in or out meanwhile.
                    self._adopt(tokens)
                self._refused, sealed = "", self._client.seal(name, tokens)
            finally:
                # A sign-in stays until `logout`. Any other token is of no use once it has expired.
                held = self._tokens
                ends = None if held and held.client else (held and held.expires_at) or time.time() + 86400
                if stands := await vault.release(name, seen, sealed, ends):
                    self._sealed = sealed
            if stands and tokens.access:
                return


class OwnBearer(StoredBearer):
    """`flow: clientCredentials`."""

    async def _obtain(self) -> Tokens:
        return Tokens("").with_token(await self._client.own_token())


class ExchangedBearer(StoredBearer):
    """`flow: exchange`, for one JWT. Without the JWT, it has only the last token that its caller was given."""

    def __init__(self, client: OAuthClient, renewals: Tasks, caller: Caller) -> None:
        super().__init__(client, renewals, digest([client.name, caller.id]))
        self._who, self._jwt, self._until = caller.id, caller.jwt, (caller.claims or {}).get("exp")
        self._holder = digest(caller.jwt)
        if caller.jwt:
            self.secrets = deque([caller.jwt], maxlen=16)

    def _adopt(self, tokens: Tokens | None) -> None:
        if not self._jwt or (tokens and tokens.holder == self._holder):  # Another of their JWTs may allow more.
            super()._adopt(tokens)

    def _check_renewable(self) -> None:
        if not self._jwt:
            raise Unauthorized(
                f"Cutonce cannot act as `{self._who}` there, as it holds no live token of theirs and never keeps a "
                "JWT. Try again after their agent's next call to this backend"
            )

    async def _obtain(self) -> Tokens:
        assert self._jwt
        token = (await self._client.exchange(self._jwt))._replace(refresh=None)
        return Tokens("", holder=self._holder).with_token(token, self._until and float(self._until))


class SignedInBearer(StoredBearer):
    """`flow: code`. It follows `cutonce login` and `logout`."""

    def __init__(self, client: OAuthClient, renewals: Tasks) -> None:
        super().__init__(client, renewals, client.name)
        self.account = ""
        """The last that was signed in."""
        self.switched_at = 0.0
        """When one account last took the place of another, on the monotonic clock."""
        self.on_change: Callable[[], None] = lambda: None
        self._login = f"Run `cutonce login {client.backend}`"
        self._if_refused = f"Repeat the call. If that fails too, it needs a sign-in. {self._login}"

    async def token(self) -> str:
        switched_at, token = self.switched_at, await super().token()
        self.check_unswitched(switched_at)
        return token

    def check_unswitched(self, since: float) -> None:
        """What began under one account must not go on under another."""
        if self.switched_at > since:
            raise Unauthorized("another account has been signed in to it meanwhile")

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(0.5)
            try:
                await self._load()
            except UserError:  # Whoever next needs a token is told.
                continue

    def _adopt(self, tokens: Tokens | None) -> None:
        before = self.account, bool(self._tokens and self._tokens.access)
        super()._adopt(tokens)
        if tokens and tokens.holder != self.account:
            self.switched_at = time.monotonic() if self.account else 0.0
            self.account = tokens.holder
        if before != (self.account, bool(tokens and tokens.access)):
            self.on_change()

    async def _lacks(self, scopes: list[str]) -> str:
        if not self._client.sends_resource:
            return f"{await super()._lacks(scopes)}, if it is this backend's own. {self._login}"
        try:
            vault = await self._client.vault()
            wanted = ((await vault.get(self._name)).wanted or "").split()
            await vault.want(self._name, " ".join(dict.fromkeys([*wanted[-100:], *scopes])))
        except UserError as error:
            log.error("%s", error)
        return f"it needs a sign-in with more scopes ({' '.join(scopes)}). {self._login}"

    def _check_renewable(self) -> None:
        if self._tokens is None and self._sealed:
            raise Unauthorized(
                f"its sign-in was encrypted with another key. Set CUTONCE_KEY to that one. Or: {self._login}"
            )
        if not (self._tokens and self._tokens.refresh):
            raise Unauthorized(f"it needs a sign-in. {self._login}")

    async def _obtain(self) -> Tokens:
        assert self._tokens
        try:
            return await self._client.refresh(self._tokens)
        except OAuthError as error:
            raise Unauthorized(f"{error}. If that lasts, it needs a sign-in. {self._login}") from None
