"""Compares what a test expects with what happened."""

from collections.abc import Iterator
from typing import Any

from cutonce.errors import did_you_mean
from cutonce.policy.templates import Location
from cutonce_adapters.wire import encode

_LONGEST = 600


def differences(
    expected: Any, actual: Any, at: Location = (), *, exact: bool = False
) -> Iterator[tuple[Location, str]]:
    """Unless `exact`, a mapping may have more keys than expected, and null matches one that it lacks."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, each in expected.items():
            if key in actual:
                yield from differences(each, actual[key], (*at, key), exact=exact)
            elif each is not None or exact:
                yield (*at, key), f"expected {shown(each)}, and there is no such key.{did_you_mean(key, actual)}"
        if exact:
            yield from (
                ((*at, key), f"not expected, got {shown(actual[key])}") for key in actual if key not in expected
            )
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield at, f"expected a list of {len(expected)}, got {len(actual)}: {shown(actual)}"
        else:
            for i, pair in enumerate(zip(expected, actual, strict=True)):
                yield from differences(*pair, (*at, i), exact=exact)
    elif isinstance(actual, str) and isinstance(expected, dict) and list(expected) == ["contains"]:
        if str(expected["contains"]) not in actual:
            yield at, f"expected text that contains {shown(expected['contains'])}, got {shown(actual)}"
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield at, f"expected {shown(expected)}, got {shown(actual)}"


def matches(expected: Any, actual: Any) -> bool:
    return next(differences(expected, actual), None) is None


def shown(value: Any) -> str:
    text = encode(value).decode()
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}… ({len(text):,} characters)"


def dotted(at: Location) -> str:
    """A location as people write it: `plan[0].args`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in at).removeprefix(".")
