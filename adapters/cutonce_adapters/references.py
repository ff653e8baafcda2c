"""Follows a `$ref` within one document."""

import re
from typing import Any
from urllib.parse import unquote

_INDEX = re.compile(r"[0-9]{1,9}")


def pointed_at(ref: Any, root: Any) -> Any:
    """The value at a JSON pointer such as `#/$defs/a`. None if nothing is there, or `ref` is no such pointer."""
    if not isinstance(ref, str) or not ref.startswith("#"):
        return None
    anchor, *keys = unquote(ref[1:]).split("/")
    node = None if anchor else root
    for key in keys:
        if isinstance(node, list) and _INDEX.fullmatch(key) and int(key) < len(node):
            node = node[int(key)]
        else:
            node = node.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
    return node
