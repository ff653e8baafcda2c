"""What the ledger holds, and the life cycles of a plan and of its steps."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from cutonce.calls.caller import Caller
from cutonce.calls.changes import Change, joined
from cutonce.errors import NotPossible
from cutonce.policy.fields import Gate, Risk
from cutonce_adapters.base import Json


class LedgerError(NotPossible):
    """The database is locked, full, down, or not a ledger."""


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    RUNNING = "running"
    APPLIED = "applied"
    FAILED = "failed"
    ROLLED_BACK = "rolled_back"
    NEEDS_ATTENTION = "needs_attention"
    RESOLVED = "resolved"
    REJECTED = "rejected"
    STALE = "stale"
    EXPIRED = "expired"


TRANSITIONS: dict[State, set[State]] = {
    # A plan whose gate is `approve` runs only from APPROVED.
    State.PENDING: {State.APPROVED, State.RUNNING, State.REJECTED, State.STALE, State.EXPIRED},
    State.APPROVED: {State.RUNNING, State.REJECTED, State.STALE, State.EXPIRED},
    State.RUNNING: {State.APPLIED, State.FAILED, State.ROLLED_BACK, State.NEEDS_ATTENTION},
    State.NEEDS_ATTENTION: {State.RESOLVED},
}
OPEN = (State.PENDING, State.APPROVED)


class StepState(StrEnum):
    SENDING = "sending"
    DONE = "done"
    FAILED = "failed"
    UNKNOWN = "unknown"
    UNDOING = "undoing"
    UNDONE = "undone"
    UNDO_FAILED = "undo_failed"
    LEFT = "left"
    """It has no undo, and its `leaves` says what stays."""
    NOT_SENT = "not_sent"
    """A write that its run never reached. It is reported, and has no row."""


STEP_TRANSITIONS: dict[StepState, set[StepState]] = {
    StepState.SENDING: {StepState.DONE, StepState.FAILED, StepState.UNKNOWN},
    # A step is UNDONE without UNDOING if it goes with another step's undo, or an earlier attempt took it back.
    StepState.DONE: {StepState.UNDOING, StepState.UNDONE, StepState.LEFT},
    StepState.UNDOING: {StepState.UNDONE, StepState.UNDO_FAILED, StepState.DONE},
    # Undoing an undo makes the write again, so it leads back to DONE from wherever that undo left the step.
    StepState.UNDONE: {StepState.UNDOING, StepState.DONE},
    StepState.UNDO_FAILED: {StepState.UNDOING, StepState.UNDONE, StepState.DONE},
    StepState.UNKNOWN: {StepState.UNDOING, StepState.UNDONE, StepState.DONE},
}
"""Any state may also be written again, with new details. FAILED and LEFT are final."""

STANDING = (StepState.SENDING, StepState.DONE, StepState.UNKNOWN, StepState.UNDOING, StepState.UNDO_FAILED)
"""The write is in the backend, or may be."""


@dataclass(slots=True, kw_only=True)
class PlanRecord:
    """Everything here but `answer`, `locks` and `request` is masked, and may be shown."""

    id: str = field(default_factory=lambda: secrets.token_hex(16))
    state: State
    caller: str
    roles: list[str] = field(default_factory=list)
    session: str | None = None
    """That of the call which ran it, or until then of the one which made it."""
    tool: str
    args: Json
    call_key: str
    """A digest of the backends' identities, the caller, the tool and the arguments."""
    live_key: str | None = None
    """The call's key, while this is the call's active plan. It is unique."""
    backend_ids: dict[str, str]
    """The identity of each backend that the plan was made for, by name."""
    risk: Risk
    gate: Gate
    fingerprint: str
    shown: list[Any]
    calls: list[Json]
    impact: Any = None
    changes: list[Change] | None = None
    """What its writes are expected to change. None if that is unknown."""
    created_at: float
    expires_at: float
    decided_by: str | None = None
    decided_at: float | None = None
    resolved_by: str | None = None
    finished_at: float | None = None
    reason: str | None = None
    owner: str | None = None
    lease_until: float | None = None
    answer: Json | None = None
    locks: list[str] | None = None
    """Those that its run would take."""
    subject: list[str] | None = None
    """What the plan is about, for lists."""
    notice: str | None = None
    """What an approver should know first."""
    policy: str | None = None
    """The path of the policy file that it was made under."""
    request: Json | None = None
    """The call's real arguments, kept if the plan can be applied by its id alone."""
    terms: Json | None = None
    """Who may approve it, and what an approval may bring about. Commands often have no policy to ask."""
    planned_at: float | None = None
    """The time that the plan's script and expressions saw."""
    origin: Json | None = None
    """How to start its backends again."""
    rewind: Json | None = None
    """For a rewind or its undo: the `runs` that it takes back, the attempts that it `finishes`, and its `process`."""

    def term(self, name: str) -> Any:
        """None if it does not have it."""
        return (self.terms or {}).get(name)

    def as_caller(self) -> Caller:
        """Its caller, as far as the ledger knows them."""
        return Caller(self.caller, tuple(self.roles), self.session or "", kept=self.term("jwt"))

    def state_at(self, now: float) -> State:
        """Expiry is worked out from the time, so a plan expires even while no proxy runs."""
        return State.EXPIRED if self.state in OPEN and self.expires_at <= now else self.state

    def changes_of(self, steps: "Sequence[StepRecord]") -> list[Change] | None:
        """What the writes of its run changed or, if there are none, what it would change."""
        return joined(step.changes for step in steps if step.state is not StepState.FAILED) if steps else self.changes

    def progress(self, steps: "list[StepRecord]") -> list[Json]:
        """The steps of a run that stopped short, then the writes that it never reached."""
        unsent = [call for call in self.calls if call["risk"] != Risk.READ][len(steps) :]
        return [step.summary() for step in steps] + [
            {"tool": call["tool"], "args": call["args"], "state": StepState.NOT_SENT.value} for call in unsent
        ]


@dataclass(slots=True, kw_only=True)
class StepRecord:
    """One write of a run. `args` and `undo` are real, and `shown` is masked."""

    plan_id: str
    number: int
    state: StepState
    tool: str
    args: Json
    shown: Json
    undo: Json | None = None
    leaves: str | None = None
    error: str | None = None
    subject: Json | None = None
    """What tells that a later write changed the same thing."""
    undo_calls: list[Json] | None = None
    """The writes of its undo, masked, for a person who must put the old values back."""
    undone_by: str | None = None
    """The run that last worked on its undo: its own, in a rollback."""
    reverts: Json | None = None
    """For a write of an undo: the `run` whose backends it goes to, and the `steps` that it takes back."""
    changes: list[Change] | None = None
    """What the write changed. None if that is unknown."""

    def summary(self) -> Json:
        summary = {"tool": self.tool, "args": self.shown, "state": self.state.value}
        return summary | {key: value for key, value in (("error", self.error), ("leaves", self.leaves)) if value}
