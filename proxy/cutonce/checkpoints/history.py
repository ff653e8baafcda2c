"""Keeps a repository's objects, so that a branch or a stash comes back even after `git gc --prune=now`.

Git never changes an object file, it only deletes it. So a hard link keeps it, and costs no disk until then.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Collection
from functools import cache
from pathlib import Path

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import SIZE, Stamp, settled, stamp
from cutonce.checkpoints.repository import Repository
from cutonce.checkpoints.survey import Limits

_FOLDER = re.compile(r"[0-9a-f]{2}|pack")
_FILE = re.compile(r"[0-9a-f]{38,62}|\w+-[0-9a-f]+\.(pack|idx|promisor)")
# Git answers that it has the empty tree even when it does not, and then `git fsck` finds it missing.
_EMPTY_TREES = {hashlib.new(each, b"tree 0\0").hexdigest() for each in ("sha1", "sha256")}


class History:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: dict[str, Stamp | None] = {}

    def keep(self, repository: Repository | None, contents: Contents, limits: Limits) -> None:
        """Keeps the object files that are new, and notes when the repository lost others."""
        source = f"{repository.shared}/objects" if repository else os.devnull

        @cache
        def is_small() -> bool:
            return (
                sum(seen[SIZE] for name in _files(source) if (seen := stamp(f"{source}/{name}"))) <= limits.total_bytes
            )

        for name in _names(source, _FOLDER) | _names(self._folder, _FOLDER):
            seen = stamp(f"{source}/{name}")
            if self._seen.get(name, ()) == seen:
                continue
            trusted = seen is None or settled(seen)
            theirs, ours = _names(f"{source}/{name}", _FILE), _names(self._folder / name, _FILE)
            (self._folder / name).mkdir(parents=True, exist_ok=True)
            for each in theirs - ours:
                path, kept = f"{source}/{name}/{each}", self._folder / name / each
                try:
                    os.link(path, kept)
                except OSError:  # On another disk, or just deleted.
                    found = stamp(path)
                    if found and (is_small() or (name != "pack" and found[SIZE] <= limits.file_bytes)):
                        contents.claim(found[SIZE])
                        os.replace(shutil.copyfile(path, self._folder / "partial"), kept)
            noted = contents.database.execute("SELECT name FROM gone WHERE name GLOB ?", (f"{name}/*",))
            were, are = {row[0] for row in noted}, {f"{name}/{each}" for each in ours - theirs}
            contents.database.executemany("DELETE FROM gone WHERE name = ?", [(each,) for each in were - are])
            contents.database.executemany(
                "INSERT INTO gone VALUES (?, ?)", [(each, time.time()) for each in are - were]
            )
            if trusted:
                self._seen[name] = seen

    def holds_all(self, repository: Repository) -> bool:
        """Whether deleting this repository would lose nothing that a revert could not write again."""
        others = ("worktrees", "modules", "lfs/objects", "objects/info/alternates")
        if any((repository.shared / each).exists() for each in others):
            return False
        return _files(repository.shared / "objects") <= _files(self._folder)

    def lost(self, repository: Repository, objects: Collection[str]) -> set[str]:
        """Those of these objects that are neither in the repository nor kept."""
        return _missing(repository, objects, self._borrowed())

    def give_back(self, repository: Repository, tips: Collection[str]) -> None:
        """Writes into the repository all that these objects reach, and that it no longer has."""
        env = self._borrowed()
        if not (found := set(tips) - self.lost(repository, tips)):
            return
        walk = ("rev-list", "--objects", "--no-object-names", "--missing=allow-promisor", "--stdin", "--not", "--all")
        reached = repository.git(*walk, stdin=_lines(found), env=env).decode().split()
        if missing := _missing(repository, reached, {}) | _EMPTY_TREES.intersection(reached):
            pack = str(repository.shared / "objects/pack/pack")
            repository.git("pack-objects", "--quiet", pack, stdin=_lines(missing), env=env)

    def prune(self, contents: Contents, cutoff: float) -> None:
        for (name,) in contents.database.execute("SELECT name FROM gone WHERE since < ?", (cutoff,)).fetchall():
            (self._folder / name).unlink(missing_ok=True)
        contents.database.execute("DELETE FROM gone WHERE since < ?", (cutoff,))

    def _borrowed(self) -> dict[str, str]:
        self._folder.mkdir(exist_ok=True)
        quoted = str(self._folder).replace("\\", "\\\\").replace('"', '\\"')
        return {"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'}


def _missing(repository: Repository, objects: Collection[str], env: dict[str, str]) -> set[str]:
    if not objects:
        return set()
    answers = repository.git("cat-file", "--batch-check", "--buffer", stdin=_lines(objects), env=env).decode()
    return {line.split()[0] for line in answers.splitlines() if line.endswith(" missing")}


def _lines(objects: Collection[str]) -> bytes:
    return "".join(f"{each}\n" for each in objects).encode()


def _names(folder: Path | str, pattern: re.Pattern[str]) -> set[str]:
    try:
        return set(filter(pattern.fullmatch, os.listdir(folder)))
    except (FileNotFoundError, NotADirectoryError):
        return set()


def _files(objects: Path | str) -> set[str]:
    return {f"{name}/{each}" for name in _names(objects, _FOLDER) for each in _names(f"{objects}/{name}", _FILE)}
