"""A plan in memory: what to run, and what that was found to mean."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from cutonce.answers import Answer
from cutonce.digests import digest
from cutonce.policy.expressions import UNKNOWN
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.steps import ApplyStep, Step
from cutonce.policy.templates import Template
from cutonce_adapters.base import Json

_AS_GIVEN = Template("${{ args }}")


@dataclass(frozen=True)
class Script:
    """Steps with the scope that they start from.

    Expressions are pure. Running a script therefore sends exactly what rehearsing it listed, except where
    an argument needs an earlier call's result.
    """

    steps: Sequence[Step]
    scope: Json

    @classmethod
    def calling(cls, tool_id: str, args: Json) -> "Script":
        return cls([ApplyStep.model_construct(id="result", call=tool_id, with_=_AS_GIVEN)], {"args": args})


@dataclass(slots=True)
class PlannedCall:
    tool: str
    args: Json
    risk: Risk
    gate: Gate
    listing: Json
    """The call as people see it, before secrets that were copied elsewhere are masked."""
    origin: object = None
    """The same for all calls of one step."""
    show: Any = None
    undo: Json | None = None
    leaves: str | None = None
    impact: Any = None
    pin: Any = None
    repeats: bool = False
    """Its `forEach` is known only after earlier writes."""


@dataclass
class Plan:
    subject: str
    calls: list[PlannedCall]
    risk: Risk
    gate: Gate
    conclude: Callable[[list[Json]], Answer | Any]
    """Given each script's scope at its end, returns the intent's result, or a plain tool's whole answer."""
    scripts: list[Script] = field(default_factory=list)
    impact: Any = None
    pin: Any = None
    plain: bool = False
    """It is one call to a backend's tool, whose answer is passed on."""
    reads_only: bool = False
    """It is an intent with no `apply`. Its calls have been made, and only its result is held back."""
    undoes: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        calls = [[call.tool, call.args, call.undo, call.leaves, call.repeats] for call in self.calls]
        return digest([calls, self.pin])

    @property
    def shown(self) -> list[Any]:
        return [call.listing if call.show is None else call.show for call in self.calls]

    @property
    def listed(self) -> list[Json]:
        """The real calls, for the approver."""
        return [
            {**call.listing, "risk": call.risk.value, "undoable": call.undo is not None}
            | ({"leaves": call.leaves} if call.leaves else {})
            | ({"forEach": UNKNOWN} if call.repeats else {})
            for call in self.calls
        ]
