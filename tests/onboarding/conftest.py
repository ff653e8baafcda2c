import asyncio
import json

import pytest
from click.testing import CliRunner

from cutonce.cli import main


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """No test finds the user's own clients."""
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CONFIG_HOME", "CODEX_HOME", "COPILOT_HOME", "CLAUDE_CONFIG_DIR"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def save(tmp_path):
    def save(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.fixture
def command():
    """Runs a command in this process, beside the fakes that it talks to."""

    async def command(*args):
        return await asyncio.to_thread(CliRunner().invoke, main, list(map(str, args)), catch_exceptions=False)

    return command
