"""Masking with very many secrets, as when a whole file is redacted."""

from cutonce.values.masking import MASKED, Mask


class Searched(str):
    searches = 0

    def __contains__(self, part):
        Searched.searches += 1
        return super().__contains__(part)


def test_a_text_is_not_searched_once_for_each_line_of_a_secret_file():
    mask = Mask(frozenset({"k3y"}))
    mask.learn({"file": "".join(f"line {i};\n" for i in range(5000)) + "9; and more"}, ["file"])
    text = Searched("-line 7;\n+line 4999; and more, k3y, line 5000;")
    assert mask({"diff": [text]}) == {"diff": [f"-{MASKED}\n+{MASKED}, {MASKED}, line 5000;"]}
    assert mask.would_change(text) and not mask.would_change(Searched("line 5000;"))
    assert Searched.searches == 0


def test_a_long_secret_among_many_is_masked_whole():
    mask, long = Mask(frozenset()), "key " * 100
    mask.learn({"keys": [long + "end", *(f"secret {i};" for i in range(300))]}, ["keys"])
    assert mask([f"<{long}end>", long]) == [f"<{MASKED}>", long]
