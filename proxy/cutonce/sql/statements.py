"""Cuts an INSERT, UPDATE or DELETE into its clauses.

Each is a piece of the text itself, as sqlglot would write some expressions back with another meaning.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from cutonce.sql import rating

_QUOTED = r"""'(?:[^']|'')*+'|"(?:[^"]|"")*+\""""
_TOKENS = {
    "postgresql": re.compile(
        rf"""(?P<comment>--[^\r\n]*|/\*(?:(?!/\*).)*?\*/) | [eE]'(?:[^'\\]|''|\\.)*+' | {_QUOTED}
           | (?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?P=tag) | (?P<plain>\w[\w$]*+|\s+|(?!/\*)[^'"])""",
        re.S | re.X,
    ),
    "sqlite": re.compile(
        rf"""(?P<comment>--[^\n]*|/\*.*?\*/) | {_QUOTED} | `[^`]*` | \[[^]]*\] | (?P<plain>\w+|\s+|[^'"])""",
        re.S | re.X,
    ),
}
NAME = r"(?:[\w$]++|\0++)"
_TARGET = rf"\s*(?P<only>ONLY\b)?\s*(?P<table>{NAME}(?:\s*\.\s*{NAME})*+)"
_ALIAS = rf"(?:\s*(?:AS\b)?\s*(?!(?:SET|USING|WHERE|RETURNING)\b)(?P<alias>{NAME}))?\s*"
_SET = r"SET\b(?P<sets>.+?)"
_END = r"(?:\bWHERE\b(?P<where>.+?))?(?:\bRETURNING\b(?P<returning>.+))?"
_FORMS = {
    verb: re.compile(rf"\s*(?P<ctes>WITH\b.*?\))?\s*{form}{_END}", re.I | re.S | re.X)
    for verb, form in {
        "delete": rf"DELETE\s+FROM\b{_TARGET}{_ALIAS}(?:USING\b(?P<joined>.+?))?",
        "update": rf"UPDATE\b{_TARGET}{_ALIAS}{_SET}(?:(?<!DISTINCT\s)\bFROM\b(?P<joined>.+?))?",
        "insert": rf"""INSERT\s+INTO\b{_TARGET}(?:\s*AS\b\s*(?P<alias>{NAME}))?\s*
            (?:\((?P<columns>\x01*+)\)(?!\s*(?:\Z|ON\b|RETURNING\b|UNION\b)))?\s*(?:OVERRIDING\s+SYSTEM\s+VALUE\b)?
            (?P<source>(?:(?!\bON\s+CONFLICT\b|\bRETURNING\b).)++)
            (?:ON\s+CONFLICT\b(?P<conflict>.*?)\bDO\s+(?:NOTHING\s*|UPDATE\s+{_SET}))?""",
    }.items()
}
_CHANGING = re.compile(
    r"""\b(?:(?:now|age|random\w*|nextval|currval|lastval|timeofday|\w+_timestamp(?<!to_timestamp)(?<!make_timestamp)
               |gen_random_uuid|uuid_generate_v[14]\w*|uuidv[47]|unixepoch)\s*\([^()]*\)
           |(?:date|time|datetime|julianday)\s*\(\s*\) | strftime\s*\(\s*'[^']*'\s*\)
           |(?:current_(?:date|time|timestamp)|localtime|localtimestamp)\b)
      | '(?:now|today|tomorrow|yesterday)'""",
    re.I | re.X,
)
_CONSTANT = re.compile(r"-?[\d.]+|'(?:[^'\\]|'')*+'|E'(?:[^'\\]|''|\\.)*+'|\$\$[^$]*+\$\$|null|true|false", re.I)


@dataclass(frozen=True)
class Piece:
    """A part of a statement, with no comments."""

    text: str = ""
    dialect: str = "postgresql"

    def __str__(self) -> str:
        return self.text

    def __bool__(self) -> bool:
        return bool(self.text)

    @property
    def outline(self) -> str:
        """As long as the text, with a NUL for each character in quotes and a SOH for each within brackets."""
        parts, depth = [], 0
        for token in _TOKENS[self.dialect].finditer(self.text):
            depth -= token[0] in (")", "]")
            parts.append("\1" * len(token[0]) if depth else token["plain"] or "\0" * len(token[0]))
            depth += token[0] in ("(", "[")
        return "".join(parts)

    def match(self, pattern: str | re.Pattern[str]) -> dict[str, "Piece"] | None:
        """The named groups of a pattern for the whole outline."""
        found = re.fullmatch(pattern, self.outline, re.I | re.S if isinstance(pattern, str) else 0)
        return {name: self._cut(*found.span(name)) for name in found.groupdict()} if found else None

    def items(self, separator: str = ",") -> list["Piece"]:
        ends = [found.start() for found in re.finditer(re.escape(separator), self.outline + separator)]
        pieces = [self._cut(start + 1, end) for start, end in zip([-1, *ends], ends, strict=False)]
        return [each for each in pieces if each]

    @property
    def name(self) -> str:
        """What the database takes this identifier for."""
        if self.text[:1] in "\"'`[":
            return self.text[1:-1].replace('""', '"')
        return re.sub("[A-Z]+", lambda found: found[0].lower(), self.text)

    def _cut(self, start: int, end: int) -> "Piece":
        return Piece(self.text[start:end].strip(), self.dialect)


