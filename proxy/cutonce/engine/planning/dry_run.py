"""Walks through steps that write, and lists the calls that they would make."""

import functools
from collections.abc import Hashable, Sequence, Set
from typing import Any

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.changes import agrees
from cutonce.engine.context import CallContext
from cutonce.engine.planning.nested import enter_intent
from cutonce.engine.planning.plan import Block, PlannedCall
from cutonce.engine.planning.planned_state import PlannedState
from cutonce.engine.planning.prepare import Prepared, Preparer
from cutonce.engine.planning.sql_change import with_rows
from cutonce.engine.planning.subjects import Use, lock_names, touched
from cutonce.engine.sending import BackendCall
from cutonce.engine.steps import Visit, walk
from cutonce.engine.undoing.stored import backends_of, calls_of, is_covered, is_sure_to_refuse, with_unrestored
from cutonce.ledger.records import StepRecord
from cutonce.policy.checks import NEEDS_UNDO, NOTHING_COVERS, SPLIT_IT_OFF
from cutonce.policy.expressions import UNKNOWN
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import backend_of
from cutonce.policy.steps import ApplyStep, Step
from cutonce.values import json_paths
from cutonce.values.offload import offload
from cutonce_adapters.base import Json

_Subject = frozenset[Hashable]
"""What a call is about: its backend, and the values in its arguments."""


