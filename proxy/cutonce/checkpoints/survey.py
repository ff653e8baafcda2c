"""Finds what a checkpoint would hold, and checks the caps, before any of it is copied."""

import os
import stat
import time
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from cutonce.checkpoints.entries import IGNORED, NESTED, REBUILT, TOO_DEEP, UNNAMED, UNREADABLE, Entry, oversize
from cutonce.checkpoints.ignores import Ignores
from cutonce.checkpoints.repository import Repository
from cutonce.checkpoints.stamps import MODE, SIZE, Stamp, settled, stamp, stamp_of
from cutonce.files.git import GitFailed
from cutonce.files.paths import with_parents

SCRATCH = ".cutonce-restore"  # Starts the name of what a revert is still writing, which is no part of the project.

ALWAYS_REBUILT = frozenset(
    """node_modules bower_components __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache .gradle .next
    .nuxt .svelte-kit .turbo .parcel-cache .dart_tool .zig-cache .stack-work""".split()
)
# People also keep their own work under these names, but then git does not ignore it.
REBUILT_IF_IGNORED = frozenset("build _build .build dist target obj coverage htmlcov venv Pods DerivedData".split())
_MAX_DEPTH = 100


@dataclass(frozen=True)
class Limits:
    file_bytes: int = 50 * 2**20
    total_bytes: int = 2**30
    """For the project, for each path that a call names, and for history that has to be copied."""
    files: int = 200_000
    free_bytes: int = 256 * 2**20
    """What a checkpoint leaves free on the store's disk."""


class TooLarge(Exception):
    """The message says which cap was passed."""


@dataclass
class Folder:
    """A folder as it was found. Its path is `.`, or starts with `./`."""

    path: str
    mode: int
    names: list[str] = field(default_factory=list)
    stamps: list[Stamp] = field(default_factory=list)
    folders: dict[str, "Folder"] = field(default_factory=dict)
    unheld: dict[str, Entry] = field(default_factory=dict)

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
    """Whether to hold all that git does not ignore."""
    named: Collection[str] = ()
    """Paths to hold with all that is under them."""
    exact: Collection[str] = ()
    """Paths to hold by themselves."""
    capped: bool = True
    store: Path | None = None

    def run(self) -> Folder | None:
        self._now = time.time_ns()
        self._files = self._bytes = 0
        self._wanted = with_parents([*self.named, *self.exact])
        self._opened = {path.rpartition("/")[0] for path in self._wanted}
        self._store = self.store and f"./{os.path.relpath(self.store, self.root)}"
        self._repository = Repository.of(self.root)
        exclude = self._repository.shared / "info/exclude" if self._repository else None
        if not (seen := stamp(self.root)):
            return None
        with closing(Ignores(self.root, exclude)) as self._ignores:
            rules = hash(_rules(str(exclude or os.devnull)))
            return self._folder(".", seen, rules, None if self.whole else UNNAMED, "." in self.named)

    @cached_property
    def _tracked(self) -> frozenset[str]:
        with suppress(GitFailed):
            if self._repository:
                return self._repository.index().tracked
        return frozenset()

    def _folder(self, path: str, seen: Stamp, rules: int, why: Entry | None, named: bool) -> Folder:
        """`why` is the reason to leave out what is in this folder, unless it is tracked or named."""
        listing = self._listing(path, seen)
        if listing.has_rules:
            rules = hash((rules, _rules(f"{self.root}/{path}/.gitignore")))
        folder = Folder(path, stat.S_IMODE(seen[MODE]))
        if listing.has_git and path != ".":
            folder.unheld[".git"] = NESTED
        counted = why is None or not (named and self.whole)
        self._count(len(listing.folders) + (len(listing.files) if why is None or named else 0), 0, counted)
        ignored = self._ignored(path, listing, rules) if why is None else frozenset()

        names, extra = listing.files, set()
        if why or ignored:
            names = []
            for name in listing.files:
                child = f"{path}/{name}"
                if (not why and name not in ignored) or (self.whole and child in self._tracked):
                    names.append(name)
                elif named or child in self._wanted or (why is REBUILT and child in self._tracked):
                    names.append(name)
                    extra.add(name)
                else:
                    folder.unheld[name] = why or IGNORED
        self._add_files(folder, names, extra if self.whole else ())

        for name in listing.folders:
            child = f"{path}/{name}"
            reason = why or (IGNORED if name in ignored else None)
            rebuilt = name in ALWAYS_REBUILT or (
                name in REBUILT_IF_IGNORED and name in self._ignored(path, listing, rules)
            )
            if rebuilt:
                reason = REBUILT
            elif not reason and os.path.lexists(f"{self.root}/{child}/.git"):
                reason = NESTED
            inside = not rebuilt and (named or child in self.named)
            tracked = reason and (self.whole or named or child in self.named) and child in self._tracked
            if child == self._store:
                continue
            if reason and not (inside or tracked or child in self._opened or (child in self._wanted and not rebuilt)):
                folder.unheld[name] = reason
            elif child.count("/") > _MAX_DEPTH:
                folder.unheld[name] = TOO_DEEP
            else:
                self._add_folder(folder, name, rules, reason, inside)
        return folder

    def _add_folder(self, parent: Folder, name: str, rules: int, why: Entry | None, named: bool) -> None:
        path = f"{parent.path}/{name}"
        try:
            if (seen := stamp(f"{self.root}/{path}")) and stat.S_ISDIR(seen[MODE]):
                parent.folders[name] = self._folder(path, seen, rules, why, named)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except PermissionError:
            parent.unheld[name] = UNREADABLE

    def _add_files(self, folder: Folder, names: list[str], uncounted: Collection[str]) -> None:
        descriptor = os.open(f"{self.root}/{folder.path}", os.O_RDONLY | os.O_DIRECTORY)
        size = 0
        try:
            for name in names:
                try:
                    seen = stamp_of(os.lstat(name, dir_fd=descriptor))
                except FileNotFoundError:
                    continue
                if seen[SIZE] > self.limits.file_bytes:
                    folder.unheld[name] = oversize(seen[SIZE])
                    continue
                folder.names.append(name)
                folder.stamps.append(seen)
                if name not in uncounted:
                    size += seen[SIZE]
        finally:
            os.close(descriptor)
        self._count(0, size, True)

    def _count(self, files: int, size: int, counted: bool) -> None:
        if not (self.capped and counted):
            return
        self._files += files
        self._bytes += size
        if self._files > self.limits.files:
            raise TooLarge(f"more than {self.limits.files:,} files")
        if self._bytes > self.limits.total_bytes:
            raise TooLarge(f"more than {self.limits.total_bytes:,} bytes")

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