@dataclass(frozen=True)
class Statement:
    verb: str
    """`insert`, `update` or `delete`."""
    text: Piece
    """All of it but RETURNING."""
    ctes: Piece
    only: Piece
    table: Piece
    alias: Piece
    """Its own, or else the table's name."""
    where: Piece
    """In an INSERT, that of DO UPDATE."""
    returning: Piece
    joined: Piece = field(default_factory=Piece)
    """What follows the FROM of an UPDATE, or USING."""
    sets: dict[str, Piece | None] = field(default_factory=dict)
    """By column. None where only a part of the column is set, or several at once by a query."""
    columns: list[str] = field(default_factory=list)
    source: Piece = field(default_factory=Piece)
    values: list[list[Piece]] | None = None
    """The source's rows, if it is just VALUES."""
    conflict: Piece | None = None
    """What stands between ON CONFLICT and DO."""


def split(sql: str, dialect: str) -> list[Piece]:
    """The statements of a text. Empty if a quote or a comment does not end."""
    tokens = list(_TOKENS[dialect].finditer(sql))
    if "\0" in sql or "\1" in sql or sum(len(token[0]) for token in tokens) < len(sql):
        return []
    return Piece("".join(" " if token["comment"] else token[0] for token in tokens), dialect).items(";")


def parse(piece: Piece) -> Statement | None:
    """None unless it is an INSERT, UPDATE or DELETE of a usual form."""
    for verb, form in _FORMS.items():
        if parts := piece.match(form):
            own: dict[str, Any] = {**parts, "sets": _assignments(parts.get("sets", Piece()))}
            own["alias"] = parts["alias"] or parts["table"].items(".")[-1]
            if verb == "insert":
                is_upsert = piece.match(r".*\bON\s+CONFLICT\b.*") is not None
                own["columns"] = [each.name for each in parts["columns"].items()]
                own |= {"values": _values(parts["source"]), "conflict": parts["conflict"] if is_upsert else None}
            text = (piece.match(r"(?P<text>.*?)\bRETURNING\b.*") or {"text": piece})["text"]
            return Statement(verb, text, **own)
    return None


def _assignments(sets: Piece) -> dict[str, Piece | None]:
    found: dict[str, Piece | None] = {}
    for each in sets.items():
        if several := each.match(r"\((?P<names>\x01*)\)\s*=\s*(?:ROW\s*)?\((?P<values>\x01*)\)"):
            names = [name.name for name in several["names"].items()]
            values = several["values"].items() if several["values"].match(r"(SELECT|WITH)\b.*") is None else []
            found |= dict.fromkeys(names) | dict(zip(names, values, strict=False))
        elif one := each.match(rf"(?P<name>{NAME})(?P<part>[^=]*)=(?P<value>.*)"):
            found[one["name"].name] = None if one["part"] else one["value"]
    return found


def _values(source: Piece) -> list[list[Piece]] | None:
    if source.match(r"DEFAULT\s+VALUES") is not None:
        return [[]]
    listed = source.match(r"VALUES(?P<rows>(?:\s*\(\x01*+\)\s*,?)++)")
    return [Piece(row.text[1:-1], row.dialect).items() for row in listed["rows"].items()] if listed else None


def varies(sql: object) -> bool:
    """Whether it may give another value each time, as the clock or a sequence does."""
    return _CHANGING.search(str(sql)) is not None


def only_reads(query: str) -> bool:
    """Whether a query calls nothing that may write, apart from taking a sequence's next number."""
    steady = _CHANGING.sub(lambda found: "'now'" if found[0][0] == "'" else "NULL", query)
    return bool(_CONSTANT.fullmatch(query.removeprefix("SELECT "))) or rating.risk(steady) == rating.READ


def counting_query(query: str) -> str:
    """A read that gives, as `n`, the number of rows that a lone DELETE or UPDATE selects. Empty if there is none."""
    pieces = split(re.sub(r"(?i)\A\s*UPDATE\s+OR\s+\w+", "UPDATE", query), "sqlite")
    if len(pieces) != 1 or not rating.written_tables(query) or not (s := parse(pieces[0])) or s.source or s.joined:
        return ""
    # A DELETE goes to the real table, where a SELECT would see a CTE of that name.
    shadowed = re.search(rf"(?i)\b{re.escape(s.table.name)}\W*(\(.*\))?\s*AS\b", s.ctes.text)
    table = f"{s.only} {s.table}".strip() + f" {s.alias}" * (s.alias != s.table.items(".")[-1])
    rows = f"{s.ctes} SELECT 1 AS one FROM {table}".strip() + f" WHERE {s.where}" * bool(s.where)
    count = f"SELECT count(*) AS n FROM ({rows}) AS touched"
    is_partial = s.text.match(r".*\b(LIMIT|ORDER)\b.*") is not None or re.search(r"(?i)\brand(om)?\s*\(", query)
    return "" if shadowed or is_partial or rating.risk(count) != rating.READ else count
