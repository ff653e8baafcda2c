"""Makes the plan that takes recorded writes back, from their stored undos. They may be of several policies."""

import asyncio
import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.changes import inverse
from cutonce.engine.context import CallContext
from cutonce.engine.planning import subjects
from cutonce.engine.planning.dry_run import DryRun
from cutonce.engine.planning.plan import SKIPPED, Block, Mode, OnConflict, Plan, PlannedCall, TakingBack
from cutonce.engine.steps import Unmet
from cutonce.engine.undoing.rewind_spans import Findings, Spans, by_project, interleaved, problems_in
from cutonce.engine.undoing.spans import PROBABLY, store_of
from cutonce.engine.undoing.stored import (
    backends_of,
    covering,
    is_checkpoints,
    is_covered,
    is_idempotent,
    is_safe_if_unknown,
    is_sure_to_refuse,
    looks_first,
    refusal_of,
    steps_and_scope,
    stopped_cleanly,
)
from cutonce.engine.undoing.work import Work, backends_used
from cutonce.engine.undoing.writes import Write, WriteSet, first_met
from cutonce.errors import UserError
from cutonce.ledger.records import STANDING, State, StepRecord, StepState
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.values.text import first_few, visible
from cutonce_adapters.base import Json

ContextOf = Callable[[Write], CallContext | str]
"""Gives the context in which a write's undo is sent, or says why there is none."""

_ROTATED = "`{}` has another credential than it had in the run, so check that it is the same account"
_UNGUARDED = (
    "nothing checks whether someone else has changed these things since the run, and such a change would be lost"
)
_MOST_CONFLICTS = 50
_BEGUN = (StepState.UNDOING, StepState.UNDO_FAILED)


async def plan_rewind(
    lead: CallContext, work: Work, context_of: ContextOf, on_conflict: OnConflict, gate: Gate = Gate.APPROVE
) -> Plan:
    """It sends only reads. Its impact lists what it `takesBack`, `leaves` and `overwrites`, and what has `changed`."""
    planner = _Planner(lead, work, context_of, on_conflict, gate)
    plan = await planner.plan()
    # Without this, a file would go back as far as someone else's version, and not be left alone.
    alone = {path for each in planner.blocked for path in each.write_set.files}
    if on_conflict.skip and any(each.files & alone for each, _ in planner.taken):
        return await dataclasses.replace(planner, alone=frozenset(alone)).plan()
    return plan


class _Tried(NamedTuple):
    block: Block
    calls: list[PlannedCall]
    locks: frozenset[str]


