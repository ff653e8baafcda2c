"""Turns a survey into a checkpoint, reading only the files whose stamps have changed."""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import NamedTuple

from cutonce.checkpoints.contents import PART_BYTES, Contents
from cutonce.checkpoints.entries import (
    MODE,
    OVERSIZE,
    SIZE,
    SPECIAL,
    UNREADABLE,
    Entry,
    Kind,
    Stamp,
    noted,
    outside,
    settled,
    stamp,
)
from cutonce.checkpoints.history import History
from cutonce.checkpoints.items import LINKED, OWN, Area
from cutonce.checkpoints.project import Project
from cutonce.checkpoints.repository import Index, Repository
from cutonce.checkpoints.survey import Folder
from cutonce.files.git import GitFailed
from cutonce.files.paths import printable


class _Known(NamedTuple):
    """A folder as it was last recorded. A stamp that had not settled is None."""

    names: list[str]
    stamps: list[Stamp | None]
    files: list[Entry | None]
    others: dict[str, Entry]
    digest: str


class Recorder:
    """Remembers one project between checkpoints, for as long as nothing is pruned from its contents."""

    def __init__(self, history: History, generation: int) -> None:
        self._history = history
        self.generation = generation
        self._known: dict[str, _Known] = {}
        self._index: tuple[Index, str] | None = None

    def record(self, project: Project, found: Folder | None, contents: Contents, beyond: Iterable[str]) -> str:
        """Of the paths `beyond` the project, it notes only which exist."""
        self._project, self._contents, self._now = project, contents, time.time_ns()
        root = {Area.FILE: self._folder(found)} if found else {}
        if found and found.unseen:
            root[Area.UNSEEN] = Entry(Kind.TEXT, "\n".join(map(printable, found.unseen)))
        existing: dict[str, Entry] = {}
        for path in beyond:
            with suppress(OSError, ValueError):
                existing |= {path: outside(seen[SIZE])} if (seen := stamp(path)) else {}
        if existing:
            root[Area.OUTSIDE] = Entry(Kind.FOLDER, contents.put_node(existing))
        if repository := Repository.of(project.root):
            refs = _node(lambda: contents.put_node(repository.refs()))
            root |= {
                Area.REPOSITORY: LINKED if (project.root / ".git").is_file() else OWN,
                Area.GIT: _node(lambda: self._git_files(repository)),
                Area.REF: refs,
                # A remembered index must not make a broken repository look better than it does to a new process.
                Area.INDEX: UNREADABLE if refs == UNREADABLE else _node(lambda: self._staged(repository.index())),
            }
        self._history.keep(repository, contents, project.limits)  # Last, as git writes objects before what names them.
        return contents.put_node({area.value: entry for area, entry in root.items()})

    def _folder(self, folder: Folder) -> Entry:
        others = {name: self._folder(each) for name, each in folder.folders.items()} | folder.unheld
        where = f"{self._project.root}/{folder.path}"
        digest = self._files(folder.path, folder.names, folder.stamps, others, lambda name: f"{where}/{name}")
        return Entry(Kind.FOLDER, digest, folder.mode)

    def _git_files(self, repository: Repository) -> str:
        stamps, inner = repository.files(), repository.submodules()
        return self._files(
            Area.GIT, [*stamps], [*stamps.values()], inner, lambda name: f"{repository.folder_of(name)}/{name}"
        )

    def _staged(self, index: Index) -> str:
        if not self._index or self._index[0].lines != index.lines:
            entries = {name: Entry(Kind.TEXT, lines) for name, lines in index.lines.items()}
            self._index = index, self._contents.put_node(entries)
        return self._index[1]

    def _files(
        self, key: str, names: list[str], stamps: list[Stamp], others: dict[str, Entry], path: Callable[[str], str]
    ) -> str:
        known = self._known.get(key)
        if known and known.stamps == stamps and known.names == names and known.others == others:
            return known.digest
        before = dict(zip(zip(known.names, known.stamps, strict=True), known.files, strict=True)) if known else {}
        files = [before.get(each) or self._file(path(each[0]), each[1]) for each in zip(names, stamps, strict=True)]
        digest = self._contents.put_node({name: file for name, file in zip(names, files, strict=True) if file} | others)
        trusted = [
            seen if file and settled(seen, self._now) else None for seen, file in zip(stamps, files, strict=True)
        ]
        self._known[key] = _Known(names, trusted, files, others, digest)
        return digest

    def _file(self, path: str, seen: Stamp) -> Entry | None:
        cap = self._project.limits.file_bytes
        try:
            if stat.S_ISLNK(seen[MODE]):
                return Entry(Kind.LINK, os.readlink(path))
            if not stat.S_ISREG(seen[MODE]):
                return SPECIAL
            if seen[SIZE] > cap:
                return noted(OVERSIZE, seen)
            with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
                data = file.read(seen[SIZE] + 1)
                while seen[SIZE] != len(data) <= cap and (more := file.read(PART_BYTES)):  # It is being written.
                    data += more
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EPERM, errno.ELOOP, errno.EISDIR, errno.EINVAL, errno.ENAMETOOLONG):
                return UNREADABLE
            raise
        if len(data) > cap:
            return noted(OVERSIZE, seen)
        digest = self._contents.put(data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES))
        return Entry(Kind.FILE, digest, stat.S_IMODE(seen[MODE]), len(data))


def _node(digest: Callable[[], str]) -> Entry:
    """A call may break the repository. Its files are recorded all the same, so that the damage can be taken back."""
    try:
        return Entry(Kind.FOLDER, digest())
    except (GitFailed, PermissionError):
        return UNREADABLE
