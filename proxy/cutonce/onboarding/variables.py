"""The environment variables that a drafted policy reads."""

import itertools
import os
import re
import unicodedata
from collections.abc import Container
from dataclasses import dataclass

from cutonce.policy.environment import REFERENCE


@dataclass(frozen=True)
class Variable:
    value: str | None
    """None if it is not known here."""
    spelling: str | None = None
    """How the client refers to it, if it was a variable there too."""
    origin: str | None = None
    """Otherwise, where its value is written."""


class Variables(dict[str, Variable]):
    def inherit(self, name: str, spelling: str, default: str | None = None) -> str:
        """A variable that the client takes from its own environment."""
        if default is None or name not in self:
            self[name] = Variable(os.environ.get(name), spelling)
        return f"${{{name}}}" if default is None else f"${{{name}:-{default}}}"

    def declare(self, variable: Variable, *wishes: str) -> str:
        """A new variable, with the first of the proposed names that is not already in use."""
        names = [re.sub(r"^(?=\d|$)", "_", re.sub(r"\W+", "_", wish, flags=re.ASCII).upper()) for wish in wishes]
        same = (variable.value, variable.spelling)
        taken = {name for name, other in self.items() if (other.value, other.spelling) != same}
        name = next((name for name in names if name not in taken), None) or free_name(names[-1], taken)
        self.setdefault(name, variable)
        return f"${{{name}}}"

    def expand(self, text: str) -> str:
        """What the policy makes of the text, with nothing for a variable that is not known."""
        return REFERENCE.sub(lambda found: found[0][1:] if found[1] else self[found[2]].value or found[3] or "", text)

    def unknown(self, text: str) -> list[str]:
        """The variables that the text needs, and that have no value here."""
        needed = [found[2] for found in REFERENCE.finditer(text) if not found[1] and found[3] is None]
        return [name for name in needed if self[name].value is None]


def escaped(text: str) -> str:
    """Text that a policy takes as it is."""
    return REFERENCE.sub(r"$\g<0>", text)


def written(text: str) -> str:
    """The part of a value that stands in the file, defaults included."""
    return REFERENCE.sub(lambda found: found[3] or "", text)


def referenced(text: str) -> set[str]:
    return {found[2] for found in REFERENCE.finditer(text) if not found[1]}


def free_name(wish: str, taken: Container[str]) -> str:
    names = itertools.chain([wish], (f"{wish}_{number}" for number in itertools.count(2)))
    return next(name for name in names if name not in taken)


def unaccented(name: str) -> str:
    return unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
