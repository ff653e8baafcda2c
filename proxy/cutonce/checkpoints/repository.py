"""Reads a project's repository, and writes nothing to it."""

import os
import re
import stat
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

from cutonce.checkpoints.entries import INNER_GIT, MODE, Entry, Kind, Stamp, settled, stamp
from cutonce.files import git
from cutonce.files.paths import is_among

STASH = "refs/stash"
STASH_LOG = "logs/refs/stash"
# Git's own files that a checkpoint holds: those that all worktrees share, and those that each has for itself.
SHARED = ("config", "hooks", "info/attributes", "info/exclude", "info/grafts", "shallow", STASH_LOG)
OPERATION = (
    *"MERGE_HEAD MERGE_MODE MERGE_MSG MERGE_AUTOSTASH SQUASH_MSG CHERRY_PICK_HEAD REVERT_HEAD REBASE_HEAD".split(),
    *"BISECT_LOG BISECT_NAMES BISECT_START BISECT_TERMS BISECT_EXPECTED_REV".split(),
    *"rebase-apply rebase-merge sequencer".split(),
)
OWN = ("HEAD", "config.worktree", "info/sparse-checkout", *OPERATION)

ELSEWHERE = 1  # The `mode` of a branch that another worktree has checked out.
AMONG_WORKTREES = 2  # The `mode` of the stash, if the repository has several worktrees.
SUBMODULE = "160000"
ASSUME_UNCHANGED, INTENT_TO_ADD, SKIP_WORKTREE = 1 << 15, 1 << 29, 1 << 30

# Only `--debug` shows which entries `git add -N` made.
_INDEX_LINE = re.compile(r"([^\t]+)\t([^\0]+)\0[^\t]+\t[^\t]+\t[^\t]+\tflags: (\w+)\n")


def objects_in(text: str) -> list[str]:
    """All that looks like an object's id."""
    return re.findall(r"\b(?:[0-9a-f]{40}|[0-9a-f]{64})\b", text)


@dataclass(frozen=True)
class Index:
    """Each path's value has a line for each stage: its mode, object, stage and flags."""

    lines: dict[str, str]

    @cached_property
    def tracked(self) -> frozenset[str]:
        """The tracked files and the folders above them, each starting with `./`."""
        found: set[str] = set()
        for name, lines in self.lines.items():
            path = "" if lines.startswith(SUBMODULE) else f"./{name}"
            while path and path not in found:
                found.add(path)
                path = path.rpartition("/")[0]
        return frozenset(found)


