"""Walks through steps in order. What a `call` does is up to the caller: read, list, write, undo or only decide."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cutonce.calls.answers import Refusal, Result, Status
from cutonce.engine.context import CallContext
from cutonce.policy.expressions import UNKNOWN, Expression, ExpressionError, NotYetKnown, Scope, excerpt
from cutonce.policy.steps import Step
from cutonce.values.offload import offload
from cutonce_adapters.base import Json

T = TypeVar("T")
Errors = tuple[type[Exception], ...]

_AT_ONCE = 8
_LONGEST_ERROR = 2000
_BATCH = 20
"""How many items of a `forEach` are worked out before other calls get a turn."""


class Unmet(Refusal):
    """A `require` does not hold."""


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
    given: Any = None
    """What the `with` of a `call` came to, or the error that it raised."""

    @property
    def tool_id(self) -> str:
        return str(self.step.call)

    def arguments(self) -> Json:
        if isinstance(self.given, Exception):
            raise self.given
        if not isinstance(self.given, dict):
            problem = f"must give a map of arguments, and gives {excerpt(self.given)}"
            raise ExpressionError(f"The `with` of `{self.step.call}` {problem}.")
        return self.given

    def attempt(self, number: int, last: Result | None) -> "Visit":
        """This visit as one attempt of its `repeat`. An earlier step that has taken either name keeps it."""
        scope = {"attempt": number, "last": last} | self.scope
        return replace(self, scope=scope, given=_given(self.step, scope, self.unresolved))

    def checked(self, result: Result) -> Result:
        """The call's result, unless it is an error that the step does not allow."""
        if result.ok or (self.step.allow_error and self.step.allow_error.search(result.text)):
            return result
        raise failure(self.tool_id, result)


async def walk(
    steps: Sequence[Step],
    scope: Json,
    call: Callable[[Visit], Awaitable[Any]],
    excused: Errors = (),
    *,
    together: Callable[[list[Visit]], Awaitable[list[Any]]] | None = None,
) -> None:
    """Adds the outcome of each step that has an `id` to `scope`.

    `call` returns `UNKNOWN` for a call that it does not make. All that depends on it is then unknown too, and so is an
    expression that raises one of the `excused` errors. `together` takes the calls of a `forEach` all at once.
    """
    unresolved = frozenset(name for name, value in scope.items() if value is UNKNOWN)
    for step in steps:
        outcomes: list[Any] = [UNKNOWN]
        if step.call or not step.names & unresolved:
            visits = _visits(step, scope, unresolved, excused)
            used = [scope.get(name) for name in step.names]
            if step.call and step.for_each and together:
                every = [visit async for visit in _paced(visits, used)]
                results = iter(await together([visit for visit in every if visit]))
                outcomes = [visit and _with_item(visit, next(results)) for visit in every]
            elif step.call:
                outcomes = [visit and _with_item(visit, await call(visit)) async for visit in _paced(visits, used)]
            else:
                values = (visit and _evaluate(visit, excused) for visit in visits)
                outcomes = [value async for value in _paced(values, used)]
        if step.id and any(each is UNKNOWN for each in outcomes):
            scope[step.id], unresolved = UNKNOWN, unresolved | {step.id}
        elif step.id:
            scope[step.id] = outcomes if step.for_each else outcomes[0]


async def side_by_side(work: Sequence[Callable[[], Awaitable[T]]]) -> list[T]:
    """Runs reads a few at a time, and keeps their order. After a failure no more start, and the first one is raised."""
    results: dict[int, T] = {}
    errors: dict[int, Exception] = {}
    waiting = enumerate(work)

    async def worker() -> None:
        for i, each in waiting:
            try:
                results[i] = await each()
            except Exception as error:
                errors[i] = error
            if errors:
                return

    await (asyncio.gather(*(worker() for _ in work[:_AT_ONCE])) if len(work) > 1 else worker())
    if errors:
        raise errors[min(errors)]
    return [results[i] for i in range(len(work))]


def _with_item(visit: Visit, outcome: Any) -> Any:
    for result in (outcome if isinstance(outcome, list) else [outcome]) if visit.step.for_each else ():
        if isinstance(result, Result):
            result.extra["item"] = visit.scope["item"]
    return outcome


def failure(tool: str, result: Result) -> Refusal:
    return Refusal(Status.FAILED, f"`{tool}` failed: {result.text[:_LONGEST_ERROR] or 'it gave no reason.'}")


async def _paced(work: Iterator[T], used: Any) -> AsyncIterator[T]:
    """Draws a step's work in batches, off the event loop if what it uses is large, and lets other calls run between."""
    while True:
        batch: list[T] = []
        error = None
        try:
            await offload(used, batch.extend, itertools.islice(work, _BATCH))
        except Exception as raised:
            error = raised  # It counts only once the items before it have run.
        for each in batch:
            yield each
        if error:
            raise error
        if len(batch) < _BATCH:
            return
        await asyncio.sleep(0)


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
            raise ExpressionError(f"`forEach` needs a list, and `{step.for_each.source}` is {excerpt(items)}.")
        scopes = ({**scope, "item": item} for item in items)
    for local in scopes:
        wanted = known(step.when, step.when.holds, local) if step.when else True
        given = _given(step, local, unresolved) if wanted and step.call else None
        yield Visit(step, local, unresolved, repeats, wanted is UNKNOWN, given) if wanted else None


def _given(step: Step, scope: Scope, unresolved: Set[str]) -> Any:
    try:
        return step.with_.render(scope, unresolved)
    except (ExpressionError, NotYetKnown) as error:
        return error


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
    raise Unmet(
        Status.DENIED if step.deny else Status.FAILED,
        step.message.text(scope) if step.message else f"`{step.require.source}` does not hold.",
    )


async def repeated(
    context: CallContext, visit: Visit, read: Callable[[Visit], Awaitable[Result]]
) -> Result | list[Result]:
    """Makes a step's call once, or as its `repeat` says."""
    if (repeat := visit.step.repeat) is None:
        return await read(visit)
    results: list[Result] = []
    while True:
        if context.sender.check_stop:
            await context.sender.check_stop()
        attempt = visit.attempt(len(results) + 1, results[-1] if results else None)
        results.append(result := await read(attempt))
        if await offload(result, repeat.until.holds, {**attempt.scope, "result": result}):
            return results
        if len(results) >= repeat.max:
            until = " ".join(repeat.until.source.split())
            reason = f"`{visit.tool_id}` was called {repeat.max:,} times (repeat.max), and `{until}` never held."
            raise Refusal(Status.FAILED, reason)
        if not await context.sender.pause(repeat.every, f"Waiting on {visit.tool_id}", context.sender.check_stop):
            raise Refusal(Status.FAILED, "The proxy is shutting down, so it stopped waiting. Repeat the call shortly.")
