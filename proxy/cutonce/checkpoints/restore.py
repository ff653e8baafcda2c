"""Carries out a plan. After a kill, a new plan finds each item done or still to do."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import Entry, Kind, is_folder, stamp
from cutonce.checkpoints.history import History
from cutonce.checkpoints.items import REPOSITORY, Area, Item
from cutonce.checkpoints.repository import (
    ASSUME_UNCHANGED,
    INTENT_TO_ADD,
    OPERATION,
    SKIP_WORKTREE,
    STASH,
    STASH_LOG,
    Repository,
    objects_in,
)
from cutonce.checkpoints.survey import SCRATCH
from cutonce.errors import NotPossible
from cutonce.files.git import GitFailed
from cutonce.files.paths import is_among, printable

Entries = Mapping[str, Entry | None]

_NAME_OBJECTS = ("HEAD", STASH_LOG, *OPERATION)
_SPARE = f"{SCRATCH}-git"
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def restore(contents: Contents, history: History, root: Path, writes: Mapping[Item, Entry | None]) -> None:
    areas: dict[Area, dict[str, Entry | None]] = {area: {} for area in Area}
    for item, entry in writes.items():
        areas[item.area][item.name] = entry
    spare = root / _SPARE
    if spare.is_dir() and not spare.is_symlink():
        shutil.rmtree(spare)
    repository = Repository.of(root)
    if repository and REPOSITORY in writes:
        shutil.rmtree((root / ".git").rename(spare))
    elif repository:
        areas[Area.INDEX] = _restaged(repository, areas[Area.FILE]) | areas[Area.INDEX]
        _restore_git(contents, history, repository, areas)
    _write_all(contents, root, areas[Area.FILE])
    if not repository and REPOSITORY in writes:
        for each in ("objects/pack", "objects/info", "refs/heads", "refs/tags"):
            (spare / each).mkdir(parents=True)
        _write_all(contents, spare, areas[Area.GIT], parents=True)
        _restore_git(contents, history, Repository(root, spare, spare), areas)
        spare.rename(root / ".git")


def _restaged(repository: Repository, files: Entries) -> dict[str, Entry | None]:
    """These files' entries in the index, to be written as they are, so that git forgets the files' sizes.

    Git takes a file of another size for modified without reading it, even if only its line endings differ.
    """
    with suppress(GitFailed):
        if files and not (repository.own / "index.lock").exists() and repository.is_readable():
            lines = repository.index().lines
            return {name[2:]: Entry(Kind.TEXT, lines[name[2:]]) for name in files if files[name] and name[2:] in lines}
    return {}


def _restore_git(contents: Contents, history: History, repository: Repository, areas: Mapping[Area, Entries]) -> None:
    files, refs, index = areas[Area.GIT], areas[Area.REF], areas[Area.INDEX]
    if index and (lock := repository.own / "index.lock").exists():
        raise NotPossible(f"Git is at work: `{printable(lock)}` exists. Wait for it or delete it, and try again.")
    late = {name: entry for name, entry in files.items() if is_among(name, _NAME_OBJECTS)}
    _write_files(contents, repository, {name: entry for name, entry in files.items() if name not in late})
    if files.get("config") and repository.has_reftable():  # The repository may have been replaced.
        (repository.shared / "reftable").mkdir(exist_ok=True)
    texts = [contents.text(entry) for entries in (refs, index, late) for entry in entries.values() if entry]
    if repository.is_readable():
        history.give_back(repository, {each for text in texts for each in objects_in(text)})
    _write_refs(contents, repository, refs)
    _write_files(contents, repository, late)
    if index:
        _write_index(repository, index)


def _write_files(contents: Contents, repository: Repository, files: Entries) -> None:
    for folder in {repository.own, repository.shared}:
        here = {name: entry for name, entry in files.items() if repository.folder_of(name) == folder}
        _write_all(contents, folder, here, parents=True)
    for name in sorted(files, reverse=True):  # Git takes an empty `rebase-merge` for a rebase under way.
        for above in Path(name).parents[:-1] if is_among(name, OPERATION) else ():
            with suppress(OSError):
                (repository.own / above).rmdir()


def _write_refs(contents: Contents, repository: Repository, refs: Entries) -> None:
    def transact(commands: list[str]) -> None:
        if commands:
            stdin = os.fsencode("".join(f"{each}\0" for each in ("start", *commands, "commit")))
            repository.git("update-ref", "--no-deref", "-m", "cutonce: rewind", "-z", "--stdin", stdin=stdin)

    gone = [name for name, entry in refs.items() if entry is None and name != "HEAD"]
    transact([f"delete {name}\0" for name in gone])  # First, to free their names.
    targets = {name: entry.value for name, entry in refs.items() if entry}
    if stash := targets.pop(STASH, None):
        _write_stash(contents, repository, stash)
    symbolic = {name: target.removeprefix("ref: ") for name, target in targets.items() if target.startswith("ref: ")}
    if "HEAD" in targets and "HEAD" not in symbolic:  # Git refuses to move it in one transaction with its branch.
        transact([f"update HEAD\0{targets.pop('HEAD')}\0"])
    transact([f"update {name}\0{target}\0" for name, target in targets.items() if name not in symbolic])
    for name, target in symbolic.items():
        repository.git("symbolic-ref", name, target)


def _write_stash(contents: Contents, repository: Repository, stash: str) -> None:
    if not repository.has_reftable():  # Written as a file, since `update-ref` would add to the list of stashes.
        entry = Entry(Kind.FILE, contents.put([f"{stash}\n".encode()]), 0o644)
        _write_all(contents, repository.shared, {STASH: entry}, parents=True)
        return
    repository.git("update-ref", "-d", STASH)
    for line in reversed(stash.split("\n")):
        commit, _, message = line.partition(" ")
        repository.git("update-ref", *(("--create-reflog", "-m", message) if message else ()), STASH, commit)


def _write_index(repository: Repository, entries: Entries) -> None:
    """Edits a copy, and puts it in place. Other entries keep the stamps that make `git status` fast."""
    index, copy = repository.own / "index", repository.own / f"{SCRATCH}-index"
    for each in (copy, copy.with_name(f"{copy.name}.lock")):
        each.unlink(missing_ok=True)
    if seen := stamp(index):
        shutil.copy2(index, copy)
    # Writing an index makes git read recently changed files, through their filters.
    filters = repository.git("config", "-z", "--name-only", "--get-regexp", r"^filter\.", ok=(0, 1))
    settings = {key: "" for key in os.fsdecode(filters).split("\0") if key}
    settings |= {"core.sparseCheckout": "false", "core.splitIndex": "false"}

    def edit(*arguments: str, lines: list[str], worktree: Path | str = repository.root) -> None:
        if lines:
            env = {"GIT_INDEX_FILE": str(copy), "GIT_WORK_TREE": str(worktree), "GIT_LITERAL_PATHSPECS": "1"}
            stdin = os.fsencode("".join(f"{each}\0" for each in lines))
            repository.git(*arguments, stdin=stdin, env=env, settings=settings)

    stages = [(name, *line.split()) for name, entry in entries.items() if entry for line in entry.value.split("\n")]
    nothing = repository.git("hash-object", "--stdin").decode().strip()
    removals = [f"0 {'0' * len(nothing)}\t{name}" for name in entries]
    intended = {name: mode for name, mode, _, _, flags in stages if int(flags) & INTENT_TO_ADD}
    additions = [f"{mode} {blob} {stage}\t{name}" for name, mode, blob, stage, _ in stages if name not in intended]
    edit("update-index", "-z", "--index-info", lines=removals + additions)
    with tempfile.TemporaryDirectory(prefix="cutonce-") as stand_ins:  # `git add -N` wants a file, and it may be gone.
        for name, mode in intended.items():
            (path := Path(stand_ins, name)).parent.mkdir(parents=True, exist_ok=True)
            if mode == "120000":
                path.symlink_to(".")
            else:
                path.touch(int(mode, 8) & 0o777)
        edit("add", "-N", "-f", "--pathspec-from-file=-", "--pathspec-file-nul", lines=[*intended], worktree=stand_ins)
    for flag, option in ((ASSUME_UNCHANGED, "--assume-unchanged"), (SKIP_WORKTREE, "--skip-worktree")):
        edit("update-index", option, "-z", "--stdin", lines=[stage[0] for stage in stages if int(stage[4]) & flag])
    if stamp(index) != seen:
        raise NotPossible("Another program changed git's index during the rewind. Try again.")
    copy.replace(index)


def _write_all(contents: Contents, base: Path, entries: Entries, parents: bool = False) -> None:
    """Makes each path under `base` what its entry says. With `parents`, missing folders are made on the way.

    Each appears whole or not at all, and no symlink is followed.
    """
    names = sorted(entries)
    for name in reversed(names):
        with suppress(FileNotFoundError, NotADirectoryError), _parent(base, name, False) as (folder, last):
            is_one = stat.S_ISDIR(os.lstat(last, dir_fd=folder).st_mode)
            if entries[name] is None or is_one != is_folder(entries[name]):
                if is_one:
                    with _parent(base, f"{name}/{SCRATCH}", False) as (inner, _):
                        _remove_scratch(inner)
                (os.rmdir if is_one else os.unlink)(last, dir_fd=folder)
    for name in names:
        if entry := entries[name]:
            with _parent(base, name, parents) as (folder, last):
                _write(contents, folder, last, entry)


def _write(contents: Contents, folder: int, name: str, entry: Entry) -> None:
    _remove_scratch(folder)
    if entry.kind == Kind.FOLDER:
        with suppress(FileNotFoundError):
            _set_mode(folder, name, entry.mode)
            return
        os.mkdir(SCRATCH, 0o700, dir_fd=folder)
        _set_mode(folder, SCRATCH, entry.mode)
    elif entry.kind == Kind.LINK:
        os.symlink(entry.value, SCRATCH, dir_fd=folder)
    else:
        with open(os.open(SCRATCH, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
            file.writelines(contents.get(entry.value))
            file.flush()
            os.fchmod(file.fileno(), entry.mode)
    os.rename(SCRATCH, name, src_dir_fd=folder, dst_dir_fd=folder)


def _set_mode(folder: int, name: str, mode: int) -> None:
    descriptor = os.open(name, _FOLDER, dir_fd=folder)
    try:
        os.fchmod(descriptor, mode)
    finally:
        os.close(descriptor)


def _remove_scratch(folder: int) -> None:
    with suppress(FileNotFoundError):
        is_one = stat.S_ISDIR(os.lstat(SCRATCH, dir_fd=folder).st_mode)
        (os.rmdir if is_one else os.unlink)(SCRATCH, dir_fd=folder)


@contextmanager
def _parent(base: Path, name: str, make: bool) -> Iterator[tuple[int, str]]:
    """Opens a path's folder one step at a time, and makes it writable for the while."""
    *steps, last = (base.name if name == "." else name).split("/")
    folder = os.open(base.parent if name == "." else base, _FOLDER)
    try:
        for step in steps:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(step, dir_fd=folder)
            above, folder = folder, os.open(step, _FOLDER, dir_fd=folder)
            os.close(above)
        mode = stat.S_IMODE(os.fstat(folder).st_mode)
        read_only = name != "." and not mode & stat.S_IWUSR
        if read_only:
            os.fchmod(folder, mode | stat.S_IWUSR)
        try:
            yield folder, last
        finally:
            if read_only:
                os.fchmod(folder, mode)
    finally:
        os.close(folder)
