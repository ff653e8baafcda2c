"""Follows each item through a list of spans, to tell the calls' changes from anyone else's."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple, TypedDict

from cutonce.calls import changes as model
from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import IGNORED, PASSED_OVER, REBUILT, Entry, Kind, is_folder, is_unheld
from cutonce.checkpoints.items import HEAD, LINKED, STASHES, Area, Difference, Item, differences, lookup, same
from cutonce.checkpoints.repository import AMONG_WORKTREES, ELSEWHERE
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
    """Changes to one item, with nobody else's among them."""

    before: Entry | None
    after: Entry | None


@dataclass
class ChangeSet:
    stretches: dict[Item, list[Stretch]] = field(default_factory=dict)
    """An item has more than one if someone else changed it between two spans."""
    origins: dict[Item, str] = field(default_factory=dict)
    """The checkpoint just before each item's first change."""
    unheld: dict[Item, Change] = field(default_factory=dict)
    """Changes that cannot be taken back, as one side of them is not held."""

    def change(self, item: Item, problem: str | None = None) -> Change:
        return _change(item, self.stretches[item][0].before, self.stretches[item][-1].after, problem)

    def listed(self, problems: dict[Item, str]) -> list[Change]:
        return [self.change(*each) for each in sorted(problems.items())]

    def changes(self) -> list[Change]:
        return [*map(self.change, sorted(self.stretches)), *self.unheld.values()]

    def states(self, root: str) -> list[model.Change]:
        """What is held of each item before and after. A file is named by its path, and git's items by their names."""
        return [
            change
            for item, stretches in sorted(self.stretches.items())
            for change in model.between(
                f"file{printable(root)}/{item.label}" if item.area == Area.FILE else f"{item.area}/{item.label}",
                _state(stretches[0].before),
                _state(stretches[-1].after),
            )
        ]

    def _add_all(self, origin: str, found: list[Difference]) -> None:
        """What goes from where no checkpoint holds it may have been moved, packed or stashed. Its new form stays."""
        gone = [
            (item, before)
            for item, before, after in found
            if before and is_unheld(before) and before != REBUILT and after is None and not self._made(item)
        ]
        sizes = {entry.size for _, entry in gone if entry.size}
        for item, stretches in list(self.stretches.items()) if gone else ():
            made = item.area == Area.FILE and not stretches[0].before and stretches[-1].after
            if made and (made.size in sizes or _ARCHIVE.search(item.name)):  # An earlier call made a backup.
                self._keep(item, None, made, gone[0][0])
        tracked = with_parents(f"./{item.name}" for item, before, _ in found if item.area == Area.INDEX and not before)
        builds = {item.steps[-1].lstrip("."): item for item, before, after in found if before == REBUILT and not after}
        for item, before, after in found:
            if before == IGNORED and after and item.name in tracked:
                problem = "a checkpoint does not hold what was there: git ignored it until then"
                self.unheld[item] = _change(item, before, after, problem)
            elif gone and after and _takes_in(item, before, after, sizes):
                self._keep(item, before, after, gone[0][0])
            elif after and not before and item.area == Area.FILE and (like := [b for b in builds if b in item.name]):
                self._keep(item, before, after, builds[like[0]])  # A backup, as `dist_old` may be of `dist`.
            elif item.area != Area.OUTSIDE:
                self._add(origin, item, before, after)

    def _keep(self, item: Item, before: Entry | None, after: Entry, gone: Item) -> None:
        self.stretches.pop(item, None)
        problem = f"it may be all that is left of `{gone.label}`, which a checkpoint does not hold"
        self.unheld[item] = _change(item, before, after, problem)

    def _keep_folders(self, contents: Contents) -> None:
        """A folder that the calls made and then deleted comes back if something that was in it does."""
        for item in [each for each in self.stretches if each.area == Area.FILE and self.stretches[each][0].before]:
            for folder in (Item(Area.FILE, name) for name in with_parents([item.parent.name])):
                if self.stretches.get(folder) == [Stretch(None, None)]:
                    self.stretches[folder] = [Stretch(lookup(contents, self.origins[item], folder), None)]

    def _made(self, item: Item) -> bool:
        """Whether an earlier span made it, or had it held."""
        return item in self.stretches or (item in self.unheld and self.unheld[item]["action"] == "created")

    def _add(self, origin: str, item: Item, before: Entry | None, after: Entry | None) -> None:
        earlier = self.stretches.get(item, [])
        if is_unheld(before) and after is None and earlier:
            earlier[-1] = Stretch(earlier[-1].before, None)
        elif is_unheld(before) or is_unheld(after) or LINKED in (before, after):
            self._add_unheld(item, before, after)
        elif item.area == Area.REF and before and after and before.mode == after.mode == ELSEWHERE:
            pass  # Whoever works in that worktree moved it.
        elif item.area == Area.REF and after and (before or after).mode == ELSEWHERE:
            self.unheld[item] = _change(item, before, after, "it is the branch of another worktree")
        elif earlier and same(earlier[-1].after, before):
            earlier[-1] = Stretch(earlier[-1].before, after)
        elif earlier and not same(earlier[0].before, before):
            earlier.append(Stretch(before, after))
        else:  # The first change, or the first since someone put the item back as it was.
            self.stretches[item] = [Stretch(before, after)]
            self.origins[item] = origin

    def _add_unheld(self, item: Item, before: Entry | None, after: Entry | None) -> None:
        only_looked_at = before in PASSED_OVER and after is not None
        why = next(each for each in (before, after) if each and (is_unheld(each) or each == LINKED))
        if (why != REBUILT or after is None) and not only_looked_at:
            problem = f"a checkpoint does not hold it: {'it is ' if why == LINKED else ''}{why.value}"
            self.unheld.setdefault(item, _change(item, before, after, problem))


