"""Checks what an approver sends: the fields of a form or of JSON, and the filter in a list's address."""

import re
from typing import Any
from urllib.parse import urlencode

from aiohttp import web

from cutonce.errors import did_you_mean
from cutonce.ledger.records import OPEN
from cutonce.ledger.search import STATES, Filter
from cutonce.policy.fields import moment, positive_duration
from cutonce.server.auth import HttpError

LONGEST_WORDS = 2000
"""The longest reason or note, in characters."""
_MOST_TIMES = 10**9
_NAMES = ("q", "caller", "tool", "state", "since", "until", "decided")
_LONGEST_SEARCH = 200
_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")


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


def chosen(request: web.Request) -> dict[str, str]:
    return {name: value for name in _NAMES if (value := request.query.get(name, "")).strip()}


def query_string(request: web.Request, **more: object) -> str:
    """For links and forms that keep the filter."""
    fields = urlencode(chosen(request) | more)
    return f"?{fields}" if fields else ""


def read_filter(request: web.Request, now: float) -> Filter:
    given = chosen(request)
    if len(text := given.get("q", "")) > _LONGEST_SEARCH:
        raise HttpError(400, f"Search for at most {_LONGEST_SEARCH} characters.")
    if (state := given.get("state", "")) and state not in STATES:
        hint = did_you_mean(state[:50], STATES) or f" Use one of {', '.join(STATES)}."
        raise HttpError(400, f"There is no such `state`.{hint}")

    def time(name: str) -> float | None:
        try:
            return moment(given[name].strip(), now) if name in given else None
        except ValueError as error:
            raise HttpError(400, f"`{name}` is not a time. {error}") from None

    caller, tool, decided = given.get("caller", ""), given.get("tool", ""), given.get("decided") == "true"
    if (until := time("until")) is not None and _DAY.fullmatch(given["until"].strip()):
        until += 86400  # The day itself counts.
    return Filter(text, caller, tool, state, time("since"), until, decided)
