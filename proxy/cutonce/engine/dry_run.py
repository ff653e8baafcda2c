"""Walks through steps that write, and lists the calls that they would make."""

from collections.abc import Hashable, Set

from cutonce import json_paths
from cutonce.answers import Refusal, Result, Status
from cutonce.engine import steps
from cutonce.engine.context import CallContext
from cutonce.engine.plan import Block, PlannedCall
from cutonce.engine.prepare import Prepared, Preparer
from cutonce.engine.undo import is_sure_to_refuse
from cutonce.ledger.records import StepRecord
from cutonce.policy.checks import NEEDS_UNDO, SPLIT_IT_OFF
from cutonce.policy.expressions import UNKNOWN, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import backend_of
from cutonce.policy.steps import ApplyStep, Step, ids
from cutonce_adapters.base import Json

_Subject = frozenset[Hashable]
"""What a call is about: its backend, and the values in its arguments."""


class DryRun:
    def __init__(self, context: CallContext, *, undoing: Gate | None = None) -> None:
        self.preparer = Preparer(context, undoing=undoing)
        self.calls: list[PlannedCall] = []
        self.scopes: list[Json] = []
        """For each call, the scope of its tool's own expressions."""
        self._context = context
        self._undoing = undoing
        self._touched: list[_Subject] = []
        """What the undos so far are about."""
        self._touching: list[_Subject] = []

    async def walk(self, block: Block) -> None:
        scope = dict(block.scope)
        late: set[str] = set()  # Names whose values come from calls that have not been made.
        for step in block.steps:
            waits = step.names & late
            if step.call is None and not waits:
                await self.preparer.perform([step], scope)
            elif step.call is None or not await self._call_step(step, scope, late, id(block)):
                late |= ids([step])

    async def walk_undo(self, block: Block, write: StepRecord) -> None:
        """Takes a run's writes from last to first."""
        self._touching = [_subject(write.tool, write.args)]
        await self.walk(block)
        self._touched += self._touching

    def check_atomic(self) -> None:
        writes = [call for call in self.calls if call.risk > Risk.READ]
        several_steps = len({call.origin for call in writes}) > 1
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

    async def _call_step(self, step: Step, scope: Json, late: Set[str], block: int) -> bool:
        """Lists the step's calls, and says whether its outcome is known already."""
        repeats = bool(step.for_each and step.for_each.names & late)
        late = late | {"item"} if repeats else late
        listed = len(self.calls)
        outcomes: list[Result | None] = []
        for local in [scope] if repeats else steps.turns(step, scope):
            uncertain = bool(step.when and step.when.names & late)
            if step.when and not uncertain and not step.when.holds(local):
                outcomes.append(None)
                continue
            partial = step.with_.needs(late)
            if partial and not isinstance(step.with_.source, dict):
                args = dict.fromkeys(self._context.tool(str(step.call)).parameters.properties, UNKNOWN)
            else:
                args = steps.arguments(step, local, late)
            call = await self.preparer.prepare(str(step.call), args, partial=partial)
            if self._undoing and not (call.writes or partial or uncertain) and self._first_look(call):
                outcomes.append(steps.checked(step, await self._context.read(call.tool, call.args)))
                continue
            self._list(step, local, late, call, partial, (block, id(step)), repeats)
        if len(self.calls) > listed:
            return False
        if step.id:
            scope[step.id] = outcomes if step.for_each else outcomes[0]
        return True

    def _first_look(self, call: Prepared) -> bool:
        """An undo's checks run now, so that it refuses before it writes.

        One that looks at something that a later write changed must wait until that write has been undone.
        """
        self._touching.append(subject := _subject(call.tool.id, call.args))
        return not any(map(subject.issubset, self._touched))

    def _list(
        self,
        step: Step,
        scope: Scope,
        late: Set[str],
        call: Prepared,
        partial: bool,
        origin: tuple[int, int],
        repeats: bool,
    ) -> None:
        limit = self._context.policy.limits.writes_per_plan
        if len(self.calls) >= limit:
            raise too_many_writes(limit)
        tool, spec = call.tool, call.tool.spec
        if call.writes and step.allow_error:
            raise Refusal(Status.DENIED, f"`allowError` is for reads, and `{tool.id}` is {call.decision.risk} here.")
        planned = PlannedCall(
            tool.id, call.args, call.decision.risk, call.decision.gate, spec.redact, origin, repeats=repeats
        )
        self.calls.append(planned)
        self.scopes.append(call.scope)
        if not isinstance(step, ApplyStep):
            return
        # While its arguments are unknown, so is everything that the tool's own plan would find.
        own_late = {"args", "preview"} | ids(spec.plan) if partial else set()
        planned.show = step.show.render(scope, late) if step.show else None
        if call.writes:
            undo = call.undo(step, scope)
            planned.undo = undo.freeze((late if undo.reversal is step else own_late) | undo.after_write | {"planId"})
            planned.leaves = leaves(step, scope, call, late, own_late)
            if planned.undo and is_sure_to_refuse(planned.undo):
                planned.undo = planned.leaves = None  # Nobody may be told that it can be taken back.
        if spec.impact:
            planned.impact = spec.impact.render(call.scope, own_late)
        elif (preview := call.scope.get("preview")) is not None:
            planned.impact = preview.text if preview.data is None else preview.data
        planned.pin = spec.pin.render(call.scope, own_late) if spec.pin else planned.impact


def _subject(tool: str, args: Json) -> _Subject:
    return frozenset([(backend_of(tool),), *(value for _, value in json_paths.leaves(args))])


def leaves(
    step: Step, scope: Scope, call: Prepared, late: Set[str] = frozenset(), own_late: Set[str] = frozenset()
) -> str | None:
    if isinstance(step, ApplyStep) and step.leaves:
        return step.leaves.text(scope, late)
    own = call.tool.spec.leaves
    return own.text(call.scope, own_late) if own and call.undo(step, scope).reversal is call.tool.spec else None


def too_many_writes(limit: int) -> Refusal:
    return Refusal(
        Status.INVALID,
        f"The plan has more than {limit:,} writes (limits.writesPerPlan). Ask for less at a time.",
    )
