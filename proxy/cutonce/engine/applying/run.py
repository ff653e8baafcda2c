"""Runs a plan: each write is journalled, then sent, and a failure takes the earlier ones back."""

import contextlib
import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Awaitable, Callable
from typing import Any

from cutonce.calls.answers import PLAN_ID, Answer, Refusal, Result, Status, of_value, say, with_note
from cutonce.calls.changes import masked
from cutonce.engine.applying.prediction import Prediction, check_as_shown, is_as_planned, note_if_unseen, read_back
from cutonce.engine.applying.rollback import finish, report, roll_back, take_back
from cutonce.engine.context import CallContext, ledger_failure
from cutonce.engine.planning.dry_run import leaves, plan_afresh, too_many_writes
from cutonce.engine.planning.nested import enter_intent, result_of
from cutonce.engine.planning.plan import SKIPPED, Block, Mode, Plan
from cutonce.engine.planning.prepare import Prepared, Preparer
from cutonce.engine.planning.sql_change import with_rows
from cutonce.engine.planning.subjects import subject
from cutonce.engine.reporting.brief import fitted
from cutonce.engine.reporting.offers import shown, stored_answer
from cutonce.engine.steps import Unmet, Visit, failure, repeated, side_by_side, walk
from cutonce.engine.undoing.rewind_spans import rest_of
from cutonce.engine.undoing.stored import Undo, calls_of, is_covered, is_sure_to_refuse, with_unrestored
from cutonce.ledger.freezes import Frozen
from cutonce.ledger.journal import Journal, LeaseLost
from cutonce.ledger.records import STANDING, LedgerError, PlanRecord, State, StepRecord, StepState
from cutonce.policy.client import abridged
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.steps import ApplyStep
from cutonce.values.offload import offload
from cutonce_adapters.base import Json, NotSent, Relay, Unanswered
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)


async def run_reads(context: CallContext, plan: Plan) -> Answer:
    """Runs a plan that is allowed and writes nothing. It needs no journal."""
    value = await read_through(context, plan, Relay.ALL)
    _count_savings(context, plan)
    if isinstance(value, Answer):
        return context.cut(value)
    return say(Status.APPLIED, **fitted({"plan": plan.shown(context.mask)}), result=context.shortened(value))


async def read_through(context: CallContext, plan: Plan, relay: Relay) -> Any:
    """Sends the calls of a plan that only reads, and returns what it concludes."""
    context.notes.round_trips += 0 if plan.reads_only else len(plan.calls)
    if plan.plain:
        scopes: list[Json] = [{"result": await context.sender.read(plan.plain, relay)}]
        return context.hide(await offload(scopes, plan.conclude, scopes))
    scopes = [dict(block.scope) for block in plan.blocks]
    reads = zip(plan.blocks, scopes, strict=True)
    await side_by_side([functools.partial(Preparer(context).perform, block.steps, scope) for block, scope in reads])
    return context.hide(await offload(scopes, plan.conclude, scopes))


async def run_writes(context: CallContext, plan: Plan, record: PlanRecord, *, by_person: bool = False) -> Answer:
    """Runs a plan that has been claimed. A person's undo can be aborted, but no freeze stops it."""
    ledger = context.runtime.ledger
    journal = ledger.journal(record.id, str(record.owner), context.policy.limits.lease)
    journal.writer = None if by_person else context.runtime.writer(record.caller, plan.written)
    try:
        answer = await _Run(context, plan, record, journal).apply()
    except LeaseLost:
        try:
            return stored_answer(await ledger.plans.wait(await ledger.plans.get(record.id) or record, State.RUNNING))
        except LedgerError as error:
            # Writes may have been sent, so this must not reach the agent as `failed`.
            reason = f"Another process took this run over, and its outcome cannot be read. {ledger_failure(error)}"
            return say(Status.NEEDS_ATTENTION, record.id, planId=record.id, **shown(record), reason=reason)
    if answer.status is Status.APPLIED:
        _count_savings(context, plan)
        await _settle(context, plan, record)
    if plan.plain and answer.reason is None and record.gate is Gate.ALLOW:
        answer.status = Status.PASSED
    return answer


