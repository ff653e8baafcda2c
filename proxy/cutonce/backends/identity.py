"""Tells one backend from another, so that staging and production can share a ledger.

A plan records the *identity* of each of its backends: a digest and then words for people. Only digests count.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath
from urllib.parse import urlsplit

from cutonce.files.places import checkpoints_folder
from cutonce.policy.model import CLIENT
from cutonce.policy.settings import BackendSpec
from cutonce.values.digests import digest, digest_of
from cutonce.values.secrets import credentials_in
from cutonce.values.text import visible
from cutonce_adapters.mcp.client.process import Command

# Far narrower than what is masked: leaving out `KEYSPACE` or `PROJECT_KEY` would make two backends one.
_ROTATES = re.compile(
    r"(^|[_-])((api|secret|access)[_-]?key([_-]id)?|secret|token|password|passwd|pat|authorization|cookie)$", re.I
)
# Terminals, shells and desktop sessions change these by themselves, and none says where a server's data is.
_VOLATILE = re.compile(
    r"_|SHLVL|OLDPWD|PWD|COLUMNS|LINES|COLORTERM|COLORFGBG|WINDOWID|WINDOW|STY|TTY|GPG_TTY|DISPLAY|WAYLAND_DISPLAY"
    r"|XAUTHORITY|SECURITYSESSIONID|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|MANAGERPID|SESSION_MANAGER|TERM"
    r"|DBUS_SESSION_BUS_ADDRESS|DESKTOP_STARTUP_ID|XPC_SERVICE_NAME|WSL_INTEROP|LaunchInstanceID|CLAUDE_CODE_SSE_PORT"
    r"|SSH_(TTY|CLIENT|CONNECTION|AUTH_SOCK|AGENT_PID)|XDG_(SESSION_ID|VTNR|SEAT|ACTIVATION_TOKEN)|TMUX(_PANE)?"
    r"|(TERM|ITERM|KITTY|WEZTERM|ALACRITTY|GHOSTTY|KONSOLE|GNOME_TERMINAL|VTE|WT|TILIX|TERMINATOR|ZELLIJ|VSCODE"
    r"|SHELL_SESSION|STARSHIP|ATUIN|WARP|P9K|_P9K)_\w+|LC_TERMINAL\w*|(CLAUDE_CODE|CODEX|GEMINI|COPILOT)_\w*(SESSION|THREAD)_ID"
)
_PASSWORD = re.compile(r"(://[^/@\s:]*):[^/@\s]+@")
_STARTED = ", started by "
_RUNNER = re.compile(
    r"(python|pypy|ruby|php)[\d.]*|node(js)?|tsx|ts-node|npx|npm|pnpm|yarn|bunx?|deno|uvx?|pipx|poetry"
    r"|java|dotnet|go|docker|podman|env|(ba|z)?sh"
)
_VERBS = {"run", "exec", "dlx", "x", "tool"}
_SWITCHES = {"-y", "--yes", "-q", "--quiet", "-u", "-m", "-jar", "-i", "-it", "--rm", "--init", "-A", "--"}
"""Flags that are followed by the program. Any other flag may be followed by its own value."""
_INLINE = {"-c", "-e", "--eval"}
_PROGRAM = re.compile(r"[\w@./~][\w@./:+-]*")
_GENERIC = {"index", "main", "__main__", "cli", "server", "app", "dist", "build", "src", "lib", "bin", "out"}
_MOST_PATHS = 3


def of_command(command: Command, spec: BackendSpec, *, inherits: bool) -> str:
    """Any inherited variable may tell the server where its data is, so all count unless `scopedBy` lists some."""
    named: list[str] = spec.scoped_by
    if inherits and "scoped_by" not in spec.model_fields_set:
        named = [name for name in command.env if not _VOLATILE.fullmatch(name)]
    settings = _lasting(spec.env) | {name: command.env.get(name) for name in named}
    argv = [_without_password(each) for each in command.argv]
    said = f"{server_name(command.argv, command.cwd or '.')}{_STARTED}{command.argv[0]} in {command.cwd}"
    return _identity([argv, command.cwd, settings], said)


def of_address(url: str, spec: BackendSpec, account: str = "") -> str:
    """`account` is the one that is signed in."""
    holes = {name: [hole.source for _, hole in each.holes] for name, each in spec.header_templates.items()}
    settings = holes | _lasting(spec.headers) | {name: spec.headers.get(name) for name in spec.scoped_by}
    parts: list[object] = [_without_password(url), settings]
    if oauth := spec.oauth:
        parts += [oauth.flow, oauth.client_id if oauth.flow == "clientCredentials" else account]
    return _identity(parts, urlsplit(url).netloc.rpartition("@")[2])


def of_module(module: str, folder: Path) -> str:
    return _identity([module, str(folder)], f"{module} in {folder}")


def of_client() -> str:
    return _identity([CLIENT, checkpoints_folder()], "a coding agent's own tools")


def credential_of(identity: str, spec: BackendSpec, command: Command | None = None) -> str:
    """A digest of what an identity leaves out. It is salted and slow, as a password may be short."""
    settings = {**spec.headers, **(command.env if command else {})}
    secrets: list[object] = [
        (name, value)
        for name, value in sorted(settings.items())
        if (is_credential(name) or any(credentials_in(name, value))) and not _VOLATILE.fullmatch(name)
    ]
    texts = [spec.url or "", *settings.values(), *(command.argv if command else ())]
    secrets += [each for each in texts if _PASSWORD.search(each)]
    if not secrets:
        return ""
    text = json.dumps([secrets, spec.header_templates and spec.vars], sort_keys=True, default=str)
    return hashlib.pbkdf2_hmac("sha256", text.encode(), digest_of(identity).encode(), 50_000, 16).hex()


def is_clients(backend_ids: Mapping[str, str]) -> bool:
    """Whether a plan was made for this user's coding agents alone, and so needs no policy to be undone."""
    return backend_ids == {CLIENT: of_client()}


