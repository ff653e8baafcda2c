"""Installs, removes and checks a client's hooks, and ends the residents."""

import contextlib
import fcntl
import os
import re
import shlex
import signal
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from cutonce.errors import NotPossible, UserError
from cutonce.files.paths import replace_file
from cutonce.files.places import residents_folder
from cutonce.hooks.command import CHECK, PATIENCE, python
from cutonce_adapters.hooks import settings
from cutonce_adapters.hooks.clients import CLIENTS, OWN, own_hook
from cutonce_adapters.wire import encode

_LONGEST_ENDING = 10.0


def install(name: str, policy: Path | None) -> None:
    client = CLIENTS[name]
    words = shlex.join([*python(), "-m", "cutonce", "hook", name, *(["-c", str(policy.absolute())] if policy else [])])

    def command(event: str) -> str:
        """If Cutonce has been deleted, the shell's own status would let the call run."""
        return f"{words} || exit 2" if event == client.opening else words

    with _explained(path := client.settings()):
        _save(path, settings.with_hooks(_read(path), client, command))


def uninstall(name: str) -> bool:
    """Says whether there was anything to remove."""
    with _explained(path := CLIENTS[name].settings()):
        if (rest := settings.without_hooks(text := _read(path), CLIENTS[name])) == text:
            return False
        if rest is None and not path.is_symlink():
            path.unlink()
        else:
            _save(path, rest or "")
    return True


def is_installed(name: str) -> bool:
    with _explained(path := CLIENTS[name].settings()):
        return bool(OWN.search(_read(path) or ""))


def check(name: str) -> str | None:
    """Runs the installed command as the client would. Returns what is wrong, if anything is."""
    client = CLIENTS[name]
    with _explained(path := client.settings()):
        found, commands = settings.installed(_read(path) or "")
    if missing := [each for each in (client.opening, *client.closing) if each not in commands]:
        return f"There is no hook for `{missing[0]}`. Run `cutonce hook install {name}`."
    if own_hook(found, client.opening)[1].get("matcher") != client.matcher:
        return f"The hooks miss some tools. Run `cutonce hook install {name}` again, with any `-c` that you gave it."
    event = encode(client.event("true", residents_folder(), CHECK))
    try:
        done = subprocess.run(
            commands[client.opening], shell=True, input=event, capture_output=True, timeout=3 * PATIENCE, check=False
        )
    except subprocess.TimeoutExpired:
        return "The hook does not answer."
    said = (done.stdout + done.stderr).decode(errors="replace").strip()
    if done.returncode or CHECK not in said:
        cause = re.search(r"hook failed\. (.*) The call was refused", said)
        return cause[1] if cause else f"The hook answered `{said[:1000]}`. Run `cutonce hook install {name}`."
    with _explained(path.parent):
        return client.obstacle(found)


def stop() -> int:
    """Ends every resident of this user, and gives their count."""
    count = 0
    for path in Path(residents_folder()).glob("*.lock"):
        with path.open() as lock, contextlib.suppress(ProcessLookupError):
            # While its lock is held, the id in it cannot have gone to another process.
            if _is_free(lock, 0) or not (pid := lock.read()).isdecimal():
                continue
            count += 1
            os.kill(int(pid), signal.SIGTERM)
            os.kill(int(pid), signal.SIGCONT)
            if not _is_free(lock, _LONGEST_ENDING) and path.read_text() == pid:
                os.kill(int(pid), signal.SIGKILL)
    return count


def _is_free(lock: IO[str], within: float) -> bool:
    deadline = time.monotonic() + within
    while True:
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return True
        if time.monotonic() >= deadline:
            return False
        time.sleep(0.02)


def _read(path: Path) -> str | None:
    if not path.exists():
        return None
    if b"\0" in (data := path.read_bytes()):
        raise ValueError("it is not saved as UTF-8")
    return data.decode(errors="surrogateescape")


def _save(path: Path, text: str) -> None:
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, text.encode(errors="surrogateescape"), 0o600)


@contextlib.contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UserError(f"{path}: These settings cannot be read, as {error}. Mend them. Nothing changed.") from None
    except OSError as error:
        raise NotPossible(f"{path}: {error.strerror}. Nothing changed.") from None
