"""Holds a call's plan until its gate is passed, and lets it be claimed once. Nothing here sends a write."""

import secrets
import time
from dataclasses import dataclass
from enum import Enum
from typing import Any

from cutonce.answers import Answer, Refusal, Status
from cutonce.backends import identity
from cutonce.digests import digest
from cutonce.engine import planner
from cutonce.engine.context import CallContext
from cutonce.engine.offers import offer, rejection, stored_answer
from cutonce.engine.plan import Plan
from cutonce.engine.resolve import ResolvedCall
from cutonce.ledger.plans import TooManyPending
from cutonce.ledger.records import OPEN, PlanRecord, State
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk

_STATUS = {Gate.CONFIRM: Status.NEEDS_CONFIRMATION, Gate.APPROVE: Status.NEEDS_APPROVAL}


@dataclass(frozen=True, slots=True)
class Passed:
    """A plan that may run now. Racing calls can each get one, and `Gatekeeper.claim` lets one of them win."""

    plan: Plan
    record: PlanRecord | None = None
    """The stored plan that it was shown as, if it was."""
    approver: str | None = None
    """The person who stands in for the gate, if one does."""

    @property
    def needs_no_record(self) -> bool:
        return self.record is None and self.approver is None and self.plan.risk is Risk.READ


class Race(Enum):
    LOST = "Another call changed the plan's state first, so this one must look again."


Outcome = Answer | Passed | Race


