"""Decides what of a write can be put back, and writes that as `resources`, for `learn` and `init --openapi`."""

import re
import textwrap
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from cutonce.catalog.guess.wording import in_name
from cutonce.onboarding.openapi.endpoint import Shape
from cutonce.policy.writer import block, comment, flow, quoted, selector
from cutonce.values.secrets import may_name_secret
from cutonce.values.text import words_in
from cutonce_adapters.base import Json

# Calling any other tool again with the old value could add to what it did: think of `adjust_stock(quantity)`.
_SETTING = frozenset("set update edit put write patch change modify rename configure save".split())
_PLAIN = ("string", "integer", "number", "boolean")
_NAMES = ("name", "title", "slug", "login", "username", "key", "path")
_NUMBERS = ("id", "uuid", "index", "number")
_EXPOSING = ("private", "public", "visibility")
_SETS = ("events", "units", "scopes", "permissions", "roles")
"""Lists that a backend may give in another order each time."""
_BOOKKEEPING = re.compile(r"updated|modified|accessed|^etag$|version$|^revision$", re.I)
"""Fields that a change and its undo together leave changed."""
_HEADING = """
# An update is undone by writing the old values back, and a creation by deleting it, unless it has changed since.
# A call that sets more than `fields` has no undo. An undo knows only what the read shows: try it with `cutonce verify`.
resources:"""


class Doubt(Exception):
    """A write gets no undo. The text completes "no undo, as ..."."""


@dataclass
class Thing:
    """What a read shows. `own` is the part of its key that tells it from its siblings."""

    noun: tuple[str, ...]
    read: str
    key: list[str]
    own: str
    shown: Shape
    value: str = "result.data"
    absent: str = ""


class Drafter:
    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._resources: dict[str, tuple[Thing, dict[str, list[Any]]]] = {}
        self._notes: dict[str, list[str]] = defaultdict(list)

    def add(self, thing: Thing, verb: str, tool: str, key: dict[str, str], **more: Any) -> None:
        """`key` has an expression for each part of the key."""
        parts = {part: f"${{{{ {each} }}}}" for part, each in key.items() if each != argument(part)}
        entry = {"call": f"{self._backend}.{tool}"} | ({"key": parts} if parts else {}) | more
        entries = self._resources.setdefault(thing.read, (thing, defaultdict(list)))[1][verb]
        if (short := entry if len(entry) > 1 else entry["call"]) not in entries:
            entries.append(short)

    def update(
        self, thing: Thing, verb: str, tool: str, key: Json, fields: dict[str, Shape], needed: list[str]
    ) -> None:
        """`needed` has the arguments that an undo could not leave out."""
        why = {name: _why_not(thing, name, sent) for name, sent in fields.items()}
        if not (restorable := [name for name in fields if not why[name]]):
            raise Doubt("none of its fields can be put back")
        if {*map(argument, needed)} - {*map(argument, restorable + thing.key), *key.values()}:
            raise Doubt("it may replace a field that cannot be put back")
        self.add(thing, verb, tool, key, fields=restorable)
        for reason in dict.fromkeys(filter(None, why.values())):
            names = " or ".join(name for name in why if why[name] == reason)
            self._notes[thing.read] += textwrap.wrap(f"{tool} has no undo if it sets {names}, as {reason}.", 110)

    def lines(self) -> list[str]:
        lines: list[str] = []
        for thing, writes in self._resources.values():
            name = "_".join(thing.noun).strip("0123456789_")[:50] or "thing"
            name += f"_{len(lines)}" if f"  {flow(name)}:" in lines else ""
            entry = {"key": thing.key, "read": f"{self._backend}.{thing.read}", **_state(thing)}
            entry |= {verb: each if each[1:] else each[0] for verb, each in writes.items()}
            lines += [
                f"  {flow(name)}:",
                *(f"    {each}" for each in [*block(entry), *map(comment, self._notes[thing.read])]),
            ]
        return lines and [*_HEADING.split("\n"), *lines]


def argument(name: str) -> str:
    return f"args{selector((name,))}"


def sets_values(tool: str) -> bool:
    """Whether its name says that a second call, with the old values, would take the first one back."""
    return (verb := in_name(tool)) is not None and verb.word in _SETTING


def singular(word: str) -> str:
    return re.sub(r"(?<=ch|sh|ss)es$|(?<![su])s$", "", re.sub("ies$", "y", word))


def is_secret(name: str, shape: Shape) -> bool:
    return shape.kind == "string" and may_name_secret(name)


def field_for(part: str, shown: Shape, *, by_name: bool = False) -> str | None:
    """The field that holds a part of the key: `id` for `task_id`."""
    ending = "".join(words_in(part)[-1:])
    names = [part, {"index": "number"}.get(ending, ending), *(["name"] if by_name else [])]
    return next(
        (each for each in names if each in shown.members and shown.members[each].kind in ("string", "integer")), None
    )


def may_move(thing: Thing, name: str) -> bool:
    by_name = thing.own and set(words_in(thing.own)[-1:]).isdisjoint(_NUMBERS)
    return name == thing.own or bool(by_name and name.removeprefix("new_") in _NAMES)


def _why_not(thing: Thing, name: str, sent: Shape) -> str | None:
    """Why an argument's old value could not be read and written back."""
    if (shown := thing.shown.members.get(name)) is None:
        return "the read does not show it"
    if may_move(thing, name):
        return "it may change the key"
    if is_secret(name, sent):
        return "the read may mask it"
    if name in _EXPOSING:
        return "what was made public has been seen"
    return None if _takes(sent, shown) else "the read may show it in another form"


def _takes(sent: Shape, shown: Shape) -> bool:
    """Whether every value that is shown can be sent. An object may be merged and not replaced, so it cannot."""
    if sent.kind == "array" and (shown.kind == "array" or shown.is_blank):
        sent, shown = sent.items, shown if shown.is_blank else shown.items
    fits = not sent.choices or all(each in sent.choices for each in shown.choices)
    return (
        sent.kind in _PLAIN
        and fits
        and (shown.is_blank or shown.kind in (sent.kind, {"number": "integer"}.get(sent.kind)))
    )


def _state(thing: Thing) -> Json:
    """The keys of a resource that say which of the read's fields count, and in what form."""
    members, each = thing.shown.members, "v"
    if sets := [name for name in _SETS if name in members and members[name].items.kind == "string"]:
        each = f"f in {sets} && v != null ? v.sort() : {each}"
    # Another thing that it shows, such as its owner, has a life of its own. Only which one it is counts.
    if others := [quoted(name) for name, shape in members.items() if "id" in shape.members]:
        each = f"f in [{', '.join(others)}] && v != null ? v.id : {each}"
    value = thing.value if each == "v" else f"{thing.value}.transformMap(f, v, {each})"
    found = {
        "absent": thing.absent,
        "value": value != "result.data" and value,
        "ignore": [name for name in members if _BOOKKEEPING.search(name)],
        "redact": [name for name, shape in members.items() if is_secret(name, shape)],
    }
    return {name: each for name, each in found.items() if each}
