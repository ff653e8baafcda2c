"""The shape of a policy."""

import fnmatch
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, model_validator

from cutonce.calls.caller import CALLED, Caller
from cutonce.policy.auth import Auth
from cutonce.policy.expressions import UNKNOWN, ExpressionError, NotYetKnown, Scope
from cutonce.policy.fields import (
    Arguments,
    Count,
    Duration,
    Expr,
    Gate,
    GateName,
    InputSchema,
    Model,
    Name,
    OneOrMany,
    Risk,
    RiskName,
    Size,
    Value,
    as_template,
)
from cutonce.policy.resources import Resource, WriteTool
from cutonce.policy.settings import Approvals, Audit, BackendSpec, LedgerPlace, Limits, Opa, Server
from cutonce.policy.shell import Shell
from cutonce.policy.steps import ApplyStep, Reversal, Step, expressions_in

Builtin = Literal["apply", "batch", "find", "script", "undo"]
CLIENT = "client"
"""The backend that stands for a coding agent's own tools, in a policy that declares none of that name."""


S = TypeVar("S", bound=Step)


def backend_of(tool: str) -> str:
    """A backend's name has no dot, so in `backend.tool` the first one ends it."""
    return tool.partition(".")[0]


class Matcher(Model):
    tools: OneOrMany[str] = Field(description="Globs over `backend.tool`, by the backend's own names. Case matters.")
    when: Expr | None = Field(None, description="Must also hold. If it fails to evaluate, the call is denied.")
    reason: str = Field("", description="What a denied agent is told, and what `explain` shows.")

    @cached_property
    def globs(self) -> re.Pattern[str] | None:
        wild = [fnmatch.translate(glob) for glob in self.tools if re.search(r"[*?[]", glob)]
        return re.compile("|".join(wild)) if wild else None

    def covers(self, tool: str) -> bool:
        return tool in self.tools or bool(self.globs and self.globs.match(tool))


class Deny(Matcher):
    """Refuses matching calls, whatever the rules say. `tools` may also hold an intent's or a merge's exact name."""


class Approvers(Model):
    """Who must approve."""

    role: str | None = Field(None, description="A role that each of them must have.")
    count: Count = Field(1, description="How many different people.")


class Approvable(Model):
    """What a rule and an intent can say of approvals."""

    approvers: Approvers | None = Field(None, description="Makes the gate `approve`, and says who must pass it.")
    ttl: Duration | None = Field(None, description="How long its plans live, in place of `approvals.ttl`.")
    gate: GateName | None = None

    @model_validator(mode="after")
    def _asks_its_approvers(self) -> Self:
        if self.approvers and self.gate not in (None, Gate.APPROVE):
            raise ValueError(f"Nobody is asked under the gate `{self.gate}`. Remove `gate`, or `approvers`.")
        return self

    @property
    def own_gate(self) -> Gate | None:
        return Gate.APPROVE if self.approvers else self.gate


class Budget(Matcher):
    """A cap on the count or the sum of writes in a window of time."""

    amount: Expr | None = Field(None, description="What one call spends. Default: 1.")
    max: Annotated[float, Field(ge=0, allow_inf_nan=False)] = Field(description="How much may be spent.")
    window: Duration = Field(description="The time in which `max` may be spent.")
    per: Literal["caller", "session", "all"] = Field("caller", description="Whose spending adds up.")
    then: Literal["approve", "deny"] = Field("approve", description="The gate past `max`.")

    def account(self, caller: Caller) -> str:
        """Whose share a call spends. Empty for everyone's."""
        return {"caller": caller.id, "session": f"{caller.id} in {caller.session}", "all": ""}[self.per]

    def amount_in(self, scope: Scope) -> float:
        """Raises `NotYetKnown` or `ExpressionError` if it cannot be told."""
        amount = self.amount.evaluate(scope) if self.amount else 1
        if amount is UNKNOWN:
            raise NotYetKnown
        if type(amount) not in (int, float) or not 0 <= amount < 1e300:
            raise ExpressionError("its `amount` is not a number of at least 0.")
        return float(amount)


class Rule(Approvable, Matcher):
    """Gives matching calls a risk, a gate or both. The first match decides."""

    risk: RiskName | None = Field(None, description="Default: that of the next matching rule, or `unlisted`.")
    gate: GateName | None = Field(None, description="Overrides the risk's gate.")
    trust_undo: bool = Field(
        True,
        description="Whether `gates.undoable` applies to these calls. "
        "False in a rule with no `when` becomes the default of every rule for its tools.",
    )

    @model_validator(mode="after")
    def _decides(self) -> Self:
        if self.risk is None and self.own_gate is None:
            raise ValueError("A rule needs a `risk`, a `gate` or both.")
        return self


class Gates(Model):
    read: GateName = Field(Gate.ALLOW, description="For a call that changes nothing.")
    reversible: GateName = Field(Gate.PREVIEW, description="For a write that loses nothing.")
    undoable: GateName | None = Field(None, description="For a reversible plan with an undo for every write.")
    destructive: GateName = Field(Gate.APPROVE, description="For any other write.")

    def of(self, risk: Risk, *, undoable: bool = False) -> Gate:
        gate: Gate = getattr(self, risk)
        return self.undoable or gate if undoable and risk is Risk.REVERSIBLE else gate


