"""Gathers linked calls into runs, and lines up the runs of one shape as steps."""

import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from cutonce.insight.mining.calls import Call
from cutonce.insight.mining.links import Pair, Stretch
from cutonce.insight.mining.steps import Key, Loop, Source, Step, Unfit
from cutonce.ledger.outlines import IDS
from cutonce.policy.fields import Risk
from cutonce.values.json_paths import Path, dig

MAX_LOOPS = 2
"""One inside the other."""
_MAX_STEPS = 16
_SHAPES = 3
_EACH = -1

Tools = tuple[str, ...]
"""The path to a call in a run: its tool, after those of the calls that led to it."""


@dataclass(eq=False)
class Run:
    """A call, and the runs that it set off."""

    call: Call
    followers: dict[str, list["Run"]] = field(default_factory=lambda: defaultdict(list))
    suppliers: list[Call] = field(default_factory=list)
    """All that gave it something new."""

    def walk(self, above: Tools = ()) -> Iterator[tuple[Tools, "Run"]]:
        yield (path := (*above, self.call.tool)), self
        for runs in self.followers.values():
            for run in runs:
                yield from run.walk(path)

    def only(self, paths: Collection[Tools], above: Tools = ()) -> "Run":
        """The part of it that lies along these paths."""
        path = (*above, self.call.tool)
        kept = {tool: runs for tool, runs in self.followers.items() if (*path, tool) in paths}
        return Run(self.call, {tool: [run.only(paths, path) for run in runs] for tool, runs in kept.items()})

    @functools.cached_property
    def side_calls(self) -> dict[str, Call]:
        """Calls from outside the run that fed it, as finding a user and finding a project both feed an assignment."""
        members = [run for _, run in self.walk()]
        found: dict[str, set[Call]] = defaultdict(set)
        for call in (call for run in members[1:] for call in run.suppliers):
            found[call.tool].add(call)
        taken = {call.tool for call in self.suppliers} | {run.call.tool for run in members}
        return {tool: calls.pop() for tool, calls in found.items() if len(calls) == 1 and tool not in taken}

    @property
    def shape(self) -> frozenset[Tools]:
        paths = {
            (*path, Risk.DESTRUCTIVE) if run.call.risk == Risk.DESTRUCTIVE else tuple(path) for path, run in self.walk()
        }
        return frozenset(paths | {(tool,) for tool in self.side_calls})


def depths(flows: Collection[Pair]) -> dict[str, int]:
    """By tool, the length of the longest chain of flows that ends in it."""

    @functools.cache
    def depth(tool: str) -> int:
        return max((depth(giver) + 1 for giver, taker in flows if taker == tool), default=0)

    return {tool: depth(tool) for pair in flows for tool in pair}


def runs_from(tool: str, stretch: Stretch, flows: Collection[Pair]) -> list[Run]:
    """A call follows the supplier that is furthest down the chain, of those that gave more than they were given."""
    runs, depth = [Run(call) for call in stretch.calls], depths(flows)
    suppliers: dict[int, list[tuple[bool, int, bool, str, int]]] = defaultdict(list)
    for pair, supplied in stretch.links().items():
        for supplier, links in supplied.items() if pair in flows else ():
            call = runs[supplier].call
            fields = call.fields_for([links[0][1]])
            for i, value, _ in links:
                # The next task's calls may happen to take a status that is also in this result.
                if fields & call.fields_for(runs[i].call.taken):
                    new = not call.takes(value.digest)
                    suppliers[i].append((new, depth[call.tool], call.risk != Risk.READ, call.tool, supplier))
    for i, choices in sorted(suppliers.items()):
        runs[max(choices)[-1]].followers[runs[i].call.tool].append(runs[i])
        runs[i].suppliers = [runs[at].call for new, *_, at in choices if new]
    return [run for run in runs if run.call.tool == tool and run.followers]


def alike(runs: list[Run]) -> list[list[Run]]:
    """The runs of each of the commonest shapes."""
    by_shape = defaultdict(list)
    for run in runs:
        by_shape[run.shape].append(run)
    return sorted(by_shape.values(), key=len, reverse=True)[:_SHAPES]


def shared_reads(runs: list[Run]) -> Iterator[list[Run]]:
    """Runs that end in many ways often begin with the same reads. Gives the commonest two, then three, and so on."""
    writes = {run.call.tool for first in runs for _, run in first.walk() if run.call.risk != Risk.READ}
    reads = {run: {path for path, _ in run.walk() if writes.isdisjoint(path)} for run in runs}
    counts = Counter(path for paths in reads.values() for path in paths)
    commonest = sorted(counts, key=lambda path: (-counts[path], path))[: _SHAPES + 1]
    for size in range(2, len(commonest) + 1):
        yield [run.only(commonest[:size]) for run in runs if reads[run].issuperset(commonest[:size])]


