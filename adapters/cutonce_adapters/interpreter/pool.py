"""The worker processes that scripts run in."""

import asyncio
import sys
from collections.abc import Collection
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from cutonce_adapters.interpreter.errors import ScriptError
from cutonce_adapters.interpreter.script import Answer, Script

if TYPE_CHECKING:
    import pydantic_monty as monty

WORKERS = 32
"""Far more than there are cores, as a script keeps its worker while it waits for a tool."""
_LONGEST_STEP = 3600
"""Seconds on the wall clock. Monty wants a bound, though a script's own limit comes long before."""
_STOPPING = "The proxy is stopping. Run the script again later."


class Interpreter:
    """Starts nothing, and does not import Monty, before the first script. Scripts past `workers` wait their turn."""

    def __init__(self, workers: int = WORKERS) -> None:
        self._workers = workers
        self._pool: monty.AsyncMonty | None = None
        self._opening = asyncio.Lock()
        self._exit = AsyncExitStack()
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def run(
        self,
        code: str,
        functions: Collection[str],
        call: Answer,
        *,
        seconds: float,
        memory: int,
        calls: int,
        now: float,
        seed: int,
    ) -> Any:
        """Returns the last expression's value as JSON, or else what was printed or last assigned.

        Raises `ScriptError`. `call` answers the script's calls of `functions`, one at a time. If it raises anything but
        `ToolFailed`, the script ends there and `run` raises the same. `seconds` counts computing only, and `memory` is
        in bytes. The same `now`, `seed` and answers give the same calls.
        """
        if self._closed:
            raise ScriptError(_STOPPING)
        script = Script(code, functions, call, calls)
        limits: monty.ResourceLimits = {
            "max_feed_duration_secs": seconds,
            "max_memory": memory,
            # The script counts its own calls. Beside each it may stop to await it, and once to look up each name.
            "max_suspensions": 2 * calls + len(functions) + 1000,
        }
        system: monty.OSPolicy = {
            "datetime": datetime.fromtimestamp(now, UTC),
            "random_start": {"seed": seed},
            "sleep": "zero",
        }
        task = asyncio.create_task(self._run(script, limits, system))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await task
        except asyncio.CancelledError:
            if self._closed and (caller := asyncio.current_task()) and not caller.cancelling():
                raise ScriptError(_STOPPING) from None
            raise

    async def close(self) -> None:
        """Ends the scripts that are running, and every worker."""
        self._closed = True
        # Closing the pool would leave a busy worker running. Cancelling its script kills it.
        for task in self._running:
            task.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        await self._exit.aclose()

    async def _run(self, script: Script, limits: "monty.ResourceLimits", system: "monty.OSPolicy") -> Any:
        async with AsyncExitStack() as stack:
            try:
                pool = await self._open()
                session = await stack.enter_async_context(pool.checkout(limits=limits, os_policy=system))
            except Exception as error:
                raise ScriptError(f"The interpreter could not start: {error}") from error
            return await script.run(session)

    async def _open(self) -> "monty.AsyncMonty":
        async with self._opening:
            if self._pool is None:
                self._pool = await self._exit.enter_async_context(await asyncio.to_thread(self._new_pool))
            return self._pool

    def _new_pool(self) -> "monty.AsyncMonty":
        import pydantic_monty as monty

        return monty.AsyncMonty(
            min_processes=0,
            max_processes=self._workers,
            # A fresh process each time: nothing passes between callers, and a burst leaves no idle workers.
            max_checkouts_per_worker=1,
            # Only Linux has this clock, with which a busy machine does not use up a script's time.
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=_LONGEST_STEP,
        )
