"""The lock file: tool definitions that a person has accepted, so that a backend cannot change one unseen."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from cutonce.errors import UserError
from cutonce.files.paths import replace_file
from cutonce.policy.functions import diff
from cutonce.policy.source import Place, PolicyError, Problem
from cutonce.values.digests import whole_numbers
from cutonce_adapters.base import Json
from cutonce_adapters.openapi import PATCH_META
from cutonce_adapters.wire import deeper_than, member

MAX_DEPTH = 200
"""A definition that nests deeper is malformed, and so is neither pinned nor served."""


def pins_path(policy: Path) -> Path:
    return policy.with_suffix(".lock")


class _Format(msgspec.Struct, forbid_unknown_fields=True):
    version: Literal[1]
    tools: dict[str, Json]


@dataclass(frozen=True)
class Pins:
    tools: Mapping[str, str]
    """By `backend.tool`, the definition in a form that ignores key order and treats `2.0` as `2`."""

    @classmethod
    def of(cls, listed: Mapping[str, list[Any]]) -> Self:
        """Takes each backend's tool definitions. Of two with one name the first counts, as in the catalog."""
        return cls(
            {
                f"{backend}.{each['name']}": _canonical(each)
                for backend, definitions in listed.items()
                for each in reversed(definitions)
                if isinstance(each, dict) and isinstance(each.get("name"), str) and not deeper_than(MAX_DEPTH, each)
            }
        )

    @classmethod
    def read(cls, path: Path) -> Self | None:
        """None if there is no such file. One that cannot be read is an error, as ignoring it would unpin every tool."""
        try:
            saved = msgspec.convert(json.loads(path.read_bytes()), _Format)
            return cls({name: _canonical(definition) for name, definition in saved.tools.items()})
        except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
            if isinstance(error, FileNotFoundError) and not path.is_symlink():
                return None
            place = Place(str(path), getattr(error, "lineno", 1), getattr(error, "colno", 1))
            advice = "Restore it, or delete it and run `cutonce lock`."
            raise PolicyError([Problem(place, f"Cannot read the lock file: {error}. {advice}")]) from None

    def write(self, path: Path) -> None:
        tools = {name: json.loads(text) for name, text in sorted(self.tools.items())}
        text = json.dumps({"version": 1, "tools": tools}, indent=2) + "\n"
        try:
            replace_file(path, text.encode())  # A running proxy must never read half a file.
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Make its folder writable.") from None

    def objection(self, tool: str, definition: Json) -> str | None:
        """Agents read this, so it quotes nothing from the definition."""
        if self.tools.get(tool) == _canonical(definition):
            return None
        what = "has changed since it was locked" if tool in self.tools else "is not in the lock file"
        return f"It {what}. A person can review it with `cutonce check`, and accept it with `cutonce lock`."

    def changes(self, newer: Self) -> Iterator[tuple[str, str, list[str]]]:
        """For each tool that differs: its name, `new`, `changed` or `gone`, and the lines of a diff."""
        for name in sorted({*self.tools, *newer.tools}):
            before, after = self.tools.get(name, ""), newer.tools.get(name, "")
            if before != after:
                how = "changed" if before and after else "new" if after else "gone"
                yield name, how, diff(before, after).split("\n")[2:-1] if after else []


def _canonical(definition: Json) -> str:
    if PATCH_META in (meta := member(definition, "_meta")):  # It is the proxy's own note, which no model reads.
        definition = definition | {"_meta": {key: value for key, value in meta.items() if key != PATCH_META}}
    return json.dumps(whole_numbers(definition), indent=2, sort_keys=True, ensure_ascii=False) + "\n"
