"""Functions for the git pack: what a `git add` would stage, and what a `git checkout` would overwrite."""

import codecs
import contextlib
import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path, PurePosixPath

from cutonce.errors import NotPossible
from cutonce.files import git
from cutonce.files.paths import printable, with_parents
from cutonce.policy.file_paths import clean
from cutonce.values.digests import digest

_NAME = r'"(?:[^"\\]|\\.)*"'
_CHANGE = re.compile(
    rf"""(?: (?:renamed|copied):\ +(?:{_NAME}|.*?)\ ->\  | [a-z ]+:\ + )
         (?P<name>.*?) (?:\ \((?:new\ commits|modified\ content|untracked\ content|,\ )+\))?""",
    re.VERBOSE,
)
_MAGIC = re.compile(r":\((?P<long>[^)]*)\)|:(?P<short>[!^/]*):?")
_MAX_STAMPED = 10_000


def adds(status: str, repository: str, pathspecs: list[str]) -> dict[str, list[str]]:
    """The paths that it `stages`, and those of them whose staged version it `replaces`, which is then nowhere.

    Where the text cannot tell whether a pathspec selects a path, it is taken to.
    """
    selects = _selector(repository, pathspecs)
    edited = set(_changes(status, "Changes not staged for commit"))
    others = {*_changes(status, "Unmerged paths"), *map(_unquoted, _section(status, "Untracked files"))}
    stages = sorted(filter(selects, edited | others))
    at_stake = edited.intersection(_changes(status, "Changes to be committed"))
    return {"stages": stages, "replaces": [path for path in stages if path in at_stake]}


def stamp(status: str, repository: str, pathspecs: list[str]) -> str:
    """A digest of the sizes and times, on the proxy's disk, of the files that `git add` would stage.

    With no pathspecs, it is of the files that are staged. It covers the first 10,000 files.
    """
    staged = _changes(status, "Changes to be committed")
    paths = adds(status, repository, pathspecs)["stages"] if pathspecs else staged
    found = []
    for file in islice((file for path in paths for file in _files(os.path.join(repository, path))), _MAX_STAMPED):
        with contextlib.suppress(OSError):  # It is deleted, or the server runs on another machine.
            info = os.lstat(file)
            found.append([info.st_size, info.st_mtime_ns, info.st_mode])
    return digest(found)


def _files(path: str) -> Iterator[str]:
    """The status lists a new folder as one entry, with a slash at its end."""
    if not path.endswith("/"):
        yield path
        return
    for folder, below, names in os.walk(path):
        below[:] = sorted(set(below) - {".git"})
        yield from (os.path.join(folder, name) for name in sorted(names))


def _section(status: str, title: str) -> list[str]:
    found = re.search(rf"(?m)^{title}:((?:\n.+)+)", status)
    return re.findall(r"\n\t(.+)", found[1]) if found else []


def _changes(status: str, title: str) -> Iterator[str]:
    for line in _section(status, title):
        found = _CHANGE.fullmatch(line)
        yield _unquoted(found["name"] if found else line)


def _unquoted(name: str) -> str:
    if not re.fullmatch(_NAME, name):
        return name
    return codecs.decode(name[1:-1].encode(), "unicode_escape").encode("latin-1").decode(errors="replace")


class _Pathspecs:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self.globs: list[str] = []

    def match(self, path: str) -> bool:
        lineage = [path.rstrip("/"), *map(str, PurePosixPath(path).parents)]
        return not self.names.isdisjoint(lineage) or any(fnmatch.fnmatchcase(path, glob) for glob in self.globs)


def _selector(repository: str, pathspecs: list[str]) -> Callable[[str], bool]:
    included, excluded, root = _Pathspecs(), _Pathspecs(), clean(repository).rstrip("/") + "/"
    for pathspec in pathspecs:
        magic = _MAGIC.match(pathspec)
        words = set((magic["long"] or "").split(",") + list(magic["short"] or "")) if magic else set()
        name = clean(pathspec[magic.end() if magic else 0 :])
        if name.startswith("/") and (name + "/").startswith(root):
            name = clean(name[len(root) :])
        literal = "literal" in words or not re.search(r"[*?[\\]", name)
        side = excluded if words & {"exclude", "!", "^"} else included
        understood = (
            words <= {"", "literal", "top", "/", "exclude", "!", "^"}
            and not name.startswith(("/", "../"))
            and (literal or not re.search(r"\\|\[[\^:]", name))
        )
        if understood:
            side.names.add(name)
            side.globs += [] if literal else [name]
        elif side is included:
            included.names.add(".")
    # The status lists a new folder as one entry, whichever of its files are named.
    entered = {f"{parent}/" for name in included.names for parent in PurePosixPath(name).parents}
    stems = {re.split(r"[*?[]", glob)[0] for glob in included.globs}

    def selects(path: str) -> bool:
        within = path.endswith("/") and (path in entered or any(map(path.startswith, stems)))
        return (not included.names or within or included.match(path)) and not excluded.match(path)

    return selects


def overwrites(repository: str, branch: str) -> list[str] | None:
    """The untracked files, ignored ones too, that stand where a local branch has files of its own.

    It is null if git cannot read that branch on the proxy's disk.
    """

    def paths(*arguments: str) -> list[str]:
        listed = git.run(*arguments, cwd=repository, env={"GIT_LITERAL_PATHSPECS": "1"}, timeout=10)
        return os.fsdecode(listed).split("\0")[:-1]

    try:  # No tool of the git server shows an ignored file, so this asks git itself.
        new = paths("diff-index", "--cached", "--name-only", "--diff-filter=D", "-z", f"refs/heads/{branch}", "--")
        there = {each for each in with_parents(new) if os.path.lexists(Path(repository, each))}
        folders = {
            each for each in there if Path(repository, each).is_dir() and not Path(repository, each).is_symlink()
        }
        files, replaced = there - folders, folders.intersection(new)
        tracked = paths("ls-files", "-z", "--", *files) if files else ()
        inside = paths("ls-files", "--others", "-z", "--", *replaced) if replaced else ()
        return sorted(map(printable, files.difference(tracked).union(inside)))
    except (NotPossible, OSError, ValueError):
        return None
