"""What it takes to start a run's backends again, from a terminal that the agent's client did not set up."""

import os
from pathlib import Path

from cutonce.backends.launcher import Launcher
from cutonce.errors import NotPossible
from cutonce.policy.loading import PolicyFile, load, load_text
from cutonce.values.secrets import looks_secret
from cutonce_adapters.base import Json


def origin_of(file: PolicyFile, launcher: Launcher) -> Json:
    """The policy's path, or its text for a wrapped server, and the variables that it used. Never a credential."""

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
