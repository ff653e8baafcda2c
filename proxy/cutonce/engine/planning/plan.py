"""A plan in memory: what to run, and what that was found to mean."""

import functools
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from typing import Any, NamedTuple

from cutonce.calls.answers import Answer, Refusal
from cutonce.calls.changes import Change, joined, masked
from cutonce.engine.context import CallContext
from cutonce.engine.planning.prepare import Prepared
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.engine.sending import BackendCall
from cutonce.ledger.budgets import Charge
from cutonce.ledger.plans import LastRun
from cutonce.ledger.records import StepRecord
from cutonce.policy.expressions import UNKNOWN
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Approvable, Approvers, Intent, Rule, backend_of
from cutonce.policy.steps import ApplyStep, Step
from cutonce.policy.templates import Template
from cutonce.values.digests import digest
from cutonce.values.masking import Mask
from cutonce_adapters.base import Json

SKIPPED = "(skipped)"
"""In the scope of a block that an undo left alone: why it did."""
_AS_GIVEN = Template("${{ args }}")


@functools.lru_cache(maxsize=1024)
def _calling(tool_id: str) -> ApplyStep:
    return ApplyStep.model_construct(id="result", call=tool_id, with_=_AS_GIVEN)


@dataclass(frozen=True)
class Block:
    """Steps with the scope that they start from.

    Expressions are pure. Running a block therefore sends exactly what its dry run listed, except where
    an argument needs an earlier call's result.
    """

    steps: Sequence[Step]
    scope: Json
    touches: Sequence[str] = ()
    """What its intent says that all of its writes change."""
    reverts: StepRecord | None = None
    """The write that it takes back, if it is an undo."""
    via: str | None = None
    """The intent, merge or builtin that its calls came through when it was planned."""
    covered: bool = False
    """An earlier write's undo takes all of its writes back."""
    intent: tuple[Intent, Json] | None = None
    """The intent whose `plan` made its scope, and the scope that this began with."""
    inner: dict[int, list["Block"]] = field(default_factory=dict)
    """By the identity of a step that calls an intent, a block for each time that it does."""
    deferred: bool = False
    """It is an inner intent whose reads wait for the run, as it follows writes that it depends on."""
    context: CallContext | None = None
    """In an undo, the policy and the caller that it runs under."""
    run: str | None = None
    """In an undo, the run whose backends it goes to."""
    covers: Sequence[StepRecord] = ()
    """Writes that count as undone once it has run, newest first. It is safe to run it again."""
    needs: frozenset[int] = frozenset()
    """The earlier blocks without which it must not run."""

    def reverted(self) -> Json:
        """What the journal keeps of this with each write of an undo."""
        steps = [self.reverts] if self.reverts else self.covers
        return {"run": self.run or steps[0].plan_id, "steps": [[step.plan_id, step.number] for step in steps]}

    @classmethod
    def calling(cls, call: BackendCall, via: str | None) -> "Block":
        return cls([_calling(call.tool.id)], {"args": call.args}, via=via)


RunBlock = Callable[[Block, Json], Awaitable[None]]
"""Sends the calls of a block, and adds their outcomes to the scope."""


@dataclass(slots=True)
class PlannedCall:
    tool: str
    args: Json
    risk: Risk
    gate: Gate
    redact: Sequence[str]
    origin: tuple[int, int] | None = None
    """The identities of its block and its step."""
    undoable_gate: Gate | None = None
    """Its gate instead, if the plan has an undo for every write."""
    rule: Rule | None = None
    ungrantable: bool = False
    """No grant can stand in for its approval."""
    kinds: Sequence[str] = ()
    """What a grant must cover, if that is less than its whole tool."""
    uncertain: bool = False
    """Whether it is sent, how often, or with what, depends on an earlier write."""
    show: Any = None
    undo: Json | None = None
    leaves: str | None = None
    changes: list[Change] | None = None
    """None if they are unknown."""
    impact: Any = None
    pin: Any = None
    """What must still hold just before it is sent."""
    touches: Sequence[str] | None = ()
    """None while that depends on an earlier write."""
    repeats: bool = False
    """Its `forEach` is known only after earlier writes."""
    labels: Sequence[str] = ()
    """Its tool's."""
    prepared: Prepared | None = None
    """Kept for a plan's first call, which nothing comes between."""

    def is_in_changes(self) -> bool:
        """Whether its changes can stand for it. Its impact may be a warning, or have a text that they lack."""
        texts = [(each["after"] or {}).get("text") for each in self.changes or ()]
        return bool(texts) and UNKNOWN not in texts and not (self.impact and self.risk is Risk.DESTRUCTIVE)

    def masked(self, mask: Mask) -> Json:
        """The tool's name is never masked, or an agent could hide it by passing it as a secret."""
        return {"tool": self.tool, "args": mask.arguments(self.args, self.redact)}


class Mode(Enum):
    APPLY = "It makes an agent's call. A failure rolls it back."
    UNDO = "It takes recorded writes back, those of one run or of many. After a failure it is run again to finish."
    REDO = "It takes the writes of an undo back, so that the first ones stand again, and with them their undos."


