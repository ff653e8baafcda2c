"""Keeps secrets out of what is shown and logged."""

from collections.abc import Iterable, Iterator
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

MASKED = "[redacted]"
_SHORTEST = 4
"""A shorter secret is masked under its own name only. Elsewhere it would match innocent text."""


class Mask:
    """Learns a call's redacted arguments, and finds their values again wherever they have been copied."""

    __slots__ = ("_secrets",)

    def __init__(self, secrets: frozenset[str]) -> None:
        self._secrets = secrets

    def learn(self, args: Json, redact: Iterable[str]) -> None:
        """From now on, the values under the dotted names in `redact` are masked wherever they appear."""
        for name in redact:
            secrets: list[Any] = []
            _hide(args, _path(name, args), secrets)
            self._secrets = self._secrets.union(_forms(secrets))

    def arguments(self, args: Json, redact: Iterable[str]) -> Json:
        """`args` with each dotted name in `redact` masked, and every other secret too."""
        masked: Json = self(redacted(args, redact))
        return masked

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def would_change(self, text: str) -> bool:
        return any(map(text.__contains__, self._secrets))

    def __call__(self, value: Any) -> Any:
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {key: self(each) for key, each in value.items()}
        if isinstance(value, list):
            return [self(each) for each in value]
        if not isinstance(value, str):
            return MASKED if type(value) in (int, float) and str(value) in self._secrets else value
        for secret in sorted((secret for secret in self._secrets if secret in value), key=len, reverse=True):
            value = value.replace(secret, MASKED)
        return value


def redacted(args: Json, redact: Iterable[str]) -> Json:
    """`args` with each dotted name in `redact` masked. A name reaches into every item of a list."""
    for name in redact:
        args = _hide(args, _path(name, args), [])
    return args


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
    if isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _forms(each)
    elif type(value) in (str, int, float):
        # A diff shows a text line by line, and an error may quote it as JSON.
        forms = {text := str(value), *text.splitlines(), to_text([text])[2:-2]}
        yield from (form for form in forms if len(form) >= _SHORTEST)
