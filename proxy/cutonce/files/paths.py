"""Paths: which lies inside which, how one is shown, and how a file is replaced."""

import os
import tempfile
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

from cutonce.values.text import visible


def is_among(path: str, folders: Iterable[str]) -> bool:
    """Whether a path is one of these, or inside one."""
    return any(path == each or path.startswith(f"{each}/") for each in folders)


def overlap(these: Collection[str], those: Collection[str]) -> bool:
    """Whether one of these paths is one of those, or lies above or below one."""
    return not (with_parents(these).isdisjoint(those) and with_parents(those).isdisjoint(these))


def with_parents(paths: Iterable[str]) -> set[str]:
    return {parent for path in paths for parent in accumulate(path.split("/"), "{}/{}".format)}


def folded(name: str) -> str:
    """What all spellings of a name share, on a disk that tells neither case nor the forms of an accent apart."""
    return unicodedata.normalize("NFD", name).casefold()


def on_disk(folder: str, name: str) -> str:
    """The spelling that a folder lists for a name."""
    others = {name.swapcase(), unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)} - {name}
    # Listing is slow, and needless on a disk that knows only one spelling.
    if any(os.path.lexists(f"{folder}/{each}") for each in others) and os.path.lexists(f"{folder}/{name}"):
        with suppress(OSError):
            if name not in (listed := os.listdir(folder)):
                return next((each for each in listed if folded(each) == folded(name)), name)
    return name


def holds_home(folder: Path) -> bool:
    """Such a folder is never taken for a project."""
    return Path(os.path.realpath(os.path.expanduser("~"))).is_relative_to(folder)


def printable(path: str | Path) -> str:
    """One line of valid text, with whatever else is in the path escaped."""
    return visible(os.fsencode(path).decode(errors="backslashreplace"))


def replace_file(path: Path, data: bytes, new_mode: int | None = None) -> None:
    """All at once, with the mode that it had, and through a symlink, such as one into someone's dotfiles."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".cutonce-", dir=path.parent) as folder:
        (new := Path(folder, path.name)).write_bytes(data)
        if mode := path.stat().st_mode if path.exists() else new_mode:
            new.chmod(mode)
        new.replace(path)
