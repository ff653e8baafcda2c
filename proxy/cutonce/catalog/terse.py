"""The list of tools without what tells a model nothing, as it reads the list on every turn.

Only the list changes. Calls are still checked against the whole schema.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import subschemas
from cutonce_adapters.wire import listed, member

_IN_EVERY_DRAFT = frozenset(
    """$schema additionalProperties allOf anyOf const default description enum examples exclusiveMaximum
    exclusiveMinimum format items maxItems maxLength maximum minItems minLength minimum multipleOf oneOf pattern
    properties propertyNames required title type uniqueItems""".split()
)


def terse(schema: Json) -> Json:
    copied: Json = json.loads(json.dumps(schema))
    nodes = [node for node, _ in subschemas(copied)]
    copied.pop("title", None)
    if "2020-12" in str(copied.get("$schema")) or all(map(_needs_no_draft, nodes)):
        copied.pop("$schema", None)
    # A reference to a property must find it as it was.
    referred_to = any("/properties/" in str(node.get("$ref")) for node in nodes)
    for name, each, required in _properties(nodes):
        if _letters(each.get("title")) == _letters(name):
            each.pop("title", None)
        if not (required or referred_to) and (kind := _if_given(each)):
            del each["anyOf"], each["default"]
            each.update(kind)
    return copied


def _needs_no_draft(node: Json) -> bool:
    """In old drafts `items` may be a list, and an exclusive bound a boolean."""
    old = isinstance(node.get("items"), list) or any(
        isinstance(node.get(key), bool) for key in ("exclusiveMinimum", "exclusiveMaximum")
    )
    return node.keys() <= _IN_EVERY_DRAFT and not old


def _properties(nodes: Sequence[Json]) -> Iterator[tuple[str, Json, bool]]:
    for node in nodes:
        for name, each in member(node, "properties").items():
            if isinstance(each, dict):
                yield name, each, name in listed(node, "required")


def _if_given(node: Json) -> Json | None:
    """For "this or null, and null by default", the "this". Leaving the argument out says null."""
    match node:
        case {"anyOf": [dict() as kind, {"type": "null"}], "default": None} if node.keys().isdisjoint(kind):
            return kind
    return None


def _letters(text: Any) -> str | None:
    return re.sub(r"[\W_]", "", text).lower() if isinstance(text, str) else None
