"""Turns a resource into what `tools` could have said of each of its tools: reads after the write, changes and an undo.

Before the write, `engine/planning/resource_change.py` puts the `PLANNED` names in scope.
"""

import json
import re
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

from cutonce.backends.rating import Rating
from cutonce.catalog.controls import DRY_RUN
from cutonce.policy.fields import Risk
from cutonce.policy.model import PlannedRead, Policy, ToolSpec
from cutonce.policy.resources import Resource, WriteTool
from cutonce.policy.steps import Step, expressions_in
from cutonce_adapters.base import Json

PLANNED = frozenset(["key", "thing", "before", "found", "after", "written", "form"])


@dataclass(frozen=True, eq=False)
class ResourceWrite:
    """One tool, as one verb of one resource."""

    name: str
    resource: Resource
    verb: str
    index: int
    spec: WriteTool

    @cached_property
    def key_arguments(self) -> dict[str, str | None]:
        """By part of the key, the argument that holds it as it is, if one does."""
        sources = {part: str(each.source) for part, each in self.spec.key.items()}
        plain = {part: re.fullmatch(r"\$\{\{\s*args\.(\w+)\s*\}\}", source) for part, source in sources.items()}
        return {part: part for part in self.resource.key} | {part: found and found[1] for part, found in plain.items()}

    def field_of(self, argument: str) -> str | None:
        if isinstance(fields := self.spec.fields, dict) and argument in fields:
            return fields[argument]
        in_key = [name for each in self.spec.key.values() for _, hole in each.holes for name in hole.fields_of("args")]
        return None if argument in (*self.key_arguments.values(), *in_key, *self.spec.with_, DRY_RUN) else argument

    @cached_property
    def restorer(self) -> "ResourceWrite | None":
        """The tool that puts old values back, unless this one has its own `undo`."""
        if self.verb == "delete":
            return self._first("put") or self._first("create")
        return self._first("update") or self._first("put") if self.spec.after else self

    def _first(self, verb: str) -> "ResourceWrite | None":
        for i, spec in enumerate(getattr(self.resource, verb)):
            other = ResourceWrite(self.name, self.resource, verb, i, spec)
            is_addressed = spec.with_ or None not in other.key_arguments.values()
            if is_addressed and not (spec.learns_key or (spec.after and verb != "delete")):
                return other
        return None

    def lacking(self, *, creates: bool) -> str:
        """Why no such call has an undo, if none has."""
        if creates:
            return "" if self._first("delete") else f"no tool deletes a `{self.name}`"
        return "" if self.spec.undo or self.restorer else f"no tool puts a `{self.name}` back as it was, under its key"

    def rating(self, no_undo: str | None = None) -> Rating:
        """With None, the best that a call can get before its thing has been read."""
        why = self.lacking(creates=self.verb == "create") if no_undo is None and self.verb != "put" else no_undo
        reason = f"It cannot be undone, as {why}." if why else f"It is a `{self.verb}` of `{self.name}`, with an undo."
        at = ("resources", self.name, self.verb, self.index)
        return Rating(Risk.DESTRUCTIVE if why else Risk.REVERSIBLE, reason, source=at)

    @property
    def possible(self) -> list[Rating]:
        return [self.rating(), self.rating("its old state may not fit the tool")]

    @cached_property
    def reads(self) -> list[Step]:
        return self._placed({"plan": self._reading("state")}).plan

    def tool_spec(self, own: ToolSpec, *, creates: bool) -> ToolSpec:
        """`creates` says that the thing does not exist before the write."""
        made = self._creating if creates else self._changing
        return own.model_copy(update={name: getattr(made, name) for name in made.model_fields_set})

    @cached_property
    def _creating(self) -> ToolSpec:
        if not (deleter := self._first("delete")):
            return self._spec([], [])
        # With a wrong `key`, the undo would delete some other thing.
        found = "written != null && after._resembles(written)" if self.spec.learns_key else "written != null"
        checks = [{"require": found, "message": "Reading ${{ thing }} back did not show the new thing, so it stays."}]
        if self.spec.listed_by:
            checks += [{"require": "isNew == true", "message": "${{ thing }} may have existed before, so it stays."}]
        address = {"id": "address", "value": deleter.address}
        return self._spec(checks, [address, _sending(deleter, "patched(null, address)")])

    @cached_property
    def _changing(self) -> ToolSpec:
        if self.spec.undo or not self.restorer:
            return self._spec([], [step.source for step in self.spec.undo])
        restore = _sending(self.restorer, "form._restoring(written, before)")
        return self._spec([], [restore | {"when": "before._unlike(written) != []"}])

    @property
    def address(self) -> Json:
        """The arguments that name a thing, as a template over `key`."""
        own = {name: f"${{{{ key[{_literal(part)}] }}}}" for part, name in self.key_arguments.items() if name}
        return own | {name: each.source for name, each in self.spec.with_.items()}

    def _spec(self, checks: list[Json], restoring: list[Json]) -> ToolSpec:
        after: list[Json] = []
        if self.spec.learns_key:
            parts = {part: f"${{{{ key[{_literal(part)}] }}}}" for part in self.resource.key}
            after = [
                {"id": "key", "value": parts | {part: each.source for part, each in self.spec.key.items()}},
                {"id": "thing", "value": f"${{{{ '{self.name}'._nameOf({_literal(self.resource.key)}, key) }}}}"},
            ]
        outcome = {"resource": "${{ thing }}", "before": "${{ before }}", "after": "${{ written }}"}
        after += [*self._reading("written"), {"id": "outcome", "value": outcome}, *self._relisting()]
        restoring = [{"id": f"sent{i}"} | step for i, step in enumerate(restoring)]
        # Naming the writes keeps the reads that follow them from being made while the undo is only planned.
        sent = f"[true, {', '.join(step['id'] for step in restoring if 'call' in step)}][0]"
        undo = [
            {"require": "noUndo == ''", "message": "It cannot be undone, as ${{ noUndo }}."},
            *checks,
            *self._reading("current"),
            *_none_of(
                "before._rebased(written, current)._unlike(current)"
                " + written._unlike(current).filter(f, f.split('.')[0] in form.resent)",
                "${{ thing }} has changed since, in",
            ),
            {"id": "target", "value": "${{ written._rebased(before, current) }}"},
            {"id": "patch", "value": "${{ current._patchBetween(target) }}"},
            *restoring,
            *self._reading("restored", sent),
            *_none_of("target._unlike(restored)", "${{ thing }} did not come back as it was, in"),
            *_none_of(
                "[restored, before._unseen(after, written)][1]",
                "Reading ${{ thing }} back never showed the write, which may still stand, in",
            ),
        ]
        changes = "${{ outcome == null ? planned : outcome }}"
        return self._placed({"touches": "thing", "changes": changes, "after": after, "undo": undo})

    def _relisting(self) -> list[Json]:
        """A list may be cut short or filtered, so the key must come into it, and not only have been missing."""
        part = next((part for part, each in self.spec.key.items() if each.needs({"result"})), "id")
        keys = _literal(rf'"(?:id|number|{re.escape(part)})":\s*"?([^",}}\s]+)')
        count = f"regex.extractAll(each.text, {keys}).filter(one, one == string(key[{_literal(part)}])).size()"
        is_new = f"${{{{ [[listedBefore, listedAfter].map(each, {count})].all(n, n[0] < n[1]) }}}}"
        steps = [step.model_dump(by_alias=True, exclude_unset=True) for step in self.spec.listed_by]
        return steps and [steps[0] | {"id": "listedAfter"}, {"id": "isNew", "value": is_new}]

    def _reading(self, into: str, when: str = "") -> list[Json]:
        """Steps that give the thing's value as `seen`, and its state as `into`. Both are null if it is absent."""
        steps = [step.model_dump(by_alias=True, exclude_unset=True) for step in self.resource.read]
        for step in (each for each in steps if "call" in each):
            step.setdefault("with", "${{ patched(null, key) }}")
            step |= {"when": f"{when} && ({step['when']}\n)" if "when" in step else when} if when else {}
        steps[-1] |= {"id": "result", "allowError": ""}
        said = "result == null ? '' : regex.extract(result.text, '(?s)^.{0,1000}').orValue('')"
        failed = f"`{steps[-1]['call']}` gave no {self.name}: ${{{{ {said} }}}}"
        return [
            *steps,
            {"id": "none", "when": self.resource.absent.source, "value": True},
            {"require": "none != null || result == null || result.ok", "message": failed},
            {"id": "seen", "when": "none == null", "value": self.resource.value.source},
            {"require": "none != null || seen != null", "message": failed},
            {"id": into, "value": f"${{{{ seen._stateOf({_literal(self.resource.ignore)}) }}}}"},
        ]

    def _placed(self, written: Json) -> ToolSpec:
        """The resource's own expressions keep their places, for errors."""
        spec = ToolSpec.model_validate(written)
        places = {each.source: each.place for each in expressions_in(self.resource)}
        for each in expressions_in(spec):
            each.place = places.get(each.source)
        return spec


