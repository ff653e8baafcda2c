"""The packs and the settings that `init` and `wrap` choose for a policy, with and without `--lean`."""

import os
import re
from collections.abc import Iterable, Sequence

from cutonce.catalog.snapshots import definition_bytes
from cutonce.policy import packs
from cutonce.policy.writer import comment, flow
from cutonce_adapters.base import Json

BUILTINS = ("apply", "script", "undo")
ONLY_BY_NAME = ("dbhub", "redis")
"""Packs that `wrap --lean` does not choose, as an older command could then ask less, or have another database."""

_OFFICIAL = re.compile(
    r"(?:.*@modelcontextprotocol/server-|(?:.*bin/)?mcp[-_]server[-_]|(?:docker\.io/)?mcp/)([a-z]+)(?:[@:=<>~/].*)?"
)
# The servers whose packages, programs and images are named otherwise.
_OTHERS = {
    "redis": r"redis-mcp-server",
    "playwright": r"@playwright/mcp|playwright-mcp|playwright/mcp",
    "chrome-devtools": r"chrome-devtools-mcp",
    "dbhub": r"@bytebase/dbhub|bytebase/dbhub|dbhub",
    "postgres-pro": r"postgres-mcp",
}
_MOST_LISTED, _MOST_LISTED_IF_LEAN = 16_000, 12_000
"""Past so many bytes of definitions, agents look the tools up. The second is about 25 tools of usual length."""

_LEGEND = """\
#
#   read         runs at once
#   reversible   shows a preview first
#   destructive  waits for `cutonce approve`
#
# After an edit, run `cutonce check`. To see what decides a call, run `cutonce explain TOOL`.
version: 1
"""
_LEAN = """\
# A write that Cutonce can undo runs at once. Remove this to preview those too.
gates: {undoable: allow}

# So does a script of a few such writes. A long result is cut, and a script can read the rest.
limits: {unpreviewedWrites: 10, resultBytes: 32KiB}
"""
_NOT_LEAN = """\
# Uncomment this to skip the preview of a write that Cutonce can undo.
# gates: {undoable: allow}
"""


def pack_for(program: str, args: Sequence[str]) -> str | None:
    """The bundled pack for the official server that a command starts."""
    words = [os.path.basename(program), *args]
    for pack, names in _OTHERS.items():
        if any(
            re.fullmatch(rf"(.*bin/|crystaldba/|mcr\.microsoft\.com/)?({names})([@:=<>~].*)?", word) for word in words
        ):
            return pack
    name = next((found[1] for word in words if (found := _OFFICIAL.fullmatch(word))), None)
    # The protocol's own Redis server has other tools than the one that the pack is for.
    return name if name in packs.bundled() and name != "redis" else None


def opening(source: str, guessed: str, tools: Iterable[Json], *, lean: bool) -> list[str]:
    """`source` is what the policy was drafted from, and `guessed` says how far to trust it."""
    find = definition_bytes(tools) > (_MOST_LISTED_IF_LEAN if lean else _MOST_LISTED)
    return [
        comment(f"Written by `cutonce init` from {source}."),
        comment(f"{guessed} Read them, and correct them."),
        _LEGEND,
        "# With these, an agent applies a plan by its id, bundles calls in a script, and takes a write back.",
        *(["# There are too many tools to list, so it looks them up with `find`."] if find else []),
        f"builtins: {flow([*BUILTINS, 'find'] if find else [*BUILTINS])}\n",
        _LEAN if lean else _NOT_LEAN,
    ]
