"""Checks the text that an approver sends in a form or as JSON."""

from typing import Any

from cutonce.server.auth import HttpError

LONGEST_WORDS = 2000
"""The longest reason or note, in characters."""


def words(name: str, text: Any) -> str | None:
    if text is None:
        return None
    if not isinstance(text, str) or len(text := text.replace("\r\n", "\n").strip()) > LONGEST_WORDS:
        raise HttpError(400, f"`{name}` must be text of at most {LONGEST_WORDS:,} characters.")
    return text
