"""Sign-in links and sessions of the console. They are here so that any replica honours them."""

from typing import Literal, NamedTuple

import sqlalchemy as sa

from cutonce.ledger.database import Part
from cutonce.ledger.tables import passes

Kind = Literal["link", "session"]


class SignIn(NamedTuple):
    name: str
    expires_at: float
    seal: str | None = None
    """A digest of the key or JWT settings that the approver signed in with. None if they used a sign-in link."""
    roles: list[str] | None = None
    """Those of a token. A key's are looked up in the policy each time."""


_FIELDS = [passes.c[name] for name in SignIn._fields]


class SignIns(Part):
    """Each is found by the digest of its secret, so a copy of the ledger signs nobody in."""

    async def add(self, kind: Kind, digest: str, granted: SignIn) -> None:
        await self._database.change(passes.insert(), {"kind": kind, "digest": digest, **granted._asdict()})

    async def get(self, kind: Kind, digest: str) -> SignIn | None:
        return await self._first(sa.select(*_FIELDS).where(self._live(kind, digest)))

    async def take(self, kind: Kind, digest: str) -> SignIn | None:
        """Removes and returns it. If several callers try at once, only one gets it."""
        return await self._first(passes.delete().where(self._live(kind, digest)).returning(*_FIELDS))

    async def drop_expired(self) -> None:
        await self._database.change(passes.delete().where(passes.c.expires_at <= self._clock()))

    def _live(self, kind: Kind, digest: str) -> sa.ColumnElement[bool]:
        return (passes.c.digest == digest) & (passes.c.kind == kind) & (passes.c.expires_at > self._clock())

    async def _first(self, query: sa.Executable) -> SignIn | None:
        return next((SignIn(**row) for row in await self._database.rows(query)), None)
