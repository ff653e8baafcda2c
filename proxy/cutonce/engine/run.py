"""Runs a plan: each write is journalled, then sent, and a failure takes the earlier ones back."""

import dataclasses
import functools
import logging

from cutonce.answers import PLAN_ID, Answer, Refusal, Result, Status, say, shortened
from cutonce.engine import steps
from cutonce.engine.context import CallContext, ledger_failure
from cutonce.engine.dry_run import leaves, too_many_writes
from cutonce.engine.plan import Block, Plan
from cutonce.engine.prepare import Prepared, Preparer
from cutonce.engine.rollback import report, roll_back
from cutonce.engine.undo import is_sure_to_refuse
from cutonce.ledger.journal import Journal, LeaseLost
from cutonce.ledger.records import LedgerError, PlanRecord, State, StepState
from cutonce.policy.expressions import ExpressionError, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.steps import ApplyStep, Step
from cutonce_adapters.base import Json, NotSent, Relay, Unanswered
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)


class Run:
    """The work of a plan's owner. It raises `LeaseLost` if another process has taken the run over."""

    def __init__(self, context: CallContext, plan: Plan, record: PlanRecord, journal: Journal) -> None:
        self._context = context
        self._plan = plan
        self._record = record
        self._journal = journal
        self._preparer = Preparer(context, undoing=record.gate if plan.undoes else None)
        self._risks: dict[tuple[int, int] | None, Risk] = {}
        """For each step, the highest risk that was shown."""
        self._without_undo = {call.origin for call in plan.calls if call.undo is None}
        for call in plan.calls:
            self._risks[call.origin] = max(call.risk, self._risks.get(call.origin, Risk.READ))
        self._limit = context.policy.limits.result_bytes
        # An allowed call can simply be repeated, so its backend may ask the client to do that.
        self._relay = Relay.META if not plan.plain else Relay.ALL if record.gate is Gate.ALLOW else Relay.PROGRESS
        self._refused: Result | None = None

    async def apply(self) -> Answer:
        async with self._journal.heartbeat():
            try:
                answer = await self._attempt()
                return await finish(self._context, self._record, self._journal, answer)
            except LedgerError as error:
                return self._stranded(error)

    async def _attempt(self) -> Answer:
        scopes = [dict(block.scope) for block in self._plan.blocks]
        try:
            for block, scope in zip(self._plan.blocks, scopes, strict=True):
                await steps.perform(block.steps, scope, functools.partial(self._call, block))
        except (Refusal, ExpressionError) as error:
            await roll_back(self._context, self._journal)
            answer = report(self._record, self._journal.steps, self._context.mask(str(error)))
            if self._plan.plain and self._refused is not None:
                return self._tagged(
                    dataclasses.replace(answer, result=self._refused.raw, rpc_error=self._refused.rpc_error)
                )
            if isinstance(error, Refusal) and error.status is Status.DENIED and answer.status is Status.FAILED:
                return say(Status.DENIED, self._record.id, plan=self._record.shown, reason=answer.reason)
            return answer
        return self._concluded(scopes)

    def _concluded(self, scopes: list[Json]) -> Answer:
        record, value, note = self._record, None, None
        try:
            value = self._plan.conclude(scopes)
        except ExpressionError as error:
            note = self._context.mask(f"Everything was applied, but `returns` could not be worked out: {error}")
        if isinstance(value, Answer):
            return self._tagged(dataclasses.replace(value, status=Status.APPLIED, plan_id=record.id))
        result = shortened(value, self._limit)
        return say(Status.APPLIED, record.id, planId=record.id, plan=record.shown, result=result, reason=note)

    def _tagged(self, answer: Answer) -> Answer:
        """For an answer that is a tool's own, and so has no field for the plan's id."""
        answer = answer.within(self._limit)
        if self._record.gate is not Gate.ALLOW or any(step.undo for step in self._journal.steps):
            meta = member(answer.result, "_meta") | {PLAN_ID: self._record.id}
            answer.result = {**answer.result, "_meta": meta}
        return answer

    async def _call(self, block: Block, step: Step, scope: Scope) -> Result:
        context, origin = self._context, (id(block), id(step))
        tool, args = context.tool(str(step.call)), steps.arguments(step, scope)
        # The turn is taken first, so that no write of ours comes between the fresh snapshot and this one.
        async with context.turn_to_write(tool):
            call = await self._preparer.prepare(tool.id, args)
            self._check_no_stricter(call, self._risks.get(origin, Risk.READ))
            if call.writes:
                return await self._write(step, scope, call, needs_undo=origin not in self._without_undo)
        result = await context.read(tool, call.args, self._relay)
        self._refused = None if result.ok else result
        return steps.checked(step, result)

    def _check_no_stricter(self, call: Prepared, shown: Risk) -> None:
        risk, gate = call.decision.risk, call.decision.gate
        if gate > self._record.gate or (risk > shown and not self._plan.undoes):
            changed = f"With its final arguments, `{call.tool.id}` is {risk} and needs the gate `{gate}`"
            raise Refusal(Status.FAILED, f"{changed}, which is more than this plan passed.")

    async def _write(self, step: Step, scope: Scope, call: Prepared, *, needs_undo: bool) -> Result:
        context, journal, tool = self._context, self._journal, call.tool
        if len(journal.steps) >= (limit := context.policy.limits.writes_per_plan):
            raise too_many_writes(limit)
        undo = call.undo(step, scope) if isinstance(step, ApplyStep) else None
        undo_scope = {**undo.scope, "planId": journal.plan_id} if undo else {}
        undo = undo and dataclasses.replace(undo, scope=undo_scope)
        frozen = undo and undo.freeze(undo.after_write)
        if needs_undo and frozen and is_sure_to_refuse(frozen):
            lost = f"`{tool.id}` was shown with an undo, and would have none after what has been written since."
            raise Refusal(Status.FAILED, f"{lost} Make that call by itself.")
        entry = await journal.begin(
            tool=tool.id,
            args=call.args,
            shown=context.mask(context.mask.arguments(call.args, tool.spec.redact)),
            undo=frozen,
            leaves=undo and context.mask(leaves(step, scope, call)),
        )
        try:
            await journal.hold()
            result = await context.send(tool, call.args, self._relay)
            if not result.ok:
                self._refused = result
                raise steps.failure(tool.id, result)
        except (Refusal, NotSent) as error:
            reason = str(error) if isinstance(error, Refusal) else f"`{tool.id}` was not sent: {error}"
            await journal.mark(entry, StepState.FAILED, error=context.mask(reason))
            raise Refusal(Status.FAILED, reason) from None
        except Unanswered as error:
            reason = f"`{tool.id}` was sent, and whether it ran is unknown: {error}."
            await journal.mark(entry, StepState.UNKNOWN, error=context.mask(reason))
            raise Refusal(Status.NEEDS_ATTENTION, reason) from None
        if undo is None or entry.undo is None:
            await journal.mark(entry, StepState.DONE)
            return result
        undo_scope["result"], problem = result, None
        try:
            await self._preparer.perform(undo.reversal.after, undo_scope)
        except (Refusal, ExpressionError) as error:
            # The write stands. Should its undo ever be needed, that will fail and say so.
            problem = context.mask(f"The reads after it failed: {error}")
        await journal.mark(entry, StepState.DONE, undo=undo.freeze(set(), strict=False), error=problem)
        return result

    def _stranded(self, error: LedgerError) -> Answer:
        """With no ledger nothing more may be sent, not even an undo. Recovery takes the run from here."""
        log.error("run %s stopped, as the ledger failed", self._record.id)
        reason = f"{ledger_failure(error)} Nothing more was sent. The run is recovered once the ledger is back."
        return report(self._record, self._journal.steps, reason)


async def finish(context: CallContext, record: PlanRecord, journal: Journal, answer: Answer) -> Answer:
    """Stores a run's answer, for every later use of its token."""
    runtime = context.runtime
    state = State.FAILED if answer.status is Status.DENIED else State(answer.status.value)
    stored = {"status": answer.status.value, "result": answer.result, "rpcError": answer.rpc_error}
    if not await runtime.ledger.plans.move(
        record.id, state, by_owner=journal.owner, answer=stored, reason=answer.reason
    ):
        raise LeaseLost
    if state is State.NEEDS_ATTENTION:
        log.error("run %s needs attention: %s", record.id, answer.reason)
        # Without the reason, in which a backend may quote the arguments.
        runtime.notify("needs_attention", {"planId": record.id, "tool": record.tool, "caller": record.caller})
    return answer


def stored_answer(record: PlanRecord) -> Answer:
    if record.answer is None:  # A person closed a run that no process could recover.
        return say(Status.NEEDS_ATTENTION, record.id, plan=record.shown, reason=record.reason)
    return Answer(
        Status(record.answer["status"]),
        record.answer["result"],
        record.answer["rpcError"],
        record.reason,
        record.id,
    )
