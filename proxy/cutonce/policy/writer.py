"""Writes policy text: YAML, and the expressions in it. Whatever came from outside stays a string or a comment."""

import glob
import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from cutonce.policy.expressions import RESERVED
from cutonce.values.json_paths import Path
from cutonce.values.text import visible

_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off")
_WIDEST_FLOW = 80


def scalar(text: str) -> str:
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text.lower() not in _NOT_TEXT:
        return text
    is_plain = visible(text) == text
    style = "'" if '"' in text and is_plain else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=is_plain, width=1 << 30).rstrip("\n")


def exactly(tool: str) -> str:
    """A glob for this tool alone. A bare comma would be taken for a list that lacks its brackets."""
    return scalar(glob.escape(tool).replace(",", "[,]"))


def comment(text: str) -> str:
    return f"# {visible(text)}"


def block(value: dict[str, Any] | list[Any]) -> Iterator[str]:
    """The lines of a JSON value as YAML."""
    entries = [(f"{scalar(key)}:", each) for key, each in value.items()] if isinstance(value, dict) else []
    for head, each in entries or [("-", each) for each in value]:
        inline = flow(each)
        if not (isinstance(each, dict | list) and each) or (len(inline) <= _WIDEST_FLOW and "${{" not in inline):
            yield f"{head} {inline}"
        elif head == "-":
            yield from (f"{'  ' if i else '- '}{line}" for i, line in enumerate(block(each)))
        else:
            yield from (head, *(f"  {line}" for line in block(each)))


def flow(value: Any) -> str:
    """A JSON value as YAML, on one line."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{scalar(key)}: {flow(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(flow, value))}]"
    return scalar(value) if isinstance(value, str) else json.dumps(value)


def quoted(text: str) -> str:
    """As a string of CEL."""
    return "'" + json.dumps(text, ensure_ascii=False)[1:-1].replace("'", "\\'") + "'"


def selector(path: Path) -> str:
    """What follows a name in CEL, to reach a place in its value."""
    return "".join(
        f"[{key}]" if isinstance(key, int) else f".{key}" if is_identifier(key) else f"[{quoted(key)}]" for key in path
    )


def is_identifier(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) and name not in RESERVED
