"""Cuts byte streams into messages, in time linear in their size and within a bound on memory."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cutonce_adapters.wire import decode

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


def too_large(limit: int) -> str:
    return f"the message is over the limit of {limit:,} bytes (limits.messageBytes)"


def parse(frame: bytes | Unreadable) -> Any:
    """The frame's JSON value, or an `Unreadable`."""
    if isinstance(frame, Unreadable):
        return frame
    try:
        return decode(frame)
    except ValueError as error:
        return Unreadable(str(error), frame[:_EDGE], frame[-_EDGE:])


class _Frame:
    """Collects one message. Past the limit, only its ends are kept."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._parts: list[bytes] = []
        self.size = 0

    def add(self, part: bytes) -> None:
        self._parts.append(part)
        self.size += len(part)
        if self.size > self._limit:
            kept = b"".join(self._parts)
            self._parts = [kept[:_EDGE], kept[_EDGE:][-_EDGE:]]

    def take(self) -> bytes | Unreadable:
        data, size = b"".join(self._parts), self.size
        self._parts, self.size = [], 0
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
            self._frame.add(end)
            line = self._frame.take()
            if isinstance(line, Unreadable):
                yield line
            elif line and not line.isspace():
                yield line.removeprefix(b"\xef\xbb\xbf")
        if rest:
            self._frame.add(rest)


class Events:
    """Server-sent events, as `(type, data)`. Events with no data only move `last_id` and `retry`."""

    def __init__(self, limit: int) -> None:
        self.last_id: str | None = None
        self.retry = 1.0
        self._data = _Frame(limit)
        self._type = "message"
        self._line = b""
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
        line = (self._line + text).removeprefix(b"\xef\xbb\xbf")
        if line.startswith(b"data:") and len(line) > 5:
            if self._data.size:
                self._data.add(b"\n")
            self._data.add(line[5:].removeprefix(b" "))
            self._line, self._in_data = b"data:", True
        else:
            self._line = line[:4096]

    def _end_line(self) -> tuple[str, bytes | Unreadable] | None:
        line, self._line, self._in_data = self._line, b"", False
        if not line:
            kind, self._type = self._type, "message"
            data = self._data.take()
            return (kind, data) if data else None
        field, _, value = line.decode(errors="replace").partition(":")
        value = value.removeprefix(" ")
        if field == "event":
            self._type = value or "message"
        elif field == "id" and value.isprintable():
            self.last_id = value
        elif field == "retry" and value.isdecimal():
            self.retry = min(int(value), 30_000) / 1000
        return None
