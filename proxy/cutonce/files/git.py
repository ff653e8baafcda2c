"""Runs git's plumbing, with no hooks, no file monitor, no network and none of the user's settings."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from cutonce.errors import NotPossible

_SETTINGS = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "core.commitGraph": "false"}
_ENVIRONMENT = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_ALLOW_PROTOCOL": "",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_COMMITTER_NAME": "Cutonce",
    "GIT_COMMITTER_EMAIL": "cutonce@localhost",
    "LC_ALL": "C",
}


class GitFailed(NotPossible):
    """Git ran, and gave no answer."""


def start(
    arguments: Sequence[str], env: Mapping[str, str], settings: Mapping[str, str], cwd: Path | str = "/"
) -> subprocess.Popen[bytes]:
    environment = {"PATH": os.environ.get("PATH", os.defpath), **_ENVIRONMENT, **env}
    every = {**_SETTINGS, **settings}
    environment["GIT_CONFIG_COUNT"] = str(len(every))
    for number, (key, value) in enumerate(every.items()):
        environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(["git", *arguments], stdin=pipe, stdout=pipe, stderr=pipe, env=environment, cwd=cwd)
    except FileNotFoundError as error:
        raise NotPossible(
            f"Checkpoints need `{error.filename}`, which is missing. Install git 2.33 or later."
        ) from None


def run(
    *arguments: str,
    stdin: bytes = b"",
    env: Mapping[str, str] = {},
    settings: Mapping[str, str] = {},
    cwd: Path | str = "/",
    ok: Sequence[int] = (0,),
    timeout: float | None = None,
) -> bytes:
    with start(arguments, env, settings, cwd) as process:
        try:
            output, complaint = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            raise GitFailed(f"`git {arguments[0]}` took too long.") from None
    if process.returncode not in ok:
        raise GitFailed(f"`git {arguments[0]}` failed: {complaint.decode(errors='replace').strip()[-500:]}")
    return output
