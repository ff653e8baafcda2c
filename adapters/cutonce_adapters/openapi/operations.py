"""Turns each operation of a description into a tool, or says why it cannot be one."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at
from cutonce_adapters.openapi import HTTP_META, PATCH_META, fields
from cutonce_adapters.openapi.description import STEP, VARIABLE, Description, Unsupported, servers_of, words
from cutonce_adapters.openapi.fields import Body, Configured, Input
from cutonce_adapters.openapi.keywords import LONGEST_DESCRIPTION
from cutonce_adapters.openapi.media_types import FORM, MEANINGS, MULTIPART, essence, is_json
from cutonce_adapters.openapi.paths import Paths
from cutonce_adapters.openapi.schemas import Schemas, bundle
from cutonce_adapters.openapi.styles import Field
from cutonce_adapters.wire import listed, member

MAX_OPERATIONS = 20_000

_HINTS: dict[str, Json] = {
    **{method: {"readOnlyHint": True} for method in ("GET", "HEAD", "QUERY")},
    **{method: {"readOnlyHint": False} for method in ("PUT", "PATCH")},
    **{method: {} for method in ("POST", "OPTIONS", "TRACE")},
    "DELETE": {"readOnlyHint": False, "destructiveHint": True},
}
_SWAGGER_STYLES = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    fields: dict[str, Field]
    """By the name of the argument."""
    body: Body | None
    definition: Json
    written: Json
    """As the description has it."""


class _Entry(NamedTuple):
    method: str
    path: str
    item: Json
    """What all operations on the path share."""
    written: Json
    problem: str = ""
    """Why `written` could not be read."""

    @property
    def name(self) -> str:
        derived = "_".join([self.method.lower(), *re.findall(r"\w+", self.path[:200])])
        return words(self.written, "operationId")[:200] or derived


class Operations:
    """Creating one raises ValueError if the description has no operations, or too many."""

    def __init__(self, description: Description, configured: Configured) -> None:
        self.usable: dict[str, Operation] = {}
        self.withheld: dict[str, str] = {}
        self._description = description
        self._configured = configured
        self._schemas = Schemas(description)
        self._servers = {each.rstrip("/") for each in description.servers("https")}
        entries = list(self._entries())
        if not (entries or self.withheld):
            raise ValueError("it has no operations under `paths`")
        self.paths = Paths((entry.method, entry.path) for entry in entries)
        wanted = Counter(entry.name for entry in entries)
        for entry in entries:
            # None of them keeps a shared name, or the order in the file would decide which one a rule is about.
            digest = hashlib.sha256(f"{entry.method} {entry.path}".encode()).hexdigest()[:8]
            name = entry.name if wanted[entry.name] == 1 else f"{entry.name}_{digest}"
            try:
                self.usable[name] = self._operation(name, entry)
            except Unsupported as reason:
                self.withheld[name] = str(reason)
        self._check_media_types()

    def result_schema(self, name: str) -> Json:
        """That of the operation's first success, within the description so that its references resolve."""
        root, responses = self._description.root, member(getattr(self.usable.get(name), "written", {}), "responses")
        response: Any = member(responses, min((code for code in responses if code.startswith("2")), default=""))
        response = pointed_at(response["$ref"], root) if "$ref" in response else response
        media = (each for kind, each in member(response, "content").items() if is_json(essence(kind)))
        return root | schema if (schema := member(next(media, response), "schema")) else {}

    def _check_media_types(self) -> None:
        """A misspelt choice must not fall back to a kind of patch that means something else."""
        sent = [(name, each.body.media_type) for name, each in self.usable.items() if each.body]
        for pattern, wanted in self._configured.media_types.items():
            if not any(fnmatchcase(name, pattern) and media_type == essence(wanted) for name, media_type in sent):
                raise ValueError(f"no operation named `{pattern}` can be sent as `{wanted}`. Correct `mediaTypes`")

    def _entries(self) -> Iterator[_Entry]:
        count = 0
        for path, written in member(self._description.root, "paths").items():
            try:
                item = {} if path.startswith("x-") else self._description.resolve(written)
            except Unsupported as reason:
                item, self.withheld[path[:200]] = {}, str(reason)
            fixed = {key.upper(): value for key, value in item.items() if key.upper() in _HINTS}
            methods = {k: v for k, v in (member(item, "additionalOperations") | fixed).items() if isinstance(v, dict)}
            if (count := count + max(len(methods), 1)) > MAX_OPERATIONS:
                raise ValueError(f"it has more than {MAX_OPERATIONS:,} operations. Remove those that you do not need")
            for method, operation in methods.items():
                try:
                    yield _Entry(method, path, item, self._description.resolve(operation))
                except Unsupported as reason:  # It is still a route, which no other call may stray into.
                    yield _Entry(method, path, item, operation, str(reason))

    def _operation(self, name: str, entry: _Entry) -> Operation:
        if entry.problem:
            raise Unsupported(entry.problem)
        self._check_address(entry)
        parameters, written_body = self._parameters(entry)
        inputs = [
            fields.from_parameter(self._schemas, each)
            for each in parameters
            if not self._configured.covers(each["in"], each["name"])
        ]
        body = None
        if written_body and member(written_body, "content"):
            wanted = [essence(v) for k, v in self._configured.media_types.items() if fnmatchcase(name, k)]
            body, members = fields.from_body(self._schemas, written_body, wanted)
            inputs += members
        arguments = fields.named(inputs)
        meta: Json = {HTTP_META: {"method": entry.method, "path": entry.path}}
        if body and entry.method == "PATCH":
            names = [name for name, each in arguments.items() if each.field.place == "body"]
            meta[PATCH_META] = {"mediaType": body.media_type, "arguments": names}
        definition = {
            "name": name,
            "description": _summary(entry) + _kind_of_patch(entry, body),
            "inputSchema": self._input_schema(arguments, body),
            "annotations": _HINTS.get(entry.method, {}),
            "_meta": meta,
        }
        by_name = {name: each.field for name, each in arguments.items()}
        return Operation(entry.method, entry.path, by_name, body, definition, entry.written)

    def _check_address(self, entry: _Entry) -> None:
        if entry.method == "TRACE":
            raise Unsupported("A TRACE would show the configured headers to the caller.")
        if entry.method == "CONNECT" or not re.fullmatch(r"[A-Z][A-Z0-9_-]{0,39}", entry.method):
            raise Unsupported(f"Its method `{entry.method[:40]}` cannot be sent.")
        if not re.fullmatch(r"/[^?#]{0,2000}", entry.path):
            raise Unsupported("Its path must start with `/`, and have no `?` or `#`.")
        self._description.spend(STEP + len(entry.path))
        own = servers_of(entry.written) or servers_of(entry.item)
        self._description.spend(STEP * sum(map(len, own)))
        if own and self._servers and self._servers.isdisjoint(each.rstrip("/") for each in own):
            raise Unsupported(f"It has a server of its own, `{own[0][:200]}`, and calls go to one address only.")

    def _parameters(self, entry: _Entry) -> tuple[list[Json], Json | None]:
        """The parameters and the request body, as OpenAPI 3 has them."""
        description, variables = self._description, VARIABLE.findall(entry.path)
        # Some authors leave out a path's parameter, or keep one that the path has lost.
        found = {("path", name): {"in": "path", "name": name, "schema": {"type": "string"}} for name in variables}
        if ref := words(entry.item.get("parameters"), "$ref") or words(entry.written.get("parameters"), "$ref"):
            raise Unsupported(f"Its parameters are at `{ref[:200]}`. Bundle the description into one file.")
        for each in map(description.resolve, listed(entry.item, "parameters") + listed(entry.written, "parameters")):
            if not all(key := (words(each, "in"), words(each, "name"))):
                raise Unsupported("One of its parameters has no `name` or no `in`.")
            if key[0] != "path" or key in found:
                found[key] = each
        if description.is_swagger:
            consumes = listed(entry.written, "consumes") or listed(description.root, "consumes")
            return _from_swagger(list(found.values()), [each for each in consumes[:50] if isinstance(each, str)])
        body = entry.written.get("requestBody")
        return list(found.values()), description.resolve(body) if body else None

    def _input_schema(self, arguments: dict[str, Input], body: Body | None) -> Json:
        properties, definitions = bundle(self._description, {name: each.schema for name, each in arguments.items()})
        required = [name for name, each in arguments.items() if each.required]
        for name, each in arguments.items():
            said = each.description[:LONGEST_DESCRIPTION]
            self._description.spend(STEP + len(said))
            properties[name] |= {"description": said} if said else {}
        # Services ignore what they do not know, so a misspelt filter would be no filter.
        schema: Json = {"type": "object", "properties": properties, "additionalProperties": False}
        members = [] if body is None or body.required else [k for k, v in arguments.items() if v.field.place == "body"]
        if needed := [name for name in members if arguments[name].required]:
            self._description.spend(len(members) * len(str(needed)))
            required = [name for name in required if name not in needed]
            schema["dependentRequired"] = dict.fromkeys(members, needed)
            for name in needed:
                said = properties[name].get("description", "")
                properties[name]["description"] = f"Required, unless no body is sent. {said}".strip()
        return schema | {key: value for key, value in (("required", required), ("$defs", definitions)) if value}


