"""Values and names, written so that a database reads them as data whatever its settings."""

import json
from typing import Any


def literal(value: Any, dialect: str) -> str:
    """A value as SQL, with its quotes, for `'postgresql'` or `'sqlite'`. A list or a map becomes JSON text."""
    if dialect not in ("postgresql", "sqlite"):
        raise ValueError(f"the dialect must be 'postgresql' or 'sqlite', and is '{dialect}'")
    if value is None or isinstance(value, int | float):
        # In SQLite, a column named `true` hides the keyword. A minus sign after another would start a comment.
        text = json.dumps(int(value) if isinstance(value, bool) and dialect == "sqlite" else value)
        return f"({text})" if text.startswith("-") else text
    text = (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).replace("'", "''")
    if "\0" in text:
        if dialect == "postgresql":
            raise ValueError("PostgreSQL's text cannot hold a NUL character")
        return "('" + text.replace("\0", "' || char(0) || '") + "')"
    # What a backslash means in plain quotes depends on `standard_conforming_strings`.
    return " E'" + text.replace("\\", "\\\\") + "'" if dialect == "postgresql" and "\\" in text else f"'{text}'"


def identifier(name: str) -> str:
    """The name of a table or a column as SQL, in double quotes."""
    return '"' + name.replace('"', '""') + '"'