@dataclass(frozen=True)
class Repository:
    root: Path
    own: Path
    shared: Path

    @classmethod
    def of(cls, root: Path) -> Self | None:
        own = root / ".git"
        if own.is_file():
            own = (root / _first_line(own).removeprefix("gitdir: ")).resolve()
        if not own.is_dir():
            return None
        pointer = own / "commondir"
        return cls(root, own, (own / _first_line(pointer)).resolve() if pointer.is_file() else own)

    def git(self, *arguments: str, env: Mapping[str, str] = {}, **options: Any) -> bytes:
        where = {"GIT_DIR": str(self.own), "GIT_WORK_TREE": str(self.root), **env}
        return git.run(*arguments, env=where, cwd=where["GIT_WORK_TREE"], **options)

    def folder_of(self, name: str) -> Path:
        return self.shared if is_among(name, SHARED) else self.own

    def files(self) -> dict[str, Stamp]:
        """Those of git's own files that a checkpoint holds."""
        found = {}
        waiting = [(str(self.shared), name) for name in SHARED] + [(str(self.own), name) for name in OWN]
        while waiting:
            folder, name = waiting.pop()
            path = f"{folder}/{name}"
            if not (seen := stamp(path)):
                continue
            if stat.S_ISDIR(seen[MODE]):
                waiting += [(folder, f"{name}/{each}") for each in os.listdir(path)]
            else:
                found[name] = seen
        return found

    def submodules(self) -> dict[str, Entry]:
        """Git's own data for each submodule, which stays where it is when the submodule's files go."""
        found = {}
        for folder, folders, files in os.walk(self.own / "modules"):
            if "HEAD" in files:
                found[os.path.relpath(folder, self.own)] = Repository(self.root, Path(folder), Path(folder)).noted()
                folders[:] = {"modules"}.intersection(folders)
        return found

    def noted(self) -> Entry:
        """Enough of a repository inside the project to see that its HEAD, refs or index changed."""
        watched = ("HEAD", "index", "logs/HEAD", STASH_LOG, "packed-refs", "refs/heads", "refs/tags", "reftable")
        seen = tuple(stamp(f"{self.own}/{each}") for each in watched)
        read = _mark if all(settled(each) for each in seen if each) else _mark.__wrapped__
        return INNER_GIT._replace(mode=read(self, seen))

    def refs(self) -> dict[str, Entry]:
        listed = self.git("for-each-ref", "--format=%(refname)%00%(objectname)%00%(symref)%00%(HEAD)%(worktreepath)%00")
        refs = {}
        for line in os.fsdecode(listed).split("\0\n")[:-1]:
            name, target, symbolic, worktree = line.split("\0")
            elsewhere = worktree[0] == " " and len(worktree) > 1
            refs[name] = Entry(Kind.TEXT, f"ref: {symbolic}" if symbolic else target, ELSEWHERE if elsewhere else 0)
        if (self.shared / "reftable").is_dir() and self.has_reftable():  # Then HEAD and the stashes are not files.
            branch = os.fsdecode(self.git("symbolic-ref", "--quiet", "HEAD", ok=(0, 1))).strip()
            refs["HEAD"] = Entry(
                Kind.TEXT, f"ref: {branch}" if branch else self.git("rev-parse", "HEAD").decode().strip()
            )
            if STASH in refs:
                stashes = self.git("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", STASH, "--")
                refs[STASH] = Entry(Kind.TEXT, os.fsdecode(stashes).strip() or refs[STASH].value)
        if STASH in refs and any((self.shared / "worktrees").glob("*")):
            refs[STASH] = refs[STASH]._replace(mode=AMONG_WORKTREES)
        return refs

    def is_readable(self) -> bool:
        return bool(self.git("rev-parse", "--git-dir", ok=(0, 128)))

    def has_reftable(self) -> bool:
        config = str(self.shared / "config")
        return git.run("config", "--file", config, "extensions.refStorage", ok=(0, 1, 128)).strip() == b"reftable"

    def index(self) -> Index:
        seen, known = stamp(self.own / "index"), _known_index(self)
        if seen is None:
            return Index({})
        if (index := known.get(seen)) is None:
            known.clear()
            trusted, index = settled(seen), _read_index(self)
            known |= {seen: index} if trusted else {}
        return index


@lru_cache(maxsize=64)
def _known_index(repository: Repository) -> dict[Stamp, Index]:
    """Where a repository's latest index is remembered."""
    return {}


@lru_cache(maxsize=256)
def _mark(repository: Repository, seen: tuple[Stamp | None, ...]) -> int:
    """Not the stamps themselves, as even `git status` writes the index."""
    try:
        state = (repository.own / "HEAD").read_bytes(), repository.refs(), _read_index(repository)
    except (git.GitFailed, OSError):
        return 0
    return zlib.crc32(ascii(state).encode())


def _read_index(repository: Repository) -> Index:
    lines: dict[str, str] = {}
    for staged, path, flags in _INDEX_LINE.findall(os.fsdecode(repository.git("ls-files", "--stage", "--debug", "-z"))):
        line = f"{staged} {int(flags, 16) & (ASSUME_UNCHANGED | INTENT_TO_ADD | SKIP_WORKTREE)}"
        lines[path] = f"{lines[path]}\n{line}" if path in lines else line
    return Index(lines)


def _first_line(path: Path) -> str:
    with path.open("rb") as file:
        return os.fsdecode(file.readline(4096).rstrip(b"\r\n").replace(b"\0", b""))
