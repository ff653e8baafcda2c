"""The PostgreSQL dialect. Its SQL is in `templates/postgresql/`: start at `preview.sql` and `write.sql`."""

import json
import re
from collections.abc import Sequence
from typing import Any, cast

from cutonce.calls.changes import UNKNOWN
from cutonce.sql.effects import Cells, Database, Effect, Row, Table, key_of
from cutonce.sql.literals import identifier
from cutonce.sql.printed import number
from cutonce.sql.rendering import render
from cutonce.sql.statements import Piece, Statement, only_reads, varies
from cutonce_adapters.base import Json

_ACTIONS = {"create": ("insert", "delete"), "update": ("update", "update"), "delete": ("delete", "insert")}
"""For each kind of change, the verb that makes it and the verb that takes it back."""
_SELECT = r"SELECT\b(\s*DISTINCT\b(\s*ON\s*\(\x01*\))?)?(?P<list>.*?)(?P<from>(?<!DISTINCT )\bFROM\b.*?)?(\bWHERE\b.*)?"


async def query(database: Database, select: str) -> list[Json]:
    """The rows of a query, which can neither write nor pass the time limit."""
    return list(_answer(await database.ask(render("postgresql/query", select=select, database=database))))


async def preview(database: Database, statement: Statement) -> Effect:
    catalog = {each["name"]: each for each in await query(database, render("postgresql/catalog", s=statement))}
    target = next(iter(catalog))
    selected = _selecting(statement, catalog[target])
    values = {"s": statement, "catalog": catalog, "target": target, "selected": selected, "database": database}
    seen = _answer(await database.ask(render("postgresql/preview", **values)))
    counts = {target: {}} | seen["counts"]
    reasons = [f"`{name}` {why}" for name in counts if (why := catalog[name]["unseen"])]
    reasons += [seen["problem"]] if seen["problem"] else []
    effect = Effect(has_triggers=catalog[target]["has_triggers"])
    if reasons:
        effect.pin, effect.impact = seen["digest"], {"changeCounts": seen["counts"]} if seen["counts"] else {}
    else:
        effect.rows = [Row(each["table"], each["old"], each["new"]) for each in seen["changes"]]
    for name, actions in counts.items():
        reasons += _examine(effect, catalog[name], actions, {statement.verb} if name == target else set())
    given = [*statement.sets.values(), statement.returning, *(each for row in statement.values or () for each in row)]
    if not all(only_reads(f"SELECT {each}") for each in set(given) if each and each.text.upper() != "DEFAULT"):
        reasons.append("it calls a function that may write")
    effect.no_undo = next(iter(reasons), "")
    if effect.rows is not None:
        exact = not any("may write" in each for each in reasons)
        effect.checked = render("postgresql/checked", **values, digest=seen["digest"], exact=exact)
    return effect


def _examine(effect: Effect, table: Json, actions: Json, verbs: set[str]) -> list[str]:
    """Adds a table to the effect, with what triggers do to its rows. Returns why these could not be put back."""
    name, key, rows = table["name"], table["key"], [row for row in effect.rows or () if row.table == table["name"]]
    assigned = {column for row in rows if row.before for column in row.after or ()}
    verbs, undoing = verbs | {_ACTIONS[each][0] for each in actions}, {_ACTIONS[each][1] for each in actions}
    now, later = ([each for each in table["triggers"] if these & set(each["on"])] for these in (verbs, undoing))
    if now:
        effect.impact.setdefault("triggers", []).extend(f"{each['name']} on {name}" for each in now)
    stamps, restamps = ({column for each in these for column in each["stamps"]} for these in (now, later))
    derived = {column for column, sql in table["generated"].items() if any(each in sql for each in assigned | stamps)}
    table["unknown"] = sorted(stamps | table["generated"].keys())
    for new in (row.after for row in rows if row.after):
        new |= dict.fromkeys([*stamps, *derived, *(k for k in new if not isinstance(new[k], str | None))], UNKNOWN)
    # A column that the statement sets must come back, unless it is a time.
    stamped = sorted(each for each in restamps if each not in assigned or table["types"][each].startswith("time"))
    if "delete" in actions and (reset := [each for each in stamped if not re.match("time|tsv", table["types"][each])]):
        effect.impact.setdefault("undoMayChange", []).extend(f"{name}.{each}" for each in reset)
    if "create" in actions:  # Taking a later update back stamps the new row, which is then still as it was made.
        counters = (column for each in table["triggers"] if "update" in each["on"] for column in each["stamps"])
        stamped += sorted(each for each in set(counters) - set(stamped) if re.match("time|.*int", table["types"][each]))
    kept = {each: table[each] for each in ("sql", "key", "types")}
    effect.tables[name] = cast(Table, kept | {"generated": list(table["generated"]), "stamped": stamped})
    why = [f"the trigger `{each['name']}` on `{name}` may write elsewhere" for each in now + later if each["writes"]]
    why += [f"this database user may not {verb} rows of `{name}`" for verb in undoing - set(table["allowed"])]
    rekeyed = any(UNKNOWN in key_of(key, old, new) for _, old, new in rows if old)
    table["can_read_back"] = key and not (rekeyed or restamps & set(key) or assigned & set(table["identities"]))
    if actions and not table["can_read_back"]:
        why.append(f"the database gives rows of `{name}` a new key" if key else f"`{name}` has no primary key")
    return why


