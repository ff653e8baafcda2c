"""A real PostgreSQL server in a temporary folder."""

import contextlib
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.processes import listening
from tests.support.programs import free_port, need


class Postgres:
    def __init__(self, folder, user):
        self.port = free_port()
        self._folder = folder
        self._user = user
        self._numbers = itertools.count(1)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C", "data")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "-D", "data", "-l", "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "-D", "data", "-m", "fast")

    def new_database(self):
        name = f"ledger{next(self._numbers)}"
        self._run("psql", f"postgresql://test@127.0.0.1:{self.port}/postgres", "-c", f"CREATE DATABASE {name}")
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def pgbouncer(self, port):
        """In transaction mode. Its two server connections take turns, so no client keeps one."""
        folder = Path(self._folder)
        (folder / "users").write_text('"test" ""\n')
        (folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = trust\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
        )
        return listening([need("pgbouncer"), "pgbouncer.ini"], port, cwd=folder, user=self._user)

    def _run(self, program, *args):
        done = subprocess.run([need(program), *args], cwd=self._folder, user=self._user, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


@contextlib.contextmanager
def postgres_server():
    need("initdb")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        server = Postgres(folder, user)
        server.start()
        try:
            yield server
        finally:
            server.stop()
