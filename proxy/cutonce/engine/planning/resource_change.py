"""Works out what one call does to a resource's thing, and whether its old state could be sent back."""

import re
from typing import Any

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.changes import UNKNOWN
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.resources import ResourceWrite
from cutonce.engine.context import CallContext
from cutonce.engine.planning.planned_state import PlannedState
from cutonce.engine.sending import BackendCall
from cutonce.policy.expressions import has_unknown
from cutonce.policy.states import changed_paths, name_of, patched, restoring, state_of
from cutonce.policy.templates import Template
from cutonce.values.json_paths import dig, leaves
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode, encode, member, to_text

_MASKED = re.compile(r"[*•]{3,}|^\W?redacted\W?$", re.I)


class ResourceChange:
    """Fills the scope of the write's tool. `partial` says that some arguments depend on an earlier write."""

    def __init__(
        self,
        context: CallContext,
        write: ResourceWrite,
        call: BackendCall,
        scope: Json,
        state: PlannedState | None,
        *,
        partial: bool,
    ) -> None:
        self._context, self._write, self._call, self._scope = context, write, call, scope
        self._state, self._partial = PlannedState() if state is None else state, partial
        key = {part: name and call.args.get(name) for part, name in write.key_arguments.items()}
        for part in (each for each, name in write.key_arguments.items() if not name):
            key[part] = UNKNOWN if partial else write.spec.key[part].render(scope, {"result"})
        self._thing = name_of(write.name, write.resource.key, key)
        self._has_key = not has_unknown(key)
        self.needs_read = self._has_key and self._thing not in self._state
        self.is_known = not partial
        scope |= {"key": _as_text(key), "thing": self._thing}

    def work_out(self, value: Any) -> None:
        """`value` is what the read found, if one was needed."""
        write, scope, ignore = self._write, self._scope, self._write.resource.ignore
        given = self._given()
        found = self._state.of(self._thing, given) if self._thing in self._state else state_of(value, ())
        # An earlier write may make it, under a key that is not known yet.
        to_come = self._state.made and self.needs_read and write.verb != "put"
        if found is None and write.verb != "create" and (to_come or not self._has_key):
            found, self.is_known = dict.fromkeys(given, UNKNOWN), False
        if write.verb != "put" and (found is None) != (write.verb == "create"):
            raise Refusal(Status.FAILED, f"`{self._thing}` {'does not exist' if found is None else 'already exists'}.")
        scope |= _as_text({"found": found, "before": (before := state_of(found, ignore))})
        if write.spec.after:
            after = write.spec.after.render(scope) if self.is_known else {}
        else:
            replaced = self._names(write, before or {}) if write.verb == "put" else {}
            kept = {name: each for name, each in (before or {}).items() if name not in replaced}
            after = None if write.verb == "delete" else kept | given
        # Should reading back fail, the undo looks for what was planned.
        scope["after"] = scope["written"] = after = _as_text(state_of(after, ignore))
        is_shown = self.is_known or (not write.spec.after and write.verb in ("create", "update"))
        scope["planned"] = {"resource": self._thing, "before": scope["before"], "after": after} if is_shown else None
        paths = [tuple(name.split(".")) for name in write.resource.redact]
        self._context.sender.learn_from_result([dig(side, at) for side in (found, after) for at in paths])
        scope |= {"form": {"resent": []}, "isNew": False}
        said = write.spec.no_undo.render(scope) if write.spec.no_undo and self.is_known else None
        why = to_text(said or "").rstrip(". ") or write.lacking(creates=before is None)
        scope["noUndo"] = why or ("" if before is None or write.spec.undo else self._unrestorable(given, before, after))

    def _given(self) -> Json:
        """The fields that the call's arguments set."""
        write, (tool, args) = self._write, self._call
        if write.spec.after or write.verb == "delete":
            return {}
        if isinstance(write.spec.fields, str):
            return member(args, write.spec.fields)
        names = [name for name, each in args.items() if each is not None or _null_clears(tool.parameters, name)]
        return {field: args[name] for name in names if (field := write.field_of(name))}

    def _names(self, write: ResourceWrite, fields: Json) -> dict[str, str]:
        """By field, the argument with which a tool sets it."""
        listed, takes = write.spec.fields, self._context.runtime.tool(write.spec.call).parameters
        if isinstance(listed, str):
            return {field: field for field in fields if field not in write.resource.key}
        names = listed if isinstance(listed, list) else takes.names or [*takes.properties, *fields]
        return {field: name for name in names if (field := write.field_of(name))}

    def _unrestorable(self, given: Json, before: Json, after: Json | None) -> str:
        """Why a tool could not put `before` back, if it could not. Adds that call's `form` to the scope."""
        write, restorer, key = self._write, self._write.restorer, self._write.resource.key
        assert restorer
        tool, fields = self._context.runtime.tool(restorer.spec.call), restorer.spec.fields
        names, whole = self._names(restorer, self._scope["found"] | given), restorer.verb != "update"
        needed = sum(member(tool.parameters.schema, "dependentRequired").values(), tool.parameters.required)
        always = [field for field, name in names.items() if whole or name in needed]
        args = {name: each for name, each in self._call.args.items() if not write.field_of(name)}
        if restorer is not write:
            args = patched(None, Template(restorer.address).render(self._scope))
        body = isinstance(fields, str) and fields
        form = {"args": args, "names": names, "always": always, "whole": whole, "body": body}
        self._scope["form"] = _as_text(form | {"resent": [*always, *given]})
        if write.verb == "update" and not (given or write.spec.after):
            return "the call names no field that it changes"
        changed = dict.fromkeys(str(at[0]) for at in changed_paths(before, after or {}))
        for field in [*given, *changed, *(each for each in always if self._scope["found"].get(each) is not None)]:
            if field in key and field in changed and after is not None:
                return f"it changes `{field}`, which is part of the key"
            if field not in before and (field in self._scope["found"] or not whole or field not in (after or ())):
                return f"the old `{field}` is not known"
            if field not in names and field not in key and field in changed:
                return f"`{tool.id}` cannot put `{field}` back"
            if any(isinstance(each, str) and _MASKED.search(each) for _, each in leaves(before.get(field))):
                return f"the old `{field}` looks masked"
        sent = restoring(form, after, before)
        if UNKNOWN in to_text(sent):
            return ""
        try:
            lost = [name for name, each in sent.items() if each is None and not _null_clears(tool.parameters, name)]
            lost += [str(at[0]) for at in changed_paths(sent, tool.parameters.normalise(sent)) if at[0] in sent]
        except Refusal as refusal:
            return f"`{tool.id}` would refuse the old values: {str(refusal).rstrip('.')}"
        lost = [name for name in lost if name not in args]
        return f"`{tool.id}` cannot be given the old `{lost[0]}`" if lost else ""


def _null_clears(takes: Parameters, name: str) -> bool:
    """Where null is an argument's default, it most likely means that the field is left alone."""
    allowed = takes.accepts(name, "null") or (takes.patch.null_removes and name in takes.patch.arguments)
    return allowed and member(takes.properties, name).get("default", True) is not None


def _as_text(value: Any) -> Any:
    """A copy in which `UNKNOWN` is only text, so that expressions can carry it along."""
    return decode(encode(value))
