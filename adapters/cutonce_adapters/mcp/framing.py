"""Cuts byte streams into messages, in time linear in their size and within a bound on memory."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from cutonce_adapters.wire import decode, decode_leniently, deeper_than, too_large

_DEEPEST = 256
"""Far enough below the recursion limit that whatever is parsed can also be walked and encoded again."""
_BOM = b"\xef\xbb\xbf"
_LONGEST_FIELD = 4096
_EDGE = 256
_ID = rb'"id"\s*:\s*(-?\d+|"[^"\\]*")'
_PLAIN_MEMBER = rb'"\w+"\s*:\s*"[^"\\]*"'
_ID_FIRST = re.compile(rb"\s*\{\s*(?:%s\s*,\s*)*%s\s*," % (_PLAIN_MEMBER, _ID))
_ID_LAST = re.compile(rb"%s(?:\s*,\s*%s)*\s*\}\s*$" % (_ID, _PLAIN_MEMBER))


@dataclass(frozen=True)
class Unreadable:
    """A message that is too large or is not JSON. Its two ends usually still tell which call to fail."""

    reason: str
    head: bytes
    tail: bytes

    @property
    def id(self) -> int | str | None:
        found = _ID_FIRST.match(self.head) or _ID_LAST.search(self.tail)
        try:
            return decode(found[1]) if found else None
        except ValueError:
            return None

    def answers(self, request_id: int) -> bool:
        """Whether it may be the answer to a request, rather than a stray line or a message of the server's own."""
        is_response = self.head.lstrip().startswith(b"{") and b'"method"' not in self.head[:64]
        return is_response and self.id in (request_id, None)


def parse(frame: bytes | Unreadable, read: Callable[[bytes], Any] = decode) -> Any:
    """The frame's JSON value, or an `Unreadable`."""
    if isinstance(frame, Unreadable):
        return frame
    try:
        value = read(frame)
        if len(frame) > 2 * _DEEPEST and deeper_than(_DEEPEST, value):
            raise ValueError(f"JSON is nested more than {_DEEPEST} deep")
        return value
    except ValueError as error:
        return Unreadable(str(error), frame[:_EDGE], frame[-_EDGE:])


def parse_from_backend(frame: bytes | Unreadable) -> Any:
    """A client can send its request again, but the answer to a write comes only once."""
    return parse(frame, decode_leniently)


class _Frame:
    """Collects one message. Past the limit, only its ends are kept."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self._size = 0

    def add(self, part: bytes) -> None:
        self._kept += part
        self._size += len(part)
        if self._size > self._limit:
            del self._kept[_EDGE:-_EDGE]

    def take(self, last: bytes = b"") -> bytes | Unreadable:
        size, data = self._size + len(last), last
        if self._size:
            data = b"".join((self._kept, last))
            self._kept, self._size = bytearray(), 0
        if size > self._limit:
            return Unreadable(too_large(self._limit), data[:_EDGE], data[-_EDGE:])
        return data


class Lines:
    """Newline-delimited messages, as on stdio. Blank lines are skipped."""

    def __init__(self, limit: int) -> None:
        self._frame = _Frame(limit)

    def feed(self, chunk: bytes) -> Iterator[bytes | Unreadable]:
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = self._frame.take(end)
            if isinstance(line, Unreadable) or ((line := line.removeprefix(_BOM)) and not line.isspace()):
                yield line
        if rest:
            self._frame.add(rest)


class Events:
    """Server-sent events, as `(type, data)`. Events with no data only move `last_id` and `retry`."""

    def __init__(self, limit: int, earlier: "Events | None" = None) -> None:
        """`earlier` read the stream that this one resumes. The half event that it may have ended on is dropped."""
        self.last_id: str = earlier.last_id if earlier else ""
        self.retry: float = earlier.retry if earlier else 1.0
        self._data = _Frame(limit)
        self._id = self.last_id
        self._type = "message"
        self._line = b""
        self._bom = _BOM
        self._has_data = False
        self._in_data = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> Iterator[tuple[str, bytes | Unreadable]]:
        if not chunk:
            return
        skip, self._after_cr = self._after_cr, chunk.endswith(b"\r")
        for piece in (chunk.removeprefix(b"\n") if skip else chunk).splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._extend(text)
            if len(text) < len(piece) and (event := self._end_line()):
                yield event

    def _extend(self, text: bytes) -> None:
        """Streams a data line into the frame, so that no line is ever held twice."""
        if self._in_data:
            self._data.add(text)
            return
        line = self._line + text
        if self._bom and len(line) >= len(_BOM):
            line, self._bom = line.removeprefix(_BOM), b""
        if line.startswith(b"data:") and len(line) > 5:
            self._begin_data(line[5:].removeprefix(b" "))
            self._in_data = True
        else:
            self._line = line[:_LONGEST_FIELD]

    def _begin_data(self, text: bytes) -> None:
        if self._has_data:
            self._data.add(b"\n")
        self._data.add(text)
        self._has_data = True

    def _end_line(self) -> tuple[str, bytes | Unreadable] | None:
        line, was_data = self._line, self._in_data
        self._line, self._bom, self._in_data = b"", b"", False
        if was_data:
            return None
        if not line:
            # Only now, or resuming after half an event would skip that event.
            self.last_id = self._id
            kind, self._type, self._has_data = self._type, "message", False
            data = self._data.take()
            return (kind, data) if data else None
        field, _, value = line.decode(errors="replace").partition(":")
        value = value.removeprefix(" ")
        if field == "data":
            self._begin_data(b"")
        elif field == "event":
            self._type = value or "message"
        elif field == "id" and value.isprintable():
            self._id = value
        elif field == "retry" and value.isascii() and value.isdecimal():
            self.retry = min(float(value), 30_000) / 1000
        return None
