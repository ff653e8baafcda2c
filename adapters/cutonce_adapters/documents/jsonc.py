"""Reads JSON with comments, and edits it without touching another byte. Removing an addition undoes it exactly."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

_TOKEN = re.compile(r'[\s\ufeff]+|//[^\r\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*"|[\w.+-]+|.)', re.DOTALL)
_LAID_OUT = re.compile(r" *\r?\n[ \t]")
"""An empty list or object that starts so gets a space after an addition. That tells it from one that was added."""
_SPACE = " \t\r\n"


@dataclass
class Node:
    value: Any
    start: int
    """For a member of an object, where its key starts."""
    end: int
    key: str | None = None
    inside: int = 0
    """Just after the opening bracket."""
    comma: int | None = None
    """Where the comma after it is."""
    children: list["Node"] = field(default_factory=list)

    def member(self, key: str) -> "Node | None":
        return next((each for each in reversed(self.children) if each.key == key), None)


def parse(text: str) -> Node:
    """Raises ValueError, with the line."""
    tokens = (each for each in _TOKEN.finditer(text) if each[1])
    try:
        root = _node(next(tokens), tokens)
    except (StopIteration, RecursionError):
        raise ValueError("it is cut short, or nested too deeply") from None
    if extra := next(tokens, None):
        raise _unexpected(extra)
    return root


def append(text: str, parent: Node, key: str | None, value: Any, depth: int) -> str:
    """Adds a last member to an object, or with no key a last item to a list. `depth` is that of the addition."""
    newline = "\r\n" if "\r\n" in text else "\n"
    indent = found[1] if (found := re.search(r'\n([ \t]+)"', text)) else "  "
    added = ("" if key is None else f"{json.dumps(key)}: ") + json.dumps(value, indent=indent)
    added = f"\n{added}".replace("\n", newline + indent * depth)
    at, comma = (parent.children[-1].end, ",") if parent.children else (parent.inside, "")
    mark = " " if not parent.children and _LAID_OUT.match(text, at) else ""
    return text[:at] + comma + added + mark + text[at:]


def remove(text: str, parent: Node, child: Node) -> str:
    at, before = parent.children.index(child), text[: child.start]
    # The line break that ends a comment must stay.
    kept = before if "//" in before.rstrip(_SPACE).rpartition("\n")[2].rpartition('"')[2] else before.rstrip(_SPACE)
    if at:
        comma = parent.children[at - 1].comma
        assert comma is not None
        return kept[:comma] + kept[comma + 1 :] + text[child.end :]
    if child.comma is not None:
        return kept + text[child.end : child.comma] + text[child.comma + 1 :]
    is_marked = text.startswith(" ", child.end) and bool(_LAID_OUT.match(text, child.end))
    return kept + text[child.end + is_marked :]


def _node(token: re.Match[str], tokens: Iterator[re.Match[str]]) -> Node:
    if token[0] not in ("{", "["):
        try:
            return Node(json.loads(token[0]), token.start(), token.end())
        except ValueError:
            raise _unexpected(token) from None
    is_object, children, opening = token[0] == "{", list[Node](), token
    closer = "}" if is_object else "]"
    while (token := next(tokens))[0] != closer:
        if children and children[-1].comma is None:
            if token[0] != ",":
                raise _unexpected(token)
            children[-1].comma = token.start()
            continue
        child = _node(token, tokens)
        if is_object:
            if not isinstance(key := child.value, str) or next(tokens)[0] != ":":
                raise _unexpected(token)
            child = _node(next(tokens), tokens)
            child.key, child.start = key, token.start()
        children.append(child)
    value = {each.key: each.value for each in children} if is_object else [each.value for each in children]
    return Node(value, opening.start(), token.end(), inside=opening.end(), children=children)


def _unexpected(token: re.Match[str]) -> ValueError:
    line = token.string.count("\n", 0, token.start()) + 1
    return ValueError(f"line {line} has an unexpected `{token[0][:20]}`")
