"""Checks what an approver sends in a form or as JSON."""

from typing import Any

from cutonce.ledger.records import OPEN
from cutonce.policy.fields import positive_duration
from cutonce.server.auth import HttpError

LONGEST_WORDS = 2000
"""The longest reason or note, in characters."""
_MOST_TIMES = 10**9


def words(name: str, text: Any) -> str | None:
    if text is None:
        return None
    if not isinstance(text, str) or len(text := text.replace("\r\n", "\n").strip()) > LONGEST_WORDS:
        raise HttpError(400, f"`{name}` must be text of at most {LONGEST_WORDS:,} characters.")
    return text


def open_state(state: Any) -> str | None:
    if state not in (None, *OPEN):
        raise HttpError(400, "`state` must be `pending` or `approved`: the one in which you saw the plan.")
    return str(state) if state else None


def grant_terms(length: Any, times: Any) -> tuple[float | None, int | None]:
    """The seconds that a grant lasts, and how many calls it covers."""
    try:
        seconds = None if length is None else positive_duration(length)
    except ValueError:
        raise HttpError(400, "`for` must be a duration longer than zero, like `15m` or `1h`.") from None
    if times is not None and not (seconds and type(times) is int and 1 <= times <= _MOST_TIMES):
        raise HttpError(400, "`times` must be a whole number of at least 1, and needs `for`, such as `1h`.")
    return seconds, times
