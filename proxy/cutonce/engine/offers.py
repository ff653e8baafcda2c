"""What an agent is told about a plan that has not run, and how to go on from there."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from cutonce.answers import Answer, Status, say
from cutonce.catalog.controls import DRY_RUN
from cutonce.catalog.routes import Route
from cutonce.catalog.tools import Tool
from cutonce.engine.plan import Plan
from cutonce.ledger.records import PlanRecord, State
from cutonce.masking import MASKED, Mask
from cutonce.policy.fields import Gate
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text


@dataclass(frozen=True)
class Call:
    """A call as gates see it."""

    route: Route
    args: Json
    make_plan: Callable[[], Awaitable[Plan]]
    tool: Tool | None = None
    """For a plain or merged tool, the backend's tool that `args` are for."""
    rewritten: bool = False
    """The agent asked for something narrower, so it must see the plan and make this call itself."""

    def masked(self, mask: Mask) -> Any:
        return mask(mask.arguments(self.args, self.tool.spec.redact if self.tool else self.route.redact))


def offer(call: Call, mask: Mask, status: Status, shown: list[Any], impact: Any, record: PlanRecord | None) -> Answer:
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


def _action(call: Call, mask: Mask, token: str | None, stale: bool) -> str:
    token_name = call.route.controls.token_name
    if call.rewritten:
        args = call.masked(mask)
        action = f"call `{call.route.name}` with {to_text(args | ({token_name: token} if token else {DRY_RUN: False}))}"
        return action if args == call.args else f"{action}, with the real values in place of {MASKED}"
    if token:
        return f"repeat the call with {'the new ' * stale}{token_name}"
    return f"repeat the call with dryRun: false{f' and no {token_name}' * stale}"


def _advice(record: PlanRecord | None, action: str) -> str:
    if record is None or record.gate is Gate.PREVIEW:
        return f"Nothing was written. To apply this plan, {action}."
    if record.gate is Gate.CONFIRM:
        return f"Nothing was written. Once you are sure of this plan, {action}."
    if record.state is State.APPROVED:
        return f"This plan is approved. To apply it, {action}."
    return f"Show this to the user. After they run `cutonce approve {record.id}`, {action}."
