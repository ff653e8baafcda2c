"""The steps that intents, tools and undos are written in."""

from collections.abc import Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from cutonce.policy.expressions import Expression
from cutonce.policy.fields import Arguments, Count, Expr, Identifier, Model, OneOrMany, Pattern, Value, Wait
from cutonce.policy.templates import Location, Template

_KINDS = ("call", "value", "require")
_BELONGS_TO = {
    "message": "require",
    "deny": "require",
    "dry_run": "call",
    **dict.fromkeys(("with_", "allow_error", "idempotent", "show", "undo", "after", "leaves", "repeat"), "call"),
}


class Repeat(Model):
    """Makes a read again, for pages or to wait. Its `with` sees `attempt`, from 1, and `last`, the previous result."""

    until: Expr = Field(description="Ends the repeats when it holds for a `result`.")
    max: Count = Field(description="The step fails if `until` has not held after this many calls.")
    every: Wait = Field(0.0, description="The pause between calls.")


class Step(Model):
    """One of `call`, `value` or `require`. Steps run in order, and a skipped step's outcome is null."""

    id: Identifier | None = Field(None, description="The name of this step's outcome in later expressions.")
    when: Expr | None = Field(None, description="Skips the step, or with `forEach` the item, unless true.")
    for_each: Expr | None = Field(None, description="Runs the step once for each `item` of this list.")
    call: str | None = Field(None, description="The tool to call, as `backend.tool`, or an intent.")
    with_: Arguments = Field(default_factory=lambda: Template({}), description="The call's arguments.")
    allow_error: Pattern | None = Field(None, description="Lets a read's error through if its text matches.")
    dry_run: bool = Field(
        False, description="In a `plan`: trusts the call not to write, whatever its risk. A denied one is skipped."
    )
    value: Value | None = Field(None, description="A value to work out and name.")
    require: Expr | None = Field(None, description="Stops with `message` unless true.")
    message: Value | None = Field(None, description="What the agent is told if `require` does not hold.")
    deny: bool = Field(False, description="A `require` that does not hold answers `denied`, not `failed`.")
    repeat: Repeat | None = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        kinds = [kind for kind in _KINDS if getattr(self, kind) is not None]
        if len(kinds) != 1:
            raise ValueError("A step needs exactly one of `call`, `value` or `require`.")
        for name in sorted(self.model_fields_set):
            if _BELONGS_TO.get(name, kinds[0]) != kinds[0]:
                key = type(self).model_fields[name].alias
                raise ValueError(f"`{key}` belongs to a `{_BELONGS_TO[name]}` step, and this is a `{kinds[0]}` step.")
        return self

    @property
    def calls_intent(self) -> bool:
        return self.call is not None and "." not in self.call

    @cached_property
    def expressions(self) -> list[tuple[Location, Expression]]:
        """Those that running the step itself evaluates."""
        names = ("for_each", "when", "with_", "rows", "value", "require", "message")
        return list(expressions_of(self, *(each for each in names if hasattr(self, each))))

    @cached_property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(expression.names for _, expression in self.expressions))


class UndoStep(Step):
    """A step that takes a write back. It may also read, and `require` that the data is unchanged."""

    idempotent: bool = Field(False, description="The call does no harm if the write never happened, or if repeated.")
    rows: SkipJsonSchema[Value | None] = None
    """Set in the undo of a SQL write: the rows that the call restores or, with `dryRun`, checks."""

    @cached_property
    def source(self) -> dict[str, Any]:
        """The step as it was written."""
        return self.model_dump(by_alias=True, exclude_unset=True)


COVERED = {"value": "covered"}
"""`undo: covered` as a step, which does nothing."""


def _covered(undo: Any) -> Any:
    if isinstance(undo, str) and undo != "covered":
        raise ValueError("`undo` must be a step, a list of steps, or `covered`.")
    return [COVERED] if undo == "covered" else undo


class Reversal(Model):
    """How a write is taken back."""

    after: OneOrMany[Step] = Field([], description="Reads made right after the write, kept for its undo.")
    undo: Annotated[OneOrMany[UndoStep], BeforeValidator(_covered)] = Field(
        [], description="The steps that take the write back, or `covered` if an earlier write's undo does."
    )
    leaves: Value | None = Field(None, description="What stays behind after a rollback.")

    @property
    def covered(self) -> bool:
        return [step.source for step in self.undo] == [COVERED]


class ApplyStep(Reversal, Step):
    """A step that may write. Every write but the last needs `undo` or `leaves`. Undos run in reverse order."""

    show: Value | None = Field(None, description="What the plan lists for this call.")


def expressions_of(model: Model, *fields: str) -> Iterator[tuple[Location, Expression]]:
    for name in fields:
        yield from located(getattr(model, name), (str(type(model).model_fields[name].alias),))


def expressions_in(part: Any) -> Iterator[Expression]:
    """All that are anywhere in a part of a policy."""
    return (expression for _, expression in located(part))


def located(part: Any, at: Location = ()) -> Iterator[tuple[Location, Expression]]:
    if isinstance(part, Expression):
        yield at, part
    elif isinstance(part, Template):
        yield from (((*at, *below), hole) for below, hole in part.holes)
    elif isinstance(part, Model):
        for name, field in type(part).model_fields.items():
            yield from located(getattr(part, name), (*at, str(field.alias)))
    elif isinstance(part, dict | list):
        for key, each in part.items() if isinstance(part, dict) else enumerate(part):
            yield from located(each, (*at, key))


def ids(steps: "list[Step] | list[UndoStep] | list[ApplyStep]") -> set[str]:
    return {step.id for step in steps if step.id}