@dataclass
class _Planner:
    lead: CallContext
    work: Work
    context_of: ContextOf
    on_conflict: OnConflict
    gate: Gate
    alone: frozenset[str] = frozenset()
    changed: list[str] = field(default_factory=list)
    """The conflicts that it does not go past."""

    def __post_init__(self) -> None:
        self.taken: list[tuple[WriteSet, Write]] = []
        """For each block, what it takes back."""
        self.blocked: list[Write] = []
        self._overwrites: list[str] = []
        """The conflicts that `--force` goes past. Planning does too, to find out whether that would work."""
        self._error: Refusal | None = None
        self._staying: list[Write] = []
        self._blocks: list[Block] = []
        self._calls: list[PlannedCall] = []
        self._locks: set[str] = set()
        self._takes: list[str] = []
        self._leaves = [each.leaves for each in self.work.left if each.leaves]
        self._outside: list[tuple[float | None, str, WriteSet]] = []
        self._dry_runs: dict[CallContext, DryRun] = {}
        self._backend_ids: dict[str, str] = {}
        self._surveys: dict[str, tuple[Spans, Findings]] = {}
        self._unguarded = False
        self._force_may_fail = False
        self._rotated: set[str] = set()
        self._runs = {
            key: list(run) for key, run in itertools.groupby(self.work.writes, lambda each: each.step.plan_id)
        }
        self._covered = {key: [each for each in run if is_covered(each.step.undo)] for key, run in self._runs.items()}
        self._independent = {
            key
            for key, run in self._runs.items()
            if not self.on_conflict.force and subjects.are_independent([each.step for each in run])
        }

    async def plan(self) -> Plan:
        work = self.work
        await self._find_outside_writes()
        for each in interleaved(work.writes, await self._survey_projects()):
            await (self._add_spans(each) if isinstance(each, Spans) else self._add(each))
        if work.redone and self._blocks and not self.changed:
            self._blocks.append(Block([], {}, covers=work.redone, needs=frozenset(range(len(self._blocks)))))
        runs = sorted({each.step.plan_id for each in work.writes})
        takes = [line if count == 1 else f"{line} ({count} times)" for line, count in Counter(self._takes).items()]
        overwrites = self._overwrites if self.on_conflict.force else []
        changed = self.changed + ([] if self.on_conflict.force else self._overwrites)
        lists = {"takesBack": takes, "leaves": self._leaves, "changed": changed, "overwrites": overwrites}
        impact = {name: self.lead.mask(list(dict.fromkeys(each))) for name, each in lists.items()}
        attempts = [each.id for each, _ in work.attempts if not each.rewind or work.runs >= set(each.rewind["runs"])]
        refusal = self._refusal(impact, goes_on=bool(self._blocks or attempts))
        rotated = [_ROTATED.format(name) for name in sorted(self._rotated)]

        def conclude(scopes: list[Json]) -> Json:
            """What only the run itself found."""
            changed = [scope[SKIPPED] for scope in scopes if SKIPPED in scope]
            changed += [each for scope in scopes for each in problems_in(scope, "conflicts")]
            leaves = [each for scope in scopes for each in problems_in(scope, "left")]
            known = self.changed + self._leaves
            return dict(self.lead.mask({"leaves": leaves, "changed": [each for each in changed if each not in known]}))

        return Plan(
            calls=self._calls,
            risk=Risk.REVERSIBLE,
            gate=max([self.gate, Gate.CONFIRM if rotated else Gate.ALLOW, *(call.gate for call in self._calls)]),
            conclude=conclude,
            blocks=self._blocks,
            impact=impact,
            pin=[impact, rotated],
            locks=frozenset(self._locks | {f"run/{each}" for each in runs}),
            subject=list(work.named.subject or ()) if work.named else [],
            warning="; ".join(rotated + [_UNGUARDED] * self._unguarded) or None,
            grantable=None,
            mode=Mode.REDO if work.redoes else Mode.UNDO,
            taking_back=TakingBack(runs, attempts, self._backend_ids, self.on_conflict, refusal),
        )

    def _refusal(self, impact: Json, *, goes_on: bool) -> Refusal | None:
        named = self.work.named
        if impact["changed"] and not self.on_conflict.skip:
            command = f"`cutonce {'undo' if named else 'rewind'}`"
            lines = [f"  {visible(each)}" for each in first_few(impact["changed"], _MOST_CONFLICTS)]
            lines.append(f"With `--skip-changed`, {command} leaves those alone and takes back the rest.")
            if not (self.changed or self._force_may_fail):
                lines[-1] += " With `--force`, it goes ahead and overwrites them."
            status = self._error.status if self._error else Status.INVALID
            lines += [visible(each) for each in impact["leaves"] if PROBABLY in each]  # They may be the conflicts.
            refusal = Refusal(status, "\n".join(["Nothing was written, as these are in the way:", *lines]))
            refusal.__cause__ = None if self._overwrites else self._error
            return refusal
        if named and not (goes_on or impact["changed"]):
            why = f"This stays: {' '.join(impact['leaves'])}" if impact["leaves"] else "It changed nothing that stands."
            why += " It was itself an undo, so repeat the call or command before it instead." * self.work.redoes
            return Refusal(Status.INVALID, f"Nothing of this run can be taken back. {visible(why)}")
        return None

    async def _find_outside_writes(self) -> None:
        ledger, own = self.lead.runtime.ledger, {each.step.plan_id for each in self.work.writes}
        ended = [each.run for each in self.work.writes if each.run.finished_at]
        first = self.work.named if self.work.redoes else ended[-1] if ended else None
        self._outside = [
            (each.finished_at, each.plan_id, WriteSet.of(each.tool, each.subject, each.backend_ids))
            for each in (await ledger.writes_since(first) if first else ())
            if each.plan_id not in own
        ]

    async def _survey_projects(self) -> dict[str, WriteSet]:
        """Follows each project through all its spans, which shows whether someone else came between any two."""
        write_sets = {}
        others = [each.write_set for each in self.work.writes if not each.span]
        for project, spans in by_project(self.work.writes).items():
            self._surveys[project] = spans, (survey := await self._examine(spans))
            write_sets[project] = spans.write_set(survey.changes)
            self._note(spans, survey, [each for each in others if each.sees(write_sets[project])])
        return write_sets

    def _note(self, spans: Spans, found: Findings, others: Sequence[WriteSet]) -> list[str]:
        """Notes the conflicts, and gives their labels. What one of the `others` changed is checked only after that."""
        conflicts, overwrites = (
            [each for each in listed if not any(map(spans.write_set([each]).sees, others))]
            for listed in (found.conflicts, found.overwrites)
        )
        self.changed += map(spans.problem, conflicts)
        self._overwrites += map(spans.problem, overwrites)
        self._leaves += map(spans.problem, found.ignored)
        return [spans.label(each) for each in (*conflicts, *found.ignored)]

    async def _examine(self, spans: Spans) -> Findings:
        if isinstance(context := self.context_of(spans.writes[0]), str):
            self.changed.append(context)
        else:
            try:
                return await asyncio.to_thread(spans.examine, store_of(context.runtime), self.on_conflict)
            except UserError as error:
                self.changed.append(f"{spans.project}: {error}")
        self.blocked += spans.writes
        return Findings([], [], [])

    async def _add_spans(self, spans: Spans) -> None:
        newest = spans.writes[0]
        if any(each is newest for each in self.blocked) or isinstance(context := self.context_of(newest), str):
            return
        whole, survey = self._surveys[spans.project]
        found = survey if len(spans.writes) == len(whole.writes) else await self._examine(spans)
        alone = set(self._note(spans, found, [later for later, _ in self.taken]))
        going = [each for each in found.changes if spans.label(each) not in alone]
        self._leaves += [each.leaves for each in spans.writes if each.leaves]
        if alone and not going:
            return
        attempts = [step for _, steps in self.work.attempts for step in steps]
        block = spans.block(attempts, self.on_conflict)
        self._accept(await self._try(block, newest, WriteSet(), context, checks=False), newest, spans.write_set(going))
        self._takes += map(spans.action, going) if going else [f"calls in {spans.project} that cancel each other out"]

    async def _add(self, write: Write) -> None:
        step, write_set = write.step, write.write_set
        if write.run.state is State.RUNNING:
            return self._block(write, "its run has not ended")
        if write.run.state is State.RESOLVED and not self.work.redoes:
            return self._leave(write, f"{write.name} was closed by a person.")
        if not step.undo or is_sure_to_refuse(step.undo):
            why = refusal_of(step.undo) if step.undo else ""
            return self._leave(write, (not step.undo and write.leaves) or f"{write.name} has no undo. {why}".strip())
        if is_covered(step.undo):
            return self._add_covered(write)
        if later := first_met(write_set, self._staying):
            same_run = later.step.plan_id == step.plan_id
            return self._leave(write, None if same_run else f"{write.name} stays under a later write that stays.")
        if write_set.files & self.alone or first_met(write_set, self.blocked):
            return self.blocked.append(write)
        if isinstance(context := self.context_of(write), str):
            self.changed.append(context)
            return self.blocked.append(write)
        guessable = self.work.redoes or is_safe_if_unknown(step, context.runtime.catalog)
        if step.state is StepState.UNKNOWN and (is_checkpoints(step.undo) or not guessable):
            return self._leave(write, f"{write.name} may or may not have run.")
        if (why := self._changed_by_others(write)) and not self._overwrite(write, why):
            return None
        try:
            await self._take_back(write, context, overwrites=bool(why))
        except (Refusal, ExpressionError) as error:
            self._error = self._error or Refusal(getattr(error, "status", Status.FAILED), self.lead.mask(str(error)))
            self._block(write, self.lead.mask(str(error)))

    def _add_covered(self, write: Write) -> None:
        """It goes with the earlier writes of its run, if they all go."""
        earlier = covering(write.step, (each.step for each in self._runs[write.step.plan_id]))
        needs = frozenset(i for i, (_, each) in enumerate(self.taken) if any(each.step is step for step in earlier))
        if len(needs) < len(earlier):
            return self._leave(write, None)
        return self._take(Block([], {}, covers=[write.step], needs=needs), write, write.write_set)

    def _changed_by_others(self, write: Write) -> str | None:
        covered = self._covered[write.step.plan_id]
        for ended, plan_id, write_set in self._outside:
            if (ended is None or ended > (write.run.finished_at or 0)) and first_met(write_set, [write, *covered]):
                return f"a later run, {plan_id}, changed the same thing"
        following = next((each for found, each in reversed(self.taken) if write.write_set.meets(found)), None)
        this, then = write.edit, following and following.edit
        if this and then and this.path == then.path and this.after != then.before:
            return "someone else changed it between two calls"
        return None

    async def _take_back(self, write: Write, context: CallContext, *, overwrites: bool) -> None:
        step = write.step
        assert step.undo
        steps, scope = steps_and_scope(step.undo)
        sent, guarded = self._sent_before(step), looks_first(steps)
        unsure = self.work.redoes and step.state is StepState.UNKNOWN
        if unsure and not guarded:
            return self._leave(write, f"{write.name} may or may not have run.")
        touches = (step.subject or {}).get("touches", [])
        block = Block(steps, scope, touches, reverts=None if unsure else step, covers=[step] if unsure else ())
        try:
            tried = await self._try(block, write, write.write_set, context)
        except Unmet:
            if not (sent or unsure):
                raise
            # It is no longer as the run left it, so the attempt that stopped did take it back.
            return self._confirm(write) if sent else None
        by_rollback = step.undone_by in (None, step.plan_id) and step.state in _BEGUN and not stopped_cleanly(step)
        # A file that is as the run left it shows that the undo has not run.
        safe = is_idempotent(step, context.runtime.catalog) or (guarded and write.write_set.files)
        if (sent or by_rollback) and not safe:
            if sent and [each.state for each in sent] == [StepState.DONE] * len(step.undo_calls or ()):
                return self._confirm(write)
            if not self._overwrite(write, "its undo may already have run, so check that it has not"):
                return None
        self._unguarded |= not guarded
        # A listed read is a check that waits for an earlier undo.
        self._force_may_fail |= overwrites and guarded and any(call.risk is Risk.READ for call in tried.calls)
        # Only a guard tells that the thing is still as the write left it.
        if guarded and not overwrites and tried.calls and step.changes and step.state is StepState.DONE:
            tried.calls[-1].changes = tried.calls[-1].changes or list(map(inverse, reversed(step.changes)))
        self._rotated |= set(context.runtime.rotated_since(write.run)) & set(backends_of(step.undo))
        self._takes.append(write.name)
        self._leaves += [write.leaves] if write.leaves else []
        return self._accept(tried, write, write.write_set)

    async def _try(
        self, block: Block, write: Write, write_set: WriteSet, context: CallContext, *, checks: bool = True
    ) -> _Tried:
        """Lists a block's calls. Its checks run now, unless a later write must be taken back first."""
        dry_run = self._dry_runs.setdefault(context, DryRun(context, undoing=self.gate))
        await context.sender.check_can_act(backends_used(write.run, [write.step]))
        context.remember(write.step)
        await context.sender.recall_session()
        needs = frozenset(i for i, (later, _) in enumerate(self.taken) if write_set.meets(later))
        waits = bool(needs) or any(write_set.sees(later) for later, _ in self.taken)
        block = dataclasses.replace(block, context=context, run=write.run.id, needs=needs)
        dry_run.calls = []
        await dry_run.walk_undo(
            block, write.step, independent=write.step.plan_id in self._independent, waits=waits or not checks
        )
        return _Tried(block, dry_run.calls, dry_run.locks())

    def _accept(self, tried: _Tried, write: Write, write_set: WriteSet) -> None:
        self._take(tried.block, write, write_set)
        self._calls += tried.calls
        self._locks |= tried.locks
        for name, each in backends_used(write.run, [write.step]).items():
            if each not in self._backend_ids.values():
                # Every wrapped server is named `server`.
                self._backend_ids[f"{name} {len(self._backend_ids) + 1}" if name in self._backend_ids else name] = each

    def _confirm(self, write: Write) -> None:
        self._take(Block([], {}, covers=[write.step]), write, WriteSet())
        self._takes.append(f"{write.name} (an earlier attempt got this far)")

    def _sent_before(self, step: StepRecord) -> list[StepRecord]:
        """The writes of its undo that an attempt sent, or may have, before it stopped without knowing the outcome."""
        if step.state not in _BEGUN or stopped_cleanly(step):
            return []
        return [
            each
            for _, steps in self.work.attempts
            for each in steps
            if each.state in STANDING and [step.plan_id, step.number] in (each.reverts or {}).get("steps", ())
        ]

    def _take(self, block: Block, write: Write, write_set: WriteSet) -> None:
        self._blocks.append(block)
        self.taken.append((write_set, write))

    def _leave(self, write: Write, words: str | None) -> None:
        self._staying.append(write)
        self._leaves += [words] if words else []

    def _overwrite(self, write: Write, why: str) -> bool:
        """Notes a conflict that `--force` goes past. False if the write is left alone instead."""
        if self.on_conflict.only_skips:
            self._block(write, why)
            return False
        self._overwrites.append(f"{write.name}: {why}.")
        return True

    def _block(self, write: Write, why: str) -> None:
        self.blocked.append(write)
        self.changed.append(f"{write.name}: {why.rstrip('.')}.")
