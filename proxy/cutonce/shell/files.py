"""Whether a change to a path loses anything that a checkpoint does not hold."""

import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from cutonce.shell.findings import DEEP, FILE, MAX_ENTRIES, NAME, SOME, UNKNOWN, Findings, Project, quoted

Change = Literal["deletes", "edits", "overwrites", "adds"]
CHANGES: tuple[Change, ...] = ("deletes", "edits", "overwrites", "adds")
Machine = Literal["local", "remote", "container"]
"""Where a command runs. A `container` is a new one, whose own files do not matter."""

_MAX_SOURCE = 100_000
_MAX_MATCHES = 200
_MAX_PATH = 4096
_WILD = re.compile(rf"[*?[{DEEP}]")
_VAGUE = re.compile(f"[{UNKNOWN}{SOME}{DEEP}]")
_STREAM = re.compile(r"/dev/(?:null|zero|tty|stdout|stderr|fd/\d+|(?:tcp|udp)/.*)")
_DEVICE = re.compile(r"/(?:dev(?!/shm/)|proc|sys)/")
_SYSTEM = re.compile(r"/(?:private/)?(?:etc|bin|sbin|boot|lib\w*|usr(?!/local/|/src/)|var(?!/tmp/|/folders/)|System)/")
_SETTINGS = re.compile(r"/\.[^/]+|/\.(?:ssh|aws|kube|gnupg|docker)/.*")
_ANY_NAME = "any file"
_OTHER_HOST = re.compile(rf"[\w.@{UNKNOWN}-]+:")
_NOT_SEARCHED = frozenset({"node_modules", ".venv", "venv", ".tox", "__pycache__"})
_FILE_TEXT = re.compile(f"{FILE}([^{FILE}]*){FILE}")


class _TooMany(Exception):
    pass


