"""A result's outline: its shape, with a short digest in place of each value.

It shows that a later argument came from this result, and from where in it, without keeping the result. Making one
costs no more for a large result than for one of `MAX_VALUES` values.
"""

import functools
import re
import zlib
from collections.abc import Collection
from itertools import islice
from typing import Any

from cutonce.calls.answers import Result, text_of
from cutonce.values.masking import Mask
from cutonce.values.secrets import names_secret
from cutonce_adapters.base import Json

MAX_VALUES = 96
MAX_ITEMS = 24
"""The most items that are kept from one list."""
_MAX_DEPTH = 6
_MAX_PARSED = 16 << 10
_MAX_DIGESTED = 256
_MAX_SENTENCE = 200

DATA, TEXT, LINES, IDS, CALLED = "data", "text", "lines", "ids", "called"
ID = r"[\w-]*[0-9][\w-]*"
"""A word with a digit in it, as in "Created ticket T-17"."""
_find_ids = re.compile(r"(?<![\w-])[A-Za-z_-]*+[0-9][\w-]*", re.ASCII).findall
"""The same as `ID`, which only CEL's engine matches in linear time."""
_label = re.compile(r"(\[[A-Z]{1,12}\]|[A-Za-z]{1,20}:|[-*]) ").match
_is_name = re.compile(r"[A-Za-z_$][\w-]*", re.ASCII).fullmatch


def short_digest(value: Any) -> int:
    """A scalar's digest. It is the same for `7`, `7.0` and `"7"`, as a model may pass one for another."""
    if type(value) is not str:
        value = str(int(value) if type(value) is float and value.is_integer() else value)
    return zlib.crc32(value[:_MAX_DIGESTED].encode(), len(value)) >> 8


def outline(result: Json, mask: Mask, redacted: Collection[str]) -> Json:
    """Fields with a `redacted` name or a credential's, and values that hold a secret, are left out."""
    sketch, text, data = _Sketch(mask, redacted), text_of(result), result.get("structuredContent")
    if data is None and len(text) <= _MAX_PARSED and text[:20].lstrip()[:1] in ("{", "["):
        data = Result(result).data
    found = {DATA: sketch.of(data, _MAX_DEPTH)} if isinstance(data, dict | list) else {}
    # Some servers repeat their prose as the one field of their structured content.
    if text and (not found or (isinstance(data, dict) and len(data) == 1 and text in data.values())):
        found |= sketch.of_prose(text)
    return found


@functools.lru_cache(maxsize=4096)
def _is_field(key: str) -> bool:
    """A key that is not a plain name may itself be data."""
    return bool(_is_name(key)) and not names_secret(key)


class _Sketch:
    __slots__ = ("_holds_secret", "_redacted", "_room")

    def __init__(self, mask: Mask, redacted: Collection[str]) -> None:
        self._holds_secret = mask.would_change if mask else None
        self._redacted = redacted
        self._room = MAX_VALUES

    def of(self, value: Any, depth: int) -> Any:
        self._room -= 1
        kind = type(value)
        if kind is dict:
            return self._of_object(value, depth - 1) if depth else None
        if kind is list:
            return self._of_list(value, depth - 1) if depth else None
        if self._holds_secret and self._holds_secret(str(value)[:_MAX_PARSED]):
            return None
        return short_digest(value)

    def of_prose(self, text: str) -> Json:
        """Lines are listed all together under "", and once more without their label under that label."""
        found = {TEXT: self.of(text, 0)}
        if found[TEXT] is None:
            return found
        if len(text) <= _MAX_SENTENCE and "\n" not in text and not _label(text):
            found |= {IDS: self._of_list(_find_ids(text), 0), LINES: {"": [found[TEXT]]}}
        elif len(text) <= _MAX_PARSED:
            lines = {"": [line for line in text.split("\n", MAX_ITEMS)[:MAX_ITEMS] if line]}
            for line in lines[""]:
                if (label := _label(line)) and (label[1][-1] != ":" or self._keeps(label[1][:-1])):
                    lines.setdefault(label[0], []).append(line[label.end() :])
            found[LINES] = {label: self._of_list(each, 0) for label, each in lines.items()}
        return found

    def _keeps(self, key: str) -> bool:
        if len(key) > 40 or not _is_field(key) or key in self._redacted:
            return False
        return not (self._holds_secret and self._holds_secret(key))

    def _of_object(self, value: Json, depth: int) -> Json:
        found, nested = {}, []
        for key, each in islice(value.items(), max(self._room, 0)):
            if not self._keeps(key):
                self._room -= 1
            elif type(each) in (dict, list):
                nested.append(key)  # Last, so that a long list cannot crowd out an id that follows it.
            else:
                found[key] = self.of(each, 0)
        for key in nested:
            if self._room > 0:
                found[key] = self.of(value[key], depth)
        return found

    def _of_list(self, items: list[Any], depth: int) -> list[Any]:
        found: list[Any] = []
        for each in items[:MAX_ITEMS]:
            sketched = self.of(each, depth)
            if found and self._room <= 0:
                break  # It may lack fields, which would look like a difference between items.
            found.append(sketched)
        return found
