"""Aligns the floors on every ad unit of the demo backend, directly, through an intent and through a script.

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

from cutonce.calls.answers import Result
from cutonce.cli.demo import SCRIPT, SCRIPT_POLICY, stage
from cutonce.demo.agent import Agent
from cutonce.demo.backend import Ads

POLICY = Path(__file__).with_name("floors.yaml")
TARGET = 2.0


class TurnTaker(Agent):
    async def at_once(self, tool: str, calls: list[dict]) -> list[Result]:
        """Parallel tool calls: the model reads its history once for all of them."""
        earlier = self.bytes_read
        results = [await self.call(tool, **args) for args in calls]
        self._earlier_turns = earlier
        return results


Script = Callable[[TurnTaker], Awaitable[None]]


class FlakyAds(Ads):
    def __init__(self, copies: int) -> None:
        """It has that many of each of the demo's three ad units."""
        super().__init__()
        self.floors = {f"{unit}{i or ''}": dict(each) for i in range(copies) for unit, each in self.floors.items()}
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


async def by_an_intent(agent: Agent) -> None:
    await agent.call("align_all_floors", targetFloor=TARGET)
    await agent.call("align_all_floors", targetFloor=TARGET, dryRun=False)


async def by_a_script(agent: Agent) -> None:
    plan = await agent.call("script", code=SCRIPT)
    await agent.call("apply", planId=plan.data["planId"])


@dataclass
class Figures:
    calls: int = 0
    definition_bytes: int = 0
    bytes_read: int = 0
    endings: Counter[str] = field(default_factory=Counter)
    """Of the runs with a failing write."""


async def measure(script: Script, runs: int, copies: int = 1) -> Figures:
    ads, chance = FlakyAds(copies), random.Random(0)
    start = copy.deepcopy(ads.floors)
    aligned = {unit: dict.fromkeys(floors, TARGET) for unit, floors in start.items()}
    async with (
        stage(ads, SCRIPT_POLICY if script is by_a_script else POLICY) as (backend, proxy, _),
        TurnTaker(proxy if script in (by_an_intent, by_a_script) else backend) as agent,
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


async def compare(copies: int, runs: int) -> list[Figures]:
    columns = [await measure(each, runs, copies) for each in (directly, directly_at_best, by_an_intent, by_a_script)]
    rows = [
        [f"{12 * copies} floors", "Directly", "Directly, at best", "An intent", "A script"],
        ["---", *["--:"] * 4],
        ["Calls, including the preview", *(each.calls for each in columns)],
        ["Definition bytes", *(f"{each.definition_bytes:,}" for each in columns)],
        ["Bytes read", *(f"{each.bytes_read:,}" for each in columns)],
        [
            "Against the best direct agent",
            "",
            "",
            *(f"{each.bytes_read / columns[1].bytes_read - 1:+.0%}" for each in columns[2:]),
        ],
        [f"Half-finished states in {runs} runs", *(each.endings["half-finished"] for each in columns)],
    ]
    print(*(f"| {' | '.join(map(str, row))} |" for row in rows), "", sep="\n", flush=True)
    return columns


async def main() -> bool:
    direct, _, intent, _ = small = await compare(1, 50)
    _, best, _, script = large = await compare(10, 5)
    return (
        intent.calls == script.calls == 2
        and intent.bytes_read <= 0.6 * direct.bytes_read
        and script.bytes_read <= 0.6 * best.bytes_read
        and not any(each.endings["half-finished"] for each in small[2:] + large[2:])
    )


if __name__ == "__main__":
    raise SystemExit(0 if asyncio.run(main()) else "A target was missed.")
