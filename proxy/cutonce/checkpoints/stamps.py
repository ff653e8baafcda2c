"""Tells from a file's status alone that it has not changed."""

import os
import time
from operator import attrgetter
from pathlib import Path

Stamp = tuple[int, int, int, int, int]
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
