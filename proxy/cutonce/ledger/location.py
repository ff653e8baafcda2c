"""Which ledger to use."""

import os
from pathlib import Path
from urllib.parse import unquote

import platformdirs

from cutonce.errors import UserError


def ledger_url(written: str | None, folder: Path) -> str:
    """`written` is the policy's `ledger`. A relative path in it starts at `folder`."""
    if override := os.environ.get("CUTONCE_LEDGER"):
        written, folder = override, Path.cwd()
    if not written:
        return _file_url(platformdirs.user_state_path("cutonce") / "ledger.db")
    scheme, separator, rest = written.partition("://")
    if separator and scheme.partition("+")[0] != "sqlite":
        return written
    # With two slashes, SQLAlchemy would take the file for a host and keep the ledger in memory.
    path = unquote(rest.removeprefix("/").partition("?")[0]) if separator else written
    if path in ("", ":memory:"):
        raise UserError(
            "The ledger must outlive the process, so it cannot be in memory. Name a file, like `ledger.db`."
        )
    return _file_url(folder / os.path.expanduser(path))


def _file_url(file: Path) -> str:
    return f"sqlite:///{file}".replace("%", "%25").replace("?", "%3F")
