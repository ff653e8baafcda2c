"""A backend's credentials for each caller: the headers that name them, and the OAuth token."""

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from cutonce.backends.identity import is_credential
from cutonce.calls.caller import Caller
from cutonce.policy.expressions import Expression, ExpressionError
from cutonce.policy.loading import PolicyFile
from cutonce.policy.settings import BackendSpec
from cutonce.policy.templates import Template
from cutonce.values.secrets import credentials_in
from cutonce_adapters.base import Bearer, Credentials, Json, Unauthorized
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import to_text

if TYPE_CHECKING:
    from cutonce.backends.bearers import SignedInBearer
    from cutonce.backends.oauth import OAuthClient

MOST_TOKENS = 1000


class PolicySigner:
    def __init__(self, backend: str, file: PolicyFile) -> None:
        spec = file.policy.backends[backend]
        self.names: Collection[str] = [*spec.header_templates, *(["Authorization"] if spec.oauth else [])]
        self.on_account: Callable[[str], None] = lambda account: None
        self._backend, self._spec = backend, spec
        self._renewals, self._chores = Tasks(), Tasks()
        self._exchanged = LRUCache[tuple[str, str | None], Bearer](MOST_TOKENS)
        self._client: OAuthClient | None = None
        self._sign_in: SignedInBearer | None = None
        bearer: Bearer | None = None
        if spec.oauth:
            from cutonce.backends import bearers, oauth  # Cryptography is slow to load.

            self._client = client = oauth.OAuthClient(backend, file)
            if spec.oauth.flow == "code":
                bearer = self._sign_in = bearers.SignedInBearer(client, self._renewals)
            elif spec.oauth.flow == "clientCredentials":
                bearer = bearers.OwnBearer(client, self._renewals, client.name)
        self.shared = Credentials(bearer=bearer)

    def start(self, on_account: Callable[[], None]) -> None:
        if sign_in := self._sign_in:

            def changed() -> None:
                self.on_account(sign_in.account)
                on_account()

            sign_in.on_change = changed
            self._chores.spawn(sign_in.follow())

    async def close(self) -> None:
        await self._chores.cancel()
        await self._renewals.drain(5)  # A refresh that is cut short may cost the sign-in.
        await self._renewals.cancel()
        if self._client:
            await self._client.close()

    def of(self, caller: Caller, since: float | None = None) -> Credentials:
        if self._sign_in and since is not None:
            self._sign_in.check_unswitched(since)
        if not self._spec.is_personal:
            return self.shared
        headers = {name: self._filled(name, each, caller) for name, each in self._spec.header_templates.items()}
        private = [each for name in filter(is_credential, headers) for each in credentials_in(name, headers[name])]
        return Credentials(headers, self.shared.bearer or self._exchanging(caller), private)

    def _filled(self, name: str, template: Template, caller: Caller) -> str:
        """A server would trim ` root` to another's name, and might take an empty header for none."""
        cannot, values = f"Cutonce cannot act as `{caller.id}` there, as", {}
        for _, hole in template.holes:
            value = values[hole.key] = _value(hole, self._backend, self._spec, caller)
            if value is None or not (text := to_text(value)):
                raise Unauthorized(f"{cannot} `{hole.source[:200]}` has no value for the header `{name}`")
            if text != text.strip() or not text.isprintable():
                raise Unauthorized(f"{cannot} the value of `{hole.source[:200]}` is not fit for the header `{name}`")
        return template.text(values)

    def _exchanging(self, caller: Caller) -> Bearer | None:
        if self._client is None:
            return None
        if not caller.had_jwt:
            raise Unauthorized(f"Cutonce cannot act as `{caller.id}` there, as `flow: exchange` needs a caller's JWT")
        if (key := (caller.id, caller.jwt)) not in self._exchanged:
            from cutonce.backends.bearers import ExchangedBearer

            self._exchanged[key] = ExchangedBearer(self._client, self._renewals, caller)
        return self._exchanged[key]


def values_to_keep(backend: str, spec: BackendSpec, caller: Caller) -> Json:
    """What the headers take from a caller's claims. A value that goes into a credential is left out."""
    plain = [each for name, each in spec.header_templates.items() if not is_credential(name)]
    holes = [hole for each in plain for _, hole in each.holes if _reads_claims(hole)]
    return {hole.source: _value(hole, backend, spec, caller) for hole in holes}


def _reads_claims(hole: Expression) -> bool:
    return "caller" in hole.paths and "claims" in (hole.paths["caller"] or ["claims"])


def _value(hole: Expression, backend: str, spec: BackendSpec, caller: Caller) -> Any:
    if caller.kept is not None and _reads_claims(hole):
        return caller.kept.get(backend, {}).get(hole.source)
    try:
        return hole.evaluate({"caller": caller.json | {"claims": caller.claims or {}}, "vars": spec.vars})
    except ExpressionError:  # Its text could quote a claim.
        return None
