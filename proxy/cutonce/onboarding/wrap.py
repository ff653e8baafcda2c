"""The policy that `wrap` and its flags stand for."""

import json
import os
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from cutonce.errors import UserError
from cutonce.onboarding.defaults import BUILTINS, ONLY_BY_NAME, pack_for
from cutonce.policy import source
from cutonce.policy.environment import Substitution
from cutonce.policy.loading import PolicyFile, load_text
from cutonce.policy.source import PolicyError, Problem
from cutonce_adapters.base import Json

_PART = r'"[^"]+"|[^\s."=]+'
_SETTING = re.compile(rf"((?:{_PART})(?:\.(?:{_PART}))*)=(.*)", re.DOTALL)


def wrap_policy(command: Sequence[str], pack: str | None, lean: bool, settings: Sequence[str]) -> PolicyFile:
    """Each of the `settings` is KEY=VALUE, and overrules the other flags and the settings before it."""
    program, *args = command
    if lean and not pack and (found := pack_for(program, args)) not in ONLY_BY_NAME:
        pack = found
    backend = {"command": program, "args": args} | ({"pack": pack} if pack else {})
    document: Json = {"version": 1, "backends": {"server": backend}}
    if lean:
        document |= {"builtins": list(BUILTINS), "gates": {"undoable": "allow"}}
    credentials: set[str] = set()
    for setting in settings:
        _set(document, setting, credentials)
    try:
        # The shell has already expanded the command, so a `${` in it is literal.
        file = load_text(_encoded(document), "wrap", Path.cwd(), environ=None)
    except PolicyError as error:
        raise UserError("\n".join(_located(each, document) for each in error.problems)) from None
    return replace(file, credentials=file.credentials | credentials)


def _set(document: Json, setting: str, credentials: set[str]) -> None:
    """An error repeats only the key, as a value may be a secret."""
    if not (found := _SETTING.fullmatch(setting)):
        key = setting.partition("=")[0]
        raise UserError(f"--set {key}: Write KEY=VALUE, with dots in the key, like `--set gates.reversible=confirm`.")
    key, text = found.groups()
    path = [part.strip('"') for part in re.findall(_PART, key)]
    if path[0] == "tools" and path[2:] and "." not in path[1]:
        path[1:3] = [".".join(path[1:3])]  # The keys there are `backend.tool`.
    if not text.strip():
        raise UserError(f'--set {key}: The value is missing. Write `null` for none, or `""` for an empty text.')
    try:
        value = _value(path, text, credentials)
    except PolicyError as error:
        raise UserError("\n".join(f"--set {key}: {each.message}" for each in error.problems)) from None
    node = document
    for depth, part in enumerate(path[:-1], 1):
        if node.get(part) is None:
            node[part] = {}
        if not isinstance(node := node[part], dict):
            raise UserError(f"--set {key}: `{'.'.join(path[:depth])}` has no keys. Set it as a whole.")
    node[path[-1]] = value


def _value(path: list[str], text: str, credentials: set[str]) -> Any:
    """Reads it as a policy file's value at that path would be read, with its `${NAME}`s."""
    keys = "".join(f"{' ' * depth}{json.dumps(part, ensure_ascii=False)}:\n" for depth, part in enumerate(path))
    problems: list[Problem] = []
    yaml = keys + textwrap.indent(text, " " * len(path))
    node: Any = source.parse(yaml.encode(errors="replace"), "wrap", problems)
    (substitution := Substitution(os.environ, problems)).apply(node)
    if problems:
        raise PolicyError(problems)
    credentials |= substitution.credentials
    for part in path:
        node = node[part]
    return node


def _encoded(document: Json) -> bytes:
    return json.dumps(document, ensure_ascii=False, indent=1).encode(errors="replace")


def _located(problem: Problem, document: Json) -> str:
    """The user never sees the document, so its key says more than a line and a column would."""
    if problem.place.file != "wrap":
        return str(problem)
    node: Any = source.parse(_encoded(document), "wrap", [])
    path = []
    while isinstance(node, source.Entries):
        if not (above := [key for key, (place, _) in node.places.items() if place.line <= problem.place.line]):
            break
        path.append(above[-1])
        node = node[above[-1]]
    is_flag = path in ([], ["backends", "server", "pack"])
    return problem.message if is_flag else f"{'.'.join(path)}: {problem.message}"
