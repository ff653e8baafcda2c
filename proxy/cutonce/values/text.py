"""Values as text for people. What agents and backends wrote is made safe to look at."""

import datetime
import re
from collections.abc import Sequence

# Python counts these as printable, and they draw nothing: fillers, variation selectors, and a few blank symbols.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    r"\U00016fe4\U0001d159\U000e0100-\U000e01ef]"
)
_PICTURE = (
    r"[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u21aa\u231a-\u23ff\u24c2\u25aa-\u27bf\u2934\u2935\u2b05-\u2b55"
    r"\u3030\u303d\u3297\u3299\U0001f000-\U0001faff][\ufe0e\ufe0f]?"
)
_EMOJI = rf"{_PICTURE}(?:\u200d{_PICTURE})*|[0-9#*]\ufe0f\u20e3"
# An emoji needs its selector and joiners, and the ideographic space is too wide to pass for a plain one.
_PIECE = re.compile(rf"{_EMOJI}|([^ -~\u3000])")
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def visible(text: str) -> str:
    """The text with control, invisible and direction-changing characters, and unusual spaces, written as escapes."""
    if _is_plain(text):
        return text
    return _PIECE.sub(lambda piece: ascii(piece[1])[1:-1] if piece[1] and not _is_plain(piece[1]) else piece[0], text)


def visible_line(line: str) -> str:
    """A line of a longer text, in which a tab is layout."""
    return "\t".join(map(visible, line.split("\t")))


def shortened(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def first_few(items: Sequence[str], most: int) -> list[str]:
    return [*items[:most], f"and {len(items) - most:,} more"] if len(items) > most else list(items)


def words_in(name: str) -> list[str]:
    """The words of a name in any casing, in lower case."""
    return [word.lower() for word in _WORD.findall(name[:200])]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def timestamp(seconds: float | None) -> str | None:
    moment = seconds and datetime.datetime.fromtimestamp(seconds, datetime.UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z") if moment else None


def span(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= length:
            return f"{round(seconds / length)} {unit}"
    return f"{max(round(seconds), 0)} s"


def _is_plain(text: str) -> bool:
    return text.isprintable() and (text.isascii() or not _BLANK.search(text))
