"""An input schema in the part of JSON Schema that every vendor accepts.

One schema that a vendor refuses fails each request that lists it, whichever tool the model wanted. So only
known keywords are kept. The result may allow more than the original, which is what calls are checked against.
"""

import functools
import re
import warnings
from typing import Any

import jsonschema_rs

from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at, with_pointers
from cutonce_adapters.wire import encode, member

_NUMBER = (int, float)
_KEPT: dict[str, tuple[type, ...]] = {
    "type": (str, list),
    "enum": (list,),
    "required": (list,),
    "examples": (list,),
    **dict.fromkeys(("title", "description", "format", "pattern"), (str,)),
    **dict.fromkeys(("deprecated", "uniqueItems"), (bool,)),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), (int,)),
}
"""The keywords that are kept, with their types in draft 2020-12. In draft 4, `exclusiveMinimum` is a boolean."""
_ROOT = ("title", "description", "properties", "required", "additionalProperties")
_DISPUTED = re.compile(r"\(\?<?[=!]|\\[1-9]|\[[^]]*(\[|&&|--|~~)|\[\^?]")
"""A lookaround, a backreference, or a class that some engines read as nested, as a set operation or as empty."""
_DEEPEST = 16
_MOST_INLINED = 1000
"""Definitions that refer to each other can grow exponentially when they are written out."""


def portable(schema: Json) -> Json:
    """An object with `properties`, no choice at its root, no reference, and `items` on every array."""
    schema = with_pointers(schema)
    for hops in (8, 4, 3, 2):
        inliner = _Inliner(schema, hops)
        plain = inliner.visit(schema, (schema,), 0)
        if inliner.inlined <= _MOST_INLINED:
            break
    flat = _flattened(plain)
    return {"type": "object", "properties": {}} | {key: flat[key] for key in flat if key in _ROOT}


def noted(schema: Json, note: str) -> Json:
    """Says in words what the schema cannot."""
    return {**schema, "description": f"{schema.get('description', '')} {note}".strip()}


class _Inliner:
    def __init__(self, root: Json, hops: int) -> None:
        """`hops` is how many references are followed, one within another."""
        self._root = root
        self._hops = hops
        self.inlined = 0

    def visit(self, schema: Any, within: tuple[Json, ...], depth: int) -> Json:
        """`within` has the root and the definitions that are being written out."""
        if not isinstance(schema, dict):
            return {}
        if depth > _DEEPEST:
            return _outline(schema)
        self.inlined += len(within) > 1
        visit = functools.partial(self.visit, within=within, depth=depth + 1)
        plain = _keywords(schema)
        if "properties" in schema:
            declared = member(schema, "properties")
            plain["properties"] = {name: visit(each) for name, each in declared.items() if each is not False}
        if "additionalProperties" in schema and "patternProperties" not in schema:
            extra = schema["additionalProperties"]
            plain["additionalProperties"] = extra if isinstance(extra, bool) else visit(extra)
        if items := [*_listed(schema, "prefixItems"), *_listed(schema, "items")]:
            plain["items"] = _either([visit(each) for each in items])
        parts = [plain, *map(visit, _listed(schema, "allOf"))]
        parts += [_either([visit(each) for each in _listed(schema, key)]) for key in ("anyOf", "oneOf")]
        if isinstance(target := pointed_at(schema.get("$ref"), self._root), dict):
            parts.append(self._follow(target, within, depth))
        return _with_items(functools.reduce(both, parts))

    def _follow(self, target: Json, within: tuple[Json, ...], depth: int) -> Json:
        if any(target is each for each in within):
            outline = _outline(target)
            if "items" in outline:  # Or the branches of a tree would seem to take any value.
                items = member(target, "items")
                defined = pointed_at(items.get("$ref"), self._root)
                outline["items"] = _outline(defined if isinstance(defined, dict) else items)
            return noted(outline, "Nests the same shape again.")
        if len(within) > self._hops or self.inlined > _MOST_INLINED:
            return _outline(target)
        return self.visit(target, (*within, target), depth + 1)


def _keywords(schema: Json) -> Json:
    kept = {key: value for key, value in schema.items() if key == "default" or type(value) in _KEPT.get(key, ())}
    if "const" in schema:
        kept["enum"] = [schema["const"]]
    if (pattern := kept.get("pattern")) and not _is_plain(pattern):
        del kept["pattern"]
        return noted(kept, f"Must match /{pattern}/.")
    return kept


def _is_plain(pattern: str) -> bool:
    """Whether Python, JavaScript, Rust and RE2 all read it. OpenAI refuses `\\p{L}`, and fails on a lookaround."""
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
        jsonschema_rs.Draft7Validator({"pattern": pattern})  # This draft holds a pattern to JavaScript's grammar.
    except (re.error, ValueError, OverflowError, RecursionError):
        return False
    return not _DISPUTED.search(re.sub(r"\\[^1-9]", "_", pattern))


def _outline(schema: Json) -> Json:
    implied = {"type": "object"} if "properties" in schema else {}
    return _with_items(implied | {key: value for key, value in _keywords(schema).items() if key == "type"})


def _with_items(schema: Json) -> Json:
    return {**schema, "items": schema.get("items", {})} if "array" in schema.get("type", ()) else schema


def _listed(schema: Json, key: str) -> list[Any]:
    value = schema.get(key, [])
    return [each for each in (value if isinstance(value, list) else [value]) if each is not False]


def both(first: Json, second: Json) -> Json:
    """Allows all that both allow. Where they differ on a keyword the first wins, which can only allow more."""
    merged = first | {key: value for key, value in second.items() if key not in first}
    if "properties" in first and "properties" in second:
        ours, theirs = first["properties"], second["properties"]
        merged["properties"] = {name: both(ours.get(name, {}), theirs.get(name, {})) for name in ours | theirs}
    if "required" in first and "required" in second:
        merged["required"] = list(dict.fromkeys(first["required"] + second["required"]))
    if "items" in first and "items" in second:
        merged["items"] = both(first["items"], second["items"])
    return merged


def _either(options: list[Json]) -> Json:
    options = list({encode(each): each for each in options}.values())
    if len(options) <= 1 or {} in options:
        return options[0] if len(options) == 1 else {}
    rest = [{key: value for key, value in each.items() if key != "enum"} for each in options]
    if all("enum" in each for each in options) and all(each == rest[0] for each in rest):
        choices = {encode(choice): choice for each in options for choice in each["enum"]}
        return {**rest[0], "enum": list(choices.values())}
    return {"anyOf": options}


def _flattened(schema: Json) -> Json:
    """One object with the arguments of all its alternatives."""
    options = [_flattened(each) for each in schema.get("anyOf", ())]
    if not options:
        return schema
    declared = [each.get("properties", {}) for each in options]
    joined = {
        name: _either([each[name] for each in declared if name in each])
        for name in dict.fromkeys(name for each in declared for name in each)
        # What one alternative asks of a shared argument must not bind the others.
        if name not in schema.get("properties", ()) or all(name in each for each in declared)
    }
    needs = [each.get("required", []) for each in options]
    always = [name for name in needs[0] if all(name in each for each in needs)]
    flat = both(schema, {"properties": joined, **({"required": always} if always else {})})
    sets = dict.fromkeys(" and ".join(name for name in each if name not in always) for each in needs)
    return noted(flat, f"Needs one of: {'; '.join(sets)}.") if all(sets) else flat
