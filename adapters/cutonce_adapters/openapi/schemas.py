"""A description's schemas, in a normal form: a choice among plain *forms*, with `$ref` and `allOf` worked out.

So a cycle can only run through a value's members, where validation comes to an end. And each object's members
are all known in one place, so that a misspelt one is refused rather than ignored by the service.

`bundle` writes a tool's schemas out as JSON that grows only with the definitions that it uses.
"""

import contextlib
import re
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import STEP, Description, Unsupported, words
from cutonce_adapters.openapi.keywords import LONGEST_DESCRIPTION, constraints
from cutonce_adapters.wire import encode, listed, member

_MOST_PARTS = 10_000
"""Choices multiply. A schema whose forms have more parts than this, all told, accepts anything."""
_OPENERS = (
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "x-kubernetes-preserve-unknown-fields",
)
_MOST_SUBTYPES = 100
"""In some descriptions everything derives from one root. Such a parent is advertised alone."""
MAX_SIZE = 256 << 10
MAX_LEVELS = 16
"""In some descriptions everything refers to everything. What lies beyond either bound accepts any value."""
_SMALL = 200


class Schemas:
    """Hands out one `Schema` for each definition, however often it is referred to."""

    def __init__(self, description: Description) -> None:
        self.description = description
        self.subtypes = Subtypes(description)
        self._known: dict[frozenset[int], Schema] = {}

    def of(self, *nodes: Any) -> "Schema":
        """The schema of a value that must match all of `nodes`."""
        self.description.spend(STEP * len(nodes))
        targets = {id(target): target for target in map(self.direct, nodes) if isinstance(target, dict)}
        if (key := frozenset(targets)) not in self._known:
            name = words(nodes[0], "$ref").rpartition("/")[2] if nodes else ""
            self._known[key] = Schema(self, list(targets.values()), name)
        return self._known[key]

    def direct(self, node: Any) -> Any:
        return self.description.target(ref) if (ref := words(node, "$ref")) and len(node) == 1 else node

    def parts(self, nodes: list[Any], known: Iterable[Json] = ()) -> list[Json]:
        """`nodes` and all that they include, the more specific first."""
        seen, found, waiting = set(map(id, known)), [], nodes[::-1]
        while waiting:
            self.description.spend(STEP)
            if isinstance(node := waiting.pop(), dict) and id(node) not in seen:
                seen.add(id(node))
                found.append(node)
                waiting += listed(node, "allOf")
                waiting += [self.description.target(ref)] if (ref := words(node, "$ref")) else []
        return found


