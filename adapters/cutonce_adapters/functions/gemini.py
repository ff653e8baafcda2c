"""Gemini's `generateContent` format, whose schemas are a small part of OpenAPI 3.0's."""

import re
from collections.abc import Iterator
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.functions.portable import both, noted
from cutonce_adapters.functions.vendor import CUT_OFF, PDF, Output, ToolCall, Vendor, tool_call
from cutonce_adapters.wire import TYPE_NAMES, encode, member

_BOUNDS = {
    "string": ("minLength", "maxLength", "pattern"),
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "array": ("minItems", "maxItems"),
}
"""The keywords that each type may keep. Any other fails the whole request."""
_FORMATS = {"string": ("date-time",), "integer": ("int32", "int64"), "number": ("float", "double")}
_ANYTHING = ["string", "number", "boolean"]
_STREAMED = ("partialArgs", "partial_args", "willContinue", "will_continue")
"""Mark a piece of a call, which has no `args` and so looks like a call with none."""


class GenerateContent(Vendor):
    turn = "the model's content, `candidates[0].content`"
    tool_name = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
    argument_name = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
    media = frozenset(["image/jpeg", "image/png", "image/webp", PDF])
    needs_ids = False

    def declare(self, tools: list[Json]) -> list[Json]:
        return [{"functionDeclarations": [_declaration(**tool) for tool in tools]}] if tools else []

    def calls(self, turn: Any) -> Iterator[ToolCall]:
        if isinstance(turn, dict) and "candidates" in turn:
            turn = {"role": "model", **member(self.sole(turn["candidates"]), "content")}
        if isinstance(turn, dict):
            turn = turn.get("parts") or ([] if turn.get("role") == "model" else None)
        for part in self.parts(turn):
            # The Python SDK dumps its fields in snake case.
            if call := member(part, "functionCall") or member(part, "function_call"):
                arguments = {} if call.get("args") is None else call["args"]
                cut = any(map(call.get, _STREAMED))
                yield tool_call(call.get("id"), call.get("name"), arguments, CUT_OFF if cut else None)

    def messages(self, answers: list[tuple[ToolCall, Output]]) -> list[Json]:
        return [{"role": "user", "parts": [{"functionResponse": _response(*answer)} for answer in answers]}]


def _response(call: ToolCall, output: Output) -> Json:
    # JSON stays text, as Gemini takes any `$ref` in an object for the name of an attachment.
    response: Json = {"name": call.name, "response": {"error" if output.failed else "output": output.text}}
    if call.id:
        response["id"] = call.id
    if output.media:
        response["parts"] = [{"inlineData": {"mimeType": each.type, "data": each.data}} for each in output.media]
    return response


def _declaration(parameters: Json, **rest: str) -> Json:
    return {**rest, "parameters": _schema(parameters)} if parameters["properties"] else rest


def _schema(schema: Json) -> Json:
    """Each node has one type, or is a choice of such nodes and nothing else."""
    options = list(_options(schema))
    typed = [_typed(each) for each in options if each["type"] != "null"] or [{"type": "string"}]
    if any(each["type"] == "null" for each in options):
        typed = [{**each, "nullable": True} for each in typed]
    typed = list({encode(each): each for each in typed}.values())
    return typed[0] if len(typed) == 1 else {"anyOf": typed}


def _options(schema: Json) -> Iterator[Json]:
    shared = {key: value for key, value in schema.items() if key != "anyOf"}
    if "anyOf" in schema and not schema.get("properties"):
        for option in schema["anyOf"]:
            yield from _options(both(shared, option) | {"type": option.get("type", shared.get("type"))})
        return
    implied = [TYPE_NAMES.get(type(each), "null") for each in schema.get("enum", ())]
    types = schema.get("type") or implied or (["object"] if "properties" in schema else _ANYTHING)
    for kind in dict.fromkeys([types] if isinstance(types, str) else types):
        yield {**shared, "type": kind}


def _typed(schema: Json) -> Json:
    kind = schema["type"]
    if kind == "object" and not schema.get("properties"):
        # An object must list its properties. Text is the only way to say "any", and is parsed when it comes back.
        described = {key: schema[key] for key in ("description",) if key in schema}
        return noted({"type": "string", **described}, "A JSON object, written as a string.")
    kept = {key: schema[key] for key in ("type", "description", *_BOUNDS.get(kind, ())) if key in schema}
    if schema.get("format") in _FORMATS.get(kind, ()):
        kept["format"] = schema["format"]
    if schema.get("default") is not None:
        kept["default"] = schema["default"]
    if kind == "array":
        kept["items"] = _schema(schema.get("items", {}))
    if kind == "object":
        kept["properties"] = {name: _schema(each) for name, each in schema["properties"].items()}
        if required := [name for name in schema.get("required", ()) if name in schema["properties"]]:
            kept["required"] = required
    choices = [each for each in schema.get("enum", ()) if each is not None]
    if kind == "string" and choices and all(each and isinstance(each, str) for each in choices):
        return {**kept, "enum": choices}
    return noted(kept, f"One of {encode(choices).decode()}.") if choices else kept
