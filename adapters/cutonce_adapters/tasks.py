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
        return await outlasting(self._track(work))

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


async def outlasting(work: asyncio.Future[T]) -> T:
    """As `asyncio.shield`, except that an error which the caller has left before is not logged as a crash."""
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        work.add_done_callback(_note_failure)
        raise


def _note_failure(work: asyncio.Future[Any]) -> None:
    if not work.cancelled() and work.exception():
        log.debug("work failed after its caller had left", exc_info=work.exception())


def _log_failure(task: asyncio.Task[Any]) -> None:
    if not task.cancelled() and task.exception():
        log.error("a background task failed", exc_info=task.exception())
