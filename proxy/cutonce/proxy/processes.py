"""Names for processes. A pid alone would not do, as it is used again, and on other machines."""

import socket

import psutil

_LAUNCHERS = {"sh", "bash", "dash", "zsh", "fish", "env", "nice", "timeout", "uv", "uvx", "pipx", "poetry", "mise"}
"""Programs that stand between a client and the command that it was set up to run."""


def own_name() -> str:
    return _name(psutil.Process())


def client_of(pid: int) -> str | None:
    """Names the program that started a process. None if that cannot be seen, as in a container."""
    try:
        parent = psutil.Process(pid).parent()
        while parent and parent.name() in _LAUNCHERS and len(parent.cmdline()) > 1:
            parent = parent.parent()
        return _name(parent) if parent and parent.pid > 1 else None
    except psutil.Error:
        return None


def has_ended(name: str) -> bool:
    """False for a process of another machine."""
    host, _, pid = name.rsplit("/", 2)
    if host != socket.gethostname():
        return False
    try:
        process = psutil.Process(int(pid))
        return _name(process) != name or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def _name(process: psutil.Process) -> str:
    return f"{socket.gethostname()}/{process.create_time():.2f}/{process.pid}"
