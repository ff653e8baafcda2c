"""Guesses the risk of a tool that no rule mentions. When unsure, it says destructive.

A sign of danger counts wherever it is found. A sign of safety counts only if nothing contradicts it.
"""

import re
from typing import NamedTuple

from cutonce.catalog.guess import loopholes, wording
from cutonce.catalog.guess.verbs import BILLED, FACTS, GROWING, OUTWARD, Effect, effect, is_also_noun, words
from cutonce.catalog.guess.wording import Verb
from cutonce.policy.fields import Risk
from cutonce_adapters.base import Json
from cutonce_adapters.openapi import method_of
from cutonce_adapters.wire import member

_LONGEST_DESCRIPTION = 2000
_WARNING = re.compile(
    r"\b(irreversibl[ey]|permanently|can(not|'t) be (undone|reversed)|overwrit(e|es|ing|ten)"
    r"|replac(e|es|ing) (\w+ )?(current|existing|entire|whole))\b",
    re.I,
)
_CONSUMING = re.compile(
    r"((read|receive|poll|pull)s? .*\b(messages?|entries|events)\b"
    r"|(get|fetch|retrieve)e?s? (\w+ ){0,2}messages? from\b).*\b(queue|subscription|consumer)"
)
_COSTING = re.compile(
    r"\b(billed|billable|incurs?|(be|is|are) charged|costs? (money|credits)|per (hour|month))\b", re.I
)
# Whatever is made in a region, in a size or on a plan is rented.
_RENTING = re.compile(
    r"region( id| slug)?|(instance|machine|server|node|vm) (type|size|class)|(billing )?plan|.*\bcost\b.*"
)
_POSTAL = re.compile(r"city|street|postal|country", re.I)
# A search is also run, executed and sent.
_MEANS = frozenset(["execute", "run", "send", "invoke", "evaluate"])
# Of a tool that is named as adding, these only tell where the new thing goes, or what it starts with.
_PLACING = frozenset("place set put save store record log link tag label assign".split())
_REWRITING = frozenset("update edit modify change patch write rewrite set put save upsert".split())
_CONTENT = frozenset("content contents body text markdown html".split())


class Guess(NamedTuple):
    risk: Risk
    reason: str
    """A phrase that completes "because ..."."""


class _Signs:
    def __init__(self, definition: Json, drafting: bool) -> None:
        hints = member(definition, "annotations")
        self.name: str = definition["name"]
        self.words = words(self.name)
        self.description = description_of(definition)
        self.schema = member(definition, "inputSchema")
        self.read_only = hints.get("readOnlyHint")
        self.destructive = hints.get("destructiveHint")
        self.named = wording.in_name(self.name)
        adds = drafting and self.named and self.named.sure and self.named.effect is Effect.ADDS
        self.described = wording.in_description(self.description, ignoring=_PLACING if adds else ())


def description_of(definition: Json) -> str:
    return str(definition.get("description") or "")[:_LONGEST_DESCRIPTION]


def guess(definition: Json, *, drafting: bool = False) -> Guess:
    """When `drafting` a rule, which a person reads before it holds, a plain addition gets the benefit of the doubt."""
    signs = _Signs(definition, drafting)
    if (method := method_of(definition)) == "DELETE":
        return Guess(Risk.DESTRUCTIVE, "it is an HTTP DELETE")
    if method in ("GET", "HEAD"):
        if signs.named and _is_named_as_a_write(signs):
            return Guess(Risk.DESTRUCTIVE, f"its name says `{signs.named.word}`, though it is an HTTP {method}")
        return Guess(Risk.READ, f"it is an HTTP {method}")
    deciding = list(loopholes.deciding(signs.name, signs.description, signs.schema))
    if why := next((each.why for each in deciding if each.open_ended), None):
        return Guess(Risk.DESTRUCTIVE, why)
    # Some libraries leave `destructiveHint` at its default beside `readOnlyHint`, which then outranks it.
    if signs.destructive is True and not (signs.read_only is True and _reads(signs.named)):
        return Guess(Risk.DESTRUCTIVE, "its server marks it destructive")
    if why := _why_it_reads(signs):
        if deciding:
            return Guess(Risk.DESTRUCTIVE, deciding[0].why)
        if _CONSUMING.match(wording.summary(signs.description)):
            return Guess(Risk.DESTRUCTIVE, "reading from a queue takes messages off it")
        return Guess(Risk.READ, why)
    return _write(signs)


