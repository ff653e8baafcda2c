"""Finds writes that name the proxy's own files. An agent that could change those could open its own gate."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

from cutonce.files.places import checkpoints_folder, residents_folder
from cutonce.values import json_paths
from cutonce_adapters.base import Json
from cutonce_adapters.hooks.clients import CLIENTS, SWITCHES

_LONGEST_PATH = 4096
# Such an argument says where a tool works, not what it changes. Other arguments may be relative to it.
_WORKPLACE = re.compile(
    r"(cwd|repo(sitory)?|work(ing)?|workspace|project|root|base)[_-]?(path|dir|directory|root)?", re.I
)
_CODE = re.compile(r"command|cmd|args|argv|script|code|sql|query|statement", re.I)
_BARE_NAME = re.compile(r"\w[\w.-]*")
_WORD = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|([^\s'"`;|&<>()=,]+)""")

_FileId = tuple[int, int]


def hooks_files() -> list[Path]:
    """Where hooks are in use: the clients' settings, and the folders of the residents and of the checkpoints."""
    folders = [each for each in (residents_folder(), checkpoints_folder()) if os.path.exists(each)]
    settings = [each.settings() for each in CLIENTS.values()] if folders else []
    return [*map(Path, folders), *filter(os.path.exists, settings)]


class ProtectedFiles:
    """Files are told by device and inode, which sees through hard links, mounts and disks that ignore case."""

    def __init__(self, files: Collection[Path]) -> None:
        """A folder among them stands for all that is in it."""
        self._files = files
        self._names = {os.path.basename(_unlinked(file)).casefold() for file in files}
        self._names |= {file.name.casefold() for file in files}
        self._folders = {
            f"{each}/".casefold(): file
            for file in files
            if os.path.isdir(file)
            for each in (file, os.path.realpath(file))
        }

    # Most writes name no path that exists, and need none of these three.

    @cached_property
    def _own(self) -> dict[_FileId | None, Path]:
        return {_file_id(file): file for file in self._files}

    @cached_property
    def _entries(self) -> dict[tuple[_FileId | None, str], Path]:
        """By folder and name, as a file may not exist yet."""
        return {(_file_id(path.parent), path.name.casefold()): file for path, file in self._paths()}

    @cached_property
    def _parents(self) -> dict[_FileId | None, Path]:
        folders = {folder: file for path, file in self._paths() for folder in path.parents}
        return {_file_id(folder): file for folder, file in folders.items()}

    def _paths(self) -> Iterator[tuple[Path, Path]]:
        return ((path, file) for file in self._files for path in (file.absolute(), Path(os.path.realpath(file))))

    def named_by(self, args: Json, touches: Collection[str], folders: Iterable[str]) -> Path | None:
        """The first of the files that a write names, by any spelling, link or parent folder.

        `folders` are those that the backend may take a relative path from. A tool's `touches` says what it changes, so
        with one, a parent folder counts only there.
        """
        texts = [
            (json_paths.last_name(at, ""), value)
            for at, value in json_paths.leaves(args)
            if isinstance(value, str) and value
        ]
        bases = dict.fromkeys(folders)
        for name, value in texts:
            if _WORKPLACE.fullmatch(name) and len(bases) < 20:
                bases |= dict.fromkeys(filter(os.path.isdir, _spellings(value, list(bases))))
        candidates = dict.fromkeys(touches, True)
        for name, value in texts:
            candidates[value] = candidates.get(value) or not (touches or _WORKPLACE.fullmatch(name))
            if _CODE.fullmatch(name):
                candidates |= {
                    word: False for found in _WORD.findall(value) if (word := "".join(found)) not in candidates
                }
        # A map from paths to contents names its files by its keys.
        keys = {key: False for at, _ in json_paths.leaves(args) for key in at if isinstance(key, str)}
        return self._first_named(keys | candidates, list(bases))

    def _first_named(self, candidates: dict[str, bool], bases: list[str]) -> Path | None:
        """`candidates` says for each text whether a parent folder counts."""
        for text, parents_count in candidates.items():
            for path in _spellings(text, bases):
                # Most texts name nothing, and this is the cheapest way to learn it.
                exists = _exists(path)
                if file := self._by_place(path, exists):
                    return file
                if not (exists or path.rpartition(os.sep)[2].casefold() in self._names):
                    continue
                if exists and (found := _file_id(path)):
                    file = self._own.get(found) or (self._parents.get(found) if parents_count else None)
                else:
                    folder, name = os.path.split(_unlinked(path))
                    known = name.casefold() in self._names
                    file = self._entries.get((_file_id(folder), name.casefold())) if known else None
                if file:
                    return file
        return None

    def _by_place(self, path: str, exists: bool) -> Path | None:
        """A file in one of the folders, or one by which a project can switch a client's hooks off."""
        spellings = {path, os.path.realpath(path)} if exists or path.endswith((".json", ".toml")) else ()
        for each in spellings:
            if SWITCHES.search(each):
                return Path(each)
        for start, folder in self._folders.items():
            if any(each.casefold().startswith(start) for each in spellings or (path,)):
                return folder
        return None


def _spellings(text: str, bases: list[str]) -> Iterator[str]:
    """The absolute paths that a server could take a text for."""
    if len(text) > _LONGEST_PATH or "\0" in text:
        return
    if _BARE_NAME.fullmatch(text):
        yield from (f"{base}{os.sep}{text}" for base in bases)
        return
    forms = {text, text.strip().strip("'\"")}
    if text[:5].lower() == "file:" and "[" not in text:
        forms.add(unquote(urlsplit(text).path).replace("\0", ""))
    for form in map(os.path.expanduser, filter(None, forms)):
        for path in [form] if os.path.isabs(form) else (os.path.join(base, form) for base in bases):
            # Some servers drop `..` from the text, and others leave it to the system, which follows links first.
            yield from {path, os.path.normpath(path)}


def _unlinked(path: str | Path) -> str:
    return os.path.realpath(path) if os.path.islink(path) else str(path)


def _exists(path: str) -> bool:
    """A link to nothing counts."""
    try:
        return os.access(path, os.F_OK, follow_symlinks=False)
    except ValueError:
        return False


def _file_id(path: str | Path) -> _FileId | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_dev, found.st_ino
