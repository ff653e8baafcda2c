"""English verbs, grouped by their effect. The words themselves are in `words.yaml`."""

import re
from enum import IntEnum
from pathlib import Path

import yaml

from cutonce.values.text import words_in


class Effect(IntEnum):
    READS = 0
    UNCLEAR = 1
    """`convert` reads a time and changes a sales lead."""
    ADDS = 2
    CHANGES = 3
    """Loses what was there, unless the server says that it does not."""
    FINAL = 4
    """Removes, sends, spends or runs something, whatever the server says."""


_WORDS = yaml.load(Path(__file__).with_name("words.yaml").read_bytes(), yaml.CSafeLoader)
_EFFECTS = {
    word: Effect[name.upper()] for name, lists in _WORDS["verbs"].items() for word in " ".join(lists.values()).split()
}
_NOUNS_TOO = frozenset(word for lists in _WORDS["verbs"].values() for word in lists["alsoNouns"].split())
FACTS, OUTWARD, BILLED, GROWING = (frozenset(_WORDS[key].split()) for key in ("facts", "outward", "billed", "growing"))

_PHRASAL = re.compile(
    r"\b(?:check (?:in|out|off)|(?:log|sign) (?:in|out|off|up)|turn (?:on|off)|opt (?:in|out)"
    r"|power (?:on|off|down|cycle)|(?:shut|tear) down)\b"
)


def words(name: str) -> list[str]:
    """The words of a name in any casing. `check_in` is one word, as it means something else than `check`."""
    return _PHRASAL.sub(lambda found: found[0].replace(" ", "-"), " ".join(words_in(name))).split()


def effect(word: str) -> Effect | None:
    if word in _EFFECTS:
        return _EFFECTS[word]
    if "-" in word:
        return Effect.CHANGES
    if word[:2] in ("un", "re", "de") and (stem := _EFFECTS.get(word[2:])):
        return max(stem, Effect.CHANGES)
    return None


def is_also_noun(word: str) -> bool:
    return word in _NOUNS_TOO or ("-" in word and word not in _EFFECTS)


def infinitive(word: str) -> str:
    """`delete` for `deletes`. Any other word comes back as it is."""
    forms = (word, word.removesuffix("s"), word.removesuffix("es"), re.sub("ies$", "y", word))
    return next((form for form in forms if effect(form) is not None), word)