class Files:
    def __init__(self, findings: Findings, project: Project | None) -> None:
        self._findings = findings
        self._project = project
        self._losses: dict[tuple[Change, str, Machine], str | None] = {}
        self.root = str(project.root) if project else UNKNOWN
        self.home = os.path.expanduser("~")
        self.temporary = os.environ.get("TMPDIR", "").rstrip("/") or "/tmp"

    def is_folder(self, path: str) -> bool:
        return self._project is not None and os.path.isdir(path)

    def text(self, stream: str, machine: Machine) -> str:
        """The stream, with the text of each file in it, as far as that is known."""
        return _FILE_TEXT.sub(lambda found: self._read(found[1], machine), stream)

    def _read(self, path: str, machine: Machine) -> str:
        if (written := self._findings.written.get(path)) is not None:
            return written.replace(FILE, UNKNOWN)
        self._findings.spend(200)
        try:
            if self._project and machine == "local" and os.path.isfile(path) and os.path.getsize(path) <= _MAX_SOURCE:
                with open(path, encoding="utf-8-sig") as file:
                    return file.read(_MAX_SOURCE)
        except (OSError, UnicodeError):
            pass
        return UNKNOWN

    def change(self, change: Change, word: str, folder: str, machine: Machine, shape: str, hosts: bool = False) -> None:
        """With `hosts`, a word such as `host:path` or `s3://bucket` is on another machine."""
        if hosts and (host := _OTHER_HOST.match(word)):
            place, path, machine = word, join("/home/" + SOME, word[host.end() :]), "remote"
            change = "adds" if change == "overwrites" and not _SYSTEM.match(path) else change
        else:
            place, path = word, join(folder, word)
        path = path.replace(NAME, UNKNOWN)
        if not word or word == "-" or (change != "deletes" and _STREAM.fullmatch(path)):
            return
        self._findings.spend()
        if (key := (change, path, machine)) not in self._losses:
            self._losses[key] = self._loss(change, path, machine)
        if why := self._losses[key]:
            what = (
                f"files in {quoted(place[:-2] if place[:-2] != '.' else folder)}"
                if SOME in place[-1]
                else quoted(place)
            )
            what = "a path" if place[0] == UNKNOWN and SOME in place else what
            verb: str = "changes" if change in ("edits", "adds") else change
            self._findings.add("destructive", f"It {verb} {what.replace('`…`', 'a path')}, {why}.", shape)
        else:
            verb = "deletes" if change == "deletes" else "writes"
            self._findings.add("reversible", f"It {verb} {'files' if SOME in place else quoted(place)}.")

    def _loss(self, change: Change, path: str, machine: Machine) -> str | None:
        if _DEVICE.match(os.path.normpath(path)):
            return "which belongs to a device or the kernel"
        if machine == "container":
            return None
        if machine == "remote":
            scratch = re.match(r"/tmp/[\w.]", os.path.normpath(path))
            return None if change == "adds" or scratch else "on a machine that no checkpoint covers"
        if path[0] == UNKNOWN or len(path) > _MAX_PATH or "\0" in path:
            return None if change == "adds" else "which is not known until it runs"
        if self._project is None:
            if not _VAGUE.search(path):
                self._findings.paths[os.path.normpath(path)] = None
            return None if change == "adds" else "and there is no checkpoint"
        if change in ("deletes", "edits"):  # A part that is not known may be any name, or none.
            path = path.rstrip("/" + UNKNOWN) + "/" if path.rstrip("/").endswith("/" + UNKNOWN) else path
            path = path.replace(UNKNOWN, "*")
        losses = [self._loss_at(change, each, self._project) for each in self._matches(path, change)]
        return next(filter(None, losses), None)

    def _loss_at(self, change: Change, path: str, project: Project) -> str | None:
        self._findings.spend(10)
        folder, name = os.path.split(path)
        follows = change != "deletes" or name in ("", ".", "..")
        real = os.path.realpath(path) if follows else os.path.join(os.path.realpath(folder), name)
        named = real.removesuffix("/" + SOME) or "/"
        is_plain = not _VAGUE.search(named) and (os.path.lexists(named) or "*" not in named)
        if is_plain and (named == real or named != str(project.root)):
            self._findings.paths[named] = None
        if change == "adds":
            return None
        whole = named == real and (change == "deletes" or named != str(project.root))
        asked = _VAGUE.sub("*", real if whole else os.path.join(named, _ANY_NAME))
        why = project.uncovered(Path(asked), follow=False)
        if why is None and not whole and change != "overwrites":
            self._findings.spend(200)
            why = _nested(Path(named), project.root) or project.uncovered(Path(named), named=False)
        if why is None or self._is_scratch(real if change == "overwrites" else named, project):
            return None
        if change == "overwrites" and self._is_new(real):
            return None
        if is_plain and named == real:
            self._findings.lost[real] = None
        if not Path(real).is_relative_to(project.root):
            return "which no checkpoint of the project holds"
        return "and " + why.replace("/" + _ANY_NAME, "")

    def _is_new(self, path: str) -> bool:
        """Settings are taken to exist, and so is a file whose folder cannot be seen."""
        if _SYSTEM.match(path) or _SETTINGS.fullmatch(path.removeprefix(self.home)):
            return False
        folder, name = os.path.split(path)
        try:
            with os.scandir(folder) as entries:
                return next(entries, None) is None if name == SOME else not os.path.lexists(path)
        except OSError:
            made = self._findings.paths
            return name == SOME or folder in made or any(each.startswith(folder + "/") for each in made if each != path)

    def _is_scratch(self, path: str, project: Project) -> bool:
        """Where the project or the home folder is itself in a temporary folder, what else is there may matter too."""
        roots = tuple({os.path.realpath(each) + "/" for each in (self.temporary, "/tmp")})
        name = next((path.removeprefix(root) for root in roots if path.startswith(root)), "")
        if not re.search(rf"[^*?.{DEEP}]", name.partition("/")[0]):
            return False
        homes = (str(project.root) + "/", os.path.realpath(self.home) + "/")
        if not any(home.startswith(roots) for home in homes):
            return True
        return not os.path.lexists(path) and not any(home.split("/")[:3] == path.split("/")[:3] for home in homes)

    def _matches(self, path: str, change: Change) -> list[str]:
        """The paths that a pattern stands for. The pattern is among them, to be judged by its place alone."""
        path = path.replace("/**/", "/" + DEEP)
        if not (wild := _WILD.search(path)):
            return [path]
        cut = path.rindex("/", 0, wild.start()) + 1
        base = path[:cut]
        try:
            found = list(self._expand(base, path[cut:].split("/")))
        except _TooMany:
            return [base]
        if len(found) > _MAX_MATCHES:  # Asking about a few folders is quicker than about each file in them.
            tops = {base + each[cut:].partition("/")[0] for each in found}
            found = sorted(tops) if len(tops) <= _MAX_MATCHES else [base]
        return [*found, path]

    def _expand(self, folder: str, parts: list[str]) -> Iterator[str]:
        part, rest = parts[0], parts[1:]
        if not _WILD.search(part):
            found = [folder + part] if os.path.lexists(folder + part) else []
        else:
            found = list(self._search(folder, part.lstrip(DEEP) or "*", deep=part[0] == DEEP))
        for path in found:
            yield from self._expand(path + "/", rest) if rest else [path]

    def _search(self, folder: str, pattern: str, deep: bool) -> Iterator[str]:
        matches = re.compile(fnmatch.translate(pattern[:255]), re.IGNORECASE if deep else 0).match
        waiting = [folder]
        while waiting:
            try:
                with os.scandir(waiting.pop()) as entries:
                    for entry in entries:
                        self._findings.entries += 1
                        if self._findings.entries > MAX_ENTRIES:
                            raise _TooMany
                        if matches(entry.name) and (deep or entry.name[0] != "." or pattern[0] == "."):
                            yield entry.path
                        elif deep and entry.name not in _NOT_SEARCHED and entry.is_dir(follow_symlinks=False):
                            waiting.append(entry.path)
            except OSError:
                continue


def _nested(folder: Path, root: Path) -> str | None:
    """A checkpoint can hold files that are named in a nested repository, but not its refs or its index."""
    below = (each for each in (folder, *folder.parents) if root in each.parents)
    return next(
        (f"{quoted(str(each))} is a nested repository" for each in below if os.path.lexists(each / ".git")), None
    )


def join(folder: str, word: str) -> str:
    """A word that starts with unknown text may be an absolute path."""
    return word if word[:1] in ("/", UNKNOWN) else f"{folder.rstrip('/')}/{word}"
