"""Finds what a checkpoint would hold, within the caps, before any of it is copied."""

import os
import stat
import time
from bisect import bisect
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from itertools import accumulate, compress
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from cutonce.checkpoints.entries import (
    CROWDED,
    IGNORED,
    MODE,
    NESTED,
    OVER_TOTAL,
    OVERSIZE,
    REBUILT,
    SIZE,
    TOO_DEEP,
    UNNAMED,
    UNREADABLE,
    Entry,
    Stamp,
    noted,
    settled,
    stamp,
    stamp_of,
)
from cutonce.checkpoints.ignores import BUILD_NAMES, Ignores, is_rebuilt
from cutonce.checkpoints.repository import Repository
from cutonce.files.git import GitFailed
from cutonce.files.paths import with_parents

SCRATCH = ".cutonce-restore"  # Starts the name of what a revert is still writing, which is no part of the project.

_MAX_DEPTH = 100
_size = itemgetter(SIZE)


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 50 * 2**20
    total_bytes: int = 2**30
    """For what git does not ignore, for each path that a call names, and for history that has to be copied."""
    files: int = 200_000
    ignored_bytes: int = 256 * 2**20
    ignored_files: int = 50_000
    """Also how many ignored files are looked at. Nested repositories count as ignored, but submodules do not."""
    seen_files: int = 500_000
    """How many of the other files are looked at."""
    free_bytes: int = 256 * 2**20
    """What a checkpoint leaves free on the store's disk."""


class TooLarge(Exception):
    """A path that a call names cannot be held whole. The message says which cap was passed."""


@dataclass
class Folder:
    """A folder as it was found. Its path is `.`, or starts with `./`."""

    path: str
    mode: int
    why: Entry | None
    """Why git's own commands leave alone what is in it, unless that is tracked."""
    named: bool
    names: list[str] = field(default_factory=list)
    stamps: list[Stamp] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)
    unheld: dict[str, Entry] = field(default_factory=dict)
    ignored: Collection[str] = ()
    """The names in it that git neither tracks nor would add."""
    unseen: list[str] = field(default_factory=list)
    """In the root only: the folders that were not looked into, though they may hold someone's work."""

    def walk(self) -> Iterator["Folder"]:
        yield self
        for each in self.folders.values():
            yield from each.walk()


class Listing(NamedTuple):
    """A folder's names, which hold while its stamp and the ignore rules above it stay the same."""

    stamp: Stamp | None
    files: list[str]
    folders: list[str]
    has_rules: bool
    has_git: bool
    ignored: dict[int, frozenset[str]]


