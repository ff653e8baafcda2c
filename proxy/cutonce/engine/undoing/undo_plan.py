"""Makes the plan that takes a run back, from its journal."""

from collections.abc import Collection

from cutonce.backends import identity
from cutonce.calls.answers import Refusal, Status
from cutonce.engine.applying.rollback import undo_order
from cutonce.engine.context import CallContext
from cutonce.engine.planning import subjects
from cutonce.engine.planning.dry_run import DryRun
from cutonce.engine.planning.plan import Block, Plan
from cutonce.engine.undoing.stored import (
    backends_of,
    calls_of,
    is_covered,
    is_guarded,
    is_repeatable,
    is_safe_if_unknown,
    thaw,
)
from cutonce.ledger.records import STANDING, PlanRecord, State, StepRecord, StepState
from cutonce.policy.fields import Gate
from cutonce.policy.model import Approvers, backend_of
from cutonce.values.digests import digests
from cutonce_adapters.base import Json

UNGUARDED = (
    "nothing checks whether someone else has changed these things since the run, and such a change would be lost"
)


async def plan_undo(context: CallContext, plan_id: str, *, force: bool = False) -> Plan:
    """`force` goes ahead although a later run stands, or an earlier undo may already have run."""
    runtime, catalog = context.runtime, context.runtime.catalog
    run = await runtime.ledger.plans.get(plan_id[:100])
    steps = await context.recall(run.id) if run and run.caller == context.caller.id else None
    if run is None or steps is None or not runtime.holds(backend_ids := backends_used(run, steps)):
        raise Refusal(Status.INVALID, "You have no run with this `planId`. Pass the one that came with its result.")
    if context.kept_for(backend_ids) != context.kept_for(backend_ids, run.as_caller()):
        raise Refusal(Status.INVALID, "This run was made with other claims than yours, so you cannot undo it.")
    await _check_undoable(context, run)
    standing = [step for step in undo_order(steps) if step.state in STANDING]
    lost = [step for step in standing if not (step.undo or step.leaves)]
    by_client = identity.is_clients(backend_ids)
    if lost and by_client and run.state is State.APPLIED:
        raise Refusal(Status.INVALID, "This call changed nothing in its project, so there is nothing to undo.")
    if lost and run.state is State.APPLIED:
        raise Refusal(Status.INVALID, f"This run cannot be undone: `{lost[0].tool}` has no undo.")
    unknown = [step for step in standing if step.state is StepState.UNKNOWN]
    writes = [step for step in standing if step.undo and (step not in unknown or is_safe_if_unknown(step, catalog))]
    left = list(dict.fromkeys(filter(None, (_what_stays(step, step in writes) for step in standing))))
    if not writes:
        stays = f" This stays: {' '.join(left)}" if left else ""
        raise Refusal(Status.INVALID, f"Nothing of this run can be taken back.{stays}")
    if not force:
        _check_not_in_doubt(context, run, writes)
        await _check_no_later_run(context, run, writes)

    terms = run.terms or {}
    gate = Gate.APPROVE if terms.get("grants") else run.gate  # A grant was for the run, and not for its undo.
    dry_run, blocks = DryRun(context, undoing=gate), []
    independent = not force and subjects.are_independent(writes)
    for step in writes:
        assert step.undo
        blocks.append(block := Block(*thaw(step.undo), touches=(step.subject or {}).get("touches", []), reverts=step))
        await dry_run.walk_undo(block, step, independent=independent)
    # The ids of two checkpoints tell a person nothing.
    impact = ({"takesBack": run.subject} if by_client else {}) | ({"leaves": left} if left else {}) or None
    attempts = {step.undone_by for step in steps if step.undone_by}
    return Plan(
        calls=dry_run.calls,
        risk=run.risk,
        gate=max([gate, *(call.gate for call in dry_run.calls)]),
        conclude=lambda scopes: impact,
        blocks=blocks,
        impact=impact,
        backends=frozenset(backend_ids),
        locks=dry_run.locks() | {f"run/{run.id}"},
        subject=run.subject or [],
        warning=None
        if all(is_covered(step.undo) or is_guarded(block.steps) for step, block in zip(writes, blocks, strict=True))
        else UNGUARDED,
        approvers=frozenset(Approvers(**each) for each in terms.get("approvers", ())),
        grantable=None,
        undoes=run.id,
        settles=sorted(attempts - {run.id} | (set() if lost or unknown else {run.id})),
    )


