"""Guesses the risk of one call, for a tool whose arguments decide what it does.

The tool's own guess is the worst that a call can do. A call gets a lower one only if every such argument shows why.
"""

import json
import re
import shlex
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from cutonce.backends.rating import Rating
from cutonce.catalog.guess import loopholes, wording
from cutonce.catalog.guess.guess import Guess, description_of, guess
from cutonce.catalog.guess.loopholes import Argument, Kind
from cutonce.catalog.guess.verbs import FACTS, Effect, effect, words
from cutonce.policy.expressions import UNKNOWN, has_unknown
from cutonce.policy.fields import Risk
from cutonce.sql import rating as sql
from cutonce.values.json_paths import leaves
from cutonce.values.text import words_in
from cutonce_adapters.base import Json
from cutonce_adapters.documents.references import pointed_at
from cutonce_adapters.openapi import method_of
from cutonce_adapters.wire import member, without

# These verbs leave it to the argument what is done. `schedule_command` and `save_query` do something of their own.
_CARRYING = frozenset("execute exec run invoke evaluate send manage call perform make request use".split())
_ALSO_CARRYING = {Kind.SQL: {"write"}, Kind.SHELL: {"start"}}
_HARMLESS_BESIDE_A_COMMAND = frozenset(
    "cwd dir directory workdir description explanation reason host container pod name namespace id".split()
)
_SELECTOR = re.compile(r"(http |api |sub ?)?(action|operation|op|method|verb|command|cmd)")
_STATEMENTS = re.compile(r"INSERT|UPDATE|DELETE")
_WRITING_STAGE = re.compile(r"\$(out|merge)\b|\\\\")  # In JSON within a text, an escape could spell either.


@dataclass(frozen=True)
class _Judge:
    """Guesses from one argument."""

    argument: Argument
    rest: Json
    """The tool, without the arguments that decide."""
    absent: Guess
    """For a call that leaves the argument out."""

    @cached_property
    def risks(self) -> set[Risk]:
        kind, choices = self.argument.kind, self.argument.choices
        if kind is Kind.ACTION and choices:
            return {self.absent.risk, *(self._action(each).risk for each in choices)}
        adds = [self._adding] if kind in (Kind.SQL, Kind.ACTION) else []
        return {Risk.READ, *adds, Risk.DESTRUCTIVE}

    def given(self, args: Json) -> list[Any]:
        """A nested argument is sought at every depth and in any casing. One place may lack it while others have it."""
        if not self.argument.nested:
            return [args.get(self.argument.key)]
        named = re.compile(r"[\W_]*".join(["", *words_in(self.argument.key), ""]), re.I).fullmatch
        return [None, *(each for path, each in leaves(args) if _may_hide(each) or any(map(named, map(str, path))))]

    def rate(self, value: Any) -> Guess:
        if value is None and (value := self.argument.default) is None:
            return self.absent
        match self.argument.kind:
            case Kind.SQL:
                risk = max((Risk(sql.risk(each)) for each in _texts(value)), default=Risk.DESTRUCTIVE)
                return self._rated(risk, "is not SQL that only reads")
            case Kind.SHELL:
                return self._command(value)
            case Kind.ACTION:
                return self._action(value)
            case Kind.PIPELINE if _WRITING_STAGE.search(json.dumps(value, default=str)):
                return self._its(Risk.DESTRUCTIVE, "may have a stage that writes")
            case Kind.PIPELINE:
                return self._its(Risk.READ, "has no `$out` or `$merge`")
        return self._its(Risk.READ, "is off") if value is False else Guess(Risk.DESTRUCTIVE, self.argument.why)

    @property
    def _adding(self) -> Risk:
        """A server that calls its tool destructive is doubted only about a call that plainly reads."""
        return Risk.DESTRUCTIVE if member(self.rest, "annotations").get("destructiveHint") is True else Risk.REVERSIBLE

    def _its(self, risk: Risk, does: str) -> Guess:
        return Guess(risk, f"its `{self.argument.key}` {does}")

    def _rated(self, risk: Risk, otherwise: str = "may change or remove something") -> Guess:
        if risk is Risk.READ or risk is self._adding is Risk.REVERSIBLE:
            return self._its(risk, "only reads" if risk is Risk.READ else "only adds")
        return self._its(Risk.DESTRUCTIVE, otherwise)

    def _command(self, value: Any) -> Guess:
        from cutonce.shell.rating import risk  # Few servers need it, so the rest start without it.

        commands = _texts(value)
        if commands and isinstance(value, list) and not self.argument.key.endswith("s"):
            commands = [shlex.join(commands)]
        # No checkpoint stands behind a server's shell, so nothing that writes can be taken back.
        reads = commands and all(risk(each) == "read" for each in commands)
        return self._rated(Risk.READ if reads else Risk.DESTRUCTIVE, "may do more than read")

    def _action(self, value: Any) -> Guess:
        if not isinstance(value, str) or not re.fullmatch(r"[\w.-]{1,64}", value, re.ASCII):
            return self._rated(Risk.DESTRUCTIVE)
        verb = wording.in_name(value)
        reads = verb.effect is Effect.READS and verb.sure if verb else bool(FACTS.intersection(words(value)[-1:]))
        subject = "_".join(word for word in words(self.rest["name"]) if effect(word) is None)
        # The call is guessed as a tool of its own would be: `manage_payments` with `create` as `create_payments`.
        risk = guess({"name": f"{value}_{subject}", "inputSchema": self.rest["inputSchema"]}).risk
        if value == "HEAD" or (reads and (not verb or risk is Risk.READ)):
            return self._rated(Risk.READ)
        return self._rated(Risk.DESTRUCTIVE if risk is Risk.READ else risk)


