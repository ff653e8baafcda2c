"""Keeps each large value of a plan once.

A write's arguments recur in what is shown, in its step, in its undo and in its changes. So a large part of any of these
documents is stored apart, under its digest, and the document says where it belongs.
"""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import sqlalchemy as sa

from cutonce.ledger.records import LedgerError
from cutonce.ledger.tables import Abridged, Document, contents, large_values, steps
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode, encode

_LARGE = 32 << 10
_MOST_MEMBERS = 200
_DEEPEST = 8
"""Anything wider or deeper than these is kept as one value, since each member is encoded to measure it."""
_DOCUMENTS = {column.key for column in (*contents.c, *steps.c) if isinstance(column.type, Document)}
_SEARCHED = ("args", "calls")
"""In a plan, these are masked."""

_OF_PLAN = large_values.c.plan_id == sa.bindparam("plan")
_DIGESTS = sa.select(large_values.c.digest).where(_OF_PLAN)
_TEXT = sa.select(large_values.c.text).where(_OF_PLAN, large_values.c.digest == sa.bindparam("digest"))


def write(connection: sa.Connection, statement: sa.Insert | sa.Update, plan_id: str, values: Json) -> bool:
    """Writes a row of this plan's contents or steps. False if there is none to update."""
    values, new = dict(values), dict[str, Json]()
    for column, value in values.items():
        if column in _DOCUMENTS and value and len(text := encode(value)) >= _LARGE:
            values[column] = abridged = Abridged(plan_id, [decode(text)], [])
            searched = column in _SEARCHED and "number" not in values
            for path, part in _take_out(abridged.rest, 0, text, []):
                abridged.gaps.append((path, digest := hashlib.sha256(part).hexdigest()))
                row = new.setdefault(digest, {"plan_id": plan_id, "digest": digest, "text": part.decode()})
                row["searched"] = searched or row.get("searched", False)
    written = connection.execute(statement, values).rowcount != 0
    if written and new and (missing := new.keys() - set(connection.scalars(_DIGESTS, {"plan": plan_id}))):
        connection.execute(large_values.insert(), [new[digest] for digest in missing])
    return written


def restored(connection: sa.Connection, row: Mapping[Any, Any]) -> Mapping[Any, Any]:
    if Abridged not in map(type, row.values()):
        return row
    return {name: _whole(connection, each) if isinstance(each, Abridged) else each for name, each in row.items()}


def _take_out(parent: Any, key: Any, text: bytes, above: list[Any]) -> Iterator[tuple[list[Any], bytes]]:
    """Removes the innermost large parts of a large member, whose JSON is `text`. Gives each with its path."""
    value, path = parent[key], [*above, key]
    opens = isinstance(value, (dict, list)) and len(value) <= _MOST_MEMBERS and len(path) <= _DEEPEST
    members = () if not opens else value.items() if isinstance(value, dict) else enumerate(value)
    large = [(name, part) for name, each in members if len(part := encode(each)) >= _LARGE]
    for name, part in large:
        yield from _take_out(value, name, part, path)
    if not large:
        parent[key] = None
        yield path, text


def _whole(connection: sa.Connection, abridged: Abridged) -> Any:
    for (*above, key), digest in abridged.gaps:
        parent = abridged.rest
        for each in above:
            parent = parent[each]
        if (text := connection.scalar(_TEXT, {"plan": abridged.plan_id, "digest": digest})) is None:
            raise LedgerError(f"Plan {abridged.plan_id} passed `audit.retention`, and was deleted while it was read.")
        parent[key] = decode(text)
    return abridged.rest[0]
