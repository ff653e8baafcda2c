"""Holds a call's plan until its gate is passed, and lets it run once."""

import asyncio
import secrets
import time
from collections.abc import Callable
from typing import Any

from cutonce.answers import Answer, Refusal, Status, say, shortened
from cutonce.backends import identity
from cutonce.catalog.controls import Consent
from cutonce.digests import digest
from cutonce.engine.context import CallContext, Superseded, ledger_failure
from cutonce.engine.offers import Call, offer, rejection
from cutonce.engine.plan import Plan
from cutonce.engine.prepare import Preparer
from cutonce.engine.run import Run, stored_answer
from cutonce.ledger.journal import LeaseLost
from cutonce.ledger.plans import TooManyPending
from cutonce.ledger.records import OPEN, LedgerError, PlanRecord, State
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce_adapters.base import Json, Relay

_STATUS = {Gate.CONFIRM: Status.NEEDS_CONFIRMATION, Gate.APPROVE: Status.NEEDS_APPROVAL}


class Gatekeeper:
    """Each step that another racer may win returns None on losing, and the call starts over."""

    def __init__(self, context: CallContext, call: Call) -> None:
        self._context = context
        self._call = call
        self._ledger = context.runtime.ledger
        self._plans = self._ledger.plans
        self._backend_ids = {name: context.runtime.handles[name].identity for name in call.route.backends}
        tool = call.tool and call.tool.id
        self._key = digest([identity.digests(self._backend_ids), context.caller.id, call.route.name, tool, call.args])

    async def admit(self, consent: Consent) -> Answer:
        answer = None
        while answer is None:
            self._check_current()
            answer = await (self._with_token(consent.token, consent) if consent.token else self._without_token(consent))
        return answer

    async def apply_for(self, person: str, shown: Plan) -> Answer:
        """Applies a plan that a person has just been shown, if it is still the same."""
        plan = await self._plan()
        if plan.fingerprint != shown.fingerprint:
            return self._present(Status.STALE, plan, None)
        return await self._start(plan, decided_by=person, decided_at=self._ledger.clock())

    async def _without_token(self, consent: Consent) -> Answer | None:
        # A call that is only ever allowed has no earlier plan, so its reads do not depend on the ledger.
        live = await self._plans.live(self._key) if self._call.route.controls.gated else None
        if live and live.state is State.RUNNING:
            finished = await self._wait(live, State.RUNNING)
            return stored_answer(finished) if consent.dry_run is False and live.gate is Gate.PREVIEW else None
        if live and live.expires_at <= self._ledger.clock():
            await self._plans.release(live)
            return None
        if live and live.state is State.REJECTED:
            return rejection(live)
        if live and live.gate is Gate.PREVIEW and consent.dry_run is False:
            return await self._use(live)
        plan = await self._plan()
        if not plan.calls and not plan.reads_only:
            return self._present(Status.UNCHANGED, plan, None)
        if plan.gate is Gate.ALLOW and plan.risk is Risk.READ and not consent.forbids(self._call.args):
            return await self._read(plan)
        if plan.gate is Gate.ALLOW and not consent.dry_run:
            return await self._start(plan)
        return await self._offer(plan, live, None)

    async def _with_token(self, token: str, consent: Consent) -> Answer | None:
        record = await self._plans.get(token[:100].strip())
        again = f"Repeat the call without `{self._call.route.controls.token_name}` to get a new plan."
        if record is None or record.call_key != self._key:
            raise Refusal(
                Status.INVALID,
                f"This token is unknown, or was given for another call or other arguments. {again}",
            )
        now = self._ledger.clock()
        state = record.state_at(now)
        self._context.risk, self._context.gate = record.risk, record.gate
        if state is State.EXPIRED or (state is State.REJECTED and record.expires_at <= now):
            raise Refusal(Status.INVALID, f"This token has expired. {again}")
        if state is State.REJECTED:
            return rejection(record)
        if state is State.STALE:
            return await self._successor()
        if state not in OPEN:
            return stored_answer(await self._wait(record, State.RUNNING))
        if consent.dry_run:
            return await self._without_token(consent)
        if state is State.PENDING and record.gate is Gate.APPROVE:
            return await self._await_approval(record)
        return await self._use(record)

    async def _await_approval(self, record: PlanRecord) -> Answer | None:
        closing, clock = self._context.runtime.closing, self._ledger.clock
        deadline = time.monotonic() + self._context.policy.approvals.wait

        def over() -> bool:
            return time.monotonic() >= deadline or clock() >= record.expires_at or closing.is_set()

        if (await self._wait(record, State.PENDING, over)).state_at(clock()) is not State.PENDING:
            return None
        return offer(self._call, self._context.mask, Status.NEEDS_APPROVAL, record.shown, record.impact, record)

    async def _use(self, record: PlanRecord) -> Answer | None:
        """Plans again, and applies if nothing has changed."""
        try:
            plan = await self._plan()
        except (Refusal, ExpressionError):
            # It may be a racer's writes that we have run into.
            if answer := await self._outcome_if_used(record):
                return answer
            raise
        if plan.fingerprint != record.fingerprint or plan.gate > record.gate:
            if await self._plans.move(record.id, State.STALE):
                return await self._offer(plan, None, Status.STALE) or await self._successor()
        elif answer := await self._context.runtime.runs.shield(self._claim(plan, record)):
            return answer
        return await self._outcome_if_used(record)

    async def _outcome_if_used(self, record: PlanRecord) -> Answer | None:
        latest = await self._wait(record, State.RUNNING, fresh=True)
        if latest.state is State.STALE:
            # Starting over would use up the successor's preview, which this call has not been shown.
            return await self._successor()
        return stored_answer(latest) if latest.answer else None

    async def _successor(self) -> Answer:
        """Answers a use of a stale plan with the plan that now speaks for its call."""
        while True:
            live = await self._plans.live(self._key)
            if live and live.state is State.RUNNING:
                await self._wait(live, State.RUNNING)
            elif live and live.expires_at <= self._ledger.clock():
                await self._plans.release(live)
            elif live and live.state is State.REJECTED:
                return rejection(live)
            elif answer := await self._offer(await self._plan(), live, Status.STALE):
                return answer

    async def _offer(self, plan: Plan, live: PlanRecord | None, status: Status | None) -> Answer | None:
        """Shows a plan, and keeps it for the call that will apply it."""
        if plan.gate is Gate.ALLOW or not (plan.calls or plan.reads_only):
            return self._present(status or Status.PLANNED, plan, None)
        if live and (live.fingerprint, live.gate) != (plan.fingerprint, plan.gate):
            if not await self._plans.move(live.id, State.STALE):
                return None
            live = None
        if live is None:
            live = self._record(plan, State.PENDING, live_key=self._key)
            limit = self._context.policy.limits.pending_per_caller
            try:
                if not await self._plans.add(live, limit):
                    return await self._raced(plan, status)
            except TooManyPending:
                advice = "Apply some, have them rejected, or let them expire."
                raise Refusal(
                    Status.DENIED, f"You have {limit} pending plans (limits.pendingPerCaller). {advice}"
                ) from None
            if plan.gate is Gate.APPROVE:
                self._context.runtime.notify("pending", {"planId": live.id, "tool": live.tool, "caller": live.caller})
        return self._present(status or _STATUS.get(plan.gate, Status.PLANNED), plan, live)

    async def _raced(self, plan: Plan, status: Status | None) -> Answer | None:
        """Another call stored its plan first. This one must not start over, or it could use that preview up."""
        live = await self._plans.live(self._key)
        if plan.gate is Gate.PREVIEW and not (live and live.state in OPEN):
            return self._present(status or Status.PLANNED, plan, None)
        return await self._offer(plan, live, status) if live and live.state_at(self._ledger.clock()) in OPEN else None

    async def _plan(self) -> Plan:
        plan = await self._call.make_plan()
        self._context.risk, self._context.gate = plan.risk, plan.gate
        if plan.gate is Gate.DENY:
            raise Refusal(Status.DENIED, f"The policy denies this call, which is {plan.risk}.")
        return plan

    async def _read(self, plan: Plan) -> Answer:
        """Runs a plan that writes nothing and is allowed. It needs no journal."""
        if self._call.tool:
            result = await self._context.read(self._call.tool, self._call.args, Relay.ALL)
            ends = [{"result": result}]
        else:
            ends = [dict(block.scope) for block in plan.blocks]
            for block, scope in zip(plan.blocks, ends, strict=True):
                await Preparer(self._context).perform(block.steps, scope)
        value = plan.conclude(ends)
        self._count_savings(plan)
        limit = self._context.policy.limits.result_bytes
        if isinstance(value, Answer):
            return value.within(limit)
        return say(Status.APPLIED, plan=plan.shown(self._context.mask), result=shortened(value, limit))

    async def _start(self, plan: Plan, **fields: Any) -> Answer:
        """Runs a plan that has no earlier record."""

        async def start() -> Answer:
            record = self._record(plan, State.RUNNING, undoes=plan.undoes, **self._lease(), **fields)
            if not await self._plans.add(record):
                raise Refusal(Status.INVALID, "This run has already been undone.")
            return await self._run(plan, record)

        answer = await self._context.runtime.runs.shield(start())
        if plan.plain and answer.reason is None and plan.gate is Gate.ALLOW:
            answer.status = Status.PASSED
        return answer

    async def _claim(self, plan: Plan, record: PlanRecord) -> Answer | None:
        lease = self._lease()
        if not await self._plans.move(record.id, State.RUNNING, undoes=plan.undoes, **lease):
            return None
        record.owner = lease["owner"]
        if record.decided_at:
            self._context.runtime.metrics.approval_wait.observe(record.decided_at - record.created_at)
        return await self._run(plan, record)

    async def _run(self, plan: Plan, record: PlanRecord) -> Answer:
        journal = self._ledger.journal(record.id, str(record.owner), self._context.policy.limits.lease)
        try:
            answer = await Run(self._context, plan, record, journal).apply()
        except LeaseLost:
            return await self._taken_over(record)
        if answer.status is Status.APPLIED:
            self._count_savings(plan)
        return answer

    async def _taken_over(self, record: PlanRecord) -> Answer:
        try:
            return stored_answer(await self._wait(record, State.RUNNING, fresh=True))
        except LedgerError as error:
            # Writes may have been sent, so this must not reach the agent as `failed`.
            reason = f"Another process took this run over, and its outcome cannot be read. {ledger_failure(error)}"
            return say(Status.NEEDS_ATTENTION, record.id, planId=record.id, plan=record.shown, reason=reason)

    def _count_savings(self, plan: Plan) -> None:
        own_calls = 1 if plan.gate is Gate.ALLOW else 2
        if not plan.plain:
            self._context.runtime.metrics.round_trips_saved.inc(max(self._context.backend_calls - own_calls, 0))

    async def _wait(
        self, record: PlanRecord, state: State, over: Callable[[], bool] = lambda: False, *, fresh: bool = False
    ) -> PlanRecord:
        """The plan once it has left `state`, or the wait is `over`. Any process may be the one to move it."""
        pause = 0.01
        record = (await self._plans.get(record.id) or record) if fresh else record
        while record.state is state and not over():
            await asyncio.sleep(pause := min(2 * pause, 0.25))
            record = await self._plans.get(record.id) or record
        return record

    def _check_current(self) -> None:
        """A call that has yet to write must not go on under a policy that has been replaced."""
        if self._context.runtime.superseded.is_set():
            raise Superseded

    def _lease(self) -> Json:
        self._check_current()
        if self._context.runtime.closing.is_set():
            raise Refusal(Status.FAILED, "The proxy is shutting down. Nothing was written; repeat the call shortly.")
        return {
            "owner": secrets.token_hex(8),
            "lease_until": self._ledger.clock() + self._context.policy.limits.lease,
        }

    def _record(self, plan: Plan, state: State, **fields: Any) -> PlanRecord:
        context, now = self._context, self._ledger.clock()
        return PlanRecord(
            state=state,
            caller=context.caller.id,
            roles=list(context.caller.roles),
            tool=self._call.route.name,
            args=self._call.masked(context.mask),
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
