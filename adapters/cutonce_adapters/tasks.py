"""Background tasks with an owner."""

import asyncio
import logging
from collections.abc import Coroutine
from typing import Any, TypeVar

log = logging.getLogger(__name__)
T = TypeVar("T")


class Tasks:
    """Keeps tasks alive, and ends them together. Unlike in a TaskGroup, one failing leaves the rest."""

    def __init__(self) -> None:
        self._running: set[asyncio.Task[Any]] = set()

    def __len__(self) -> int:
        return len(self._running)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Starts work whose result nobody awaits, so a failure is logged."""
        task = self._track(work)
        task.add_done_callback(_log_failure)
        return task

    async def shield(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits work that goes on to its end even if the caller is cancelled."""
        return await asyncio.shield(self._track(work))

    async def drain(self, timeout: float | None) -> None:
        if self._running:
            await asyncio.wait(self._running, timeout=timeout)

    async def cancel(self) -> None:
        for task in self._running:
            task.cancel()
        await self.drain(None)

    def _track(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task


def _log_failure(task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and task.exception():
        log.error("a background task failed", exc_info=task.exception())