class Planned(Model):
    """What a tool and an intent have in common."""

    plan: list[Step] = Field([], description="Reads made for the preview, and again just before the write.")
    impact: Value | None = Field(None, description="What would change. If it differs at apply, the plan is stale.")
    pin: Value | None = Field(None, description="Replaces the impact in the stale check.")
    destructive_when: Expr | None = Field(None, description="Raises the risk to destructive. It sees what `plan` read.")
    returns: Value | None = Field(None, description="Replaces a tool's result, or gives an intent's.")
    touches: Annotated[Value | None, BeforeValidator(as_template)] = Field(
        None, description="An expression that names what a call changes or reads, for locks: a text or a list of texts."
    )


class NativeDryRun(Model):
    """The backend's own dry run. Its answer is `preview`, and the default `impact`. It is trusted not to write."""

    with_: Arguments = Field(description="The arguments that make the backend preview.")
    when: Expr | None = Field(None, description="The calls that it works for.")


class PlannedRead(Model):
    """How a read is answered, while a plan is made, if an earlier write of that plan changes what it reads."""

    plan: list[Step] = Field([], description="The reads that are needed to work out `resource`.")
    resource: Value = Field(description="What the tool reads, by the name that `changes` gives it.")
    data: Value = Field(description="The read's data, from `state`: the earlier write's `after`. Null if unknown.")
    text: Value | None = Field(None, description="The read's text. Default: its data as JSON.")


class Sql(Model):
    """Says that a tool carries SQL. Its writes then show their rows, check themselves and have an undo."""

    dialect: Literal["postgresql", "sqlite"] = Field(description="The kind of database.")
    argument: str = Field("sql", description="The argument that holds the statement.")
    read: str | None = Field(None, description="The tool that takes queries, if this one does not.")
    rows: Value = Field(description="A `result`'s rows: a list of maps, or the text that Python prints for one.")
    error: Value | None = Field(None, description="The database's message in a failed `result`. Default: its text.")
    redact: OneOrMany[str] = Field([], description="Columns to mask in changes, beside those named like secrets.")
    max_rows: Count = Field(20_000, description="A write of more rows is only counted, and has no undo.")
    max_bytes: Size = Field(8 << 20, description="Nor has one whose rows are larger than this in all.")
    timeout: Duration = Field(10.0, description="The time limit of a query that plans a write.")


class ToolSpec(Reversal, Planned):
    """Changes how a backend's tool is listed, previewed and undone, also when an intent calls it."""

    name: Name | None = Field(None, description="What agents see in place of the backend's name for it.")
    description: str | None = Field(None, description="What agents see in place of the backend's description.")
    hidden: bool = Field(False, description="Only intents and merges can call it.")
    listed: bool = Field(False, description="Keeps it in the list although the `find` builtin is there.")
    fixed: dict[str, Value] = Field({}, description="Arguments that the policy sets. They leave the schema.")
    redact: OneOrMany[str] = Field([], description="Arguments to mask in what is shown and logged, such as `a.b`.")
    redact_values: Value | None = Field(None, description="Secrets within the arguments, to mask wherever they appear.")
    redact_result: OneOrMany[str] = Field([], description="Paths of its result to mask, from the agent too.")
    native_dry_run: NativeDryRun | None = None
    planned_read: PlannedRead | None = None
    sql: Sql | None = None
    changes: Value | None = Field(
        None,
        description="What a call changes: a `resource` with its fields `before` and `after`, or a list of such. "
        "Until the write has been answered, `result` and the ids of the `after` steps are null.",
    )

    def steps(self) -> Iterator[Step]:
        yield from (*self.plan, *self.after, *self.undo, *(self.planned_read.plan if self.planned_read else ()))


class Replacement(Model):
    """A tool that an intent hides. A call to it is rewritten into the intent or, for a bare name, denied."""

    tool: str = Field(description="As `backend.tool`.")
    when: Expr | None = Field(None, description="If false, the call is denied and told to use the intent.")
    with_: Arguments | None = Field(None, description="The intent's arguments. Default: the agent's.")

    @property
    def rewrites(self) -> bool:
        return not (self.when and self.when.source == "false")


def _replacement(entry: Any) -> Any:
    return {"tool": entry, "when": "false"} if isinstance(entry, str) else entry


class Declared(Model):
    """A tool that the policy itself declares."""

    description: str = Field("", description="What agents read about it.")
    input: InputSchema = Field({"type": "object", "properties": {}}, description="The JSON Schema of its arguments.")


class Intent(Approvable, Planned, Declared):
    """One tool for one decision: `plan` steps that read, then `apply` steps that write, all or nothing."""

    replaces: list[Annotated[Replacement, BeforeValidator(_replacement, Replacement | str)]] = []
    apply: list[ApplyStep] = Field([], description="Its writes. An intent needs `apply`, `returns` or both.")
    gate: GateName | None = Field(None, description="The least strict gate that a call may pass.")

    @model_validator(mode="after")
    def _does_something(self) -> Self:
        if not self.apply and self.returns is None:
            raise ValueError("An intent needs `apply`, `returns` or both.")
        return self

    def steps(self) -> Iterator[Step]:
        yield from self.plan
        for step in self.apply:
            yield from (step, *step.after, *step.undo)


