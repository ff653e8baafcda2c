"""Where the hooks keep things. The hook's command imports this, so it imports next to nothing."""

import os


def _state() -> str:
    return os.path.join(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "cutonce")


def checkpoints_folder() -> str:
    return os.path.join(_state(), "checkpoints")


def residents_folder() -> str:
    """Holds the socket, the lock and the log of each resident process."""
    return os.path.join(_state(), "residents")
