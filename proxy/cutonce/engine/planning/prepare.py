"""Takes one backend call up to the point of sending: arguments, decision, and the tool's own plan."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

from cutonce.backends.rating import Rating
from cutonce.calls.answers import Refusal, Result, Status
from cutonce.calls.changes import Change, between
from cutonce.catalog.resources import PLANNED, ResourceWrite
from cutonce.catalog.rules import Decision, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine.context import CallContext
from cutonce.engine.planning.nested import Nested, enter_intent, result_of
from cutonce.engine.planning.planned_state import Overlap, PlannedState, States
from cutonce.engine.planning.resource_change import ResourceChange
from cutonce.engine.planning.sql_change import SqlChange
from cutonce.engine.planning.subjects import touched
from cutonce.engine.sending import BackendCall
from cutonce.engine.steps import Visit, failure, repeated, side_by_side, walk
from cutonce.engine.undoing.stored import Undo
from cutonce.ledger.records import StepRecord
from cutonce.policy.expressions import Expression, ExpressionError, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.steps import ApplyStep, Reversal, Step, ids
from cutonce.policy.templates import Location
from cutonce.values.offload import offload
from cutonce_adapters.base import Json

_COVERED = Reversal.model_validate({"undo": "covered"})


@dataclass(frozen=True, slots=True)
class Prepared:
    call: BackendCall
    decision: Decision
    scope: Json
    """The scope of the tool's own expressions, after its `plan`."""
    touches: Sequence[str] | None = ()
    """None while that depends on an earlier write."""
    warning: str | None = None
    rating: Rating | None = None
    unresolved: Set[str] = frozenset()
    """The names in that scope whose values depend on an earlier write."""
    looks_at: tuple[ResourceWrite, Scope] | None = None
    """For one of a resource's reads, what `Preparer.look` was given."""

    @property
    def tool(self) -> Tool:
        return self.call.tool

    @property
    def writes(self) -> bool:
        return self.decision.risk > Risk.READ

    def undo(self, step: Step, scope: Scope, *, covered: bool = False) -> Undo:
        """The step's own undo, or else the tool's."""
        if covered:
            return Undo(_COVERED, scope)
        if isinstance(step, ApplyStep) and step.undo:
            return Undo(step, scope)
        return Undo(self.tool.spec, self.scope)

    def changes(self, answered: Scope | None = None) -> list[Change] | None:
        states = self.states(answered)
        return None if states is None else [change for each in states for change in between(*each)]

    def states(self, answered: Scope | None = None) -> list[States] | None:
        """As the tool declares them, or None. `answered` has the write's `result`, and what was read after it."""
        spec = self.tool.spec
        if self.tool.sql_change and not spec.changes:
            return self.tool.sql_change.states  # type: ignore[no-any-return]
        late = {name: (answered or {}).get(name) for name in ("result", *ids(spec.after))}
        if spec.changes is None or (declared := spec.changes.render(self.scope | late)) is None:
            return None
        found = []
        for each in declared if isinstance(declared, list) else [declared]:
            match each:
                case {"resource": str(resource), "before": dict() | None as old, "after": dict() | None as new}:
                    found.append(States(resource, old, new))
                case _:
                    shape = "a text as `resource`, and a map or null as `before` and as `after`"
                    raise ExpressionError(f"Each of the `changes` of `{self.tool.id}` must have {shape}.")
        return found


