"""One tool of a backend, as the policy has it."""

import contextlib
import copy
import hashlib
import re
from collections.abc import Awaitable, Callable, Mapping
from functools import cached_property
from typing import Any

from cutonce.backends.rating import Rater
from cutonce.calls.answers import Refusal, Result, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.arguments import Parameters
from cutonce.catalog.controls import DRY_RUN
from cutonce.catalog.resources import ResourceWrite, planned_read_of, with_resources, writes_of
from cutonce.catalog.rules import Rulebook
from cutonce.policy.client import own_rules
from cutonce.policy.expressions import UNKNOWN, Expression, NotYetKnown, Scope
from cutonce.policy.fields import NAME, Gate, Risk
from cutonce.policy.model import Policy, ToolSpec
from cutonce.policy.pins import MAX_DEPTH
from cutonce.policy.settings import ClientSpec
from cutonce.policy.templates import Template
from cutonce.values.json_paths import leaves
from cutonce_adapters.base import Json, Relay
from cutonce_adapters.openapi import method_of, patch_of
from cutonce_adapters.wire import deeper_than

Objection = Callable[[str, Json], str | None]
"""A backend's `objection`."""

_LABEL = re.compile(r"human.readable (\w+ )?(element description|field name)", re.I)
_UNCHANGED = ToolSpec.model_construct()


