"""A replica's size over the soak, which must level off."""

import asyncio
from statistics import median

from benchmarks.soak.deployment import Deployment

SLACK = {"MB": 5, "descriptors": 10, "processes": 2}
"""How much larger the last third's median may be than the second third's."""


class Sizes:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._seen: list[tuple[float, int, int]] = []

    async def keep_measuring(self) -> None:
        replica = self._deployment.replicas[0]
        for _ in self._deployment.ticks():
            await asyncio.sleep(1)
            children = replica.process.children(recursive=True)
            self._seen.append((replica.memory(), replica.process.num_fds(), len(children)))

    def report(self) -> None:
        third = len(self._seen) // 3
        for (unit, slack), series in zip(SLACK.items(), zip(*self._seen, strict=True), strict=True):
            thirds = [median(series[i * third : (i + 1) * third]) for i in range(3)]
            medians = ", ".join(f"{each:.0f}" for each in thirds)
            print(f"{unit}, median of each third: {medians}; most {max(series):.0f}")
            if thirds[2] > thirds[1] + slack:
                self._deployment.faults.append(f"the proxy's {unit} grew")
