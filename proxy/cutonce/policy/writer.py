"""Writes policy text. Whatever came from outside stays a string or a comment."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from cutonce.text import visible

_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off")
_WIDEST_FLOW = 80


def scalar(text: str) -> str:
    if re.fullmatch(r"[A-Za-z_/][\w./-]*", text, re.ASCII) and text.lower() not in _NOT_TEXT:
        return text
    is_plain = visible(text) == text
    style = "'" if '"' in text and is_plain else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=is_plain, width=1 << 30).rstrip("\n")


def comment(text: str) -> str:
    return f"# {visible(text)}"


def block(value: dict[str, Any] | list[Any]) -> Iterator[str]:
    """The lines of a JSON value as YAML."""
    entries = [(f"{scalar(key)}:", each) for key, each in value.items()] if isinstance(value, dict) else []
    for head, each in entries or [("-", each) for each in value]:
        inline = _flow(each)
        if not (isinstance(each, dict | list) and each) or (len(inline) <= _WIDEST_FLOW and "${{" not in inline):
            yield f"{head} {inline}"
        elif head == "-":
            yield from (f"{'  ' if i else '- '}{line}" for i, line in enumerate(block(each)))
        else:
            yield from (head, *(f"  {line}" for line in block(each)))


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{scalar(key)}: {_flow(each)}' for key, each in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    return scalar(value) if isinstance(value, str) else json.dumps(value)