class OnConflict(NamedTuple):
    """What an undo does where someone else has changed a thing. With neither, it refuses."""

    skip: bool = False
    force: bool = False
    """It overwrites where it can. That is never against a guard or a `deny`."""

    @property
    def only_skips(self) -> bool:
        return self.skip and not self.force


@dataclass(frozen=True)
class TakingBack:
    """What a plan takes back. It is empty in the mode `APPLY`."""

    runs: Sequence[str] = ()
    finishes: Sequence[str] = ()
    """Earlier attempts that stopped short."""
    backend_ids: dict[str, str] = field(default_factory=dict)
    on_conflict: OnConflict = OnConflict()  # noqa: RUF009
    refusal: Refusal | None = None
    """Why the plan can be shown, and must not run."""
    process: str | None = None
    """That of the person who runs it. None for an agent's undo."""

    def as_json(self) -> Json:
        return {"runs": self.runs, "finishes": self.finishes, "process": self.process}


@dataclass
class Plan:
    calls: list[PlannedCall]
    risk: Risk
    gate: Gate
    conclude: Callable[[list[Json]], Answer | Any]
    """Given each block's scope at its end, returns the intent's result, or a plain tool's whole answer."""
    blocks: list[Block] = field(default_factory=list)
    impact: Any = None
    pin: Any = None
    plain: BackendCall | None = None
    """The plan's one call, if it is a call to a backend's tool, whose answer is passed on."""
    script: Callable[[RunBlock], Awaitable[Json]] | None = None
    """Runs the blocks from within the script that made them, and returns the fields of the answer."""
    reads: Sequence[Prepared] = ()
    """Those that were made to work it out."""
    reads_only: bool = False
    """It is an intent with no `apply`. Its calls have been made, and only its result is held back."""
    backends: frozenset[str] = frozenset()
    """Those that it may call, its undos included."""
    locks: frozenset[str] = frozenset()
    subject: list[str] = field(default_factory=list)
    """What it is about, masked."""
    warning: str | None = None
    """What whoever agrees to it should know."""
    repeats: LastRun | None = None
    """An earlier run of the same call."""
    lowered: bool = False
    """Its gate is lower than it would be without `gates.undoable`."""
    approvers: frozenset[Approvers] = frozenset()
    ttl: float | None = None
    grantable: list[str] | None = field(default_factory=list)
    """What grants must cover: the tool or intent of each call that needs a person. None if no grant will do."""
    grants: dict[str, int] = field(default_factory=dict)
    """The grants that have lowered its gate, and how many calls each covers."""
    charges: list[Charge] = field(default_factory=list)
    mode: Mode = Mode.APPLY
    taking_back: TakingBack = field(default_factory=TakingBack)

    @property
    def written(self) -> set[str]:
        """The backends that it writes to."""
        return {backend_of(call.tool) for call in self.calls if call.risk > Risk.READ}

    def require(self, parts: Iterable[Approvable | None]) -> None:
        """Adds the approvers that these rules or intents name. The shortest time to live counts."""
        for part in filter(None, parts):
            self.approvers |= {part.approvers} if part.approvers else set()
            self.ttl = min(filter(None, [self.ttl, part.ttl]), default=None)

    @property
    def is_empty(self) -> bool:
        return not (self.calls or self.reads_only)

    @property
    def is_rated(self) -> bool:
        """Its impact is what its backend found that it would lose, which the fingerprint leaves out."""
        return bool(self.plain and self.plain.tool.rater and not self.plain.tool.spec.impact)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of each part that is shown. An undo's values are not, and the run reads them afresh."""
        calls = [[call.tool, call.args, call.show, bool(call.undo), call.leaves, call.repeats] for call in self.calls]
        parts = calls, self.pin, joined(call.changes for call in self.calls)
        return ".".join(digest(each)[:32] for each in parts)

    def differs_from(self, fingerprint: str) -> list[str]:
        if "." not in fingerprint:  # A plan from ledger format 1 or 2 has one digest, and showed no changes.
            calls = [[call.tool, call.args, call.undo, call.leaves, call.repeats] for call in self.calls]
            return [] if digest([calls, self.pin]) == fingerprint else ["calls or impact"]
        parts = zip(("calls", "impact", "changes"), self.fingerprint.split("."), fingerprint.split("."), strict=False)
        return [name for name, own, other in parts if own != other]

    def changes(self, mask: Mask) -> list[Change] | None:
        return joined(masked(call.changes, mask, call.redact) for call in self.calls)

    def shown(self, mask: Mask) -> list[Any]:
        return [call.masked(mask) if call.show is None else mask(call.show) for call in self.calls]

    def listed(self, mask: Mask) -> list[Json]:
        """The real calls, for the approver."""
        return [
            {**call.masked(mask), "risk": call.risk.value, "undoable": call.undo is not None}
            | ({"leaves": mask(call.leaves)} if call.leaves else {})
            | ({"forEach": UNKNOWN} if call.repeats else {})
            | ({} if self.mode is Mode.APPLY else {"takesBack": True})
            | ({"labels": list(call.labels)} if call.labels else {})
            | ({"inChanges": True} if call.is_in_changes() else {})
            for call in self.calls
        ]


Planner = Callable[[CallContext, ResolvedCall], Awaitable[Plan]]
