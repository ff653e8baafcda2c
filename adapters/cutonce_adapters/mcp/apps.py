"""MCP Apps: the extension by which a tool comes with a page, which may have tools of its own."""

from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

_EXTENSION = "io.modelcontextprotocol/ui"
CAPABILITY: Json = {"extensions": {_EXTENSION: {"mimeTypes": ["text/html;profile=mcp-app"]}}}


def shows_apps(capabilities: Json) -> bool:
    """Such a client keeps a page's own tools from the model by itself."""
    return _EXTENSION in member(capabilities, "extensions")


def is_for_model(definition: Json) -> bool:
    visibility = member(member(definition, "_meta"), "ui").get("visibility")
    return not isinstance(visibility, list) or "model" in visibility


def for_model(definitions: list[Json]) -> list[Json]:
    return list(filter(is_for_model, definitions))
