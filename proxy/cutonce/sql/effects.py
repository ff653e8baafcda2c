"""What a statement does to a database, and what a dialect must offer to find that out and to take it back."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypedDict

from cutonce.sql.statements import Statement
from cutonce_adapters.base import Json

Cells = dict[str, str | None]
"""By column, a text from which the dialect gets the exact value back, or None for NULL."""


class Table(TypedDict):
    """It is stored with an undo, so it is plain data."""

    sql: str
    """Its name in a statement."""
    key: list[str]
    types: dict[str, str]
    """By column, in the table's order."""
    generated: list[str]
    stamped: list[str]
    """The columns that a trigger sets anew when an undo writes. They are not compared."""


class Row(NamedTuple):
    """One row's change. A side is None where the row does not exist."""

    table: str
    before: Cells | None
    after: Cells | None
    """In a preview, an update has only the columns that it sets, and a cell may be `UNKNOWN`."""


def key_of(key: Sequence[str], cells: Cells | None, changed: Cells | None = None) -> tuple[str | None, ...]:
    """A row's cells in the columns of a key, with those that are `changed` in place of the old ones."""
    return tuple(map(((cells or {}) | (changed or {})).get, key))


@dataclass
class Effect:
    tables: dict[str, Table] = field(default_factory=dict)
    """By the name that is shown."""
    rows: list[Row] | None = None
    """None if they are not known, or too many."""
    no_undo: str = ""
    """Ends the sentence "It cannot be undone, as". The call then waits for a person."""
    impact: Json = field(default_factory=dict)
    pin: Any = None
    """What must stay the same until the write, if that is not the impact."""
    checked: str | None = None
    """What is sent in place of the statement. It writes nothing unless it changes just these rows."""
    has_triggers: bool = False
    """The statement's table has one, whether or not it fires."""


@dataclass(frozen=True)
class Database:
    """A database, as it is reached through a server's tool."""

    dialect: str
    ask: Callable[[str], Awaitable[list[Json]]]
    """Sends SQL that only reads, and gives its rows. Raises `Refusal` with the database's error."""
    max_rows: int
    max_bytes: int
    seconds: float
    """The time limit of one query."""


class Dialect(Protocol):
    """A module for one kind of database."""

    async def preview(self, database: Database, statement: Statement) -> Effect: ...

    async def written(self, database: Database, effect: Effect, answer: list[Json]) -> tuple[list[Row], list[Json]]:
        """From the answer to `effect.checked`: whole rows as they were written, and what the statement returned."""

    async def current(self, database: Database, table: Table, keys: Sequence[Cells]) -> list[Cells]:
        """The whole rows that have these keys, in any order."""

    def restoring(self, tables: dict[str, Table], rows: Sequence[Row]) -> str:
        """SQL that makes all of these changes, or fails with none. The rows are whole, and were just read."""

    def shown(self, kind: str, cell: str) -> Any:
        """A cell of a column of that type, as a JSON value for people."""