class Schema:
    """It is worked out only when looked at, and then raises `Unsupported` for a reference that leads nowhere."""

    def __init__(self, schemas: Schemas, nodes: list[Json], name: str) -> None:
        self.name = name
        self._schemas = schemas
        self._nodes = nodes

    @cached_property
    def forms(self) -> list[Json]:
        """JSON Schemas, except that each member's and item's is a `Schema`."""
        return [self._form(parts) for parts in self._alternatives()]

    @cached_property
    def read_only(self) -> bool:
        return any(part.get("readOnly") is True for part in self._parts)

    @cached_property
    def size(self) -> int:
        """About the bytes that it takes, with a reference in place of each member."""
        size = len(encode(self.json(lambda each: " " * STEP)))
        self._schemas.description.spend(size)
        return size

    @cached_property
    def members(self) -> list["Schema"]:
        found: list[Schema] = []
        self.json(found.append)
        return found

    def json(self, convert: Callable[["Schema"], Any]) -> Json:
        forms = [_converted(form, convert) for form in self.forms]
        if len(forms) == 1:
            return forms[0]
        choice: Json = {"anyOf": forms}
        if said := next((text for part in self._parts if (text := words(part, "description"))), ""):
            choice["description"] = said = said[:LONGEST_DESCRIPTION]
            for form in [form for form in forms if form.get("description") == said]:
                del form["description"]
        # A value may mix the members of several forms, so a name is refused only if none of them knows it.
        objects = [form for form in forms if "object" in form.get("type", "object")]
        if len(objects) > 1:
            if all(form.get("additionalProperties") is False for form in objects):
                choice["propertyNames"] = {"enum": sorted({name for form in objects for name in form["properties"]})}
            for form in [form for form in objects if form.get("additionalProperties") is False]:
                del form["additionalProperties"]
        return choice

    @cached_property
    def _parts(self) -> list[Json]:
        return self._schemas.parts(self._nodes)

    def _alternatives(self) -> list[list[Json]]:
        """For each way to settle every `anyOf` and `oneOf`, the parts that then hold."""
        settled, room = [], _MOST_PARTS
        waiting = [(self._parts, _choices(self._parts))]
        while waiting:
            parts, choices = waiting.pop()
            if not choices:
                # A parent stays a choice beside its subtypes, as the description may not know them all.
                settled.append(parts)
                if not (subtypes := self._schemas.subtypes.of(parts)):
                    continue
                choices = [subtypes]
            self._schemas.description.spend(len(parts) + len(choices) + len(choices[0]))
            # A subtype includes the base that offers it as a choice, so that choice is already made.
            if set(map(id, parts)).intersection(id(self._schemas.direct(option)) for option in choices[0]):
                waiting.append((parts, choices[1:]))
                continue
            for option in reversed(choices[0]):
                added = self._schemas.parts([option], parts)
                if (room := room - len(added) - len(parts)) < 0:
                    return [[]]
                waiting.append((added + parts, choices[1:] + _choices(added)))
        return settled

    def _form(self, parts: list[Json]) -> Json:
        of = self._schemas.of
        self._schemas.description.spend(sum(_breadth(part) for part in parts))
        written = {key: value for part in reversed(parts) for key, value in part.items()}
        form = constraints(written, self._schemas.description.warn)
        if "array" in form.get("type", ""):
            form["items"] = of() if "prefixItems" in written else of(*_all(parts, "items"))
        if "object" not in form.get("type", ""):
            return form
        declared: dict[str, list[Any]] = {}
        for part in reversed(parts):
            for name, node in member(part, "properties").items():
                declared.setdefault(name, []).insert(0, node)
        # With a discriminator and no choice, there may be members of subtypes that are not known here.
        is_open = any(node is not False for key in _OPENERS for node in _all(parts, key)) or (
            "discriminator" in written and not _choices(parts)
        )
        is_closed = not is_open and (bool(declared) or written.get("additionalProperties") is False)
        required = dict.fromkeys(name for part in parts for name in listed(part, "required") if isinstance(name, str))
        members = {name: of(*declared.get(name, ())) for name in declared | required}
        form["properties"] = {name: each for name, each in members.items() if not each.read_only}
        if names := [name for name in required if name in form["properties"]]:
            form["required"] = names
        if is_closed:
            form["additionalProperties"] = False
        elif member(written, "additionalProperties") and "patternProperties" not in written:
            form["additionalProperties"] = of(written["additionalProperties"])
        return form


def _all(parts: list[Json], key: str) -> list[Any]:
    return [part[key] for part in parts if key in part]


def _choices(parts: list[Json]) -> list[list[Any]]:
    """`oneOf` is read as `anyOf`, as its options so often overlap that valid calls would be refused."""
    return [options for part in parts for key in ("oneOf", "anyOf") if (options := listed(part, key))]


def _breadth(part: Json) -> int:
    return STEP + len(part) + 10 * sum(len(listed(part, key)) for key in ("type", "enum", "required"))


def _converted(form: Json, convert: Callable[[Schema], Any]) -> Json:
    plain = {key: convert(value) if isinstance(value, Schema) else value for key, value in form.items()}
    if "properties" in form:
        plain["properties"] = {name: convert(each) for name, each in form["properties"].items()}
    return plain


class Subtype(NamedTuple):
    definition: Json
    tagged: Json
    """The definition, with the values of the discriminating property that select it."""


class Subtypes:
    """The subtypes of a schema that has a `discriminator` and does not list them as a choice."""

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
        if len(found) > _MOST_SUBTYPES or any(id(each.definition) in present for each in found):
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


def bundle(description: Description, arguments: Mapping[str, Schema]) -> tuple[Json, Json]:
    """The `properties` and `$defs` of an input schema that stands alone. What is small or used once is in place."""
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
