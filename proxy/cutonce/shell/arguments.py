"""A command's options and operands, and the patterns that describe them."""

import fnmatch
import functools
import re
from collections.abc import Collection
from dataclasses import dataclass, field

SELECTOR = re.compile(
    r"<?(?:all|last|sources|target|matched|rest|stdin|root|installed|anything|name|nothing|[.*]|[1-9]\d?(?:\.\.)?|-[\w-]+|\w+=)/?"
)
"""How a rule names some of a command's arguments."""

_MAX_MATCHED = 2000
"""A pattern sees this much of a word."""


@dataclass
class Arguments:
    words: list[str]
    operands: list[str] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    """Where each operand stands among the words."""
    options: dict[str, list[str]] = field(default_factory=dict)
    """The values of each option. `-rf` counts as `-rf`, `-r` and `-f`."""
    typed: list[str] = field(default_factory=list)
    """The options as they were written, without their values."""

    def has(self, *names: str) -> bool:
        return any(name in self.options for name in names)

    def values(self, *names: str) -> list[str]:
        return [value for name in names for value in self.options.get(name, ())]


def parse(words: list[str], valued: Collection[str] = (), end: int | None = None) -> Arguments:
    """`valued` are the options that take a value, as `-i=` if only an attached one. None follows operand `end`."""
    parsed, ended = Arguments(words), False
    remaining = enumerate(words)
    for place, word in remaining:
        if word == "--" and not ended:
            ended = True
        elif ended or word[:1] != "-" or word == "-":
            if word:
                parsed.operands.append(word)
                parsed.places.append(place)
            ended = ended or len(parsed.operands) == end
        else:
            name, equals, value = word.partition("=")
            last = name
            if word[1] != "-" and name not in valued:
                for at, letter in enumerate(name[1:40], 2):
                    if (short := "-" + letter) in valued or short + "=" in valued:
                        parsed.options.setdefault(name, [])
                        name, last, value = word[:at], short, word[at:].removeprefix("=")
                        equals = word[at:]
                        break
                    parsed.options.setdefault(short, [])
            values = parsed.options.setdefault(last, [])
            if equals:
                values.append(value)
            elif last in valued:
                values.append(next(remaining, (0, ""))[1])
            parsed.typed.append(name)
    return parsed


class Pattern:
    """Terms that must all hold, such as `push -f|--force*`. docs/coding-agents.md has the grammar."""

    def __init__(self, source: str) -> None:
        self._operands: list[re.Pattern[str] | str] = []
        self._absent: list[re.Pattern[str]] = []
        self._options: list[tuple[bool, re.Pattern[str], re.Pattern[str] | None]] = []
        for term in source.split():
            wanted, term = term[0] != "!", term.removeprefix("!")
            if term[:1] == "-" and term != "-":
                names, equals, values = term.partition("=")
                self._options.append((wanted, _choice(names, 0), _choice(values, re.IGNORECASE) if equals else None))
            elif not wanted:
                self._absent.append(_choice(term, re.IGNORECASE))
            else:
                self._operands.append(term if term in ("...", "$") else _choice(term, re.IGNORECASE))

    def match(self, arguments: Arguments, *, strict: bool = False) -> int | None:
        """How many operands the pattern takes up, or None if it does not match.

        If `strict`, `...` skips no option, as what follows may be the option's values: `--permissions get list`.
        """
        operands, taken, skips = arguments.operands, 0, False
        for term in self._operands:
            if term == "$" and taken < len(operands):
                return None
            if not isinstance(term, str):
                places = range(taken, len(operands) if skips else min(taken + 1, len(operands)))
                taken = next((at + 1 for at in places if term.match(operands[at], 0, _MAX_MATCHED)), 0)
                if not taken or (strict and skips and arguments.places[taken - 1] >= arguments.places[0] + taken):
                    return None
            skips = term == "..."
        for wanted, names, values in self._options:
            found = any(
                names.match(name) and (not values or any(values.match(each, 0, _MAX_MATCHED) for each in given))
                for name, given in arguments.options.items()
            )
            if found != wanted:
                return None
        return None if any(term.match(each, 0, _MAX_MATCHED) for term in self._absent for each in operands) else taken


@functools.cache
def _choice(term: str, flags: int) -> re.Pattern[str]:
    if term[:1] == "~":
        return re.compile(f"(?s:.*?)(?:{term[1:]})", flags)
    return re.compile("|".join(map(fnmatch.translate, term.split("|"))), flags)
