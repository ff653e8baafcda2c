"""What an agent is told about a stored plan, and how to go on from there."""

from typing import Any

from cutonce.answers import Answer, Status, say
from cutonce.catalog.controls import DRY_RUN
from cutonce.engine.resolve import ResolvedCall
from cutonce.ledger.records import PlanRecord, State
from cutonce.masking import MASKED, Mask
from cutonce.policy.fields import Gate
from cutonce_adapters.wire import to_text


def offer(
    call: ResolvedCall, mask: Mask, status: Status, shown: list[Any], impact: Any, record: PlanRecord | None
) -> Answer:
    """`record` is None for a plan that nothing holds back, or that is empty."""
    token = record.id if record and record.gate > Gate.PREVIEW else None
    stale = status is Status.STALE
    return say(
        status,
        record.id if record else None,
        plan=shown,
        impact=impact,
        confirmToken=token,
        reason="Something changed since the plan was shown. Nothing ran." if stale else None,
        next=_advice(record, _action(call, mask, token, stale)) if shown or token else None,
    )


def rejection(record: PlanRecord) -> Answer:
    reason = record.reason or "A person rejected this plan."
    advice = "Do not retry this call. Ask the user."
    return say(Status.REJECTED, record.id, plan=record.shown, reason=reason, next=advice)


def stored_answer(record: PlanRecord) -> Answer:
    if record.answer is None:  # A person closed a run that no process could recover.
        return say(Status.NEEDS_ATTENTION, record.id, plan=record.shown, reason=record.reason)
    return Answer(
        Status(record.answer["status"]),
        record.answer["result"],
        record.answer["rpcError"],
        record.reason,
        record.id,
    )


def _action(call: ResolvedCall, mask: Mask, token: str | None, stale: bool) -> str:
    token_name = call.route.controls.token_name
    if call.rewritten:
        args = mask.arguments(call.args, call.redact)
        action = f"call `{call.route.name}` with {to_text(args | ({token_name: token} if token else {DRY_RUN: False}))}"
        return action if args == call.args else f"{action}, with the real values in place of {MASKED}"
    if token:
        return f"repeat the call with {'the new ' if stale else ''}{token_name}"
    return f"repeat the call with dryRun: false{f' and no {token_name}' if stale else ''}"


def _advice(record: PlanRecord | None, action: str) -> str:
    if record is None or record.gate is Gate.PREVIEW:
        return f"Nothing was written. To apply this plan, {action}."
    if record.gate is Gate.CONFIRM:
        return f"Nothing was written. Once you are sure of this plan, {action}."
    if record.state is State.APPROVED:
        return f"This plan is approved. To apply it, {action}."
    return f"Show this to the user. After they run `cutonce approve {record.id}`, {action}."
