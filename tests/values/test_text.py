"""What a person is shown of characters that draw nothing."""

import pytest

from cutonce.values.text import visible

UNSEEN = "\0\x1b\x7f\xa0\xad\u034f\u115f\u1160\u17b4\u180b\u200a\u200b\u200d\u2028\u202e\u2800\u3164\ufe00\ufe0f\uffa0"
HEART, CODER = "\u2764\ufe0f", "\U0001f469\U0001f3fd\u200d\U0001f4bb"


@pytest.mark.parametrize("char", [*UNSEEN, "\ud800", "\U000e0041", "\U000e0100"], ids=ascii)
def test_an_unseen_character_is_written_out(char):
    assert visible(f"é{char}b") == f"é{ascii(char)[1:-1]}b"


@pytest.mark.parametrize(
    "text", ["e\u0301 한글 हिन्दी 日本\u3000語", HEART, CODER, "1\ufe0f\u20e3", "\U0001f3f3\ufe0f\u200d\U0001f308"]
)
def test_writing_and_emoji_stay_readable(text):
    assert (visible(text), visible(f"{text}\n")) == (text, rf"{text}\n")


def test_nothing_hides_behind_an_emoji():
    assert visible(f"{HEART}\ufe0f\U000e0100{CODER}\u200dx") == rf"{HEART}\ufe0f\U000e0100{CODER}\u200dx"
