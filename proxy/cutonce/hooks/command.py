"""What a client runs for each event: it asks the resident, and starts that if need be.

It runs before every call, so it imports next to nothing until something goes wrong. Most clients run a call whose hook
crashes or times out, so nothing may escape from here, and it gives up before they do.
"""

import _signal  # type: ignore[import-not-found]  # `signal` and `socket` take longer to import than all the rest.
import _socket
import os
import sys
import time
import zlib

from cutonce.files.places import residents_folder
from cutonce.version import __version__

NAMES = ("claude", "codex", "gemini", "copilot")
CHECK = "cutonce-hook-check"
"""The session of `hook check`, whose event is always refused with this word, and is not logged."""
MAX_EVENT = 64 << 20
DEADLINE = 570
PATIENCE = 30.0
"""How long the resident may be silent. While it works on an event, it sends a `BUSY` each second."""

# A request is a line of the stamp and two sizes, then the facts and the event. An answer is any number of `BUSY`, one
# of the next three, a text, and `END`.
BUSY, PRINT, ERROR, REPLACED, END = b".", b"=", b"!", b"~", b"\0"
_BLOCKS = 2
"""The exit status at which every client refuses the call."""


class HookError(Exception):
    """The message is a sentence."""


def answer(client: str, policy: str | None) -> int:
    """Answers the event on stdin, and returns the exit status."""
    event = b""
    try:
        _signal.signal(_signal.SIGALRM, _out_of_time)
        _signal.alarm(int(PATIENCE))
        event = sys.stdin.buffer.read(MAX_EVENT + 1)
        if len(event) > MAX_EVENT:
            raise HookError(f"The event is over the limit of {MAX_EVENT >> 20} MiB.")
        _signal.alarm(DEADLINE)
        printed = ask(client, policy and os.path.abspath(policy), event)
        _signal.alarm(0)
        sys.stdout.buffer.write(printed)
        sys.stdout.buffer.flush()
        return 0
    except BaseException as error:
        _signal.alarm(0)
        return _fail(client, event, str(error) if isinstance(error, HookError) else f"{type(error).__name__}: {error}.")


def ask(client: str, policy: str | None, event: bytes) -> bytes:
    """Returns what to print. Each installation, policy and ledger has a resident of its own."""
    name = "%08x" % zlib.crc32(os.fsencode(f"{sys.prefix}\0{policy}\0{os.environ.get('CUTONCE_LEDGER')}"))  # noqa: UP031
    # Codex names the call's folder in the event, and runs the hook in the session's.
    folder = os.getcwd() if client == "codex" else os.environ.get("CLAUDE_PROJECT_DIR", "")
    facts = os.fsencode(f"{client}\0{os.getpid()}\0{folder}")
    request = b"%s %d %d\n%s%s" % (stamp(policy).encode(), len(facts), len(event), facts, event)
    log = os.path.join(residents_folder(), f"{name}.log")
    for _ in range(3):
        reply = _exchange(_connect(name, policy), request)
        if not reply:  # It ended before it had taken the event up.
            continue
        if not reply.endswith(END):
            raise HookError(f"Its resident process ended before it had answered. See {log}.")
        reply = reply.lstrip(BUSY)
        if reply.startswith(PRINT):
            return reply[1:-1]
        if reply.startswith(ERROR):
            raise HookError(reply[1:-1].decode(errors="replace"))
    raise HookError(f"Its resident process does not start. See {log}.")


def stamp(policy: str | None) -> str:
    """Changes with each upgrade or reinstallation. A resident makes way for a command with another stamp."""
    own = os.stat(__file__)
    return f"{__version__}-{own.st_ino}-{own.st_mtime_ns}-{os.fsencode(policy or '').hex()}"


def _exchange(connection: _socket.socket, request: bytes) -> bytes:
    reply = b""
    try:
        connection.sendall(request)
        while not reply.endswith(END) and (more := connection.recv(1 << 16)):
            reply += more
    except ConnectionError:
        pass
    except TimeoutError:
        raise HookError("Its resident process does not answer. `cutonce hook stop` ends it.") from None
    finally:
        connection.close()
    return reply


def _connect(name: str, policy: str | None) -> _socket.socket:
    folder, deadline = residents_folder(), time.monotonic() + PATIENCE
    os.makedirs(folder, 0o700, exist_ok=True)
    if (found := os.stat(folder)).st_uid != os.getuid() or found.st_mode & 0o077:
        raise HookError(f"Other users can reach {folder}. Make it your own, with mode 700.")
    origin = os.getcwd()
    os.chdir(folder)  # A socket's path may have only about 100 bytes.
    try:
        while time.monotonic() < deadline:
            connection = _socket.socket(_socket.AF_UNIX)
            connection.settimeout(PATIENCE)
            try:
                connection.connect(f"{name}.sock")
                return connection
            except (FileNotFoundError, ConnectionRefusedError, BlockingIOError):
                connection.close()
            if not _start(name, policy, origin):
                time.sleep(0.02)
    finally:
        os.chdir(origin)
    raise HookError("Its resident process cannot be reached. `cutonce hook stop` ends it.")


def _start(name: str, policy: str | None, origin: str) -> bool:
    """Of racing commands, the one that gets the lock starts the resident, which inherits the lock and the socket."""
    import fcntl
    import socket
    import subprocess
    from pathlib import Path

    with open(f"{name}.lock", "ab", buffering=0) as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        lock.truncate(0)
        Path(address := f"{name}.sock").unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, open(f"{name}.log", "wb") as log:
            listener.bind(address)
            os.chmod(address, 0o600)
            listener.listen(128)
            inherited = listener.fileno(), lock.fileno()
            arguments = [*map(str, inherited), os.path.abspath(address), stamp(policy), policy or ""]
            resident = subprocess.Popen(
                [*python(), "-m", "cutonce.hooks.resident", *arguments],
                cwd=origin,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherited,
                start_new_session=True,
            )
        lock.write(b"%d" % resident.pid)
    return True


def python() -> list[str]:
    """This Python, with flags that keep a project's modules and variables from standing in for Cutonce's."""
    return [sys.executable, "-E", "-P"]


def _out_of_time(*_: object) -> None:
    raise HookError("It ran out of time.")


def _fail(client: str, event: bytes, cause: str) -> int:
    cause = f"Cutonce's hook failed. {cause.removesuffix('.')}."
    mend = f"`cutonce hook check` tests the hook, and `cutonce hook uninstall {client}` removes it."
    reason = f"{cause} The call was refused and has not run. Tell the user: {mend}"
    try:
        import json

        from cutonce_adapters.hooks.clients import CLIENTS

        if (parsed := CLIENTS[client].parse(event)) is None:
            return 0
        if not parsed.is_closing:
            print(json.dumps(CLIENTS[client].refusal(reason)), flush=True)
            return 0
        # The call has run, and a refusal would only hide its result.
        print(f"{cause} This call's changes cannot be taken back. {mend}", file=sys.stderr)
        return 1
    except BaseException:
        os.write(2, reason.encode(errors="replace") + b"\n")
        return _BLOCKS
