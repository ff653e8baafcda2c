"""What is known of programs. The YAML files beside this one have the form of a policy's `shell.programs`."""

import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import yaml

from cutonce.shell.arguments import Arguments, Pattern
from cutonce.shell.findings import RISKS, Risk

Entries = Mapping[str, Mapping[str, Any]]
"""By a program's names, with spaces between them."""

_VERSION = re.compile(r"(?<=.)(?:@.*|==.*|\.exe|-?[\d.]+)$")


@dataclass(frozen=True)
class Rule:
    patterns: list[Pattern]
    risk: Risk | None
    """A rule with a risk is the last to apply."""
    keys: Mapping[str, Any]

    def match(self, arguments: Arguments) -> int | None:
        """How many operands the first pattern that matches takes up."""
        found = (each.match(arguments, strict=self.risk == "read") for each in self.patterns)
        return next((taken for taken in found if taken is not None), None)


@dataclass(frozen=True)
class Program:
    options: frozenset[str]
    options_end: int | None
    rules: list[Rule]


class Programs:
    def __init__(self, *layers: Entries) -> None:
        """The rules of an earlier layer are tried first."""
        self._layers = layers
        self._entries: dict[str, list[Mapping[str, Any]]] = {}
        self._compiled: dict[str, Program] = {}
        for layer in layers:
            for names, entry in layer.items():
                for name in names.split():
                    self._entries.setdefault(name, []).append(entry)

    def extended(self, entries: Entries) -> "Programs":
        return Programs(entries, *self._layers)

    def get(self, name: str) -> Program | None:
        """`python3.12` and `prisma@5` are `python` and `prisma`."""
        if name not in self._entries and (name := _VERSION.sub("", name[:100].lower())) not in self._entries:
            return None
        if name not in self._compiled:
            entries = self._entries[name]
            self._compiled[name] = Program(
                frozenset(option for entry in entries for option in entry.get("options", "").split()),
                next((entry["optionsEnd"] for entry in entries if "optionsEnd" in entry), None),
                [_rule(keys) for entry in entries for keys in entry.get("rules", ())],
            )
        return self._compiled[name]


def _rule(keys: Mapping[str, Any]) -> Rule:
    risk = next((each for each in RISKS if each in keys), None)
    sources = keys.get(risk or "match", "...")
    return Rule([Pattern(each) for each in ([sources] if isinstance(sources, str) else sources)], risk, keys)


def built_in_entries() -> list[Entries]:
    paths = sorted((path for path in files(__name__).iterdir() if path.name.endswith(".yaml")), key=str)
    return [yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in paths]


@functools.cache
def built_in() -> Programs:
    return Programs(*built_in_entries())
