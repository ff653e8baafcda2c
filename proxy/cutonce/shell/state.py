"""A shell part way through a script: where it is, what its variables hold, and what can be asked of it."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from cutonce.shell.files import Change, Files, Machine, join
from cutonce.shell.findings import FILE, GAP, UNKNOWN, Findings, Unreadable, quoted
from cutonce.shell.programs import Programs

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_FOLDERS = 8
_USUAL = {"EDITOR": "vi", "PAGER": "less", "SHELL": "sh", "PYTHON": "python", "CC": "cc", "CXX": "c++", "MAKE": "make"}
_CHOOSES_A_PROGRAM = re.compile(
    r"PATH|BASH_ENV|LESSOPEN|(?:LD|DYLD)_\w+|GIT_(?:EXTERNAL_DIFF|SSH\w*|CONFIG\w*)|\w*PAGER"
)


@dataclass
class Shell(ABC):
    """Each method that follows commands takes their input and gives their output, as far as those are known."""

    findings: Findings
    files: Files
    programs: Programs
    folders: tuple[str, ...]
    """Every folder that the shell may be in by now."""
    machine: Machine = "local"
    via: str = ""
    """The command that leads to this machine, such as `ssh `."""
    variables: dict[str, str] = field(default_factory=dict)
    functions: dict[str, "Node"] = field(default_factory=dict)
    left: tuple[str, ...] = ()
    """Where the shell still is after this statement, if a `cd` in it fails or is skipped."""
    conditional: bool = False

    def child(self) -> Self:
        return replace(self, variables=dict(self.variables), functions=dict(self.functions), left=(), conditional=False)

    def variable(self, name: str) -> str:
        if name in self.variables:
            return self.variables[name]
        if name == "PWD":
            return self.folders[0] if len(self.folders) == 1 else UNKNOWN
        return {"HOME": self.files.home, "TMPDIR": self.files.temporary, "RANDOM": "0", **_USUAL}.get(name, UNKNOWN)

    def assign(self, name: str, value: str) -> None:
        if _CHOOSES_A_PROGRAM.fullmatch(name) and value not in ("", "cat"):
            self.findings.add("reversible", f"It sets `{name}`, which decides what program runs.")
        self.variables[name] = value

    def bind(self, arguments: list[str]) -> None:
        """Sets `$1` and the rest."""
        numbered = {str(number): each for number, each in enumerate(arguments, 1)}
        self._rebind(numbered | dict.fromkeys("@*", GAP.join(arguments)))

    def _rebind(self, parameters: dict[str, str]) -> None:
        self.variables = {name: value for name, value in self.variables.items() if not _is_parameter(name)} | parameters

    def enter(self, word: str) -> None:
        before, self.folders = self.folders, few(os.path.normpath(join(each, word)) for each in self.folders)
        self.variables["OLDPWD"] = before[0] if len(before) == 1 else UNKNOWN
        made = self.findings.paths
        if self.conditional or not all(self.files.is_folder(each) or each in made for each in self.folders):
            self.left += before

    def path(self, word: str) -> str:
        is_known = len(self.folders) == 1 or word[:1] == "/"
        return os.path.normpath(join(self.folders[0], word)) if is_known else f"{UNKNOWN}/{os.path.basename(word)}"

    def text_of(self, word: str) -> str:
        """Stands for what is in a file."""
        return FILE + self.path(word) + FILE

    def change(self, change: Change, word: str, shape: str, hosts: bool = False) -> None:
        for folder in self.folders:
            self.files.change(change, word, folder, self.machine, self.via + shape, hosts)

    def call(self, name: str, arguments: list[str], stdin: str | None) -> str:
        """Runs a function that the script defined."""
        if self.findings.depth > 30:
            raise Unreadable(f"the function {quoted(name)} calls itself")
        outer = {key: value for key, value in self.variables.items() if _is_parameter(key)}
        self.bind(arguments)
        output = self.walk(self.functions[name], stdin)
        self._rebind(outer)
        return output

    @abstractmethod
    def run(self, text: str, stdin: str | None = None) -> str: ...

    @abstractmethod
    def execute(self, command: list[str], stdin: str | None = None) -> str:
        """Follows one command, whose words are already expanded."""

    @abstractmethod
    def statements(self, nodes: Sequence["Node"], stdin: str | None = None) -> str: ...

    @abstractmethod
    def walk(self, node: "Node", stdin: str | None = None) -> str: ...


def _is_parameter(name: str) -> bool:
    return name.isdigit() or name in ("@", "*")


def few(folders: Iterable[str]) -> tuple[str, ...]:
    distinct = tuple(dict.fromkeys(folders))
    return distinct if len(distinct) <= _MAX_FOLDERS else (UNKNOWN,)
