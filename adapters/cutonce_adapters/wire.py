"""JSON as it crosses a wire. Integers of any size survive the trip."""

from typing import Any

import msgspec

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def decode(data: bytes | str) -> Any:
    """Parses JSON, or raises ValueError."""
    try:
        return _decode(data)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None


def to_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def deeper_than(limit: int, value: Any) -> bool:
    """Whether lists and objects nest more than `limit` deep."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(limit):
        if not level:
            return False
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, (dict, list))
        ]
    return bool(level)


def member(parent: Any, key: str) -> dict[str, Any]:
    """The object under `key`, or an empty one where the other side sent anything else."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}
