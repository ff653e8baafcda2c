"""An explanation, as lines for a person."""

from collections import Counter
from collections.abc import Iterator

from cutonce.approvals.approvers import in_words
from cutonce.authoring.diff import shown
from cutonce.authoring.explain import Explanation
from cutonce.calls.answers import Status
from cutonce.policy.fields import Gate, Risk
from cutonce.values.text import span
from cutonce_adapters.base import Json

_MEANING = {
    Gate.ALLOW: "It runs at once.",
    Gate.PREVIEW: "It returns its plan, and applies when repeated with `dryRun: false`.",
    Gate.CONFIRM: "It returns its plan and a token, and applies when repeated with the token.",
    Gate.APPROVE: "It returns its plan and a token, and applies only after a person approves.",
}
_REWRITTEN = "It returns the intent's plan, and the call that applies it."
_HEADLINES = {
    "decision": "{tool} {args}: {verdict}",
    "candidate": "{tool} can be: {verdict}",
    "skipped": "{tool}: a rule is passed over, as its condition does not hold",
    "merge": "{tool} is a merge, and goes to {to}",
    "rewrite": "{tool} is rewritten into {to} {args}",
    "replaced": "{tool} is replaced by an intent",
    "intent": "{tool} is an intent, and meets the strictest gate among its calls",
    "hidden": "{tool} is hidden",
    "tripwire": "{tool} is a tripwire",
    "budget": "the budget {tool} is charged {verdict}",
    "approvers": "{tool} needs {verdict}",
}
_ALIKE = 3
"""How many calls to show that one part of the policy decided alike."""


def narrate(explanation: Explanation) -> Iterator[str]:
    counts = Counter(_kind(event) for event in explanation.trace)
    seen: Counter[object] = Counter()
    for event in explanation.trace:
        seen[kind := _kind(event)] += 1
        if seen[kind] <= _ALIKE:
            yield from _event(event)
        if seen[kind] == _ALIKE < counts[kind]:
            yield f"and {counts[kind] - _ALIKE:,} more to {event['tool']}, decided alike"
    yield from [""] if explanation.trace else []
    if explanation.status is Status.UNCHANGED:
        yield f"{explanation.tool}: unchanged. The plan is empty, so there is no gate to pass."
    elif explanation.status or explanation.gate is None:
        yield f"{explanation.tool}: {explanation.status}. {explanation.reason}"
    else:
        rewritten = explanation.risk is not Risk.READ and any(each["event"] == "rewrite" for each in explanation.trace)
        meaning = _REWRITTEN if rewritten else _MEANING[explanation.gate]
        yield f"{explanation.tool}: risk {explanation.risk}, gate {explanation.gate}. {meaning}"


def _kind(event: Json) -> object:
    return tuple(event.get(key) for key in ("event", "tool", "source", "risk", "gate"))


def _verdict(event: Json) -> str:
    if event["event"] == "budget":
        whose = "all callers" if event["per"] == "all" else f"each {event['per']}"
        limit = f"{event['max']:,.15g} in {span(event['window'])} for {whose}"
        return f"{event['amount']:,.15g}, of {limit}. Past that, the gate is {event['gate']}"
    if event["event"] == "approvers":
        other = f", other than the agent's owner `{event['owner']}`" if "owner" in event else ""
        return (in_words(event.get("approvers", ())) or "an approver") + other
    verdict = ", ".join(f"{key} {event[key]}" for key in ("risk", "gate") if key in event)
    return verdict + (f" ({event['undoable']} if the plan is undoable)" if "undoable" in event else "")


def _event(event: Json) -> Iterator[str]:
    args = shown(event["args"]) if "args" in event else ""
    headline = _HEADLINES[event["event"]].replace(" {args}", " {args}" if args else "")
    yield headline.format(tool=event["tool"], args=args, verdict=_verdict(event), to=event.get("to", "an error"))
    if "source" in event:
        yield f"    by    {event['source']}, " + (f"at {event['place']}" if "place" in event else "left at its default")
    if "when" in event:
        yield f"    when  {' '.join(event['when'].split())}"
    if "reason" in event:
        yield f"    why   {event['reason']}"
