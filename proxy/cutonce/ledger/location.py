"""Which ledger to use."""

import os
from pathlib import Path

import platformdirs


def ledger_url(written: str | None, folder: Path) -> str:
    """`written` is the policy's `ledger`. A relative path in it starts at `folder`."""
    if override := os.environ.get("CUTONCE_LEDGER"):
        written, folder = override, Path.cwd()
    if not written:
        return f"sqlite:///{platformdirs.user_state_path('cutonce') / 'ledger.db'}"
    scheme, separator, rest = written.partition("://")
    if not separator:
        scheme, rest = "sqlite", "/" + written
    if scheme.partition("+")[0] == "sqlite" and rest.startswith("/") and rest != "/:memory:":
        return f"sqlite:///{folder / Path(rest[1:]).expanduser()}"
    return written
