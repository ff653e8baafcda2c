"""JSON Web Tokens, checked against the keys that their issuer publishes."""

import asyncio
import logging
import math
import time
from collections.abc import Callable

import jwt

from cutonce_adapters import http
from cutonce_adapters.base import Json, NotSent, Unanswered
from cutonce_adapters.wire import decode

log = logging.getLogger(__name__)

# With a shared secret, whoever can read the key set could sign.
_ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
_FRESH = 300.0
_USABLE = 3600.0
"""Keys outlast a short outage of the issuer, but a withdrawn one must not work for ever."""
_PAUSE = 10.0
"""The least time between fetches, so that made-up key ids cannot make the proxy flood the issuer."""
_CLOCK_SKEW = 30


class BadToken(Exception):
    pass


class KeysUnavailable(Exception):
    pass


def _keys_in(published: Json) -> list[jwt.PyJWK]:
    """An RSA key with no `alg` serves every RSA algorithm. PyJWT would tie it to RS256."""
    keys = []
    for key in published.get("keys", []):
        is_open = isinstance(key, dict) and key.get("kty") == "RSA" and not key.get("alg")
        keys += [key | {"alg": name} for name in _ALGORITHMS if name[:2] in ("RS", "PS")] if is_open else [key]
    return jwt.PyJWKSet(keys).keys


class Issuer:
    def __init__(self, name: str, jwks: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._name = name
        self._url = jwks
        self._clock = clock
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = -math.inf
        self._fetching = asyncio.Lock()

    async def claims(self, token: str, audiences: list[str] | None) -> Json:
        """With no `audiences`, the caller must check whom the token is for."""
        try:
            key = await self._key(jwt.get_unverified_header(token))
            return jwt.decode(
                token,
                key,
                _ALGORITHMS,
                {"require": ["exp"], "verify_aud": audiences is not None},
                audience=audiences,
                issuer=self._name,
                leeway=_CLOCK_SKEW,
            )
        except (jwt.PyJWTError, ValueError) as error:
            raise BadToken(str(error)) from None

    async def _key(self, header: Json) -> jwt.PyJWK:
        if not self._matching(header) or self._clock() > self._fetched + _FRESH:
            async with self._fetching:
                if self._clock() > self._tried + _PAUSE:
                    await self._fetch()
                    self._tried = self._clock()
        if self._clock() > self._fetched + _USABLE:
            raise KeysUnavailable
        if len(keys := self._matching(header)) != 1:
            raise BadToken("Its issuer publishes no such key")
        return keys[0]

    def _matching(self, header: Json) -> list[jwt.PyJWK]:
        signing = (key for key in self._keys if key.public_key_use in ("sig", None))
        return [k for k in signing if header.get("kid") in (k.key_id, None) and header.get("alg") == k.algorithm_name]

    async def _fetch(self) -> None:
        try:
            async with asyncio.timeout(5), http.client({}) as client:
                reply = await http.send(client, "GET", self._url)
                if reply.status != 200:
                    raise Unanswered(f"HTTP {reply.status}")
                self._keys = _keys_in(decode(await http.read(reply, 1 << 20)))
            self._fetched = self._clock()
        except (NotSent, Unanswered, TimeoutError, ValueError, AttributeError, TypeError, jwt.PyJWTError) as error:
            log.error("cannot fetch the keys of `%s`: %s", self._name, str(error) or "no answer")
