"""A logged call, with the values that it took and gave."""

import functools
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from cutonce.ledger.outlines import short_digest
from cutonce.values.json_paths import Path, field_of, leaves
from cutonce.values.masking import MASKED
from cutonce.values.scrubbing import scrubbed
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode

_MAX_TAKEN = 16
_SMALL = 100
"""A smaller whole number, such as a page size, is in too many results to link calls, unless it is an id."""
_names_id = re.compile(r"(id|ids|number|key|no|index)$", re.I).search
_digests_in = re.compile(r"[:\[,](\d+)").findall


class Taken(NamedTuple):
    """A value among a call's arguments."""

    digest: str
    """As an outline's text has it, so that outlines can be searched without being parsed."""
    argument: str
    telling: bool
    """Text or an id. Two amounts are often equal by chance."""


class Call:
    __slots__ = ("_args", "_controls", "_outline", "at", "caller", "catalog", "gate", "risk", "taken", "tool")

    def __init__(self, row: Any, controls: tuple[str, ...]) -> None:
        """`row` comes from `History.worked`, and `controls` are the arguments that belong to the gate."""
        self.at, self.caller, self.catalog, self.tool, self.risk, self.gate, self._args, self._outline = row
        self._controls = controls
        self.taken = _taken(self._args, controls)

    @property
    def args(self) -> Json:
        return {name: value for name, value in scrubbed(decode(self._args)).items() if name not in self._controls}

    @property
    def outline(self) -> Json:
        return _parsed(self._outline or "{}")

    @property
    def given(self) -> list[str]:
        """The digests in its result."""
        return _digests_in(self._outline or "")

    @property
    def places(self) -> dict[str, list[Path]]:
        """Where in its result each digest is."""
        return _places(self._outline or "{}")

    def fields_for(self, taken: Iterable[Taken]) -> set[Path]:
        """The places in its result that hold any of these values, without their indexes."""
        return {field_of(place) for each in taken for place in self.places.get(each.digest, ())}

    def takes(self, digest: str) -> bool:
        return any(each.digest == digest for each in self.taken)


@functools.lru_cache(maxsize=1024)
def _taken(text: str, controls: tuple[str, ...]) -> tuple[Taken, ...]:
    found = []
    waiting = [pair for pair in decode(text).items() if pair[0] not in controls]
    for name, value in islice(waiting, 4 * _MAX_TAKEN):
        kind = type(value)
        if kind is str and value and MASKED not in value:
            found.append(Taken(str(short_digest(value)), name, True))
            # Paths are often put together from a folder and a name that a result gave.
            if "/" in value and "\n" not in value:
                found += [Taken(str(short_digest(part)), name, True) for part in value.rpartition("/")[::-2] if part]
        elif kind is dict:
            waiting += islice(value.items(), _MAX_TAKEN)
        elif kind is list:
            waiting += [(name, each) for each in value[: _MAX_TAKEN // 4]]
        elif kind is float or (kind is int and (abs(value) >= _SMALL or _names_id(name))):
            found.append(Taken(str(short_digest(value)), name, bool(_names_id(name))))
    return tuple(found[:_MAX_TAKEN])


@functools.lru_cache(maxsize=1024)
def _parsed(text: str) -> Json:
    return dict(decode(text))


@functools.lru_cache(maxsize=1024)
def _places(text: str) -> dict[str, list[Path]]:
    found: dict[str, list[Path]] = {}
    for path, digest in leaves(_parsed(text)):
        found.setdefault(str(digest), []).append(path)
    return found
