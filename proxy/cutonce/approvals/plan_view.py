"""A plan together with what has become of it, as the commands, the pages and the API all show it."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from cutonce.approvals import display, without_secrets
from cutonce.backends import identity
from cutonce.calls.answers import Result
from cutonce.calls.changes import Change, counts
from cutonce.engine.reporting.offers import stored_answer
from cutonce.engine.undoing.stored import is_partly_reverted
from cutonce.ledger.events import Event
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import OPEN, STANDING, PlanRecord, State, StepRecord, StepState
from cutonce.values.scrubbing import scrubbed
from cutonce.values.text import timestamp
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

_WRITTEN = StepState.DONE, StepState.LEFT, StepState.UNDO_FAILED
_HEADINGS = {"applied": "Changes", "undone": "Changes, since taken back", "resolved": "Changes before it was resolved"}


class PlanView(NamedTuple):
    record: PlanRecord
    now: float
    steps: Sequence[StepRecord] = ()
    undo: PlanRecord | None = None
    """Its undo, or the rewind that took it back."""
    decisions: Sequence[Event] = ()

    @classmethod
    async def read(cls, ledger: Ledger, record: PlanRecord) -> Self:
        steps, undo = await ledger.steps(record.id), await ledger.plans.undoing(record.id)
        return cls(record, ledger.clock(), steps, undo, await ledger.events.decisions(record.id))

    def without_secrets(self) -> Self:
        steps = list(map(without_secrets.step, self.steps))
        return self._replace(record=without_secrets.plan(self.record), steps=steps)

    @property
    def status(self) -> str:
        """An applied run that was taken back is `undone` or `partly_undone`."""
        states = {step.state for step in self.steps}
        begun = states & {StepState.UNDONE, StepState.UNDOING} or any(map(is_partly_reverted, self.steps))
        if self.record.state is not State.APPLIED or not (self.undo or begun):
            return display.status(self.record, self.now)
        whole = self.undo.state is State.APPLIED if self.undo else states.isdisjoint(STANDING)
        return "undone" if whole else "partly_undone"

    @property
    def changes(self) -> tuple[list[Change] | None, Any, str]:
        """The changes to show, the impact that may count them, and a heading that says whether they were made."""
        record, status = self.record, self.status
        if not self.steps:
            would = "make" if record.state_at(self.now) in (*OPEN, State.RUNNING) else "have made"
            return record.changes, record.impact, f"Changes that it would {would}"
        kept = [step for step in self.steps if status == "undone" or step.state in _WRITTEN]
        impact = record.impact if status in ("applied", "undone") else None
        return record.changes_of(kept) if kept else None, impact, _HEADINGS.get(status, "Changes that stand")

    def people(self, kind: str) -> list[str]:
        """Those who made this kind of decision on it."""
        return list(dict.fromkeys(each.who for each in self.decisions if each.kind == kind and each.who))

    @property
    def stays(self) -> list[str]:
        """What its rollback could not take back."""
        written = [step for step in self.steps if step.state in (StepState.LEFT, StepState.UNDONE)]
        stopped = self.record.state not in (State.RUNNING, State.APPLIED)
        return list(dict.fromkeys(step.leaves for step in written if stopped and step.leaves))

    @property
    def writes(self) -> list[Json]:
        """One that was left behind comes with the calls that would put the old values back."""

        def left_behind(step: StepRecord) -> bool:
            return step.state in STANDING and (self.record.state, step.state) != (State.APPLIED, StepState.DONE)

        return [
            step.summary() | ({"undo": step.undo_calls} if step.undo_calls and left_behind(step) else {})
            for step in self.steps
        ]

    @property
    def rewound(self) -> Json | None:
        """For a person's applied undo or rewind: its impact, with what only its run found that it had to leave."""
        record = self.record
        if not record.rewind or record.rewind["process"] is None or record.state is not State.APPLIED:
            return None
        found = member(Result(stored_answer(record).result).data, "result")
        return {key: [*lines, *scrubbed(found.get(key, []))] for key, lines in record.impact.items()}

    def as_json(self) -> Json:
        record = (shown := self.without_secrets()).record
        fields = {
            "id": record.id,
            "status": self.status,
            "tool": record.tool,
            "subject": record.subject or None,
            "notice": display.capitalised(record.notice),
            "caller": record.caller,
            "session": record.session,
            "backends": identity.words(record.backend_ids),
            "risk": record.risk.value,
            "gate": record.gate.value,
            "args": record.args,
            "plan": record.shown,
            "calls": record.calls,
            "changes": (changes := without_secrets.changes(record.changes_of(self.steps))),
            "changeCounts": counts(changes, record.impact),
            "impact": record.impact,
            "createdAt": timestamp(record.created_at),
            "expiresAt": timestamp(record.expires_at),
            "approvers": record.term("approvers"),
            "decisions": list(map(_decision, self.decisions)) or None,
            "decidedBy": record.decided_by,
            "decidedAt": timestamp(record.decided_at),
            "resolvedBy": record.resolved_by,
            "finishedAt": timestamp(record.finished_at),
            "reason": record.reason,
            "undoes": display.run_undone_by(record),
            "undoneBy": self.undo and self.undo.id,
            "partlyUndone": self.status == "partly_undone" or None,
            "steps": shown.writes or None,
        }
        return display.given(fields)


def _decision(event: Event) -> Json:
    fields = {"decision": event.kind, "by": event.who, "at": timestamp(event.at), "route": event.route}
    return fields | display.given({"reason": event.reason or None, "grant": (event.details or {}).get("grant")})
