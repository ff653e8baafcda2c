"""`${NAME}` in a policy, and which of the resulting values are credentials."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from cutonce.policy.source import Entries, Items, Place, Problem
from cutonce.values.secrets import credentials_in

SECTIONS = ("backends", "ledger", "opa", "approvals", "server", "auth")
CONNECTIONS = tuple(each for each in SECTIONS if each != "opa")
"""What a policy does not use if it will reach no backend and serve nobody."""
REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
_STAND_INS = {
    **dict.fromkeys(["url", "tokenUrl", "authorizationUrl", "issuer"], "http://unset.invalid"),
    "openapi": "unset.yaml",
    "timeout": "30s",
}


class Substitution:
    def __init__(
        self, environ: Mapping[str, str] | None, problems: list[Problem], *, unused: Collection[str] = ()
    ) -> None:
        """The `unused` sections need none of their variables."""
        self.credentials: set[str] = set()
        self.variables: dict[str, str | None] = {}
        self.unset: set[Place] = set()
        self._environ = environ
        self._problems = problems
        self._unused = unused
        self._lenient = False
        self._skipped = False

    def apply(self, document: Entries, sections: tuple[str, ...] = SECTIONS) -> None:
        for key in [key for key in sections if key in document]:
            self._lenient, self._skipped = key in self._unused, False
            document[key] = self._visit(document[key], document.places[key][1], key, False)
            if self._skipped and key != "backends":
                del document[key]

    def _visit(self, value: Any, place: Place, name: str, in_headers: bool) -> Any:
        if isinstance(value, Entries):
            for key in value:
                value[key] = self._visit(value[key], value.places[key][1], key, name == "headers")
        elif isinstance(value, Items):
            for i, item in enumerate(value):
                flag = value[i - 1] if i and str(value[i - 1]).startswith("--") else ""
                value[i] = self._visit(item, value.places[i][1], flag, False)
        elif isinstance(value, str):
            if self._lenient and any(map(self._is_unset, REFERENCE.finditer(value))):
                self._skipped = True
                return _STAND_INS.get(name, value)
            value = REFERENCE.sub(lambda found: self._resolve(found, place, in_headers), value)
            self.credentials.update(credentials_in(name, value))
            if "\0" in value:
                self._problems.append(Problem(place, "This value holds a NUL character. Remove it."))
        return value

    def _is_unset(self, found: re.Match[str]) -> bool:
        escaped, name, default = found.groups()
        return not escaped and default is None and name not in (self._environ or {})

    def _resolve(self, found: re.Match[str], place: Place, in_headers: bool) -> str:
        escaped, name, default = found.groups()
        if self._environ is None:
            return found[0]
        if escaped:
            return found[0][1:]
        self.variables[name] = self._environ.get(name)
        value = self._environ.get(name) if default is None else self._environ.get(name) or default
        if value is None:
            advice = f"Set it, or give a default as `${{{name}:-value}}`."
            self._problems.append(Problem(place, f"The environment variable `{name}` is not set. {advice}"))
            self.unset.add(place)
            return ""
        self.credentials.update(credentials_in("key" if in_headers else name, value))
        return value
