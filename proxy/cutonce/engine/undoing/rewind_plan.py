"""Makes the one plan that takes many runs back, from their stored undos. Their backends may be of several policies."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.caller import Caller
from cutonce.engine.context import CallContext
from cutonce.engine.planning import subjects
from cutonce.engine.planning.dry_run import DryRun
from cutonce.engine.planning.plan import SKIPPED, Block, Plan, PlannedCall, Rewinding
from cutonce.engine.runtime import Runtime
from cutonce.engine.steps import Unmet
from cutonce.engine.undoing.rewind_spans import Findings, Spans, by_project, interleaved, problems_in
from cutonce.engine.undoing.spans import store_of
from cutonce.engine.undoing.stored import (
    covering,
    is_covered,
    is_repeatable,
    is_safe_if_unknown,
    is_sure_to_refuse,
    looks_first,
    stopped_cleanly,
    thaw,
)
from cutonce.engine.undoing.undo_plan import UNGUARDED
from cutonce.engine.undoing.writes import Footprint, Write, first_met
from cutonce.errors import UserError
from cutonce.ledger.records import STANDING, PlanRecord, State, StepRecord, StepState
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.values.digests import digest
from cutonce_adapters.base import Json

RuntimeOf = Callable[[Write], Runtime | str]
"""Gives the runtime that has a write's backends, or says why there is none."""


@dataclass(frozen=True)
class Work:
    """What there is to take back."""

    writes: Sequence[Write]
    """Those that stand, newest first."""
    attempts: Sequence[tuple[PlanRecord, Sequence[StepRecord]]] = ()
    """Earlier rewinds and undos of them that stopped short, with their own steps."""
    undoes: str | None = None
    """The rewind that made these writes, if one did."""


async def plan_rewind(context: CallContext, work: Work, runtime_of: RuntimeOf, *, skip_changed: bool) -> Plan:
    """Its impact lists what it `takesBack`, what it `leaves`, and what has `changed`, which it must leave alone."""
    planner = _Planner(context, work, runtime_of, skip_changed)
    plan = await planner.plan()
    # Without this, a file would go back as far as someone else's version, and not be left alone.
    alone = {path for each in planner.blocked for path in each.footprint.files}
    if skip_changed and any(each.files & alone for each, _ in planner.taken):
        again = _Planner(context, work, runtime_of, skip_changed, alone=frozenset(alone), changed=planner.changed)
        return await again.plan()
    return plan


class _Tried(NamedTuple):
    block: Block
    calls: list[PlannedCall]
    locks: frozenset[str]


