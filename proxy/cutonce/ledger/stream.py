"""The calls and the events as one stream, which a reader can leave and resume with no gap or repeat."""

import asyncio
import re
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, Self

import sqlalchemy as sa

from cutonce.errors import UserError
from cutonce.ledger.audit import shown_call
from cutonce.ledger.database import Database
from cutonce.ledger.tables import calls, events, horizons
from cutonce.values.scrubbing import scrubbed
from cutonce_adapters.base import Json

_PAGE = 500
_POLL = 0.25
_TABLES = (calls, events)
_WRITERS = sa.text(
    "SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock' AND granted "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) "
    "AND relation IN ('calls'::regclass, 'events'::regclass)"
)


class Cursor(NamedTuple):
    """The last id that was read from each table."""

    calls: int
    events: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := re.fullmatch(r"(\d{1,18})-(\d{1,18})", text.strip(), re.ASCII)):
            raise UserError(f"`{text[:50]}` is not a cursor. Give the `cursor` of the last line that you read.")
        return cls(*map(int, found.groups()))

    def __str__(self) -> str:
        return f"{self.calls}-{self.events}"


async def stream(database: Database, after: Cursor | None, *, follow: bool) -> AsyncIterator[Json]:
    """With no cursor, it starts at the oldest row that is kept."""
    at = list(after or (0, 0))
    known = [0, 0] if after else await _horizons(database)
    while True:
        ends = await _settled(database)
        if any(mine > end for mine, end in zip(at, ends, strict=True)):
            raise UserError(f"The cursor is past the end of {database.name}. Is it from another ledger?")
        while at != ends:
            pages = [deque(await _page(database, *each)) for each in zip(_TABLES, at, ends, strict=True)]
            gone = await _horizons(database)  # After the pages, so that rows which went meanwhile are noticed.
            if any(last > max(mine, told) for last, mine, told in zip(gone, at, known, strict=True)):
                yield {"cursor": str(Cursor(*at)), "event": "dropped", "reason": "They passed `audit.retention`."}
            known, more = gone, [len(page) == _PAGE for page in pages]
            while any(pages) and all(page or not has_more for page, has_more in zip(pages, more, strict=True)):
                source = min((i for i in (1, 0) if pages[i]), key=lambda i: _ended(pages[i][0]))
                at[source] = (row := pages[source].popleft())["id"]
                yield {"cursor": str(Cursor(*at)), **(_event(row) if source else _call(row))}
            at = [
                mine if page or has_more else end
                for mine, page, has_more, end in zip(at, pages, more, ends, strict=True)
            ]
        if not follow:
            return
        await asyncio.sleep(_POLL)


async def _settled(database: Database) -> list[int]:
    """For each table, an id up to which no row can still appear.

    PostgreSQL gives out ids before transactions commit, in any order. Each holds its lock on the table from before it
    has an id, so once those that hold one now have ended, the ids seen so far are final. Writers never wait for this.
    """

    def writers(connection: sa.Connection) -> set[str]:
        return set(connection.scalars(_WRITERS)) if connection.dialect.name == "postgresql" else set()

    def look(connection: sa.Connection) -> tuple[list[int], set[str]]:
        ends = [connection.scalar(sa.select(sa.func.max(table.c.id))) or 0 for table in _TABLES]
        return ends, writers(connection)

    ends, under_way = await database.transact(look)
    while under_way:
        await asyncio.sleep(0.02)
        under_way &= await database.transact(writers)
    return list(map(max, ends, await _horizons(database)))


async def _horizons(database: Database) -> list[int]:
    found = {row["source"]: row["last_id"] for row in await database.rows(horizons.select())}
    return [found.get(table.name, 0) for table in _TABLES]


async def _page(database: Database, table: sa.Table, after: int, end: int) -> Any:
    shown = [column for column in table.c if column.name not in ("outline", "catalog")]
    query = sa.select(*shown).where(table.c.id > after, table.c.id <= end).order_by(table.c.id).limit(_PAGE)
    return await database.rows(query) if after < end else ()


def _ended(row: Any) -> float:
    return float(row["at"] + row.get("seconds", 0))


def _call(row: Any) -> Json:
    return {"event": "call"} | {key: value for key, value in shown_call(row).items() if key != "id"}


def _event(row: Any) -> Json:
    fields = {key: row[key] for key in ("at", "plan_id", "who", "route")} | {"reason": scrubbed(row["reason"])}
    details = scrubbed(row["details"] or {})
    return {"event": row["kind"], **details} | {key: value for key, value in fields.items() if value is not None}
