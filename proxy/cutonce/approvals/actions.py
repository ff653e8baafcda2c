"""What a person can do with a plan. The commands, the console and the API all come through here."""

from cutonce.approvals.display import status
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import OPEN, PlanRecord, State
from cutonce.policy.fields import Gate

_TAKING_OVER = 60.0


class OwnPlan(NotPossible):
    pass


def check_approvable(ledger: Ledger, record: PlanRecord) -> None:
    if record.state_at(ledger.clock()) is not State.PENDING:
        raise _not_now(ledger, record, "Only a pending plan can be approved")
    if record.gate is not Gate.APPROVE:
        raise NotPossible(f"This plan needs no approval: its gate is `{record.gate}`.")


async def approve(ledger: Ledger, record: PlanRecord, who: str) -> None:
    """Records the approval and runs nothing. The plan runs when the agent next calls with its token."""
    check_approvable(ledger, record)
    if who == record.caller:
        raise OwnPlan(f"Nobody approves their own plan, and `{who}` made this one. Ask another approver.")
    if not await ledger.plans.decide(record, State.APPROVED, who):
        raise _not_now(ledger, await ledger.plans.find(record.id), "Only a pending plan can be approved")


async def reject(ledger: Ledger, record: PlanRecord, who: str, reason: str | None) -> None:
    if record.state not in OPEN or not await ledger.plans.decide(record, State.REJECTED, who, reason or None):
        raise _not_now(ledger, await ledger.plans.find(record.id), "Only a plan that has yet to run can be rejected")


async def resolve(ledger: Ledger, record: PlanRecord, who: str, note: str | None) -> None:
    """Closes a run that needs attention, or an abandoned one whose backends no process serves any more."""
    if record.state is State.RUNNING and await ledger.plans.take_over(record.id, who, _TAKING_OVER):
        record.reason = "The process that was applying this plan stopped."
        await ledger.plans.move(record.id, State.NEEDS_ATTENTION, by_owner=who, reason=record.reason)
    reason = f"{record.reason} Resolved: {note}" if note else record.reason
    if not await ledger.plans.move(record.id, State.RESOLVED, resolved_by=who, reason=reason):
        raise _not_now(ledger, await ledger.plans.find(record.id), "Only a run that needs attention can be resolved")


def _not_now(ledger: Ledger, record: PlanRecord, rule: str) -> NotPossible:
    return NotPossible(f"{rule}, and this one is {status(record, ledger.clock()).replace('_', ' ')}.")
