"""The recorded writes that an undo or a rewind is to take back, gathered from the ledger."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from cutonce.calls.answers import Refusal, Status
from cutonce.engine.applying.rollback import undo_order
from cutonce.engine.undoing.authorship import attributed
from cutonce.engine.undoing.stored import backends_of
from cutonce.engine.undoing.writes import Write
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import STANDING, PlanRecord, State, StepRecord, StepState
from cutonce.policy.model import backend_of

Run = tuple[PlanRecord, Sequence[StepRecord]]

_STOPPED = (State.NEEDS_ATTENTION, State.RESOLVED)


@dataclass(frozen=True)
class Work:
    writes: Sequence[Write]
    """Those that stand, newest first."""
    runs: frozenset[str]
    """All that were asked for, whether or not a write of theirs still stands."""
    attempts: Sequence[Run]
    """Earlier undos and rewinds of them that stopped short."""
    named: PlanRecord | None = None
    """The one run that an undo names."""
    redone: Sequence[StepRecord] = ()
    """If that is an undo's undo, its own writes. They go when the first ones do, which are the `writes`."""
    left: Sequence[Write] = ()
    """Those that a rollback had to leave, newest first. Nothing can take them back."""

    @property
    def with_left(self) -> list[Write]:
        """All that is still in the backends, newest first."""
        return sorted([*self.writes, *self.left], key=lambda each: ran_at(each.run), reverse=True)

    @property
    def redoes(self) -> bool:
        """Whether the writes are those of an undo or a rewind."""
        return bool(self.named and self.named.rewind and not self.redone)


async def work_of_runs(
    ledger: Ledger, runs: Sequence[Run], named: PlanRecord | None = None, *, probable: bool = False
) -> Work:
    """Takes the runs oldest first. With `probable`, it includes the changes that are only probably theirs."""
    writes: list[Write] = []
    for run, steps in reversed(runs):
        for step in (each for each in undo_order(steps) if each.state in STANDING):
            source = await ledger.plans.get(step.reverts["run"]) if step.reverts else run
            # A later attempt sent this one again, and knows its outcome.
            repeated = step.reverts and step.state is StepState.UNKNOWN
            if source and not (repeated and any(step.reverts == each.step.reverts for each in writes)):
                writes.append(Write(source, step))
    ids = frozenset(run.id for run, _ in runs)
    tried = {step.undone_by for _, steps in runs for step in steps if step.state in STANDING and step.undone_by}
    stopped = await ledger.plans.in_state(State.NEEDS_ATTENTION)
    tried |= {each.id for each in stopped if each.rewind and not ids.isdisjoint(each.rewind["runs"])}
    found = [each for plan_id in tried - ids if (each := await ledger.plans.get(plan_id)) and each.state in _STOPPED]
    journals = await ledger.steps_of([each.id for each in found])
    attempts = [(each, journals[each.id]) for each in sorted(found, key=lambda each: each.created_at)]
    writes = await attributed(ledger, [each for each in writes if not each.changed_nothing], ids, probable=probable)
    left = [Write(run, step) for run, steps in runs for step in steps if step.state is StepState.LEFT]
    return Work([each for each in writes if not each.changed_nothing], ids, attempts, named, left=left[::-1])


async def work_of(ledger: Ledger, run: PlanRecord) -> Work:
    """That of one run, and of the attempts that it finished. Raises if the run cannot be undone."""
    run = await ledger.plans.get(run.id) or run
    if (earlier := await ledger.plans.undoing(run.id)) and earlier.state is State.APPLIED:
        raise Refusal(Status.INVALID, f"This run has already been undone, by plan {earlier.id}.")
    if run.state not in (State.RUNNING, State.APPLIED, State.NEEDS_ATTENTION):
        rule = "Only an applied run can be undone, or one that needs attention"
        raise Refusal(Status.INVALID, f"{rule}, and this plan is {run.state_at(ledger.clock())}.")
    finished = [await ledger.plans.get(each) for each in run.rewind["finishes"]] if run.rewind else []
    records = [*filter(None, finished), run]
    journals = await ledger.steps_of([each.id for each in records])
    own = [step for steps in journals.values() for step in steps if step.state in STANDING]
    undone = [step for _, steps in await _reverted_by(ledger, own) for step in steps]
    if first := await _reverted_by(ledger, undone):
        # Only the first writes have undos, so whichever id a person gives, nothing is taken back twice.
        return replace(await work_of_runs(ledger, first, run), redone=[replace(each, reverts=None) for each in own])
    return await work_of_runs(ledger, [(each, journals[each.id]) for each in records], run)


async def _reverted_by(ledger: Ledger, steps: Sequence[StepRecord]) -> list[Run]:
    """The writes that these took back, by run, oldest first."""
    keys = {tuple(key) for step in steps if step.reverts for key in step.reverts["steps"]}
    journals = await ledger.steps_of([plan_id for plan_id, _ in keys])
    runs = sorted(filter(None, [await ledger.plans.get(each) for each in journals]), key=ran_at)
    return [(run, [each for each in journals[run.id] if (run.id, each.number) in keys]) for run in runs]


def ran_at(run: PlanRecord) -> float:
    """Resolving a run moves its `finished_at`."""
    return run.finished_at if run.finished_at and run.state is not State.RESOLVED else run.decided_at or run.created_at


def backends_used(run: PlanRecord, steps: Collection[StepRecord]) -> dict[str, str]:
    """The identities of the backends that a run wrote to, or that its undo would call."""
    used = {name for step in steps for name in (backend_of(step.tool), *backends_of(step.undo))}
    return {name: each for name, each in run.backend_ids.items() if name in used or not steps}
