"""Walks through steps in order. What a `call` does is up to the caller: read, list, write, undo or only decide."""

from collections.abc import Awaitable, Callable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from cutonce.answers import Refusal, Result, Status
from cutonce.policy.expressions import UNKNOWN, Expression, ExpressionError, Scope
from cutonce.policy.steps import Step
from cutonce_adapters.base import Json

Errors = tuple[type[Exception], ...]

_LONGEST_ERROR = 2000


@dataclass(frozen=True, slots=True)
class Visit:
    """One time that a step runs."""

    step: Step
    scope: Json
    unresolved: Set[str]
    """Names whose values come from calls that have not been made."""
    repeats: bool = False
    """The step's `forEach` is not known yet, so this visit stands for all of its items."""
    uncertain: bool = False
    """The step's `when` is not known yet."""

    @property
    def tool_id(self) -> str:
        return str(self.step.call)

    def arguments(self) -> Json:
        args = self.step.with_.render(self.scope, self.unresolved)
        if not isinstance(args, dict):
            raise ExpressionError(f"The `with` of `{self.step.call}` must give a map of arguments.")
        return args

    def checked(self, result: Result) -> Result:
        """The call's result, unless it is an error that the step does not allow."""
        if result.ok or (self.step.allow_error and self.step.allow_error.search(result.text)):
            return result
        raise failure(self.tool_id, result)


async def walk(
    steps: Sequence[Step], scope: Json, call: Callable[[Visit], Awaitable[Any]], excused: Errors = ()
) -> None:
    """Adds the outcome of each step that has an `id` to `scope`.

    `call` returns `UNKNOWN` for a call that it does not make. All that depends on it is then unknown too, and so is an
    expression that raises one of the `excused` errors.
    """
    unresolved = frozenset(name for name, value in scope.items() if value is UNKNOWN)
    for step in steps:
        outcomes: list[Any] = [UNKNOWN]
        if step.call or not step.names & unresolved:
            outcomes = [
                visit and (await call(visit) if step.call else _evaluate(visit, excused))
                for visit in _visits(step, scope, unresolved, excused)
            ]
        if step.id and any(each is UNKNOWN for each in outcomes):
            scope[step.id], unresolved = UNKNOWN, unresolved | {step.id}
        elif step.id:
            scope[step.id] = outcomes if step.for_each else outcomes[0]


def failure(tool: str, result: Result) -> Refusal:
    return Refusal(Status.FAILED, f"`{tool}` failed: {result.text[:_LONGEST_ERROR] or 'it gave no reason.'}")


def _visits(step: Step, scope: Json, unresolved: Set[str], excused: Errors) -> Iterator[Visit | None]:
    """Yields None for each time that `when` skips the step."""

    def known(expression: Expression, evaluate: Callable[[Scope], Any], local: Scope) -> Any:
        try:
            return UNKNOWN if expression.names & unresolved else evaluate(local)
        except excused:
            return UNKNOWN

    scopes, repeats = iter([scope]), False
    if step.for_each:
        items = known(step.for_each, step.for_each.evaluate, scope)
        if repeats := items is UNKNOWN:
            items, unresolved = [UNKNOWN], unresolved | {"item"}
        elif not isinstance(items, list):
            raise ExpressionError(f"`forEach` needs a list, and `{step.for_each.source}` is not one.")
        scopes = ({**scope, "item": item} for item in items)
    for local in scopes:
        wanted = known(step.when, step.when.holds, local) if step.when else True
        yield Visit(step, local, unresolved, repeats, wanted is UNKNOWN) if wanted else None


def _evaluate(visit: Visit, excused: Errors) -> Any:
    step, scope = visit.step, visit.scope
    if visit.repeats or visit.uncertain:
        return UNKNOWN
    try:
        if step.require is None:
            return step.value.render(scope) if step.value else None
        if step.require.holds(scope):
            return True
    except excused:
        return UNKNOWN
    raise Refusal(
        Status.FAILED, step.message.text(scope) if step.message else f"`{step.require.source}` does not hold."
    )