def writes_of(policy: Policy, tool: str) -> list[ResourceWrite]:
    """In the order in which their `when`s are asked. A tool's own `undo` overrules one that is for every call."""
    has_own = tool in policy.tools and policy.tools[tool].undo
    return [
        ResourceWrite(name, policy.resources[name], verb, i, spec)
        for name, verb, i, spec in policy.resource_writes.get(tool, ())
        if spec.when or not has_own
    ]


def with_resources(own: ToolSpec, writes: list[ResourceWrite]) -> ToolSpec:
    """Masks a resource's secret fields, also in the arguments that set them, and lists things before a creation."""
    names = list(own.redact)
    for write in writes:
        secret, fields = write.resource.redact, write.spec.fields
        names += [*secret, *(f"{fields}.{each}" for each in secret if isinstance(fields, str))]
        names += [name for name in fields if isinstance(fields, dict) and fields[name] in secret]
    listings = [step.model_copy(update={"id": "listedBefore"}) for write in writes for step in write.spec.listed_by]
    return own.model_copy(update={"redact": names, "plan": [*own.plan, *listings]})


def planned_read_of(policy: Policy, tool: str) -> PlannedRead | None:
    """For a tool that takes just a resource's key. Its data can be made up only if the state is a plain part of it."""
    for name, resource in policy.resources.items():
        if [(step.call, step.model_fields_set) for step in resource.read] == [(tool, {"call"})]:
            path = re.fullmatch(r"\$\{\{\s*result\.data((\.\w+)*)\s*\}\}", str(resource.value.source))
            outwards, key = path[1].split(".")[:0:-1] if path else [], _literal(resource.key)
            data = reduce(lambda inner, field: f"{{'{field}': {inner}}}", outwards, "state" if path else "null")
            plain = f"args.all(each, each in {key}) && state.map(each, each) != ['value']"
            thing = f"${{{{ '{name}'._nameOf({key}, args) }}}}"
            return PlannedRead.model_validate({"resource": thing, "data": f"${{{{ {plain} ? {data} : null }}}}"})
    return None


def _sending(write: ResourceWrite, args: str) -> Json:
    return {"call": write.spec.call, "with": f"${{{{ {args} }}}}", "idempotent": True}


def _none_of(fields: str, message: str) -> list[Json]:
    return [
        {"id": "amiss", "value": f"${{{{ unique({fields}) }}}}"},
        {"require": "amiss == []", "message": message + " ${{ amiss.join(', ') }}."},
    ]


def _literal(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