def follow(contents: Contents, timeline: Timeline, spans: Sequence[Pair]) -> ChangeSet:
    changeset = ChangeSet()
    for group, _ in timeline.overlaps(spans):
        changeset._add_all(group[0][0], list(_together(contents, timeline, group)))
    changeset._keep_folders(contents)
    changeset.stretches = {k: each for k, each in changeset.stretches.items() if len(each) > 1 or not same(*each[0])}
    for item, why in dict(_foreign(contents, changeset.stretches, [end for span in spans for end in span])).items():
        changeset.unheld[item] = changeset.change(item, why)
        del changeset.stretches[item]
    return changeset


def _together(contents: Contents, timeline: Timeline, group: list[Pair]) -> Iterator[Difference]:
    """Calls that overlap see each other's changes, so they count as one, from the first start to the last end."""
    if len(group) == 1:
        yield from differences(contents, *group[0])
        return

    def first_held(checkpoints: list[str], item: Item) -> Entry | None:
        entries = [lookup(contents, each, item) for each in checkpoints]
        return next((each for each in entries if each not in PASSED_OVER), entries[0])

    regrouped = cache(lambda spans: list(timeline.overlaps(spans)))
    partial = set(filter(timeline.is_partial, group))
    changed = {span: {item for item, _, _ in differences(contents, *span)} for span in group}
    for item in sorted(set().union(*changed.values())):
        # A partial span says nothing of what it did not change, so someone else may have changed that meanwhile.
        for spans, by_end in regrouped(tuple(each for each in group if item in changed[each] or each not in partial)):
            if ends := [span[1] for span in by_end if item in changed[span]]:
                before, after = first_held([span[0] for span in spans], item), first_held(ends, item)
                if not same(before, after):
                    yield item, before, after


def _takes_in(item: Item, before: Entry | None, after: Entry, sizes: set[int]) -> bool:
    if is_unheld(before) or is_unheld(after):
        return False
    is_file = item.area == Area.FILE and not is_folder(after)
    return item in STASHES or (is_file and (before is None or after.size in sizes))


def _state(entry: Entry | None) -> Json | None:
    if entry is None:
        return None
    mode = {"mode": f"{entry.mode:o}"}
    if entry.kind == Kind.FILE:
        return {"bytes": entry.size, "digest": entry.value} | mode
    return {"folder": True} | mode if is_folder(entry) else {"target": printable(entry.value)}


def _change(item: Item, before: Entry | None, after: Entry | None, problem: str | None) -> Change:
    action = "created" if before is None else "deleted" if after is None else "modified"
    return Change(kind=item.area.value, name=item.label, action=action, problem=problem)


def _foreign(contents: Contents, changed: Collection[Item], ends: Sequence[str]) -> Iterator[tuple[Item, str]]:
    """The changes to a repository that stand for something outside the project and so must stay, with the reason."""
    first, last = ends[0], ends[-1]

    def found(checkpoint: str, pattern: str, *items: Item) -> set[tuple[str, str]]:
        entries = filter(None, (lookup(contents, checkpoint, each) for each in items))
        return set(re.findall(pattern, "\n".join(map(contents.text, entries))))

    if mirrors := [each for each in changed if each.area == Area.REF and each.name.startswith("refs/remotes/")]:
        # The refs of a remote that was added or removed go back with it.
        old, new = (found(each, r'\[(remote) "(.+)"\]', Item(Area.GIT, "config")) for each in (first, last))
        lasting = tuple(f"refs/remotes/{name}/" for _, name in old & new)
        why = "it shows what the remote has, where a push stays"
        yield from ((each, why) for each in mirrors if each.name.startswith(lasting))
    if stash := [each for each in STASHES if each in changed]:
        old, new = (found(each, _STASHED_ON, *STASHES) for each in (first, last))
        # A stash names only its branch, so one from a detached HEAD may be any worktree's.
        here = {name for end in ends for _, name in found(end, "(refs/heads/)(.+)", HEAD, Item(Area.REF, "HEAD"))}
        modes = (entry.mode for end in ends if (entry := lookup(contents, end, STASHES[0])))
        if any(name not in here for _, name in new - old) and AMONG_WORKTREES in modes:
            yield from ((each, "a stash may have been made in another worktree") for each in stash)
