"""Fits a result, an error or a question to the client's revision, whichever one it was written in."""

import secrets
from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import protocol
from cutonce_adapters.wire import listed, member, to_text, without

_CACHEABLE = frozenset(["server/discover", "tools/list", "resources/read", *protocol.LISTS])
_CONTENT_SINCE = {"audio": "2025-03-26", "resource_link": "2025-06-18"}
_RETIRED = {
    protocol.RESOURCE_NOT_FOUND: protocol.INVALID_PARAMS,
    protocol.URL_ELICITATION_REQUIRED: protocol.INTERNAL_ERROR,
}
_SAMPLED_SINCE = {"audio": "2025-03-26", "tool_use": "2025-11-25", "tool_result": "2025-11-25"}


def for_modern(method: str, result: Json, identity: Json) -> Json:
    fitted = {"resultType": "complete", **result, "_meta": member(result, "_meta") | {protocol.SERVER_INFO: identity}}
    if method in _CACHEABLE and fitted["resultType"] == "complete":
        # A policy can change at any moment, and answers may depend on who asks.
        return {"ttlMs": 0, **fitted, "cacheScope": "private"}
    return fitted


def for_legacy(method: str, result: Json, version: str) -> Json:
    if "resultType" in result:
        result = protocol.without_meta(without(result, "resultType", "ttlMs", "cacheScope"), protocol.SERVER_INFO)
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


def fit_question(question: Any, version: str, capabilities: Json) -> Json:
    """For elicitation, sampling or roots. Raises if the client lacks the capability, or cannot express it."""
    method, params = question.get("method") if isinstance(question, dict) else None, member(question, "params")
    kind = protocol.CAPABILITY_FOR.get(str(method))
    if kind is None:
        raise RpcError(protocol.METHOD_NOT_FOUND, f"`{method}` cannot be asked of a client.")
    if capabilities.get(kind) is None:
        raise _lacks(version, kind)
    declared = member(capabilities, kind)
    if kind == "elicitation":
        params = _elicitation(params, version, declared)
    elif kind == "sampling":
        params = _sampling(params, version, declared)
    return {**question, "params": params}


def _elicitation(params: Json, version: str, declared: Json) -> Json:
    mode = str(params.get("mode") or "form")
    # A client that names no mode shows forms, which were once the only one.
    if mode not in (declared.keys() & {"form", "url"} or {"form"}):
        raise _lacks(version, "elicitation", mode)
    if mode == "url":
        return params if version == protocol.MODERN else {"elicitationId": secrets.token_hex(16), **params}
    if version >= "2025-11-25":
        return params
    schema = member(params, "requestedSchema")
    fields = {name: _plain_field(field, version) for name, field in member(schema, "properties").items()}
    return {**params, "requestedSchema": {**schema, "properties": fields}}


def _plain_field(field: Any, version: str) -> Any:
    if not isinstance(field, dict):
        return field
    if field.get("type") == "array":
        raise _inexpressible(version, "a field with several choices")
    if not isinstance(options := field.get("oneOf"), list) or not all(isinstance(each, dict) for each in options):
        return field
    return without(field, "oneOf") | {
        "enum": [option.get("const") for option in options],
        "enumNames": [option.get("title", option.get("const")) for option in options],
    }


def _sampling(params: Json, version: str, declared: Json) -> Json:
    if (params.get("tools") or params.get("toolChoice")) and "tools" not in declared:
        raise _lacks(version, "sampling", "tools")
    if version >= "2025-11-25" or not isinstance(params.get("messages"), list):
        return params
    messages = []
    for message in params["messages"]:
        content = message.get("content") if isinstance(message, dict) else []
        for block in content if isinstance(content, list) else [content]:
            if version < _SAMPLED_SINCE.get(kind := _kind(block), ""):
                raise _inexpressible(version, f"{kind} in a sampling request")
            messages.append({**message, "content": block})
    return {**params, "messages": messages}


def _lacks(version: str, kind: str, feature: str | None = None) -> RpcError:
    code = protocol.MISSING_CAPABILITY if version == protocol.MODERN else protocol.METHOD_NOT_FOUND
    name = f"{kind}.{feature}" if feature else kind
    required: Json = {kind: {feature: {}} if feature else {}}
    return RpcError(code, f"The client does not support {name}.", {"requiredCapabilities": required})


def _inexpressible(version: str, what: str) -> RpcError:
    return RpcError(protocol.INVALID_PARAMS, f"The client speaks MCP revision {version}, which cannot express {what}.")
