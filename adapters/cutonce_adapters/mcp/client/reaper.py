"""The parent of one stdio server, which sees to it that nothing the server started is left behind.

It is a process of its own, so that it still acts when the proxy is killed. No message passes through it.
It shares a socket with the proxy: the command comes in, one line on how the server ended goes out, and
the socket closing is the order to stop. It runs as a script, and imports nothing of ours to start quickly.
"""

import contextlib
import ctypes
import glob
import marshal
import os
import signal
import subprocess
import sys
import threading

_GRACE = 1.0
_PR_SET_CHILD_SUBREAPER = 36


class _Reaper:
    def __init__(self, socket: int, server: subprocess.Popen[bytes]) -> None:
        self._socket = socket
        self._server = server
        self._stop = threading.Event()
        self._exited = threading.Event()
        self._childless = threading.Event()

    def run(self) -> None:
        for work in (self._reap, self._await_order):
            threading.Thread(target=work, daemon=True).start()
        self._stop.wait()
        self._exited.wait(_GRACE)  # Its stdin has closed, which is how MCP asks a server to stop.
        self._signal_all(signal.SIGTERM)
        self._childless.wait(_GRACE)
        # Each round can orphan more. The rounds are counted because another user's process cannot be killed.
        for _ in range(100):
            self._signal_all(signal.SIGKILL)
            if self._childless.wait(0.02):
                return

    def _await_order(self) -> None:
        with contextlib.suppress(OSError):
            os.read(self._socket, 1)
        self._stop.set()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                pid, status = os.wait()
                if pid == self._server.pid:
                    code = os.waitstatus_to_exitcode(status)
                    how = f"exited with status {code}" if code >= 0 else f"was killed by signal {-code}"
                    _report(self._socket, f"its process {how}")
                    self._exited.set()
                    self._stop.set()
        self._childless.set()

    def _signal_all(self, signum: int) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self._server.pid, signum)
        for listing in glob.glob("/proc/self/task/*/children"):
            with contextlib.suppress(OSError), open(listing) as children:
                for pid in map(int, children.read().split()):
                    with contextlib.suppress(OSError):
                        if os.getpgid(pid) != self._server.pid:
                            os.kill(pid, signum)


def _report(socket: int, ending: str) -> None:
    with contextlib.suppress(OSError):
        os.write(socket, ending.encode(errors="replace") + b"\n")


def main(socket: int) -> None:
    # A signal meant for the proxy must not cut an apply short. Unlike SIG_IGN, a handler is not inherited.
    signal.signal(signal.SIGTERM, lambda *_: None)
    if sys.platform == "linux":
        # A process that leaves the server's group, as browsers and daemons do, is ours once its parent ends.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    with open(socket, "rb", closefd=False) as orders:
        argv, env, cwd = marshal.load(orders)
    try:
        server = subprocess.Popen(argv, env=env, cwd=cwd, start_new_session=True)
    except (OSError, ValueError) as error:
        _report(socket, f"cannot start `{argv[0]}`: {error}")
        return
    os.closerange(0, 3)  # The pipes are the server's alone, or the proxy would not see it close them.
    _Reaper(socket, server).run()


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)
