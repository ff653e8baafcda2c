"""Keeps secrets out of what is shown and logged."""

import contextlib
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from cutonce.values.json_paths import leaves
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode_leniently, listed, member, to_text

MASKED = "[redacted]"
_SHORTEST = 4
"""A shorter secret is masked under its own name only. Elsewhere it would match innocent text."""
_FEW = 200
"""Up to this many secrets, searching a text for each is quicker than looking up each place in it."""
_HEAD = 200
"""A longer secret is looked up by its start."""


class Mask:
    """Learns a call's redacted arguments, and finds their values again wherever they have been copied."""

    __slots__ = ("_known", "_lengths", "_long", "_secrets")

    def __init__(self, secrets: frozenset[str]) -> None:
        self._known = secrets
        self._secrets = set(secrets)
        self._lengths: dict[str, set[int]] = {}
        """The lengths of the learnt secrets, by their first characters."""
        self._long: dict[str, set[str]] = {}

    def learn(self, args: Json, redact: Iterable[str]) -> None:
        """From now on, the values under the dotted names in `redact` are masked wherever they appear."""
        for name in redact:
            secrets: list[Any] = []
            _hide(args, _path(name, args), secrets)
            for form in _forms(secrets):
                self._secrets.add(form)
                self._lengths.setdefault(form[:_SHORTEST], set()).add(min(len(form), _HEAD))
                if len(form) > _HEAD:
                    self._long.setdefault(form[:_HEAD], set()).add(form)

    def arguments(self, args: Json, redact: Iterable[str]) -> Json:
        """`args` with each dotted name in `redact` masked, and every other secret too."""
        masked: Json = self(redacted(args, redact))
        return masked

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def would_change(self, text: str) -> bool:
        return any(map(text.__contains__, self._secrets) if len(self._secrets) <= _FEW else self._places(text))

    def found_in(self, value: Any) -> list[str]:
        text = to_text([value])
        return sorted(secret for secret in self._secrets if to_text([secret])[2:-2] in text)

    def __call__(self, value: Any) -> Any:
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {key: self(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self(each) for each in value]
        if not isinstance(value, str):
            return MASKED if type(value) in (int, float) and str(value) in self._secrets else value
        if len(self._secrets) > _FEW:
            return _cut(value, self._places(value))
        for secret in sorted((secret for secret in self._secrets if secret in value), key=len, reverse=True):
            value = value.replace(secret, MASKED)
        return value

    def _places(self, text: str) -> Iterator[tuple[int, int]]:
        """Where secrets are in the text. A redacted file makes one of each of its lines, so there can be many."""
        for secret in self._known:
            yield from (found.span() for found in re.finditer(re.escape(secret), text))
        for at in range(len(text)):
            for length in self._lengths.get(text[at : at + _SHORTEST], ()):
                if (head := text[at : at + length]) in self._secrets:
                    yield at, at + len(head)
                for secret in self._long.get(head, ()):
                    if text.startswith(secret, at):
                        yield at, at + len(secret)


def _cut(text: str, places: Iterable[tuple[int, int]]) -> str:
    """Secrets that overlap are masked as one."""
    parts, at = [], 0
    for start, end in sorted(places):
        if start >= at:
            parts += [text[at:start], MASKED]
        at = max(at, end)
    return "".join([*parts, text[at:]])


def redacted(args: Json, redact: Iterable[str]) -> Json:
    """`args` with each dotted name in `redact` masked. A name reaches into every item of a list."""
    for name in redact:
        args = _hide(args, _path(name, args), [])
    return args


def redacted_result(result: Json, paths: Iterable[str]) -> tuple[Json, list[Any]]:
    """A tool's result with each dotted path masked in its data, and the values that were there.

    No path can be followed in prose, so all of it is masked, unless it is an error or the result also has data.
    """
    hidden: list[Any] = []

    def of_data(data: Any) -> Any:
        for name in paths:
            data = _hide(data, _path(name, data if isinstance(data, dict) else {}), hidden)
            data = _hide(data, name.split(".")[1:], hidden) if name.startswith("data.") else data
        return data

    def parsed(block: Any) -> Any:
        with contextlib.suppress(ValueError, TypeError, KeyError):
            return data if isinstance(data := decode_leniently(block["text"]), dict | list) else None

    blocks = listed(result, "content")
    found = [(block, parsed(block)) for block in blocks]
    shown = {**result, "content": [b if data is None else b | {"text": to_text(of_data(data))} for b, data in found]}
    if (structured := result.get("structuredContent")) is not None:
        shown["structuredContent"] = of_data(structured)
    if not hidden and not result.get("isError") and all(data is None for _, data in found):
        prose = [block["text"] for block in blocks if isinstance(block, dict) and "text" in block]
        # Some servers repeat their prose as the one field of their structured content.
        if structured is None or any(each in prose for each in member(result, "structuredContent").values()):
            return {"content": [{"type": "text", "text": MASKED}]}, prose
    return shown, hidden


def literals_named(names: Collection[str], code: str) -> list[str]:
    """The texts and numbers that Python code writes as `name=...` or `"name": ...`."""
    if not names:
        return []
    literal = r"""[rbf]?(?:"{3}(.*?)"{3}|'{3}(.*?)'{3}|"((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)')|(\d[\d.]*)"""
    named = rf"""\b(?:{"|".join(map(re.escape, names))})["']?\s*+[=:]\s*+(?:{literal})"""
    return ["".join(found) for found in re.findall(named, code, re.DOTALL)]


def _path(name: str, args: Json) -> list[str]:
    return [name] if name in args else name.split(".")


def _hide(value: Any, path: list[str], hidden: list[Any]) -> Any:
    """Adds what it hides to `hidden`."""
    # Text in the way may be an object sent as JSON, with the secret inside.
    if not path or (isinstance(value, str) and value != MASKED and value.lstrip().startswith(("{", "["))):
        hidden.append(value)
        return MASKED
    if isinstance(value, list):
        return [_hide(each, path, hidden) for each in value]
    if isinstance(value, dict) and path[0] in value:
        return {**value, path[0]: _hide(value[path[0]], path[1:], hidden)}
    return value


def _forms(value: Any) -> Iterator[str]:
    """The texts by which a secret could show up elsewhere."""
    for text in (str(each) for _, each in leaves(value) if type(each) in (str, int, float)):
        # A diff shows a text line by line, and an error may quote it as JSON.
        forms = [text, *text.splitlines(), to_text([text])[2:-2]]
        yield from (form for form in forms if len(form) >= _SHORTEST)
