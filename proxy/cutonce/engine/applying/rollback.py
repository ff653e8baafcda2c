"""Takes a run's writes back, after a failure or a crash, from its journal alone, and says truthfully what is left."""

import contextlib
import functools
import logging
import secrets
from collections.abc import Awaitable, Callable, Sequence

from cutonce.calls.answers import Answer, Refusal, Result, Status, say, with_note
from cutonce.engine.context import CallContext
from cutonce.engine.planning.sql_change import with_rows
from cutonce.engine.reporting import notices
from cutonce.engine.reporting.offers import attention_advice, shown
from cutonce.engine.runtime import Runtime
from cutonce.engine.steps import Visit, walk
from cutonce.engine.undoing.stored import (
    covering,
    is_covered,
    is_idempotent,
    is_safe_if_unknown,
    may_write,
    remainder,
    steps_and_scope,
)
from cutonce.ledger import freezes
from cutonce.ledger.journal import Journal, LeaseLost
from cutonce.ledger.plans import Also
from cutonce.ledger.records import LedgerError, PlanRecord, State, StepRecord, StepState
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.steps import Step
from cutonce_adapters.base import Json, NotSent, Unanswered

log = logging.getLogger(__name__)

_CLEAN = (StepState.FAILED, StepState.UNDONE, StepState.LEFT)


async def recover(runtime: Runtime) -> None:
    """Starts rolling back each abandoned run that was made for this runtime's backends."""
    plans, lease = runtime.ledger.plans, runtime.catalog.policy.limits.lease
    for record in await plans.abandoned():
        # A backend that is still starting could not undo anything yet.
        backends = record.backend_ids
        ready = runtime.holds(backends) and all(runtime.handles[name].backend.settled.is_set() for name in backends)
        if ready or record.rewind:
            owner = secrets.token_hex(8)
            if await plans.take_over(record.id, owner, lease):
                log.warning("recovering run %s, whose owner has stopped", record.id)
                context = CallContext(runtime, record.as_caller())
                journal = runtime.ledger.journal(record.id, owner, lease)
                # An undo is finished by running it again, so its recovery needs no backend.
                runtime.runs.spawn(_recover(context, record, journal, sends=not record.rewind))


async def close_abandoned(runtime: Runtime, record: PlanRecord) -> None:
    """Ends a run whose owner has stopped, and sends nothing. Its writes then need attention."""
    owner, lease = secrets.token_hex(8), runtime.catalog.policy.limits.lease
    if await runtime.ledger.plans.take_over(record.id, owner, lease):
        journal = runtime.ledger.journal(record.id, owner, lease)
        await _recover(CallContext(runtime, record.as_caller()), record, journal, sends=False)


async def _recover(context: CallContext, record: PlanRecord, journal: Journal, *, sends: bool) -> None:
    with contextlib.suppress(LeaseLost, LedgerError):  # Either way, the run falls to whoever comes next.
        async with journal.heartbeat():
            journal.steps = await context.recall(record.id)
            await (roll_back(context, journal) if sends else _mark_unanswered(journal))
            answer = report(context, record, journal.steps, "The process that was applying this plan stopped.")
            await finish(context, record, journal, answer)


async def _mark_unanswered(journal: Journal) -> None:
    for step in journal.steps:
        if step.state is StepState.SENDING:
            await journal.mark(step, StepState.UNKNOWN, error="The proxy stopped before it had the answer.")


async def roll_back(context: CallContext, journal: Journal, contexts: Sequence[CallContext] = ()) -> None:
    """Undoes in reverse order, going on past an undo that fails. No rule is asked: a rollback must not be refused.

    `contexts` has one for each step, if they were not all sent in the same.
    """

    async def send(visit: Visit) -> Result:
        call = await with_rows(context, visit, await context.bind(visit.tool_id, visit.arguments()))
        await journal.hold()
        try:
            return visit.checked(await context.sender.send(call))
        except NotSent as error:
            raise Refusal(Status.FAILED, str(error)) from None
        except Unanswered as error:
            unknown = may_write(visit.step, catalog)
            status = Status.NEEDS_ATTENTION if unknown else Status.FAILED
            raise Refusal(status, f"The undo may or may not have run: {error}" if unknown else str(error)) from None

    await _mark_unanswered(journal)
    for step in undo_order(journal.steps):
        context = contexts[step.number] if contexts else context
        catalog = context.runtime.catalog
        if is_covered(step.undo) and step.state is StepState.DONE and not _is_gone(step, journal.steps):
            continue
        if step.state is StepState.UNDOING and not is_idempotent(step, catalog):
            error = "The proxy stopped during the undo, which may have run."
            await journal.mark(step, StepState.UNDO_FAILED, error=error)
        elif step.state is StepState.DONE and not step.undo and step.leaves:
            await journal.mark(step, StepState.LEFT)
        elif step.undo and (
            step.state in (StepState.DONE, StepState.UNDOING)
            or (step.state is StepState.UNKNOWN and is_safe_if_unknown(step, catalog))
        ):
            with contextlib.suppress(Refusal, ExpressionError):
                await take_back(context, journal, step, *steps_and_scope(step.undo), send)


