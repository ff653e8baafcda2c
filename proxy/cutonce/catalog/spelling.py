"""Finds an argument that differs from a declared one by case alone.

Some backends read `Force` as `force`, as Go's JSON decoder does. A rule on `args.force` would not see it.
"""

from collections.abc import Iterable
from typing import Any

from cutonce.schemas import branches, invites_others
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member


class Spelling:
    """The names that one place in a schema declares."""

    def __init__(
        self, schemas: Iterable[Any], root: Json, known: "dict[frozenset[int], Spelling] | None" = None
    ) -> None:
        """`known` holds the places read so far, which keeps a schema that recurs finite."""
        self._root = root
        self._known = {} if known is None else known
        self._parts = branches({"anyOf": list(schemas)}, root)
        self._declared = {name for part in self._parts for name in member(part, "properties")}
        self._folded = {} if invites_others(self._parts) else {name.casefold(): name for name in self._declared}

    def lookalike(self, value: Any) -> tuple[str, str] | None:
        """The first such name in the value, and the declared one."""
        if isinstance(value, list):
            items = self._below(part.get("items") for part in self._parts)
            return next(filter(None, map(items.lookalike, value)), None) if items else None
        if not (isinstance(value, dict) and self._declared):
            return None
        for name, each in value.items():
            if name not in self._declared:
                if meant := self._folded.get(name.casefold()):
                    return name, meant
            elif isinstance(each, dict | list):
                below = self._below(member(part, "properties").get(name) for part in self._parts)
                if below and (found := below.lookalike(each)):
                    return found
        return None

    def _below(self, found: Iterable[Any]) -> "Spelling | None":
        schemas = {id(each): each for each in found if isinstance(each, dict)}
        if schemas and (key := frozenset(schemas)) not in self._known:
            self._known[key] = Spelling(schemas.values(), self._root, self._known)
        return self._known.get(frozenset(schemas))
