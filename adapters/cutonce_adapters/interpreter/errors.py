"""How a script goes wrong, in words that tell a model how to mend it."""

import difflib
from collections.abc import Collection

from cutonce_adapters.interpreter.pending import CLASS

LONGEST_MESSAGE = 1000

OUT_OF_TIME = "The script computed for longer than `limits.scriptTime`. Look for an endless loop, or do less."
OUT_OF_MEMORY = "The script needs more memory than `limits.scriptMemory`. Keep less data at once."
OUT_OF_CALLS = "The script makes more calls than `limits.scriptCalls`. Split the work into several scripts."
PRINTS_TOO_MUCH = "The script prints too much. Print less, or end with a value."
CRASHED = "The interpreter crashed. Try again, or simplify the script."
NO_SYSTEM = "A script has no files, network or environment. Call a tool for that."
NOT_KNOWN = (
    "A write's result is known only after apply. It can be indexed, passed to a later write and returned. "
    "For any other use, take two scripts."
)

_LIMITS = {
    "TimeoutError: feed time limit": OUT_OF_TIME,
    "MemoryError: memory limit": OUT_OF_MEMORY,
    "MemoryError: the worker exceeded": OUT_OF_MEMORY,
}
_ADVICE = {
    "cannot suspend in this synchronous context": "Call tools in a loop or a comprehension, not in `map` or `key=`.",
    "awaitable is required": "Tools are plain functions: call them one by one, without `asyncio`.",
    "can't be awaited": "Remove `await`.",
    "yield expressions": "Build a list instead.",
    "'utcnow'": "Write `datetime.now(timezone.utc)`.",
    "RecursionError: ": "Use a loop instead.",
    "'dict' object has no attribute": 'Read a field as `value["name"]`.',
    "does not yet support": "Write it in plainer Python.",
    "does not support subclassing": "Write it in plainer Python.",
}
_JSON_WORDS = {"true": "True", "false": "False", "null": "None"}


class ToolFailed(Exception):
    """Raised by whoever answers a call. The script gets a RuntimeError with the same text, and may catch it."""


class ScriptError(Exception):
    """The script did not run to its end."""

    def __init__(self, message: str, line: int | None = None, *, misused: str | None = None) -> None:
        super().__init__(_cut(message, LONGEST_MESSAGE))
        self.message = str(self)
        self.line = line
        """Counted from 1. None where no one line is at fault, or the interpreter does not say which."""
        self.misused = misused
        """The function that was given positional arguments."""


def uncaught(text: str, line: int | None) -> ScriptError:
    """The error for an exception, given as `Type: message`, that ended a script."""
    for start, message in _LIMITS.items():
        if text.startswith(start):
            return ScriptError(message, line)
    if CLASS in text:
        return ScriptError(NOT_KNOWN, line)
    text = _cut(text, LONGEST_MESSAGE - 100)
    advice = next((advice for sign, advice in _ADVICE.items() if sign in text), None)
    return ScriptError(f"{text}. {advice}" if advice else text, line)


def unknown_name(name: str, functions: Collection[str], line: int) -> ScriptError:
    name = _cut(name, 100)
    by_lower = {each.lower(): each for each in functions}
    if name in _JSON_WORDS:
        advice = f"Write `{_JSON_WORDS[name]}`."
    elif close := difflib.get_close_matches(name.lower(), by_lower, n=1):
        meant = by_lower[close[0]]
        advice = f"Did you mean `{meant}`?" if meant.isidentifier() else f'Did you mean `call("{meant}", ...)`?'
    else:
        advice = "Assign or import it first, or use a tool's exact name."
    return ScriptError(f"`{name}` is not defined. {advice}", line)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
