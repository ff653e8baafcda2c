"""Puts plans into words for people. What an agent or a backend wrote can never pass for our own layout."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from cutonce.backends import identity
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.grants import Grant
from cutonce.ledger.records import PlanRecord
from cutonce.policy.fields import Gate, Risk
from cutonce.values.text import timestamp, visible, visible_line
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

FEW = 5
"""Up to so many changes or calls are shown one by one."""
_QUOTED = "text", "added", "removed"
"""The kinds of line that are part of a longer text."""
_BARE = re.compile(r"[^\W\d][\w./@:+-]*( [\w./@:+-]+)*|/[\w./@:+-]*|\(known after apply\)|\[redacted\]")


class Line(NamedTuple):
    depth: int
    label: str
    text: str
    kind: Literal["heading", "warning", "value", "text", "added", "removed"] = "value"

    @property
    def words(self) -> str:
        return self.text if self.kind in _QUOTED else f"{self.label} {self.text}".strip()

    def margin(self, bar: str) -> str:
        return "  " * min(self.depth, 12) + (bar if self.kind in _QUOTED else "")


def outline(value: Any, label: str = "", depth: int = 0) -> Iterator[Line]:
    """A JSON value as an indented list. Nothing is left out, because an approver is responsible for all of it."""
    nested = depth + bool(label)
    if isinstance(value, dict | list) and value:
        if label:
            yield Line(depth, label, "")
        pairs = value.items() if isinstance(value, dict) else ((i + 1, each) for i, each in enumerate(value))
        # A path must not be pushed out of sight by the content that goes there.
        for key, each in sorted(pairs, key=lambda pair: all(isinstance(it, str) for it in pair) and "\n" in pair[1]):
            yield from outline(each, f"{key}." if isinstance(key, int) else f"{scalar(key)}:", nested)
    elif isinstance(value, str) and "\n" in value:
        if label:
            yield Line(depth, label, "")
        is_diff = "\n@@ " in f"\n{value}"
        for line in value.removesuffix("\n").split("\n"):
            sign = line[:1] if is_diff else ""
            yield Line(nested, "", visible_line(line), "added" if sign == "+" else "removed" if sign == "-" else "text")
    else:
        yield Line(depth, label, scalar(value))


def scalar(value: Any) -> str:
    """A string is quoted wherever it could be taken for a number, or its start or end would be hard to see."""
    bare = isinstance(value, str) and _BARE.fullmatch(value) and value not in ("true", "false", "null", "none")
    return visible(value if bare else to_text([value])[1:-1])


def arguments(args: Any, *calls: Json) -> Any:
    """An agent's own label for what a call acts on must not pass for the real thing, so its name says what it is."""
    labels = {name for call in calls for name in call.get("labels", ())}

    def marked(value: Any) -> Any:
        if isinstance(value, dict):
            return {f"{key} as the agent calls it" if key in labels else key: marked(value[key]) for key in value}
        return list(map(marked, value)) if isinstance(value, list) else value

    return marked(args) if labels else args


def impacts_by_call(record: PlanRecord) -> list[Any]:
    """A script's or a batch's impact is a list, which says little apart from its calls. Empty for any other."""
    is_bundle = record.tool.removeprefix("cutonce_") in ("script", "batch") and isinstance(record.impact, list)
    return list(record.impact) if is_bundle and len(record.impact) == len(record.calls) else []


def give_way(calls: list[Json]) -> bool:
    """Whether calls are shown only on request, as they are many and the plan's changes tell all that they write."""
    return folded(calls).total() == sum(call["risk"] != Risk.READ for call in calls) > FEW


def folded(calls: Sequence[Json]) -> Counter[str]:
    """How many of each tool and risk give way to their changes."""
    found = [f"{call['tool']} ({reversibility(call)})" for call in calls if "inChanges" in call]
    return Counter(found if calls[FEW:] else ())


def reversibility(call: Json) -> str:
    if call["risk"] == Risk.READ:
        words = "reads only"
    elif call.get("takesBack"):
        words = "takes a write back"
    elif call.get("leaves"):
        words = visible(f"{call['risk']}; a rollback leaves: {call['leaves']}")
    else:
        words = f"{call['risk']}, {'has an undo' if call['undoable'] else 'no undo'}"
    return f"{words}; once for each item known after apply" if "forEach" in call else words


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


def where(record: PlanRecord, quote: str = "") -> str:
    """Where a plan would run, which tells staging from production."""
    return ", ".join(f"{quote}{name}{quote} ({place})" for name, place in identity.words(record.backend_ids).items())


def given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}


def grant_as_json(grant: Grant) -> Json:
    names = {"id": grant.id, "planId": grant.plan_id, "caller": grant.caller, "session": grant.session}
    scope = {"covers": grant.covers, "backends": identity.words(grant.backend_ids)}
    terms = {"grantedBy": grant.granted_by, "expiresAt": timestamp(grant.expires_at), "timesLeft": grant.times}
    return given({**names, **scope, **terms})


def freeze_as_json(freeze: Freeze) -> Json:
    fields = {"by": freeze.who, "at": timestamp(freeze.at), "reason": freeze.reason, "caller": freeze.caller}
    return given({"id": freeze.id} | fields | {"backend": freeze.backend, "wholeLedger": freeze.deployment is None})


def script_of(record: PlanRecord) -> str | None:
    return record.args.get("code") if record.tool in ("script", "cutonce_script") else None


def run_undone_by(record: PlanRecord) -> str | None:
    """The id of the run that this plan takes back, or would, or tried to."""
    asked = record.args.get("planId") if record.tool in ("undo", "cutonce_undo") else None
    return asked if isinstance(asked, str) else None


def started_by_person(record: PlanRecord) -> str | None:
    """The person whose own undo this is. They decided before the plan was stored, which no approver can."""
    return record.decided_by if record.decided_at and record.decided_at <= record.created_at else None


def capitalised(clause: str | None) -> str | None:
    return clause and clause[0].upper() + clause[1:]
