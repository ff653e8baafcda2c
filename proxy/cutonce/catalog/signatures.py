"""A tool's definition as one short line of Python, for a model that is about to call it from a script.

    get_floors(adUnitId: str, kind?: "video"|"banner") -> {floors: [{network: str, floor: float}]}  # Lists floors.

`?` marks what may be left out, and `...` what was cut. It is a hint: the schema still decides what is valid.
"""

import builtins
import json
import keyword
import re
from itertools import accumulate, islice
from typing import Any

from cutonce.catalog.terse import terse
from cutonce.values.text import shortened
from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at
from cutonce_adapters.wire import listed, member, to_text

LONGEST_ARGUMENTS = 700
LONGEST_RESULT = 400
LONGEST_SENTENCE = 160
_MOST_KEYS = 15
_LONGEST_WORD = 60
_MOST_CHOICES = 12
_DEEPEST = 3
_MOST_STEPS = 2000
"""For one rendering, as references may loop, or multiply a small schema into a vast one."""

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_USUAL_FIELDS = "id name title type status ok success message error result value data text content count total url"
_SENTENCE_END = re.compile(r"(?<!\be\.g\.)(?<!\bi\.e\.)(?<=[.!?])\s|\n\s*\n")


def signature(definition: Json, outline: Any = None, *, whole: bool = False) -> str:
    """`outline` is that of an earlier result. `whole` adds a line with the description and the schema."""
    name, description = definition["name"], definition.get("description")
    arguments = _members(member(definition, "inputSchema"), LONGEST_ARGUMENTS)
    # In a script, Python's own names and `call` come before a tool's.
    if _is_name(name) and name != "call" and not hasattr(builtins, name):
        line = f"{name}({arguments})"
    else:
        line = f"call({', '.join(filter(None, [json.dumps(name), arguments]))})"
    returns = _result(output) if (output := member(definition, "outputSchema")) else ""
    if outline and "{" not in returns:
        returns = shape_of(outline, fields=_words(f"{_USUAL_FIELDS} {to_text(definition)}"))
    line += f" -> {returns}" if returns else ""
    if whole:
        return f"{line}\n  {to_text(terse(definition['inputSchema']) | {'description': description})}"
    sentence = first_sentence(description)
    return f"{line}  # {sentence}" if sentence else line


def first_sentence(description: Any) -> str:
    if not isinstance(description, str):
        return ""
    start = _SENTENCE_END.split(description.lstrip()[: 4 * LONGEST_SENTENCE], maxsplit=1)[0]
    return shortened("".join(filter(str.isprintable, " ".join(start.split()))), LONGEST_SENTENCE)


def _members(schema: Json, room: int) -> str:
    """An object's members. It gives up detail from the inside out, and then the last members, until they fit."""
    for depth in range(_DEEPEST, -1, -1):
        members = _Renderer(schema).members(schema, depth)
        if len(text := ", ".join(members)) <= room:
            return text
    ends = accumulate(len(each) + len(", ") for each in members)
    return ", ".join([*(each for each, end in zip(members, ends, strict=True) if end <= room), "..."])


def _result(schema: Json) -> str:
    items = member(_Renderer(schema).resolved(schema), "items")
    if members := _members(schema | items, LONGEST_RESULT):
        return f"[{{{members}}}]" if items else f"{{{members}}}"
    return shortened(_Renderer(schema).type(schema, 1), LONGEST_RESULT)