def undo_order(steps: Sequence[StepRecord]) -> list[StepRecord]:
    """From last to first. A covered write comes after all others, as it goes only with an earlier one."""
    return sorted(steps, key=lambda step: (is_covered(step.undo), -step.number))


def _is_gone(covered: StepRecord, steps: Sequence[StepRecord]) -> bool:
    earlier = covering(covered, steps)
    return bool(earlier) and all(step.state is StepState.UNDONE for step in earlier)


async def take_back(
    context: CallContext,
    journal: Journal,
    write: StepRecord,
    steps: Sequence[Step],
    scope: Json,
    send: Callable[[Visit], Awaitable[Result]],
) -> None:
    """Runs one write's undo, and journals how far it got, so that a later attempt can go on from there."""
    sent: list[Visit] = []

    async def call(visit: Visit) -> Result:
        result = await send(visit)
        if may_write(visit.step, context.runtime.catalog):
            sent.append(visit)
        return result

    # A write with an unknown outcome stays so whatever happens here, as it may still land.
    unknown = write.state is StepState.UNKNOWN
    if not unknown:
        await journal.mark(write, StepState.UNDOING, undone_by=journal.plan_id)
        await journal.mark_reverted(write, StepState.UNDOING)
    try:
        await walk(steps, scope, call)
    except (Refusal, ExpressionError) as error:
        reason = context.mask(str(error))
        if unknown:
            await journal.mark(write, write.state, error=f"{write.error} Its undo failed: {reason}")
        else:
            assert write.undo
            in_doubt = isinstance(error, Refusal) and error.status is Status.NEEDS_ATTENTION
            rest = remainder(write.undo, steps, scope, sent, resumable=not in_doubt)
            await journal.mark(write, StepState.UNDO_FAILED, error=reason, undo=rest)
            if not (sent or in_doubt):
                await journal.mark_reverted(write, StepState.UNDONE)
        raise
    if unknown:
        await journal.mark(write, write.state, error=f"{write.error} Its undo ran.")
    else:
        await journal.mark(write, StepState.UNDONE, error=None)
        await journal.mark_reverted(write, StepState.DONE)


def report(context: CallContext, record: PlanRecord, steps: list[StepRecord], reason: str) -> Answer:
    """The answer for a run that did not apply. Its status follows from the steps' states alone."""
    shared = shown(record) | {"reason": reason}
    if all(step.state is StepState.FAILED for step in steps):
        return say(Status.FAILED, record.id, **shared)
    left = list(dict.fromkeys(step.leaves for step in steps if step.leaves and step.state is not StepState.FAILED))
    if all(step.state in _CLEAN for step in steps):
        return say(Status.ROLLED_BACK, record.id, **shared, planId=record.id, leaves=left)
    return say(
        Status.NEEDS_ATTENTION,
        record.id,
        **shared,
        planId=record.id,
        steps=record.progress(steps),
        next=attention_advice(context.policy, record),
    )


async def finish(context: CallContext, record: PlanRecord, journal: Journal, answer: Answer) -> Answer:
    """Stores a run's answer, for every later use of its token."""
    runtime = context.runtime
    state = State.FAILED if answer.status is Status.DENIED else State(answer.status.value)
    tell = notices.needing_attention(runtime, record) if state is State.NEEDS_ATTENTION else None
    check_not_aborted = functools.partial(freezes.check, writer=None, plan_id=record.id)

    async def store(also: Also | None) -> bool:
        stored = {"status": answer.status.value, "result": answer.result, "rpcError": answer.rpc_error}
        move = functools.partial(runtime.ledger.plans.move, counted=bool(record.rewind))
        return await move(record.id, state, by_owner=journal.owner, answer=stored, reason=answer.reason, also=also)

    try:
        owned = await store(check_not_aborted if state is State.APPLIED else tell)
    except freezes.Frozen as abort:
        answer.result = with_note(answer.result, "abortedTooLate", f"All was written before the abort came. {abort}")
        owned = await store(None)
    if not owned:
        raise LeaseLost
    if state is State.NEEDS_ATTENTION:
        log.error("run %s needs attention: %s", record.id, answer.reason)
        # Without the reason, in which a backend may quote the arguments.
        runtime.notify("needs_attention", {"planId": record.id, "tool": record.tool, "caller": record.caller})
    return answer
