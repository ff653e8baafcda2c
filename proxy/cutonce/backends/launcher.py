"""Starts the backends that a policy lists, now or again for an undo."""

import os
import re
import shutil
from collections.abc import Awaitable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cutonce.backends.identity import credential_of, of_address, of_client, of_command, of_module
from cutonce.backends.rating import Rater
from cutonce.backends.signer import PolicySigner
from cutonce.errors import NotPossible
from cutonce.policy.loading import PolicyFile, load, load_text
from cutonce.policy.settings import BackendSpec, ClientSpec
from cutonce.values.digests import digest_of
from cutonce.values.masking import Mask
from cutonce.values.secrets import credentials_in, looks_secret
from cutonce.version import __version__
from cutonce_adapters.base import Backend, Json, Peer
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.client.connect import Connector, HttpConnector, ProcessConnector
from cutonce_adapters.mcp.client.per_caller import PerCallerBackend
from cutonce_adapters.mcp.client.process import Command
from cutonce_adapters.python import PythonBackend

IDENTITY = {"name": "cutonce", "version": __version__}

_SAFE_BASE = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")


@dataclass(eq=False)
class BackendHandle:
    """A backend, and what the engine keeps beside it."""

    backend: Backend
    identity: str
    """What a plan records, to tell this backend from others of the same name."""
    settings: object = None
    """A reload keeps the backend running if these are unchanged."""
    folders: Sequence[str] = ()
    """Those that a server on this machine may take a relative path from."""
    raters: Mapping[str, Rater] = field(default_factory=dict)
    """By name, for those of its tools whose calls are rated one by one."""
    credential: str = ""
    """Tells a test key from a live one, which the identity does not."""

    @property
    def digest(self) -> str:
        return digest_of(self.identity)


@dataclass(frozen=True)
class Launcher:
    sole_peer: Awaitable[Peer] | None = None
    inherit_environment: bool = False
    """For `wrap`, whose environment the client set up for the server."""
    environ: Mapping[str, str] = field(default_factory=lambda: os.environ)
    mocked: bool = False

    def settings(self, spec: BackendSpec, file: PolicyFile) -> object:
        own = spec.model_dump(exclude={"pack", "vars", "error_when", "parallel_writes"})
        own |= {"vars": spec.vars} if spec.header_templates else {}
        return own, file.policy.limits.message_bytes, spec.openapi and _last_change(_source(spec.openapi, file))

    def create(self, name: str, file: PolicyFile) -> BackendHandle:
        handle = self._handle(name, spec := file.policy.backends[name], file)
        handle.settings = self.settings(spec, file)
        command = self._command(spec.command, spec, file.folder) if spec.command else None
        handle.credential = credential_of(handle.identity, spec, command)
        if isinstance(signer := handle.backend.signer, PolicySigner):
            signer.on_account = lambda account: setattr(handle, "identity", of_address(str(spec.url), spec, account))
        return handle

    def _handle(self, name: str, spec: BackendSpec, file: PolicyFile) -> BackendHandle:
        limit = file.policy.limits.message_bytes
        if isinstance(spec, ClientSpec):
            from cutonce.backends.client import ClientBackend  # Its parser is slow to load.

            client = ClientBackend(file.policy.shell.known)
            return BackendHandle(client, of_client(), raters=client.raters)
        signer = PolicySigner(name, file) if spec.oauth or spec.is_personal else None
        if spec.openapi:
            return self._service(name, _source(spec.openapi, file), spec, file, signer)
        if spec.python:
            functions = PythonBackend(name, spec.python, file.folder, spec.timeout)
            folders = [os.getcwd(), str(file.folder)]
            return BackendHandle(functions, of_module(spec.python, file.folder), folders=folders)
        connector: Connector
        if spec.command:
            command = self._command(spec.command, spec, file.folder)
            secrets = file.credentials.union(*(credentials_in(*pair) for pair in command.env.items()))
            connector = ProcessConnector(command, limit, Mask(secrets))
            identity = of_command(command, spec, inherits=self.inherit_environment)
            folders = _folders(command)
        else:
            connector = HttpConnector(str(spec.url), spec.fixed_headers, limit, Mask(file.credentials))
            identity = of_address(str(spec.url), spec)
            folders = _folders_at(spec.url, file)
        backend = (PerCallerBackend if spec.is_personal else McpBackend)(
            name,
            connector,
            identity=IDENTITY,
            timeout=spec.timeout,
            revision=spec.revision,
            sole_peer=self.sole_peer,
            signer=signer,
        )
        backend.prefix = spec.prefix
        backend.hides = [kind for kind in ("resources", "prompts") if not getattr(spec, kind)]
        return BackendHandle(backend, identity, folders=folders)

    def _service(
        self, name: str, source: Path | str, spec: BackendSpec, file: PolicyFile, signer: PolicySigner | None
    ) -> BackendHandle:
        from cutonce_adapters.openapi.backend import OpenApiBackend, Service  # aiohttp is slow to load.

        backend = OpenApiBackend(
            name,
            Service(source, spec.url, spec.fixed_headers, spec.media_types, signer),
            timeout=spec.timeout,
            limit=file.policy.limits.message_bytes,
            scrub=Mask(file.credentials),
        )
        handle = BackendHandle(backend, of_address(spec.url or "", spec), folders=_folders_at(spec.url, file))
        if not spec.url:  # Only the description tells where the service is.
            backend.on_address = lambda address: setattr(handle, "identity", of_address(address, spec))
        return handle

    def _command(self, program: str, spec: BackendSpec, folder: Path) -> Command:
        base = {key: value for key, value in self.environ.items() if self.inherit_environment or key in _SAFE_BASE}
        env = base | spec.env
        if "/" in program:
            program = os.path.normpath(folder / os.path.expanduser(program))
        else:
            program = shutil.which(program, path=env.get("PATH")) or program
        return Command([program, *spec.args], env, os.path.normpath(folder / os.path.expanduser(spec.cwd or ".")))


