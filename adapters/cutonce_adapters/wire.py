"""JSON as it crosses a wire. Integers of any size survive the trip."""

import gc
import json
import re
from typing import Any

import msgspec

encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
_LARGE = 100_000
_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN = frozenset([*TYPE_NAMES, type(None)])


def decode(data: bytes | str) -> Any:
    """Parses JSON, or raises ValueError."""
    # The collector would go through a large value many times while it is built, and find nothing.
    if pauses := len(data) > _LARGE and gc.isenabled():
        gc.disable()
    try:
        return _decode(data)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("JSON is nested too deeply") from None
    finally:
        if pauses:
            gc.enable()


def decode_leniently(data: bytes | str) -> Any:
    """For what a backend says, where a bad character must cost nothing else. Raises ValueError as `decode` does.

    Invalid UTF-8 and half a surrogate pair become U+FFFD, and a control character need not be escaped.
    """
    try:
        return decode(data)
    except ValueError as error:
        try:
            value = json.loads(data if isinstance(data, str) else data.decode(errors="replace"), strict=False)
            return decode(whole_characters(json.dumps(value, ensure_ascii=False)))
        except (ValueError, RecursionError):
            raise error from None


def whole_characters(text: str) -> str:
    return _SURROGATE.sub("\ufffd", text)


def to_text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    return value if isinstance(value, str) else encode(value).decode()


def deeper_than(limit: int, value: Any) -> bool:
    """Whether lists and objects nest more than `limit` deep."""
    level = [value]
    for _ in range(limit):
        if not (level := _children(level)):
            return False
    return any(isinstance(each, (dict, list)) for each in level)


def _children(values: list[Any]) -> list[Any]:
    if len(values) > 100 and _PLAIN.issuperset(map(type, values)):
        return gc.get_referents(*values)  # Several times as fast. Plain JSON refers to nothing but its members.
    return [
        child
        for parent in values
        if isinstance(parent, (dict, list))
        for child in (parent.values() if isinstance(parent, dict) else parent)
    ]


def member(parent: Any, key: str) -> dict[str, Any]:
    """The object under `key`, or an empty one where the other side sent anything else."""
    value = parent.get(key) if isinstance(parent, dict) else None
    return value if isinstance(value, dict) else {}


def listed(parent: Any, key: str) -> list[Any]:
    """The same for a list."""
    return value if isinstance(parent, dict) and isinstance(value := parent.get(key), list) else []


def without(source: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in source.items() if key not in keys}


def too_large(limit: int) -> str:
    return f"the message is over the limit of {limit:,} bytes (limits.messageBytes)"
