"""What a text of SQL would do: the rows of one write, the losses of a schema change, or each step of a migration."""

import re
from dataclasses import replace

from cutonce.calls.answers import Refusal, Status
from cutonce.sql import postgresql, rating, sqlite
from cutonce.sql.effects import Database, Dialect, Effect
from cutonce.sql.rendering import render
from cutonce.sql.statements import NAME, Piece, parse, split

DIALECTS: dict[str, Dialect] = {"postgresql": postgresql, "sqlite": sqlite}

_TRANSACTION = r"(?P<opens>BEGIN|START)\b.*|(COMMIT|END|ABORT|ROLLBACK(?!.*\bTO\b))\b.*"
_NAME = rf"(?P<alone>ONLY\b)?\s*(?P<name>{NAME}(?:\s*\.\s*{NAME})*+(?:\s*\(\x01*\))?)[\s*]*"
_DROP = (
    r"(?:TRUNCATE\b(?:\s+TABLE\b)?|DROP\s+(?:MATERIALIZED\s+|FOREIGN\s+)?"
    r"(?P<kind>TABLE|VIEW|INDEX|SEQUENCE|SCHEMA|TYPE|DOMAIN|FUNCTION|PROCEDURE|EXTENSION|TRIGGER|POLICY|RULE)\b"
    rf"(?:\s+CONCURRENTLY\b)?(?:\s+IF\s+EXISTS\b)?(?:\s*(?P<part>{NAME})\s*\bON\b)?)"
    r"(?P<names>.+?)(?:\b(?:RESTART|CONTINUE)\s+IDENTITY\s*)?(?:\b(?P<cascades>CASCADE)|\bRESTRICT)?"
)
_ALTER = rf"ALTER\s+(?:TABLE|TYPE)\b\s*(?:IF\s+EXISTS\b\s*)?{_NAME}(?P<actions>.+)"
_ACTIONS = {
    "constraint": rf"DROP\s+CONSTRAINT\b\s*(?:IF\s+EXISTS\b\s*)?(?P<part>{NAME}).*",
    "redefine": r"(RENAME\s+VALUE|(DROP|ALTER)\s+ATTRIBUTE)\b(?!\s*(TO|TYPE|CASCADE|RESTRICT)\b)(?P<rest>.+)",
    "column": rf"DROP\b\s*(?:COLUMN\b\s*)?(?:IF\s+EXISTS\b\s*)?(?P<part>{NAME})\s*(CASCADE|RESTRICT)?",
    "retype": rf"ALTER\b\s*(?:COLUMN\b\s*)?(?P<part>{NAME})\s*(?:SET\s+DATA\s+)?TYPE\b(?P<type>.+)",
}


async def effect_of(database: Database, sql: str) -> Effect:
    """Sends only reads."""
    pieces = split(sql, database.dialect)
    if len(pieces) == 1 and (statement := parse(pieces[0])):
        return await DIALECTS[database.dialect].preview(database, statement)
    marks = "".join("." if (it := each.match(_TRANSACTION)) is None else "(" if it["opens"] else ")" for each in pieces)
    bodies = sum(each.match(r"CREATE\b.*\bBEGIN\b.*") is not None for each in pieces)  # Each has an END of its own.
    # A ROLLBACK in a later call would take nothing back, and a call that fails after a COMMIT would have written.
    if not re.fullmatch(r"\(\.*\)|\.*", marks.replace(")", "", bodies)):
        raise Refusal(Status.INVALID, "Each call is one transaction: put BEGIN first and COMMIT last, or use neither.")
    effect = await _migration(database, pieces) if database.dialect == "postgresql" else Effect()
    only_defines = rating.risk(sql) == rating.REVERSIBLE and "insert" not in sql.lower()
    effect.no_undo = "" if only_defines else "it is not one INSERT, UPDATE or DELETE"
    return effect


async def _migration(database: Database, pieces: list[Piece]) -> Effect:
    """Running the earlier statements would write, so each one is judged against the database as it is now."""
    if len(pieces) == 1:
        return await _effect(database, pieces[0])
    own = [(it, await _effect(database, it)) for it in pieces if it.match(r"(BEGIN|START|COMMIT|END)\b.*") is None]
    statements = [{"statement": piece.text[:200]} | effect.impact for piece, effect in own]
    impact = {"statements": statements, "note": "Each is counted as if those before it had not run."}
    return Effect(impact=impact if own else {}, pin=[effect.pin or effect.impact for _, effect in own])


async def _effect(database: Database, piece: Piece) -> Effect:
    try:
        if statement := parse(piece):
            effect = await postgresql.preview(replace(database, max_bytes=0), statement)  # It then only counts.
            return Effect(impact=effect.impact or {"unknown": effect.no_undo} if effect.pin else {}, pin=effect.pin)
        query = render("postgresql/losses", targets=(targets := _targets(piece)))
        return Effect(impact=(await postgresql.query(database, query))[0]["losses"] if targets else {})
    except Refusal as error:
        return Effect(impact={"unknown": str(error).partition(': "')[0]})  # What follows may be a row's value.


def _targets(statement: Piece) -> list[dict[str, str]]:
    """What a statement drops, empties or gives another type."""
    if head := statement.match(_DROP):
        found = [(head["kind"].name or "truncate", it.match(_NAME) or {"name": it}) for it in head.pop("names").items()]
    else:
        actions = (head := statement.match(_ALTER) or {}).pop("actions", Piece()).items()
        found = [(kind, parts) for it in actions for kind, form in _ACTIONS.items() if (parts := it.match(form))]
    return [{name: it.text for name, it in (head | parts).items()} | {"kind": kind} for kind, parts in found]
