"""Holds a call's plan until its gate is passed, and lets it be claimed once. Nothing here sends a write."""

import functools
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AsyncExitStack
from dataclasses import dataclass, field, replace
from enum import Enum

from sqlalchemy import Connection

from cutonce.calls.answers import Answer, Refusal, Status
from cutonce.engine.context import CallContext
from cutonce.engine.gating import standing
from cutonce.engine.gating.binding import Binding
from cutonce.engine.planning import planner
from cutonce.engine.planning.plan import Plan, Planner
from cutonce.engine.reporting.offers import Offer, lock_refusal, rejection, stored_answer
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.ledger.budgets import Overspent
from cutonce.ledger.grants import GrantGone
from cutonce.ledger.locks import Hold, LockLost, LockTimeout, give_to_run
from cutonce.ledger.plans import TooManyPending
from cutonce.ledger.records import OPEN, PlanRecord, State
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import backend_of
from cutonce.values.offload import offload
from cutonce_adapters.base import Json

_STATUS = {Gate.CONFIRM: Status.NEEDS_CONFIRMATION, Gate.APPROVE: Status.NEEDS_APPROVAL}
_STILL_APPROVED = "The plan stays approved, and runs by itself once it can, unless it expires or a person rejects it."


@dataclass(frozen=True, slots=True)
class Passed:
    """A plan that may run now. Racing calls can each get one, and `Gatekeeper.claim` lets one of them win."""

    plan: Plan
    record: PlanRecord | None = None
    """The stored plan that it was shown as, if it was."""
    approver: str | None = None
    """The person who stands in for the gate, if one does."""
    hold: Hold | None = None
    """The locks that the plan was made under. None for an allowed read, which needs no run."""
    release: AsyncExitStack = field(default_factory=AsyncExitStack)
    """Whoever is given this plan must close it, once the run has ended or will not start."""


class Race(Enum):
    LOST = "Another call changed the plan's state first, so this one must look again."


class _HasRun(Exception):
    """The call has run since its last preview."""


Held = Offer | Answer
"""A plan that must wait, or how the one that the call names has ended."""
Outcome = Held | Passed | Race