def _selecting(s: Statement, table: Json) -> str | None:
    """A query for the rows that the statement itself writes. None if running one would not be safe, or tell nothing."""
    source = "" if s.values else re.sub(r"(?i)\bnextval\s*\([^()]*\)", "NULL::bigint", s.source.text)
    select = s.source.match(_SELECT) or {"list": Piece(), "from": Piece(source)}
    picking = render("picking", s=s, source=source)
    by_chance = re.search(r"(?i)\b(random\s*\(|tablesample\b)", picking.replace(select["list"].text, "", 1))
    if by_chance or not only_reads(picking) or not {*s.sets, *s.columns} <= table["types"].keys():
        return None
    inputs_vary = varies(f"{s.ctes} {s.joined} {select['from']}")

    def known(column: str, value: Piece | None) -> str | None:
        """The value's SQL, unless it is known only after the write."""
        sql = table["defaults"][column] if value and value.text.lower() == "default" else value and value.text
        is_read = inputs_vary and value and value.match(r"[\0\d.]+|NULL|TRUE|FALSE|DEFAULT") is None
        return sql if sql and not (is_read or varies(sql)) and only_reads(f"SELECT {sql}") else None

    defaults = {column: known(column, Piece("DEFAULT")) for column in table["types"]}
    listed, rows = s.columns or list(table["types"]), s.values or []
    inserted = [defaults | {name: known(name, each) for name, each in zip(listed, row, strict=False)} for row in rows]
    if source:
        is_plain = not re.search(r"(?i)(^|[,.])\s*\*|\bunion\b", select["list"].outline)
        items = (is_plain and select["list"].items()) or [select["list"]] * len(listed)
        listed = listed[: len(items)]
        copied = [name for name, item in zip(listed, items, strict=False) if not (inputs_vary or varies(item))]
        inserted = [defaults | dict.fromkeys(listed) | {name: f"cutonce_source.{identifier(name)}" for name in copied}]
    unknown = {name for row in inserted for name, sql in row.items() if not sql}
    sets = {name: known(name, value) for name, value in s.sets.items()}
    sets |= {name: None for name in sets if unknown & set(re.findall(r'(?i)\bexcluded\."?(\w+)', sets[name] or ""))}
    own = s.conflict and s.conflict.match(r"\((?P<keys>\x01*)\)\s*(WHERE\b(?P<where>.*))?|ON\s+CONSTRAINT(?P<name>.*)")
    values = {"sets": sets, "inserted": inserted, "listed": listed, "query": source, "conflict": own}
    return render("postgresql/selected", s=s, table=table, **values)


async def written(database: Database, effect: Effect, answer: list[Json]) -> tuple[list[Row], list[Json]]:
    said, rows = _answer(answer), list[Row]()
    for name, table in effect.tables.items():
        planned = [row for row in effect.rows or () if row.table == name]
        if name not in said["written"]:  # With no key, they cannot be read back.
            rows += [row._replace(after=row.after and (row.before or {}) | row.after) for row in planned]
            continue
        stored = {key_of(table["key"], each): each for each in said["written"][name]}
        rows += [row._replace(after=stored.pop(key_of(table["key"], *row[1:]), None)) for row in planned if row.before]
        rows += [Row(name, None, each) for each in stored.values()]
    return rows, said["returned"]


async def current(database: Database, table: Table, keys: Sequence[Cells]) -> list[Cells]:
    return [each["cells"] for each in await query(database, render("postgresql/current", table=table, keys=keys))]


def restoring(tables: dict[str, Table], rows: Sequence[Row]) -> str:
    groups: dict[tuple[str, str, tuple[str, ...]], int] = {}
    changes = []
    for name, old, new in rows:
        columns = [each for each in new or () if each not in tables[name]["generated"]]
        columns = [each for each in columns if not (old and new and old[each] == new[each])]
        group = name, "insert" if old is None else "delete" if new is None else "update", tuple(columns)
        changes.append({"table": name, "old": old, "new": new, "group": groups.setdefault(group, len(groups))})
    return render("postgresql/restore", tables=tables, groups=groups, changes=changes)


def shown(kind: str, cell: str) -> Any:
    """A number that JSON's readers would round stays text."""
    if kind == "boolean":
        return cell == "t"
    return int(cell) if kind in ("smallint", "integer", "bigint") and abs(int(cell)) < 2**53 else cell


def _answer(rows: list[Json]) -> Any:
    return json.loads(rows[0]["answer"], parse_float=number)
