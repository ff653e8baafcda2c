"""The programs whose server lists can be read: where each keeps its list, and how it spells a variable."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from cutonce.onboarding.files import is_toml
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

_SHELL = r"\$\{(?P<env>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}"
_EDITOR = (
    r"\$\{(?:env:(?P<scoped>[A-Za-z_]\w*)|input:(?P<input>[^}]+)"
    r"|(?P<place>userHome|workspaceFolderBasename|workspaceFolder|workspaceRoot|pathSeparator|/))\}"
)
_BARE = rf"{_SHELL}|\$(?P<bare>[A-Za-z_]\w*)"
_PROJECT_FOLDERS = (".vscode", ".cursor", ".gemini", ".codex", ".zed", ".opencode", ".github")
_PROJECT_FILES = (".mcp.json", "opencode.json", "opencode.jsonc")


@dataclass(frozen=True)
class Client:
    name: str
    section: tuple[str, ...]
    """The keys that lead to its servers."""
    references: re.Pattern[str] | None
    """What it replaces in a value. Anything else reaches the server as it is written."""
    timeout_unit: float | None = None
    """The seconds in one unit of an entry's `timeout`, if it has that key."""


CLAUDE_DESKTOP = Client("Claude Desktop", ("mcpServers",), None)
CLAUDE_CODE = Client("Claude Code", ("mcpServers",), re.compile(_SHELL))
CURSOR = Client("Cursor", ("mcpServers",), re.compile(_EDITOR))
VS_CODE = Client("VS Code", ("servers",), re.compile(_EDITOR))
VS_CODE_SETTINGS = Client("VS Code", ("mcp", "servers"), re.compile(_EDITOR))
GEMINI = Client("Gemini CLI", ("mcpServers",), re.compile(_BARE), 0.001)
CODEX = Client("Codex", ("mcp_servers",), None)
COPILOT = Client("Copilot CLI", ("mcpServers",), re.compile(_BARE), 0.001)
ZED = Client("Zed", ("context_servers",), None, 1)
OPENCODE = Client(
    "OpenCode", ("mcp",), re.compile(r"\{(?:env:(?P<scoped>[A-Za-z_]\w*)|file:(?P<input>[^}]+))\}"), 0.001
)
OTHER = Client("your client", ("mcpServers",), re.compile(f"{_SHELL}|{_EDITOR}"))


def recognise(path: Path, document: Json) -> Client:
    if is_toml(path):
        return CODEX
    if "mcpServers" not in document and "servers" in document:
        return VS_CODE
    if "mcpServers" not in document and "servers" in member(document, "mcp"):
        return VS_CODE_SETTINGS
    if "mcpServers" not in document and "context_servers" in document:
        return ZED
    if "mcpServers" not in document and any(isinstance(each, dict) for each in member(document, "mcp").values()):
        return OPENCODE
    if path.name == "mcp-config.json" or path.parent.name == ".github":
        return COPILOT
    if path.name == "claude_desktop_config.json":
        return CLAUDE_DESKTOP
    if path.name in (".mcp.json", ".claude.json") or "projects" in document:
        return CLAUDE_CODE
    if path.parent.name == ".cursor":
        return CURSOR
    entries = [entry for entry in member(document, "mcpServers").values() if isinstance(entry, dict)]
    return GEMINI if path.name == "settings.json" or any("httpUrl" in entry for entry in entries) else OTHER


def project_of(path: Path) -> Path | None:
    """The folder in which the client starts this file's servers, if the file belongs to one."""
    if path.name in _PROJECT_FILES and path.parent.name not in ("opencode", ".opencode"):
        return path.parent
    return path.parents[1] if path.parent.name in _PROJECT_FOLDERS and path.parents[1] != Path.home() else None


def claude_state() -> Path:
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home()) / ".claude.json"


def claude_settings(project: Path) -> list[Path]:
    own = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    return [own / "settings.json", project / ".claude/settings.json", project / ".claude/settings.local.json"]


def usual_places() -> list[Path]:
    here, home, settings = Path.cwd(), Path.home(), platformdirs.user_config_path(roaming=True)
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")  # Zed and OpenCode use it on macOS too.
    places = [
        here / ".mcp.json",
        here / ".cursor/mcp.json",
        here / ".vscode/mcp.json",
        here / ".vscode/settings.json",
        here / ".gemini/settings.json",
        here / ".codex/config.toml",
        here / ".zed/settings.json",
        here / "opencode.json",
        here / "opencode.jsonc",
        settings / "Claude/claude_desktop_config.json",
        claude_state(),
        home / ".cursor/mcp.json",
        settings / "Code/User/mcp.json",
        settings / "Code/User/settings.json",
        home / ".gemini/settings.json",
        Path(os.environ.get("CODEX_HOME") or home / ".codex") / "config.toml",
        Path(os.environ.get("COPILOT_HOME") or home / ".copilot") / "mcp-config.json",
        xdg / "zed/settings.json",
        xdg / "opencode/opencode.json",
        xdg / "opencode/opencode.jsonc",
    ]
    return list(dict.fromkeys(places))
