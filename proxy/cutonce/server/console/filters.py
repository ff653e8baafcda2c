"""Reads a list's filter from its address, the same for a page and for the API."""

import re
from urllib.parse import urlencode

from aiohttp import web

from cutonce.errors import did_you_mean
from cutonce.ledger.search import STATES, Filter
from cutonce.policy.fields import moment
from cutonce.server.auth import HttpError

_NAMES = ("q", "caller", "tool", "state", "since", "until", "decided")
_LONGEST_SEARCH = 200
_DAY = re.compile(r"\d{4}-?\d\d-?\d\d")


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
