"""The names and numbers that the specification fixes."""

from typing import Any

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.wire import member, without

MODERN = "2026-07-28"
LEGACY = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022
URL_ELICITATION_REQUIRED = -32042

VERSION = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO = "io.modelcontextprotocol/clientInfo"
SERVER_INFO = "io.modelcontextprotocol/serverInfo"
LOG_LEVEL = "io.modelcontextprotocol/logLevel"
SUBSCRIPTION = "io.modelcontextprotocol/subscriptionId"

LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")
CAPABILITY_FOR = {"elicitation/create": "elicitation", "sampling/createMessage": "sampling", "roots/list": "roots"}
# For each list: the capability that offers it, the key of its items, and what identifies an item.
LISTS = {
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}
LIST_CHANGES = {
    "toolsListChanged": "notifications/tools/list_changed",
    "promptsListChanged": "notifications/prompts/list_changed",
    "resourcesListChanged": "notifications/resources/list_changed",
}
RESOURCE_UPDATED = "notifications/resources/updated"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG = "notifications/message"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
ELICITATION_COMPLETE = "notifications/elicitation/complete"


def request(request_id: int | str, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def response(request_id: Any, outcome: Json | RpcError) -> Json:
    if isinstance(outcome, RpcError):
        return {"jsonrpc": "2.0", "id": request_id, "error": outcome.to_json()}
    return {"jsonrpc": "2.0", "id": request_id, "result": outcome}


def is_id(value: Any) -> bool:
    return type(value) in (int, str)


def is_below(level: Any, other: str) -> bool:
    """Whether a log level is less severe than another. One that is unknown is not."""
    return level in LOG_LEVELS[: LOG_LEVELS.index(other)]


def without_meta(source: Json, key: str) -> Json:
    """A `_meta` that held nothing else goes too."""
    meta = without(member(source, "_meta"), key)
    return source | {"_meta": meta} if meta else without(source, "_meta")


def without_tasks(capabilities: Json) -> Json:
    """Tasks are never offered: a write that finishes after its answer could not be journalled."""
    kept = without(capabilities, "tasks")
    if extensions := member(kept, "extensions"):
        kept["extensions"] = without(extensions, "io.modelcontextprotocol/tasks")
    return kept
