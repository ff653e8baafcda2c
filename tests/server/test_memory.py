import asyncio
import gc
import sys
import weakref

from cutonce.server import memory
from tests.support.processes import eventually


class Cycle:
    def __init__(self, blocks):
        self.itself, self.ballast = self, [str(i) for i in range(blocks)]


async def test_old_cycles_are_collected_once_they_add_up(monkeypatch):
    monkeypatch.setattr(memory, "_INTERVAL", 0.01)
    monkeypatch.setattr(gc, "freeze", lambda: None)
    tidying = asyncio.create_task(memory.keep_tidy())
    await asyncio.sleep(0)
    cycle = Cycle(sys.getallocatedblocks() // 5)
    gc.collect()  # It is now as old as a policy that has served for a while.
    left = weakref.ref(cycle)
    del cycle
    await eventually(lambda: left() is None, 10)
    tidying.cancel()
