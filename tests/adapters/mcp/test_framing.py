"""The two parsers, against plain whole-input models of their formats."""

import itertools
import json
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cutonce_adapters.mcp.framing import Events, Lines, Unreadable, parse
from cutonce_adapters.wire import too_large

BOM = b"\xef\xbb\xbf"
_WORDS = [b"\n", b"\n\n", b"\r", b"\r\n", b"data", b"data:", b"data: ", b"event:", b"id: ", b"retry:", b":", b" "]
_WORDS += [BOM, b"\xff", b"\0", b"\x0b", b"7", b"{}", "é\u2028".encode(), b"x" * 300]
streams = st.lists(st.sampled_from(_WORDS), max_size=40).map(b"".join)
cuts = st.randoms(use_true_random=False).map(lambda random: random.getrandbits(64))
limits = st.sampled_from([4, 400, 700, 1 << 20])


def chunkings(data, bits):
    """Whole, byte by byte, and cut wherever the repeating bits say."""
    places = [0, *(i for i in range(len(data)) if bits >> i % 64 & 1), len(data)]
    return [data], [data[i : i + 1] for i in range(len(data))], [data[a:b] for a, b in itertools.pairwise(places)]


def fed(parser, chunks):
    return [each for chunk in chunks for each in parser.feed(chunk)]


def bounded(data, limit):
    return data if len(data) <= limit else Unreadable(too_large(limit), data[:256], data[-256:])


def model_lines(data, limit):
    lines = [bounded(line, limit) for line in data.split(b"\n")[:-1]]
    lines = [line.removeprefix(BOM) if isinstance(line, bytes) else line for line in lines]
    return [line for line in lines if isinstance(line, Unreadable) or line.strip()]


def model_events(data, limit):
    """The HTML standard's algorithm, except that an event with empty data is not delivered."""
    events, parts, kind, pending_id, last_id = [], [], b"", "", ""
    for line in re.split(rb"\r\n|\r|\n", data.removeprefix(BOM))[:-1]:
        field, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if not line:
            if joined := b"\n".join(parts):
                events.append((kind.decode(errors="replace") or "message", bounded(joined, limit)))
            parts, kind, last_id = [], b"", pending_id
        elif field == b"data":
            parts.append(value)
        elif field == b"event":
            kind = value
        elif field == b"id" and value.decode(errors="replace").isprintable():
            pending_id = value.decode(errors="replace")
    return events, last_id


@settings(max_examples=200)
@given(streams, cuts, limits)
def test_lines_are_the_same_in_any_chunking(data, bits, limit):
    for chunks in chunkings(data, bits):
        assert fed(Lines(limit), chunks) == model_lines(data, limit)


@settings(max_examples=300)
@given(streams, cuts, limits)
def test_events_are_the_same_in_any_chunking(data, bits, limit):
    data += b"\n\n"
    for chunks in chunkings(data, bits):
        parser = Events(limit)
        assert (fed(parser, chunks), parser.last_id) == model_events(data, limit)


@given(st.binary(max_size=200) | st.text('{}[]",:\\id 01-eNu', max_size=40).map(str.encode))
def test_any_bytes_parse_as_json_does_or_are_unreadable(data):
    value = parse(data)
    if isinstance(value, Unreadable):
        assert value.id is None or type(value.id) in (int, str)
    else:
        assert value == json.loads(data)


@pytest.mark.parametrize(
    ("parser", "start", "piece", "end"),
    [
        (Lines, b"", b"x" * 1000, b"\nnext\n"),
        (Events, b"data: ", b"x" * 1000, b"\n\ndata: next\n\n"),
        (Events, b"", b"data: " + b"x" * 1000 + b"\n", b"\ndata: next\n\n"),
        (Events, b": ", b"x" * 1000, b"\ndata: next\n\n"),
    ],
)
def test_an_endless_message_is_not_kept_and_the_next_is_read(parser, start, piece, end):
    """What is kept is bounded, and so is what each chunk can make the parser copy: hence linear time."""
    parser = parser(10_000)
    tracemalloc.start()
    try:
        assert fed(parser, itertools.chain([start], itertools.repeat(piece, 3000))) == []
        assert tracemalloc.get_traced_memory()[1] < 200_000
    finally:
        tracemalloc.stop()
    assert fed(parser, [end])[-1] in (b"next", ("message", b"next"))


def test_a_resumed_stream_asks_again_for_the_event_that_was_cut():
    first = Events(100)
    assert fed(first, [b"retry: 250\nid: 1\ndata: a\n\nid: 2\ndata: ha"]) == [("message", b"a")]
    second = Events(100, first)
    assert (second.last_id, second.retry) == ("1", 0.25)
    assert fed(second, [b"data: b\n\n"]) == [("message", b"b")]


@pytest.mark.parametrize(
    ("text", "id"),
    [
        (b'{"jsonrpc":"2.0","id":7,"result":{"id":8,"x":NaN}}', 7),
        (b'{"result":{"id":8,"x":NaN},"jsonrpc":"2.0","id":"a"}', "a"),
        (b'{"result": {"x": "\xff"}, "id": 7, "jsonrpc": "2.0"}\r', 7),
        (b'{"result":{"x":NaN,"id":8}}', None),
        (b'{"id":7,"result":' + b"[" * 256 + b"]" * 256 + b"}", 7),
        (b'{"id":7,"result":' + b"[" * 100_000 + b"]" * 100_000 + b"}", 7),
    ],
    ids=range(6),
)
def test_an_unreadable_message_still_names_its_call(text, id):
    assert parse(text).id == id
