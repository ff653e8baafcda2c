"""What an operation takes: its parameters and its body, as one flat set of named arguments."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.openapi.description import STEP, Unsupported, words
from cutonce_adapters.openapi.schemas import Schema, Schemas
from cutonce_adapters.openapi.styles import STYLES, Field
from cutonce_adapters.openapi.swagger import FORM, MULTIPART
from cutonce_adapters.wire import member

WHOLE_BODY = Field("body", "body", "whole")
METHOD_OVERRIDE = "_method"
"""Rails, Laravel and others let a query or a body change the method by this name."""

_JSON = r"application/([\w.-]+\+)?json|text/json"
_MEDIA_TYPES = ["application/json", r"application/merge-patch\+json", _JSON, FORM, MULTIPART, "text/.+"]
"""The best first."""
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


@dataclass(frozen=True)
class Configured:
    """The names that the proxy's own settings fill in, and that no argument may."""

    headers: Collection[str]
    query: Collection[str]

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


def is_json(media_type: str) -> bool:
    return bool(re.fullmatch(_JSON, media_type))


def from_parameter(schemas: Schemas, parameter: Json) -> Input:
    name, place = parameter["name"], parameter["in"]
    if place not in STYLES or place == "body":
        raise Unsupported(f"Its parameter `{name[:100]}` is in `{place[:100]}`, which is no place for one.")
    if place in ("header", "cookie") and not _HEADER_NAME.fullmatch(name):
        raise Unsupported(f"`{name[:100]}` cannot be the name of a {place}.")
    spelled, node = _field(name, place, parameter), parameter.get("schema")
    if content := member(parameter, "content"):
        media_type = next(iter(content))
        node = member(content, media_type).get("schema")
        spelled = Field(name, place, "json", explode=False) if is_json(_essence(media_type)) else spelled
    required = place == "path" or parameter.get("required") is True
    return Input(spelled, schemas.of(node), required, words(parameter, "description"))


def from_body(schemas: Schemas, written: Json) -> tuple[Body, list[Input]]:
    """An object whose members are all known gives an input for each. Any other body is one input."""
    schemas.description.spend(STEP * len(member(written, "content")))
    content = {_essence(key): value for key, value in member(written, "content").items()}
    media_type = next((each for kind in _MEDIA_TYPES for each in content if re.fullmatch(kind, each)), None)
    if media_type is None:
        raise Unsupported(f"Its body is `{', '.join(content)[:200]}`. Only JSON, forms and text can be sent.")
    media = member(content, media_type)
    schema, required = schemas.of(media.get("schema")), written.get("required") is True
    body = Body(media_type, required, dict(_encodings(schemas, media)) if media_type in (FORM, MULTIPART) else {})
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


def _essence(media_type: str) -> str:
    essence = media_type[:200].partition(";")[0].strip().lower()
    known = {"*/*": "application/json", "application/*+json": "application/json", "text/*": "text/plain"}
    return known.get(essence) or re.sub(r"[^a-z0-9/+._*-]", "?", essence)


def _field(name: str, place: str, written: Json) -> Field:
    style = written.get("style") or STYLES[place][0]
    if style not in STYLES[place]:
        raise Unsupported(f"Its `{name[:100]}` has the style `{str(style)[:100]}`, which a {place} cannot have.")
    return Field(name, place, style, written.get("explode", style == "form") is True)


def _encodings(schemas: Schemas, media: Json) -> Iterator[tuple[str, Field]]:
    for name, written in member(media, "encoding").items():
        schemas.description.spend(STEP)
        if isinstance(written, dict) and written.keys() & {"style", "explode"}:
            yield name, _field(name, "body", written)
        elif is_json(_essence(words(written, "contentType"))):
            yield name, Field(name, "body", "json", explode=False)


def _is_file(schema: Schema) -> bool:
    forms = [*schema.forms, *(form for each in schema.forms if "items" in each for form in each["items"].forms)]
    return any(form.get("format") == "binary" for form in forms)
