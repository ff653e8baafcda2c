"""A folder with a policy, a filesystem server's files, a coding agent's project and its checkpoints."""

import contextlib
import hashlib
import json
import os
import shlex
import shutil
import sys
from pathlib import Path

from tests.ledger.released.deployment import deployed
from tests.support.programs import PATH, need

HERE = Path(__file__).parent
CHECKPOINTS = "state/cutonce/checkpoints"
FILES = {"notes.txt": "café\r\n".encode(), "list.txt": b"one\ntwo\n"}
PROJECT = {"main.py": b"print('one')\n", "old.txt": b"old\r\n", "logo.bin": b"\0\xff"}


def named_after(folder):
    """What format 2 derives from the folder's path: the path, the project's key, and the digest of `client`."""
    client = json.dumps(json.dumps(["client", f"{folder}/{CHECKPOINTS}"]))
    key, digest = (hashlib.sha256(each.encode()).hexdigest() for each in (f"{folder}/project", client))
    return str(folder), key[:16], digest


@contextlib.asynccontextmanager
async def site_in(folder, ledger_url, python=sys.executable):
    shutil.copy(HERE / "cutonce.yaml", folder)
    server = shlex.join(["env", f"PATH={PATH}", need("mcp-server-filesystem"), str(folder / "files")])
    (folder / "files-server").write_text(f"#!/bin/sh\nexec {server}\n")
    (folder / "files-server").chmod(0o755)
    async with deployed(ledger_url, folder, python) as site:
        site.env |= {"HOME": str(folder / "home"), "XDG_STATE_HOME": str(folder / "state")}
        os.chdir(folder)
        yield site
