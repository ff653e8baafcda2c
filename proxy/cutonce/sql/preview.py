"""What a text of SQL would do to one database."""

from cutonce.sql import migration, postgresql, rating, sqlite
from cutonce.sql.effects import Database, Dialect, Effect
from cutonce.sql.statements import parse, split

DIALECTS: dict[str, Dialect] = {"postgresql": postgresql, "sqlite": sqlite}


async def effect_of(database: Database, sql: str) -> Effect:
    """Sends only reads."""
    pieces = split(sql, database.dialect)
    if len(pieces) == 1 and (statement := parse(pieces[0])):
        return await DIALECTS[database.dialect].preview(database, statement)
    only_defines = rating.risk(sql) == rating.REVERSIBLE and "insert" not in sql.lower()
    effect = await migration.preview(database, pieces) if database.dialect == "postgresql" else Effect()
    effect.no_undo = "" if only_defines else "it is not one INSERT, UPDATE or DELETE"
    return effect