def _reads(verb: Verb | None) -> bool:
    return verb is not None and verb.effect is Effect.READS


def _writes(verb: Verb | None) -> bool:
    return verb is not None and verb.effect > Effect.UNCLEAR


def _is_named_as_a_write(signs: _Signs) -> bool:
    if signs.named is None or not _writes(signs.named):
        return False
    # The word may be a noun, as in `release_list`. That takes a second sign.
    asks = signs.words[-1] in FACTS or Effect.READS in map(effect, signs.words)
    return signs.named.sure or sum([signs.read_only is True, asks, _reads(signs.described)]) < 2


def _why_it_reads(signs: _Signs) -> str | None:
    named, described = signs.named, signs.described
    hinted = signs.read_only is True
    if signs.read_only is False or _is_named_as_a_write(signs):
        return None
    if described and _writes(described):
        excused = described.word in _MEANS or not described.sure
        if not (excused and (_reads(named) or (hinted and (not _writes(named) or named == described)))):
            return None
    if hinted:
        return "its server marks it read-only"
    # `shuffle_list`, described as "Shuffles a list", opens with a verb that is not known here.
    opening = wording.summary(signs.description).partition(" ")[0]
    strange = not described and signs.words[:1] in ([opening], [opening[:-1]], [opening[:-2]]) and signs.words[1:]
    if named and _reads(named) and not (strange and is_also_noun(named.word)):
        return f"its name says `{named.word}`"
    # In `return_items`, described as "Return some items", the word is the deed and not the answer.
    if described and _reads(described) and not (effect(described.word) is None and described.word in signs.words):
        return f"its description says `{described.word}`"
    if not named and not described and opening and not strange and FACTS.intersection(signs.words[-1:]):
        return f"its name asks for `{signs.words[-1]}`"
    return None


def _write(signs: _Signs) -> Guess:
    said = [(verb, where) for verb, where in ((signs.named, "name"), (signs.described, "description")) if verb]
    verb, where = max(said, key=lambda each: each[0].effect, default=(Verb("", Effect.UNCLEAR), ""))
    why = f"its {where} says `{verb.word}`"
    if verb.effect is Effect.FINAL:
        return Guess(Risk.DESTRUCTIVE, why)
    if warning := _WARNING.search(signs.description):
        return Guess(Risk.DESTRUCTIVE, f"its description says `{warning[0].lower()}`")
    makes = verb.effect is Effect.ADDS or verb.word == "generate"
    if makes and (made := OUTWARD.intersection(word.removesuffix("s") for word in signs.words)):
        return Guess(Risk.DESTRUCTIVE, f"a new `{min(made)}` cannot be taken back")
    if (verb.effect is Effect.ADDS or verb.word in GROWING) and (cost := _why_it_costs(signs)):
        return Guess(Risk.DESTRUCTIVE, cost)
    if verb.effect is Effect.ADDS:
        return Guess(Risk.REVERSIBLE, f"{why}, which only adds")
    given = {word for name in (signs.name, *member(signs.schema, "properties")) for word in words(name)[-1:]}
    if said and said[0][0].word in _REWRITING and (content := _CONTENT & given):
        return Guess(Risk.DESTRUCTIVE, f"{why}, which may overwrite the `{min(content)}`")
    if signs.destructive is False and signs.read_only is not True:
        return Guess(Risk.REVERSIBLE, "its server marks it as not destructive")
    if verb.effect is Effect.CHANGES:
        return Guess(Risk.DESTRUCTIVE, f"{why}, which may lose what was there")
    if signs.read_only is False:
        return Guess(Risk.DESTRUCTIVE, "its server says that it writes, and not what")
    return Guess(Risk.DESTRUCTIVE, "nothing shows that it is safe")


def _why_it_costs(signs: _Signs) -> str | None:
    if (made := wording.head(signs.name)) in BILLED:
        return f"a `{made}` may cost money"
    if said := _COSTING.search(signs.description):
        return f"its description says `{said[0].lower()}`"
    # An address has a region too.
    keys = member(signs.schema, "properties")
    if _POSTAL.search(" ".join(keys)):
        return None
    key = next((key for key in keys if _RENTING.fullmatch(" ".join(words(key)))), None)
    return key and f"its `{key[:64]}` argument suggests that it costs money"
