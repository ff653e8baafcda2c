"""What an operation takes: its parameters and its body, as one flat set of named arguments."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import STEP, Unsupported, words
from cutonce_adapters.openapi.media_types import (
    FORM,
    JSON_PATCH,
    JSON_PATCH_SCHEMA,
    MULTIPART,
    choose,
    essence,
    is_json,
)
from cutonce_adapters.openapi.schemas import Schema, Schemas
from cutonce_adapters.openapi.styles import STYLES, Field
from cutonce_adapters.wire import member

WHOLE_BODY = Field("body", "body", "whole")
METHOD_OVERRIDE = "_method"
"""Rails, Laravel and others let a query or a body change the method by this name."""

_AN_OBJECT = {"type": "object"}
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_RESERVED_HEADER = re.compile(
    r"accept(-encoding)?|authorization|connection|content-(type|length|encoding)|cookie|expect|forwarded|host|te"
    r"|keep-alive|proxy-.*|trailer|transfer-encoding|upgrade|x-(forwarded|original|rewrite)-.*|x-(http-)?method.*"
)
"""Those that OpenAPI says to ignore, and those that frame, route or authenticate a request."""


class Input(NamedTuple):
    field: Field
    schema: Schema
    required: bool
    description: str = ""


@dataclass(frozen=True)
class Body:
    media_type: str
    required: bool
    encodings: dict[str, Field] = field(default_factory=dict)
    """For a form, how each member is spelled, where the description says."""
    part_types: dict[str, str] = field(default_factory=dict)
    """For a multipart form, each member's media type, where the description says."""
    is_one_of_several: bool = False


@dataclass(frozen=True)
class Configured:
    """The names that the proxy's own settings fill in, and that no argument may."""

    headers: Collection[str]
    query: Collection[str]
    media_types: Mapping[str, str] = field(default_factory=dict)
    """The media type to send, by a pattern of operations' names."""

    def covers(self, place: str, name: str) -> bool:
        if place == "query":
            return name in self.query or name == METHOD_OVERRIDE
        if place == "header":
            return self._sets(name) or bool(_RESERVED_HEADER.fullmatch(_folded(name)))
        return place == "cookie" and self._sets("Cookie")

    def _sets(self, header: str) -> bool:
        return _folded(header) in map(_folded, self.headers)


def _folded(header: str) -> str:
    """CGI and servers modelled on it read `X_Key` as `X-Key`."""
    return header.lower().replace("_", "-")


def from_parameter(schemas: Schemas, parameter: Json) -> Input:
    name, place = parameter["name"], parameter["in"]
    if place == "querystring":
        return _whole_query(schemas, parameter)
    if place not in STYLES or place == "body":
        raise Unsupported(f"Its parameter `{name[:100]}` is in `{place[:100]}`, which is no place for one.")
    if place in ("header", "cookie") and not _HEADER_NAME.fullmatch(name):
        raise Unsupported(f"`{name[:100]}` cannot be the name of a {place}.")
    spelled, node = _field(name, place, parameter), parameter.get("schema")
    if content := member(parameter, "content"):
        media_type = next(iter(content))
        node = schemas.description.resolve(member(content, media_type)).get("schema")
        spelled = Field(name, place, "json", explode=False) if is_json(essence(media_type)) else spelled
    required = place == "path" or parameter.get("required") is True
    return Input(spelled, schemas.of(node), required, words(parameter, "description"))


def _whole_query(schemas: Schemas, parameter: Json) -> Input:
    content = member(parameter, "content")
    media_type = next(iter(content), "")
    media = schemas.description.resolve(member(content, media_type))
    if essence(media_type) != FORM or member(media, "encoding"):
        raise Unsupported("Its whole query string is one parameter, which can be sent only as a plain form.")
    spelled, schema = Field(parameter["name"], "query"), schemas.of(media.get("schema"), _AN_OBJECT)
    return Input(spelled, schema, parameter.get("required") is True, words(parameter, "description"))


