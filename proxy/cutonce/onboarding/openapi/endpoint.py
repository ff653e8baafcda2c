"""An operation, with what drafting needs to know beyond its tool: the shapes of its body and of its answer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import Description, words
from cutonce_adapters.openapi.fields import WHOLE_BODY
from cutonce_adapters.openapi.media_types import essence, is_json
from cutonce_adapters.openapi.operations import Operation
from cutonce_adapters.openapi.schemas import Schemas
from cutonce_adapters.wire import listed, member

_KINDS = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}


class Shape:
    """A schema, with its read-only members too. A choice among several has no `kind` and no `members`."""

    def __init__(self, schemas: Schemas, node: Any) -> None:
        self._schemas = schemas
        self.definition = schemas.direct(node)
        parts = schemas.parts([node])
        options = [each for part in parts for key in ("anyOf", "oneOf") for each in listed(part, key)]
        real = [each for each in options if words(each, "type") != "null"]
        self._parts = [] if real[1:] else parts + schemas.parts(real)
        self._written: Json = {key: value for part in reversed(self._parts) for key, value in part.items()}
        types = listed(self._written, "type") or [words(self._written, "type")]
        kinds = [str(each) for each in types if each != "null"]
        self.kind = kinds[0] if len(kinds) == 1 else "null" if types == ["null"] else ""
        self.choices = [each for each in listed(self._written, "enum") if each is not None]
        self.description = words(self._written, "description")

    @cached_property
    def members(self) -> dict[str, "Shape"]:
        nodes = {name: node for part in reversed(self._parts) for name, node in member(part, "properties").items()}
        return {name: Shape(self._schemas, node) for name, node in nodes.items()}

    @cached_property
    def items(self) -> "Shape":
        return Shape(self._schemas, self._written.get("items"))


def shape_of(schema: Json) -> Shape:
    """For a schema that holds all that it refers to, as a tool's does."""
    return Shape(Schemas(Description(schema | {"openapi": "3.1"})), schema)


def schema_of(sample: Any) -> Json:
    members = {name: schema_of(each) for name, each in sample.items()} if isinstance(sample, dict) else {}
    items = schema_of(sample[0]) if isinstance(sample, list) and sample else {"type": "null"}
    return {"type": _KINDS.get(type(sample), "null"), "properties": members, "items": items}


@dataclass(frozen=True)
class Endpoint:
    name: str
    operation: Operation
    schemas: Schemas

    @property
    def method(self) -> str:
        return self.operation.method

    @property
    def path(self) -> str:
        return self.operation.path

    @property
    def required(self) -> list[str]:
        """With those that only a call without a body can leave out."""
        schema = self.operation.definition["inputSchema"]
        with_a_body = (name for names in member(schema, "dependentRequired").values() for name in names)
        return list(dict.fromkeys([*listed(schema, "required"), *with_a_body]))

    @cached_property
    def address(self) -> dict[str, str]:
        """For each variable of the path, its argument."""
        return {field.name: name for name, field in self.operation.fields.items() if field.place == "path"}

    @cached_property
    def body(self) -> list[str]:
        """The arguments that are members of the body."""
        fields = self.operation.fields.items()
        return [name for name, field in fields if field.place == "body" and field != WHOLE_BODY]

    @property
    def members(self) -> frozenset[str]:
        """The body's own names for those."""
        return frozenset(self.operation.fields[name].name for name in self.body)

    @property
    def needs_only_its_address(self) -> bool:
        return set(listed(self.operation.definition["inputSchema"], "required")) <= set(self.address.values())

    def argument(self, name: str) -> Shape:
        """One that is defined under `$defs`, as a large or cyclic one is, has no `kind`."""
        schema = self.operation.definition["inputSchema"]["properties"][name]
        return Shape(self.schemas, {} if "#/$defs/" in str(schema) else schema)

    @property
    def successes(self) -> list[str]:
        return sorted(code for code in member(self.operation.written, "responses") if code.startswith("2"))

    @cached_property
    def answer(self) -> Shape:
        """The JSON of its first success."""
        code = next(iter(self.successes), "")
        response = self.schemas.description.resolve(member(member(self.operation.written, "responses"), code))
        media = (each for kind, each in member(response, "content").items() if is_json(essence(kind)))
        return Shape(self.schemas, member(next(media, response), "schema"))
