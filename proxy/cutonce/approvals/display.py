"""Puts plans into words for people. What an agent or a backend wrote can never pass for our own layout."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from cutonce.backends import identity
from cutonce.ledger.events import Event
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.grants import Grant
from cutonce.ledger.records import STANDING, PlanRecord, State, StepRecord, StepState
from cutonce.policy.fields import Gate, Risk
from cutonce.text import timestamp, visible, visible_line
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_BARE = re.compile(r"[^\W\d][\w./@:+-]*( [\w./@:+-]+)*|/[\w./@:+-]*|\(known after apply\)|\[redacted\]")


class Line(NamedTuple):
    depth: int
    label: str
    text: str
    kind: Literal["value", "text", "added", "removed"] = "value"
    """Every kind except `value` is one line of a multi-line text."""


def outline(value: Any, label: str = "", depth: int = 0) -> Iterator[Line]:
    """A JSON value as an indented list. Nothing is left out, because an approver is responsible for all of it."""
    nested = depth + bool(label)
    if isinstance(value, dict | list) and value:
        if label:
            yield Line(depth, label, "")
        pairs = value.items() if isinstance(value, dict) else ((i + 1, each) for i, each in enumerate(value))
        for key, each in pairs:
            yield from outline(each, f"{key}." if isinstance(key, int) else f"{scalar(key)}:", nested)
    elif isinstance(value, str) and "\n" in value:
        if label:
            yield Line(depth, label, "")
        is_diff = "\n@@ " in value
        for line in value.removesuffix("\n").split("\n"):
            sign = line[:1] if is_diff else ""
            yield Line(nested, "", visible_line(line), "added" if sign == "+" else "removed" if sign == "-" else "text")
    else:
        yield Line(depth, label, scalar(value))


def scalar(value: Any) -> str:
    """A string is quoted wherever it could be taken for a number, or its start or end would be hard to see."""
    bare = isinstance(value, str) and _BARE.fullmatch(value) and value not in ("true", "false", "null")
    return visible(value if bare else to_text([value])[1:-1])


def reversibility(call: Json) -> str:
    if call["risk"] == Risk.READ:
        return "reads only"
    if call.get("leaves"):
        return visible(f"{call['risk']}; a rollback leaves: {call['leaves']}")
    return f"{call['risk']}, {'has an undo' if call['undoable'] else 'no undo'}"


def shows_real_calls(record: PlanRecord) -> bool:
    """Whether the agent was shown the calls themselves, rather than the policy's summary of them."""
    return record.shown == [{"tool": call["tool"], "args": call["args"]} for call in record.calls]


def status(record: PlanRecord, now: float) -> str:
    """The plan's state, as a person should read it."""
    state = record.state_at(now).value
    if state == "running" and (record.lease_until or now) < now:
        return "abandoned"
    waits_for = {Gate.ALLOW: "planned", Gate.PREVIEW: "planned", Gate.CONFIRM: "needs_confirmation"}
    return waits_for.get(record.gate, state) if state == "pending" else state


def backends(record: PlanRecord) -> dict[str, str]:
    """Where a plan would run, which tells staging from production."""
    return identity.words(record.backend_ids)


def backend_titles(record: PlanRecord) -> dict[str, str]:
    return identity.titles(record.backend_ids)


def approvers_needed(record: PlanRecord, missing: Sequence[Json] | None = None) -> str | None:
    """Whom the plan needs in all, or else those who are still `missing`."""
    in_all = (record.terms or {}).get("approvers", ())
    one = "an approver" if missing is None or missing == in_all else "one more approver"
    return in_words(in_all if missing is None else missing, one)


def in_words(approvers: Sequence[Json], one: str = "an approver") -> str | None:
    needs = [
        (one if each["count"] == 1 else f"{each['count']} different signed-in approvers")
        + (f" with the role `{each['role']}`" if each["role"] else "")
        for each in approvers
    ]
    return ", and ".join(needs) or None


def decision_as_json(event: Event) -> Json:
    fields = {"decision": event.kind, "by": event.who, "at": timestamp(event.at), "route": event.route}
    return fields | ({"reason": event.reason} if event.reason else {})


def grant_as_json(grant: Grant) -> Json:
    fields = {
        "id": grant.id,
        "planId": grant.plan_id,
        "caller": grant.caller,
        "session": grant.session,
        "covers": grant.covers,
        "backends": identity.words(grant.backend_ids),
        "grantedBy": grant.granted_by,
        "expiresAt": timestamp(grant.expires_at),
        "timesLeft": grant.times,
    }
    return {key: value for key, value in fields.items() if value is not None}


def freeze_as_json(freeze: Freeze) -> Json:
    fields = {
        "by": freeze.who,
        "at": timestamp(freeze.at),
        "reason": freeze.reason,
        "caller": freeze.caller,
        "backend": freeze.backend,
        "wholeLedger": freeze.identity is None,
    }
    return {key: value for key, value in fields.items() if value is not None}


def script_of(record: PlanRecord) -> str | None:
    return record.args.get("code") if record.tool in ("script", "cutonce_script") else None


def run_undone_by(record: PlanRecord) -> str | None:
    """The id of the run that this plan takes back, or would, or tried to."""
    asked = record.args.get("planId") if record.tool in ("undo", "cutonce_undo") else None
    return record.undoes or (asked if isinstance(asked, str) else None)


def started_by_person(record: PlanRecord) -> str | None:
    """The person whose own undo this is. They decided before the plan was stored, which no approver can."""
    return record.decided_by if record.decided_at and record.decided_at <= record.created_at else None


def sentence(clause: str | None) -> str | None:
    return clause and clause[0].upper() + clause[1:]


def is_partly_undone(record: PlanRecord, steps: Sequence[StepRecord], undo: PlanRecord | None) -> bool:
    begun = any(step.state in (StepState.UNDONE, StepState.UNDOING) for step in steps)
    return record.state is State.APPLIED and (undo.state is not State.APPLIED if undo else begun)


def step_as_json(record: PlanRecord, step: StepRecord) -> Json:
    """A write that was left behind comes with the calls that would put the old values back."""
    left_behind = step.state in STANDING and (record.state is not State.APPLIED or step.state is not StepState.DONE)
    return step.summary() | ({"undo": step.undo_calls} if left_behind and step.undo_calls else {})


def as_json(
    record: PlanRecord,
    now: float,
    steps: Sequence[StepRecord] = (),
    undo: PlanRecord | None = None,
    decisions: Sequence[Event] = (),
) -> Json:
    fields = {
        "id": record.id,
        "status": status(record, now),
        "tool": record.tool,
        "subject": record.subject or None,
        "notice": sentence(record.notice),
        "caller": record.caller,
        "session": record.session,
        "backends": backends(record),
        "risk": record.risk.value,
        "gate": record.gate.value,
        "args": record.args,
        "plan": record.shown,
        "calls": record.calls,
        "impact": record.impact,
        "createdAt": timestamp(record.created_at),
        "expiresAt": timestamp(record.expires_at),
        "approvers": (record.terms or {}).get("approvers"),
        "decisions": [decision_as_json(each) for each in decisions] or None,
        "decidedBy": record.decided_by,
        "decidedAt": timestamp(record.decided_at),
        "resolvedBy": record.resolved_by,
        "finishedAt": timestamp(record.finished_at),
        "reason": record.reason,
        "undoes": record.undoes,
        "undoneBy": undo and undo.id,
        "partlyUndone": is_partly_undone(record, steps, undo) or None,
        "steps": [step_as_json(record, step) for step in steps] if steps else None,
    }
    return {key: value for key, value in fields.items() if value is not None}
