"""Aligns the floors on every ad unit of the demo backend, directly and through the proxy.

    python -m benchmarks.floors

The agent is scripted, so this measures the protocol and not a model.
"""

import asyncio
import copy
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path

from cutonce.demo.agent import Agent
from cutonce.demo.backend import Ads
from cutonce.demo.story import stage

POLICY = Path(__file__).with_name("floors.yaml")
TARGET = 2.0
RUNS = 200

Script = Callable[[Agent], Awaitable[None]]


class FlakyAds(Ads):
    def __init__(self) -> None:
        super().__init__()
        self.fails_at: int | None = None
        """The number of the write to refuse, counted from 0."""
        self.writes = 0

    def set_ecpm_floor(self, unit: str, network: str, floor: float) -> dict:
        self.writes += 1
        if self.writes - 1 == self.fails_at:
            raise PermissionError("The ad network refused this change.")
        return super().set_ecpm_floor(unit, network, floor)


async def directly(agent: Agent) -> None:
    """Skips floors that are right already, and stops at an error."""
    for unit in (await agent.call("list_ad_units")).data["adUnits"]:
        for each in (await agent.call("get_ecpm_floors", adUnitId=unit)).data["floors"]:
            if each["floor"] == TARGET:
                continue
            if not (await agent.call("set_ecpm_floor", adUnitId=unit, network=each["network"], floor=TARGET)).ok:
                return


async def through_the_proxy(agent: Agent) -> None:
    await agent.call("align_all_floors", targetFloor=TARGET)
    await agent.call("align_all_floors", targetFloor=TARGET, dryRun=False)


@dataclass
class Figures:
    calls: int = 0
    definition_bytes: int = 0
    bytes_read: int = 0
    endings: Counter[str] = field(default_factory=Counter)
    """Of the runs with a failing write."""


async def measure(script: Script, runs: int) -> Figures:
    ads, chance = FlakyAds(), random.Random(0)
    start = copy.deepcopy(ads.floors)
    aligned = {unit: dict.fromkeys(floors, TARGET) for unit, floors in start.items()}
    async with stage(ads, POLICY) as (backend, proxy, _), Agent(backend if script is directly else proxy) as agent:
        await script(agent)
        assert ads.floors == aligned, ads.floors
        figures, writes = Figures(agent.calls, agent.definition_bytes, agent.bytes_read), ads.writes
        for _ in range(runs):
            ads.floors, ads.writes, ads.fails_at = copy.deepcopy(start), 0, chance.randrange(writes)
            await script(agent)
            assert ads.writes > ads.fails_at, "the failure was never reached"
            figures.endings["untouched" if ads.floors == start else "half-finished"] += 1
    return figures


async def main() -> bool:
    direct, guarded = [await measure(script, RUNS) for script in (directly, through_the_proxy)]
    half = [each.endings["half-finished"] for each in (direct, guarded)]
    saving = 1 - guarded.bytes_read / direct.bytes_read
    print("| | Directly | Through the proxy | Target |\n|---|---|---|---|")
    print(f"| Calls, the preview counted | {direct.calls} | {guarded.calls} | from 11 or more to at most 3 |")
    print(f"| Definition bytes | {direct.definition_bytes:,} | {guarded.definition_bytes:,} | |")
    print(f"| Bytes read | {direct.bytes_read:,} | {guarded.bytes_read:,} ({saving:.0%} fewer) | at least 40% fewer |")
    print(f"| Half-finished states in {RUNS} runs | {half[0]} | {half[1]} | none |")
    return direct.calls >= 11 and guarded.calls <= 3 and saving >= 0.4 and half[1] == 0


if __name__ == "__main__":
    raise SystemExit(0 if asyncio.run(main()) else "A target was missed.")