class Preparer:
    def __init__(
        self,
        context: CallContext,
        *,
        undoing: Gate | None = None,
        refuses_gated_reads: bool = False,
        state: PlannedState | None = None,
    ) -> None:
        self._state = state
        self.reads: list[Prepared] = []
        self.nested: list[Nested] = []
        self._context = context
        self._undoing = undoing
        self._planning: tuple[str, ...] = ()
        """The tools whose own plans are running."""
        self._refuses_gated_reads = refuses_gated_reads

    async def prepare(self, call: BackendCall, *, partial: bool = False) -> Prepared:
        """`partial` says that some arguments are not known yet."""
        prepared = await self._decide(call)
        if partial:
            # While its arguments are unknown, so is everything that the tool's own plan would find.
            prepared = dataclasses.replace(prepared, unresolved={"args", "preview"} | ids(call.tool.spec.plan))
        if not self._undoing:
            prepared = await (self._with_change(prepared) if partial else self._run_tool_reads(prepared))
        if not prepared.writes:
            return prepared if partial else _named(prepared)
        if not self._undoing:
            template, scope = prepared.tool.spec.touches, prepared.scope
            touches = await offload(template and scope, touched, template, scope, prepared.unresolved)
            prepared = dataclasses.replace(prepared, touches=touches)
        return await self._protect(prepared)

    async def perform(self, steps: Sequence[Step], scope: Json) -> None:
        """Runs steps that may only read."""
        await walk(steps, scope, self._step, together=self._together)

    async def _together(self, visits: list[Visit]) -> list[Any]:
        # Each has a preparer of its own, so that the reads are listed in order, whichever is answered first.
        own = [copy.copy(self) for _ in visits]
        for each in own:
            each.reads, each.nested = [], []
        results = await side_by_side(
            [functools.partial(each._step, visit) for each, visit in zip(own, visits, strict=True)]
        )
        for each in own:
            self.reads += each.reads
            self.nested += each.nested
        return results

    async def _step(self, visit: Visit) -> Result | list[Result] | None:
        if not visit.step.calls_intent:
            if visit.step.dry_run:
                return await self._dry_run(visit)
            return await repeated(self._context, visit, self._read)
        nested, scope = enter_intent(self._context, visit)
        if self._refuses_gated_reads and (gate := nested.intent.own_gate or Gate.ALLOW) is not Gate.ALLOW:
            raise gated_read(visit.tool_id, gate)
        self.nested.append(nested)
        await self.perform([*nested.intent.plan, *nested.intent.apply], scope)
        return result_of(nested.intent, scope)

    async def _dry_run(self, visit: Visit) -> Result | None:
        context, notes = self._context, self._context.notes
        call, noted = await context.bind(visit.tool_id, visit.arguments()), (notes.risk, notes.gate)
        try:
            await context.decide(call)
        except Refusal:
            notes.risk, notes.gate = noted  # The agent's own call has not been denied.
            return None
        return visit.checked(await context.sender.read(call))

    async def _read(self, visit: Visit) -> Result:
        read = await self._decide(await self._context.bind(visit.tool_id, visit.arguments()))
        if not read.writes:
            read = await self._run_tool_reads(read)
        if read.writes:
            raise Refusal(Status.DENIED, f"`{read.tool.id}` is {read.decision.risk} here, and this step may only read.")
        if self._refuses_gated_reads and read.decision.gate is not Gate.ALLOW:
            raise gated_read(read.tool.id, read.decision.gate)
        self.reads.append(_named(read))
        # Where the planned state cannot answer, the check just before each write catches what this read got wrong.
        if (overlap := await self.overlap(read.call)) and overlap.result:
            return overlap.result
        return visit.checked(await self._context.sender.read(read.call))

    async def overlap(self, read: BackendCall) -> Overlap | None:
        """None unless an earlier write of the plan is known to change what this reads."""
        if not (self._state and (spec := read.tool.spec.planned_read)):
            return None
        scope = self._context.at_plan_time(read.tool.scope(read.args, self._context.caller))
        try:
            await Preparer(self._context).perform(spec.plan, scope)
        except Refusal:
            return None  # The read itself will say what is wrong.
        return await offload(scope, self._state.overlap, spec, scope)

    async def as_resource_write(self, write: Prepared) -> Prepared:
        """For a write that is itself an undo. It is sent even if its change cannot be worked out."""
        with contextlib.suppress(Refusal, ExpressionError):
            return await self._run_tool_reads(write) if write.tool.write_for(write.call.args) else write
        return write

    async def own_undo(self, write: Prepared, reverts: StepRecord | None) -> Undo | None:
        """For a write that is itself an undo: its tool's undo, unless the tool's `plan` refuses.

        Where the tool has none, and is the one call that takes a write of its own back, that write is sent again.
        """
        if write.tool.resource_write or write.tool.sql_change:
            return Undo(write.tool.spec, write.scope)
        if not write.tool.spec.undo:
            if not reverts or [each["tool"] for each in reverts.undo_calls or ()] != [write.tool.id]:
                return None
            again = Reversal.model_validate({"undo": {"call": reverts.tool, "with": "${{ first }}"}})
            return Undo(again, {"first": reverts.args}) if reverts.tool == write.tool.id else None
        try:
            await self.perform(write.tool.spec.plan, write.scope)
        except (Refusal, ExpressionError):
            return None
        return Undo(write.tool.spec, write.scope)

    async def holds(self, condition: Expression | None, scope: Scope, source: Location) -> bool:
        """Evaluates a condition that is part of a decision, where an error denies."""
        try:
            return condition is not None and await offload(scope, condition.holds, scope)
        except ExpressionError as error:
            self._context.enforce(undecidable(error, source), "")
            raise

    async def _decide(self, call: BackendCall) -> Prepared:
        context = self._context
        decision = await context.decide(call, self._undoing)
        scope = context.at_plan_time(call.tool.scope(call.args, context.caller))
        scope |= call.tool.sql_change.scope if call.tool.sql_change else {}
        return Prepared(call, decision, scope, rating=await context.rate(call))

    async def _run_tool_reads(self, prepared: Prepared) -> Prepared:
        """Runs the tool's own `plan` and preview, which may show the call to be destructive."""
        call, scope = prepared.call, prepared.scope
        tool, spec = call.tool, call.tool.spec
        outer = self._planning
        if outer.count(tool.id) > 1:
            raise ExpressionError(f"The plan of `{tool.id}` keeps calling it. Skip that step for a read.")
        self._planning = (*outer, tool.id)
        try:
            await self.perform(spec.plan, scope)
        finally:
            self._planning = outer
        if native := spec.native_dry_run:
            scope["preview"] = None
            if native.when is None or native.when.holds(scope):
                scope["preview"] = await self._preview(call, native.with_.render(scope))
        prepared, source = await self._with_change(prepared), ("tools", tool.id, "destructiveWhen")
        if prepared.unresolved or (self._undoing and prepared.writes):
            return prepared
        if prepared.decision.risk < Risk.DESTRUCTIVE and await self.holds(spec.destructive_when, scope, source):
            raised = await self._context.apply_opa(
                call, tool.rulebook.raised(prepared.decision, tool.scope(call.args, self._context.caller), source)
            )
            return dataclasses.replace(prepared, decision=raised)
        return prepared

    async def _with_change(self, prepared: Prepared) -> Prepared:
        """Works out what a write to a resource changes, and decides again now that its undo is known."""
        context, call, scope = self._context, prepared.call, prepared.scope
        for name in ("key", "before", "after") if call.tool.resource_writes else ():
            scope.setdefault(name, None)
        if call.tool.spec.sql:
            return await self._with_rows(prepared)
        if not (prepared.writes and (write := call.tool.write_for(call.args))):
            return prepared
        change = ResourceChange(context, write, call, scope, self._state, partial=bool(prepared.unresolved))
        await offload(scope, change.work_out, await self.look(write, scope) if change.needs_read else None)
        call, why = call._replace(tool=call.tool.as_write(write, creates=scope["before"] is None)), scope["noUndo"]
        return dataclasses.replace(
            prepared,
            call=call,
            decision=await context.decide(call, self._undoing, why) if why else prepared.decision,
            warning=context.mask(f"it cannot be undone, as {why}") if why else None,
            unresolved=prepared.unresolved if change.is_known else {*prepared.unresolved, *PLANNED},
        )

    async def _with_rows(self, prepared: Prepared) -> Prepared:
        """Works out what a statement changes."""
        prepared.scope.update(noUndo="", hasTriggers=False)
        if not prepared.writes or prepared.unresolved:
            return prepared
        change = SqlChange(self._context, prepared.call)
        await change.preview(self._state)
        prepared.scope.update(change.scope)
        warning = self._context.mask(f"it cannot be undone, as {why}") if (why := change.effect.no_undo) else None
        return dataclasses.replace(prepared, call=change.call, warning=warning)

    async def look(self, write: ResourceWrite, scope: Scope) -> Any:
        """Reads the value of the `thing` with that `key`, ignored fields included. None if it is absent."""
        first, found = len(self.reads), dict(scope)
        await self.perform(write.reads, found)
        named = functools.partial(dataclasses.replace, touches=[scope["thing"]], looks_at=(write, scope))
        self.reads[first:] = map(named, self.reads[first:])
        return found["seen"]

    async def _protect(self, write: Prepared) -> Prepared:
        """A write that names the proxy's own files needs a person, whatever the rules say."""
        runtime, (tool, args) = self._context.runtime, write.call
        folders, paths = runtime.handles[tool.backend].folders, write.rating.paths if write.rating else None
        args, touches = (args, write.touches or ()) if paths is None else ({}, list(paths))
        if file := await offload([args, touches], self._context.protected.named_by, args, touches, folders):
            reason = f"It names `{file.name}` or a folder that holds it, and that file controls Cutonce."
            raised = dataclasses.replace(write.decision.at_least(Gate.APPROVE), reason=reason, source=())
            self._context.enforce(raised, tool.id)
            return dataclasses.replace(write, decision=raised, warning=f"it could change Cutonce's own `{file.name}`")
        return write

    async def _preview(self, call: BackendCall, extra: Any) -> Result:
        tool = call.tool
        if not isinstance(extra, dict) or not extra:
            raise ExpressionError(f"The `nativeDryRun` of `{tool.id}` must give arguments that make it preview.")
        # Not normalised: dropping a null here would turn the preview into the write.
        preview = call._replace(args=call.args | extra)
        # A backend ignores an argument that it does not know or cannot read, and writes.
        unknown = tool.parameters.unknown(extra)
        if problem := f"It has no argument `{unknown[0]}`." if unknown else tool.parameters.problems(preview.args):
            raise ExpressionError(f"The `nativeDryRun` of `{tool.id}` does not fit the tool. {problem}")
        await self._context.decide(preview)
        result = await self._context.sender.read(preview)
        if not result.ok:
            raise failure(tool.id, result)
        return result


def _named(read: Prepared) -> Prepared:
    """A tool's `touches` may have been written for its writes alone. A read that it does not fit has no name."""
    try:
        return dataclasses.replace(read, touches=touched(read.tool.spec.touches, read.scope))
    except ExpressionError:
        return read


def gated_read(name: str, gate: Gate) -> Refusal:
    return Refusal(
        Status.DENIED, f"`{name}` is a read with the gate `{gate}`, which a script cannot pass. Call it by itself."
    )
