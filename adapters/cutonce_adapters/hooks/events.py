"""An event in the form that all clients share, and the makers of its calls."""

import os
import re
import shlex
from collections.abc import Callable
from typing import Any, NamedTuple

from cutonce_adapters.base import Json

_PATCHED = re.compile(r"^[ \t]*\*\*\* (Add File|Update File|Delete File|Move to): *(.*?)\s*$", re.MULTILINE)


class BadEvent(Exception):
    """The message says what is wrong, as a clause."""


class Unclear(BadEvent):
    """The call does not say what it acts on. The message tells the agent how to say it."""


class Call(NamedTuple):
    tool: str
    """`shell`, `read`, `write`, `edit` or `other`."""
    args: Json
    """With `cwd`. Every path is absolute."""


class Event(NamedTuple):
    session: str
    cwd: str
    call_id: str | None
    call: Call
    is_closing: bool
    takes_over: str | None = None
    """The id of a shell call that this one runs in place of, and for which no closing event will come."""
    goes_on: bool = False
    """The client has stopped waiting for the command, which still runs."""


Maker = Callable[[Json, str], Call | None]
"""Takes a client's own arguments for one of its tools, and the event's folder."""


def text(fields: Json, name: str) -> str:
    if not isinstance(value := fields.get(name), str):
        raise BadEvent(f"it has no text for `{name}`")
    return value


def shell(folder: str | None = None, *, optional: bool = False) -> Maker:
    def make(given: Json, cwd: str) -> Call | None:
        if optional and given.get("command") is None:
            return None
        cwd = _path(text(given, folder), cwd) if folder and given.get(folder) else cwd
        return Call("shell", {"command": text(given, "command"), "cwd": cwd})

    return make


def powershell(given: Json, cwd: str) -> Call:
    return Call("shell", {"command": f"pwsh -Command {shlex.quote(text(given, 'command'))}", "cwd": cwd})


def exit_worktree(given: Json, cwd: str) -> Call | None:
    command = 'git worktree remove --force "$(git rev-parse --show-toplevel)"'
    return None if given.get("action") == "keep" else Call("shell", {"command": command, "cwd": cwd})


def read(path: str, *, optional: bool = False) -> Maker:
    def make(given: Json, cwd: str) -> Call:
        named = (given.get(path) or cwd) if optional else text(given, path)
        paths = [_path(str(each), cwd) for each in (named if isinstance(named, list) else [named])]
        return Call("read", {"path": paths[0], **({"paths": paths} if paths[1:] else {}), "cwd": cwd})

    return make


def write(path: str, content: str) -> Maker:
    def make(given: Json, cwd: str) -> Call:
        return Call("write", {"path": _path(text(given, path), cwd), "content": given.get(content) or "", "cwd": cwd})

    return make


def edit(path: str) -> Maker:
    def make(given: Json, cwd: str) -> Call:
        change = {name: value for name, value in given.items() if name != path}
        return _edit([_path(text(given, path), cwd)], [], change, cwd)

    return make


def patch(name: str) -> Maker:
    """For `apply_patch`, whose one text may add, change, move and delete several files."""

    def make(given: Json, cwd: str) -> Call:
        paths, deletes = list[str](), list[str]()
        for action, path in _PATCHED.findall(whole := text(given, name)):
            deletes += paths[-1:] if action == "Move to" else []
            paths.append(_path(path, cwd))
            deletes += paths[-1:] if action == "Delete File" else []
        if not paths:
            raise BadEvent("its patch names no file")
        return _edit(list(dict.fromkeys(paths)), deletes, whole, cwd)

    return make


def _edit(paths: list[str], deletes: list[str], change: Any, cwd: str) -> Call:
    deleted = {"deletes": deletes} if deletes else {}
    return Call("edit", {"path": paths[0], "paths": paths, **deleted, "change": change, "cwd": cwd})


def _path(path: str, cwd: str) -> str:
    if "\0" in path:
        raise BadEvent("a path in it holds a NUL")
    return os.path.normpath(os.path.join(cwd, os.path.expanduser(path)))
