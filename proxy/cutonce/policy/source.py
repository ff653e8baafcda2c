"""Reads YAML into plain values that remember where they were written.

It reports two mistakes that PyYAML's own loader hides: a repeated key, and an expression's leading `!` read as a tag.
"""

import copy
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cutonce.errors import UserError
from cutonce_adapters.documents.yaml_builder import TEXT_TAG, Fault, Node, YamlBuilder, pasted_space

MAX_BYTES = 8 << 20
MAX_VALUES = 200_000
"""Both hold with aliases expanded."""
MAX_DEPTH = 64

_QUOTE = "If this is an expression or holds a `${{ }}`, put the whole value in double quotes."
_TOO_DEEP = f"The file nests more than {MAX_DEPTH} deep."
_ADVICE = {
    "tab character": "Indent with spaces, not tabs.",
    "cannot start any token": "Indent with spaces, not tabs, and quote a value that starts with @, % or a backtick.",
    "scanning an alias": "If it is a glob, put it in double quotes.",
    "escape character": "Between double quotes, write a backslash as `\\\\`.",
    "end of stream": "Close the quote.",
    "nesting depth": "Flatten it.",
    "simple key": "A key needs a colon and a space after it.",
    "parsing a block": f"Check the indentation. {_QUOTE}",
    "mapping values": "Put a value that holds `: ` in double quotes, or check the indentation.",
    "parsing a flow": "Inside `{ }` and `[ ]`, put an expression, a `${{ }}` or a `${NAME}` in double quotes.",
}
"""Advice, by a phrase in the parser's error."""


class Place(NamedTuple):
    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class Problem(NamedTuple):
    place: Place
    message: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}"


