"""Errors that are the user's to fix. They are printed as they are, with no traceback."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """The message names the cause and the fix."""

    exit_code = 2


class NotPossible(UserError):
    """The request was well formed, and the present state of things does not allow it."""

    exit_code = 1


def did_you_mean(word: object, choices: Iterable[str]) -> str:
    """A sentence to append to an error, or nothing if no choice is close."""
    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(word)[:100].lower(), by_lower, n=1)
    return f" Did you mean `{by_lower[close[0]]}`?" if close else ""


def without_hint(message: str) -> str:
    """The same error can have another hint, as that depends on what else there is."""
    return message.partition(" Did you mean `")[0]