@dataclass
class Survey:
    """One walk of a project."""

    root: Path
    limits: Limits
    listings: dict[str, Listing]
    whole: bool
    """Whether to hold more than the paths given."""
    named: Collection[str] = ()
    """Paths to hold with all that is under them, whatever room the rest of the project leaves."""
    exact: Collection[str] = ()
    """Paths to hold by themselves."""
    capped: bool = False
    """Whether to raise `TooLarge` if what is named is over the caps."""
    store: Path | None = None

    def run(self) -> Folder | None:
        self._now = time.time_ns()
        self._files = self._bytes = 0
        self._room = {False: self.limits.seen_files, True: self.limits.ignored_files}
        self._unseen = [] if self.whole else ["."]
        self._wanted = with_parents([*self.named, *self.exact])
        self._opened = {path.rpartition("/")[0] for path in self._wanted}
        self._store = self.store and f"./{os.path.relpath(self.store, self.root)}"
        self._tracked: dict[str, frozenset[str]] = {}
        self._waiting: deque[tuple[Folder, str, int, str, Entry | None, bool]] = deque()
        if not (seen := stamp(self.root)):
            return None
        root = Folder(".", stat.S_IMODE(seen[MODE]), None if self.whole else UNNAMED, "." in self.named)
        with closing(Ignores(self.root, Repository.of(self.root))) as self._ignores:
            self._fill(root, self._listing(".", seen), hash(_rules(self._ignores.exclude)), ".")
            while self._waiting:  # Level by level, so that it is the deepest folders that find no room.
                self._add_folder(*self._waiting.popleft())
        self._fit(root, False, self.limits.files, self.limits.total_bytes)
        self._fit(root, True, self.limits.ignored_files, self.limits.ignored_bytes)
        root.unseen = sorted(each.removeprefix("./") for each in self._unseen)
        return root

    def _tracked_in(self, top: str) -> frozenset[str]:
        """`top` is the project's root, or a submodule's."""
        if top not in self._tracked:
            self._tracked[top] = frozenset()
            with suppress(GitFailed):
                if repository := Repository.of(self.root / top):
                    self._tracked[top] = repository.index().tracked
        return self._tracked[top]

    def _fill(self, folder: Folder, listing: Listing, rules: int, top: str) -> None:
        path, why = folder.path, folder.why
        if listing.has_rules:
            rules = hash((rules, _rules(f"{self.root}/{path}/.gitignore")))
        ignored = frozenset(listing.files + listing.folders) if why else self._ignored(path, listing, rules)
        tracked: Collection[str] = ()
        if ignored and (self.whole or folder.named or path in self._opened):
            index, prefix = self._tracked_in(top), f".{path.removeprefix(top)}"
            tracked = {name for name in ignored if f"{prefix}/{name}" in index} if prefix in index else ()
        folder.ignored = ignored.difference(tracked)

        names = listing.files
        if why and why is not IGNORED and not folder.named:
            kept = tracked if self.whole or why is REBUILT else ()
            names = [name for name in names if name in kept or f"{path}/{name}" in self._wanted]
            folder.unheld |= dict.fromkeys(set(listing.files).difference(names), why)
        self._add_files(folder, names, len(listing.folders))

        for name in listing.folders:
            child, reason = f"{path}/{name}", why or (IGNORED if name in ignored else None)
            is_ignored = name in BUILD_NAMES and (reason is IGNORED or name in self._ignored(path, listing, rules))
            if rebuilt := is_rebuilt(f"{self.root}/{path}", name, listing.files, is_ignored):
                reason = REBUILT
            named = not rebuilt and (folder.named or child in self.named)
            has_tracked = name in tracked and (self.whole or folder.named or child in self.named)
            asked_for = named or child in self._opened or (child in self._wanted and not rebuilt)
            if child == self._store:
                continue
            if reason and reason is not IGNORED and not (asked_for or has_tracked):
                folder.unheld[name] = reason
            elif child.count("/") > _MAX_DEPTH:
                folder.unheld[name] = TOO_DEEP
            else:
                self._waiting.append((folder, name, rules, top, reason, named))

    def _add_folder(self, parent: Folder, name: str, rules: int, top: str, why: Entry | None, named: bool) -> None:
        path = f"{parent.path}/{name}"
        try:
            if not (seen := stamp(f"{self.root}/{path}")) or not stat.S_ISDIR(seen[MODE]):
                return
            listing, folder = self._listing(path, seen), Folder(path, stat.S_IMODE(seen[MODE]), why, named)
            if listing.has_git:
                top = self._enter_repository(folder, top)
            spare, count = name in parent.ignored or folder.why is not why, len(listing.files) + len(listing.folders)
            if listing.has_git and folder.why is NESTED and path not in self._wanted:
                parent.unheld[name] = NESTED
                return
            if count > self._room[spare] and not (named or path in self._wanted):
                parent.unheld[name] = noted(CROWDED, seen)
                self._unseen.append(path)
                return
            self._room[spare] -= 0 if folder.why is REBUILT else min(count, self._room[spare])
            self._fill(folder, listing, rules, top)
            if top == path:
                self._add_files(folder, [".git"], 0)
            parent.folders[name] = folder
        except (FileNotFoundError, NotADirectoryError):
            pass
        except PermissionError:
            parent.unheld[name] = UNREADABLE

    def _enter_repository(self, folder: Folder, top: str) -> str:
        """Gives the folder whose index says what is tracked in this one."""
        where = self.root / folder.path
        inner = Repository.of(where)
        if inner and inner.own == inner.shared and "modules" in inner.own.parts and (where / ".git").is_file():
            return folder.path  # A submodule, whose `.git` is a file like any other.
        if inner and inner.own == inner.shared:
            folder.unheld[".git"], folder.why = inner.noted(), folder.why or IGNORED
        else:  # Another worktree is where someone else works.
            folder.unheld[".git"], folder.why = NESTED, NESTED if inner else folder.why
        return top

    def _add_files(self, folder: Folder, names: list[str], folders: int) -> None:
        self._count(len(names) + (folders if folder.named else 0), 0)
        descriptor = os.open(f"{self.root}/{folder.path}", os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in names:
                try:
                    seen = stamp_of(os.lstat(name, dir_fd=descriptor))
                except FileNotFoundError:
                    continue
                if seen[SIZE] > self.limits.file_bytes:
                    folder.unheld[name] = noted(OVERSIZE, seen)
                else:
                    folder.names.append(name)
                    folder.stamps.append(seen)
        finally:
            os.close(descriptor)
        self._count(0, sum(map(_size, folder.stamps)))

    def _count(self, files: int, size: int) -> None:
        self._files += files
        self._bytes += size
        if self.capped and self._files > self.limits.files:
            raise TooLarge(f"more than {self.limits.files:,} files")
        if self.capped and self._bytes > self.limits.total_bytes:
            raise TooLarge(f"more than {self.limits.total_bytes:,} bytes")

    def _fit(self, root: Folder, ignored: bool, count: int, room: int) -> None:
        """Leaves out the largest of the ignored files, or of the others, until the rest are within these caps."""
        if self._files <= count and self._bytes <= room:
            return
        folders = {each.path: each for each in root.walk() if each.ignored or not ignored}
        files = sorted(
            (seen[SIZE], path, name, seen)
            for path, folder in folders.items()
            for name, seen in zip(folder.names, folder.stamps, strict=True)
            if (name in folder.ignored) == ignored
        )
        fitting = min(count, bisect(list(accumulate(each[0] for each in files)), room))
        for _, path, name, seen in files[fitting:]:
            if not (folders[path].named or f"{path}/{name}" in self._wanted):
                folders[path].unheld[name] = noted(OVER_TOTAL, seen)
        for folder in (each for each in folders.values() if each.unheld):
            held = [name not in folder.unheld for name in folder.names]
            folder.names, folder.stamps = list(compress(folder.names, held)), list(compress(folder.stamps, held))

    def _listing(self, path: str, seen: Stamp) -> Listing:
        known = self.listings.get(path)
        if known and known.stamp == seen:
            return known
        files: list[str] = []
        folders: list[str] = []
        has_git = False
        with os.scandir(f"{self.root}/{path}") as found:
            for each in found:
                if each.name == ".git":
                    has_git = True
                elif not each.name.startswith(SCRATCH):
                    (folders if each.is_dir(follow_symlinks=False) else files).append(each.name)
        trusted = seen if settled(seen, self._now) else None
        self.listings[path] = Listing(trusted, files, folders, ".gitignore" in files, has_git, {})
        return self.listings[path]

    def _ignored(self, path: str, listing: Listing, rules: int) -> frozenset[str]:
        if (ignored := listing.ignored.get(rules)) is None:
            ignored = self._ignores.among(path, listing.files + listing.folders)
            listing.ignored.clear()
            listing.ignored[rules] = ignored
        return ignored


def _rules(path: str) -> bytes:
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        return file.read(2**20) or b""
    return b""
