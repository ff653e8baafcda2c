"""A real Gitea on SQLite and loopback, in a temporary folder."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.programs import free_port, need

_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = MEMORY
[security]
INSTALL_LOCK = true
DISABLE_GIT_HOOKS = false
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    owner = "ops"

    def __init__(self, folder, user):
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self._program = [need("gitea"), "--work-path", folder, "--config", f"{folder}/app.ini"]
        self._options = {"cwd": folder, "user": user, "env": {"PATH": os.environ["PATH"], "HOME": folder}}
        self._log = Path(folder, "output")
        Path(folder, "app.ini").write_text(_SETTINGS.format(port=port))
        if user:
            shutil.chown(f"{folder}/app.ini", user)
        self._run("migrate")
        account = ["--username", self.owner, "--email", "ops@example.com", "--random-password", "--admin"]
        created = self._run("admin", "user", "create", *account, "--must-change-password=false", "--access-token")
        self.token = created.partition("Access token was successfully created...")[2].split()[0]

    @contextlib.contextmanager
    def serving(self):
        with self._log.open("w") as log:
            process = subprocess.Popen([*self._program, "web"], stdout=log, stderr=log, **self._options)
        try:
            while not self._is_up():
                assert process.poll() is None, self._log.read_text()
                time.sleep(0.1)
            yield self
        finally:
            process.kill()
            process.wait()

    def api(self, method, path, body=None, kind="application/json"):
        """Goes around the proxy. Gives the answer's JSON, or None for a 404 or no body."""
        headers = {"Authorization": f"token {self.token}", "Content-Type": kind}
        data = body if isinstance(body, bytes | None) else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/api/v1{path}", data, headers, method=method)
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply:
                return json.loads(reply.read() or "null")
        except urllib.error.HTTPError as error:
            with error:
                assert error.code == 404, error.read()
            return None

    def _is_up(self):
        with contextlib.suppress(OSError):
            return self.api("GET", "/version")

    def _run(self, *args):
        done = subprocess.run([*self._program, *args], capture_output=True, text=True, **self._options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@contextlib.contextmanager
def gitea_server():
    need("gitea")
    user = "nobody" if os.geteuid() == 0 else None  # Gitea refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        with Gitea(folder, user).serving() as server:
            yield server
