"""Walks through steps that write, and lists the calls that they would make."""

import functools
from collections.abc import Hashable, Set
from typing import Any

from cutonce import json_paths
from cutonce.answers import Refusal, Status
from cutonce.engine.context import BackendCall, CallContext
from cutonce.engine.plan import Block, PlannedCall
from cutonce.engine.prepare import Prepared, Preparer
from cutonce.engine.steps import Visit, walk
from cutonce.engine.undo import is_sure_to_refuse
from cutonce.ledger.records import StepRecord
from cutonce.offload import offload
from cutonce.policy.checks import NEEDS_UNDO, SPLIT_IT_OFF
from cutonce.policy.expressions import UNKNOWN
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import backend_of
from cutonce.policy.steps import ApplyStep, ids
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
        await walk(block.steps, dict(block.scope), functools.partial(self._visit, block))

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

    async def _visit(self, block: Block, visit: Visit) -> Any:
        context, source = self._context, visit.step.with_.source
        partial = visit.step.with_.needs(visit.unresolved)
        if partial and not isinstance(source, dict):
            args = dict.fromkeys(context.runtime.tool(visit.tool_id).parameters.properties, UNKNOWN)
        else:
            args = visit.arguments()
        prepared = await self.preparer.prepare(context.bind(visit.tool_id, args, partial=partial), partial=partial)
        if self._undoing and not (prepared.writes or partial or visit.uncertain) and self._first_look(prepared.call):
            return visit.checked(await context.read(prepared.call))
        used = [prepared.scope, visit.scope.get("item", visit.scope)]
        await offload(used, self._list, visit, prepared, partial, (id(block), id(visit.step)))
        return UNKNOWN

    def _first_look(self, read: BackendCall) -> bool:
        """Whether one of an undo's checks can run now, so that the undo refuses before it writes.

        A check of something that a later write changed must wait until that write has been undone.
        """
        self._touching.append(subject := _subject(read.tool.id, read.args))
        return not any(map(subject.issubset, self._touched))

    def _list(self, visit: Visit, prepared: Prepared, partial: bool, origin: tuple[int, int]) -> None:
        limit = self._context.policy.limits.writes_per_plan
        if len(self.calls) >= limit:
            raise too_many_writes(limit)
        step, (tool, args), decision = visit.step, prepared.call, prepared.decision
        if prepared.writes and step.allow_error:
            raise Refusal(Status.DENIED, f"`allowError` is for reads, and `{tool.id}` is {decision.risk} here.")
        spec = tool.spec
        planned = PlannedCall(tool.id, args, decision.risk, decision.gate, spec.redact, origin, repeats=visit.repeats)
        self.calls.append(planned)
        self.scopes.append(prepared.scope)
        if not isinstance(step, ApplyStep):
            return
        # While its arguments are unknown, so is everything that the tool's own plan would find.
        in_tool = {"args", "preview"} | ids(spec.plan) if partial else set()
        planned.show = step.show.render(visit.scope, visit.unresolved) if step.show else None
        if prepared.writes:
            undo = prepared.undo(step, visit.scope)
            unresolved = visit.unresolved if undo.reversal is step else in_tool
            planned.undo = undo.freeze(unresolved | undo.after_write | {"planId"})
            planned.leaves = leaves(visit, prepared, in_tool)
            if planned.undo and is_sure_to_refuse(planned.undo):
                planned.undo = planned.leaves = None  # Nobody may be told that it can be taken back.
        if spec.impact:
            planned.impact = spec.impact.render(prepared.scope, in_tool)
        elif (preview := prepared.scope.get("preview")) is not None:
            planned.impact = preview.text if preview.data is None else preview.data
        planned.pin = spec.pin.render(prepared.scope, in_tool) if spec.pin else planned.impact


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
        Status.INVALID,
        f"The plan has more than {limit:,} writes (limits.writesPerPlan). Ask for less at a time.",
    )
