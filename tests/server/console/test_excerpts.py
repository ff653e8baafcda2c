"""How values are shortened in a list."""

from hypothesis import given
from hypothesis import strategies as st

from cutonce.server.console.excerpts import Siblings


def shown(texts):
    siblings = Siblings(texts)
    return ["".join(piece.text for piece in siblings.shorten(text)) for text in texts]


@given(st.sets(st.tuples(*[st.sampled_from(["", "a", "b", "ab"])] * 3), min_size=1, max_size=12))
def test_long_texts_that_differ_anywhere_in_the_middle_are_shown_differently(words):
    filler = " the same words" * 20
    texts = [filler.join(["", *each, ""]) for each in words]
    assert len(set(shown(texts))) == len(texts)
    assert max(map(len, shown(texts))) < 300


def test_a_short_text_is_whole_and_a_huge_one_is_short():
    assert shown(["/srv/a.txt", "/srv/b.txt"]) == ["/srv/a.txt", "/srv/b.txt"]
    assert all(len(each) < 200 for each in shown([f"{'x' * 10**6} {n} {'y' * 10**6}" for n in range(3)]))
