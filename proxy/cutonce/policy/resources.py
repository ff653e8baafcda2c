"""A resource is a kind of thing that a backend keeps, with the tools that read and write it."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationError, WrapValidator, model_validator

from cutonce.policy.expressions import Expression
from cutonce.policy.fields import Expr, Model, OneOrMany, Value, as_template
from cutonce.policy.steps import Step, UndoStep
from cutonce.policy.templates import Template

VERBS = ("create", "update", "put", "delete")


def _called(entry: Any) -> Any:
    return {"call": entry} if isinstance(entry, str) else entry


def _or_else(advice: str) -> WrapValidator:
    """For a key with several shapes: one error, and not one for each."""

    def check(value: Any, validate: Callable[[Any], Any]) -> Any:
        try:
            return validate(value)
        except ValidationError:
            raise ValueError(advice) from None

    return WrapValidator(check)


_Fields = Annotated[dict[str, str | None] | list[str] | str, _or_else("`fields` must be a name, a list or a mapping.")]
_Path = Annotated[str | list[str], _or_else("Each item of `ignore` must be a dotted name, or a list of names.")]


class WriteTool(Model):
    """A tool that writes a resource. Its name alone will do."""

    call: str = Field(description="As `backend.tool`.")
    when: Expr | None = Field(None, description="Which of the tool's calls this is for. Default: all.")
    key: dict[str, Value] = Field({}, description="The parts of the key that are not the argument of that name.")
    fields: _Fields = Field(
        {},
        description="By argument, the field that it sets, or null for none. Or the only fields that can be put back. "
        "Or the one argument that holds the fields.",
    )
    with_: dict[str, Value] = Field({}, description="More arguments, for when an undo calls this tool.")
    after: Value | None = Field(None, description="The whole state after the call, in place of `fields`.")
    undo: OneOrMany[UndoStep] = Field([], description="Steps that put back an object that existed before.")
    listed_by: OneOrMany[Step] = Field([], max_length=1, description="A list that must gain the key in `result`.")
    no_undo: Value | None = Field(None, description="Why a call cannot be undone. Null or empty if it can.")

    @cached_property
    def learns_key(self) -> bool:
        return any(each.needs({"result"}) for each in self.key.values())


_Writes = OneOrMany[Annotated[WriteTool, BeforeValidator(_called, WriteTool | str)]]


class Resource(Model):
    """A kind of object that a backend keeps. The previews, locks and undos of its write tools follow from it."""

    key: OneOrMany[str] = Field(description="The arguments that name one.")
    read: OneOrMany[Annotated[Step, BeforeValidator(_called, Step | str)]] = Field(
        description="The tool that reads one, or steps. A call with no `with` gets the key. The last is `result`."
    )
    value: Annotated[Value, BeforeValidator(as_template)] = Field(
        default_factory=lambda: Template("${{ result.data }}"), description="Its fields. Default: `result.data`."
    )
    absent: Expr = Field(
        default_factory=lambda: Expression("result != null && has(result.status) && result.status == 404"),
        description="When a read's result, failed or not, means that there is none. Default: HTTP 404.",
    )
    ignore: OneOrMany[_Path] = Field([], description="Fields that are not shown, compared or restored.")
    redact: OneOrMany[str] = Field([], description="Fields to mask in what is shown and logged.")
    create: _Writes = Field([], description="Tools that make one. Their `key` may use `result`.")
    update: _Writes = Field([], description="Tools whose other arguments are the fields to change.")
    put: _Writes = Field([], description="Tools that make or replace one at a given key.")
    delete: _Writes = Field([], description="Tools that remove one.")

    @model_validator(mode="after")
    def _ends_with_a_read(self) -> Self:
        if not (self.read and self.read[-1].call) or self.read[-1].for_each or self.read[-1].id:
            raise ValueError("`read` must end with a call that has no `id` or `forEach`. Its answer is `result`.")
        return self

    def writes(self) -> Iterator[tuple[str, int, WriteTool]]:
        return ((verb, i, write) for verb in VERBS for i, write in enumerate(getattr(self, verb)))
