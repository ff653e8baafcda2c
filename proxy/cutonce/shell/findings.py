"""What is found out about one command while it is read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

Risk = Literal["read", "reversible", "destructive"]
RISKS: tuple[Risk, ...] = ("read", "reversible", "destructive")

MAX_CHARACTERS = 1_000_000
MAX_STEPS = 20_000
MAX_DEPTH = 60
MAX_SECONDS = 2
"""Of CPU time, for what steps do not count: the parser's recovery from errors is quadratic."""
MAX_ENTRIES = 100_000
"""How many files are looked at to match a command's wildcards."""

# Noncharacters stand in a word for what its text does not show.
UNKNOWN = "\ufdd0"
"""Any text, such as the value of a variable from outside the command."""
NAME = "\ufdd9"
"""Any text that cannot start an absolute path, such as a date."""
SOME = "\ufdd1"
"""As the last part of a path: some of the files in that folder, such as those that git tracks."""
DEEP = "\ufdd2"
"""Before a part of a path: at any depth, as `find` looks."""
FILE = "\ufdd3"
"""Around a path: the text of that file, which is read only if something runs it."""
GAP = "\ufdd4"
"""Outside quotes: where one argument ends and the next starts."""
DOCUMENT = "\ufdd8"
"""Before a number: that here-document."""
_SHOWN = str.maketrans({UNKNOWN: "…", NAME: "…", DEEP: "**/", SOME: "*", FILE: ""})


class Document(NamedTuple):
    text: str
    expands: bool


class Project(Protocol):
    """A folder of which checkpoints are taken."""

    @property
    def root(self) -> Path: ...

    def uncovered(self, path: Path, *, named: bool = True, follow: bool = True) -> str | None:
        """Why a checkpoint would not hold all that is at or under this absolute path, or None if nothing is lost.

        `named=False` asks only about what git does not ignore, and `follow=False` about a symlink itself.
        """


class Push(NamedTuple):
    """A `git push` that may drop commits."""

    folder: str
    operands: tuple[str, ...]
    deletes: bool


class Unreadable(Exception):
    """Reading the command had to stop. The message says why."""


@dataclass
class Findings:
    risk: Risk = "read"
    reason: str = "It only reads."
    paths: dict[str, None] = field(default_factory=dict)
    lost: dict[str, None] = field(default_factory=dict)
    pushes: list[Push] = field(default_factory=list)
    folders: set[str] = field(default_factory=set)
    takes_ignored: bool = False
    runs_cutonce: str | None = None
    shapes: dict[str, None] = field(default_factory=dict)
    readable: bool = True
    written: dict[str, str] = field(default_factory=dict)
    """The text that the command itself puts in each file, in case it then runs the file."""
    documents: list[Document] = field(default_factory=list)
    steps: int = 0
    depth: int = 0
    entries: int = 0
    deadline: float = field(default_factory=lambda: time.thread_time() + MAX_SECONDS)

    @property
    def is_late(self) -> bool:
        return time.thread_time() > self.deadline

    def add(self, risk: Risk, reason: str, shape: str = "") -> None:
        if RISKS.index(risk) > RISKS.index(self.risk):
            self.risk, self.reason = risk, reason
        if risk == "destructive":
            self.shapes[shape] = None

    def add_unreadable(self, why: str) -> None:
        self.readable = False
        self.add("destructive", f"It cannot be read: {why}.")

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS or (steps > 1 and self.is_late):
            raise Unreadable("it has too many parts")
        if self.depth > MAX_DEPTH:
            raise Unreadable("it is nested too deeply")

    @contextmanager
    def nested(self, steps: int = 1) -> Iterator[None]:
        self.depth += 1
        self.spend(steps)
        yield
        self.depth -= 1


def quoted(text: str) -> str:
    """Part of a command, short enough for a sentence."""
    text = " ".join(text[:400].split()).translate(_SHOWN)
    return f"`{text if len(text) <= 80 else text[:30] + '…' + text[-49:]}`"
