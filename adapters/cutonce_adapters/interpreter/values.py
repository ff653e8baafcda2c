"""What leaves a script, as JSON."""

import math
import re
from typing import Any

from cutonce_adapters.interpreter.pending import CLASS, Pending
from cutonce_adapters.wire import encode

MAX_DEPTH = 64
MAX_SIZE = 8 << 20
"""For all of a script's arguments and its result together, as the proxy keeps them, outside the script's own memory."""
_VALUE_SIZE = 32
"""What a value counts for, beside its text."""
_MAX_BITS = 4096

# Monty hands over what it cannot convert (a view, a range, a function, a cycle) as its `repr`, with no mark.
_IS_REPR = re.compile(
    r"dict_(?:keys|values|items)\(\[.*\)|range\([-\d, ]+\)|\[\.\.\.\]|\{\.\.\.\}"
    r"|<(?:function |coroutine |module '|re\.Match )[^\n]*>|<[\w.]+ object(?: at 0x[0-9a-f]+)?>"
).fullmatch


class NotJson(Exception):
    """Its text ends the sentence "The result ..."."""


class Exporter:
    """Converts the values of one script, within one allowance."""

    def __init__(self, code: str) -> None:
        self._code = code
        self._room = MAX_SIZE
        self._given: set[str] = set()

    def note(self, answer: Any) -> None:
        """Remembers the texts in a tool's answer that only look like a `repr`, so that the script may pass them on."""
        pending = [answer]
        while pending:
            value = pending.pop()
            if isinstance(value, str):
                if _IS_REPR(value):
                    self._given.add(value)
            elif isinstance(value, dict | list):
                pending.extend(value.values() if isinstance(value, dict) else value)

    def to_json(self, value: Any, depth: int = 0) -> Any:
        self._room -= _VALUE_SIZE + (len(value) if isinstance(value, str) else 0)
        if self._room < 0:
            raise NotJson(f"is too large: a script may hand over {MAX_SIZE >> 20} MiB in all. Keep only what is needed")
        if depth > MAX_DEPTH:
            raise NotJson(f"nests more than {MAX_DEPTH} deep. Flatten it")
        match value:
            case str() if _IS_REPR(value) and value not in self._given and not self._is_literal(value):
                fix = "Add `await`" if value.startswith("<coroutine") else "Use a plain value, such as `list(...)`"
                raise NotJson(f"holds `{value[:40]}`, which is not JSON. {fix}")
            case float() if not math.isfinite(value):
                raise NotJson(f"holds `{value}`, which is not JSON. Use a number or None")
            case int() if value.bit_length() > _MAX_BITS:
                raise NotJson("holds a number that is too large. Use a smaller one")
            case None | str() | int() | float():
                return value
            case list() | tuple():
                return [self.to_json(each, depth + 1) for each in value]
            case set() | frozenset():
                # A set's own order differs between processes, and the script may be run again in another.
                return sorted([self.to_json(each, depth + 1) for each in value], key=_rank)
            case dict():
                members = {self._key(key): self.to_json(each, depth + 1) for key, each in value.items()}
                if len(members) < len(value):
                    raise NotJson("has a key both as text and as a number. Use `str(key)` throughout")
                return members
        kind = getattr(value, "name", None) if type(value).__name__.startswith("Monty") else type(value).__name__
        if kind == CLASS and isinstance(path := getattr(value, "attributes", {}).get("path"), list):
            return Pending(tuple(self.to_json(path, depth + 1)))
        raise NotJson(f"holds a `{kind}`, which is not JSON. Make it text, a number, a list or a dict")

    def _key(self, key: Any) -> str:
        if not isinstance(key, str | int | float | None):
            raise NotJson("has a key that is not text. Use `str(key)`")
        plain = self.to_json(key)
        return plain if isinstance(plain, str) else encode(plain).decode()

    def _is_literal(self, text: str) -> bool:
        self._room -= len(self._code) // 64  # the search is work too
        return f'"{text}"' in self._code or f"'{text}'" in self._code


def _rank(value: Any) -> tuple[int, float, bytes]:
    return (0, value, b"") if isinstance(value, int | float) else (1, 0, encode(value))