def backends_used(run: PlanRecord, steps: Collection[StepRecord]) -> dict[str, str]:
    """The identities of the backends that a run wrote to, or that its undo would call."""
    used = {name for step in steps for name in (backend_of(step.tool), *backends_of(step.undo))}
    return {name: each for name, each in run.backend_ids.items() if name in used or not steps}


async def _check_undoable(context: CallContext, run: PlanRecord) -> None:
    ledger = context.runtime.ledger
    if run.rewind:
        raise Refusal(Status.INVALID, f"This run is a rewind. A person can undo it with `cutonce undo {run.id}`.")
    if earlier := await ledger.plans.undoing(run.id):
        states = {State.APPLIED: "has already been undone", State.RUNNING: "is being undone"}
        raise Refusal(
            Status.INVALID, f"This run {states.get(earlier.state, 'was partly undone')}, by plan {earlier.id}."
        )
    if run.state not in (State.APPLIED, State.NEEDS_ATTENTION):
        rule = "Only an applied run can be undone, or one that needs attention"
        raise Refusal(Status.INVALID, f"{rule}, and this plan is {run.state_at(ledger.clock())}.")
    if run.undoes:
        raise Refusal(Status.INVALID, "This run is itself an undo. Make the first call again instead.")


def _what_stays(step: StepRecord, taken_back: bool) -> str | None:
    if step.state is StepState.UNKNOWN and not taken_back:
        return f"`{step.tool}` may or may not have run."
    return step.leaves or (None if taken_back else f"`{step.tool}` has no undo.")


def _check_not_in_doubt(context: CallContext, run: PlanRecord, writes: list[StepRecord]) -> None:
    for step in writes:
        tried = step.state in (StepState.UNDOING, StepState.UNDO_FAILED)
        if tried and not is_repeatable(step, context.runtime.catalog):
            doubt = f"The undo of write {step.number + 1}, `{step.tool}`, may already have run."
            advice = f"A person can check that it has not, and then run `cutonce undo --force {run.id}`."
            raise Refusal(Status.INVALID, f"{doubt} {advice}")


async def _check_no_later_run(context: CallContext, run: PlanRecord, writes: list[StepRecord]) -> None:
    ledger, own = context.runtime.ledger, dict[str, list[tuple[str, Json]]]()
    for step in writes:
        write = step.tool.partition(".")[2], await _subject(context, step)
        for digest in context.runtime.handles[backend_of(step.tool)].digests:
            own.setdefault(digest, []).append(write)
    released: dict[str, list[StepRecord]] = {}
    for later in await ledger.writes_since(run):
        backend, _, tool = later.tool.partition(".")
        if not (candidates := own.get(digests(later.backend_ids).get(backend, ""))):
            continue
        if (subject := later.subject) is None:
            released[later.plan_id] = released.get(later.plan_id) or await ledger.steps(later.plan_id)
            subject = await _subject(context, released[later.plan_id][later.number])
        if any(subjects.same_subject(mine, subject, same_tool=name == tool) for name, mine in candidates):
            advice = f"Undo that one first. A person can also overwrite it with `cutonce undo --force {run.id}`."
            raise Refusal(Status.INVALID, f"A later run, {later.plan_id}, changed the same thing. {advice}")


async def _subject(context: CallContext, step: StepRecord) -> Json:
    """A ledger of format 1 kept none."""
    if step.subject is not None:
        return step.subject
    return subjects.subject(step.args, (), await calls_of(step.undo, context.runtime.catalog))
