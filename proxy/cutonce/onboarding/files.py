"""Reads the files that other programs save."""

import json
import tomllib
from pathlib import Path
from typing import Any

from cutonce.errors import UserError
from cutonce_adapters.base import Json
from cutonce_adapters.documents import jsonc
from cutonce_adapters.wire import deeper_than, listed, member

MAX_BYTES = 64 << 20
MAX_DEPTH = 100


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise UserError(f"{path}: The file is over the limit of {MAX_BYTES >> 20} MiB.")
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UserError(f"{path}: Cannot read the file: {error.strerror}.") from None
    except UnicodeError:
        raise UserError(f"{path}: Not readable text. Save the file as UTF-8.") from None


def read(path: Path) -> Any:
    """TOML if the name says so, and else JSON, in which comments and trailing commas are fine."""
    text = read_text(path)
    if not text.strip():
        raise UserError(f"{path}: The file is empty.")
    kind, parse = ("TOML", tomllib.loads) if is_toml(path) else ("JSON", _json)
    try:
        if not deeper_than(MAX_DEPTH, document := parse(text)):
            return document
    except ValueError as error:
        raise UserError(f"{path}: Not valid {kind}: {error}.") from None
    except RecursionError:
        pass
    raise UserError(f"{path}: The file is nested too deeply.")


def is_toml(path: Path) -> bool:
    return ".toml" in map(str.lower, path.suffixes)


def read_if_there(path: Path) -> Any:
    """For another file of the same client, which need not exist."""
    return read(path) if path.is_file() and path.stat().st_size else {}


def names(settings: Any, key: str) -> list[str]:
    return list(map(str, listed(settings, key)))


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return jsonc.parse(text).value  # It takes comments, and is far slower.


def saved_tools(path: Path) -> list[Json]:
    """The tools in a `tools/list` result, in the whole JSON-RPC reply, or in a bare list."""
    tools = read(path)
    if isinstance(tools, dict):
        tools = (member(tools, "result") or tools).get("tools")
    if not isinstance(tools, list):
        raise UserError(f'{path}: This is not a `tools/list` result, which looks like {{"tools": [...]}}.')
    for number, tool in enumerate(tools, 1):
        if not isinstance(tool, dict) or not isinstance(tool.get("name"), str) or not tool["name"]:
            raise UserError(f"{path}: Tool number {number} has no `name`. Give it one, or take it out.")
    return tools