class Tool:
    """Creating one raises ValueError if its definition is malformed."""

    def __init__(
        self,
        policy: Policy,
        backend: str,
        definition: Any,
        *,
        read_only: bool,
        objection: Objection | None = None,
        raters: Mapping[str, Rater] | None = None,
    ) -> None:
        if not isinstance(definition, dict) or not isinstance(definition.get("name"), str) or not definition["name"]:
            raise ValueError("It has no name.")
        if deeper_than(MAX_DEPTH, definition):
            raise ValueError(f"Its definition nests more than {MAX_DEPTH} deep.")
        schema = definition.get("inputSchema")
        if not isinstance(schema, dict) or schema.get("type", "object") != "object":
            raise ValueError("Its `inputSchema` does not describe an object.")
        for key, kind in (("description", str), ("annotations", dict), ("outputSchema", dict)):
            if definition.get(key) is not None and not isinstance(definition[key], kind):
                raise ValueError(f"Its `{key}` has the wrong type.")
        self.backend = backend
        self.name: str = definition["name"]
        self.id = f"{backend}.{self.name}"
        self.definition: Json = definition
        self._objection = objection
        self.parameters = Parameters(
            schema if "type" in schema else {"type": "object", **schema},
            policy.limits.nesting,
            patch=patch_of(definition),
        )
        self.spec = policy.tools.get(self.id, _UNCHANGED)
        self.resource_writes = writes_of(policy, self.id)
        self.resource_write: ResourceWrite | None = None
        """The one that a call is, in the copy of the tool that the call is prepared with."""
        if self.resource_writes:
            self.spec = with_resources(self.spec, self.resource_writes)
        elif not self.spec.planned_read and (read := planned_read_of(policy, self.id)):
            self.spec = self.spec.model_copy(update={"planned_read": read})
        self.sql_change: Any = None
        self.send_instead: Callable[[Relay], Awaitable[Result]] | None = None
        """Both are set in the copy of a tool that one statement is prepared with, by `planning/sql_change.py`."""
        if self.spec.sql and not self.spec.destructive_when:
            self.spec = self.spec.model_copy(update={"destructive_when": Expression("noUndo != ''")})
        self.vars = policy.backends[backend].vars
        self.is_clients = isinstance(policy.backends[backend], ClientSpec)
        self.rater = raters.get(self.name) if raters else None
        ruling = own_rules() if self.is_clients and self.spec.hidden else policy
        self.rulebook = Rulebook(
            ruling, self.id, definition, read_only=read_only, rated=self.rater is not None, writes=self.resource_writes
        )
        self.rater = self.rater or self.rulebook.call_guess
        self.exposed = self.spec.name or valid_name(policy.backends[backend].prefix + self.name)
        spec = self.spec
        self.unfixed = self.parameters.unknown(spec.fixed) if spec.fixed else []
        """Names under `fixed` that the tool does not have, which leave the real argument to the agent."""
        self.needs_planning = bool(spec.plan or spec.destructive_when or spec.native_dry_run or self.resource_writes)
        self.gates = {decision.gate for decision in self.rulebook.possible} - {Gate.DENY}
        """Those that a call might meet on its way to the backend. Empty if it is always denied."""
        self.risks = {decision.risk for decision in self.rulebook.possible if decision.gate is not Gate.DENY}
        if self.gates and spec.destructive_when and not read_only:
            self.gates |= {max(gate, policy.gates.destructive) for gate in self.gates} - {Gate.DENY}
            self.risks.add(Risk.DESTRUCTIVE)
        if self.risks - {Risk.READ} and any(
            each.then == "approve" and each.covers(self.id) for each in policy.budgets.values()
        ):
            self.gates.add(Gate.APPROVE)

    def scope(self, args: Json, caller: Caller) -> Json:
        scope = caller.scope(args, self.vars)
        scope["tool"] = self.id
        return scope

    def write_for(self, args: Json) -> ResourceWrite | None:
        """Raises `ExpressionError` if a `when` fails."""
        with contextlib.suppress(NotYetKnown):
            scope = {"args": args, "vars": self.vars}
            return next(
                (each for each in self.resource_writes if not each.spec.when or each.spec.when.holds(scope)), None
            )
        return None

    def as_write(self, write: ResourceWrite, *, creates: bool) -> "Tool":
        tool = copy.copy(self)
        tool.resource_write, tool.spec = write, write.tool_spec(self.spec, creates=creates)
        return tool

    def complete(self, args: Json, caller: Caller, *, partial: bool = False) -> Json:
        """The arguments as they are sent: with the policy's fixed ones, normalised and valid."""
        if self._applies_with_false and DRY_RUN not in args:
            args = {**args, DRY_RUN: False}
        if fixed := self.spec.fixed:
            given = {key: value for key, value in args.items() if key not in fixed}
            scope: Scope = self.scope(self.parameters.normalise(given, partial=True), caller)
            args = given | {key: _fixed(value, scope) for key, value in fixed.items()}
        args = self.parameters.normalise(args, partial=partial)
        if not partial and self._objection and (reason := self._objection(self.name, args)):
            raise Refusal(Status.INVALID, reason)
        return args

    def check_given(self, args: Json, parameters: Parameters | None = None) -> None:
        """For an agent's own arguments. Left out by us or ignored by the service, a blank filter widens a delete."""
        # A merge or an intent leaves out the blanks that its own schema forbids, before the PATCH could see them.
        patched = self.parameters.patch.arguments
        if parameters and patched and (at := parameters.left_out({k: v for k, v in args.items() if k in patched})):
            advice = "Give it a value, or omit it to keep the one that it has."
            raise Refusal(Status.INVALID, f"`{at[:200]}` cannot be null or empty. {advice}")
        if not self.deletes:
            return
        # With `parameters`, the arguments are those of the merge or the intent that the agent called.
        own = {name: value for name, value in args.items() if parameters or name not in self.spec.fixed}
        if at := (parameters or self.parameters).blank(own):
            advice = "Give it a value, or omit it if that is what you mean."
            raise Refusal(Status.INVALID, f"`{at[:200]}` is null or empty, which could widen a DELETE. {advice}")

    @property
    def has_preview(self) -> bool:
        """Whether a plan can show more than the call."""
        spec = self.spec
        return bool(spec.changes or spec.impact or spec.native_dry_run or spec.sql or self.resource_writes)

    @property
    def may_have_undo(self) -> bool:
        return bool(self.spec.undo or self.spec.sql) or any(
            each.rating().risk is Risk.REVERSIBLE for each in self.resource_writes
        )

    @cached_property
    def labels(self) -> list[str]:
        """Arguments, at any depth, in which the agent says in its own words what it acts on. Nothing checks those."""
        texts = (each for each in leaves(self.definition["inputSchema"]) if each[0][-1] == "description")
        return sorted({str(path[-2]) for path, text in texts if path[1:] and _LABEL.match(str(text))})

    @cached_property
    def deletes(self) -> bool:
        return bool(self.gates) and method_of(self.definition) == "DELETE"

    @cached_property
    def minds_blanks(self) -> bool:
        """Whether leaving out a blank argument could change what a call means."""
        return self.deletes or bool(self.parameters.patch.arguments)

    @cached_property
    def _applies_with_false(self) -> bool:
        """A gate takes over the tool's own `dryRun`, whose default may be not to write."""
        return bool(self.gates - {Gate.ALLOW}) and self.parameters.accepts(DRY_RUN, "boolean")


def _fixed(value: Template, scope: Scope) -> Any:
    try:
        return value.render(scope)
    except NotYetKnown:
        return UNKNOWN


def valid_name(name: str) -> str:
    """A name that every client accepts. It depends on the given name alone, so it is stable."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if re.fullmatch(NAME, plain) and name.isascii() else digested(name)


def digested(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return f"{plain[:55]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"
