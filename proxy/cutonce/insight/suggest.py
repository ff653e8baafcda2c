"""Reads the log once to find flows, then looks again at a sample of each to draft intents."""

import contextlib
from collections.abc import Mapping

from cutonce.catalog.snapshots import Snapshot
from cutonce.insight.drafting.inputs import unique
from cutonce.insight.drafting.intents import Draft, draft
from cutonce.insight.history import History
from cutonce.insight.mining.flows import FEWEST_RUNS, Evidence, Survey
from cutonce.insight.mining.links import Advance, Pair, stretches
from cutonce.insight.mining.runs import Run, alike, depths, line_up, runs_from, shared_reads
from cutonce.insight.mining.steps import Unfit

_MAX_STARTS = 40
"""Tools to draft from."""
_SAMPLE_RUNS = 100


async def draft_intents(history: History, advance: Advance = int) -> list[Draft]:
    """Those that would have saved the most round trips come first."""
    snapshots, survey = await history.snapshots(), Survey()
    async with history.worked() as pages:
        async for stretch in stretches(pages, snapshots, advance):
            survey.add(stretch)
    flows = survey.flows()
    busiest = {pair[0]: pair for pair in sorted(flows, key=lambda pair: flows[pair].runs)}
    starts = sorted(busiest, key=lambda tool: -flows[busiest[tool]].runs)[:_MAX_STARTS]
    found: list[Draft] = []
    for tool in sorted(starts, key=depths(flows).__getitem__):
        runs, scale = await _sample(history, snapshots, flows, busiest[tool])
        for each in _drafts(runs, snapshots):
            each.scale(scale)
            if not any(_is_part_of(each, earlier) for earlier in found):
                found.append(each)
    found.sort(key=lambda each: -each.round_trips_saved)
    taken = {name for snapshot in snapshots.values() for name in snapshot.listed}
    for each in found:
        each.name = unique(each.name, taken)
        taken.add(each.name)
    return found


async def _sample(
    history: History, snapshots: Mapping[str, Snapshot], flows: Mapping[Pair, Evidence], pair: Pair
) -> tuple[list[Run], float]:
    """Runs that start with the pair's supplier, and how many runs in the log each stands for."""
    bursts, seen = [], 0
    for burst, count in reversed(flows[pair].bursts):
        if seen < _SAMPLE_RUNS:
            bursts.append(burst)
            seen += count
    runs = []
    async with history.worked(bursts) as pages:
        async for stretch in stretches(pages, snapshots):
            runs += runs_from(pair[0], stretch, flows)
    return runs, flows[pair].runs / seen


def _drafts(runs: list[Run], snapshots: Mapping[str, Snapshot]) -> list[Draft]:
    found = []
    for group in (*alike(runs), *shared_reads(runs)):
        if len(group) >= max(FEWEST_RUNS, len(runs) / 10):
            with contextlib.suppress(Unfit):
                found.append(draft(line_up(group), snapshots[max(group, key=lambda run: run.call.at).call.catalog]))
    return sorted(found, key=lambda each: -each.round_trips_saved)


def _is_part_of(part: Draft, whole: Draft) -> bool:
    """What a routine does for each item is an intent in its own right. Any other part is, if it often stands alone."""
    first = next((step for step in whole.steps if step.tool == part.steps[0].tool), None)
    if first is None or first.loops or not {step.tool for step in part.steps} <= {step.tool for step in whole.steps}:
        return False
    return part.runs < 2 * whole.runs
