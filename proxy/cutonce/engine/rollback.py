"""Takes a run's writes back, after a failure or a crash, from its journal alone, and says truthfully what is left."""

import contextlib
import logging
import secrets

from cutonce.answers import Answer, Refusal, Result, Status, say
from cutonce.caller import Caller
from cutonce.engine.context import CallContext
from cutonce.engine.runtime import Runtime
from cutonce.engine.steps import Visit, walk
from cutonce.engine.undo import thaw
from cutonce.ledger.journal import Journal, LeaseLost
from cutonce.ledger.records import LedgerError, PlanRecord, State, StepRecord, StepState
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Risk
from cutonce_adapters.base import NotSent, Unanswered

log = logging.getLogger(__name__)

_CLEAN = (StepState.FAILED, StepState.UNDONE, StepState.LEFT)


async def recover(runtime: Runtime) -> None:
    """Starts rolling back each abandoned run that was made for this runtime's backends."""
    plans, lease = runtime.ledger.plans, runtime.catalog.policy.limits.lease
    for record in await plans.abandoned():
        # A backend that is still starting could not undo anything yet.
        backends = record.backend_ids
        if runtime.holds(backends) and all(runtime.handles[name].backend.settled.is_set() for name in backends):
            owner = secrets.token_hex(8)
            if await plans.take_over(record.id, owner, lease):
                log.warning("recovering run %s, whose owner has stopped", record.id)
                context = CallContext(runtime, Caller(record.caller, tuple(record.roles)))
                runtime.runs.spawn(_recover(context, record, runtime.ledger.journal(record.id, owner, lease)))


async def _recover(context: CallContext, record: PlanRecord, journal: Journal) -> None:
    with contextlib.suppress(LeaseLost, LedgerError):  # Either way, the run falls to whoever comes next.
        async with journal.heartbeat():
            journal.steps = await context.recall(record.id)
            await roll_back(context, journal)
            answer = report(record, journal.steps, "The process that was applying this plan stopped.")
            await finish(context, record, journal, answer)


async def roll_back(context: CallContext, journal: Journal) -> None:
    """Undoes in reverse order, going on past an undo that fails."""
    for step in reversed(journal.steps):
        if step.state is StepState.SENDING:
            await journal.mark(step, StepState.UNKNOWN, error="The proxy stopped before it had the answer.")
        if step.state is StepState.UNKNOWN:
            # It stays unknown whatever happens here, as the write may still land.
            if step.undo and _is_safe_if_unknown(context, step):
                error = await _undo(context, journal, step)
                await journal.mark(
                    step, step.state, error=f"{step.error} Its undo {f'failed: {error}' if error else 'ran.'}"
                )
        elif step.state is StepState.UNDOING and not _is_idempotent(context, step):
            await journal.mark(
                step, StepState.UNDO_FAILED, error="The proxy stopped during the undo, which may have run."
            )
        elif step.state in (StepState.DONE, StepState.UNDOING) and step.undo:
            await journal.mark(step, StepState.UNDOING)
            error = await _undo(context, journal, step)
            await journal.mark(step, StepState.UNDO_FAILED if error else StepState.UNDONE, error=error)
        elif step.state is StepState.DONE and step.leaves:
            await journal.mark(step, StepState.LEFT)


def report(record: PlanRecord, steps: list[StepRecord], reason: str) -> Answer:
    """The answer for a run that did not apply. Its status follows from the steps' states alone."""
    shared = {"plan": record.shown, "reason": reason}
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
        next=f"Do not retry. Tell the user: they must check these steps, then run `cutonce resolve {record.id}`.",
    )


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


def _is_safe_if_unknown(context: CallContext, step: StepRecord) -> bool:
    return bool(step.undo and step.undo["blind"]) and _is_idempotent(context, step)


def _is_idempotent(context: CallContext, step: StepRecord) -> bool:
    """Whether each call of the undo is marked so, or can only read."""
    tools = context.runtime.catalog.tools
    calls = [each for each in thaw(step.undo)[0] if each.call] if step.undo else []
    return all(each.idempotent or (each.call in tools and tools[each.call].risks == {Risk.READ}) for each in calls)


async def _undo(context: CallContext, journal: Journal, step: StepRecord) -> str | None:
    """Returns what went wrong, if anything did. No rule is asked: a rollback must not be refused."""

    async def call(visit: Visit) -> Result:
        call = context.bind(visit.tool_id, visit.arguments())
        async with context.turn_to_write(call.tool):
            await journal.hold()
            return visit.checked(await context.send(call))

    assert step.undo
    try:
        await walk(*thaw(step.undo), call)
    except (Refusal, ExpressionError, NotSent) as error:
        return str(context.mask(str(error)))
    except Unanswered as error:
        return str(context.mask(f"The undo may or may not have run: {error}"))
    return None
