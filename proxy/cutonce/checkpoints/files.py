"""Writes entries to disk. Each appears whole or not at all, and no symlink is followed."""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from cutonce.checkpoints.contents import Contents
from cutonce.checkpoints.entries import Entry, Kind, is_folder
from cutonce.checkpoints.survey import SCRATCH

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def write_all(contents: Contents, base: Path, entries: Mapping[str, Entry | None], parents: bool = False) -> None:
    """Makes each path under `base` what its entry says. With `parents`, missing folders are made on the way."""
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
