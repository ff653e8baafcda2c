"""From a description's bytes to plain JSON values.

YAML is built here from the parser's events. OpenAPI asks for YAML 1.2 with text keys, whereas PyYAML would
make a date of `2024-01-01`, a boolean of `no` and an integer of the key `200`, and put no bound on aliases.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from cutonce_adapters.wire import decode, deeper_than

MAX_BYTES = 64 << 20
MAX_VALUES = 2_000_000
"""For YAML. Both hold with aliases expanded."""
MAX_DEPTH = 128

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_TOO_DEEP = f"it nests more than {MAX_DEPTH} deep"


def parse(data: bytes) -> Any:
    """Raises ValueError, whose text completes "the description cannot be used: ..."."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES >> 20} MiB")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise ValueError("it is not text in UTF-8") from None
    try:
        value = decode(text) if text.lstrip().startswith("{") else _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"it is not valid YAML: {error.reason}") from None
    if deeper_than(MAX_DEPTH, value):
        raise ValueError(_TOO_DEEP)
    return value


class _Builder:
    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._values = 0
        self._characters = 0

    def document(self) -> Any:
        first = next((event for event in self._events if isinstance(event, yaml.NodeEvent)), None)
        return first and self._value(first, 0)

    def _value(self, event: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError(f"`*{event.anchor}` on line {line} refers to no earlier anchor")
            value, values, characters = self._anchors[event.anchor]
            self._count(values, characters)
            return value
        values, characters = self._values, self._characters
        self._count(1, len(getattr(event, "value", "")))
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        else:
            value = event.value if event.style or event.tag == "tag:yaml.org,2002:str" else _scalar(event.value)
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - values, self._characters - characters
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            key = self._value(event, depth)
            if isinstance(key, dict | list):
                raise ValueError(f"a key on line {event.start_mark.line + 1} is not text")
            key, value = getattr(event, "value", str(key)), self._value(next(self._events), depth)
            if key != "<<":
                entries[key] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                for name, inherited in parent.items() if isinstance(parent, dict) else ():
                    entries.setdefault(name, inherited)
        return entries

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _count(self, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise ValueError(f"it expands to more than {MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB")


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else text
