"""Backends' OAuth tokens. They are encrypted, so a copy of the ledger alone signs nobody in."""

import base64
import contextlib
import hashlib
import os
import secrets
import tempfile
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import sqlalchemy as sa

from cutonce.errors import UserError
from cutonce.ledger.database import Conflict, Part
from cutonce.ledger.tables import tokens
from cutonce.policy.auth import SHORTEST_KEY

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_NONCE = 12
_MAKE_ONE = "Make one with `openssl rand -hex 24`, and give every replica the same."


class Entry(NamedTuple):
    sealed: str = ""
    """Differs after every change, so it also serves as the entry's version."""
    wanted: str | None = None
    """Scopes that the backend has asked for since the sign-in."""


class Vault(Part):
    async def get(self, name: str) -> Entry:
        rows = await self._database.rows(sa.select(tokens.c.sealed, tokens.c.wanted).where(tokens.c.name == name))
        return Entry(**rows[0]) if rows else Entry()

    async def put(self, name: str, sealed: str) -> None:
        await self._ensure(name)
        await self._database.change(
            tokens.update().where(tokens.c.name == name), {"sealed": sealed, "wanted": None, "lease_until": None}
        )

    async def take(self, name: str) -> str:
        """Removes an entry, and returns what was sealed in it."""
        rows = await self._database.rows(tokens.delete().where(tokens.c.name == name).returning(tokens.c.sealed))
        return rows[0]["sealed"] if rows else ""

    async def want(self, name: str, scopes: str) -> None:
        await self._database.change(tokens.update().where(tokens.c.name == name), {"wanted": scopes})

    async def claim(self, name: str, seen: str, lease: float) -> bool:
        """Of those who would renew the entry that they have `seen`, lets one."""
        if not seen:
            await self._ensure(name)
        now = self._clock()
        free = tokens.c.lease_until.is_(None) | (tokens.c.lease_until < now)
        return bool(await self._database.change(self._update(name, seen).where(free), {"lease_until": now + lease}))

    async def release(self, name: str, seen: str, sealed: str, expires_at: float | None) -> bool:
        """Ends a claim. False if someone has signed in or out meanwhile, and that stands."""
        values = {"sealed": sealed, "lease_until": None, "expires_at": expires_at}
        return bool(await self._database.change(self._update(name, seen), values))

    async def drop_expired(self) -> None:
        await self._database.change(
            tokens.delete().where(tokens.c.expires_at <= self._clock(), tokens.c.lease_until.is_(None))
        )

    def seal(self, name: str, plain: bytes) -> str:
        nonce = secrets.token_bytes(_NONCE)
        return base64.b64encode(nonce + self.cipher.encrypt(nonce, plain, name.encode())).decode()

    def unseal(self, name: str, sealed: str) -> bytes | None:
        """None if it was sealed with another key, or under another name."""
        from cryptography.exceptions import InvalidTag

        with contextlib.suppress(InvalidTag, ValueError):
            data = base64.b64decode(sealed)
            return self.cipher.decrypt(data[:_NONCE], data[_NONCE:], name.encode())
        return None

    @cached_property
    def cipher(self) -> "AESGCM":
        """Raises a `UserError` if there is no key."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM  # Slow to load.

        key, origin = os.environ.get("CUTONCE_KEY", "").strip(), "CUTONCE_KEY"
        if not key and (file := self._database.key_file):
            key, origin = _key_in(file), f"The key in {file}"
        elif not key:
            raise UserError(f"To keep tokens in a PostgreSQL ledger, set CUTONCE_KEY. {_MAKE_ONE}")
        if len(key) < SHORTEST_KEY:
            raise UserError(f"{origin} needs {SHORTEST_KEY} characters or more. {_MAKE_ONE}")
        return AESGCM(hashlib.sha256(os.fsencode(key)).digest())

    def _update(self, name: str, seen: str) -> sa.Update:
        return tokens.update().where(tokens.c.name == name, tokens.c.sealed == seen)

    async def _ensure(self, name: str) -> None:
        with contextlib.suppress(Conflict):
            await self._database.change(tokens.insert(), {"name": name, "sealed": ""})


def _key_in(file: Path) -> str:
    """A new key appears whole and for its owner alone, and of several made at once the first stays."""
    try:
        if not file.exists():
            with tempfile.NamedTemporaryFile("w", dir=file.parent) as draft, contextlib.suppress(FileExistsError):
                draft.write(secrets.token_hex(32))
                draft.flush()
                os.fsync(draft.fileno())
                os.link(draft.name, file)
        return file.read_text(errors="replace").strip()
    except OSError as error:
        raise UserError(
            f"The key file {file} cannot be used: {error.strerror}. Mend that, or set CUTONCE_KEY."
        ) from None