class PolicyError(UserError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(set(problems))
        super().__init__("\n".join(map(str, self.problems)))


class Entries(dict[str, Any]):
    """A mapping, with the places of each key and its value."""

    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: dict[str, tuple[Place, Place]] = {}

    def take(self, other: "Entries", key: str, new_key: str | None = None) -> None:
        self[new_key or key], self.places[new_key or key] = other[key], other.places[key]


class Items(list[Any]):
    def __init__(self, place: Place) -> None:
        self.place = place
        self.places: list[tuple[Place, Place]] = []

    def take(self, other: "Items") -> None:
        self += other
        self.places += other.places


def locate(root: Entries, path: Iterable[Any], *, key: bool = False) -> Place:
    """The place of the value at `path`, or of its key, or else of its nearest parent."""
    node: Any = root
    places = (root.place, root.place)
    for part in path:
        is_item = isinstance(node, Items) and isinstance(part, int) and part < len(node)
        if is_item or (isinstance(node, Entries) and part in node.places and part in node):
            places, node = node.places[part], node[part]
        elif part != 0:  # A lone value may stand for a list of one.
            return places[0]
    return places[0] if key or isinstance(node, Entries | Items) else places[1]


def read(path: Path, problems: list[Problem]) -> Entries:
    """Reads a file whose top is a mapping. Mistakes that leave the rest readable are added to `problems`."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError([Problem(Place(str(path)), f"Cannot read the file: {error.strerror}.")]) from None
    return parse(data, str(path), problems)


def parse(data: bytes, file: str, problems: list[Problem]) -> Entries:
    builder = _Builder(data, file, problems)
    try:
        if len(data) > MAX_BYTES:
            raise builder.fatal(None, f"The file is over the limit of {MAX_BYTES >> 20} MiB.")
        return builder.document()
    except yaml.MarkedYAMLError as error:
        said = f"{error.problem} {error.context or ''}".strip()
        advice = next((advice for sign, advice in _ADVICE.items() if sign in said), _QUOTE)
        advice = f"{cause}." if (cause := pasted_space(data)) else advice
        mark = error.context_mark if re.search("end of stream|simple key", said) else error.problem_mark
        raise builder.fatal(mark, f"Not valid YAML: {said}. {advice}") from None
    except yaml.reader.ReaderError as error:
        place = Place(file, data.count(b"\n", 0, error.position) + 1)
        raise PolicyError([Problem(place, f"Not readable text: {error.reason}. Save the file as UTF-8.")]) from None


class _Builder(YamlBuilder):
    max_values, max_bytes, max_depth = MAX_VALUES, MAX_BYTES, MAX_DEPTH
    decimal = re.compile(r"(?!.{100})[-+]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
    collection_cost = 2

    def __init__(self, data: bytes, file: str, problems: list[Problem]) -> None:
        super().__init__(data)
        self._file = file
        self._problems = problems

    def fatal(self, mark: Any, message: str) -> PolicyError:
        return PolicyError([*self._problems, Problem(self._place(mark), message)])

    def error(self, fault: Fault, event: Any) -> PolicyError:
        limit = f"{MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB"
        messages = {
            "depth": _TOO_DEEP,
            "size": f"The file expands to more than {limit}. Use fewer aliases.",
            "alias": f"`*{event.anchor}` refers to no earlier anchor. If it is a glob, put it in double quotes.",
            "key": f"A key must be plain text. {_QUOTE}",
        }
        return self.fatal(event.start_mark, messages[fault])

    def document(self) -> Entries:
        next(self.events)
        if not isinstance(next(self.events), yaml.DocumentStartEvent):
            raise self.fatal(None, "The file is empty.")
        first, root = self.node(next(self.events))
        if not isinstance(root, Entries):
            advice = " A colon needs a plain space after it." if ":" in str(root) and isinstance(root, str) else ""
            raise self.fatal(first.start_mark, f"The file must be a mapping of keys to values.{advice}")
        next(self.events)
        if isinstance(extra := next(self.events), yaml.DocumentStartEvent):
            raise self.fatal(extra.start_mark, "A second document starts here. Remove the `---`.")
        return root

    def _place(self, mark: Any) -> Place:
        return Place(self._file, mark.line + 1, mark.column + 1) if mark else Place(self._file)

    def node(self, event: Any, depth: int = 0) -> Node:
        start, value = super().node(event, depth)
        if start is not event:
            value = self._copy(value, self._place(start.start_mark), depth)
        if start.tag and start.tag != TEXT_TAG:
            message = f"YAML reads a leading `!` as a tag, and drops it. {_QUOTE}"
            self._problems.append(Problem(self._place(start.start_mark), message))
            value = "true"  # Something harmless, so that the one mistake gives one error.
        return start, value

    def _copy(self, value: Any, place: Place, depth: int) -> Any:
        """Each alias gets a copy, because packs and variables later change values in place."""
        if depth > MAX_DEPTH:
            raise PolicyError([*self._problems, Problem(place, _TOO_DEEP)])
        if isinstance(value, Entries | Items):
            value = copy.copy(value)
            value.places = value.places.copy()
            for key in value if isinstance(value, Entries) else range(len(value)):
                value[key] = self._copy(value[key], value.places[key][1], depth + 1)
        return value

    def sequence(self, start: Any, items: Iterator[Node]) -> Items:
        result = Items(self._place(start.start_mark))
        for event, value in items:
            result.append(value)
            result.places.append((self._place(event.start_mark),) * 2)
        return result

    def mapping(self, start: Any, pairs: Iterator[tuple[Any, Node]]) -> Entries:
        entries = Entries(self._place(start.start_mark))
        inherited: list[Any] = []
        for event, (first, value) in pairs:
            key, place = event.value, self._place(event.start_mark)
            if key == "<<" and not event.style:
                inherited += value if isinstance(value, Items) else [value]
            elif key in entries:
                line = entries.places[key][0].line
                self._problems.append(Problem(place, f"`{key}` is already given on line {line}. Keep one of them."))
            else:
                entries[key], entries.places[key] = value, (place, self._place(first.start_mark))
        for parent in inherited:
            if not isinstance(parent, Entries):
                self._problems.append(Problem(entries.place, "`<<` takes a mapping or a list of mappings."))
                continue
            for key in [key for key in parent if key not in entries]:
                entries.take(parent, key)
        return entries
