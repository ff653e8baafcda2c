"""Takes a run's writes back, from its journal alone, and says truthfully what is left."""

from cutonce.answers import Answer, Refusal, Result, Status, say
from cutonce.engine import steps as stepping
from cutonce.engine.context import CallContext
from cutonce.engine.undo import thaw
from cutonce.ledger.journal import Journal
from cutonce.ledger.records import PlanRecord, StepRecord, StepState
from cutonce.policy.expressions import ExpressionError, Scope
from cutonce.policy.fields import Risk
from cutonce.policy.steps import UndoStep
from cutonce_adapters.base import NotSent, Unanswered

_CLEAN = (StepState.FAILED, StepState.UNDONE, StepState.LEFT)


async def roll_back(context: CallContext, journal: Journal) -> None:
    """Undoes in reverse order, going on past an undo that fails."""
    for step in reversed(journal.steps):
        if step.state is StepState.SENDING:
            await journal.mark(step, StepState.UNKNOWN, error="The proxy stopped before it had the answer.")
        if step.state is StepState.UNKNOWN:
            # It stays unknown whatever happens here, as the write may still land.
            if step.undo and _may_run_blind(context, step):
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


def _may_run_blind(context: CallContext, step: StepRecord) -> bool:
    return bool(step.undo and step.undo["blind"]) and _is_idempotent(context, step)


def _is_idempotent(context: CallContext, step: StepRecord) -> bool:
    """Whether each call of the undo is marked so, or can only read."""
    tools = context.runtime.catalog.tools
    calls = [each for each in thaw(step.undo)[0] if each.call] if step.undo else []
    return all(each.idempotent or (each.call in tools and tools[each.call].risks == {Risk.READ}) for each in calls)


async def _undo(context: CallContext, journal: Journal, step: StepRecord) -> str | None:
    """Returns what went wrong, if anything did. No rule is asked: a rollback must not be refused."""

    async def call(undo: UndoStep, scope: Scope) -> Result:
        tool = context.tool(str(undo.call))
        args = tool.complete(stepping.arguments(undo, scope), context.caller)
        context.mask.arguments(args, tool.spec.redact)
        async with context.turn_to_write(tool):
            await journal.hold()
            return stepping.checked(undo, await context.send(tool, args))

    assert step.undo
    try:
        await stepping.perform(*thaw(step.undo), call)
    except (Refusal, ExpressionError, NotSent) as error:
        return str(context.mask(str(error)))
    except Unanswered as error:
        return str(context.mask(f"The undo may or may not have run: {error}"))
    return None
