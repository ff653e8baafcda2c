"""What a PostgreSQL schema change would lose, and what each statement of a migration would do."""

from dataclasses import replace

from cutonce.calls.answers import Refusal
from cutonce.sql import postgresql
from cutonce.sql.effects import Database, Effect
from cutonce.sql.rendering import render
from cutonce.sql.statements import Piece, parse

_PART = r"(?:[\w$]++|\0++)"
_NAME = rf"(?P<alone>ONLY\b)?\s*(?P<name>{_PART}(?:\s*\.\s*{_PART})*+(?:\s*\(\x01*\))?)[\s*]*"
_DROP = (
    r"(?:TRUNCATE\b(?:\s+TABLE\b)?|DROP\s+(?:MATERIALIZED\s+|FOREIGN\s+)?"
    r"(?P<kind>TABLE|VIEW|INDEX|SEQUENCE|SCHEMA|TYPE|DOMAIN|FUNCTION|PROCEDURE|EXTENSION)\b"
    r"(?:\s+CONCURRENTLY\b)?(?:\s+IF\s+EXISTS\b)?)"
    r"(?P<names>.+?)(?:\b(?:RESTART|CONTINUE)\s+IDENTITY\s*)?(?:\b(?P<cascades>CASCADE)|\bRESTRICT)?"
)
_ALTER = rf"ALTER\s+TABLE\b\s*(?:IF\s+EXISTS\b\s*)?{_NAME}(?P<actions>.+)"
_ACTIONS = {
    "constraint": rf"DROP\s+CONSTRAINT\b\s*(?:IF\s+EXISTS\b\s*)?(?P<part>{_PART}).*",
    "column": rf"DROP\b(?!\s+CONSTRAINT\b)\s*(?:COLUMN\b\s*)?(?:IF\s+EXISTS\b\s*)?(?P<part>{_PART}).*",
    "retype": rf"ALTER\b\s*(?:COLUMN\b\s*)?(?P<part>{_PART})\s*(?:SET\s+DATA\s+)?TYPE\b(?P<type>.+)",
}


async def preview(database: Database, pieces: list[Piece]) -> Effect:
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
