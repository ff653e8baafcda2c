"""The keywords that constrain one value, from any dialect and any author, as JSON Schema 2020-12 takes them.

A keyword that is malformed or not known here is left out. That only lets more through, and the service checks too.
"""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import jsonschema_rs

from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode, to_text

LONGEST_DESCRIPTION = 1000

_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_LIMITS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_COUNTS = ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties")
_BOUNDS = frozenset([*_LIMITS, *_COUNTS, "uniqueItems"])


@functools.lru_cache(maxsize=1024)
def compiles(pattern: str, dialect: str | None = None) -> bool:
    """`dialect` is the `$schema` that the pattern stands under."""
    try:
        jsonschema_rs.validator_for({"pattern": pattern} | ({"$schema": dialect} if dialect else {}), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return False
    return True


_SOUND: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(["description", "format"], lambda value: isinstance(value, str)),
    "enum": lambda value: isinstance(value, list) and bool(value),
    "default": lambda value: value is not None,
    "pattern": lambda value: isinstance(value, str) and len(value) < 1000 and compiles(value),
    "uniqueItems": lambda value: value is True,
    **dict.fromkeys(_LIMITS, lambda value: type(value) in (int, float) and abs(value) < 2**63),
    **dict.fromkeys(_COUNTS, lambda value: type(value) is int and 0 <= value < 2**63),
}


def is_int_or_string(written: Mapping[str, Any]) -> bool:
    """Kubernetes declares these as strings, yet `8080` is a port's number and `"8080"` a port's name."""
    return written.get("format") == "int-or-string" or written.get("x-kubernetes-int-or-string") is True


def _as_meant(value: Any) -> Any:
    """A bound that is written as `"500"` or `500.0` still holds."""
    with contextlib.suppress(ValueError):
        value = decode(value.strip().removeprefix("+")) if isinstance(value, str) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def constraints(written: Mapping[str, Any], warn: Callable[[str], None]) -> Json:
    written = {key: _as_meant(each) if key in _BOUNDS else each for key, each in written.items()}
    declared = written.get("type") or ("object" if "properties" in written else "array" if "items" in written else [])
    types = [each for each in _TYPES if each in (declared if isinstance(declared, list) else [declared])]
    kept = {key: written[key] for key, sound in _SOUND.items() if key in written and sound(written[key])}
    for key in (written.keys() - kept.keys()) & {*_BOUNDS, "pattern", "enum"}:
        if written[key] and not isinstance(written[key], int | float):  # Such a number is a flag, or means no limit.
            warn(f"Its description's `{key}: {to_text(written[key]):.60}` cannot be read, so it is not enforced.")
    if declared == "file" or written.get("contentMediaType") == "application/octet-stream":
        types, kept["format"] = ["string"], "binary"
    if is_int_or_string(written) and types in ([], ["string"]):
        types = ["string", "integer"]
    if "const" in written:
        kept["enum"] = [written["const"]]
    if "description" in kept:
        kept["description"] = kept["description"][:LONGEST_DESCRIPTION]
    if isinstance(written.get("example"), str):
        kept["examples"] = [written["example"][:LONGEST_DESCRIPTION]]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if written.get(exclusive) is True and bound in kept:
            kept[exclusive] = kept.pop(bound)
    # Two common slips, which no value could satisfy: numbers left unquoted, and the items' choices put on the list.
    if "enum" in kept and types == ["string"]:
        kept["enum"] = [each if each is None else to_text(each) for each in kept["enum"]]
    if "enum" in kept and types == ["array"] and not isinstance(kept["enum"][0], list):
        del kept["enum"]
    if written.get("nullable") is True or written.get("x-nullable") is True:
        types += ["null"] if types and "null" not in types else []
        kept |= {"enum": [*kept["enum"], None]} if None not in kept.get("enum", [None]) else {}
    return {"type": types if types[1:] else types[0], **kept} if types else kept
