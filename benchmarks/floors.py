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

from cutonce.answers import Result
from cutonce.cli.demo import stage
from cutonce.demo.agent import Agent
from cutonce.demo.backend import Ads

POLICY = Path(__file__).with_name("floors.yaml")
TARGET = 2.0
RUNS = 200


class TurnTaker(Agent):
    async def at_once(self, tool: str, calls: list[dict]) -> list[Result]:
        """Parallel tool calls: the model reads its history once for all of them."""
        earlier = self.bytes_read
        results = [await self.call(tool, **args) for args in calls]
        self._earlier_turns = earlier
        return results


Script = Callable[[TurnTaker], Awaitable[None]]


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
    """Makes one call a turn, skips floors that are right already, and stops at an error."""
    for unit in (await agent.call("list_ad_units")).data["adUnits"]:
        for each in (await agent.call("get_ecpm_floors", adUnitId=unit)).data["floors"]:
            if each["floor"] == TARGET:
                continue
            if not (await agent.call("set_ecpm_floor", adUnitId=unit, network=each["network"], floor=TARGET)).ok:
                return


async def directly_at_best(agent: TurnTaker) -> None:
    """Makes all the calls that it can in each turn, and puts the old floors back after an error."""
    units = (await agent.call("list_ad_units")).data["adUnits"]
    reads = await agent.at_once("get_ecpm_floors", [{"adUnitId": unit} for unit in units])
    old = [{"adUnitId": unit, **each} for unit, read in zip(units, reads, strict=True) for each in read.data["floors"]]
    old = [each for each in old if each["floor"] != TARGET]
    writes = await agent.at_once("set_ecpm_floor", [each | {"floor": TARGET} for each in old])
    if not all(write.ok for write in writes):
        await agent.at_once("set_ecpm_floor", [each for each, write in zip(old, writes, strict=True) if write.ok])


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
    async with (
        stage(ads, POLICY) as (backend, proxy, _),
        TurnTaker(proxy if script is through_the_proxy else backend) as agent,
    ):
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
    columns = [await measure(script, RUNS) for script in (directly, directly_at_best, through_the_proxy)]
    direct, _, guarded = columns
    half = [each.endings["half-finished"] for each in columns]
    savings = [1 - guarded.bytes_read / each.bytes_read for each in columns[:2]]
    rows = [
        ["", "Directly", "Directly, at best", "Through the proxy", "Target"],
        ["---"] * 5,
        ["Calls, the preview counted", *(each.calls for each in columns), "from 11 or more to at most 3"],
        ["Definition bytes", *(f"{each.definition_bytes:,}" for each in columns), ""],
        ["Bytes read", *(f"{each.bytes_read:,}" for each in columns), ""],
        ["Of those, the proxy saves", *(f"{each:.0%}" for each in savings), "", "at least 40%"],
        [f"Half-finished states in {RUNS} runs", *half, "none"],
    ]
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), sep="\n")
    return direct.calls >= 11 and guarded.calls <= 3 and savings[0] >= 0.4 and half[-1] == 0


if __name__ == "__main__":
    raise SystemExit(0 if asyncio.run(main()) else "A target was missed.")
