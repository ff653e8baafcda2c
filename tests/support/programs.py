"""Outside programs. `.ci/install-tools` installs them all."""

import os
import shutil
import socket
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
_FOLDERS = [
    *(TOOLS / each for each in ("conda/bin", "node_modules/.bin", "agents/node_modules/.bin")),
    *(TOOLS / each for each in ("kubernetes/bin", "kubernetes-mcp/node_modules/.bin")),
    *os.environ["PATH"].split(os.pathsep),
    *(TOOLS / each for each in ("servers/bin", "sqlite/bin", "redis/bin", "learning/ralph-mcp/bin")),
    *(TOOLS / each for each in ("packs/node_modules/.bin", "postgres-mcp/bin", "dbhub/node_modules/.bin")),
    *sorted(Path("/usr/lib/postgresql").glob("*/bin")),
    Path("/usr/sbin"),
]
PATH = os.pathsep.join(map(str, _FOLDERS))


def need(program):
    """The program's path. Without it the test is skipped, or in CI fails."""
    found = shutil.which(program, path=PATH)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"`{program}` is missing: run .ci/install-tools")
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
