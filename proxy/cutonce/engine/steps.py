"""Runs steps in order. What a `call` does is up to the caller: read, rehearse, write or undo."""

from collections.abc import Awaitable, Callable, Iterator, Sequence, Set
from typing import Any, TypeVar

from cutonce.answers import Refusal, Result, Status
from cutonce.policy.expressions import ExpressionError, Scope
from cutonce.policy.steps import Step
from cutonce_adapters.base import Json

S = TypeVar("S", bound=Step)

_LONGEST_ERROR = 2000


async def perform(steps: Sequence[S], scope: Json, call: Callable[[S, Scope], Awaitable[Any]]) -> None:
    """Adds the outcome of each step that has an `id` to `scope`."""
    for step in steps:
        outcomes: list[Any] = []
        for local in turns(step, scope):
            if step.when and not step.when.holds(local):
                outcomes.append(None)
            else:
                outcomes.append(await call(step, local) if step.call else _evaluate(step, local))
        if step.id:
            scope[step.id] = outcomes if step.for_each else outcomes[0]


def turns(step: Step, scope: Json) -> Iterator[Json]:
    """The scope of each time that a step runs."""
    if step.for_each is None:
        yield scope
        return
    items = step.for_each.evaluate(scope)
    if not isinstance(items, list):
        raise ExpressionError(f"`forEach` needs a list, and `{step.for_each.source}` is not one.")
    for item in items:
        yield {**scope, "item": item}


def arguments(step: Step, scope: Scope, late: Set[str] = frozenset()) -> Json:
    args = step.with_.render(scope, late)
    if not isinstance(args, dict):
        raise ExpressionError(f"The `with` of `{step.call}` must give a map of arguments.")
    return args


def checked(step: Step, result: Result) -> Result:
    """A read's result, unless it is an error that the step does not allow."""
    if result.ok or (step.allow_error and step.allow_error.search(result.text)):
        return result
    raise failure(str(step.call), result)


def failure(tool: str, result: Result) -> Refusal:
    return Refusal(Status.FAILED, f"`{tool}` failed: {result.text[:_LONGEST_ERROR] or 'it gave no reason.'}")


def _evaluate(step: Step, scope: Scope) -> Any:
    if step.require is None:
        return step.value.render(scope) if step.value else None
    if not step.require.holds(scope):
        reason = step.message.text(scope) if step.message else f"`{step.require.source}` does not hold."
        raise Refusal(Status.FAILED, reason)
    return True
