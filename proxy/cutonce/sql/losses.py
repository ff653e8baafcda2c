"""What a change to a PostgreSQL schema would lose. The statement gives the names, and the catalog gives the rest."""

import re
from collections.abc import Iterator
from typing import Any

from cutonce.sql.rating import outline

# These match a statement's outline, where a `#` stands for each character in quotes or brackets.
_PART = r"(?:[\w$]++|\#++)"
_NAME = rf"{_PART}(?:\s*\.\s*{_PART})*"
_DROP = re.compile(
    r"""(?:DROP\s+(?:MATERIALIZED\s+|FOREIGN\s+)?
        (?P<kind>TABLE|VIEW|INDEX|SEQUENCE|SCHEMA|TYPE|DOMAIN|FUNCTION|PROCEDURE|EXTENSION)\b
        (?:\s+CONCURRENTLY\b)?(?:\s+IF\s+EXISTS\b)? | TRUNCATE\b(?:\s+TABLE\b)?)
        (?P<list>.+?)(?:\b(?:RESTART|CONTINUE)\s+IDENTITY\s*)?(?:\b(?P<cascades>CASCADE)|\bRESTRICT)?""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_DROPPED = re.compile(rf"\s*(?P<alone>ONLY\b\s*)?(?P<name>{_NAME}(?:\s*\#+)?)[\s*]*", re.IGNORECASE)
_ALTER = re.compile(
    rf"ALTER\s+TABLE\b\s*(?:IF\s+EXISTS\b\s*)?(?P<alone>ONLY\b\s*)?(?P<name>{_NAME})[\s*]*(?P<list>.+)",
    re.IGNORECASE | re.DOTALL,
)
_ALTERED = re.compile(
    rf"""\s*(?:DROP|(?P<retype>ALTER))\b\s*(?:COLUMN\b|(?P<constraint>CONSTRAINT)\b)?\s*(?:IF\s+EXISTS\b\s*)?
        (?P<part>{_PART})\s*(?(retype)(?:SET\s+DATA\s+)?TYPE\b(?P<type>.+)|.*)""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_PLAIN_TYPE = re.compile(r"(?!.*\b(?:USING|COLLATE)\b)[\w ]+(?:\([\d, ]+\)[\w ]*)?(?:\[\])?", re.IGNORECASE)


def targets(sql: str) -> Iterator[dict[str, Any]]:
    """What one statement drops, empties or gives another type, as `losses.sql` takes it."""
    if not (head := _DROP.fullmatch(code := outline(sql)) or _ALTER.fullmatch(code)):
        return
    for item in re.compile("[^,]+").finditer(code, *head.span("list")):
        if found := (_DROPPED if head.re is _DROP else _ALTERED).fullmatch(code, *item.span()):
            text = {name: sql[slice(*each.span(name))].strip() for each in (head, found) for name in each.re.groupindex}
            altered = "retype" if text.get("retype") else "constraint" if text.get("constraint") else "column"
            yield {
                "kind": text.get("kind", altered).lower() or "truncate",
                "name": text["name"],
                "part": text.get("part"),
                "type": text["type"] if _PLAIN_TYPE.fullmatch(text.get("type", "")) else None,
                "alone": bool(text["alone"]),
                "cascades": bool(text.get("cascades")),
            }
