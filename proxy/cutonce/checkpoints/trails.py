"""Follows each thing through a list of spans, to tell the calls' changes from anyone else's."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypedDict

from cutonce.calls import changes as model
from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import IGNORED, PASSED_OVER, REBUILT, Entry, Kind, is_folder, is_unheld
from cutonce.checkpoints.repository import AMONG_WORKTREES, ELSEWHERE
from cutonce.checkpoints.things import HEAD, LINKED, STASHES, Area, Difference, Thing, differences, lookup, same
from cutonce.checkpoints.timeline import Pair, Timeline
from cutonce.files.paths import printable, with_parents
from cutonce_adapters.base import Json

_ARCHIVE = re.compile(r"\.(tar|t?gz|bz2|xz|zst|zip|7z)$")
_STASHED_ON = r"(\w{40,64}) (?:[^\t\n]*<.*\t)?(?:WIP on|On) ([^:\n]+):"


class Change(TypedDict):
    kind: str
    """`file` (a folder or a symlink too), `ref`, `index`, `git` (one of git's own files) or `repository`."""
    name: str
    """For people to read: whatever is not printable is escaped."""
    action: str
    """`created`, `deleted` or `modified`."""
    problem: str | None
    """Why it is not taken back."""


class Stretch(NamedTuple):
    """Changes to one thing, with nobody else's among them."""

    before: Entry | None
    after: Entry | None


@dataclass
class Trails:
    stretches: dict[Thing, list[Stretch]] = field(default_factory=dict)
    """A thing has more than one if someone else changed it between two spans."""
    origins: dict[Thing, str] = field(default_factory=dict)
    """The checkpoint just before each thing's first change."""
    unheld: dict[Thing, Change] = field(default_factory=dict)
    """Changes that cannot be taken back, as one side of them is not held."""

    def change(self, thing: Thing, problem: str | None = None) -> Change:
        return _change(thing, self.stretches[thing][0].before, self.stretches[thing][-1].after, problem)

    def listed(self, problems: dict[Thing, str]) -> list[Change]:
        return [self.change(*each) for each in sorted(problems.items())]

    def changes(self) -> list[Change]:
        return [*map(self.change, sorted(self.stretches)), *self.unheld.values()]

    def states(self, root: str) -> list[model.Change]:
        """What is held of each thing before and after. A file is named by its path, and git's things by their names."""
        return [
            change
            for thing, stretches in sorted(self.stretches.items())
            for change in model.between(
                f"file{printable(root)}/{thing.label}" if thing.area == Area.FILE else f"{thing.area}/{thing.label}",
                _state(stretches[0].before),
                _state(stretches[-1].after),
            )
        ]

    def _add_all(self, origin: str, found: list[Difference]) -> None:
        """What goes from where no checkpoint holds it may have been moved, packed or stashed. Its new form stays."""
        gone = [
            (thing, before)
            for thing, before, after in found
            if before and is_unheld(before) and before != REBUILT and after is None and not self._made(thing)
        ]
        sizes = {entry.size for _, entry in gone if entry.size}
        for thing, stretches in list(self.stretches.items()) if gone else ():
            made = thing.area == Area.FILE and not stretches[0].before and stretches[-1].after
            if made and (made.size in sizes or _ARCHIVE.search(thing.name)):  # An earlier call made a backup.
                self._keep(thing, None, made, gone[0][0])
        tracked = with_parents(
            f"./{thing.name}" for thing, before, _ in found if thing.area == Area.INDEX and not before
        )
        builds = {
            thing.steps[-1].lstrip("."): thing for thing, before, after in found if before == REBUILT and not after
        }
        for thing, before, after in found:
            if before == IGNORED and after and thing.name in tracked:
                problem = "a checkpoint does not hold what was there: git ignored it until then"
                self.unheld[thing] = _change(thing, before, after, problem)
            elif gone and after and _takes_in(thing, before, after, sizes):
                self._keep(thing, before, after, gone[0][0])
            elif after and not before and thing.area == Area.FILE and (like := [b for b in builds if b in thing.name]):
                self._keep(thing, before, after, builds[like[0]])  # A backup, as `dist_old` may be of `dist`.
            elif thing.area != Area.OUTSIDE:
                self._add(origin, thing, before, after)

    def _keep(self, thing: Thing, before: Entry | None, after: Entry, gone: Thing) -> None:
        self.stretches.pop(thing, None)
        problem = f"it may be all that is left of `{gone.label}`, which a checkpoint does not hold"
        self.unheld[thing] = _change(thing, before, after, problem)

    def _keep_folders(self, contents: Contents) -> None:
        """A folder that the calls made and then deleted comes back if something that was in it does."""
        for thing in [each for each in self.stretches if each.area == Area.FILE and self.stretches[each][0].before]:
            for folder in (Thing(Area.FILE, name) for name in with_parents([thing.parent.name])):
                if self.stretches.get(folder) == [Stretch(None, None)]:
                    self.stretches[folder] = [Stretch(lookup(contents, self.origins[thing], folder), None)]

    def _made(self, thing: Thing) -> bool:
        """Whether an earlier span made it, or had it held."""
        return thing in self.stretches or (thing in self.unheld and self.unheld[thing]["action"] == "created")

    def _add(self, origin: str, thing: Thing, before: Entry | None, after: Entry | None) -> None:
        earlier = self.stretches.get(thing, [])
        if is_unheld(before) and after is None and earlier:
            earlier[-1] = Stretch(earlier[-1].before, None)
        elif is_unheld(before) or is_unheld(after) or LINKED in (before, after):
            self._add_unheld(thing, before, after)
        elif thing.area == Area.REF and before and after and before.mode == after.mode == ELSEWHERE:
            pass  # Whoever works in that worktree moved it.
        elif thing.area == Area.REF and after and (before or after).mode == ELSEWHERE:
            self.unheld[thing] = _change(thing, before, after, "it is the branch of another worktree")
        elif earlier and same(earlier[-1].after, before):
            earlier[-1] = Stretch(earlier[-1].before, after)
        elif earlier and not same(earlier[0].before, before):
            earlier.append(Stretch(before, after))
        else:  # The first change, or the first since someone put the thing back as it was.
            self.stretches[thing] = [Stretch(before, after)]
            self.origins[thing] = origin

    def _add_unheld(self, thing: Thing, before: Entry | None, after: Entry | None) -> None:
        only_looked_at = before in PASSED_OVER and after is not None
        why = next(each for each in (before, after) if each and (is_unheld(each) or each == LINKED))
        if (why != REBUILT or after is None) and not only_looked_at:
            problem = f"a checkpoint does not hold it: {'it is ' if why == LINKED else ''}{why.value}"
            self.unheld.setdefault(thing, _change(thing, before, after, problem))


def follow(contents: Contents, timeline: Timeline, spans: Sequence[Pair]) -> Trails:
    trails = Trails()
    for group, _ in timeline.overlaps(spans):
        trails._add_all(group[0][0], list(_together(contents, timeline, group)))
    trails._keep_folders(contents)
    trails.stretches = {thing: each for thing, each in trails.stretches.items() if len(each) > 1 or not same(*each[0])}
    for thing, why in dict(_foreign(contents, trails.stretches, [end for span in spans for end in span])).items():
        trails.unheld[thing] = trails.change(thing, why)
        del trails.stretches[thing]
    return trails


def _together(contents: Contents, timeline: Timeline, group: list[Pair]) -> Iterator[Difference]:
    """Calls that overlap see each other's changes, so they count as one, from the first start to the last end."""
    if len(group) == 1:
        yield from differences(contents, *group[0])
        return

    def first_held(checkpoints: list[str], thing: Thing) -> Entry | None:
        entries = [lookup(contents, each, thing) for each in checkpoints]
        return next((each for each in entries if each not in PASSED_OVER), entries[0])

    regrouped = cache(lambda spans: list(timeline.overlaps(spans)))
    partial = set(filter(timeline.is_partial, group))
    changed = {span: {thing for thing, _, _ in differences(contents, *span)} for span in group}
    for thing in sorted(set().union(*changed.values())):
        # A partial span says nothing of what it did not change, so someone else may have changed that meanwhile.
        for spans, by_end in regrouped(tuple(each for each in group if thing in changed[each] or each not in partial)):
            if ends := [span[1] for span in by_end if thing in changed[span]]:
                before, after = first_held([span[0] for span in spans], thing), first_held(ends, thing)
                if not same(before, after):
                    yield thing, before, after


def _takes_in(thing: Thing, before: Entry | None, after: Entry, sizes: set[int]) -> bool:
    if is_unheld(before) or is_unheld(after):
        return False
    is_file = thing.area == Area.FILE and not is_folder(after)
    return thing in STASHES or (is_file and (before is None or after.size in sizes))


def _state(entry: Entry | None) -> Json | None:
    if entry is None:
        return None
    mode = {"mode": f"{entry.mode:o}"}
    if entry.kind == Kind.FILE:
        return {"bytes": entry.size, "digest": entry.value} | mode
    return {"folder": True} | mode if is_folder(entry) else {"target": printable(entry.value)}


def _change(thing: Thing, before: Entry | None, after: Entry | None, problem: str | None) -> Change:
    action = "created" if before is None else "deleted" if after is None else "modified"
    return Change(kind=thing.area.value, name=thing.label, action=action, problem=problem)


def _foreign(contents: Contents, changed: Collection[Thing], ends: Sequence[str]) -> Iterator[tuple[Thing, str]]:
    """The changes to a repository that stand for something outside the project and so must stay, with the reason."""
    first, last = ends[0], ends[-1]

    def found(checkpoint: str, pattern: str, *things: Thing) -> set[tuple[str, str]]:
        entries = filter(None, (lookup(contents, checkpoint, each) for each in things))
        return set(re.findall(pattern, "\n".join(map(contents.text, entries))))

    if mirrors := [each for each in changed if each.area == Area.REF and each.name.startswith("refs/remotes/")]:
        # The refs of a remote that was added or removed go back with it.
        old, new = (found(each, r'\[(remote) "(.+)"\]', Thing(Area.GIT, "config")) for each in (first, last))
        lasting = tuple(f"refs/remotes/{name}/" for _, name in old & new)
        why = "it shows what the remote has, where a push stays"
        yield from ((each, why) for each in mirrors if each.name.startswith(lasting))
    if stash := [each for each in STASHES if each in changed]:
        old, new = (found(each, _STASHED_ON, *STASHES) for each in (first, last))
        # A stash names only its branch, so one from a detached HEAD may be any worktree's.
        here = {name for end in ends for _, name in found(end, "(refs/heads/)(.+)", HEAD, Thing(Area.REF, "HEAD"))}
        modes = (entry.mode for end in ends if (entry := lookup(contents, end, STASHES[0])))
        if any(name not in here for _, name in new - old) and AMONG_WORKTREES in modes:
            yield from ((each, "a stash may have been made in another worktree") for each in stash)