def _folders(command: Command) -> list[str]:
    """A server that is given folders, as the filesystem server is, takes relative paths from those."""
    given = (
        os.path.join(str(command.cwd), os.path.expanduser(each.rpartition("=")[2])) for each in command.argv[1:] if each
    )
    return list(dict.fromkeys([str(command.cwd), *filter(os.path.isdir, given)]))


def _folders_at(url: str | None, file: PolicyFile) -> list[str]:
    local = url and re.fullmatch(r"(.*\.)?localhost|127\.[\d.]+|::1", urlsplit(url).hostname or "")
    return list(dict.fromkeys([str(file.folder), os.getcwd()])) if local else []


def _source(written: str, file: PolicyFile) -> Path | str:
    return written if "://" in written else file.folder / os.path.expanduser(written)


def _last_change(source: Path | str) -> float | None:
    return os.path.getmtime(source) if isinstance(source, Path) and os.path.exists(source) else None


def origin_of(file: PolicyFile, launcher: Launcher) -> Json:
    """What it takes to start these backends again, from a terminal that the agent's client did not set up.

    That is the policy's path, or its text for a wrapped server, and the variables that it used. Never a credential.
    """

    def is_plain(name: str, value: str) -> bool:
        return not (looks_secret(name, value) or any(each in value for each in file.credentials))

    specs = file.policy.backends.values()
    variables = dict(file.variables)
    if launcher.inherit_environment:
        variables |= {name: launcher.environ.get(name) for spec in specs for name in spec.scoped_by}
    kept = {name: value for name, value in variables.items() if value is None or is_plain(name, value)}
    origin: Json = {"variables": kept | {"PATH": launcher.environ.get("PATH")}}
    if file.path:
        return origin | {"path": str(file.path)}
    words = [pair for spec in specs for pair in (*spec.env.items(), *spec.headers.items(), *_flagged(spec.args))]
    plain = launcher.inherit_environment and not file.credentials and all(is_plain(*pair) for pair in words)
    return origin | {"folder": str(file.folder), "text": file.text if plain else None}


def reopen(origin: Json) -> tuple[PolicyFile, Launcher]:
    """Credentials come from this process's own variables. Raises a `UserError` that says what is missing."""
    environ = {name: value for name, value in (os.environ | origin["variables"]).items() if value is not None}
    if "path" in origin:
        return load(Path(origin["path"]), environ), Launcher(environ=environ)
    if origin["text"] is None:
        raise NotPossible("Its command may hold a credential, so it was not kept. Give it after `--`.")
    file = load_text(origin["text"].encode(), "wrap", Path(origin["folder"]), environ=None)
    return file, Launcher(inherit_environment=True, environ=environ)


def _flagged(args: list[str]) -> list[tuple[str, str]]:
    """Each argument, with the flag before it."""
    return [(flag if flag.startswith("-") else "", arg) for flag, arg in zip(["", *args], args, strict=False)]