class Gatekeeper:
    def __init__(self, context: CallContext, call: ResolvedCall, plan: Planner | None = None) -> None:
        self._planner = plan or planner.make_plan
        self._context = context
        self._call = call
        self._runtime = context.runtime
        self._plans = context.runtime.ledger.plans
        self._clock = context.runtime.ledger.clock
        self._by_person = False
        self._approved = False
        """The stored plan that this call would use has been approved."""
        self._binding = Binding(context, call)
        self._key = self._binding.key_for(context.runtime.identities(call.route.backends))

    async def admit(self) -> Held | Passed:
        """Returns the plan if it may run now, and else what to tell the agent."""
        while True:
            self._runtime.check_current()
            token = self._call.consent.token
            outcome = await (self._with_token(token) if token else self._without_token())
            if outcome is not Race.LOST:
                return outcome

    async def admit_for(self, approver: str, fingerprint: str) -> Passed | Plan:
        """For a person who has been shown a plan and agreed to it. If that has changed since, gives the new one."""
        self._by_person = True
        outcome = await self._plan_under_locks((), (), lambda plan: plan.fingerprint == fingerprint)
        return replace(outcome, approver=approver) if isinstance(outcome, Passed) else outcome

    async def claim(self, passed: Passed) -> PlanRecord | None:
        """Starts the plan's run in the ledger, and gives it the locks. None if another call has come first."""
        self._runtime.check_open()
        plan, record, hold, now = passed.plan, passed.record, passed.hold, self._clock()
        assert hold
        session = self._context.caller.session or None
        run: Json = {"owner": hold.holder, "lease_until": now + self._context.policy.limits.lease}
        started = record or await offload(
            [self._call.args, plan.impact], self._binding.record, plan, State.RUNNING, **run
        )
        ledger, budgets = self._runtime.ledger, self._context.policy.budgets
        excused = [name for name, each in budgets.items() if started.state is State.APPROVED and each.then == "approve"]

        def start(connection: Connection) -> None:
            give_to_run(connection, hold, started.id)
            if passed.record is None:
                self._plans.supersede(connection, self._key)
            elif plan.is_rated:  # It may lose less than was shown, or a little more.
                self._plans.store_impact(connection, started.id, self._context.mask(plan.impact))
            ledger.grants.use(connection, started.id, plan.grants)
            ledger.budgets.spend(connection, started.id, plan.charges, excused)

        try:
            if record is None:
                record = started
                record.decided_by, record.decided_at = passed.approver, now if passed.approver else None
                if not await self._plans.add(record, also=start):
                    return None
            elif not await self._plans.move(record.id, State.RUNNING, also=start, session=session, **run):
                return None
            elif record.decided_at:
                self._runtime.metrics.approval_wait.observe(record.decided_at - record.created_at)
        except (LockLost, GrantGone, Overspent):
            return None
        self._runtime.metrics.granted_runs.inc(bool(plan.grants))
        record.owner, hold.claimed = hold.holder, True
        return record

    async def readmit(self, lost: Passed) -> Held | Passed:
        """For a call that could not claim its plan."""
        outcome = await self._outcome_if_used(lost.record) if lost.record else Race.LOST
        return await self.admit() if outcome is Race.LOST else outcome

    async def _without_token(self) -> Outcome:
        consent = self._call.consent
        applies = consent.dry_run is False
        # A call that is only ever allowed seldom has an earlier plan, so its reads do not depend on the ledger.
        gated = self._call.route.controls.gated
        active = await self._active_plan(joins_preview=applies) if gated else None
        if active and active.state not in OPEN:
            return self._ended(active)
        if active and active.gate is Gate.PREVIEW and applies:
            return await self._use(active)
        self._plan_as_of(active)
        plan = await self._make_plan()
        if self._is_allowed(plan) and plan.risk is Risk.READ:
            return Passed(plan)
        if self._is_allowed(plan):
            if active and active.state is State.APPROVED:  # Some proxy may be applying it already.
                return await self._use(active)
            if isinstance(outcome := await self._plan_under_locks(plan.locks, plan.written, self._is_allowed), Passed):
                return outcome
            plan = outcome
        if plan.is_empty:
            return self._binding.offer(Status.UNCHANGED, plan)
        if not gated and (active := await self._active_plan()) and active.state not in OPEN:
            return self._ended(active)
        return await self._offer(plan, active, None)

    def _is_allowed(self, plan: Plan) -> bool:
        consent = self._call.consent
        held_back = consent.forbids(self._call.args) if plan.risk is Risk.READ else consent.dry_run
        return plan.gate is Gate.ALLOW and not (held_back or plan.is_empty)

    def _plan_as_of(self, record: PlanRecord | None) -> None:
        self._approved = record is not None and record.state is State.APPROVED
        if record and record.planned_at:
            self._context.now = record.planned_at

    async def _with_token(self, token: str) -> Outcome:
        self._context.notes.may_have_run = True
        record = await self._plans.get(token[:100].strip())
        without = "" if self._call.by_id else f" without `{self._call.route.controls.token_name}`"
        again = f"Repeat the call{without} to get a new plan."
        if record is None or record.call_key != self._binding.key_for(record.backend_ids):
            # A tool that is only ever allowed seldom gives out a token, and ignores any other.
            if not (self._call.route.controls.gated or self._call.by_id):
                self._context.notes.may_have_run = False
                return await self._without_token()
            reason = f"This token is unknown, or was given for another call or other arguments. {again}"
            raise Refusal(Status.INVALID, reason)
        if not self._runtime.holds(record.backend_ids):
            changed = "the command, address, folder or environment of its backend has changed since the plan was made"
            used = f"Its plan is {record.state}, so ask the user before you repeat it." if record.answer else again
            raise Refusal(Status.INVALID, f"This token is not valid here, as {changed}. {used}")
        state = record.state_at(now := self._clock())
        self._context.notes.risk, self._context.notes.gate = record.risk, record.gate
        self._context.notes.standing = (record.terms or {}).get("standing")
        if state is State.EXPIRED or (state is State.REJECTED and record.expires_at <= now):
            raise Refusal(Status.INVALID, f"This token has expired. {again}")
        if state not in (*OPEN, State.STALE):
            return self._ended(await self._plans.wait(record, State.RUNNING))
        self._context.notes.may_have_run = False
        if state is State.STALE:
            return await self._successor(record)
        if self._call.consent.dry_run:
            return await self._without_token()
        if state is State.PENDING and record.gate is Gate.APPROVE:
            return await self._await_approval(record)
        return await self._use(record)

    async def _active_plan(self, *, joins_preview: bool = False) -> PlanRecord | None:
        """The call's open or rejected plan, once any run of the same call has ended.

        With `joins_preview`, a preview that another call is applying is returned when it has ended.
        """
        while active := await self._plans.live(self._key):
            if active.state is State.RUNNING:
                ended = await self._plans.wait(active, State.RUNNING)
                if joins_preview and active.gate is Gate.PREVIEW and self._answers_this(ended):
                    return ended
                self._runtime.check_current()
            elif active.expires_at <= self._clock():
                await self._plans.release(active)
            else:
                return active
        return None

    async def _await_approval(self, record: PlanRecord) -> Held | Race:
        deadline = time.monotonic() + self._context.policy.approvals.wait

        def over() -> bool:
            self._context.sender.report_progress("Waiting for a person to approve")
            return time.monotonic() >= deadline or self._clock() >= record.expires_at or self._runtime.closing.is_set()

        if (await self._plans.wait(record, State.PENDING, over)).state_at(self._clock()) is not State.PENDING:
            return Race.LOST
        return Offer(Status.NEEDS_APPROVAL, record)

    async def _use(self, record: PlanRecord) -> Outcome:
        """Plans again, and passes if nothing has changed."""
        self._plan_as_of(record)
        written = {backend_of(call["tool"]) for call in record.calls if call["risk"] != Risk.READ}
        try:
            plan = await self._plan_under_locks(
                record.locks or (), written, lambda plan: not standing.differences(self._context, plan, record)
            )
        except (Refusal, ExpressionError) as error:
            # Planning may have run into the writes of a call that is using the same plan.
            if (outcome := await self._outcome_if_used(record)) is not Race.LOST:
                return outcome
            if self._approved and (record.terms or {}).get("apply") and self._context.policy.approvals.apply:
                status = error.status if isinstance(error, Refusal) else Status.FAILED
                raise Refusal(status, f"{error} {_STILL_APPROVED}") from None
            raise
        if isinstance(plan, Passed):
            return replace(plan, record=record)
        if not await self._plans.move(record.id, State.STALE):
            return await self._outcome_if_used(record)
        outcome = await self._offer_instead(record, plan, None)
        return await self._successor(record) if outcome is Race.LOST else outcome

    async def _plan_under_locks(
        self, expected: Iterable[str], written: Collection[str], passes: Callable[[Plan], bool]
    ) -> Passed | Plan:
        """Makes the plan while no other run can change what it reads. The locks are kept only if it `passes`."""
        names, limits, missed = frozenset(expected), self._context.policy.limits, False
        while True:
            async with AsyncExitStack() as stack:
                try:
                    locking = self._runtime.ledger.locks.hold(
                        names, limits.lease, limits.lock_wait, self._while_locked_out, self._context.arrived
                    )
                    hold = await stack.enter_async_context(locking)
                except LockTimeout as timeout:
                    raise lock_refusal(timeout) from None
                self._runtime.check_current()
                self._context.notes.round_trips = 0  # An agent by itself would have made each read once.
                if not passes(plan := await self._make_plan(written)):
                    return plan
                if all(name in names or name.partition("/")[0] in names for name in plan.locks):
                    return Passed(plan, hold=hold, release=stack.pop_all())
            # Names that differ each time, such as fresh ids, would never be caught up with. Whole backends cover them.
            names, missed = names | {name.partition("/")[0] if missed else name for name in plan.locks}, True

    def _while_locked_out(self) -> None:
        self._runtime.check_open()
        self._context.sender.report_progress("Waiting for another run to end")

    async def _outcome_if_used(self, record: PlanRecord) -> Held | Race:
        self._context.notes.may_have_run = self._call.consent.token is not None
        latest = await self._plans.wait(await self._plans.get(record.id) or record, State.RUNNING)
        self._context.notes.may_have_run = False
        if latest.state is State.STALE:
            # Starting over would apply the successor's preview, which this call has not been shown.
            return await self._successor(latest)
        return self._ended(latest) if latest.answer and self._answers_this(latest) else Race.LOST

    def _answers_this(self, run: PlanRecord) -> bool:
        """Whether a run's answer is this call's too. With no token, another session asked for a write of its own."""
        retries = self._call.consent.token or run.session == self._context.caller.session
        return bool(retries) or run.state is not State.APPLIED

    async def _successor(self, stale: PlanRecord) -> Held:
        """Answers a use of a stale plan with the call's active plan."""
        while True:
            active = await self._active_plan()
            if active and active.state not in OPEN:
                return self._ended(active)
            self._plan_as_of(active)
            outcome = await self._offer_instead(stale, await self._make_plan(previews=True), active)
            if outcome is not Race.LOST:
                return outcome

    async def _offer_instead(self, stale: PlanRecord, plan: Plan, active: PlanRecord | None) -> Held | Race:
        if isinstance(outcome := await self._offer(plan, active, Status.STALE, stale.created_at), Offer):
            return outcome._replace(earlier=stale.changes, differs=standing.differences(self._context, plan, stale))
        return outcome

    async def _offer(
        self, plan: Plan, active: PlanRecord | None, status: Status | None, previewed_at: float = 0
    ) -> Held | Race:
        """Shows a plan, and stores it for the call that will apply it."""
        if plan.is_empty:
            return self._binding.offer(status or Status.PLANNED, plan)
        if active and (standing.differences(self._context, plan, active) or plan.gate is not active.gate):
            if not await self._plans.move(active.id, State.STALE):
                return Race.LOST
            active = None
        shown_as = status or _STATUS.get(plan.gate, Status.PLANNED)
        if active:
            return await offload([self._call.args, plan.impact], self._binding.offer, shown_as, plan, active)
        try:
            if stored := await self._store(plan, previewed_at):
                return Offer(shown_as, stored)
        except _HasRun:
            return self._binding.offer(shown_as, plan)._replace(has_run=True)
        return await self._offer_rival(plan, status)

    async def _offer_rival(self, plan: Plan, status: Status | None) -> Held | Race:
        """Another call stored its plan first. This one must not start over, or it could apply that preview unseen."""
        rival = await self._plans.live(self._key)
        if plan.gate <= Gate.PREVIEW and not (rival and rival.state in OPEN):
            return self._binding.offer(status or Status.PLANNED, plan)
        return await self._offer(plan, rival, status) if rival and rival.state_at(self._clock()) in OPEN else Race.LOST

    async def _store(self, plan: Plan, previewed_at: float) -> PlanRecord | None:
        """None if the call already has an active plan."""
        record = await offload(
            [self._call.args, plan.impact], self._binding.record, plan, State.PENDING, live_key=self._key
        )
        policy = self._context.policy
        if "apply" in policy.builtins or policy.approvals.apply:  # They are unmasked, so they are kept only for a use.
            record.request = self._call.request
        limit = policy.limits.pending_per_caller

        # Were such a preview stored, the next retry of the same message would apply it.
        retry_applies = self._call.consent.dry_run is False and plan.gate is Gate.PREVIEW and plan.risk > Risk.READ

        def follow(connection: Connection) -> None:
            if retry_applies and self._plans.ran_since(connection, self._key, previewed_at):
                raise _HasRun
            channels = policy.approvals.channels if plan.gate is Gate.APPROVE else ()
            self._runtime.ledger.deliveries.follow(connection, record.id, record.backend_ids, channels)

        try:
            if not await self._plans.add(record, limit, also=follow):
                return None
        except TooManyPending:
            advice = "Apply some, have them rejected, or let them expire."
            raise Refusal(
                Status.DENIED, f"You have {limit} pending plans (limits.pendingPerCaller). {advice}"
            ) from None
        if plan.gate is Gate.APPROVE:
            self._runtime.notify("pending", {"planId": record.id, "tool": record.tool, "caller": record.caller})
        return record

    async def _make_plan(self, locked: Collection[str] = (), *, previews: bool = False) -> Plan:
        """`locked` are the backends that it is expected to write to, if it holds their locks."""
        context = self._context
        context.sender.check_stop = functools.partial(standing.check_not_frozen, context, locked) if locked else None
        await context.sender.recall_session(afresh=bool(locked))  # The session may have gone on while this waited.
        context.notes.standing = None
        with self._runtime.traces.span("plan", self._call.route.name) as span:
            plan = await self._planner(context, self._call)
            span.update(risk=plan.risk, gate=plan.gate, calls=len(plan.calls))
        context.notes.risk, context.notes.gate = plan.risk, plan.gate
        if plan.gate is Gate.DENY:
            raise Refusal(Status.DENIED, f"The policy denies this call, which is {plan.risk}.")
        if plan.risk > Risk.READ:  # It is worked out once, and here that need not hold up other calls.
            await offload([self._call.args, plan.pin], getattr, plan, "fingerprint")
        if not self._by_person:
            key = self._binding.key_for(self._runtime.identities(plan.backends))
            previews = previews or bool(self._call.consent.dry_run)
            await standing.weigh(context, plan, key, previews=previews, approved=self._approved)
            context.notes.gate = plan.gate
        return plan

    def _ended(self, record: PlanRecord) -> Answer:
        if record.state is State.REJECTED:
            return rejection(record)
        return stored_answer(record, self._context.caller.session)
