"""What `--lean` stands for, on `wrap` and on `init`."""

import os
import re
from collections.abc import Sequence

from cutonce.policy import packs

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
