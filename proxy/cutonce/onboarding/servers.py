"""One entry of a client's list, put in a policy's terms."""

import io
import os
import re
import shlex
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from cutonce.errors import UserError
from cutonce.onboarding import clients, files
from cutonce.onboarding.variables import Variable, Variables, escaped
from cutonce_adapters.base import Json

_SIGN_IN = {"oauth", "auth", "authProviderType", "headersHelper"}
_EDITOR_ONLY = re.compile(r"\$\{(?:config|command|workspaceFolder):[^}]+\}")

_Text = Annotated[str, BeforeValidator(lambda value: str(value).lower() if isinstance(value, int | float) else value)]


class Unusable(Exception):
    """The entry cannot become a backend. The message says why."""


def _either(*keys: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*keys))


class _Entry(BaseModel):
    """Every key that any client's format has."""

    command: str = ""
    args: list[_Text] = []
    env: dict[str, _Text | None] = {}
    env_vars: list[str | dict[str, str]] = []
    env_file: str | None = _either("envFile")
    cwd: str = ""
    url: str | None = _either("httpUrl", "url", "serverUrl")
    headers: dict[str, _Text] | None = _either("headers", "http_headers")
    env_http_headers: dict[str, str] = {}
    bearer_token_env_var: str = ""
    only: list[str] | None = _either("includeTools", "enabled_tools")
    without: list[str] | None = _either("excludeTools", "disabled_tools", "disabledTools")
    timeout: float | None = None
    tool_timeout_sec: float | None = None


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
    from_file: dict[str, Path] = field(default_factory=dict)
    """The keys of `env` that came from a file of variables."""
    seconds: float = 0
    """How long the client lets one of its calls take, if that is set."""
    notes: list[str] = field(default_factory=list)
    tools: list[Any] | None = None
    """None until it has listed them."""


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
        server = Server(name, label, {}, entry.only, entry.without or [])
        spec = self._process(entry, server) if entry.command.strip() else self._remote(entry)
        milliseconds = entry.timeout if self.client is clients.GEMINI else (entry.tool_timeout_sec or 0) * 1000
        if milliseconds and milliseconds >= 1:
            server.seconds = milliseconds / 1000
            spec["timeout"] = f"{milliseconds:.0f}ms" if milliseconds % 1000 else f"{milliseconds / 1000:.0f}s"
        server.spec = {key: value for key, value in spec.items() if value}
        for key in sorted(_SIGN_IN & written.keys()):
            server.notes.append(f"Its `{key}` is not carried over. Give it a credential under `headers`.")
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
        return {"url": url, "headers": headers}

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
