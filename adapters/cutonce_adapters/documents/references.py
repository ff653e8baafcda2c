"""Follows a `$ref` within one document."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, unquote, urljoin

from cutonce_adapters.base import Json

_INDEX = re.compile(r"[0-9]{1,9}")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_DATA = frozenset(["const", "default", "enum", "examples"])
_BY_NAME = frozenset(["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"])
"""Keywords whose keys are names, so that a `default` or an `$id` among them is no keyword."""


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


def with_pointers(schema: Json) -> Json:
    """An equivalent schema in which every local reference is a `$ref` that `pointed_at` can follow.

    A reference may also go by an anchor or an `$id`, and a nested `$id` changes what `#` means below it.
    A dynamic reference is given its static target. A schema that has none of these is returned as it is.
    """
    dialect = str(schema.get("$schema"))
    id_key = "id" if "draft-04" in dialect else "$id"
    naming = (id_key, "$anchor", "$dynamicAnchor")
    if not any(key in node for node, _ in subschemas(schema) for key in (*naming, *_REFERENCES[1:])):
        return schema
    copied: Json = json.loads(json.dumps(schema))  # Unlike a deep copy, this shares no part between two places.
    nodes = list(subschemas(copied))
    bases: dict[str, str] = {}
    pointers: dict[tuple[str, str], str] = {}
    for node, pointer in nodes:
        parent = pointer
        while parent and parent not in bases:
            parent = parent.rpartition("/")[0]
        # Up to draft 7, whatever stands beside a `$ref` is ignored.
        own = None if "draft-0" in dialect and "$ref" in node else node.get(id_key)
        base, anchor = _split(bases.get(parent, ""), own)
        bases[pointer] = base
        for name in ("", anchor, *(str(node.get(key, "")) for key in naming[1:])):
            pointers.setdefault((base, name), pointer)
    for node, pointer in nodes:
        for key in naming:
            node.pop(key, None)
        for key in _REFERENCES:
            if isinstance(ref := node.get(key), str):
                base, fragment = _split(bases[pointer], ref)
                anchor, slash, path = unquote(fragment).partition("/")
                if (start := pointers.get((base, anchor))) is not None:
                    del node[key]
                    target = {"$ref": start + quote(slash + path, safe="/$")}
                    others = node["allOf"] if isinstance(node.get("allOf"), list) else []
                    node.update({"allOf": [*others, target]} if "$ref" in node else target)
    return copied


def _split(base: str, ref: Any) -> tuple[str, str]:
    """The address that `ref` has when read from `base`, and its fragment."""
    address, _, fragment = ref.partition("#") if isinstance(ref, str) else ("", "", "")
    with contextlib.suppress(ValueError):
        address = urljoin(base, address)
    return address, fragment


def subschemas(schema: Json) -> Iterator[tuple[Json, str]]:
    """Each schema with its pointer, parents first."""
    waiting: list[tuple[Any, str, bool]] = [(schema, "#", False)]
    while waiting:
        node, pointer, by_name = waiting.pop()
        is_schema = isinstance(node, dict) and not by_name
        if is_schema:
            yield node, pointer
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            if isinstance(child, dict | list) and not (is_schema and key in _DATA):
                step = quote(str(key).replace("~", "~0").replace("/", "~1"), safe="$", errors="replace")
                waiting.append((child, f"{pointer}/{step}", is_schema and key in _BY_NAME))
