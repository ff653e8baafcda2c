"""One entry of a client's list, put in a policy's terms."""

import glob
import io
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from cutonce.errors import UserError
from cutonce.onboarding import clients, files
from cutonce.onboarding.variables import Variable, Variables, escaped
from cutonce_adapters.base import Json

_SIGN_IN = {"oauth", "auth", "authProviderType", "headersHelper"}
_UNDERSTOOD = {"type", "transport", "source", "enabled", "disabled", "sandboxEnabled"}
"""Keys that need no counterpart in a policy."""
_CODEX_MODES = {"prompt": "ask", "writes": "ask for writes"}
_EDITOR_ONLY = re.compile(r"\$\{(?:config|command|workspaceFolder):[^}]+\}")

_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value)]


class Unusable(Exception):
    """The entry cannot become a backend. The message says why."""


def _either(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _ToolEntry(BaseModel, extra="allow"):
    approval_mode: str | None = None


def _an_object(value: Any) -> Any:
    return value if isinstance(value, dict) else None


class _OAuth(BaseModel):
    """A client's `oauth`, or Cursor's `auth`."""

    enabled: bool = True
    client_id: _Text | None = _either("clientId", "CLIENT_ID", "client_id")
    client_secret: _Text | None = _either("clientSecret", "CLIENT_SECRET", "client_secret")
    scopes: list[str] | str = []
    token_url: str | None = _either("tokenUrl")
    authorization_url: str | None = _either("authorizationUrl")
    port: int | None = _either("callbackPort")


class _Entry(BaseModel, extra="allow"):
    """Every key that any client's format has."""

    command: str = ""
    args: list[_Text] = []
    env: dict[str, _Text | None] = Field({}, validation_alias=AliasChoices("env", "environment"))
    env_vars: list[str | dict[str, str]] = []
    env_file: str | None = _either("envFile")
    cwd: str = ""
    url: str | None = _either("httpUrl", "url", "serverUrl")
    headers: dict[str, _Text] | None = _either("headers", "http_headers")
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    oauth: Annotated[_OAuth | None, BeforeValidator(_an_object)] = _either("oauth", "auth")
    only: list[str] | None = _either("includeTools", "enabled_tools")
    without: list[str] | None = _either("excludeTools", "disabled_tools", "disabledTools")
    timeout: float | None = None
    tool_timeout_sec: float | None = None
    startup_timeout_sec: float = Field(0, le=86400)
    startup_timeout_ms: float = Field(0, le=86400_000)
    tools: list[str] | dict[str, _ToolEntry] | str | None = None
    """Copilot's list of the tools to offer, or Codex's settings for each."""
    default_tools_approval_mode: str | None = None


@dataclass
class Server:
    name: str
    """The backend's name."""
    label: str
    """The name that the client has for it."""
    spec: Json
    """Its entry under `backends`. The values are in the policy's syntax."""
    only: list[str] | None = None
    without: list[str] = field(default_factory=list)
    """With `only`, the client's choice among its tools."""
    modes: list[tuple[str, str]] = field(default_factory=list)
    """Globs over its tools, each with `deny`, `ask`, `ask for writes` or `default`. The last that matches counts."""
    from_file: dict[str, Path] = field(default_factory=dict)
    """The keys of `env` that came from a file of variables."""
    seconds: float = 0
    """How long the client lets one of its calls take, if that is set."""
    startup_seconds: float = 0
    lean_vars: Json = field(default_factory=dict)
    """Those of its pack that `--lean` sets."""
    notes: list[str] = field(default_factory=list)
    tools: list[Any] | None = None
    """None until it has listed them."""

    def mode(self, tool: str) -> str:
        """Clients know a tool by a name in which every odd character is `_`."""
        spellings = (tool, re.sub(r"[^A-Za-z0-9_-]", "_", tool))
        found = (mode for tools, mode in reversed(self.modes) if any(fnmatchcase(each, tools) for each in spellings))
        return next(found, "default")


def in_usual_shape(written: Json) -> Json:
    """OpenCode's `command` is a list of words, and in older files of Zed it is an object."""
    command = written.get("command")
    if isinstance(command, list) and command:
        return written | {"command": command[0], "args": command[1:]}
    if isinstance(command, dict):
        return written | {"command" if key == "path" else key: value for key, value in command.items()}
    return written


@dataclass
class Translator:
    client: clients.Client
    variables: Variables
    project: Path | None

    def server(self, name: str, label: str, written: Json) -> Server:
        try:
            entry = _Entry.model_validate({key: value for key, value in written.items() if value is not None})
        except ValidationError as error:
            fault = error.errors()[0]
            raise Unusable(f"its `{fault['loc'][0]}` is wrong: {fault['msg'].lower()}") from None
        if written.get("sandboxEnabled"):
            raise Unusable("it runs in the client's sandbox, which Cutonce cannot provide")
        server = Server(name, label, {}, _chosen(entry), entry.without or [])
        server.startup_seconds = entry.startup_timeout_sec or entry.startup_timeout_ms / 1000
        spec = self._process(entry, server) if entry.command.strip() else self._remote(entry)
        milliseconds = ((entry.timeout or 0) * (self.client.timeout_unit or 0) or entry.tool_timeout_sec or 0) * 1000
        if 1 <= milliseconds < 1e12:
            milliseconds = round(milliseconds)
            server.seconds = milliseconds / 1000
            spec["timeout"] = f"{milliseconds:.0f}ms" if milliseconds % 1000 else f"{milliseconds / 1000:.0f}s"
        server.spec = {key: value for key, value in spec.items() if value}
        carried = {"oauth", "auth"} if entry.oauth and entry.url else set()
        for key in sorted(key for key in _SIGN_IN - carried if written.get(key, False) is not False):
            server.notes.append(f"Its `{key}` is not carried over. Give it a credential under `headers`.")
        lost = [key for key, value in (entry.model_extra or {}).items() if value not in ([], {})]
        lost = [key for key in lost if key not in _UNDERSTOOD | _SIGN_IN] + _approval_modes(entry, server)
        lost += ["timeout"] if entry.timeout and not self.client.timeout_unit else []
        if lost:
            server.notes.append(f"Not carried over: {', '.join(f'`{key}`' for key in lost)}.")
        if self.client in (clients.VS_CODE, clients.VS_CODE_SETTINGS):
            for variable in dict.fromkeys(_EDITOR_ONLY.findall(str(server.spec))):
                server.notes.append(f"Only the editor knows `{variable}`. Put its value in the policy.")
        return server

    def _process(self, entry: _Entry, server: Server) -> Json:
        folder = self.project or Path.cwd()
        env = {}
        if entry.env_file:
            path = folder / os.path.expanduser(self.variables.expand(self._text(entry.env_file)))
            try:
                saved = dotenv_values(stream=io.StringIO(files.read_text(path), newline=None), interpolate=False)
                env = {key: escaped(value) for key, value in saved.items() if value is not None}
                server.from_file = dict.fromkeys(env.keys() - entry.env.keys(), path)
            except UserError as error:
                server.notes.append(f"Its `envFile` is left out. {error}")
        for passed in entry.env_vars:
            key = passed if isinstance(passed, str) else passed.get("name", "")
            env[key] = self._inherit(key, optional=key not in os.environ)
        env |= {key: self._text(value) for key, value in entry.env.items() if value is not None}

        command, *args = [self._text(word, own=entry.env) for word in [*_words(entry), *entry.args]]
        cwd = self._text(entry.cwd) or "."
        if _is_relative(cwd):
            cwd = os.path.normpath(escaped(str(folder)) + os.sep + cwd)
        if _is_relative(command) and "/" in command:
            command = os.path.normpath(cwd + os.sep + command)
        return {"command": command, "args": args, "env": env, "cwd": cwd if entry.cwd or self.project else None}

    def _remote(self, entry: _Entry) -> Json:
        if not entry.url:
            raise Unusable("it has neither a `command` nor a `url`")
        if not (url := self._text(entry.url.strip())).lower().startswith(("http://", "https://", "${")):
            raise Unusable("its URL starts with neither `http://` nor `https://`")
        headers = {key: self._text(value) for key, value in (entry.headers or {}).items()}
        for key, name in entry.env_http_headers.items():
            headers[key] = self._inherit(name, optional=name not in os.environ)
        if entry.bearer_token_env_var:
            headers["Authorization"] = f"Bearer {self._inherit(entry.bearer_token_env_var)}"
        has_token = "authorization" in map(str.lower, headers)
        signs_in = entry.oauth and entry.oauth.enabled and not has_token
        return {"url": url, "headers": headers, "oauth": self._oauth(entry.oauth) if entry.oauth and signs_in else None}

    def _oauth(self, given: _OAuth) -> Json:
        texts = {"clientId": given.client_id, "clientSecret": given.client_id and given.client_secret}
        if given.client_id and given.token_url and given.authorization_url:
            texts |= {"tokenUrl": given.token_url, "authorizationUrl": given.authorization_url}
        scopes = given.scopes if isinstance(given.scopes, str) else " ".join(given.scopes)
        others = {"scopes": self._text(scopes).split(), "redirectPort": given.port}
        spec = {key: self._text(value) for key, value in texts.items() if value} | others
        return {"flow": "code"} | {key: value for key, value in spec.items() if value}

    def _inherit(self, name: str, *, optional: bool = False) -> str:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise Unusable("it passes on a variable whose name is more than letters, digits and `_`")
        return self.variables.inherit(name, name, "" if optional else None)

    def _text(self, text: str, own: Json | None = None) -> str:
        """`own` is the server's environment: some servers fill in its `${NAME}` in their arguments themselves."""
        result, done = "", 0
        for found in self.client.references.finditer(text) if self.client.references else ():
            name = found.groupdict().get("env")
            if own and name in own and name not in os.environ and "$" not in str(own[str(name)]):
                continue
            result += escaped(text[done : found.start()]) + self._reference(found)
            done = found.end()
        return result + escaped(text[done:])

    def _reference(self, found: re.Match[str]) -> str:
        parts = found.groupdict()
        if name := parts.get("env") or parts.get("scoped") or parts.get("bare"):
            default = parts.get("default")
            return self.variables.inherit(name, found[0] if default is None else f"${{{name}:-}}", default)
        if asked := parts.get("input"):
            return self.variables.declare(Variable(None, found[0]), asked, f"input_{asked}")
        folder = self.project or Path.cwd()
        places = {"userHome": Path.home(), "workspaceFolderBasename": folder.name, "pathSeparator": os.sep, "/": os.sep}
        return escaped(str(places.get(parts["place"], folder)))


def _chosen(entry: _Entry) -> list[str] | None:
    """Gemini lets a name be followed by arguments, and ignores them."""
    if entry.only is not None:
        return [name.partition("(")[0] for name in entry.only]
    names = [each.strip() for each in entry.tools.split(",")] if isinstance(entry.tools, str) else entry.tools
    return names if isinstance(names, list) and "*" not in names else None


def _approval_modes(entry: _Entry, server: Server) -> list[str]:
    """Takes over those of Codex's modes that ask, and returns the keys that it leaves. `approve` means never to ask."""
    tools = entry.tools if isinstance(entry.tools, dict) else {}
    modes = [("default_tools_approval_mode", "*", entry.default_tools_approval_mode)]
    modes += [(f"tools.{name}.approval_mode", glob.escape(name), each.approval_mode) for name, each in tools.items()]
    server.modes += [(pattern, _CODEX_MODES.get(mode, "default")) for _, pattern, mode in modes if mode]
    left = [key for key, _, mode in modes if mode not in (None, "auto", *_CODEX_MODES)]
    return left + [f"tools.{name}.{key}" for name, each in tools.items() for key in each.model_extra or ()]


def _words(entry: _Entry) -> list[str]:
    """Cursor also saves a whole command line as `command`."""
    command = entry.command.strip()
    if (
        entry.args
        or shutil.which(command)
        or (re.match(r"[/~.$]|\w:", command) and not shutil.which(command.split()[0]))
    ):
        return [command]
    try:
        return shlex.split(command)
    except ValueError:
        raise Unusable("its `command` has an unclosed quote") from None


def _is_relative(path: str) -> bool:
    return not (os.path.isabs(path) or path.startswith(("~", "${")))
