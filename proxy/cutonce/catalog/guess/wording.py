"""What a tool's name and description say that it does."""

import itertools
import re
from collections.abc import Container
from typing import NamedTuple

from cutonce.catalog.guess.verbs import Effect, effect, infinitive, is_also_noun, words

_CONJUNCTIONS = ("and", "or", "then")
_PREPOSITIONS = frozenset("for of by in from with to into on at".split())
# The object of one of these is a thing. That of `request` or `make` may be the deed: `request_refund`.
_TAKING_A_THING = frozenset("download export render parse extract generate verify wait".split())
_REPORTING = re.compile(r"(return|provide|display)s?|(give|report|answer|tell)s")
_PREAMBLE = re.compile(
    r"\W*(\[[^]]*\]\W*|\([^)]*\)\W*)*"
    r"((use )?(this|it|a|the)( tool| endpoint| function| operation| method)? |tool )?(to |that |will |also )*"
    r"((\w+ly|batch|bulk) )?"
)
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|\n\s*\n")
_ABOUT_OTHERS = re.compile(r"\b(not|never|no|without|cannot|before|you|can|how|whether|who|would)\b|n't")
_JOINED = re.compile(r"\b(?:and|or|then),? (?:then |also |\w+ly )?(\w+)(?=( (?:an?|the|it|its|them|their|all)\b)?)")
_OWN_DOING = re.compile(r"\s*(?:(?:this(?: \w+)?|it|also|will|\w+ly) ){1,4}(\w+)|\s*(\w+s) (?:an?|the|it|them|all)\b")


class Verb(NamedTuple):
    word: str
    effect: Effect
    sure: bool = True
    """False where the word may be a noun, as `merge` is in `merge_request_get`."""


def in_name(name: str) -> Verb | None:
    """The riskiest verb that governs a part of the name: `create` in `getOrCreateUser`."""
    parts = [list(part) for joins, part in itertools.groupby(words(name), _CONJUNCTIONS.__contains__) if not joins]
    found = [verb for part in parts if (verb := _governing(part))]
    return max(found, key=lambda verb: (verb.effect, verb.sure), default=None)


def head(name: str) -> str:
    """The thing that a name is about, in the singular: `volume` in `create_block_volumes_for_server`."""
    before = itertools.takewhile(lambda word: word not in _PREPOSITIONS, words(name))
    things = [word for word in before if effect(word) in (None, Effect.UNCLEAR)]
    return things[-1].removesuffix("s") if things else ""


def _governing(part: list[str]) -> Verb | None:
    verbs = [Verb(word, does) for word in part if (does := effect(word)) is not None]
    if not verbs:
        return None
    first, last = verbs[0], verbs[-1]
    plain = [verb for verb in verbs if not is_also_noun(verb.word)]
    if writes := [verb for verb in plain if verb.effect > Effect.UNCLEAR]:
        worst = max(first, *writes, key=lambda verb: verb.effect)
        # In `get_delete_status`, it only says which status.
        describes = first.effect is Effect.READS and all(verb.word != part[-1] for verb in writes)
        return worst._replace(sure=not describes)
    if first.effect is Effect.READS:
        if first not in plain and last.word == part[-1] and last.effect > Effect.UNCLEAR:
            return last._replace(sure=False)  # `list_update` or `search_commit`
        return first
    if plain and plain[0].effect is Effect.READS:
        return plain[0] if first.effect is Effect.UNCLEAR else first._replace(sure=False)
    if first.effect is Effect.UNCLEAR and first.word == part[0] and last.word != part[-1]:
        return first  # `load_run_logs`
    if first.word in _TAKING_A_THING and (first in plain or len(part) - part.index(first.word) > 2):
        return first  # `actions_download_logs_for_run`, but not `download_stop`
    worst = max(verbs, key=lambda verb: verb.effect)
    return worst._replace(sure=False) if is_also_noun(worst.word) else worst


def summary(description: str) -> str:
    """The first sentence in lower case, from its verb on."""
    first = " ".join(_SENTENCE_END.split(description.strip().lower(), maxsplit=1)[0].split())
    return _PREAMBLE.sub("", first, count=1)


def in_description(description: str, ignoring: Container[str] = ()) -> Verb | None:
    """The verb that it opens with, or a riskier one that it goes on to: "Fetches mail and marks it read"."""
    first = summary(description)
    found = []
    if opening := re.match(r"[a-z]+", first):
        word = infinitive(words(first)[0])
        if (does := Effect.READS if _REPORTING.fullmatch(opening[0]) else effect(word)) is not None:
            found.append(Verb(word, does, sure=does is Effect.READS or not is_also_noun(word)))
    further = [
        word
        for word, has_object in _JOINED.findall(_ABOUT_OTHERS.split(first)[0])
        if has_object or not is_also_noun(infinitive(word))
    ]
    for sentence in _SENTENCE_END.split(description.lower())[1:]:
        said = _OWN_DOING.match(sentence)
        # "Accepts an id" is about its arguments.
        if said and (word := infinitive(said[1] or said[2])) != "accept" and not is_also_noun(word):
            further.append(word)
    for word in map(infinitive, further):
        if (does := effect(word)) and does > Effect.UNCLEAR:
            found.append(Verb(word, does))
    counted = [verb for verb in reversed(found) if verb.word not in ignoring]
    return max(counted, key=lambda verb: verb.effect, default=None)
