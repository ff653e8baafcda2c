"""Keeps spare memory while large messages flow, and gives it back once they stop. Only glibc needs this."""

import asyncio
import ctypes
import gc

_TRIM_INTERVAL = 5.0


async def keep_tidy() -> None:
    gc.freeze()  # What is loaded by now stays, so a full collection need not pause calls to look at it.
    # glibc keeps spare memory up to twice the largest block that it has freed. With less, it would give back and
    # fault in again the buffers of every large message, which adds half to its cost.
    bytes(6 << 20)
    # By itself it gives back only the top of its heap, so a burst would leave the process large for good.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    while trim:
        await asyncio.sleep(_TRIM_INTERVAL)
        trim(0)
