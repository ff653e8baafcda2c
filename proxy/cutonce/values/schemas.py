"""JSON Schemas: compiled without fetching anything, and read for the types that they allow.

A `root` must have been through `with_pointers`, or references by anchor or `$id` are not followed.
"""

import json
from typing import Any

import jsonschema_rs

from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at, subschemas
from cutonce_adapters.openapi.keywords import compiles, is_int_or_string
from cutonce_adapters.wire import TYPE_NAMES, listed, member

ALL_TYPES = frozenset(["null", "boolean", "integer", "number", "string", "array", "object"])
_MAX_BRANCHES = 200
_ROOT = "urn:cutonce:schema"


def compile_schema(schema: Json, pointer: str = "", *, formats: bool = False) -> jsonschema_rs.Validator:
    """Raises ValueError for a schema that is wrong or refers to another document.

    With a `pointer`, only the part there is checked against, and its references still start at the root.
    """
    try:
        registry = jsonschema_rs.Registry([(_ROOT, schema)], retriever=_never_fetch) if pointer else None
        start = {"$ref": _ROOT + pointer} if pointer else schema
        # A format is a hint. Backends accept more than the strict grammars do.
        return jsonschema_rs.validator_for(start, registry=registry, offline=True, validate_formats=formats)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(f"Not a usable JSON Schema: {str(error).splitlines()[0]}.") from None


def checkable(schema: Json) -> Json:
    """A copy of a backend's schema that refuses nothing which the backend would take.

    Each backend reads patterns in its own language's way, so one that cannot be read here is left to it.
    """
    copied: Json = json.loads(json.dumps(schema))
    nodes = [node for node, _ in subschemas(copied)]
    dialect = str(schema.get("$schema", ""))
    loosened = False
    for node in nodes:
        if node.get("type") == "string" and is_int_or_string(node):
            node["type"] = ["string", "integer"]
        if isinstance(node.get("pattern"), str) and not compiles(node["pattern"], dialect):
            del node["pattern"]
            loosened = True
        for pattern in list(member(node, "patternProperties")):
            if not compiles(pattern, dialect):
                del node["patternProperties"][pattern]
                node["additionalProperties"] = loosened = True
    # Under these keywords, a part that allows more would make the whole allow less.
    for node in nodes if loosened else ():
        for key in ("not", "if", "maxContains", "unevaluatedProperties"):
            node.pop(key, None)
        if "oneOf" in node:
            node.setdefault("anyOf", node.pop("oneOf"))
    return copied


def _never_fetch(uri: str) -> Any:
    raise ValueError(f"`{uri}` is another document, which is never fetched")


def type_of(value: Any) -> str:
    return "null" if value is None else TYPE_NAMES.get(type(value), "object")


def branches(schema: Any, root: Json) -> list[Json]:
    """The schema and all that it is composed of, by reference or by `allOf`, `anyOf` and `oneOf`."""
    found: list[Json] = []
    waiting = [schema]
    while waiting and len(found) < _MAX_BRANCHES:
        each = waiting.pop(0)
        if isinstance(each, dict) and not any(each is known for known in found):
            found.append(each)
            waiting += [pointed_at(each.get("$ref"), root), *listed(each, "allOf"), *_alternatives(each)]
    return found


def properties(schema: Json) -> Json:
    """Every argument that a tool's schema declares, in whichever branch."""
    return {k: v for each in reversed(branches(schema, schema)) for k, v in member(each, "properties").items()}


def invites_others(parts: list[Json]) -> bool:
    """Whether one of a schema's branches asks for properties beyond those that it names."""
    return any(part.get("additionalProperties", False) is not False or "patternProperties" in part for part in parts)


def allowed_types(schema: Any, root: Json) -> frozenset[str]:
    """The types that a value may have. Where that is unclear, more are given, never fewer."""
    budget = iter(range(_MAX_BRANCHES))

    def visit(each: Any) -> frozenset[str]:
        if not isinstance(each, dict) or next(budget, None) is None:
            return ALL_TYPES
        types = ALL_TYPES
        if isinstance(declared := each.get("type"), str | list):
            types &= {declared} if isinstance(declared, str) else set(map(str, declared))
            types |= {"integer"} if "number" in types else set()
        if choices := [each["const"]] if "const" in each else listed(each, "enum"):
            types &= {"integer" if type_of(c) == "number" and c % 1 == 0 else type_of(c) for c in choices}
        for part in (pointed_at(each.get("$ref"), root), *listed(each, "allOf")):
            types &= visit(part)
        if alternatives := _alternatives(each):
            types &= frozenset().union(*map(visit, alternatives))
        return types

    return visit(schema)


def _alternatives(schema: Json) -> list[Any]:
    return listed(schema, "anyOf") + listed(schema, "oneOf")
