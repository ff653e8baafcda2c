"""What a change to a PostgreSQL schema would lose. The statement gives the names, and the catalog gives the rest."""

import re

from cutonce.sql.statements import Piece
from cutonce_adapters.base import Json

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
_PLAIN_TYPE = re.compile(r"(?!.*\b(?:USING|COLLATE)\b)[\w ]+(?:\([\d, ]+\)[\w ]*)?(?:\[\])?", re.I)


def targets(statement: Piece) -> list[Json]:
    """What a statement drops, empties or gives another type, as `templates/losses.sql` takes it."""
    if drop := statement.match(_DROP):
        kind, names = drop["kind"].name or "truncate", drop["names"].items()
        return [_target(kind, (each.match(_NAME) or {"name": each}) | {"cascades": drop["cascades"]}) for each in names]
    table = statement.match(_ALTER) or {}
    actions = (
        (kind, each.match(form)) for each in table.pop("actions", Piece()).items() for kind, form in _ACTIONS.items()
    )
    return [_target(kind, table | action) for kind, action in actions if action]


def _target(kind: str, parts: dict[str, Piece]) -> Json:
    found: Json = {name: bool(each) if name in ("alone", "cascades") else each.text for name, each in parts.items()}
    return found | {"kind": kind, "type": found["type"] if _PLAIN_TYPE.fullmatch(found.get("type", "")) else None}
