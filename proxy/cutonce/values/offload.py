"""Keeps work on a large value off the event loop, where every other call would wait for it.

A thread is enough: Python hands its lock over every 5 ms, and the CEL library lets go of it while it evaluates.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

_LIGHT_VALUES = 500
_LIGHT_CHARACTERS = 16_000

# Not the loop's own pool, which looks up host names. Each thread that computes makes the loop wait for one more turn.
_workers = ThreadPoolExecutor(8, "cutonce-offload")


async def offload(subject: Any, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls `work`, on a thread if the value that it works on is large. It may change nothing that other calls see."""
    if not exceeds(subject, _LIGHT_VALUES, _LIGHT_CHARACTERS):
        return work(*args, **kwargs)
    running = asyncio.wrap_future(_workers.submit(work, *args, **kwargs))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        # A thread cannot be stopped, and the caller must not tidy up around work that is half done.
        await asyncio.gather(running, return_exceptions=True)
        raise


def exceeds(value: Any, values: int, characters: float = float("inf")) -> bool:
    """Whether it holds more values or more text than that. It looks at no more than `values` of them."""
    found = [value]
    for each in found:
        if isinstance(each, str):
            characters -= len(each)
        elif isinstance(each, (dict, list)):
            values -= len(each)
            if values < 0:
                return True
            found += each.values() if isinstance(each, dict) else each
        elif hasattr(each, "raw"):  # A backend's `Result`.
            found.append(each.raw)
    return characters < 0
