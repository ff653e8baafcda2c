"""What an agent is told about a stored plan, and how to go on from there."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from cutonce.calls.answers import Answer, Refusal, Status, say, with_note
from cutonce.calls.changes import Change, counts, difference
from cutonce.catalog.controls import DRY_RUN
from cutonce.engine.context import CallContext
from cutonce.engine.planning.plan import Plan
from cutonce.engine.reporting.brief import fitted
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.ledger.locks import LockTimeout
from cutonce.ledger.records import PlanRecord, State, StepRecord
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Policy
from cutonce.values.masking import MASKED, Mask
from cutonce.values.text import span
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_NOT_DONE = "Not done yet: this is only a plan"
_RAN_ELSEWHERE = "This call wrote nothing. Another session ran the same plan, once, and this is that run's result."


class Offer(NamedTuple):
    """A plan that the gate holds back. It is not `stored` if it is empty, or if the same call is being applied."""

    status: Status
    record: PlanRecord
    stored: bool = True
    earlier: list[Change] | None = None
    """The changes of the stale plan that it replaces."""
    differs: Sequence[str] = ()
    """The parts in which it differs from that plan."""
    has_run: bool = False
    """The call has run since its last preview, so `dryRun: false` will not apply this."""


def answer_to(context: CallContext, call: ResolvedCall, offer: Offer) -> Answer:
    status, record, stored = offer.status, offer.record, offer.stored
    plan_id, stale = record.id if stored else None, status is Status.STALE
    token = plan_id if record.gate > Gate.PREVIEW else None
    if record.request is not None and (apply := context.runtime.catalog.listed_builtin("apply")):
        action = f"call `{apply}` with its planId"
    else:
        action = _action(call, context.mask, token, stale)
    lacks_undo = any(each["risk"] != Risk.READ and not each["undoable"] for each in record.calls)
    reason = _why_stale(offer) if stale else None
    advice = _advice(context.policy, record if stored else None, action) if record.shown or token else None
    if offer.has_run:
        reason = "The same call was already sent, from this session or another. This one wrote nothing."
        advice = "Only if it should happen once more, repeat the call without dryRun to get a new plan."
    return say(
        status,
        plan_id,
        notice=None if status is Status.UNCHANGED else f"{_NOT_DONE}{f'; {record.notice}' if record.notice else '.'}",
        planId=plan_id,
        **shown(record, with_impact=True),
        result=context.shortened(context.notes.result),
        atomic=False if call.builtin == "script" and lacks_undo else None,
        confirmToken=token,
        reason=reason,
        next=advice,
    )


def _why_stale(offer: Offer) -> str:
    if not offer.differs:
        return "The plan that was shown has been replaced by a later plan or run of the same call. Nothing ran."
    detail = f"{found} " if (found := difference(offer.earlier, offer.record.changes)) else ""
    return f"The plan differs from the one that was shown in its {' and '.join(offer.differs)}. {detail}Nothing ran."


def whole(record: PlanRecord, steps: Sequence[StepRecord] = ()) -> Json:
    """All that the agent may see of its plan. With its run's `steps`, the changes are those that it made."""
    changes = record.changes_of(steps)
    counted = counts(changes, record.impact)
    fields = {"plan": record.shown, "changes": changes, "changeCounts": counted, "impact": record.impact}
    return {name: value for name, value in fields.items() if value is not None}


def shown(record: PlanRecord, *, with_impact: bool = False, applied: Sequence[StepRecord] = ()) -> Json:
    """The fields that show a plan in an answer. If some of its calls are left out, `calls` counts them all by tool."""
    names = ("plan", "changes", "changeCounts") if applied else ("plan",)
    fields = fitted({name: each for name, each in whole(record, applied).items() if with_impact or name in names})
    if len(fields["plan"]) < len(record.shown):
        fields |= fitted({"calls": dict(Counter(call["tool"] for call in record.calls))})
    return fields


