"""Holds a write to what its plan showed, just before it is sent, and finds out what a failed one really did."""

from collections import defaultdict

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.changes import Change, agrees, between, difference
from cutonce.engine.context import CallContext
from cutonce.engine.planning.dry_run import impact_of
from cutonce.engine.planning.plan import PlannedCall
from cutonce.engine.planning.prepare import Prepared, Preparer
from cutonce.policy.expressions import UNKNOWN, ExpressionError
from cutonce.policy.states import state_of, unlike, unseen
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text


class Prediction:
    def __init__(self, calls: list[PlannedCall]) -> None:
        self._waiting: dict[tuple[int, int] | None, list[PlannedCall]] = defaultdict(list)
        for call in calls:
            self._waiting[call.origin].append(call)

    def take(self, origin: tuple[int, int], args: Json) -> PlannedCall | None:
        """The call of the plan that this one was shown as."""
        waiting = self._waiting[origin]
        at = next((at for at, call in enumerate(waiting) if agrees(call.args, args)), None)
        return None if at is None else waiting[at] if waiting[at].repeats else waiting.pop(at)


def check_as_shown(context: CallContext, shown: PlannedCall, write: Prepared) -> None:
    found = difference(shown.changes, write.changes()) if shown.changes is not None else None
    if not found and shown.pin is not UNKNOWN:
        impact, pin = impact_of(write)
        if not agrees(shown.pin, pin):
            now, then = (to_text(context.mask(each))[:200] for each in (impact, shown.impact))
            found = f"Its impact is {now}, and was shown as {then}." if now != then else "What it acts on has changed."
    if found:
        stopped = f"`{write.tool.id}` was not sent, as by its turn it would not do what was shown."
        raise Refusal(Status.FAILED, f"{stopped} {found} Make that call by itself.")


def is_as_planned(write: Prepared, found: list[Change]) -> bool:
    """Whether a failed write did all that was planned or, if its undo goes by reading back, a part of that."""
    planned = write.changes()
    if planned and write.tool.spec.after:
        states = {each["resource"]: each["after"] or {} for each in found}
        planned = [each for each in planned if each["resource"] in states]
        for each in planned:
            if each["action"] == "create":  # A backend adds defaults, and may leave out empty fields.
                each["after"] = states[each["resource"]] | {k: v for k, v in (each["after"] or {}).items() if v}
    return not difference(planned, found)


def note_if_unseen(write: Prepared, scope: Json, answer: str) -> str | None:
    """Says so if a write reported no error, and reading back shows nothing of it. Many servers refuse in plain text."""
    if write.tool.resource_write and UNKNOWN in scope["thing"]:  # The result gave no key to read.
        scope |= {"written": None, "outcome": []}
    before, planned, written = map(scope.get, ("before", "after", "written"))
    if not write.tool.resource_write or unlike(before, written) or not unseen(before, planned, written):
        return None
    return f"Reading back showed nothing of this write. `{write.tool.id}` answered: {answer[:1000]}"


async def read_back(context: CallContext, write: Prepared) -> list[Change] | None:
    """What has changed although a write reported an error, or None if that cannot be told.

    The reads that found a thing's state before the write are made again, and now find its state after. Their checks
    are left out, as a write that took effect may well fail them.
    """
    spec = write.tool.spec
    if not (spec.changes and (spec.plan or write.tool.resource_write)):
        return None
    try:
        if (resource := write.tool.resource_write) is not None:
            if resource.spec.learns_key:
                return None
            found = state_of(await Preparer(context).look(resource, write.scope), resource.resource.ignore)
            return between(write.scope["thing"], write.scope["before"], found)
        earlier, scope = write.states(), dict(write.scope)
        await Preparer(context).perform([step for step in spec.plan if not step.require], scope)
        now = {each.resource: each.before for each in Prepared(write.call, write.decision, scope).states() or ()}
    except (Refusal, ExpressionError):
        return None
    return [change for name, before, _ in earlier or () for change in between(name, before, now.get(name, before))]