def from_body(schemas: Schemas, written: Json, wanted: Iterable[str]) -> tuple[Body, list[Input]]:
    """An object whose members are all known gives an input for each. Any other body is one input."""
    schemas.description.spend(STEP * len(member(written, "content")))
    content = {essence(key): value for key, value in schemas.description.resolve(written["content"]).items()}
    media_type = choose(content, wanted)
    media = schemas.description.resolve(member(content, media_type))
    schema, required = schemas.of(media.get("schema")), written.get("required") is True
    encodings = dict(_encodings(schemas, media)) if media_type in (FORM, MULTIPART) else {}
    body = Body(media_type, required, encodings, dict(_part_types(media)), len(content) > 1)
    # Kubernetes gives all its kinds of patch one schema, which is that of an object.
    if media_type == JSON_PATCH and len(content) > 1 and all(form.get("type") == "object" for form in schema.forms):
        schema = schemas.of(JSON_PATCH_SCHEMA)
    if media_type.startswith("text/") and not is_json(media_type):
        schema = schemas.of({"type": "string"})
    forms = [form for form in schema.forms if form.get("type") != "null"]
    if len(forms) != 1 or forms[0].get("additionalProperties") is not False:
        return body, [Input(WHOLE_BODY, schema, required, words(written, "description"))]
    needed = set(forms[0].get("required", ()))
    schemas.description.spend(STEP * len(forms[0]["properties"]))
    inputs = [Input(Field(name, "body"), each, name in needed) for name, each in forms[0]["properties"].items()]
    files = [] if is_json(media_type) else [each for each in inputs if _is_file(each.schema)]
    if files and (len(files) == len(inputs) or any(each.required for each in files)):
        raise Unsupported(f"Its `{files[0].field.name[:100]}` is a file, and files cannot be sent.")
    return body, [each for each in inputs if not (files and _is_file(each.schema))]


def named(inputs: list[Input]) -> dict[str, Input]:
    """Each under a name that every model vendor accepts.

    If two share a name, the later is prefixed with its location.
    """
    places = list(STYLES)
    found: dict[str, Input] = {}
    for each in sorted(inputs, key=lambda each: (places.index(each.field.place), each.field.name != _plain(each))):
        name = _plain(each)
        choices = (name, f"{each.field.place}_{name}"[:64], f"{name[:56]}_{len(found) + 1}")
        if (free := next((choice for choice in choices if choice not in found), None)) is None:
            raise Unsupported(f"Too many of its arguments are named like `{name}`.")
        found[free] = each
    return found


def _plain(each: Input) -> str:
    return "_".join(re.findall(r"[A-Za-z0-9_.-]+", each.field.name[:64])) or each.field.place


def _field(name: str, place: str, written: Json) -> Field:
    style = written.get("style") or STYLES[place][0]
    if style not in STYLES[place]:
        raise Unsupported(f"Its `{name[:100]}` has the style `{str(style)[:100]}`, which a {place} cannot have.")
    return Field(name, place, style, written.get("explode", style in ("form", "cookie")) is True)


def _encodings(schemas: Schemas, media: Json) -> Iterator[tuple[str, Field]]:
    for name, written in member(media, "encoding").items():
        schemas.description.spend(STEP)
        if isinstance(written, dict) and written.keys() & {"style", "explode"}:
            yield name, _field(name, "body", written)
        elif is_json(_part_type(written)):
            yield name, Field(name, "body", "json", explode=False)


def _part_types(media: Json) -> Iterator[tuple[str, str]]:
    """A style overrides `contentType`."""
    for name, written in member(media, "encoding").items():
        if (media_type := _part_type(written)) and not written.keys() & {"style", "explode"}:
            yield name, media_type


def _part_type(encoding: Any) -> str:
    """Of those that it lists, JSON, or else the first that is no wildcard."""
    listed = map(essence, words(encoding, "contentType")[:2000].split(","))
    exact = [each for each in listed if re.fullmatch(r"[\w.+-]+/[\w.+-]+", each)]
    return next(filter(is_json, exact), exact[0] if exact else "")


def _is_file(schema: Schema) -> bool:
    forms = [*schema.forms, *(form for each in schema.forms if "items" in each for form in each["items"].forms)]
    return any(form.get("format") == "binary" for form in forms)
