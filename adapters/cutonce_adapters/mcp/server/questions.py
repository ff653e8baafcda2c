"""Fits a server's question (elicitation, sampling or roots) to a client, or refuses it."""

import secrets
from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import protocol
from cutonce_adapters.wire import member

_SAMPLED_SINCE = {"audio": "2025-03-26", "tool_use": "2025-11-25", "tool_result": "2025-11-25"}


def fit(question: Any, version: str, capabilities: Json) -> Json:
    """Raises where the client lacks the capability, or its revision cannot express the question."""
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
    return {key: value for key, value in field.items() if key != "oneOf"} | {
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
            kind = str(block.get("type")) if isinstance(block, dict) else ""
            if version < _SAMPLED_SINCE.get(kind, ""):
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
