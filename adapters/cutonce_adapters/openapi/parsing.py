"""From a description's bytes to plain JSON values."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from cutonce_adapters.documents.yaml_builder import Fault, Node, YamlBuilder
from cutonce_adapters.wire import decode_leniently, deeper_than

MAX_BYTES = 64 << 20
MAX_VALUES = 2_000_000
"""For YAML. Both hold with aliases expanded."""
MAX_DEPTH = 128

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
        value = decode_leniently(text) if text.lstrip().startswith("{") else _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ValueError(f"line {line} is not valid YAML: {error.problem}") from None
    except yaml.reader.ReaderError as error:
        raise ValueError(f"it is not valid YAML: {error.reason}") from None
    if deeper_than(MAX_DEPTH, value):
        raise ValueError(_TOO_DEEP)
    return value


class _Builder(YamlBuilder):
    max_values, max_bytes, max_depth = MAX_VALUES, MAX_BYTES, MAX_DEPTH
    decimal = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")

    def document(self) -> Any:
        first = next((event for event in self.events if isinstance(event, yaml.NodeEvent)), None)
        return first and self.node(first)[1]

    def error(self, fault: Fault, event: Any) -> ValueError:
        line = event.start_mark.line + 1
        messages = {
            "depth": _TOO_DEEP,
            "size": f"it expands to more than {MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB",
            "alias": f"`*{event.anchor}` on line {line} refers to no earlier anchor",
            "key": f"a key on line {line} is not text",
        }
        return ValueError(messages[fault])

    def mapping(self, start: Any, pairs: Iterator[tuple[Any, Node]]) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        for key, (_, value) in pairs:
            if key.value != "<<":
                entries[key.value] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                for name, inherited in parent.items() if isinstance(parent, dict) else ():
                    entries.setdefault(name, inherited)
        return entries
