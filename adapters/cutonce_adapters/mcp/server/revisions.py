"""Fits a result to the revision that the client speaks, whichever one it was written in."""

from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.mcp import protocol
from cutonce_adapters.wire import member

_CACHEABLE = frozenset(
    [
        "server/discover",
        "tools/list",
        "prompts/list",
        "resources/list",
        "resources/templates/list",
        "resources/read",
    ]
)
_CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}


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
        result = _without(result, "resultType", "ttlMs", "cacheScope")
        if meta := _without(member(result, "_meta"), protocol.SERVER_INFO):
            result["_meta"] = meta
        else:
            result.pop("_meta", None)
    if method == "tools/list":
        return {**result, "tools": [_tool(tool) for tool in result["tools"]]}
    if not isinstance(result.get("structuredContent", {}), dict):
        result = _without(result, "structuredContent")
    if version < "2025-06-18":
        if isinstance(blocks := result.get("content"), list):
            return {**result, "content": [_content(block, version) for block in blocks]}
        if isinstance(messages := result.get("messages"), list):
            fitted = [{**each, "content": _content(each.get("content"), version)} for each in messages]
            return {**result, "messages": fitted}
    return result


def _tool(tool: Json) -> Json:
    """Before the modern era, structured content could only be an object."""
    return tool if member(tool, "outputSchema").get("type") == "object" else _without(tool, "outputSchema")


def _content(block: Any, version: str) -> Any:
    kind = str(block.get("type")) if isinstance(block, dict) else ""
    if version >= _CONTENT_SINCE.get(kind, ""):
        return block
    if kind == "resource_link":
        return {"type": "text", "text": f"Resource {block.get('name', '')}: {block.get('uri')}"}
    blob = {"uri": "cutonce:audio", "mimeType": block.get("mimeType"), "blob": block.get("data")}
    return {"type": "resource", "resource": blob}


def _without(source: Json, *keys: str) -> Json:
    return {key: value for key, value in source.items() if key not in keys}