class Gatekeeper:
    def __init__(self, context: CallContext, call: ResolvedCall) -> None:
        self._context = context
        self._call = call
        self._runtime = context.runtime
        self._plans = context.runtime.ledger.plans
        self._clock = context.runtime.ledger.clock
        self._backend_ids = {name: context.runtime.handles[name].identity for name in call.route.backends}
        tool = call.tool and call.tool.id
        self._key = digest([identity.digests(self._backend_ids), context.caller.id, call.route.name, tool, call.args])

    async def admit(self) -> Answer | Passed:
        """Returns the plan if it may run now, and else what to tell the agent."""
        while True:
            self._runtime.check_current()
            token = self._call.consent.token
            outcome = await (self._with_token(token) if token else self._without_token())
            if outcome is not Race.LOST:
                return outcome

    async def admit_for(self, approver: str, fingerprint: str) -> Passed | None:
        """For a person who has been shown a plan and agreed to it. None if the plan has changed since."""
        plan = await self._make_plan()
        return Passed(plan, approver=approver) if plan.fingerprint == fingerprint else None

    async def claim(self, passed: Passed) -> PlanRecord | None:
        """Starts the plan's run in the ledger. None if another call has."""
        self._runtime.check_current()
        if self._runtime.closing.is_set():
            raise Refusal(Status.FAILED, "The proxy is shutting down. Nothing was written; repeat the call shortly.")
        plan, record, now = passed.plan, passed.record, self._clock()
        owner, until = secrets.token_hex(8), now + self._context.policy.limits.lease
        if record is None:
            record = self._record(plan, State.RUNNING, undoes=plan.undoes, owner=owner, lease_until=until)
            record.decided_by, record.decided_at = passed.approver, now if passed.approver else None
            if not await self._plans.add(record):
                raise Refusal(Status.INVALID, "This run has already been undone.")
            return record
        if not await self._plans.move(record.id, State.RUNNING, undoes=plan.undoes, owner=owner, lease_until=until):
            return None
        record.owner = owner
        if record.decided_at:
            self._runtime.metrics.approval_wait.observe(record.decided_at - record.created_at)
        return record

    async def readmit(self, lost: Passed) -> Answer | Passed:
        """For a call that could not claim its plan."""
        assert lost.record
        outcome = await self._outcome_if_used(lost.record)
        return await self.admit() if outcome is Race.LOST else outcome

    async def _without_token(self) -> Outcome:
        consent = self._call.consent
        applies = consent.dry_run is False
        # A call that is only ever allowed has no earlier plan, so its reads do not depend on the ledger.
        active = await self._active_plan(joins_preview=applies) if self._call.route.controls.gated else None
        if active and active.state not in OPEN:
            return _ended(active)
        if active and active.gate is Gate.PREVIEW and applies:
            return await self._use(active)
        plan = await self._make_plan()
        if not plan.calls and not plan.reads_only:
            return self._present(Status.UNCHANGED, plan, None)
        held_back = consent.forbids(self._call.args) if plan.risk is Risk.READ else consent.dry_run
        if plan.gate is Gate.ALLOW and not held_back:
            return Passed(plan)
        return await self._offer(plan, active, None)

    async def _with_token(self, token: str) -> Outcome:
        record = await self._plans.get(token[:100].strip())
        again = f"Repeat the call without `{self._call.route.controls.token_name}` to get a new plan."
        if record is None or record.call_key != self._key:
            reason = f"This token is unknown, or was given for another call or other arguments. {again}"
            raise Refusal(Status.INVALID, reason)
        state = record.state_at(now := self._clock())
        self._context.risk, self._context.gate = record.risk, record.gate
        if state is State.EXPIRED or (state is State.REJECTED and record.expires_at <= now):
            raise Refusal(Status.INVALID, f"This token has expired. {again}")
        if state is State.STALE:
            return await self._successor()
        if state not in OPEN:
            return _ended(await self._plans.wait(record, State.RUNNING))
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
                if joins_preview and active.gate is Gate.PREVIEW:
                    return ended
                self._runtime.check_current()
            elif active.expires_at <= self._clock():
                await self._plans.release(active)
            else:
                return active
        return None

    async def _await_approval(self, record: PlanRecord) -> Answer | Race:
        deadline = time.monotonic() + self._context.policy.approvals.wait

        def over() -> bool:
            return time.monotonic() >= deadline or self._clock() >= record.expires_at or self._runtime.closing.is_set()

        if (await self._plans.wait(record, State.PENDING, over)).state_at(self._clock()) is not State.PENDING:
            return Race.LOST
        return offer(self._call, self._context.mask, Status.NEEDS_APPROVAL, record.shown, record.impact, record)

    async def _use(self, record: PlanRecord) -> Outcome:
        """Plans again, and passes if nothing has changed."""
        try:
            plan = await self._make_plan()
        except (Refusal, ExpressionError):
            # Planning may have run into the writes of a call that is using the same plan.
            if (outcome := await self._outcome_if_used(record)) is Race.LOST:
                raise
            return outcome
        if plan.fingerprint == record.fingerprint and plan.gate <= record.gate:
            return Passed(plan, record)
        if not await self._plans.move(record.id, State.STALE):
            return await self._outcome_if_used(record)
        outcome = await self._offer(plan, None, Status.STALE)
        return await self._successor() if outcome is Race.LOST else outcome

    async def _outcome_if_used(self, record: PlanRecord) -> Answer | Race:
        latest = await self._plans.wait(await self._plans.get(record.id) or record, State.RUNNING)
        if latest.state is State.STALE:
            # Starting over would apply the successor's preview, which this call has not been shown.
            return await self._successor()
        return stored_answer(latest) if latest.answer else Race.LOST

    async def _successor(self) -> Answer:
        """Answers a use of a stale plan with the call's active plan."""
        while True:
            active = await self._active_plan()
            if active and active.state not in OPEN:
                return _ended(active)
            if (outcome := await self._offer(await self._make_plan(), active, Status.STALE)) is not Race.LOST:
                return outcome

    async def _offer(self, plan: Plan, active: PlanRecord | None, status: Status | None) -> Answer | Race:
        """Shows a plan, and stores it for the call that will apply it."""
        if plan.gate is Gate.ALLOW or not (plan.calls or plan.reads_only):
            return self._present(status or Status.PLANNED, plan, None)
        if active and (active.fingerprint, active.gate) != (plan.fingerprint, plan.gate):
            if not await self._plans.move(active.id, State.STALE):
                return Race.LOST
            active = None
        if active is None and (active := await self._store(plan)) is None:
            return await self._offer_rival(plan, status)
        return self._present(status or _STATUS.get(plan.gate, Status.PLANNED), plan, active)

    async def _offer_rival(self, plan: Plan, status: Status | None) -> Answer | Race:
        """Another call stored its plan first. This one must not start over, or it could apply that preview unseen."""
        rival = await self._plans.live(self._key)
        if plan.gate is Gate.PREVIEW and not (rival and rival.state in OPEN):
            return self._present(status or Status.PLANNED, plan, None)
        return await self._offer(plan, rival, status) if rival and rival.state_at(self._clock()) in OPEN else Race.LOST

    async def _store(self, plan: Plan) -> PlanRecord | None:
        """None if the call already has an active plan."""
        record = self._record(plan, State.PENDING, live_key=self._key)
        limit = self._context.policy.limits.pending_per_caller
        try:
            if not await self._plans.add(record, limit):
                return None
        except TooManyPending:
            advice = "Apply some, have them rejected, or let them expire."
            raise Refusal(
                Status.DENIED, f"You have {limit} pending plans (limits.pendingPerCaller). {advice}"
            ) from None
        if plan.gate is Gate.APPROVE:
            self._runtime.notify("pending", {"planId": record.id, "tool": record.tool, "caller": record.caller})
        return record

    async def _make_plan(self) -> Plan:
        plan = await planner.make_plan(self._context, self._call)
        self._context.risk, self._context.gate = plan.risk, plan.gate
        if plan.gate is Gate.DENY:
            raise Refusal(Status.DENIED, f"The policy denies this call, which is {plan.risk}.")
        return plan

    def _record(self, plan: Plan, state: State, **fields: Any) -> PlanRecord:
        context, call, now = self._context, self._call, self._clock()
        return PlanRecord(
            state=state,
            caller=context.caller.id,
            roles=list(context.caller.roles),
            tool=call.route.name,
            args=context.mask.arguments(call.args, call.redact),
            call_key=self._key,
            backend_ids=self._backend_ids,
            risk=plan.risk,
            gate=plan.gate,
            fingerprint=plan.fingerprint,
            shown=plan.shown(context.mask),
            calls=plan.listed(context.mask),
            impact=context.mask(plan.impact),
            created_at=now,
            expires_at=now + context.policy.approvals.ttl,
            **fields,
        )

    def _present(self, status: Status, plan: Plan, record: PlanRecord | None) -> Answer:
        mask = self._context.mask
        return offer(self._call, mask, status, plan.shown(mask), mask(plan.impact), record)


def _ended(record: PlanRecord) -> Answer:
    return rejection(record) if record.state is State.REJECTED else stored_answer(record)
