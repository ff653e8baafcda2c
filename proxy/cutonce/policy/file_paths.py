"""Functions on paths for expressions. They read text, and never the disk."""

import os
import posixpath
import re
import unicodedata

_SETTINGS = re.compile(
    r"""/( \.git | \.gitconfig | \.config/(git|opencode|zed)
         | \.(claude|codex|copilot|cursor|gemini|opencode|vscode|vscode-server|zed)
         | \.github/(hooks|copilot)
         | opencode\.jsonc? | \.mcp\.json | \.claude\.json | claude_desktop_config\.json | managed-(settings|mcp)\.json
         | (code|code\ -\ insiders|vscodium|cursor)/user/(profiles/[^/]+/)?(settings|mcp)\.json | [^/]*\.code-workspace
         | etc/(claude-code|codex|gemini-cli) | application\ support/(claudecode|geminicli)
         )/""",
    re.VERBOSE,
)
# Clients check projects out below their own folders. What is in there is the project's.
_WORKTREES = re.compile(r"/\.(claude|codex|copilot|cursor|gemini)/worktrees(?=/[^/])")
_MOVED_BY = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME")
_IGNORED_BY_WINDOWS = re.compile(r"(?<=[^/. ])[. ]+(?=/)|::\$[^/]*")


def clean(path: str) -> str:
    """The path with `.`, `..` and doubled or trailing slashes resolved."""
    return posixpath.normpath("/" + path.lstrip("/") if path.startswith("/") else path)


def settings_among(paths: list[str]) -> list[str]:
    """Those that hold settings of Git or of a client, which can run programs or take the proxy out of the way."""
    homes = tuple(_spelling(os.path.abspath(home)) for name in _MOVED_BY if (home := os.environ.get(name)))

    def holds_settings(path: str) -> bool:
        in_home = any(path.startswith(home) and not path.startswith(home + "worktrees/") for home in homes)
        return in_home or bool(_SETTINGS.search(_WORKTREES.sub("", path)))

    return [path for path in paths if holds_settings(_spelling(path))]


def _spelling(path: str) -> str:
    """One spelling for all that some file system takes for the same path, with a slash at each end."""
    folded = unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")
    return _IGNORED_BY_WINDOWS.sub("", clean("/" + folded).rstrip("/") + "/")
