"""Reads YAML into plain values that remember where they were written.

The values are built here from the parser's events, because PyYAML's own way hides mistakes: it keeps the
last of two equal keys, drops a leading `!` from an expression, and reads `no` or `1:30` as non-strings.
"""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from cutonce.errors import UserError

MAX_BYTES = 8 << 20
MAX_VALUES = 200_000
"""Both hold with aliases expanded."""
MAX_DEPTH = 64

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_INTEGER = re.compile(r"[-+]?(0|[1-9]\d{0,99})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d{1,2})?")
_PASTED_SPACE = re.compile(rb"(?m)^[ -]*(\S+:)?\xc2\xa0")
_QUOTE = "If this is an expression or holds a `${{ }}`, put the whole value in double quotes."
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
    builder = _Builder(file, problems)
    try:
        if len(data) > MAX_BYTES:
            raise builder.fatal(None, f"The file is over the limit of {MAX_BYTES >> 20} MiB.")
        return builder.document(yaml.parse(data, yaml.CSafeLoader))
    except yaml.MarkedYAMLError as error:
        said = f"{error.problem} {error.context or ''}".strip()
        advice = next((advice for sign, advice in _ADVICE.items() if sign in said), _QUOTE)
        if found := _PASTED_SPACE.search(data):
            line = data.count(b"\n", 0, found.end()) + 1
            advice = f"Line {line} has a no-break space, as pasted text often does. Type a plain one."
        mark = error.context_mark if re.search("end of stream|simple key", said) else error.problem_mark
        raise builder.fatal(mark, f"Not valid YAML: {said}. {advice}") from None
    except yaml.reader.ReaderError as error:
        place = Place(file, data.count(b"\n", 0, error.position) + 1)
        raise PolicyError([Problem(place, f"Not readable text: {error.reason}. Save the file as UTF-8.")]) from None


class _Builder:
    def __init__(self, file: str, problems: list[Problem]) -> None:
        self._file = file
        self._problems = problems
        self._anchors: dict[str, list[Any]] = {}
        self._seen: list[Any] = []
        self._characters = 0

    def fatal(self, mark: Any, message: str) -> PolicyError:
        return PolicyError([*self._problems, Problem(self._place(mark), message)])

    def document(self, events: Iterator[Any]) -> Entries:
        next(events)
        if not isinstance(next(events), yaml.DocumentStartEvent):
            raise self.fatal(None, "The file is empty.")
        events = self._expanded(events)
        root = self._value(first := next(events), events, 0)
        if not isinstance(root, Entries):
            advice = " A colon needs a plain space after it." if ":" in str(root) and isinstance(root, str) else ""
            raise self.fatal(first.start_mark, f"The file must be a mapping of keys to values.{advice}")
        next(events)
        if isinstance(extra := next(events), yaml.DocumentStartEvent):
            raise self.fatal(extra.start_mark, "A second document starts here. Remove the `---`.")
        return root

    def _place(self, mark: Any) -> Place:
        return Place(self._file, mark.line + 1, mark.column + 1) if mark else Place(self._file)

    def _expanded(self, events: Iterator[Any]) -> Iterator[Any]:
        """Replays an anchor's events for each alias, so that no two parts of the result are shared."""
        for event in events:
            replay = [event]
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in self._anchors:
                    advice = "If it is a glob, put it in double quotes."
                    raise self.fatal(event.start_mark, f"`*{event.anchor}` refers to no earlier anchor. {advice}")
                replay = self._anchors[event.anchor]
            self._characters += sum(len(each.value) for each in replay if isinstance(each, yaml.ScalarEvent))
            if len(self._seen) + len(replay) > MAX_VALUES or self._characters > MAX_BYTES:
                limit = f"{MAX_VALUES:,} values or {MAX_BYTES >> 20} MiB"
                raise self.fatal(event.start_mark, f"The file expands to more than {limit}. Use fewer aliases.")
            for each in replay:
                self._seen.append(each)
                yield each

    def _value(self, event: Any, events: Iterator[Any], depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise self.fatal(event.start_mark, f"The file nests more than {MAX_DEPTH} deep.")
        start, place = len(self._seen) - 1, self._place(event.start_mark)
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(Entries(place), events, depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = Items(place)
            while not isinstance(item := next(events), yaml.SequenceEndEvent):
                value.append(self._value(item, events, depth + 1))
                value.places.append((self._place(item.start_mark),) * 2)
        else:
            value = event.value if event.style or event.tag else _scalar(event.value)
        if event.tag and event.tag != "tag:yaml.org,2002:str":
            self._problems.append(Problem(place, f"YAML reads a leading `!` as a tag, and drops it. {_QUOTE}"))
            value = "true"  # Something harmless, so that the one mistake gives one error.
        if event.anchor:
            self._anchors[event.anchor] = self._seen[start:]
            event.anchor = None
        return value

    def _mapping(self, entries: Entries, events: Iterator[Any], depth: int) -> Entries:
        inherited: list[Any] = []
        while not isinstance(event := next(events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self.fatal(event.start_mark, f"A key must be plain text. {_QUOTE}")
            key, place = event.value, self._place(event.start_mark)
            value = self._value(first := next(events), events, depth)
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


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if len(text) < 100 and _DECIMAL.fullmatch(text) else text