@dataclass(frozen=True)
class CallGuess:
    """A `Rater`. Its reasons never quote a call, whose arguments may be secret."""

    judges: list[_Judge]
    harmless: frozenset[str] | None
    """If not None, only these arguments may hold text: `env` or `args` changes what a command does."""
    wrapper: str | None
    """The tool's only argument, if that is an object which holds the real ones."""

    @property
    def risks(self) -> list[Risk]:
        return sorted({risk for judge in self.judges for risk in judge.risks})

    @property
    def reason(self) -> str:
        keys = dict.fromkeys(f"`{judge.argument.key}`" for judge in self.judges)
        return f"each call is guessed from its {' and '.join(keys)}"

    @property
    def possible(self) -> list[Rating]:
        return [rating_of(Guess(risk, self.reason)) for risk in self.risks]

    def is_known(self, args: Any) -> bool:
        args = self._unwrapped(args)
        return isinstance(args, dict) and not any(has_unknown(judge.given(args)) for judge in self.judges)

    def __call__(self, args: Json) -> Rating:
        if not self.is_known(args):
            return rating_of(Guess(Risk.DESTRUCTIVE, "its arguments are not known yet"))
        args = self._unwrapped(args)
        found = [judge.rate(value) for judge in self.judges for value in judge.given(args)]
        if self.harmless is not None and any(
            value and not isinstance(value, int | float) for key, value in args.items() if key not in self.harmless
        ):
            found.append(Guess(Risk.DESTRUCTIVE, "another argument may change what its command does"))
        return rating_of(max(found, key=lambda each: each.risk))

    def _unwrapped(self, args: Any) -> Any:
        return args.get(self.wrapper, {}) if self.wrapper and isinstance(args, dict) else args


def rating_of(found: Guess) -> Rating:
    return Rating(found.risk, f"No rule matches. It counts as {found.risk} because {found.reason}.")


def by_call(definition: Json) -> CallGuess | None:
    """None if every call of the tool gets the same guess."""
    if method_of(definition) not in (None, "POST") or guess(definition).risk is not Risk.DESTRUCTIVE:
        return None
    name, description = definition["name"], description_of(definition)
    wrapper, schema = _unwrap(member(definition, "inputSchema"))
    deciding = [each for each in loopholes.deciding(name, description, schema) if not each.nested]
    keys = {each.key for each in deciding}
    others = without(member(schema, "properties"), *keys)
    rest = {**definition, "inputSchema": {**schema, "properties": others}}
    nested = list(loopholes.deciding(name, description, rest["inputSchema"]))
    carriers = [each for each in deciding if each.kind is not Kind.OTHER]
    deciding += [each._replace(kind=Kind.OTHER, required=False) for each in nested]
    if not deciding or (nested and carriers) or any(each.kind is Kind.OTHER and each.required for each in deciding):
        return None
    alone = guess(without(definition, "inputSchema"))
    if alone.risk is not Risk.READ and not (carriers and all(_carries(definition, each) for each in carriers)):
        return None
    # The first says what the tool does, so a call needs it. The others can only add to that.
    judges = [
        _Judge(each, rest, _absent(each, alone, optional=each not in carriers[:1]))
        for each in [*carriers, *(each for each in deciding if each not in carriers)]
    ]
    if any(judge.risks == {Risk.DESTRUCTIVE} for judge in judges):
        return None
    harmless = frozenset([*keys, *(key for key in others if _HARMLESS_BESIDE_A_COMMAND & set(words(key)[-1:]))])
    return CallGuess(judges, harmless if any(each.kind is Kind.SHELL for each in carriers) else None, wrapper)


