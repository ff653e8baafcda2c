"""Fits a result or an error to the revision that the client speaks, whichever one it was written in."""

from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.server.resources import LISTS
from cutonce_adapters.wire import listed, member, to_text, without

_CACHEABLE = frozenset(["server/discover", "tools/list", "resources/read", *LISTS])
_CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_RETIRED = {
    protocol.RESOURCE_NOT_FOUND: protocol.INVALID_PARAMS,
    protocol.URL_ELICITATION_REQUIRED: protocol.INTERNAL_ERROR,
}


def for_modern(method: str, result: Json, identity: Json) -> Json:
    fitted = {
        "resultType": "complete",
        **result,
        "_meta": member(result, "_meta") | {protocol.SERVER_INFO: identity},
    }
    if method in _CACHEABLE and fitted["resultType"] == "complete":
        # A policy can change at any moment, and answers may depend on who asks.
        return {"ttlMs": 0, **fitted, "cacheScope": "private"}
    return fitted


def for_legacy(method: str, result: Json, version: str) -> Json:
    if "resultType" in result:
        result = without(result, "resultType", "ttlMs", "cacheScope")
        if meta := without(member(result, "_meta"), protocol.SERVER_INFO):
            result["_meta"] = meta
        else:
            result.pop("_meta", None)
    if method == "tools/list":
        return {**result, "tools": [_tool(tool) for tool in result["tools"]]}
    if "structuredContent" in result:
        result = _structured(result, version)
    if version < "2025-06-18":
        if isinstance(blocks := result.get("content"), list):
            return {**result, "content": [_content(block, version) for block in blocks]}
        if isinstance(messages := result.get("messages"), list):
            return {**result, "messages": [_message(message, version) for message in messages]}
    return result


def error(method: str, raised: RpcError, version: str) -> RpcError:
    """The modern era retired two codes, and a missing resource took that of bad parameters."""
    code = raised.code
    if version == protocol.MODERN:
        code = _RETIRED.get(code, code)
    elif method == "resources/read" and code == protocol.INVALID_PARAMS and "uri" in member(raised.to_json(), "data"):
        code = protocol.RESOURCE_NOT_FOUND
    return RpcError(code, str(raised), raised.data)


def _structured(result: Json, version: str) -> Json:
    """Where the client cannot read the structured content, and the result has no text, it becomes the text."""
    value, blocks = result["structuredContent"], listed(result, "content")
    if isinstance(value, dict) and version >= "2025-06-18":
        return result
    if value is not None and not any(_kind(block) == "text" for block in blocks):
        result = {**result, "content": [*blocks, {"type": "text", "text": to_text(value)}]}
    return result if isinstance(value, dict) else without(result, "structuredContent")


def _tool(tool: Json) -> Json:
    """Before the modern era, structured content could only be an object."""
    if member(tool, "outputSchema").get("type") != "object":
        tool = without(tool, "outputSchema")
    return tool | {key: _schema(member(tool, key)) for key in ("inputSchema", "outputSchema") if key in tool}


def _schema(schema: Json) -> Json:
    """A property's schema had to be an object too. One that is `true` makes a client reject the whole list."""
    fields = member(schema, "properties")
    spelled: Json = {name: {} if field else {"not": {}} for name, field in fields.items() if isinstance(field, bool)}
    return {**schema, "properties": fields | spelled} if spelled else schema


def _message(message: Any, version: str) -> Any:
    return {**message, "content": _content(message.get("content"), version)} if isinstance(message, dict) else message


def _kind(block: Any) -> str:
    return str(block.get("type")) if isinstance(block, dict) else ""


def _content(block: Any, version: str) -> Any:
    kind = _kind(block)
    if version >= _CONTENT_SINCE.get(kind, ""):
        return block
    if kind == "resource_link":
        return {"type": "text", "text": f"Resource {block.get('name', '')}: {block.get('uri')}"}
    blob = {"uri": "cutonce:audio", "mimeType": block.get("mimeType"), "blob": block.get("data")}
    return {"type": "resource", "resource": blob}
