"""`repeat`: makes a read again and again, for pages or to wait for something."""

from collections.abc import Awaitable, Callable

from cutonce.calls.answers import Refusal, Result, Status
from cutonce.engine.context import CallContext
from cutonce.engine.steps import Visit
from cutonce.values.offload import offload


async def repeated(
    context: CallContext, visit: Visit, read: Callable[[Visit], Awaitable[Result]]
) -> Result | list[Result]:
    """Makes a step's call once, or as its `repeat` says."""
    if (repeat := visit.step.repeat) is None:
        return await read(visit)
    results: list[Result] = []
    while True:
        if context.sender.heed:
            await context.sender.heed()
        attempt = visit.attempt(len(results) + 1, results[-1] if results else None)
        results.append(result := await read(attempt))
        if await offload(result, repeat.until.holds, {**attempt.scope, "result": result}):
            return results
        if len(results) >= repeat.max:
            until = " ".join(repeat.until.source.split())
            reason = f"`{visit.tool_id}` was called {repeat.max:,} times (repeat.max), and `{until}` never held."
            raise Refusal(Status.FAILED, reason)
        if not await context.sender.pause(repeat.every, f"Waiting on {visit.tool_id}", context.sender.heed):
            raise Refusal(Status.FAILED, "The proxy is shutting down, so it stopped waiting. Repeat the call shortly.")