def additions(definition: Json) -> tuple[str, list[str]] | None:
    """For a drafted rule: the argument that picks what a managing tool does, and its held choices that only add."""
    name, description, schema = definition["name"], description_of(definition), member(definition, "inputSchema")
    deciding = list(loopholes.deciding(name, description, schema)) if "manage" in words(name) else []
    if len(deciding) != 1 or (picker := deciding[0]).nested or not _carries({"name": name}, picker):
        return None
    rest = {"name": name, "inputSchema": {"properties": without(member(schema, "properties"), picker.key)}}
    judge, held = _Judge(picker, rest, guess(definition)), by_call(definition)
    offered = [each for each in ("create", "add") if re.search(rf"(?i)\b{each[:5]}(e|ing)?\b", description[:100])]
    choices = picker.choices or offered
    adding = [each for each in choices if picker.kind is Kind.ACTION and judge.rate(each).risk is Risk.REVERSIBLE]
    return (picker.key, adding) if adding and not (held and Risk.REVERSIBLE in held.risks) else None


def _unwrap(schema: Json) -> tuple[str | None, Json]:
    """Many servers put all of a tool's arguments into one, named `params` or `request`."""
    if len(properties := member(schema, "properties")) != 1:
        return None, schema
    [(key, inner)] = properties.items()
    if isinstance(inner, dict) and "$ref" in inner:
        inner = pointed_at(inner["$ref"], schema)
    if not member(inner, "properties"):
        return None, schema
    definitions = {
        section: {name: each for name, each in member(schema, section).items() if each is not inner}
        for section in ("$defs", "definitions")
    }
    return key, {**inner, **definitions}


def _carries(definition: Json, argument: Argument) -> bool:
    """Whether the tool does nothing but what the argument says."""
    allowed = {*_CARRYING, *_ALSO_CARRYING.get(argument.kind, ())}
    if argument.kind is Kind.ACTION and not _SELECTOR.fullmatch(" ".join(words(argument.key))):
        return False  # `mode` and `on_failure_action` only adjust what the tool does anyway.
    description = description_of(definition)
    # A description may list what the argument can say.
    choices = _STATEMENTS.findall(description) if argument.kind is Kind.SQL else argument.choices
    listed = {word for choice in choices for word in words(choice)}
    named = wording.in_name(definition["name"])
    described = wording.in_description(description)
    return all(
        verb is None or verb.effect is Effect.READS or verb.word in excused
        for verb, excused in ((named, allowed), (described, allowed | listed))
    )


def _absent(argument: Argument, alone: Guess, *, optional: bool) -> Guess:
    """`alone` is the guess about the tool without such arguments."""
    lacks = f"it has no `{argument.key}`"
    if argument.required or not (alone.risk is Risk.READ or optional):
        return Guess(Risk.DESTRUCTIVE, f"{lacks} to show what it does")
    return Guess(Risk.READ, f"{alone.reason}, and {lacks}" if alone.risk is Risk.READ else lacks)


def _may_hide(value: Any) -> bool:
    """Whether a value may stand for an object. Some servers unpack JSON that comes as text."""
    return value is UNKNOWN or (isinstance(value, str) and bool(re.search(r'\{\s*"', value)))


def _texts(value: Any) -> list[str]:
    """Empty unless the value is a text or a list of them."""
    texts = value if isinstance(value, list) else [value]
    return texts if all(isinstance(each, str) for each in texts) else []
