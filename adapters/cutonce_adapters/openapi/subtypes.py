"""The subtypes of a schema that has a `discriminator` and does not list them as a choice."""

import contextlib
from collections import defaultdict
from functools import cached_property
from typing import NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import STEP, Description, Unsupported, words
from cutonce_adapters.wire import listed, member

_MOST = 100
"""In some descriptions everything derives from one root. Such a parent is advertised alone."""


class Subtype(NamedTuple):
    definition: Json
    tagged: Json
    """The definition, with the values of the discriminating property that select it."""


class Subtypes:
    def __init__(self, description: Description) -> None:
        self._description = description
        root = description.root
        self._named = member(root, "definitions") or member(member(root, "components"), "schemas")
        self._known: dict[int, list[Subtype]] = {}

    def of(self, parts: list[Json]) -> list[Json]:
        """What else a value with these parts may be. Nothing, if one of the parts is a subtype already."""
        parent = next((part for part in parts if part.get("discriminator")), None)
        if parent is None or any(listed(part, key) for part in parts for key in ("oneOf", "anyOf")):
            return []
        if id(parent) not in self._known:
            self._known[id(parent)] = self._find(parent)
        found, present = self._known[id(parent)], set(map(id, parts))
        self._description.spend(len(found))
        if len(found) > _MOST or any(id(each.definition) in present for each in found):
            return []
        return [each.tagged for each in found]

    def _find(self, parent: Json) -> list[Subtype]:
        written = parent["discriminator"]
        tag = written if isinstance(written, str) else words(written, "propertyName")
        mapped = [(value, self._target(str(name))) for value, name in member(written, "mapping").items()]
        taken = {id(target) for _, target in mapped}
        mapped += [(name, child) for name, child in self._children[id(parent)] if id(child) not in taken]
        values: dict[int, list[str]] = defaultdict(list)
        for value, target in mapped:
            values[id(target)].append(value)
        found = [
            Subtype(target, {"allOf": [target], "properties": {tag: {"enum": values[key]}}})
            for key, target in {id(target): target for _, target in mapped}.items()
            if tag and target and target is not parent
        ]
        fallback = self._target(words(written, "defaultMapping"))
        return [*found, Subtype(fallback, fallback)] if fallback and fallback is not parent else found

    def _target(self, name: str) -> Json:
        """Empty for one in another document, whose members the parent lets through anyway."""
        self._description.spend(STEP)
        with contextlib.suppress(Unsupported):
            target = self._named[name] if name in self._named else self._description.target(name)
            return target if isinstance(target, dict) else {}
        return {}

    @cached_property
    def _children(self) -> dict[int, list[tuple[str, Json]]]:
        """By parent, the schemas that include it. Unless a mapping says otherwise, each is selected by its name."""
        children = defaultdict(list)
        for name, schema in self._named.items():
            for part in listed(schema, "allOf") if isinstance(schema, dict) else ():
                if parent := self._target(words(part, "$ref")):
                    value = words(schema, "x-discriminator-value") or words(schema, "x-ms-discriminator-value")
                    children[id(parent)].append((value or name, schema))
        return children
