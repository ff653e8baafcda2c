"""What a person can do with a plan. The commands, the console and the API all come through here."""

import dataclasses
import functools
from typing import NamedTuple

from sqlalchemy import Connection

from cutonce.approvals.approvers import Roles, counts_for, has_approved, missing, needed, needs_of
from cutonce.approvals.display import status
from cutonce.calls.caller import LOCAL
from cutonce.errors import NotPossible
from cutonce.ledger import events
from cutonce.ledger.events import Event
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.grants import Grant
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import OPEN, PlanRecord, State
from cutonce.policy.fields import Gate
from cutonce.values.text import span

_TAKING_OVER = 60.0


class Via(NamedTuple):
    """How a decision comes."""

    route: str = "command"
    roles: Roles = None


COMMAND = Via()


class NotAllowed(NotPossible):
    """This person may not approve this plan, though another may."""


def check_approvable(ledger: Ledger, record: PlanRecord, who: str, via: Via = COMMAND) -> None:
    if record.state_at(ledger.clock()) is not State.PENDING:
        raise _not_now(ledger, record, "Only a pending plan can be approved")
    if record.gate is not Gate.APPROVE:
        raise NotPossible(f"This plan needs no approval: its gate is `{record.gate}`.")
    if who == record.caller:
        raise NotAllowed(f"Nobody approves their own plan, and `{who}` made this one. Ask another approver.")
    if who == record.term("owner"):
        raise NotAllowed(
            f"`{who}` owns the agent `{record.caller}`, and cannot approve its plans. Ask another approver."
        )
    needs = needs_of(record)
    if via.route == "client" and (needs or record.term("owner")):
        raise NotAllowed("This plan cannot be approved in the client.")
    if not any(counts_for(need, via.roles) for need in needs or [{"role": None, "count": 1}]):
        only = "Sign in to the console with an approver's key or token." if via.roles is None else "Ask one of them."
        raise NotAllowed(f"This plan needs {needed(record)}. {only}")


def longest_grant(record: PlanRecord) -> float:
    """In seconds. Zero if no grant can cover the plan."""
    grantable = record.term("grantable") and all(need["count"] == 1 for need in needs_of(record))
    return float(record.term("maxGrant")) if grantable else 0


def check_grantable(record: PlanRecord, seconds: float) -> None:
    if not (longest := longest_grant(record)):
        causes = "a budget, OPA, a guard or a count of approvers, or it is an undo"
        raise NotPossible(f"No grant can cover this plan: it waits because of {causes}. Approve it by itself.")
    if seconds > longest:
        raise NotPossible(f"A grant may last at most {span(longest)} (approvals.maxGrant). Ask for less.")


async def approve(
    ledger: Ledger,
    record: PlanRecord,
    who: str,
    via: Via = COMMAND,
    *,
    grant_for: float | None = None,
    times: int | None = None,
) -> bool:
    """Records an approval, and says whether it was the last that the plan needs. It runs nothing."""
    check_approvable(ledger, record, who, via)
    now, last = ledger.clock(), False
    grant = _grant(record, who, via, now, grant_for, times) if grant_for else None
    event = Event(
        now, "approved", record.id, who, via.route, None, {"roles": None if via.roles is None else [*via.roles]}
    )

    def settles(earlier: list[Event]) -> bool:
        nonlocal last
        if has_approved(who, via.roles, earlier):
            raise NotPossible(f"`{who}` has already approved this plan. It needs {needed(record)}.")
        last = not missing(record, [*earlier, event])
        return last

    def make_grant(connection: Connection) -> None:
        if grant:
            ledger.grants.add(connection, grant, via.route)

    if not await ledger.plans.decide(record, State.APPROVED, event, settles, make_grant):
        raise _not_now(ledger, await ledger.plans.find(record.id), "Only a pending plan can be approved")
    return last


async def reject(
    ledger: Ledger, record: PlanRecord, who: str, reason: str | None, via: Via = COMMAND, *, seen: str | None = None
) -> None:
    """`seen` is the state that the person was shown, if not the record's. Nobody overrules an approval unseen."""
    record = dataclasses.replace(record, state=State.PENDING) if seen == State.PENDING else record
    event = Event(ledger.clock(), "rejected", record.id, who, via.route, reason or None)
    if record.state in OPEN and await ledger.plans.decide(record, State.REJECTED, event, lambda earlier: True):
        return
    latest = await ledger.plans.find(record.id)
    if latest.state_at(ledger.clock()) is State.APPROVED:
        raise NotPossible(f"`{latest.decided_by}` has just approved this plan. To overrule that, reject it again.")
    raise _not_now(ledger, latest, "Only a plan that has yet to run can be rejected")


async def resolve(ledger: Ledger, record: PlanRecord, who: str, note: str | None, via: Via = COMMAND) -> None:
    """Closes a run that needs attention, or an abandoned one whose backends no process serves any more."""
    if record.state is State.RUNNING and await ledger.plans.take_over(record.id, who, _TAKING_OVER):
        record.reason = "The process that was applying this plan stopped."
        is_undo = bool(record.rewind)
        await ledger.plans.move(record.id, State.NEEDS_ATTENTION, by_owner=who, reason=record.reason, counted=is_undo)
    reason = f"{record.reason} Resolved: {note}" if note else record.reason
    note_it = functools.partial(events.append, event=Event(ledger.clock(), "resolved", record.id, who, via.route, note))
    if not await ledger.plans.move(record.id, State.RESOLVED, also=note_it, resolved_by=who, reason=reason):
        raise _not_now(ledger, await ledger.plans.find(record.id), "Only a run that needs attention can be resolved")


async def abort(ledger: Ledger, record: PlanRecord, who: str, reason: str | None, via: Via = COMMAND) -> None:
    """The run stops before its next write, and rolls back."""
    if record.state is not State.RUNNING:
        raise _not_now(ledger, record, "Only a run under way can be aborted")
    await ledger.freezes.add(Freeze(ledger.clock(), who, reason, plan_id=record.id), via.route)


def _grant(record: PlanRecord, who: str, via: Via, now: float, seconds: float, times: int | None) -> Grant:
    check_grantable(record, seconds)
    if lacking := [need["role"] for need in needs_of(record) if not counts_for(need, via.roles)]:
        raise NotAllowed(f"A grant would stand in for the role `{lacking[0]}` too. Approve this plan by itself.")
    return Grant(
        plan_id=record.id,
        caller=record.caller,
        # Every client on a laptop is `local`, so its grant must not reach other conversations.
        session=record.session if record.caller == LOCAL.id else None,
        backend_ids=record.backend_ids,
        covers=record.term("grantable"),
        roles=[need["role"] for need in needs_of(record) if need["role"]],
        granted_by=who,
        created_at=now,
        expires_at=now + seconds,
        times=times,
    )


def _not_now(ledger: Ledger, record: PlanRecord, rule: str) -> NotPossible:
    state, person = status(record, ledger.clock()).replace("_", " "), record.resolved_by or record.decided_by
    if person and record.state not in (State.APPROVED, State.REJECTED, State.RESOLVED):
        return NotPossible(f"{rule}, and this one is {state}. `{record.decided_by}` approved it.")
    return NotPossible(f"{rule}, and this one is {state}{f', by `{person}`' if person else ''}.")
