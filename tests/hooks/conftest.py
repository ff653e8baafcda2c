import json
import os
import subprocess
import sys

import pytest

from cutonce.hooks import setup
from cutonce.ledger.ledger import Ledger
from tests.support.processes import run

GIT = {f"GIT_{who}_{what}": "a@example.com" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, isolated):
    """No test installs hooks for whoever runs it, or leaves a resident behind."""
    (folder := tmp_path / "home").mkdir()
    for name, value in {"HOME": str(folder), **GIT}.items():
        monkeypatch.setenv(name, value)
    for name in ("CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME"):
        monkeypatch.delenv(name, raising=False)
    yield folder
    setup.stop()


@pytest.fixture
def project(home):
    (root := home / "project").mkdir()
    (root / "main.py").write_text("print('one')\n")
    (root / "old.txt").write_bytes(b"old\r\n")
    subprocess.run("git init -q && git add . && git commit -qm first", shell=True, cwd=root, check=True)
    return root


@pytest.fixture
def precious(home):
    """A file that no checkpoint holds."""
    (path := home / "thesis.txt").write_text("years of work")
    return path


@pytest.fixture
async def ledger(stack):
    return await stack.enter_async_context(Ledger(os.environ["CUTONCE_LEDGER"]))


@pytest.fixture
def hook():
    """Runs the real command on an event."""

    async def hook(event, client="claude", policy=None):
        words = [sys.executable, "-m", "cutonce", "hook", client, *(["-c", policy] if policy else [])]
        return await run(*words, stdin=event if isinstance(event, str) else json.dumps(event))

    return hook