def is_credential(name: str) -> bool:
    return bool(_ROTATES.search(name))


def words(backend_ids: Mapping[str, str]) -> dict[str, str]:
    return {name: identity.partition(" ")[2] for name, identity in sorted(backend_ids.items())}


def titles(backend_ids: Mapping[str, str]) -> dict[str, str]:
    """The words, without how a server was started."""
    return {name: said.partition(_STARTED)[0] for name, said in words(backend_ids).items()}


def _identity(parts: object, said: str) -> str:
    # A path or a variable need not be UTF-8, and this encoder escapes what is not.
    return f"{digest(json.dumps(parts, sort_keys=True))} {visible(said)}"


def _lasting(settings: Mapping[str, str]) -> dict[str, str | None]:
    """Leaves out credentials, so that plans and recovery still work after one is rotated."""
    return {name: _without_password(value) for name, value in settings.items() if not is_credential(name)}


def _without_password(text: str) -> str:
    return _PASSWORD.sub(r"\1@", text)


def server_name(argv: Sequence[str], cwd: str) -> str:
    """A name for people, to whom `npx` or `python` would say nothing of what a plan changes.

    Other arguments may be secrets, so it holds only the program or package, and paths that exist.
    """
    at = _program_at(argv)
    paths = [each for each in argv[at + 1 :] if each and _is_data(os.path.join(cwd, each))]
    shown = [os.path.normpath(os.path.join(cwd, each)) for each in paths[:_MOST_PATHS]]
    name = _short(argv[at], cwd)
    return f"{name} on {', '.join(shown)}{', …' if paths[_MOST_PATHS:] else ''}" if paths else name


def _is_data(path: str) -> bool:
    """A program that the server runs, such as a browser, is not what it serves."""
    return os.path.exists(path) and not shutil.which(path)


def _program_at(argv: Sequence[str]) -> int:
    for at, word in enumerate(argv):
        before = argv[at - 1] if at else ""
        is_value = before.startswith("-") and before not in _SWITCHES and "=" not in before
        if before in _INLINE and PurePath(argv[0]).name not in ("docker", "podman"):
            break  # The program is inline, and what follows is for it.
        if at and (is_value or word in _VERBS or "://" in word or not _PROGRAM.fullmatch(word)):
            continue
        if not _RUNNER.fullmatch(PurePath(word).name):
            return at
    return 0


def _short(program: str, cwd: str) -> str:
    """A package keeps its name. A file such as `index.js` is called after the folder that it belongs to."""
    path = PurePath(cwd, program)
    if not (os.path.isabs(program) or os.path.isfile(path)):
        return program
    return next((part for part in reversed(path.parts[1:]) if PurePath(part).stem not in _GENERIC), path.name)
