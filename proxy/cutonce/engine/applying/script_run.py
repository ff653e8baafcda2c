"""Applies a script by running it once more, with each write sent in its place and each later read made for real.

So the script takes the branches that real results decide. It may make only the writes of its plan, in their order.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from cutonce.calls.answers import Answer, Refusal, Result, Status
from cutonce.calls.changes import agrees
from cutonce.engine.context import CallContext
from cutonce.engine.planning.plan import Plan, RunBlock
from cutonce.engine.reporting.brief import fitted
from cutonce.engine.resolving.entry import checked, enter
from cutonce.policy.expressions import ExpressionError, NotYetKnown, has_unknown
from cutonce_adapters.base import Json
from cutonce_adapters.interpreter import Call, Pending, ScriptError, ToolFailed, Written

Answering = Callable[[Call], Awaitable[Any]]


class Write(NamedTuple):
    made: Call
    plan: Plan


class ScriptRun:
    def __init__(self, context: CallContext, writes: Sequence[Write], known: dict[int, Any], read: Answering) -> None:
        """`known` has answers from before the first write, by the call's number. `read` answers a call that is not the
        next write, and gives `Pending` only if it has nothing to do."""
        self._context = context
        self._waiting = deque(writes)
        self._known = known
        self._read = read
        self._results: dict[int, Any] = {}

    async def apply(self, interpret: Callable[[Answering], Awaitable[Any]], run_block: RunBlock) -> Json:
        """Returns the fields that the answer gains."""
        value = reason = None
        try:
            value = await interpret(lambda made: self._answer(made, run_block))
        except ScriptError as error:
            problem = at_line(error.line, error.message)
            if self._waiting:
                raise Refusal(Status.FAILED, problem) from None
            reason = self._context.mask(f"Every write was applied, and then the script failed. {problem}")
        if self._waiting:
            raise deviation(self._waiting[0].made, "was not called")
        returned = fitted({"returned": list(self._results.values())})["returned"]
        if value is None:
            return {"result": returned, "reason": reason}
        return {"result": self._context.shortened(value), "returned": returned}

    async def _answer(self, made: Call, run_block: RunBlock) -> Any:
        if made.number in self._known:
            if isinstance(answer := self._known.pop(made.number), ToolFailed):
                raise answer
        elif self._waiting and self._is(self._waiting[0].made, made):
            return Written(await self._send(self._waiting.popleft(), made, run_block))
        else:
            answer = await self._read(made)
        return Written(None) if isinstance(answer, Pending) else answer

    def _is(self, shown: Call, made: Call) -> bool:
        return shown.name == made.name and agrees(filled(shown.kwargs, self._part), made.kwargs, ())

    def _part(self, pending: Pending) -> Any:
        value: Any = self._results
        try:
            for key in pending.path:
                value = value[key]
        except (LookupError, TypeError):
            return None  # As `get` has it. With brackets, the script has failed before it comes here.
        return value

    async def _send(self, write: Write, made: Call, run_block: RunBlock) -> Any:
        context, plan = self._context, write.plan
        scopes = [dict(block.scope) for block in plan.blocks]
        if plan.plain and has_unknown(plan.plain.args):
            call = await enter(context, made.name, await checked(made.kwargs, context.policy.limits), nested=True)
            context.enforce_named(call, plan.risk)
            if call.tool is not plan.plain.tool:
                raise deviation(made, "would go to another tool")
            scopes[0]["args"] = call.args
        for block, scope in zip(plan.blocks, scopes, strict=True):
            await run_block(block, scope)
        try:
            result = plain(context.hide(plan.conclude(scopes)))
        except (ExpressionError, NotYetKnown):
            result = None  # The write stands, whatever is wrong with its `returns`.
        self._results[write.made.number] = context.notes.returned[made.name] = result
        return result


def deviation(made: Call, what: str) -> Refusal:
    reason = f"After the writes before it, `{made.name}` {what}, so the script no longer does what was shown."
    return Refusal(Status.FAILED, at_line(made.line, f"{reason} Put what depends on those writes in a second script."))


def filled(value: Any, fill: Callable[[Pending], Any]) -> Any:
    """With something else in the place of each result that a write has not given yet."""
    if isinstance(value, dict):
        return {key: filled(each, fill) for key, each in value.items()}
    if isinstance(value, list):
        return [filled(each, fill) for each in value]
    return fill(value) if isinstance(value, Pending) else value


def plain(value: Any) -> Any:
    return Result(value.result).value if isinstance(value, Answer) else value


def at_line(line: int | None, message: str) -> str:
    return f"Line {line}: {message}" if line else message
