"""Keeps spare memory while large messages flow, and gives back what is left of them and of earlier policies."""

import asyncio
import ctypes
import gc
import sys

_INTERVAL = 5.0
_GROWTH = 1.04


async def keep_tidy() -> None:
    gc.freeze()  # What is loaded by now stays, so a full collection need not pause calls to look at it.
    # glibc keeps spare memory up to twice the largest block that it has freed. With less, it would give back and
    # fault in again the buffers of every large message, which adds half to its cost.
    bytes(6 << 20)
    # By itself it gives back only the top of its heap, so a burst would leave the process large for good.
    trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    least = before = sys.getallocatedblocks()
    while True:
        await asyncio.sleep(_INTERVAL)
        # Ended runs and replaced policies leave cycles, and Python may not look at old ones for many minutes.
        # Growth must have lasted, or the collection would only go through a large message that is in flight.
        if min(before, now := sys.getallocatedblocks()) > least * _GROWTH:
            gc.collect()
            least = now = sys.getallocatedblocks()
        least, before = min(least, now), now
        if trim:
            trim(0)
