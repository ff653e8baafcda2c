"""SQLite, as a `Dialect`. A cell is an SQL literal that the database wrote."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.changes import UNKNOWN
from cutonce.sql.effects import Cells, Database, Effect, Row, Table, key_of
from cutonce.sql.literals import identifier
from cutonce.sql.rendering import render
from cutonce.sql.statements import Statement, only_reads, varies
from cutonce_adapters.base import Json

_CONSTANT = re.compile(r"[-+]?[\d.]+|x?'(?:[^']|'')*+'|null|true|false", re.I)
_UNREADABLE = "its rows cannot be found by a plain read"


async def preview(database: Database, s: Statement) -> Effect:
    *schema, name = (part.name for part in s.table.items("."))
    used = {each.text for row in [*(s.values or ()), s.sets.values()] for each in row if each}
    values = ", ".join(["1", *(each for each in used if not _CONSTANT.fullmatch(each))])
    source = s.joined or (f"({s.source})" if s.source and s.values is None else "t")
    if schema not in ([], ["main"]) or not only_reads(f"{s.ctes} SELECT {values} FROM {source} WHERE {s.where or 1}"):
        return Effect(no_undo=_UNREADABLE)
    effect = Effect()
    try:
        [effect.impact] = await database.ask(render("sqlite/count", s=s, name=name))
        [found] = await database.ask(render("sqlite/catalog", s=s, name=name))
        if triggers := json.loads(found["triggers"]):
            effect.impact["triggers"], effect.has_triggers = triggers, True
        effect.no_undo = found["obstacle"] or await _find_rows(database, s, found, effect)
    except Refusal as error:
        if re.search(r"no such (column|table): (?!pragma_)|values for \d+ columns", str(error)):
            raise
        effect.no_undo = _UNREADABLE
    return effect


async def _find_rows(database: Database, s: Statement, found: Json, effect: Effect) -> str:
    """Gives the effect its rows and its checked write, or says why there can be no undo."""
    columns, shown_as = json.loads(found["columns"]), found["shown"]
    key, generated, unique = ([n for n in columns if columns[n][flag]] for flag in ("key", "generated", "unique"))
    types, spelt = {n: column["affinity"] for n, column in columns.items()}, {n.lower(): n for n in columns}
    table = Table(sql=f"main.{identifier(found['name'])}", key=key, types=types, generated=generated, stamped=[])
    target = s.conflict and s.conflict.match(r"\((?P<names>\x01*)\)")
    conflict = [spelt.get(each.name.lower()) for each in target["names"].items()] if target else []
    listed = [spelt.get(n.lower()) for n in s.columns] or [n for n in columns if n not in generated]
    sets = {spelt.get(n.lower()): value for n, value in s.sets.items()}
    by_chance = re.search(r"\brandom\w*\s*\(", f"{s.ctes} {s.joined} {s.where} {'' if s.values else s.source}", re.I)
    if None in [*conflict, *listed, *sets] or (s.conflict is not None and not conflict) or by_chance:
        return _UNREADABLE
    varying = {n for n in columns if n in generated or not (n in listed or _CONSTANT.fullmatch(columns[n]["fallback"]))}
    given = s.values or [[s.source] * len(listed)]
    varying |= {n for row in given for n, value in zip(listed, row, strict=False) if varies(f"{s.ctes} {value}")}
    excluded = [n.lower() for n in varying if s.conflict]
    for n, value in sets.items():
        if varies(f"{s.ctes} {s.joined} {value}") or any(each in str(value).lower() for each in excluded):
            sets[n] = None
    parts = {"s": s, "table": table, "listed": listed, "columns": columns, "sets": sets, "conflict": conflict}
    query = render("sqlite/rows", **parts, varying=varying, unknown=UNKNOWN, database=database)
    [answer] = await database.ask(query)
    if answer["lines"] is None:
        return f"it changes more than {database.max_rows:,} rows or {database.max_bytes:,} bytes"
    rows = [Row(shown_as, *(_cells(table, side) for side in line)) for line in json.loads(answer["lines"])]
    outcomes = [(row.before or {}) | (row.after or {}) for row in rows]
    if obstacle := _obstacle(rows, outcomes, key, conflict, unique):
        return obstacle
    known = [n for n in columns if n not in generated and all(cells[n] != UNKNOWN for cells in outcomes)]
    effect.tables, effect.rows, effect.impact = {shown_as: table}, rows, {}
    effect.checked = render("sqlite/checked", **parts, preview=query, **answer, known=known, outcomes=outcomes)
    return ""


def _obstacle(rows: list[Row], outcomes: list[Cells], key: list[str], conflict: list[Any], unique: list[str]) -> str:
    """What in the rows themselves would keep one statement from putting them back."""
    olds, updates = [row.before for row in rows if row.before], [row for row in rows if row.before and row.after]
    matched = [key_of(conflict or key, row.before or row.after) for row in rows if row.before or conflict]
    if any(None in key_of(key, cells) for cells in olds + outcomes):
        return "a row's key is NULL"
    if any(UNKNOWN in each for each in matched + [key_of(key, row.after) for row in updates]):
        return "a row's key is not known beforehand"
    if len(set(matched)) < len(matched):
        return "it matches a row more than once"
    if 0 < len(olds) < len(rows):
        return "it both adds and changes rows, which no one statement of SQLite takes back"
    for n in unique:  # SQLite checks after each row, so the order of the undo would matter.
        moves = [(old[n], new[n]) for _, old, new in updates if old and new and new.get(n, old[n]) != old[n]]
        if {old for old, _ in moves} & {new for _, new in moves} - {None}:
            return f"a row takes another's value of `{n}`, which is unique"
    return ""


async def written(database: Database, effect: Effect, answer: list[Json]) -> tuple[list[Row], list[Json]]:
    [(name, table)], planned = effect.tables.items(), effect.rows or []
    if len(answer) < len(planned):
        raise Refusal(Status.FAILED, "The rows are no longer those that were shown, so nothing was written.")
    olds = {key_of(table["key"], row.before, row.after): row.before for row in planned if row.before and row.after}
    whole = [_cells(table, json.loads(each.pop("cutonce_row"))) for each in answer]
    rows = [Row(name, olds.get(key_of(table["key"], cells)), cells) for cells in whole]
    return rows if any(row.after for row in planned) else planned, [each for each in answer if each]


async def current(database: Database, table: Table, keys: Sequence[Cells]) -> list[Cells]:
    found = await database.ask(render("sqlite/current", table=table, keys=keys)) if keys else []
    return [_cells(table, json.loads(each["cutonce_row"])) for each in found]


def restoring(tables: dict[str, Table], rows: Sequence[Row]) -> str:
    """The rows are all added, all changed or all deleted, as `_obstacle` lets no other write have an undo."""
    return render("sqlite/restoring", table=tables[rows[0].table], rows=rows)


def shown(kind: str, cell: str) -> Any:
    if cell.startswith("'"):
        return cell[1:-1].replace("''", "'")
    number = json.loads(cell) if cell[-1].isdigit() else None
    return number if number is not None and abs(number) < 2**53 else cell


def _cells(table: Table, side: Any) -> Any:
    return dict(zip(table["types"], side, strict=True)) if isinstance(side, list) else side