@dataclass
class _Planner:
    lead: CallContext
    work: Work
    runtime_of: RuntimeOf
    skip_changed: bool
    alone: frozenset[str] = frozenset()
    changed: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.taken: list[tuple[Footprint, Write]] = []
        """For each block, what it takes back."""
        self.blocked: list[Write] = []
        self._staying: list[Write] = []
        self._blocks: list[Block] = []
        self._calls: list[PlannedCall] = []
        self._locks: set[str] = set()
        self._takes: list[str] = []
        self._leaves: list[str] = []
        self._outside: list[tuple[float | None, str, Footprint]] = []
        self._dry_runs: dict[tuple[int, Caller, str], tuple[CallContext, DryRun]] = {}
        self._backend_ids: dict[str, str] = {}
        self._surveys: dict[str, tuple[Spans, Findings]] = {}
        self._unguarded = False
        self._runs = {
            key: list(run) for key, run in itertools.groupby(self.work.writes, lambda each: each.step.plan_id)
        }
        self._covered = {key: [each for each in run if is_covered(each.step.undo)] for key, run in self._runs.items()}
        self._independent = {
            key for key, run in self._runs.items() if subjects.are_independent([each.step for each in run])
        }

    async def plan(self) -> Plan:
        work = self.work
        await self._find_outside_writes()
        for each in interleaved(work.writes, await self._survey_projects()):
            await (self._add_spans(each) if isinstance(each, Spans) else self._add(each))
        runs = sorted({each.step.plan_id for each in work.writes})
        takes = [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(self._takes).items()]
        lists = {"takesBack": takes, "leaves": self._leaves, "changed": self.changed}
        impact = {name: self.lead.mask(list(dict.fromkeys(each))) for name, each in lists.items()}
        unsettled = {each.step.plan_id for each in (*self.blocked, *self._staying) if not each.step.leaves}
        unsettled |= {each.step.plan_id for each in work.writes if each.step.state is StepState.UNKNOWN}
        attempts = [record.id for record, _ in work.attempts]

        def conclude(scopes: list[Json]) -> Json:
            """What only the run itself found."""
            changed = [scope[SKIPPED] for scope in scopes if SKIPPED in scope]
            changed += [each for scope in scopes for each in problems_in(scope, "conflicts")]
            leaves = [each for scope in scopes for each in problems_in(scope, "left") if "does not hold" not in each]
            return dict(
                self.lead.mask({"leaves": leaves, "changed": [each for each in changed if each not in self.changed]})
            )

        return Plan(
            calls=self._calls,
            risk=Risk.REVERSIBLE,
            gate=Gate.APPROVE,
            conclude=conclude,
            blocks=self._blocks,
            impact=impact,
            pin=impact,
            locks=frozenset(self._locks | {f"run/{each}" for each in runs}),
            warning=UNGUARDED if self._unguarded else None,
            undoes=work.undoes,
            settles=[*attempts, *(each for each in runs if each not in unsettled)],
            rewind=Rewinding(runs, attempts, self._backend_ids, self.skip_changed),
        )

    async def _find_outside_writes(self) -> None:
        ledger, own = self.lead.runtime.ledger, {each.step.plan_id for each in self.work.writes}
        ended = [each.run for each in self.work.writes if each.run.finished_at]
        first = await ledger.plans.get(self.work.undoes) if self.work.undoes else ended[-1] if ended else None
        self._outside = [
            (each.finished_at, each.plan_id, Footprint.of(each.tool, each.subject, each.backend_ids))
            for each in (await ledger.writes_since(first) if first else ())
            if each.plan_id not in own
        ]

    async def _survey_projects(self) -> dict[str, Footprint]:
        """Follows each project through all its spans, which shows whether someone else came between any two."""
        footprints = {}
        others = [each.footprint for each in self.work.writes if not each.span]
        for project, spans in by_project(self.work.writes).items():
            changes, conflicts = survey = await self._examine(spans)
            self._surveys[project] = spans, survey
            footprints[project] = spans.footprint(changes)
            shared = [each for each in others if each.sees(footprints[project])]
            self.changed += [
                spans.problem(each) for each in conflicts if not any(map(spans.footprint([each]).sees, shared))
            ]
        return footprints

    async def _examine(self, spans: Spans) -> Findings:
        if isinstance(runtime := self.runtime_of(spans.writes[0]), str):
            self.changed.append(runtime)
        else:
            try:
                return await spans.examine(store_of(runtime))
            except UserError as error:
                self.changed.append(f"{spans.project}: {error}")
        self.blocked += spans.writes
        return Findings([], [])

    async def _add_spans(self, spans: Spans) -> None:
        newest = spans.writes[0]
        if any(each is newest for each in self.blocked) or isinstance(runtime := self.runtime_of(newest), str):
            return
        whole, survey = self._surveys[spans.project]
        changes, found = survey if len(spans.writes) == len(whole.writes) else await self._examine(spans)
        # What a later write of this rewind changed can be checked only once that has gone back.
        conflicts = [each for each in found if not any(spans.footprint([each]).sees(later) for later, _ in self.taken)]
        self.changed += map(spans.problem, conflicts)
        alone = {(each["kind"], each["name"]) for each in conflicts}
        going = [each for each in changes if (each["kind"], each["name"]) not in alone]
        if conflicts and not going:
            return
        attempts = [step for _, steps in self.work.attempts for step in steps]
        block = spans.block(attempts, skip_changed=self.skip_changed, whole=not conflicts)
        self._accept(await self._try(block, newest, Footprint(), runtime, checks=False), newest, spans.footprint(going))
        self._takes += map(spans.action, going) if going else [f"calls in {spans.project} that cancel each other out"]
        self._leaves += [each.leaves for each in spans.writes if each.leaves]

    async def _add(self, write: Write) -> None:
        step, footprint = write.step, write.footprint
        if write.run.state is State.RUNNING:
            return self._block(write, "its run has not ended")
        if write.run.state is State.RESOLVED and not self.work.undoes:
            return self._leave(write, f"{write.name} was closed by a person.")
        if not step.undo or is_sure_to_refuse(step.undo):
            return self._leave(write, (not step.undo and write.leaves) or f"{write.name} has no undo.")
        if is_covered(step.undo):
            return self._add_covered(write)
        if later := first_met(footprint, self._staying):
            same_run = later.step.plan_id == step.plan_id
            return self._leave(write, None if same_run else f"{write.name} stays under a later write that stays.")
        if footprint.files & self.alone or first_met(footprint, self.blocked):
            return self.blocked.append(write)
        if isinstance(runtime := self.runtime_of(write), str):
            self.changed.append(runtime)
            return self.blocked.append(write)
        guessable = not write.is_clients and (self.work.undoes or is_safe_if_unknown(step, runtime.catalog))
        if step.state is StepState.UNKNOWN and not guessable:
            return self._leave(write, f"{write.name} may or may not have run.")
        if why := self._changed_by_others(write):
            return self._block(write, why)
        try:
            await self._take_back(write, runtime)
        except (Refusal, ExpressionError) as error:
            if isinstance(error, Refusal) and error.status is Status.DENIED and not isinstance(error, Unmet):
                return self._leave(write, f"{write.name} stays, as its undo is denied: {self.lead.mask(str(error))}")
            self._block(write, self.lead.mask(str(error)))

    def _add_covered(self, write: Write) -> None:
        """It goes with the earlier writes of its run, if they all go."""
        earlier = covering(write.step, (each.step for each in self._runs[write.step.plan_id]))
        needs = frozenset(i for i, (_, each) in enumerate(self.taken) if any(each.step is step for step in earlier))
        if len(needs) < len(earlier):
            return self._leave(write, None)
        return self._take(Block([], {}, covers=[write.step], needs=needs), write, write.footprint)

    def _changed_by_others(self, write: Write) -> str | None:
        covered = self._covered[write.step.plan_id]
        for ended, plan_id, footprint in self._outside:
            if (ended is None or ended > (write.run.finished_at or 0)) and first_met(footprint, [write, *covered]):
                return f"a later run, {plan_id}, changed the same thing"
        following = next((each for found, each in reversed(self.taken) if write.footprint.meets(found)), None)
        this, then = write.edit, following and following.edit
        if this and then and this.path == then.path and this.after != then.before:
            return "someone else changed it between two calls"
        return None

    async def _take_back(self, write: Write, runtime: Runtime) -> None:
        step = write.step
        assert step.undo
        steps, scope = thaw(step.undo)
        sent, guarded = self._sent_before(step), looks_first(steps)
        unsure = bool(self.work.undoes) and step.state is StepState.UNKNOWN
        if unsure and not guarded:
            return self._leave(write, f"{write.name} may or may not have run.")
        touches = (step.subject or {}).get("touches", [])
        block = Block(steps, scope, touches, reverts=None if unsure else step, covers=[step] if unsure else ())
        try:
            tried = await self._try(block, write, write.footprint, runtime)
        except Unmet:
            if not (sent or unsure):
                raise
            # It is no longer as the run left it, so the attempt that stopped did take it back.
            return self._confirm(write) if sent else None
        # A file that is as the run left it shows that the undo has not run.
        if sent and not (is_repeatable(step, runtime.catalog) or (guarded and write.footprint.files)):
            if [each.state for each in sent] == [StepState.DONE] * len(step.undo_calls or ()):
                return self._confirm(write)
            advice = f"Check that it has not, and then run `cutonce undo --force {step.plan_id}`"
            return self._block(write, f"its undo may already have run. {advice}")
        self._unguarded |= not guarded
        self._takes.append(write.name)
        self._leaves += [write.leaves] if write.leaves else []
        return self._accept(tried, write, write.footprint)

    async def _try(
        self, block: Block, write: Write, footprint: Footprint, runtime: Runtime, *, checks: bool = True
    ) -> _Tried:
        """Lists a block's calls. Its checks run now, unless a later write must be taken back first."""
        context, dry_run = self._dry_run(runtime, write.run)
        context.remember(write.step)
        await context.sender.recall_session()
        needs = frozenset(i for i, (later, _) in enumerate(self.taken) if footprint.meets(later))
        waits = bool(needs) or any(footprint.sees(later) for later, _ in self.taken)
        block = dataclasses.replace(block, context=context, run=write.run.id, needs=needs)
        dry_run.calls = []
        await dry_run.walk_undo(
            block, write.step, independent=write.step.plan_id in self._independent, waits=waits or not checks
        )
        return _Tried(block, dry_run.calls, dry_run.locks())

    def _accept(self, tried: _Tried, write: Write, footprint: Footprint) -> None:
        self._take(tried.block, write, footprint)
        self._calls += tried.calls
        self._locks |= tried.locks
        for name, each in write.run.backend_ids.items():
            if each not in self._backend_ids.values():
                # Every wrapped server is named `server`.
                self._backend_ids[f"{name} {len(self._backend_ids) + 1}" if name in self._backend_ids else name] = each

    def _confirm(self, write: Write) -> None:
        self._take(Block([], {}, covers=[write.step]), write, Footprint())
        self._takes.append(f"{write.name} (an earlier attempt got this far)")

    def _sent_before(self, step: StepRecord) -> list[StepRecord]:
        """The writes of its undo that an attempt sent, or may have, before it stopped without knowing the outcome."""
        if step.state not in (StepState.UNDOING, StepState.UNDO_FAILED) or stopped_cleanly(step):
            return []
        return [
            each
            for _, steps in self.work.attempts
            for each in steps
            if each.state in STANDING and [step.plan_id, step.number] in (each.reverts or {}).get("steps", ())
        ]

    def _dry_run(self, runtime: Runtime, run: PlanRecord) -> tuple[CallContext, DryRun]:
        """Rules and fixed arguments must see the caller that they saw in the run."""
        caller = run.as_caller()
        if (key := (id(runtime), caller, digest(caller.kept))) not in self._dry_runs:
            context = CallContext(runtime, caller, mask=self.lead.mask)
            context.notes.via = "undo"
            self._dry_runs[key] = context, DryRun(context, undoing=Gate.APPROVE)
        return self._dry_runs[key]

    def _take(self, block: Block, write: Write, footprint: Footprint) -> None:
        self._blocks.append(block)
        self.taken.append((footprint, write))

    def _leave(self, write: Write, words: str | None) -> None:
        self._staying.append(write)
        self._leaves += [words] if words else []

    def _block(self, write: Write, why: str) -> None:
        self.blocked.append(write)
        self.changed.append(f"{write.name}: {why.rstrip('.')}.")