def shape_of(value: Any, depth: int = _DEEPEST, *, fields: set[str] | None = None) -> str:
    """A value's keys and types, without its data. An outline has no types, and comes with words that name `fields`."""
    items = [*value.values()] if isinstance(value, dict) and len(value) > 1 else value
    if fields and items and isinstance(items, list) and all(isinstance(each, dict) for each in items):
        fields = fields | _words(" ".join(items[0].keys() & items[-1].keys()))  # What records share is no data.
    if depth and value and isinstance(value, list):
        return f"[{shape_of(value[0], depth - 1, fields=fields) or 'Any'}, ...]"
    if depth and value and isinstance(value, dict):
        shapes = {key: shape_of(each, depth - 1, fields=fields) for key, each in islice(value.items(), _MOST_KEYS)}
        first, *others = shapes.values()
        # Keys are data if they look like ids, if all lead to records of one kind, or if none is known as a field.
        is_table = all(re.search(r"\d", key) for key in shapes) or (first.startswith("{") and {*others} == {first})
        is_uniform = {*others} == {first} or not (others or first)
        if fields and (is_table or (is_uniform and fields.isdisjoint(_words(" ".join(shapes))))):
            return f"{{KEY: {first or 'Any'}, ...}}"
        members = [f"{key[:40]!r}: {shape}".removesuffix(": ") for key, shape in shapes.items()]
        return shortened(f"{{{', '.join(members)}{', ...' if len(value) > _MOST_KEYS else ''}}}", LONGEST_RESULT)
    return type(value).__name__.removesuffix("Type") if not fields or isinstance(value, dict | list) else ""


class _Renderer:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._steps = _MOST_STEPS

    def members(self, schema: Any, depth: int) -> list[str]:
        """An object's members, the required ones first. `depth` is how many more objects may be opened."""
        schema = self.resolved(schema)
        required = {each for each in listed(schema, "required") if isinstance(each, str)}
        properties = member(schema, "properties")
        return [
            f"{_label(name)}{'' if name in required else '?'}: {self.type(properties[name], depth)}"
            for name in sorted(properties, key=lambda name: name not in required)[: max(self._steps, 1)]
        ]

    def type(self, schema: Any, depth: int, nesting: int = 0) -> str:
        schema = self.resolved(schema) if nesting < _DEEPEST * 2 else {}
        if values := [schema["const"]] if "const" in schema else listed(schema, "enum"):
            return _union([_literal(each) for each in values[: _MOST_CHOICES + 1]])
        if "properties" not in schema and (choices := listed(schema, "anyOf") + listed(schema, "oneOf")):
            return _union([self.type(each, depth, nesting + 1) for each in choices[: _MOST_CHOICES + 1]])
        implied = "object" if "properties" in schema else "array" if "items" in schema else None
        kinds = listed(schema, "type") or [schema.get("type", implied)]
        return _union([self._kind(str(kind), schema, depth, nesting) for kind in kinds[:_MOST_CHOICES]])

    def _kind(self, kind: str, schema: Json, depth: int, nesting: int) -> str:
        if kind == "array":
            item = self.type(schema.get("items"), depth, nesting + 1)
            return "list" if item == "Any" else f"[{item}]"
        if kind == "object":
            members = self.members(schema, depth - 1) if depth > 0 else []
            return f"{{{', '.join(members)}}}" if members else "dict"
        return _SCALARS.get(kind, "Any")

    def resolved(self, schema: Any) -> Json:
        """The schema with what its `$ref` and `allOf` add."""
        merged: Json = {}
        pending, seen = [schema], set()
        while pending and self._steps > 0:
            self._steps -= 1
            if not isinstance(part := pending.pop(0), dict) or id(part) in seen:
                continue
            seen.add(id(part))
            joined = {
                "properties": member(merged, "properties") | member(part, "properties"),
                "required": listed(merged, "required") + listed(part, "required"),
            }
            merged = part | merged | {key: value for key, value in joined.items() if value}
            pending += [pointed_at(part["$ref"], self._root)] if "$ref" in part else []
            pending += listed(part, "allOf")
        return merged


def _words(text: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Za-z][a-z]+", text)}


def _union(choices: list[str]) -> str:
    shown = list(dict.fromkeys(choices[:_MOST_CHOICES]))
    return "|".join([*shown, "..."] if len(choices) > _MOST_CHOICES else shown)


def _literal(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=not str(value).isprintable()) if isinstance(value, str) else repr(value)
    return shortened(text, _LONGEST_WORD)


def _label(name: str) -> str:
    """In quotes where it cannot be written as `name=`, and so must go in a dict after `**`."""
    return shortened(name, _LONGEST_WORD) if _is_name(name) else _literal(name)


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)
