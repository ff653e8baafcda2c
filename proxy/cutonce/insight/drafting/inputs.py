"""What a drafted intent asks its caller for."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from cutonce.catalog.controls import DRY_RUN, TOKEN
from cutonce.insight.drafting.code import Code, code, reference
from cutonce.insight.mining.steps import Key, Loop, Step, Unfit
from cutonce.ledger.outlines import short_digest
from cutonce.policy.writer import is_identifier, selector
from cutonce.values.json_paths import Path, dig, last_name, leaves
from cutonce.values.schemas import branches, type_of
from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import with_pointers
from cutonce_adapters.wire import member, to_text

Values = dict[Key, Any]

ABSENT: Any = type("Absent", (), {})()
"""Stands for an argument that a call left out."""


@dataclass(frozen=True)
class _Input:
    schema: Json
    by_run: dict[int, Any]
    required: bool = True


def unique(wish: str, taken: Collection[str]) -> str:
    """A name that an expression can use."""
    name = re.sub(r"\W+", "_", wish, flags=re.ASCII).strip("_")[:56]
    name = name if is_identifier(name) else f"the_{name}".rstrip("_")
    return next(each for n in range(1, len(taken) + 2) if (each := name + str(n) * (n > 1)) not in taken)


class Inputs:
    def __init__(self, definitions: Mapping[str, Json]) -> None:
        self._definitions = definitions
        self._inputs: dict[str, _Input] = {}
        self.lists: dict[Loop, str] = {}
        """For a loop over an input, that input's name."""
        self.maps: dict[Step, list[tuple[Code, Code]]] = {}
        """For a step with values by item, each one's key and map."""

    def schema(self) -> Json:
        required = [name for name, each in self._inputs.items() if each.required]
        declared = {name: each.schema for name, each in self._inputs.items()}
        return {"type": "object", "properties": declared} | ({"required": required} if required else {})

    def example(self, run: int) -> Json:
        found = {name: each.by_run.get(run, ABSENT) for name, each in self._inputs.items()}
        return {name: value for name, value in found.items() if value is not ABSENT}

    def add(self, wish: str, schema: Json, by_run: dict[int, Any], *, required: bool = True) -> str:
        name = unique(wish, {*self._inputs, DRY_RUN, TOKEN})
        self._inputs[name] = _Input(schema, by_run, required)
        return name

    def single(self, step: Step, path: Path, values: Values) -> Code:
        required = not any(value is ABSENT for value in values.values())
        by_run = {key[0]: value for key, value in values.items()}
        name = self.add(last_name(path, "value"), self._declared(step, path, values), by_run, required=required)
        return code(f"args.{name}" if required else f"args.?{name}.orValue(null)")

    def per_item(self, step: Step, path: Path, values: Values) -> Code:
        [loop] = step.loops
        wish, schema = last_name(path, "value"), self._declared(step, path, values)
        if loop.source is None:
            return self._field(loop, wish, schema, values)
        if any(value is ABSENT for value in values.values()):
            raise Unfit
        what, identifier, names = identified(step)
        by_run: dict[int, Json] = {}
        for key in values:
            by_run.setdefault(key[0], {})[to_text(names[key])] = values[key]
        described = {"type": "object", "additionalProperties": schema, "description": f"For each {what} to change."}
        found = code("args.", self.add(f"{wish}By{what[0].upper()}{what[1:]}", described, by_run))
        text = identifier if all(isinstance(name, str) for name in names.values()) else code("string(", identifier, ")")
        self.maps[step] = [*self.maps.get(step, []), (text, found)]
        return code(found, "[", text, "]")

    def _field(self, loop: Loop, wish: str, schema: Json, values: Values) -> Code:
        """Adds a field to the items of the list that `loop` runs over."""
        if loop not in self.lists:
            self.lists[loop] = self.add("items", {"type": "array", "items": {"type": "object"}}, {})
        before = self._inputs[self.lists[loop]]
        item = before.schema["items"]
        name, required = unique(wish, member(item, "properties")), not any(v is ABSENT for v in values.values())
        item = item | {
            "properties": member(item, "properties") | {name: schema},
            "required": item.get("required", []) + ([name] if required else []),
        }
        by_run: dict[int, list[Json]] = {}
        for (run, i), value in sorted(values.items()):
            fields = dig(before.by_run.get(run), (i,)) or {}
            by_run.setdefault(run, []).append(fields if value is ABSENT else fields | {name: value})
        self._inputs[self.lists[loop]] = _Input({"type": "array", "items": item}, by_run)
        return code(loop, selector((name,)) if required else f".?{name}.orValue(null)")

    def _declared(self, step: Step, path: Path, values: Values) -> Json:
        """What the tool's own schema says of an argument, or else the type that it was seen with."""
        schema = root = with_pointers(self._definitions[step.tool]["inputSchema"])
        for key in path:
            parts = branches(schema, root)
            found = (member(p, "items") if isinstance(key, int) else member(p.get("properties"), key) for p in parts)
            schema = next(filter(None, found), {})
        if schema and '"$ref"' not in to_text(schema):
            return {key: value for key, value in schema.items() if key != "default"}
        return seen_type([value for value in values.values() if value is not ABSENT])


def seen_type(values: Collection[Any]) -> Json:
    kinds = {type_of(value).replace("integer", "number") for value in values}
    return {"type": kinds.pop()} if len(kinds) == 1 else {}


def identified(step: Step) -> tuple[str, Code, Values]:
    """How a looped step's calls name their items: what that field is called, its expression, and its values."""
    if step.identifier is None:
        raise Unfit
    loop, names = step.loops[-1], {}
    for key, call in step.calls.items():
        digest = dig(loop.outline(key), step.identifier)
        for _, value in leaves(call.args):
            for part in (value, *(value.rpartition("/")[::2] if isinstance(value, str) else ())):
                if short_digest(part) == digest:
                    names[key] = part
    return last_name(step.identifier, "name"), reference(loop, step.identifier), names
