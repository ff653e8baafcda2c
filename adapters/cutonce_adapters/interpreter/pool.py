"""The worker processes that scripts run in, each driven by a thread.

Monty's own async form crosses the event loop at every call, which costs ten times the trip to the worker.
"""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from cutonce_adapters.interpreter.errors import ScriptError, ToolFailed
from cutonce_adapters.interpreter.pending import Pending
from cutonce_adapters.interpreter.script import Call, Script

if TYPE_CHECKING:
    import pydantic_monty as monty

WORKERS = 32
"""Far more than there are cores, as a script keeps its worker while it waits for a tool."""
_LONGEST_STEP = 3600
"""Seconds on the wall clock. Monty wants a bound, though a script's own limit comes long before."""
_STOPPING = "The proxy is stopping. Run the script again later."
_CALLS_AT_ONCE = 20
"""After this many, the event loop gets a turn."""

Answer = Callable[[Call], Awaitable[Any]]


class _Calls:
    """Takes a script's calls from its thread to the event loop, in order."""

    def __init__(self, writes: Collection[str]) -> None:
        self._writes = writes
        self._loop = asyncio.get_running_loop()
        self._made: list[Call] = []
        self._paused = asyncio.Event()
        """The script waits for the answer to its last call, or has ended."""
        self._replies: SimpleQueue[Any] = SimpleQueue()

    def make(self, call: Call) -> Any:
        self._made.append(call)
        if call.name in self._writes:
            return Pending()
        self._loop.call_soon_threadsafe(self._paused.set)
        if isinstance(reply := self._replies.get(), Exception):
            raise reply
        return reply

    async def serve(self, answer: Answer, script: asyncio.Future[Any]) -> Any:
        """What goes wrong with a write comes before anything that the script did afterwards."""
        script.add_done_callback(lambda _: self._paused.set())
        while True:
            await self._paused.wait()
            self._paused.clear()
            made, self._made = self._made, []
            for count, call in enumerate(made, 1):
                try:
                    reply = await answer(call)
                except ToolFailed as failure:
                    if call.name in self._writes:
                        raise
                    reply = failure
                if count % _CALLS_AT_ONCE == 0:
                    await asyncio.sleep(0)
            if not made or made[-1].name in self._writes:
                return await script
            self._replies.put(reply)

    def close(self) -> None:
        self._replies.put(ScriptError(_STOPPING))


class Interpreter:
    """Starts nothing, and does not import Monty, before the first script. Scripts past `workers` wait their turn."""

    def __init__(self, workers: int = WORKERS) -> None:
        self._workers = workers
        self._threads = ThreadPoolExecutor(workers, "cutonce-script")
        self._pool: monty.Monty | None = None
        self._opening = threading.Lock()
        self._exit = ExitStack()
        self._running: set[asyncio.Task[Any]] = set()
        self._closed = False

    async def run(
        self,
        code: str,
        functions: Collection[str],
        call: Answer,
        *,
        writes: Collection[str] = (),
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

        `writes` are the functions that are always `Pending`. The script neither waits for those nor can catch their
        errors: they are answered before its next other call, or at its end.
        """
        if self._closed:
            raise ScriptError(_STOPPING)
        made = _Calls(writes)
        script = Script(code, functions, made.make, calls)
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
        ended = asyncio.wrap_future(self._threads.submit(self._run, script, limits, system))
        task = asyncio.create_task(made.serve(call, ended))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        try:
            return await task
        except asyncio.CancelledError:
            if self._closed and (caller := asyncio.current_task()) and not caller.cancelling():
                raise ScriptError(_STOPPING) from None
            raise
        finally:
            ended.cancel()
            made.close()
            script.kill()

    async def close(self) -> None:
        """Ends the scripts that are running, and every worker."""
        self._closed = True
        for task in self._running:
            task.cancel()
        await asyncio.to_thread(self._threads.shutdown)
        self._exit.close()

    def _run(self, script: Script, limits: "monty.ResourceLimits", system: "monty.OSPolicy") -> Any:
        with ExitStack() as stack:
            try:
                with self._opening:
                    self._pool = self._pool or self._exit.enter_context(self._new_pool())
                session = stack.enter_context(self._pool.checkout(limits=limits, os_policy=system))
            except Exception as error:
                raise ScriptError(f"The interpreter could not start: {error}") from error
            return script.run(session)

    def _new_pool(self) -> "monty.Monty":
        import pydantic_monty as monty

        return monty.Monty(
            min_processes=0,
            max_processes=self._workers,
            # A fresh process each time: nothing passes between callers, and a burst leaves no idle workers.
            max_checkouts_per_worker=1,
            # Only Linux has this clock, with which a busy machine does not use up a script's time.
            execution_clock="cpu" if sys.platform == "linux" else "wall",
            request_timeout=_LONGEST_STEP,
        )
