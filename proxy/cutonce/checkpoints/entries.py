"""What a checkpoint knows of one item. `None` stands for an item that does not exist."""

import os
import time
from enum import StrEnum
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

Stamp = tuple[int, int, int, int, int]
"""Tells from a file's status alone that it has not changed."""
CHANGED, SIZE, MODE = 0, 1, 2

stamp_of: "attrgetter[Stamp]" = attrgetter("st_ctime_ns", "st_size", "st_mode", "st_mtime_ns", "st_ino")

_SECOND = 10**9


def stamp(path: Path | str) -> Stamp | None:
    try:
        return stamp_of(os.lstat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None


def settled(seen: Stamp, now: int | None = None) -> bool:
    """Whether any change after `now` must give another stamp. Ask before reading the file.

    A file system's clock moves in ticks, and two writes in one tick leave one stamp. Times in whole seconds are a sign
    of ticks as long as two seconds. No program can set the time of the last change, as it can the time of modification.
    """
    tick = _SECOND // 20 if seen[CHANGED] % _SECOND else 2 * _SECOND
    return seen[CHANGED] + tick < (now or time.time_ns())


class Kind(StrEnum):
    FILE = "f"  # `value` is the digest of its bytes.
    LINK = "l"  # `value` is its target.
    FOLDER = "d"  # `value` is the digest of its entries.
    TEXT = "t"  # `value` is a ref's target, or a path's lines in the index.
    UNHELD = "u"  # It exists, and `value` is why the checkpoint does not hold it.


class Entry(NamedTuple):
    kind: str
    value: str
    mode: int = 0
    """For what is not held, a number that changes when the item does."""
    size: int = 0


IGNORED = Entry(Kind.UNHELD, "git ignores it")
REBUILT = Entry(Kind.UNHELD, "a build makes it again")
NESTED = Entry(Kind.UNHELD, "it is a nested repository, or part of one")
UNNAMED = Entry(Kind.UNHELD, "the project is too large to hold whole")
SPECIAL = Entry(Kind.UNHELD, "it is a socket, a pipe or a device")
UNREADABLE = Entry(Kind.UNHELD, "it cannot be read")
TOO_DEEP = Entry(Kind.UNHELD, "its folders are nested too deeply")

PASSED_OVER = (IGNORED, REBUILT, NESTED, UNNAMED)
"""These say nothing of the item itself: another checkpoint of the same state may hold it."""


OVERSIZE = Entry(Kind.UNHELD, "it is over the cap for one file")
OVER_TOTAL = Entry(Kind.UNHELD, "smaller files fill the cap for the project")
CROWDED = Entry(Kind.UNHELD, "the project has too many files to look into it")
INNER_GIT = Entry(Kind.UNHELD, "it is the HEAD, refs and index of a submodule or a nested repository")


def noted(why: Entry, seen: Stamp) -> Entry:
    """Enough of what is not held to see that it changed."""
    return Entry(why.kind, why.value, seen[CHANGED], seen[SIZE])


def is_displaced(entry: Entry | None) -> bool:
    """Whether it is left out only because other files took the room."""
    return entry is not None and entry.kind == Kind.UNHELD and entry.value in (OVER_TOTAL.value, CROWDED.value)


def outside(size: int) -> Entry:
    return Entry(Kind.UNHELD, "it is outside the project", size=size)


def is_unheld(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == Kind.UNHELD


def is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.kind == Kind.FOLDER
