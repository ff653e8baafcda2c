"""The backend `client`, as a policy sees it: a coding agent's own shell and editor. No policy declares it."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from cutonce.errors import UserError
from cutonce.policy.loading import PolicyFile, load, load_text
from cutonce.policy.model import CLIENT, Policy, ToolSpec
from cutonce.policy.settings import ClientSpec
from cutonce.policy.steps import UndoStep
from cutonce.policy.templates import Template
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_SPANS = {"type": "array", "minItems": 1, "items": {"type": "array", "items": _TEXT, "minItems": 2, "maxItems": 2}}
_LONGEST_KEPT = 1000
_LONGEST_WAIT = 240.0
"""Two of these, for an event and its duplicate, fit in the timeout that a hook is installed with."""


def _tool(name: str, required: Json, optional: Json | None = None) -> Json:
    schema = {"type": "object", "properties": required | (optional or {}), "required": list(required)}
    return {"name": name, "inputSchema": schema}


_PLACE = {"cwd": _TEXT, "project": _TEXT}
AGENT_TOOLS = [
    _tool("shell", {"command": _TEXT} | _PLACE),
    _tool("read", {"path": _TEXT} | _PLACE),
    _tool("write", {"path": _TEXT} | _PLACE, {"content": _TEXT}),
    _tool("edit", {"path": _TEXT} | _PLACE, {"paths": _TEXTS, "deletes": _TEXTS, "change": {}}),
    _tool("other", {"name": _TEXT} | _PLACE, {"input": {}}),
]
"""The client runs these. Cutonce decides and records."""

_FLAG = {"type": "boolean"}
_REVERTED = {"project": _TEXT, "spans": _SPANS}
OWN_TOOLS = [
    _tool("conflicts", _REVERTED, {"force": _FLAG}),
    _tool("prepare", _REVERTED),
    _tool("revert", _REVERTED, {"skipChanged": _FLAG, "force": _FLAG, "before": _TEXT}),
]
"""Only an undo or a rewind calls these. Each is the method of that name of a store of checkpoints."""


@cache
def own_rules() -> Policy:
    """What decides on `OWN_TOOLS`. A policy's entries for `client.*` are about the agent, and must not stop an undo."""
    rules = [{"tools": f"{CLIENT}.revert", "risk": "reversible"}, {"tools": "*", "risk": "read"}]
    return Policy.model_validate({"version": 1, "rules": rules})


class RevertSpec(ToolSpec):
    """Marks the tool whose result has a `project` and a `span`, so that its undo is stored as those checkpoints."""


@cache
def revert_steps() -> list[UndoStep]:
    """Take a `project` back through its `spans`. It may `force` past conflicts, and `skips` the others.

    `before` is the checkpoint from which this can be undone in turn. If it is empty, one is taken and journalled first.
    """
    spans = {"project": "${{ project }}", "spans": "${{ spans }}"}
    forced = spans | {"force": "${{ force }}"}
    revert = {"skipChanged": "${{ skips }}", "before": "${{ kept == null ? before : kept.data.before }}"}
    steps: list[Any] = [
        {"id": "found", "when": "!skips", "call": f"{CLIENT}.conflicts", "with": forced},
        {"when": "!skips", "require": "size(found.data.conflicts) == 0", "message": "${{ found.data.reason }}"},
        {"id": "kept", "when": "before == ''", "call": f"{CLIENT}.prepare", "with": spans},
        {"id": "reverted", "call": f"{CLIENT}.revert", "with": forced | revert, "idempotent": True},
    ]
    return [UndoStep.model_validate(step) for step in steps]


def abridged(args: Json) -> Json:
    """A file tool's arguments without a long text, for the record of a call that nobody is asked about."""
    sizes = {name: len(to_text(args[name])) for name in ("content", "change", "input") if name in args}
    return args | {name: f"[{size:,} characters]" for name, size in sizes.items() if size > _LONGEST_KEPT}


def with_client(file: PolicyFile) -> PolicyFile:
    """The policy with the backend `client` beside its own, unless one of those has that name."""
    policy = file.policy
    if CLIENT in policy.backends:
        return file
    tools = {f"{CLIENT}.{each['name']}": ToolSpec.model_construct(hidden=True) for each in OWN_TOOLS}
    changes = Template("${{ result == null ? null : result.data.changes }}")
    tools[f"{CLIENT}.revert"] = RevertSpec.model_construct(hidden=True, undo=revert_steps(), changes=changes)
    # No other tool's name can have a dot, so these clash with none.
    tools |= {
        name: ToolSpec.model_construct(name=name) for name in (f"{CLIENT}.{each['name']}" for each in AGENT_TOOLS)
    }
    backends = policy.backends | {CLIENT: ClientSpec.model_construct(parallel_writes=True)}
    changed = policy.model_copy(update={"backends": backends, "tools": policy.tools | tools})
    return replace(file, policy=changed)


def hooks_policy(path: Path | None) -> PolicyFile:
    """The named or the built-in policy, with no backend but `client`, and without all that calls the others."""
    file = load(path, unused=("backends", "auth")) if path else default_policy()
    policy = file.policy
    if CLIENT in policy.backends:
        place = file.place("backends", CLIENT)
        raise UserError(f"{place}: A policy with a backend named `{CLIENT}` cannot serve hooks. Rename the backend.")
    approvals = policy.approvals.model_copy(update={"wait": min(policy.approvals.wait, _LONGEST_WAIT), "apply": False})
    emptied: Json = {name: {} for name in ("backends", "tools", "intents", "merges", "tripwires")}
    return with_client(
        replace(file, policy=policy.model_copy(update=emptied | {"builtins": [], "approvals": approvals}))
    )


def default_policy() -> PolicyFile:
    """For a process that is given none."""
    return load_text(b"version: 1", "the built-in policy", Path.cwd())
