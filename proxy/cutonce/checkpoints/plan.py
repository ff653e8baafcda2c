"""Decides what a revert writes, and what it must leave alone. It writes nothing."""

import re
from collections.abc import Iterable, Sequence

from cutonce.checkpoints.changeset import ChangeSet
from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import Entry, is_folder, is_unheld
from cutonce.checkpoints.history import History
from cutonce.checkpoints.items import HEAD, REPOSITORY, STASHES, WHOLE, Area, Item, inside, lookup, same
from cutonce.checkpoints.project import Project
from cutonce.checkpoints.repository import ELSEWHERE, OPERATION, STASH, Repository, objects_in
from cutonce.checkpoints.timeline import Pair
from cutonce.files.paths import is_among, with_parents

_JOURNAL = re.compile(r"-(wal|journal|shm)$")


class Plan:
    def __init__(
        self,
        contents: Contents,
        changeset: ChangeSet,
        spans: Sequence[Pair],
        now: str,
        project: Project,
        history: History,
        force: bool = False,
    ) -> None:
        self.writes: dict[Item, Entry | None] = {}
        self.done: dict[Item, Entry | None] = {}
        """What is already as it should be."""
        self.conflicts: dict[Item, str] = {}
        self.left: dict[Item, str] = {}
        """What stays, and is nobody's loss."""
        self._contents, self._changeset, self.now = contents, changeset, now
        self._first, self._last = spans[0][0], spans[-1][1]
        self._compare(force)
        self._check_spellings(project)
        self._check_databases()
        self._check_folders()
        repository = Repository.of(project.root)
        if repository and not is_unheld(self.current(Item(Area.REF, WHOLE))):
            self._check_refs(repository, history)
        self._check_names(Area.REF)
        self._check_names(Area.INDEX)
        self._check_checkout()
        if any(each in self.conflicts for each in STASHES):
            self._refuse(STASHES, "someone else changed the stash")
        self._check_repository(repository, history)
        ignored = project.ignored(each.name for each in self.conflicts if each.area == Area.FILE)
        self.blocked = {item: why for item, why in self.conflicts.items() if item.name not in ignored}
        """The conflicts that stop a revert. One in an ignored file, such as a log, does not."""

    def current(self, item: Item) -> Entry | None:
        return lookup(self._contents, self.now, item)

    def _final(self, item: Item) -> Entry | None:
        return self.writes[item] if item in self.writes else self.current(item)

    def _refuse(self, items: Iterable[Item], why: str, into: dict[Item, str] | None = None) -> None:
        for item in [each for each in items if each in self.writes]:
            del self.writes[item]
            (self.conflicts if into is None else into)[item] = why

    def _in(self, *areas: Area) -> list[Item]:
        return sorted(each for each in self.writes if each.area in areas)

    def _compare(self, force: bool) -> None:
        for item, stretches in self._changeset.stretches.items():
            (target, expected), current = stretches[-1], self.current(item)
            if force and item.area == Area.FILE and not is_unheld(current):
                target = stretches[0].before
                (self.done if same(current, target) else self.writes)[item] = target
            elif len(stretches) > 1:
                self.conflicts[item] = "someone else changed it between two calls"
            elif same(current, target):
                self.done[item] = target
            elif same(current, expected) or _half_written(item, expected, current, target):
                self.writes[item] = target
            elif current and is_unheld(current):
                self.conflicts[item] = f"a checkpoint cannot hold it now: {current.value}"
            else:
                self.conflicts[item] = "someone else has changed it since"

    def _check_spellings(self, project: Project) -> None:
        for item in [each for each in self._in(Area.FILE) if not self.current(each)]:
            other = Item(Area.FILE, project.spelled(item.name))
            if other != item and self._final(other):
                self._refuse([item], f"this disk takes it for `{other.label}`, which someone else has made")

    def _check_databases(self) -> None:
        """A SQLite file is corrupt beside a journal from another moment."""
        for name in {_JOURNAL.sub("", each.name) for each in self._in(Area.FILE)}:
            files = [Item(Area.FILE, name + each) for each in ("", "-wal", "-journal", "-shm")]
            origins = [self._changeset.origins[each] for each in files if each in self.writes]
            staying = [each for each in files[:3] if each not in self.writes and each not in self.done]
            if any(each in self.conflicts for each in staying) or (
                files[0] in self.writes
                and any(self.current(each) not in (None, lookup(self._contents, origins[0], each)) for each in staying)
            ):
                self._refuse(files, "someone else has used the database since")

    def _check_folders(self) -> None:
        for item in reversed(self._in(Area.FILE)):
            names = () if is_folder(self.writes[item]) else self._contents.node(inside(self.current(item)))
            if any(self._final(Item(Area.FILE, f"{item.name}/{name}")) for name in names):
                into = self.conflicts if self.writes[item] else self.left
                self._refuse([item], "the folder has other things in it", into)
        for item in self._in(Area.FILE):
            if self.writes[item] and item.name != "." and not is_folder(self._final(item.parent)):
                self._refuse([item], "its folder is gone, or is no longer a folder")

    def _check_refs(self, repository: Repository, history: History) -> None:
        tips = {item: set(objects_in(entry.value)) for item in self._in(Area.REF) if (entry := self.writes[item])}
        lost = history.lost(repository, set().union(*tips.values()))
        self._refuse([item for item in tips if tips[item] & lost], "its commits are gone, and were not kept")
        busy = [item for item in self._in(Area.REF) if (entry := self.current(item)) and entry.mode == ELSEWHERE]
        self._refuse(busy, "another worktree has it checked out")

    def _check_names(self, area: Area) -> None:
        """Git cannot have both `a` and `a/b`, as refs or in the index."""
        if not (new := [each for each in self._in(area) if self.writes[each] and not self.current(each)]):
            return
        names = self._contents.node(inside(self.current(Item(area, WHOLE))))
        staying = {name for name in names if Item(area, name) not in self.writes}
        above = with_parents(staying)
        clashing = [each for each in new if each.name in above or not staying.isdisjoint(with_parents([each.name]))]
        self._refuse(clashing, "someone else has taken its name, or a part of it")

    def _check_checkout(self) -> None:
        """HEAD, its branch, the index and a merge or rebase under way describe each other: all go back, or none."""
        if is_unheld(self.current(Item(Area.REF, WHOLE))):
            return
        head = Item(Area.REF, "HEAD") if self.current(Item(Area.REF, "HEAD")) else HEAD
        branch = self._branch(self._final(head))
        origins = self._changeset.origins
        if branch and head in self.writes and branch not in self._changeset.stretches:
            if not same(self.current(branch), lookup(self._contents, origins[head], branch)):
                self._refuse([head], "someone else has changed the branch that it would go back to")
        elif branch and branch in self.writes and head not in self.writes and head not in self.done:
            then = (lookup(self._contents, each, head) for each in (self._first, origins[branch]))
            if branch not in map(self._branch, then):
                self._refuse([branch], "someone else has checked it out")

        position = {each for each in (head, branch, self._branch(self.current(head))) if each}
        names = self._contents.node(inside(self.current(Item(Area.GIT, WHOLE))))
        under_way = {Item(Area.GIT, name) for name in names if is_among(name, OPERATION)}
        operation = {
            each for each in self._changeset.stretches if each.area == Area.GIT and is_among(each.name, OPERATION)
        }
        if any(not lookup(self._contents, self._last, each) for each in under_way - operation):
            self._refuse(position, "someone else has begun a merge or a rebase")
        if not self.conflicts.keys().isdisjoint(position | operation):
            self._refuse([*position, *operation, *self._in(Area.INDEX)], "it stays with HEAD, which cannot go back")

    def _branch(self, head: Entry | None) -> Item | None:
        text = self._contents.text(head) if head else ""
        return Item(Area.REF, text.removeprefix("ref: ").strip()) if text.startswith("ref: ") else None

    def _check_repository(self, repository: Repository | None, history: History) -> None:
        areas = (Area.REF, Area.INDEX, Area.GIT)
        every = self._in(*areas, Area.REPOSITORY)
        if REPOSITORY in self._changeset.unheld:
            self._refuse(every, "the link to the repository is not held", self.left)
        elif REPOSITORY in self.conflicts or (repository is None and REPOSITORY not in self.writes):
            self._refuse(every, "someone else has removed or replaced the repository")
        elif repository and REPOSITORY in self.writes:
            wholes = [self.current(Item(area, WHOLE)) for area in areas]
            items = (
                Item(area, name)
                for area, whole in zip(areas, wholes, strict=True)
                for name in self._contents.node(inside(whole))
            )
            if any(map(is_unheld, wholes)) or any(map(self._final, items)):
                self._refuse(every, "someone else has worked in the repository")
            elif not history.holds_all(repository):
                self._refuse(every, "a checkpoint does not hold all of the repository", self.left)


def _half_written(item: Item, expected: Entry | None, current: Entry | None, target: Entry | None) -> bool:
    """The two writes that take more than one step: a swap of a file and a folder, and a reftable's list of stashes."""
    if target is None:
        return False
    if item.area == Area.REF and item.name == STASH and " " in target.value:
        return current is None or target.value.endswith(current.value)
    return current is None and is_folder(target) != is_folder(expected)