class MergeRoute(Model):
    when: Expr | None = Field(None, description="Which calls take this route. Default: all.")
    call: str | None = Field(None, description="The `backend.tool` to call, under its own rules. It is hidden.")
    with_: Arguments | None = Field(None, description="Default: the arguments that the target declares.")
    error: Value | None = Field(None, description="Answers `invalid` with this text.")

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.call is None) == (self.error is None) or (self.error and self.with_):
            raise ValueError("A route needs either `call`, with or without `with`, or `error`.")
        return self


class Merge(Declared):
    """Overlapping tools as one. The first route whose `when` holds takes the call."""

    routes: list[MergeRoute] = Field(min_length=1, description="Each has `call` or `error`.")


class Tripwire(Declared):
    """A decoy tool that reaches no backend. A call is denied, counted and notified."""

    message: str = Field("This tool is not enabled.", description="What the agent is told.")


class Policy(Model):
    """A Cutonce policy."""

    version: Literal[1] = Field(description="The format of this file.")
    backends: dict[Name, BackendSpec] = {}
    rules: list[Rule] = []
    deny: list[Deny] = []
    budgets: dict[Name, Budget] = {}
    unlisted: Literal["guess", "destructive", "deny"] = Field("guess", description="For calls that no rule matches.")
    gates: Gates = Field(
        default_factory=Gates, description="The gate of each risk: what must happen before a call runs."
    )
    resources: dict[Name, Resource] = {}
    tools: dict[str, ToolSpec] = Field({}, description="Changes to backends' tools, by `backend.tool`.")
    intents: dict[Name, Intent] = {}
    merges: dict[Name, Merge] = {}
    tripwires: dict[Name, Tripwire] = {}
    builtins: list[Builtin] = Field([], description="The proxy's own tools that agents get.")
    shell: Shell = Field(default_factory=Shell)
    approvals: Approvals = Field(
        default_factory=Approvals, description="How long plans stay valid, and how people hear of them."
    )
    opa: Opa | None = None
    ledger: LedgerPlace | None = Field(None, description="A path or a `postgresql://` URL. Default: a local file.")
    server: Server = Field(default_factory=Server, description="How HTTP is served.")
    auth: Auth = Field(default_factory=Auth, description="Who may call, and who may approve.")
    limits: Limits = Field(default_factory=Limits, description="Caps on sizes, counts and times.")
    audit: Audit = Field(default_factory=Audit, description="What the audit log keeps.")

    @cached_property
    def redacted_names(self) -> frozenset[str]:
        """The last part of every name under `redact`. A result's field of such a name may be the same secret."""
        return frozenset(name.rpartition(".")[2] for spec in self.tools.values() for name in spec.redact)

    @cached_property
    def resource_writes(self) -> dict[str, list[tuple[str, str, int, WriteTool]]]:
        """By tool, each resource and verb that it is listed under, with its place in that list."""
        found: dict[str, list[tuple[str, str, int, WriteTool]]] = {}
        for name, resource in self.resources.items():
            for verb, i, write in resource.writes():
                found.setdefault(write.call, []).append((name, verb, i, write))
        return found

    @cached_property
    def asks_called(self) -> bool:
        """Whether some expression uses `called()`. Only then are a session's calls kept for it."""
        return any(CALLED in expression.names for expression in expressions_in(self))

    def reach(self, steps: Iterator[Step]) -> set[str]:
        """Every tool that these steps can lead to, through the tools' own plans and undos too."""
        found: set[str] = set()
        waiting = list(steps)
        while waiting:
            if (tool := waiting.pop().call) and tool not in found:
                found.add(tool)
                part = self.tools.get(tool) or self.intents.get(tool)
                waiting += part.steps() if part else ()
                waiting += (
                    step for name, *_ in self.resource_writes.get(tool, ()) for step in self.resources[name].read
                )
        return found - self.intents.keys()

    def flatten(self, steps: Iterable[S], *parts: Literal["plan", "apply"]) -> Iterator[Step | S]:
        """The steps, with these parts of each inner intent in place of the step that calls it."""
        for step in steps:
            inner = self.intents.get(str(step.call))
            yield from (
                self.flatten([each for part in parts for each in getattr(inner, part)], *parts) if inner else [step]
            )

    def inner_intents(self, name: str) -> set[str]:
        """The intents that this one calls, directly or through others."""
        found, waiting = set[str](), [name]
        while waiting:
            intent = self.intents[waiting.pop()]
            called = {str(step.call) for step in (*intent.plan, *intent.apply)} & self.intents.keys() - found
            found |= called
            waiting += called
        return found

    def vars_for(self, tools: set[str]) -> dict[str, Any]:
        """An intent or a merge sees the `vars` of the backends that it calls."""
        used = set(map(backend_of, tools))
        return {k: v for name, spec in self.backends.items() if name in used for k, v in spec.vars.items()}
