"""What is found out about a call on its way, and which backend calls it makes, for the audit log and the metrics."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cutonce.calls.answers import Refusal, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.tools import Tool
from cutonce.engine.runtime import Runtime
from cutonce.ledger.audit import MAX_ARGUMENT_BYTES
from cutonce.ledger.events import Event
from cutonce.policy.fields import Gate, Risk
from cutonce.values.masking import Mask
from cutonce.values.offload import exceeds
from cutonce_adapters.base import Json


class Sent(NamedTuple):
    tool: Tool
    args: Json
    mask: Mask
    caller: Caller
    via: str | None
    outcome: str
    ended_at: float
    seconds: float


class SentLog:
    __slots__ = ("_held", "_runtime")

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._held: list[Sent] | None = None

    def hold(self) -> None:
        """Keeps the lines back until the agent's call ends, when the mask knows all of its secrets."""
        self._held = []

    def add(self, sent: Sent) -> None:
        if self._held is None:
            self._log(sent, None, self._runtime.catalog.policy.audit.arguments)
        else:
            self._held.append(sent)

    def release(self, target: str | None = None, plan_id: str | None = None, *, with_arguments: bool = False) -> None:
        """A read that was passed straight on to `target` needs no line, as the call's own row tells all of it."""
        held, self._held = self._held or [], None
        if plan_id or len(held) != 1 or held[0].tool.id != target:
            for each in held:
                self._log(each, plan_id, with_arguments)

    def _log(self, sent: Sent, plan_id: str | None, with_arguments: bool) -> None:
        details: Json = {"caller": sent.caller.id, "session": sent.caller.session or None, "tool": sent.tool.id}
        details |= {"via": sent.via, "outcome": sent.outcome, "seconds": sent.seconds, "plan_id": plan_id}
        if with_arguments and not exceeds(sent.args, MAX_ARGUMENT_BYTES, MAX_ARGUMENT_BYTES):
            details["args"] = sent.mask.arguments(sent.args, sent.tool.spec.redact)
        # The plan's id is no column here, or those who follow the plan would be notified of each call.
        self._runtime.ledger.audit.add_event(Event(sent.ended_at - sent.seconds, "backend_call", details=details))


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
