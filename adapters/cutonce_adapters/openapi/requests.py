"""From a call's arguments to an HTTP request. Every argument is sent where it belongs, or nothing is sent."""

import re
import secrets
from typing import Any, NamedTuple

from yarl import URL

from cutonce_adapters.base import Json, NotSent
from cutonce_adapters.openapi.fields import METHOD_OVERRIDE, WHOLE_BODY, Body
from cutonce_adapters.openapi.media_types import FORM, MULTIPART, is_json
from cutonce_adapters.openapi.operations import Operation
from cutonce_adapters.openapi.paths import Paths
from cutonce_adapters.openapi.styles import Escape, Field, Unsendable, as_pairs, as_text, percent
from cutonce_adapters.wire import encode, to_text


class Request(NamedTuple):
    method: str
    url: URL
    headers: dict[str, str]
    data: bytes | None


def build(base: URL, paths: Paths, operation: Operation, args: Json) -> Request:
    """Raises `NotSent` for arguments that cannot be sent as they were meant."""
    texts: dict[str, dict[str, str]] = {"path": {}, "header": {}}
    pairs: dict[str, list[str]] = {"query": [base.raw_query_string] if base.query else [], "cookie": []}
    members: Json = {}
    taken = {place: {each.name for each in operation.fields.values() if each.place == place} for place in pairs}
    taken["query"].update(base.query)
    for name, value in args.items():
        if (field := operation.fields.get(name)) is None:
            raise NotSent(f"`{name[:100]}` is not an argument")
        try:
            if field.place == "body":
                members[field.name] = value
            elif operation.method in ("GET", "HEAD") and _asks_nothing(field, value):
                continue
            elif field.place in texts:
                texts[field.place][field.name] = as_text(field, value, percent if field.place == "path" else _one_line)
            else:
                escape = _cookie_text if field.style == "cookie" else percent
                own = _own_pairs(field, value, escape, taken[field.place])
                pairs[field.place] += [f"{percent(key)}={text}" for key, text in own]
        except Unsendable as error:
            raise NotSent(f"`{name}` {error}") from None
    if missing := [name for name, each in operation.fields.items() if each.place == "path" and name not in args]:
        raise NotSent(f"`{missing[0]}` is required")
    url = URL.build(
        scheme=base.scheme,
        authority=base.raw_authority,
        path=base.raw_path.rstrip("/") + paths.fill(operation.method, operation.path, texts["path"]),
        query_string="&".join(pairs["query"]),
        encoded=True,
    )
    headers = texts["header"] | ({"Cookie": "; ".join(pairs["cookie"])} if pairs["cookie"] else {})
    if operation.body is None or not (members or operation.body.required):
        return Request(operation.method, url, headers, None)
    whole = members.get(WHOLE_BODY.name) if WHOLE_BODY in operation.fields.values() else members
    if whole is None and operation.method == "PATCH":
        raise NotSent("`body` is null, which as a patch would replace everything")
    media_type, data = _encoded(operation.body, whole)
    return Request(operation.method, url, headers | {"Content-Type": media_type}, data)


def _asks_nothing(field: Field, value: Any) -> bool:
    """FastAPI declares that every optional parameter can be null, and Spring requires an object of optional ones."""
    return field.place != "path" and (value is None or (value == {} and field.style != "json"))


def _one_line(text: str) -> str:
    if re.search(r"[\x00-\x08\x0a-\x1f\x7f]", text):
        raise Unsendable("goes into a header, so it must be one line of text")
    return text


def _cookie_text(text: str) -> str:
    if re.search(r'[^!-~]|[",;\\]', text):
        raise Unsendable("goes into a cookie as it is, so escape its spaces, quotes, separators and accents")
    return text


def _own_pairs(field: Field, value: Any, escape: Escape, taken: set[str]) -> list[tuple[str, str]]:
    """An exploded object brings names of its own, which must not pose as another field. They join `taken`."""
    pairs = as_pairs(field, value, escape)
    others = {name.lower() for name in (*taken, METHOD_OVERRIDE) if name != field.name}
    for name, _ in pairs:
        if name != field.name and others.intersection([name.lower(), name.lower().partition("[")[0]]):
            raise Unsendable(f"would set `{name[:100]}`, which is not its to set")
    taken.update(name for name, _ in pairs)
    return pairs


def _encoded(body: Body, value: Any) -> tuple[str, bytes]:
    if isinstance(value, dict) and METHOD_OVERRIDE in value:
        raise NotSent(f"`{METHOD_OVERRIDE}` would change the request's method")
    if is_json(body.media_type):
        return body.media_type, encode(value)
    if body.media_type == FORM:
        return FORM, "&".join(f"{percent(name)}={text}" for name, text, _ in _form(body, value, percent)).encode()
    if body.media_type != MULTIPART:
        return f"{body.media_type}; charset=utf-8", to_text(value).encode()
    boundary = secrets.token_hex(16)
    parts = []
    for name, text, media_type in _form(body, value, str):
        typed = f"Content-Type: {media_type}\r\n" if media_type else ""
        parts.append(f'--{boundary}\r\nContent-Disposition: form-data; name="{_quoted(name)}"\r\n{typed}\r\n{text}\r\n')
    return f"{MULTIPART}; boundary={boundary}", f"{''.join(parts)}--{boundary}--\r\n".encode()


def _quoted(name: str) -> str:
    return re.sub(r'["\\\x00-\x1f]', lambda found: percent(found[0]), name)


def _form(body: Body, members: Any, escape: Escape) -> list[tuple[str, str, str]]:
    """Each field's name, text and media type. Plain text needs no type."""
    if not isinstance(members, dict):
        raise NotSent("`body` is sent as a form, so it must be an object")
    fields, taken = [], {*members, *body.encodings}
    for name, value in members.items():
        declared = body.part_types.get(name, "")
        try:
            if field := body.encodings.get(name):
                fields += [(*pair, declared) for pair in _own_pairs(field, value, escape, taken)]
                continue
            # By default a list repeats its name, and an object is JSON.
            items = value if isinstance(value, list) else [value]
            flat = [to_text(each) if isinstance(each, dict | list) else each for each in items]
            pairs = as_pairs(Field(name, "body"), flat, escape)
            types = [_type_of_part(each, declared) for each in items]
            fields += [(*pair, media_type) for pair, media_type in zip(pairs, types, strict=True)]
        except Unsendable as error:
            raise NotSent(f"`{name[:100]}` {error}") from None
    return fields


def _type_of_part(value: Any, declared: str) -> str:
    if not isinstance(value, dict | list):
        return declared
    if declared not in ("", "text/plain", "application/octet-stream"):
        raise Unsendable(f"must be sent as `{declared}`, and an object can be written only as JSON")
    return declared or "application/json"
