"""A description's schemas, in a normal form: a choice among plain *forms*, with `$ref` and `allOf` worked out.

So a cycle can only run through a value's members, where validation comes to an end. And each object's members
are all known in one place, so that a misspelt one is refused rather than ignored by the service.
"""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import STEP, Description, words
from cutonce_adapters.openapi.keywords import LONGEST_DESCRIPTION, constraints
from cutonce_adapters.openapi.subtypes import Subtypes
from cutonce_adapters.wire import encode, listed, member

_MOST_PARTS = 10_000
"""Choices multiply. A schema whose forms have more parts than this, all told, accepts anything."""
_OPENERS = (
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "x-kubernetes-preserve-unknown-fields",
)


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
        form = constraints(written)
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
