"""From a policy's `backends` to running ones."""

import asyncio
import os
import shutil
from collections.abc import Awaitable
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from cutonce import __version__
from cutonce.digests import digest
from cutonce.masking import Mask
from cutonce.policy.environment import CREDENTIAL_NAME, credentials_in
from cutonce.policy.loading import PolicyFile
from cutonce.policy.settings import BackendSpec
from cutonce_adapters.base import Backend, Peer
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.client.dialing import Address, Dialer, HttpDialer, ProcessDialer
from cutonce_adapters.mcp.client.process import Command

IDENTITY = {"name": "cutonce", "version": __version__}

_SAFE_BASE = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")


@dataclass(eq=False)
class Link:
    """A backend, and what the engine keeps beside it."""

    backend: Backend
    identity: str
    """What a plan's scope records: a digest, then a few words for people.

    It differs between staging and production, and survives a new credential.
    """
    settings: object = None
    """A reload keeps the backend running if these are unchanged."""
    write_lock: asyncio.Lock = field(default_factory=asyncio.Lock)


@dataclass(frozen=True)
class Launcher:
    sole_peer: Awaitable[Peer] | None = None
    inherit_environment: bool = False
    """For `wrap`, whose environment the client set up for the server."""

    def settings(self, spec: BackendSpec, file: PolicyFile) -> object:
        return spec.model_dump(
            exclude={"pack", "vars", "error_when", "parallel_writes"}
        ), file.policy.limits.message_bytes

    def link(self, name: str, file: PolicyFile) -> Link:
        spec = file.policy.backends[name]
        limit = file.policy.limits.message_bytes
        dialer: Dialer
        if spec.command:
            command = self._command(spec.command, spec, file.folder)
            secrets = file.credentials.union(*(credentials_in(*pair) for pair in command.env.items()))
            dialer = ProcessDialer(command, limit, Mask(secrets))
            setting = {key: value for key, value in spec.env.items() if not CREDENTIAL_NAME.search(key)}
            where = [command.argv, command.cwd, setting]
            label = f"{Path(spec.command).name} in {command.cwd}"
        else:
            dialer = HttpDialer(Address(str(spec.url), spec.headers), limit, Mask(file.credentials))
            where = [str(spec.url)]
            label = urlsplit(str(spec.url)).netloc.rpartition("@")[2]
        backend = McpBackend(
            name,
            dialer,
            identity=IDENTITY,
            timeout=spec.timeout,
            revision=spec.revision,
            sole_peer=self.sole_peer,
        )
        backend.prefix = spec.prefix
        backend.hides = [kind for kind in ("resources", "prompts") if not getattr(spec, kind)]
        return Link(backend, f"{digest(where)} {label}", self.settings(spec, file))

    def _command(self, program: str, spec: BackendSpec, folder: Path) -> Command:
        base = {key: value for key, value in os.environ.items() if self.inherit_environment or key in _SAFE_BASE}
        env = base | spec.env
        if "/" in program:
            program = os.path.normpath(folder / os.path.expanduser(program))
        else:
            program = shutil.which(program, path=env.get("PATH")) or program
        return Command([program, *spec.args], env, os.path.normpath(folder / os.path.expanduser(spec.cwd or ".")))
