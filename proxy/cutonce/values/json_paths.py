"""Places in a JSON value."""

from collections.abc import Iterator
from typing import Any

Path = tuple[str | int, ...]


def leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(each, dict | list):
                yield from leaves(each, (*path, key))
            else:
                yield (*path, key), each
    else:
        yield path, value


def dig(value: Any, path: Path) -> Any:
    """What is at `path`, or None."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, int) and -len(value) <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def field_of(path: Path) -> Path:
    return tuple(key for key in path if isinstance(key, str))


def last_name(path: Path, otherwise: str) -> str:
    return next((key for key in reversed(path) if isinstance(key, str)), otherwise)
