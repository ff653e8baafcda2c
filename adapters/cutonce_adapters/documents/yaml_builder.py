"""Builds values from the YAML parser's events, with bounds on nesting and on what aliases expand to.

PyYAML's own loader has no such bounds, and makes a date of `2024-01-01`, a boolean of `no` and an integer of the
key `200`. Here a key is always text, and a scalar is one of JSON's.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Literal

import yaml

Fault = Literal["depth", "size", "alias", "key"]
Node = tuple[Any, Any]
"""The event that starts a value, and the value. For an alias, both are its anchor's."""

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
TEXT_TAG = "tag:yaml.org,2002:str"


def pasted_space(data: bytes) -> str | None:
    """The likely cause of a parser's error, if a no-break space stands where YAML needs a plain one."""
    line = (found := re.search(rb"(?m)^[ -]*(\S+:)?\xc2\xa0", data)) and data.count(b"\n", 0, found.end()) + 1
    return f"Line {line} has a no-break space, as pasted text often does. Type a plain one" if line else None


class YamlBuilder(ABC):
    max_values: int
    max_bytes: int
    max_depth: int
    decimal: re.Pattern[str]
    collection_cost = 1
    """How much a list or a mapping itself counts towards `max_values`."""

    def __init__(self, text: str | bytes) -> None:
        self.events: Iterator[Any] = yaml.parse(text, yaml.CSafeLoader)
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = self._characters = 0

    @abstractmethod
    def error(self, fault: Fault, event: Any) -> Exception: ...

    @abstractmethod
    def mapping(self, start: Any, pairs: Iterator[tuple[Any, Node]]) -> Any:
        """Each pair is a key's event and its value."""

    def sequence(self, start: Any, items: Iterator[Node]) -> Any:
        return [value for _, value in items]

    def node(self, event: Any, depth: int = 0) -> Node:
        if depth > self.max_depth:
            raise self.error("depth", event)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self.error("alias", event)
            node, values, characters = self._anchors[event.anchor]
            self._count(event, values, characters)
            return node
        values, characters = self._values, self._characters
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1, len(event.value))
            value = event.value if event.style or event.tag == TEXT_TAG else self._scalar(event.value)
        else:
            self._count(event, self.collection_cost, 0)
            if isinstance(event, yaml.SequenceStartEvent):
                value = self.sequence(event, self._items(depth + 1))
            else:
                value = self.mapping(event, self._pairs(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = (event, value), self._values - values, self._characters - characters
        return event, value

    def _items(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            yield self.node(event, depth)

    def _pairs(self, depth: int) -> Iterator[tuple[Any, Node]]:
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = event if isinstance(event, yaml.CollectionStartEvent) else YamlBuilder.node(self, event)[0]
            if not isinstance(key, yaml.ScalarEvent):
                raise self.error("key", event)
            yield key, self.node(next(self.events), depth)

    def _count(self, event: Any, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if self._values > self.max_values or self._characters > self.max_bytes:
            raise self.error("size", event)

    def _scalar(self, text: str) -> Any:
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _INTEGER.fullmatch(text):
            return int(text)
        return float(text) if self.decimal.fullmatch(text) else text