def _kind_of_patch(entry: _Entry, body: Body | None) -> str:
    if body is None or entry.method != "PATCH" or not (body.is_one_of_several or body.media_type in MEANINGS):
        return ""
    return f"\n\nThe body is sent as {body.media_type}. {MEANINGS.get(body.media_type, '')}".rstrip()


def _summary(entry: _Entry) -> str:
    texts = dict.fromkeys(words(entry.written, key)[:LONGEST_DESCRIPTION].strip() for key in ("summary", "description"))
    said = "\n\n".join(filter(None, texts)) or f"HTTP {entry.method} {entry.path}"
    return f"{said}\n\nDeprecated." if entry.written.get("deprecated") is True else said


def _from_swagger(parameters: list[Json], consumes: list[str]) -> tuple[list[Json], Json | None]:
    """Swagger 2.0's parameters as OpenAPI 3 has them: those that remain, and the body that the others make up."""
    outside = (each for each in parameters if each["in"] not in ("body", "formData"))
    rest = [{**each, "schema": _swagger_schema(each), **_swagger_style(each)} for each in outside]
    if body := next((each for each in parameters if each["in"] == "body"), None):
        return rest, {**body, "content": dict.fromkeys(consumes or ["application/json"], body)}
    if not (fields := [each for each in parameters if each["in"] == "formData"]):
        return rest, None
    required = [each["name"] for each in fields if each.get("required") is True]
    media = {
        "schema": {"properties": {each["name"]: _swagger_schema(each) for each in fields}, "required": required},
        "encoding": {each["name"]: _swagger_style(each) for each in fields},
    }
    is_multipart = MULTIPART in consumes and FORM not in consumes
    return rest, {"required": bool(required), "content": {MULTIPART if is_multipart else FORM: media}}


def _swagger_schema(parameter: Json) -> Json:
    """A parameter is its own schema, though some authors give it one as in the later versions."""
    return member(parameter, "schema") or parameter


def _swagger_style(parameter: Json) -> Json:
    written = str(parameter.get("collectionFormat"))
    return {"style": _SWAGGER_STYLES.get(written), "explode": written == "multi"}
