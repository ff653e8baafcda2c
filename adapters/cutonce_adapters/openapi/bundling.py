"""Writes a tool's schemas out as JSON that stands alone, and grows only with the definitions that it uses."""

import re
from collections import Counter, deque
from collections.abc import Mapping

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import Description
from cutonce_adapters.openapi.schemas import Schema

MAX_SIZE = 256 << 10
MAX_LEVELS = 16
"""In some descriptions everything refers to everything. What lies beyond either bound accepts any value."""
_SMALL = 200


def bundle(description: Description, arguments: Mapping[str, Schema]) -> tuple[Json, Json]:
    """The `properties` and `$defs` of an input schema. What is used once, or is small, is written in place."""
    uses = _uses(description, arguments)
    shared = [each for each, count in uses.items() if count > 1 and (each.members or each.size > _SMALL)]
    names = {each: f"{re.sub(r'[^A-Za-z0-9]+', '_', each.name)[-40:]}_{i + 1}" for i, each in enumerate(shared)}

    def write(schema: Schema) -> Json:
        if schema in names:
            return {"$ref": f"#/$defs/{names[schema]}"}
        return schema.json(write) if schema in uses else {}

    properties = {name: write(schema) for name, schema in arguments.items()}
    return properties, {name: schema.json(write) for schema, name in names.items()}


def _uses(description: Description, arguments: Mapping[str, Schema]) -> Counter[Schema]:
    """How often each schema is used, among those that there is room for. The shallowest come first."""
    uses: Counter[Schema] = Counter()
    waiting, room = deque((schema, 1) for schema in arguments.values()), MAX_SIZE
    while waiting:
        schema, level = waiting.popleft()
        if schema in uses:
            uses[schema] += 1
        elif level <= MAX_LEVELS and room > 0 and schema.size <= room:
            uses[schema] = 1
            room -= schema.size
            description.spend(schema.size)
            waiting += ((each, level + 1) for each in schema.members)
    return uses