def notice(plan: Plan, now: float) -> str | None:
    """What the agent and the approver should know before they agree to a plan."""
    clauses = [plan.warning] if plan.warning else []
    if earlier := plan.repeats:
        ago = f"{span(now - earlier.finished_at)} ago (plan {earlier.id})"
        if earlier.state is not State.APPLIED:
            clauses.insert(0, f"the same call was made {ago} and may have taken effect, so this could do it twice")
        else:
            clauses.insert(0, f"the same call already ran {ago}, so this would do it again")
    return f"{'; '.join(clauses)}." if clauses else None


def attention_advice(policy: Policy, record: PlanRecord) -> str:
    link = console_link(policy, record.id)
    if record.rewind:
        if not (run := record.args.get("planId")):
            return "Only a part was taken back. Run the same command again to finish."
        where = console_link(policy, run) or f"`cutonce undo {run}`"
        return f"The run is only partly undone. Tell the user: they can finish the undo with {where}."
    close = f"resolve the run at {link}" if link else f"run `cutonce resolve {record.id}`"
    return f"Do not retry. Tell the user: they must check these steps, then {close}."


def lock_refusal(timeout: LockTimeout) -> Refusal:
    if run := timeout.abandoned_run:
        advice = f"Tell the user: they must check it with `cutonce show {run}`, and then resolve it."
        return Refusal(Status.FAILED, f"A run whose process has stopped holds the lock. Nothing was written. {advice}")
    reason = "Another run still holds the lock (limits.lockWait). Nothing was written; repeat the same call shortly."
    return Refusal(Status.FAILED, reason)


def console_link(policy: Policy, plan_id: str) -> str | None:
    return f"{policy.server.url.rstrip('/')}/console/plans/{plan_id}" if policy.server.url else None


def rejection(record: PlanRecord) -> Answer:
    reason = record.reason or "A person rejected this plan."
    advice = "Do not retry this call. Ask the user."
    return say(Status.REJECTED, record.id, planId=record.id, **shown(record), reason=reason, next=advice)


def stored_answer(record: PlanRecord, session: str = "") -> Answer:
    """Sessions that make the same call share its plan, so a `session` that did not run it is told so."""
    if record.answer is None:  # A person closed a run that no process could recover.
        return say(Status.NEEDS_ATTENTION, record.id, planId=record.id, **shown(record), reason=record.reason)
    result = record.answer["result"]
    if record.state is State.APPLIED and session and record.session not in (None, session):
        result = with_note(result, "notice", _RAN_ELSEWHERE)
    return Answer(Status(record.answer["status"]), result, record.answer["rpcError"], record.reason, record.id)


def _action(call: ResolvedCall, mask: Mask, token: str | None, stale: bool) -> str:
    token_name = call.route.controls.token_name
    if call.rewritten:
        args = mask.arguments(call.args, call.redact)
        action = f"call `{call.route.name}` with {to_text(args | ({token_name: token} if token else {DRY_RUN: False}))}"
        return action if args == call.args else f"{action}, with the real values in place of {MASKED}"
    if token:
        return f"repeat the call with {'the new ' if stale else ''}{token_name}"
    return f"repeat the call with dryRun: false{f' and no {token_name}' if stale else ''}"


def _advice(policy: Policy, record: PlanRecord | None, action: str) -> str:
    if record is None or record.gate <= Gate.PREVIEW:
        # Without the first sentence, a small model reports most previews as done.
        return f"Do not say that it is done. To apply this plan, {action}."
    if record.gate is Gate.CONFIRM:
        return f"Once you are sure of this plan, {action}."
    if record.state is State.APPROVED:
        return f"This plan is approved. To apply it, {action}."
    link = console_link(policy, record.id)
    approve = f"approve it at {link}" if link else f"run `cutonce approve {record.id}`"
    if (record.terms or {}).get("apply"):
        return f"Show this to the user. It runs as soon as they {approve}. For its result, {action}."
    return f"Show this to the user. After they {approve}, {action}."