class DryRun:
    def __init__(
        self,
        context: CallContext,
        *,
        undoing: Gate | None = None,
        refuses_gated_reads: bool = False,
        state: PlannedState | None = None,
    ) -> None:
        self._state = PlannedState() if state is None else state
        self.preparer = Preparer(context, undoing=undoing, refuses_gated_reads=refuses_gated_reads, state=self._state)
        self.calls: list[PlannedCall] = []
        self.scopes: list[Json] = []
        """For each call, the scope of its tool's own expressions."""
        self.warning: str | None = None
        self._context = context
        self._undoing = undoing
        self._touched: list[_Subject] = []
        """What the undos so far are about."""
        self._touching: list[_Subject] = []
        self._run = ""
        self._of_run: list[_Subject] = []
        """What the independent undos of the current run are about. Only an earlier run's checks wait for them."""
        self._waits = False
        self._reads_around = False
        """A write has a preview by its backend, or reads after it."""

    async def walk(self, block: Block) -> None:
        await walk(block.steps, dict(block.scope), functools.partial(self._visit, block))

    async def call(self, call: BackendCall, *, partial: bool = False) -> Block:
        """Lists one call that an agent made. It has no expression to work out, so it needs no walk."""
        block = Block.calling(call, self._context.notes.via)
        unresolved = frozenset(["args"] if partial else ())
        await self._visit(block, Visit(block.steps[0], dict(block.scope), unresolved, given=call.args))
        return block

    async def walk_undo(self, block: Block, write: StepRecord, *, independent: bool, waits: bool = False) -> None:
        """Takes a run's writes from last to first. If they are `independent`, no check need wait for another undo.

        With `waits`, every check must.
        """
        if write.plan_id != self._run:
            self._touched, self._of_run, self._run = self._touched + self._of_run, [], write.plan_id
        self._waits = waits
        self._touching = [_subject(write.tool, write.args)]
        await self.walk(block)
        (self._of_run if independent else self._touched).extend(self._touching)

    def locks(self) -> frozenset[str]:
        if all(call.risk is Risk.READ for call in self.calls):
            return frozenset()
        uses = [Use(read.tool.backend, read.touches) for read in self.preparer.reads]
        lone = len(self.calls) == 1 and not (uses or self._undoing or self._reads_around)
        for call in self.calls:
            backends = {backend_of(call.tool), *backends_of(call.undo)}
            uses += [Use(backend, call.touches, call.risk > Risk.READ) for backend in backends]
        return lock_names(self._context, uses, lone=lone)

    def check_atomic(self) -> None:
        writes = [call for call in self.calls if call.risk > Risk.READ]
        several_steps = len({call.origin and call.origin[1] for call in writes}) > 1
        first = next((call for call in writes if call.undo), None)
        if first and is_covered(first.undo):
            raise Refusal(Status.DENIED, f"`{first.tool}` could not be rolled back. {NOTHING_COVERS}")
        for call in writes:
            if call.risk is Risk.DESTRUCTIVE and several_steps:
                raise Refusal(Status.DENIED, f"`{call.tool}` is destructive here. {SPLIT_IT_OFF}")
        for call in writes:
            if (
                call.risk is Risk.REVERSIBLE
                and not (call.undo or call.leaves)
                and (call.repeats or call is not writes[-1])
            ):
                raise Refusal(Status.DENIED, f"`{call.tool}` could not be rolled back. {NEEDS_UNDO}")

    async def _visit(self, block: Block, visit: Visit) -> Any:
        context, source = self._context, visit.step.with_.source
        partial = visit.step.with_.needs(visit.unresolved)
        if visit.step.calls_intent:
            return await self._inner(block, visit, partial)
        if visit.step.repeat:
            visit = visit.attempt(1, None)
        if partial and not (isinstance(source, dict) or isinstance(visit.given, dict)):
            args = dict.fromkeys(context.runtime.tool(visit.tool_id).parameters.properties, UNKNOWN)
        else:
            args = visit.arguments()
        call = await with_rows(context, visit, await context.bind(visit.tool_id, args, partial=partial))
        prepared = await self.preparer.prepare(call, partial=partial)
        if self._undoing and not (prepared.writes or partial or visit.uncertain) and self._first_look(prepared.call):
            return visit.checked(await context.sender.read(prepared.call))
        used = [prepared.scope, visit.scope.get("item", visit.scope)]
        await offload(used, self._list, block, visit, prepared, partial)
        planned, catalog = self.calls[-1], context.runtime.catalog
        leaves = with_unrestored(planned.leaves, prepared.call, await calls_of(planned.undo, catalog), catalog)
        if leaves != planned.leaves:  # Its undo will still run, but nobody may be told that all comes back.
            planned.undo, planned.leaves = None, leaves
        return UNKNOWN

    async def _inner(self, outer: Block, visit: Visit, partial: bool) -> Any:
        """Lists the calls of an inner intent as if they were the outer one's."""
        nested, scope = enter_intent(self._context, visit, partial=partial)
        intent, covered = nested.intent, outer.covered or (isinstance(visit.step, ApplyStep) and visit.step.covered)
        self.preparer.nested.append(nested)
        touches, ahead = list(outer.touches), None
        if deferred := partial or visit.repeats or visit.uncertain or not intent.apply:
            nested.destructive = intent.destructive_when is not None
        else:
            ahead = intent, dict(scope)
            await self.preparer.perform(intent.plan, scope)
            source = ("intents", visit.tool_id, "destructiveWhen")
            nested.destructive = await self.preparer.holds(intent.destructive_when, scope, source)
            nested.impact = intent.impact.render(scope) if intent.impact else None
            nested.pin = intent.pin.render(scope) if intent.pin else nested.impact
            touches += touched(intent.touches, scope) or ()
        steps = [*intent.plan, *intent.apply] if deferred else intent.apply
        block = Block(steps, scope, touches, via=outer.via, covered=covered, intent=ahead, deferred=deferred)
        outer.inner.setdefault(id(visit.step), []).append(block)
        first = len(self.calls)
        await self.walk(block)
        for call in self.calls[first:]:
            call.repeats |= visit.repeats
            call.uncertain |= deferred
            if deferred and intent.touches and not outer.touches and call.risk > Risk.READ:
                call.touches = None
        return UNKNOWN

    def _first_look(self, read: BackendCall) -> bool:
        """Whether one of an undo's checks can run now, so that the undo refuses before it writes.

        A check of something that a later write changed must wait until that write has been undone.
        """
        self._touching.append(subject := _subject(read.tool.id, read.args))
        return not (self._waits or any(map(subject.issubset, self._touched)))

    def _list(self, block: Block, visit: Visit, prepared: Prepared, partial: bool) -> None:
        limit = self._context.policy.limits.writes_per_plan
        if len(self.calls) >= limit and not self._undoing:
            raise too_many_writes(limit)
        step, (tool, args), decision = visit.step, prepared.call, prepared.decision
        if prepared.writes and (step.allow_error or step.repeat or not (self._undoing or isinstance(step, ApplyStep))):
            what = "`allowError`" if step.allow_error else "`repeat`" if step.repeat else "`plan`"
            raise Refusal(Status.DENIED, f"{what} is for reads, and `{tool.id}` is {decision.risk} here.")
        spec, origin = tool.spec, (id(block), id(step))
        planned = PlannedCall(tool.id, args, decision.risk, decision.gate, spec.redact, origin, repeats=visit.repeats)
        planned.undoable_gate, planned.rule = decision.undoable, decision.rule
        planned.ungrantable, planned.labels = decision.ungrantable, tool.labels
        planned.uncertain = partial or visit.repeats or visit.uncertain
        if prepared.writes:
            unknown = prepared.touches is None and not block.touches
            planned.touches = None if unknown else [*block.touches, *(prepared.touches or ())]
        else:
            planned.touches = prepared.touches
        if prepared.rating:
            planned.kinds = self._context.mask([f"{tool.id} {each}" for each in prepared.rating.kinds])
        self.warning = self.warning or prepared.warning
        self.calls.append(planned)
        self.scopes.append(prepared.scope)
        if not isinstance(step, ApplyStep):
            planned.changes = prepared.changes() if tool.sql_change else None
            return
        in_tool = prepared.unresolved
        planned.show = step.show.render(visit.scope, visit.unresolved) if step.show else None
        planned.impact, planned.pin = impact_of(prepared, in_tool)
        if len(self.calls) == 1 and not (planned.uncertain or self._undoing):
            planned.prepared = prepared
        if partial and not (spec.impact or spec.pin):
            planned.pin = UNKNOWN
        if prepared.writes:
            is_known = not (visit.repeats or visit.uncertain or (partial and not tool.resource_write))
            if is_known and (states := prepared.states()) is not None:
                planned.changes, current = self._state.add(states, whole=bool(spec.after))
                if not current:  # Its impact was worked out from a state that an earlier write leaves behind.
                    planned.impact, planned.pin = planned.impact and UNKNOWN, UNKNOWN
            undo = prepared.undo(step, visit.scope, covered=block.covered)
            self._reads_around |= bool(undo.reversal.after or prepared.scope.get("preview"))
            unresolved = visit.unresolved if undo.reversal is step else in_tool
            planned.undo = undo.as_data(unresolved | undo.after_write | {"planId"})
            planned.leaves = None if block.covered else leaves(visit, prepared, in_tool)
            if planned.undo and is_sure_to_refuse(planned.undo):
                planned.undo = planned.leaves = None  # Nobody may be told that it can be taken back.


