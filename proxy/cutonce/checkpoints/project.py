"""A project, and what a checkpoint of it would not hold."""

import os
from collections.abc import Collection, Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from cutonce.checkpoints.entries import INNER_GIT, NESTED, REBUILT, UNREADABLE
from cutonce.checkpoints.ignores import Ignores
from cutonce.checkpoints.repository import OWN, SHARED, Repository
from cutonce.checkpoints.survey import Folder, Limits, Listing, Survey, TooLarge
from cutonce.files.git import GitFailed
from cutonce.files.paths import holds_home, is_among, on_disk, overlap, printable

__all__ = ["Limits", "Project"]

_DEFAULT = Limits()


@dataclass(frozen=True)
class Project:
    root: Path
    limits: Limits = _DEFAULT
    _listings: dict[str, Listing] = field(default_factory=dict, compare=False, repr=False)

    @staticmethod
    def at(cwd: Path | str, limits: Limits = _DEFAULT) -> "Project":
        """The nearest repository at or above this folder and below the home folder, or else the folder itself."""
        start = Path(os.path.realpath(cwd))
        for folder in (start, *start.parents):
            if holds_home(folder):
                break
            if os.path.lexists(folder / ".git"):
                return Project.rooted(folder, limits)
        return Project.rooted(start, limits)

    @staticmethod
    @lru_cache(maxsize=16)
    def rooted(root: Path, limits: Limits = _DEFAULT) -> "Project":
        """The project with this very root, as `at` once gave it, whatever repositories have come or gone since."""
        return Project(root, limits)

    def contains(self, path: Path | str) -> bool:
        """Whether an absolute path leads into the project."""
        return self._inside(_spellings(path, follow=True)[-1]) is not None

    def watches(self, folder: str) -> bool:
        """Whether a folder is in the project, and not in another worktree there."""
        inner = Repository.of(Project.at(folder).root)
        return self.contains(folder) and not (inner and inner.root != self.root and inner.own != inner.shared)

    def names(self, paths: Iterable[Path | str]) -> set[str]:
        """What a checkpoint calls the paths that are in the project, and those that they lead to."""
        return {name for path in paths for each in _spellings(path, follow=True) if (name := self._inside(each))}

    def uncovered(self, path: Path | str, *, named: bool = True, follow: bool = True) -> str | None:
        """Why a checkpoint would not hold all that is at or under an absolute path, or None if it needs no more.

        The answer is for a call that names the path to `Store.take`. `named=False` asks only about what git does not
        ignore, as for `git reset --hard`. `follow=False` asks about a symlink itself, as for `rm`.
        """
        for each in _spellings(path, follow):
            if (inside := self._inside(each)) is None:
                return f"`{printable(each)}` is outside the project"
            try:
                if why := self._uncovered(inside, named):
                    return why
            except TooLarge as error:
                return f"`{printable(each if named else self.root)}` is too large for a checkpoint: {error}"
            except OSError as error:
                return f"`{printable(each)}` cannot be read: {error.strerror}"
        return None

    def survey(self, named: Iterable[Path | str], exact: Collection[str], store: Path) -> Folder | None:
        """All that a checkpoint holds. Of a home folder, that is only what is named."""
        fitting = set()
        for path in self.names(named):
            if ".git" not in path.split("/"):
                with suppress(TooLarge):
                    self._survey(path)
                    fitting.add(path)
        whole = not holds_home(self.root)
        return Survey(self.root, self.limits, self._listings, whole, fitting, exact, store=store).run()

    def ignored(self, names: Iterable[str]) -> set[str]:
        """Those of a checkpoint's names that git ignores now, and does not track."""
        repository, found = Repository.of(self.root), set()
        with suppress(GitFailed), closing(Ignores(self.root, repository)) as ignores:
            tracked = repository.index().tracked if repository else ()
            found = {f"./{each}" for each in ignores.among(".", [name[2:] for name in names if name not in tracked])}
        return found

    def spelled(self, name: str) -> str:
        """A checkpoint's name for a path, which on some disks has other spellings, such as `./Data` for `./data`."""
        path = "."
        for step in name.split("/")[1:]:
            path += "/" + on_disk(f"{self.root}/{path}", step)
        return path

    def _survey(self, named: str | None) -> Folder | None:
        if named in (None, ".") and holds_home(self.root):
            raise TooLarge("it holds the home folder")
        return Survey(
            self.root, self.limits, self._listings, not named, [named] if named else [], capped=bool(named)
        ).run()

    def _uncovered(self, path: str, named: bool) -> str | None:
        if path.startswith("./.git/") and is_among(path.removeprefix("./.git/"), (*SHARED, *OWN, "index.lock")):
            return None
        if ".git" in path.split("/"):
            return f"`{printable(path[2:])}` is a repository's own data"
        if named and path == "." and os.path.lexists(self.root / ".git"):
            return "the project's folder holds `.git`, the repository itself"
        harmless = {each.value for each in ((REBUILT,) if named else (REBUILT, NESTED, INNER_GIT))}
        found = self._survey(path if named else None)
        for folder in found.walk() if found else ():
            where = f"{self.root}/{folder.path}"
            closed = (name for name in folder.names if named and not _is_readable(f"{where}/{name}"))
            for name, why in (folder.unheld | dict.fromkeys(closed, UNREADABLE)).items():
                each = f"{folder.path}/{name}"
                spared = name in folder.ignored and (folder.why is REBUILT or not named)
                if not spared and why.value not in harmless and overlap([each], [path]):
                    return f"a checkpoint does not hold `{printable(each[2:])}`: {why.value}"
        return None

    def _inside(self, path: str) -> str | None:
        if not Path(path).is_relative_to(self.root):
            return None
        return self.spelled("/".join((".", *Path(path).relative_to(self.root).parts)))


def _spellings(path: Path | str, follow: bool) -> list[str]:
    """Where a path is, and where it leads if it is a symlink."""
    text = os.fspath(path).replace("\0", "")
    folder, name = os.path.split(text)
    target = os.path.realpath(text)
    if name in ("", ".", ".."):
        return [target]
    itself = os.path.join(os.path.realpath(folder), name)
    return [itself, target] if follow and target != itself else [itself]


def _is_readable(path: str) -> bool:
    return os.access(path, os.R_OK) or os.path.islink(path)
