"""Takes one backend call up to the point of sending: arguments, decision, and the tool's own plan."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cutonce.answers import Refusal, Result, Status
from cutonce.catalog.rules import Decision, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine import steps as stepping
from cutonce.engine.context import CallContext
from cutonce.engine.undo import Undo
from cutonce.policy.expressions import Expression, ExpressionError, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.steps import ApplyStep, Step
from cutonce.policy.templates import Location
from cutonce_adapters.base import Json


@dataclass(frozen=True, slots=True)
class Prepared:
    tool: Tool
    args: Json
    decision: Decision
    scope: Json
    """The scope of the tool's own expressions, after its `plan`."""

    @property
    def writes(self) -> bool:
        return self.decision.risk > Risk.READ

    def undo(self, step: Step, scope: Scope) -> Undo:
        """The step's own undo, or else the tool's."""
        if isinstance(step, ApplyStep) and step.undo:
            return Undo(step, scope)
        return Undo(self.tool.spec, self.scope)


class Preparer:
    def __init__(self, context: CallContext, *, undoing: Gate | None = None) -> None:
        """`undoing` is the gate that a run passed, which its undo passes in place of its calls' own."""
        self.reads: list[Prepared] = []
        self._context = context
        self._undoing = undoing

    async def prepare(self, tool_id: str, args: Json, *, partial: bool = False) -> Prepared:
        """`partial` says that some arguments are not known yet."""
        call = await self._decide(tool_id, args, partial)
        return call if partial or self._undoing else await self._plan(call)

    async def read(self, step: Step, scope: Scope) -> Result:
        """The `call` of a step that may only read."""
        call = await self._decide(str(step.call), stepping.arguments(step, scope), partial=False)
        if not call.writes:
            call = await self._plan(call)
        if call.writes:
            raise Refusal(Status.DENIED, f"`{call.tool.id}` is {call.decision.risk} here, and this step may only read.")
        self.reads.append(call)
        return stepping.checked(step, await self._context.read(call.tool, call.args))

    async def perform(self, steps: Sequence[Step], scope: Json) -> None:
        await stepping.perform(steps, scope, self.read)

    def holds(self, condition: Expression | None, scope: Scope, source: Location) -> bool:
        """Evaluates a condition that is part of a decision, where an error denies."""
        try:
            return condition is not None and condition.holds(scope)
        except ExpressionError as error:
            self._context.enforce(undecidable(error, source), "")
            raise

    async def _decide(self, tool_id: str, args: Json, partial: bool) -> Prepared:
        context = self._context
        tool = context.tool(tool_id)
        context.mask.arguments(args, tool.spec.redact)
        try:
            args = tool.complete(args, context.caller, partial=partial)
        except Refusal as refusal:
            raise Refusal(refusal.status, f"In the call to `{tool.id}`: {refusal}") from None
        context.mask.arguments(args, tool.spec.redact)
        scope = tool.scope(args, context.caller)
        decision = tool.rulebook.decide(scope)
        if self._undoing and decision.gate is not Gate.DENY:
            decision = dataclasses.replace(decision, gate=self._undoing)
        return Prepared(tool, args, await context.confirm(tool, args, decision), scope)

    async def _plan(self, call: Prepared) -> Prepared:
        tool, spec, scope = call.tool, call.tool.spec, call.scope
        await self.perform(spec.plan, scope)
        if native := spec.native_dry_run:
            scope["preview"] = None
            if native.when is None or native.when.holds(scope):
                scope["preview"] = await self._preview(call, native.with_.render(scope))
        if call.decision.risk < Risk.DESTRUCTIVE:
            source = ("tools", tool.id, "destructiveWhen")
            if self.holds(spec.destructive_when, scope, source):
                raised = await self._context.confirm(tool, call.args, tool.rulebook.raised(call.decision, source))
                return dataclasses.replace(call, decision=raised)
        return call

    async def _preview(self, call: Prepared, extra: Any) -> Result:
        if not isinstance(extra, dict) or not extra:
            raise ExpressionError(f"The `nativeDryRun` of `{call.tool.id}` must give arguments that make it preview.")
        # Not normalised: dropping a null here would turn the preview into the write.
        args, takes = call.args | extra, call.tool.parameters
        # A backend ignores an argument that it does not know or cannot read, and writes.
        unknown = takes.unknown(extra)
        if problem := f"It has no argument `{unknown[0]}`." if unknown else takes.problems(args):
            raise ExpressionError(f"The `nativeDryRun` of `{call.tool.id}` does not fit the tool. {problem}")
        await self._context.decide(call.tool, args)
        result = await self._context.read(call.tool, args)
        if not result.ok:
            raise stepping.failure(call.tool.id, result)
        return result