def impact_of(call: Prepared, unresolved: Set[str] = frozenset()) -> tuple[Any, Any]:
    """A call's impact, and its pin."""
    spec, decision, impact = call.tool.spec, call.decision, None
    if spec.impact:
        impact = spec.impact.render(call.scope, unresolved)
    elif (preview := call.scope.get("preview")) is not None:
        impact = preview.value
    elif (rating := call.rating) and decision.gate is Gate.APPROVE:
        reasons = [rating.reason if rating.risk is Risk.DESTRUCTIVE else "", decision.reason]
        # The losses are left out of the pin, as a folder that is in use never has the same size twice.
        pin = " ".join(filter(None, dict.fromkeys(reasons))) or "The policy holds this call."
        return {"reason": pin, **rating.losses}, pin
    return impact, spec.pin.render(call.scope, unresolved) if spec.pin else impact


async def plan_afresh(context: CallContext, block: Block, risk: Risk) -> Json:
    """A block's scope after the writes before it, which an intent's `plan` did not see when the plan was made.

    Raises unless the intent still passes its checks, and still makes the calls that were shown.
    """
    if not (block.intent and block.intent[0].plan):
        return dict(block.scope)
    intent, scope, preparer = block.intent[0], dict(block.intent[1]), Preparer(context)
    await preparer.perform(intent.plan, scope)
    worse = risk < Risk.DESTRUCTIVE and await preparer.holds(intent.destructive_when, scope, ("intents",))
    pin = intent.pin or intent.impact
    other = await _outline(block.steps, scope) != await _outline(block.steps, block.scope)
    if worse or other or (pin and not agrees(pin.render(block.scope), pin.render(scope))):
        change = "be destructive" if worse else "make other calls than were shown" if other else "have another impact"
        raise Refusal(Status.FAILED, f"After the writes before it, an intent would {change}. Call it by itself.")
    return scope


async def _outline(steps: Sequence[Step], scope: Json) -> list[Any]:
    """The calls of these steps, as far as they can be told without making one."""
    calls: list[Any] = []

    async def note(visit: Visit) -> Any:
        given = (visit.attempt(1, None) if visit.step.repeat else visit).given
        calls.append((visit.tool_id, None if isinstance(given, Exception) else given))
        return UNKNOWN

    await walk(steps, dict(scope), note)
    return calls


def _subject(tool: str, args: Json) -> _Subject:
    return frozenset([(backend_of(tool),), *(value for _, value in json_paths.leaves(args))])


def leaves(visit: Visit, prepared: Prepared, unresolved_in_tool: Set[str] = frozenset()) -> str | None:
    """What would stay of a write after its undo."""
    step, spec = visit.step, prepared.tool.spec
    if isinstance(step, ApplyStep) and step.leaves:
        return step.leaves.text(visit.scope, visit.unresolved)
    if spec.leaves and prepared.undo(step, visit.scope).reversal is spec:
        return spec.leaves.text(prepared.scope, unresolved_in_tool)
    return None


def too_many_writes(limit: int) -> Refusal:
    return Refusal(
        Status.INVALID, f"The plan has more than {limit:,} writes (limits.writesPerPlan). Ask for less at a time."
    )