async def _settle(context: CallContext, plan: Plan, record: PlanRecord) -> None:
    """Closes the runs that needed attention for writes that this one has taken back."""
    ledger, taken = context.runtime.ledger, plan.taking_back
    plans = ledger.plans
    with contextlib.suppress(LedgerError):  # They then stay listed, for a person to close.
        for each in (*taken.finishes, *taken.runs):
            run = await plans.get(each)
            if not run or run.state is not State.NEEDS_ATTENTION:
                continue
            if each in taken.finishes or not any(map(_needs_attention, await ledger.steps(each))):
                reason = f"{run.reason} Resolved: plan {record.id} finished taking it back."
                await plans.move(each, State.RESOLVED, resolved_by=record.decided_by or record.caller, reason=reason)


def _needs_attention(step: StepRecord) -> bool:
    stays = step.state is StepState.DONE and step.leaves and not step.undo
    return step.state in STANDING and not stays


def _count_savings(context: CallContext, plan: Plan) -> None:
    own_calls = 1 if plan.gate is Gate.ALLOW else 2
    if not plan.plain and plan.mode is Mode.APPLY:
        context.runtime.metrics.round_trips_saved.inc(max(context.notes.round_trips - own_calls, 0))


class _Run:
    """The work of a plan's owner. It raises `LeaseLost` if another process has taken the run over."""

    def __init__(self, context: CallContext, plan: Plan, record: PlanRecord, journal: Journal) -> None:
        self._context = context
        self._plan = plan
        self._record = record
        self._journal = journal
        self._undoing = None if plan.mode is Mode.APPLY else record.gate
        self._senders: list[Block] = []
        """For each step of the journal, its block."""
        self._skipped: set[int] = set()
        self._first = 0
        """The number in the journal of the current outermost block's first write."""
        self._risks: dict[tuple[int, int] | None, Risk] = {}
        """For each step, the highest risk that was shown."""
        self._without_undo = {call.origin for call in plan.calls if call.undo is None}
        for call in plan.calls:
            self._risks[call.origin] = max(call.risk, self._risks.get(call.origin, Risk.READ))
        # An allowed call can simply be repeated, so its backend may ask the client to do that.
        self._relay = Relay.META if not plan.plain else Relay.ALL if record.gate is Gate.ALLOW else Relay.PROGRESS
        self._refused: Result | None = None
        self._prediction = Prediction([] if self._undoing else plan.calls)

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
            if self._plan.script:
                return self._applied(await self._plan.script(functools.partial(self._walk, 0)))
            for number, (block, scope) in enumerate(zip(self._plan.blocks, scopes, strict=True)):
                await self._walk(number, block, scope)
        except (Refusal, ExpressionError) as error:
            if not self._undoing or (isinstance(error, Unmet) and self._can_go_back(block)):
                await roll_back(self._context, self._journal, [each.context or self._context for each in self._senders])
            answer = report(self._context, self._record, self._journal.steps, self._context.mask(str(error)))
            if self._plan.plain and self._refused is not None:
                own = self._context.hide(self._refused.redacted or self._refused.raw)
                return self._tagged(dataclasses.replace(answer, result=own, rpc_error=self._refused.rpc_error))
            if isinstance(error, Refusal) and error.status is Status.DENIED and answer.status is Status.FAILED:
                return say(Status.DENIED, self._record.id, **shown(self._record), reason=answer.reason)
            return answer
        return await offload(scopes, self._concluded, scopes)

    async def _walk(self, number: int, block: Block, scope: Json) -> None:
        context, journal, call = block.context or self._context, self._journal, self._caller_for(block)
        context.notes.via = block.via or context.notes.via
        context.sender.check_stop, self._first = self._check_stop, len(journal.steps)
        if block.needs & self._skipped:
            self._skipped.add(number)
            return
        try:
            if block.reverts:
                await take_back(context, journal, block.reverts, block.steps, scope, call)
            else:
                scope |= await self._scope_of(block) if block.intent else {}
                await walk(block.steps, scope, call)
        except Unmet as unmet:
            if not self._plan.taking_back.on_conflict.skip:
                raise
            scope[SKIPPED] = str(unmet)
            self._skipped.add(number)
            return
        for step in block.covers:
            if (rest := await rest_of(context.runtime, step, scope)) is None:
                await journal.mark(step, StepState.UNDONE, undone_by=journal.plan_id, error=None)
                await journal.mark_reverted(step, StepState.DONE)
            elif rest:
                await journal.mark(step, StepState.UNDOING, undone_by=journal.plan_id)
                await journal.mark(step, StepState.UNDO_FAILED, undo=rest, error="A part of it was left alone.")

    async def _scope_of(self, block: Block) -> Json:
        return await plan_afresh(self._context, block, self._plan.risk) if self._journal.steps else dict(block.scope)

    def _can_go_back(self, failed: Block) -> bool:
        """Whether an undo that has met someone else's change can be as if it had written nothing."""
        undoable = all(step.undo and not is_sure_to_refuse(step.undo) for step in self._journal.steps)
        return undoable and all(each is not failed for each in self._senders)

    def _concluded(self, scopes: list[Json]) -> Answer:
        record, value, note = self._record, None, None
        try:
            value = self._context.hide(self._plan.conclude(scopes))
        except ExpressionError as error:
            note = self._context.mask(f"Everything was applied, but `returns` could not be worked out: {error}")
        if isinstance(value, Answer):
            if doubt := next((step.error for step in self._journal.steps if step.error), None):
                value = dataclasses.replace(value, result=with_note(value.result, "notice", doubt), reason=doubt)
            return self._tagged(dataclasses.replace(value, status=Status.APPLIED, plan_id=record.id))
        return self._applied({"result": self._context.shortened(value), "reason": note})

    def _applied(self, fields: Json) -> Answer:
        plan = shown(self._record, applied=self._journal.steps)
        return say(Status.APPLIED, self._record.id, planId=self._record.id, **plan, **fields)

    def _tagged(self, answer: Answer) -> Answer:
        """For an answer that is a tool's own, and so has no field for the plan's id."""
        answer = self._context.cut(answer)
        undoable = any(step.undo for step in self._journal.steps)
        if self._record.gate is not Gate.ALLOW or undoable:
            meta = member(answer.result, "_meta") | {PLAN_ID: self._record.id}
            answer.result = {**answer.result, "_meta": meta}
        if undoable and answer.status is Status.APPLIED and self._context.runtime.catalog.listed_builtin("undo"):
            answer.result = with_note(answer.result, "planId", self._record.id)
        return answer

    def _caller_for(self, block: Block) -> Callable[[Visit], Awaitable[Any]]:
        visits: Counter[int] = Counter()

        async def call(visit: Visit) -> Result | list[Result]:
            if not visit.step.calls_intent:
                return await repeated(block.context or self._context, visit, functools.partial(self._call, block))
            # Where the dry run could not tell how often the step runs, one block stands for all the times.
            planned = block.inner[id(visit.step)]
            inner = planned[min(visits[id(visit.step)], len(planned) - 1)]
            visits[id(visit.step)] += 1
            scope = await self._scope_of(inner)
            if inner.deferred:
                nested, scope = enter_intent(self._context, visit)
                assert nested.call
                self._context.enforce_named(nested.call, self._plan.risk)
            await walk(inner.steps, scope, self._caller_for(inner))
            return result_of(self._context.policy.intents[visit.tool_id], scope)

        return call

    async def _check_stop(self) -> None:
        try:
            await self._context.runtime.ledger.freezes.check(self._journal.writer, self._record.id)
        except Frozen as frozen:
            raise Refusal(Status.DENIED, str(frozen)) from None

    async def _call(self, block: Block, visit: Visit) -> Result:
        context, origin = block.context or self._context, (id(block), id(visit.step))
        call = await with_rows(context, visit, await context.bind(visit.tool_id, visit.arguments()))
        context.notes.round_trips += 1
        planned = await offload(call.args, self._prediction.take, origin, call.args)
        # The plan has just been made under the run's locks, so its first call is already worked out.
        fresh = planned.prepared if planned and planned is self._plan.calls[0] else None
        prepared = fresh or await Preparer(context, undoing=self._undoing).prepare(call)
        self._check_no_stricter(block, prepared, self._risks.get(origin, Risk.READ), origin not in self._without_undo)
        if prepared.writes:
            if planned and not fresh:
                await offload(prepared.scope, check_as_shown, context, planned, prepared)
            try:
                return await self._write(block, visit, prepared, needs_undo=origin not in self._without_undo)
            except Frozen as frozen:
                raise Refusal(Status.DENIED, str(frozen)) from None
        result = await context.sender.read(call, self._relay)
        self._refused = None if result.ok else result
        return visit.checked(result)

    def _check_no_stricter(self, block: Block, call: Prepared, planned: Risk, has_undo: bool) -> None:
        risk, gate = call.decision.risk, call.decision.least if has_undo else call.decision.gate
        name = block.via if block.via in self._context.policy.intents else call.tool.id
        covered = self._plan.grants and any(f"{kind} ".startswith(f"{name} ") for kind in self._plan.grantable or ())
        granted = covered and gate is Gate.APPROVE and not call.decision.ungrantable
        # With its final arguments, a call may meet a rule that names approvers who were never asked.
        asked = not (rule := call.decision.rule) or rule.approvers in (None, *self._plan.approvers) or self._undoing
        if (gate > self._record.gate and not granted) or not asked or (risk > planned and not self._undoing):
            changed = f"With its final arguments, `{call.tool.id}` is {risk} and needs the gate `{gate}`"
            raise Refusal(Status.FAILED, f"{changed}, which is more than this plan passed.")

    async def _write(self, block: Block, visit: Visit, prepared: Prepared, *, needs_undo: bool) -> Result:
        context, journal, (tool, args) = block.context or self._context, self._journal, prepared.call
        if len(journal.steps) >= (limit := context.policy.limits.writes_per_plan) and not self._undoing:
            raise too_many_writes(limit)
        undo = (
            prepared.undo(visit.step, visit.scope, covered=block.covered) if isinstance(visit.step, ApplyStep) else None
        )
        preparer = Preparer(context, undoing=self._undoing)
        prepared = await preparer.as_resource_write(prepared) if self._undoing else prepared
        undo = await preparer.own_undo(prepared, block.reverts) if self._plan.mode is Mode.UNDO else undo
        undo = undo and dataclasses.replace(undo, scope={**undo.scope, "planId": journal.plan_id})
        strict = not self._undoing
        stored = await offload(prepared.scope, undo.as_data, undo.after_write, strict=strict) if undo else None
        if needs_undo and stored and is_sure_to_refuse(stored):
            lost = f"`{tool.id}` was shown with an undo, and would have none after what has been written since."
            raise Refusal(Status.FAILED, f"{lost} Make that call by itself.")
        if is_covered(stored) and not any(step.undo for step in journal.steps[self._first :]):
            raise Refusal(Status.FAILED, f"`{tool.id}` would have no undo, as the write that covers it was skipped.")
        undo_calls = await calls_of(stored, context.runtime.catalog)
        touches = [*block.touches, *(prepared.touches or ())]
        snapshot = bool(undo and undo.reversal.after)
        stays = leaves(visit, prepared) if undo and not block.covered else None
        args = abridged(args) if tool.is_clients else args
        entry = await journal.begin(
            tool=tool.id,
            args=args,
            shown=await offload(args, context.mask.arguments, args, tool.spec.redact),
            undo=context.with_secrets(stored),
            undo_calls=_masked(context, undo_calls),
            subject=await offload(args, subject, args, touches, undo_calls, snapshot=snapshot),
            leaves=context.mask(with_unrestored(stays, prepared.call, undo_calls, context.runtime.catalog)),
            **await _changes_of(context, prepared),
            reverts=block.reverted() if self._undoing else None,
        )
        self._senders.append(block)
        try:
            await journal.hold()
            result = await context.sender.send(prepared.call, self._relay)
        except (Refusal, NotSent) as error:
            reason = str(error) if isinstance(error, Refusal) else f"`{tool.id}` was not sent: {error}"
            await journal.mark(entry, StepState.FAILED, error=context.mask(reason))
            raise Refusal(Status.FAILED, reason) from None
        except Unanswered as error:
            reason = f"`{tool.id}` was sent, and whether it ran is unknown: {error}."
            # Having changed nothing so far proves nothing, as the write may still land.
            found = await read_back(context, prepared) if tool.resource_write else None
            if not (found and is_as_planned(prepared, found)):
                await journal.mark(entry, StepState.UNKNOWN, error=context.mask(reason))
                raise Refusal(Status.NEEDS_ATTENTION, reason) from None
            result = Result(of_value(f"No answer came: {error}.") | {"isError": True})
        context.sender.check_stop = None  # The rollback that a freeze brings needs what the reads after a write find.
        if not result.ok:
            await self._check_took_effect(context, entry, prepared, result)
        await self._record_done(context, entry, prepared, undo, result)
        undoable = entry.undo and (needs_undo or not (entry.leaves or is_sure_to_refuse(entry.undo)))
        context.runtime.metrics.writes(tool.id, "true" if undoable else "false").inc()
        context.sender.check_stop = self._check_stop
        if not result.ok:
            raise Refusal(Status.FAILED, f"{failure(tool.id, result)} Reading back showed that it took effect anyway.")
        return result

    async def _check_took_effect(self, context: CallContext, entry: StepRecord, write: Prepared, error: Result) -> None:
        """For a write that reported an error. Unless it did just what was planned, this records that and raises."""
        reason = str(failure(write.tool.id, error))
        if not (found := None if self._undoing else await read_back(context, write)):
            self._refused = error
            await self._journal.mark(entry, StepState.FAILED, error=context.mask(reason))
            raise Refusal(Status.FAILED, reason)
        if not is_as_planned(write, found):
            reason += f" `{found[0]['resource']}` has changed all the same, by a part of this write or by someone else."
            changes = masked(found, context.mask, write.tool.spec.redact)
            await self._journal.mark(entry, StepState.UNKNOWN, error=context.mask(reason), changes=changes)
            raise Refusal(Status.NEEDS_ATTENTION, reason)

    async def _record_done(
        self, context: CallContext, entry: StepRecord, write: Prepared, undo: Undo | None, result: Result
    ) -> None:
        """Makes the `after` reads, and journals the undo and the changes as they then are."""
        late = undo if undo and entry.undo is not None and undo.needs_result else None
        spec, preparer = write.tool.spec, Preparer(context, undoing=self._undoing)
        found: Json = {}
        scope = undo_scope = {**(late.scope if late else write.scope), "result": result}
        if late and late.reversal is not spec:  # A step's own undo has its intent's names, and not the tool's.
            scope = {**write.scope, "result": result}
        try:
            await preparer.perform(late.reversal.after if late else (), undo_scope)
            if spec.changes and not self._undoing and not (late and late.reversal is spec):
                await preparer.perform(spec.after, scope)
        except (Refusal, ExpressionError) as error:
            # The write stands. Should its undo ever be needed, that will fail and say so.
            found["error"] = context.mask(f"The reads after it failed: {error}")
        if doubt := None if self._undoing else note_if_unseen(write, scope, result.text):
            found["error"] = context.mask(doubt)
        if write.tool.resource_write and entry.subject:  # A new thing has its name only now.
            names = [scope["thing"] if each == write.scope["thing"] else each for each in entry.subject["touches"]]
            found["subject"] = entry.subject | {"touches": names}
        if write.tool.sql_change and entry.subject:
            found["subject"] = entry.subject | {"touches": context.mask(write.tool.sql_change.names())}
        if late:
            stored = await offload([scope, result], Undo(late.reversal, undo_scope).as_data, set(), strict=False)
            calls = await calls_of(stored, context.runtime.catalog)
            found |= {"undo": context.with_secrets(stored), "undo_calls": _masked(context, calls)}
            found["leaves"] = context.mask(with_unrestored(entry.leaves, write.call, calls, context.runtime.catalog))
        await self._journal.mark(entry, StepState.DONE, **found, **await _changes_of(context, write, scope))
        if doubt and not self._plan.plain:  # A lone write has nothing to stop. Its answer gets the doubt as a notice.
            raise Refusal(Status.FAILED, doubt)

    def _stranded(self, error: LedgerError) -> Answer:
        """With no ledger nothing more may be sent, not even an undo. Recovery takes the run from here."""
        log.error("run %s stopped, as the ledger failed", self._record.id)
        reason = f"{ledger_failure(error)} Nothing more was sent. The run is recovered once the ledger is back."
        return report(self._context, self._record, self._journal.steps, reason)


async def _changes_of(context: CallContext, write: Prepared, answered: Json | None = None) -> Json:
    """A step's `changes`, if they can be worked out. Where they cannot, the journal keeps what it has."""
    is_declared = write.tool.spec.changes or write.tool.sql_change
    try:
        changes = await offload(is_declared and [write.scope, answered], write.changes, answered)
    except ExpressionError:
        return {}
    return {} if changes is None else {"changes": masked(changes, context.mask, write.tool.spec.redact)}


def _masked(context: CallContext, calls: list[Json]) -> list[Json] | None:
    mask, redacted = context.mask, context.redacted
    return [call | {"args": mask.arguments(call["args"], redacted(call["tool"]))} for call in calls] or None
