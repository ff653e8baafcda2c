"""What a name that an agent calls can lead to."""

from dataclasses import dataclass

from cutonce.calls.caller import Caller
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.controls import DRY_RUN, Controls
from cutonce.catalog.rules import Denials
from cutonce.catalog.tools import Tool
from cutonce.policy.model import Builtin, Intent, Merge, Replacement
from cutonce_adapters.base import Json


@dataclass(frozen=True, kw_only=True)
class Route:
    name: str
    parameters: Parameters
    controls: Controls
    backends: frozenset[str] = frozenset()
    """Those that a call may reach."""
    redact: tuple[str, ...] = ()
    definition: Json | None = None
    """What agents are shown, or None if the name is not listed."""

    def applying(self, args: Json) -> Json:
        """A gate takes over a tool's own `dryRun`, and applies with false."""
        return {**args, DRY_RUN: False} if self.controls.gated and self.parameters.accepts(DRY_RUN, "boolean") else args


@dataclass(frozen=True, kw_only=True)
class ToolRoute(Route):
    tool: Tool

    def applying(self, args: Json) -> Json:
        """Raises `invalid` for arguments that only the policy may give."""
        self.tool.check_given(args)
        return super().applying(args)


@dataclass(frozen=True, kw_only=True)
class DeclaredRoute(Route):
    """A tool that the policy declares, with expressions of its own."""

    vars: Json
    denials: Denials

    def scope(self, args: Json, caller: Caller) -> Json:
        return caller.scope(args, self.vars)


@dataclass(frozen=True, kw_only=True)
class IntentRoute(DeclaredRoute):
    intent: Intent


@dataclass(frozen=True, kw_only=True)
class MergedRoute(DeclaredRoute):
    merge: Merge


@dataclass(frozen=True, kw_only=True)
class ReplacedRoute(Route):
    """A tool that intents hide. The first replacement whose condition holds rewrites the call."""

    tool: Tool
    replacements: list[tuple[str, Replacement]]


@dataclass(frozen=True, kw_only=True)
class ClosedRoute(Route):
    """A hidden tool or a tripwire: every call is denied."""

    reason: str
    tripwire: bool = False


@dataclass(frozen=True, kw_only=True)
class BuiltinRoute(Route):
    kind: Builtin


def _object(required: Json, optional: Json | None = None) -> Json:
    properties = required | (optional or {})
    return {"type": "object", "properties": properties, "required": list(required), "additionalProperties": False}


_TEXT = {"type": "string"}
_CALL = _object({"tool": _TEXT}, {"args": {"type": "object"}})
BUILTINS: dict[str, Json] = {
    "apply": {"description": "Carry out a plan, given its planId.", "inputSchema": _object({"planId": _TEXT})},
    "find": {
        "description": "Look up tools by their names, or by what they do. Call one directly, or from `script`.",
        "inputSchema": _object({"query": _TEXT}),
    },
    "script": {
        "description": (
            "Make many tool calls in one, as Python. Tools are functions with keyword arguments: "
            '`for x in list_items()["items"]: set_item(id=x["id"], on=True)`. Reads return their JSON. Writes '
            "become one plan; their results can only be passed on. On a failure, those with an undo are rolled back. "
            "The last expression is the result."
        ),
        "inputSchema": _object({"code": _TEXT}),
    },
    "batch": {
        "description": "Run several calls as one: either all reads, or all undoable writes, all or nothing.",
        "inputSchema": _object({"calls": {"type": "array", "minItems": 1, "items": _CALL}}),
    },
    "undo": {
        "description": "Undo an applied plan, given the planId that came with its result.",
        "inputSchema": _object({"planId": _TEXT}),
    },
}
