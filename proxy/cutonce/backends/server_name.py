"""Names a server from its command line, for people. `npx` or `python` would say nothing of what a plan changes.

Other arguments may be secrets, so the name holds only the program or package, and paths that exist.
"""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import PurePath

_RUNNER = re.compile(
    r"(python|pypy|ruby|php)[\d.]*|node(js)?|tsx|ts-node|npx|npm|pnpm|yarn|bunx?|deno|uvx?|pipx|poetry"
    r"|java|dotnet|go|docker|podman|env|(ba|z)?sh"
)
_VERBS = {"run", "exec", "dlx", "x", "tool"}
_SWITCHES = {"-y", "--yes", "-q", "--quiet", "-u", "-m", "-jar", "-i", "-it", "--rm", "--init", "-A", "--"}
"""Flags that are followed by the program. Any other flag may be followed by its own value."""
_INLINE = {"-c", "-e", "--eval"}
_PROGRAM = re.compile(r"[\w@./~][\w@./:+-]*")
_GENERIC = {"index", "main", "__main__", "cli", "server", "app", "dist", "build", "src", "lib", "bin", "out"}
_MOST_PATHS = 3


def server_name(argv: Sequence[str], cwd: str) -> str:
    at = _program_at(argv)
    paths = [each for each in argv[at + 1 :] if each and _is_data(os.path.join(cwd, each))]
    shown = [os.path.normpath(os.path.join(cwd, each)) for each in paths[:_MOST_PATHS]]
    name = _short(argv[at], cwd)
    return f"{name} on {', '.join(shown)}{', …' if paths[_MOST_PATHS:] else ''}" if paths else name


def _is_data(path: str) -> bool:
    """A program that the server runs, such as a browser, is not what it serves."""
    return os.path.exists(path) and not shutil.which(path)


def _program_at(argv: Sequence[str]) -> int:
    for at, word in enumerate(argv):
        before = argv[at - 1] if at else ""
        is_value = before.startswith("-") and before not in _SWITCHES and "=" not in before
        if before in _INLINE and PurePath(argv[0]).name not in ("docker", "podman"):
            break  # The program is inline, and what follows is for it.
        if at and (is_value or word in _VERBS or "://" in word or not _PROGRAM.fullmatch(word)):
            continue
        if not _RUNNER.fullmatch(PurePath(word).name):
            return at
    return 0


def _short(program: str, cwd: str) -> str:
    """A package keeps its name. A file such as `index.js` is called after the folder that it belongs to."""
    path = PurePath(cwd, program)
    if not (os.path.isabs(program) or os.path.isfile(path)):
        return program
    return next((part for part in reversed(path.parts[1:]) if PurePath(part).stem not in _GENERIC), path.name)
