"""What is found out about a call on its way, for its audit row, its trace and the metrics."""

from dataclasses import dataclass, field
from typing import Any

from cutonce.calls.answers import Refusal, Status
from cutonce.engine.reporting.sent import SentLog
from cutonce.policy.fields import Gate, Risk
from cutonce_adapters.base import Json


@dataclass(slots=True)
class Notes:
    sent: SentLog
    via: str | None = None
    """The intent, merge or builtin that backend calls come through."""
    target: str | None = None
    risk: Risk | None = None
    gate: Gate | None = None
    standing: Json | None = None
    """For a replay: the gate that the `rules` gave, the `budgets` that raised it, and the `approvers` asked for."""
    result: Any = None
    """What a script is predicted to give, masked."""
    returned: Json = field(default_factory=dict)
    """What each name that a script called last returned, the latest last."""
    cut: Json = field(default_factory=dict)
    """The whole of each result that was cut, by the id that its note gives."""
    round_trips: int = 0  # The calls that the agent asked for, without the reads for previews and undos.
    may_have_run: bool = False
    """The call names a plan that is not known to be unused."""

    def denial(self, reason: str) -> Refusal:
        self.gate = Gate.DENY
        return Refusal(Status.DENIED, reason)
