"""The modern era's HTTP headers, which mirror parts of a request's body."""

import base64
import re
from collections.abc import Iterator, Mapping
from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp.protocol import HEADER_MISMATCH, VERSION
from cutonce_adapters.wire import member, to_text

SESSION = "Mcp-Session-Id"
PROTOCOL = "MCP-Protocol-Version"

_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_PLAIN = re.compile(r"([!-~]([ -~]*[!-~])?)?")
_ENCODED = re.compile(r"=\?base64\?(.*)\?=")


def for_request(method: str, params: Json, schema: Json | None) -> dict[str, str]:
    """The headers to send. `schema` is the called tool's input schema."""
    mirrored = _mirrored(method, params, schema)
    return {name: _encode(to_text(value)) for name, value in mirrored if value is not None}


def verify(headers: Mapping[str, str], method: str, params: Json, schema: Json | None) -> None:
    """Refuses a request whose headers disagree with its body."""
    for name, value in _mirrored(method, params, schema):
        if not _agree(headers.get(name), value):
            raise RpcError(HEADER_MISMATCH, f"The {name} header is missing or does not match the body.")


def _mirrored(method: str, params: Json, schema: Json | None) -> Iterator[tuple[str, Any]]:
    yield PROTOCOL, member(params, "_meta").get(VERSION)
    yield "Mcp-Method", method
    if method in _NAMED_BY:
        yield "Mcp-Name", params.get(_NAMED_BY[method])
    yield from _arguments(schema, member(params, "arguments"))


def _arguments(schema: Any, args: Json) -> Iterator[tuple[str, Any]]:
    for key, field in member(schema, "properties").items():
        name = field.get("x-mcp-header") if isinstance(field, dict) else None
        if isinstance(name, str) and _TOKEN.fullmatch(name):
            yield f"Mcp-Param-{name}", args.get(key)
        yield from _arguments(field, member(args, key))


def _encode(text: str) -> str:
    if _PLAIN.fullmatch(text) and not _ENCODED.fullmatch(text):
        return text
    return f"=?base64?{base64.b64encode(text.encode()).decode()}?="


def _agree(header: str | None, value: Any) -> bool:
    if header is None or value is None:
        return header is value
    header = header.strip(" \t")
    try:
        if encoded := _ENCODED.fullmatch(header):
            header = base64.b64decode(encoded[1], validate=True).decode()
        return header == to_text(value) or (type(value) in (int, float) and float(header) == value)
    except ValueError:
        return False