def line_up(runs: list[Run]) -> list[Step]:
    """In the order in which they were first called."""
    if len(runs[0].shape) > _MAX_STEPS:
        raise Unfit
    placed: dict[Key, Run] = {(i,): run for i, run in enumerate(runs)}
    steps = [
        *_with_followers(Step((), runs[0].call.tool, {}), placed, {}),
        *(Step((), tool, {key: run.side_calls[tool] for key, run in placed.items()}) for tool in runs[0].side_calls),
    ]
    starts = {step: {key[0]: call.at for key, call in _latest_first(step)} for step in steps}
    steps = [step for step in steps if len(starts[step]) == len(runs)]
    ranks = [sorted(steps, key=lambda step: starts[step][i]) for i in range(len(runs))]
    return sorted(steps, key=lambda step: statistics.mean(order.index(step) for order in ranks))


def _latest_first(step: Step) -> list[tuple[Key, Call]]:
    return sorted(step.calls.items(), key=lambda pair: -pair[1].at)


def _with_followers(step: Step, placed: dict[Key, Run], loops: dict[tuple[Source, Path], Loop]) -> Iterator[Step]:
    if len(step.loops) > MAX_LOOPS:
        raise Unfit
    step.calls = {key: run.call for key, run in placed.items()}
    yield step
    for tool in sorted({tool for run in placed.values() for tool in run.followers}):
        groups = {key: _distinct(run.followers[tool]) for key, run in placed.items() if tool in run.followers}
        follower = Step(step.loops, tool, {}, step)
        place, by_item = _by_item(step, groups)
        repeats = 4 * sum(len(group) > 1 for group in groups.values()) >= len(groups)
        if repeats and len(by_item) > len({step.own(key) for key in by_item}):
            source: Source = step
            while _EACH in place:
                path, place = place[: place.index(_EACH)], place[place.index(_EACH) + 1 :]
                source = loops.setdefault((source, path), Loop(source.loops, source, path))
            follower.loops, follower.identifier = source.loops, place
        elif repeats and not step.loops:
            follower.loops = Loop((), None, ()).loops
            by_item = {(*key, i): run for key, group in groups.items() for i, run in enumerate(group)}
        elif repeats:
            raise Unfit
        else:
            by_item = {key: group[0] for key, group in groups.items()}
        if _omits_writes(groups, set(by_item.values())):
            raise Unfit
        yield from _with_followers(follower, by_item, loops)


def _omits_writes(groups: dict[Key, list[Run]], kept: set[Run]) -> bool:
    """A step makes one call for an item. A second write is chance in a few runs, and part of the routine in most."""
    omitted = {key[0] for key, group in groups.items() for run in set(group) - kept if run.call.risk != Risk.READ}
    return 2 * len(omitted) > len({key[0] for key in groups})


def _distinct(runs: list[Run]) -> list[Run]:
    return list({repr(run.call.args): run for run in reversed(runs)}.values())[::-1]


def _by_item(supplier: Step, groups: dict[Key, list[Run]]) -> tuple[Path, dict[Key, Run]]:
    """The place in the supplier's lists that tells most of the calls apart, and the call for each item."""
    found: dict[tuple[str, Path], dict[Key, Run]] = defaultdict(dict)
    telling: Counter[tuple[str, Path]] = Counter()
    for key, group in groups.items():
        places = supplier.calls[key].places
        for run in group:
            matched = set()
            for value in run.call.taken:
                for place in places.get(value.digest, ()):
                    indexes = [each for each in place if isinstance(each, int)]
                    form = value.argument, tuple(_EACH if isinstance(each, int) else each for each in place)
                    if indexes and place[0] != IDS and form not in matched and (*key, *indexes) not in found[form]:
                        found[form][(*key, *indexes)] = run
                        telling[form] += value.telling
                        matched.add(form)
    if not found:
        return (), {}

    best = max(found, key=lambda form: (_variety(supplier, form[1], found[form]), telling[form]))
    return best[1], found[best]


def _variety(supplier: Step, place: Path, keys: Collection[Key]) -> int:
    """How many different values each list's items have there. A status that they share identifies none of them."""
    seen = set()
    for key in keys:
        indexes = iter(key[len(supplier.loops) + 1 :])
        path = tuple(next(indexes) if each == _EACH else each for each in place)
        seen.add((supplier.own(key), dig(supplier.outline(key), path)))
    return len(seen)
