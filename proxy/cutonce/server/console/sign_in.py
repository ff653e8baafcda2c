"""Signs approvers in: by a credential of the policy's, or by a link that only someone with the ledger can make."""

import hmac
import secrets
from typing import NamedTuple

from aiohttp import web

from cutonce.approvals.actions import Via
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.sign_ins import SignIn
from cutonce.server.auth import Access, HttpError, Principal, credential, fingerprint

COOKIE = "cutonce_session"
LINK_LIFE = 10 * 60.0
SESSION_LIFE = 12 * 3600.0


class Approver(NamedTuple):
    name: str
    form_token: str
    """Forms send it back. A page from elsewhere cannot know it."""
    via: Via

    @property
    def owns_ledger(self) -> bool:
        """They signed in by a link. Other approvers decide only for the backends of the policy that names them."""
        return self.via.roles is None


async def new_link(ledger: Ledger, name: str, url: str) -> str:
    code = secrets.token_urlsafe(24)
    await ledger.sign_ins.add("link", fingerprint(code), SignIn(name, ledger.clock() + LINK_LIFE))
    return f"{url.rstrip('/').removesuffix('/console')}/console/sign-in?code={code}"


class Authenticator:
    def __init__(self, ledger: Ledger, access: Access) -> None:
        self._ledger = ledger
        self._access = access

    async def from_header(self, request: web.Request) -> Approver:
        principal = await self._access.approver(secret := credential(request))
        return Approver(principal.caller.id, _signed(secret, "form"), Via("api", principal.caller.roles))

    async def from_cookie(self, request: web.Request) -> Approver:
        secret = request.cookies.get(COOKIE)
        session = secret and await self._ledger.sign_ins.get("session", fingerprint(secret))
        if not secret or not session or not self._is_vouched_for(session, secret):
            raise HttpError(401, "Your session has ended." if secret else "")
        by_key = (key for key in self._access.keys.values() if _signed(secret, key.credential_digest) == session.seal)
        roles = next((each.caller.roles for each in by_key), session.roles or [])
        via = Via("console", None if session.seal is None else roles)
        return Approver(session.name, _signed(secret, "form"), via)

    async def open_with_credential(self, key_or_token: str) -> str:
        """Returns the session's secret, for the cookie."""
        principal = await self._access.approver(key_or_token)
        if principal.expires_at and principal.expires_at <= self._ledger.clock():
            raise HttpError(401, "This token has expired.")
        return await self._open(principal.caller.id, principal)

    async def open_with_link(self, code: str) -> str | None:
        link = await self._ledger.sign_ins.take("link", fingerprint(code))
        return await self._open(link.name) if link else None

    async def close(self, request: web.Request) -> None:
        await self._ledger.sign_ins.take("session", fingerprint(request.cookies.get(COOKIE, "")))

    async def _open(self, name: str, principal: Principal | None = None) -> str:
        secret, latest = secrets.token_urlsafe(32), self._ledger.clock() + SESSION_LIFE
        session = SignIn(name, latest, None, [])
        if principal:
            # The seal is signed with a secret that only the browser keeps, so it cannot be used to guess a key.
            seal = _signed(secret, principal.credential_digest)
            session = SignIn(name, min(latest, principal.expires_at or latest), seal, [*principal.caller.roles])
        await self._ledger.sign_ins.add("session", fingerprint(secret), session)
        return secret

    def _is_vouched_for(self, session: SignIn, secret: str) -> bool:
        return session.seal in (None, *(_signed(secret, each) for each in self._access.approver_digests))


def _signed(secret: str, message: str) -> str:
    return hmac.new(secret.encode(errors="replace"), message.encode(), "sha256").hexdigest()
