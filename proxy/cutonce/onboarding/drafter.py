"""Decides what of a write can be put back, and writes that as `resources`, for `learn` and `init --openapi`."""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import yaml

from cutonce.onboarding.openapi.endpoint import Shape
from cutonce.policy.writer import comment, is_identifier, selector
from cutonce.values.secrets import may_name_secret
from cutonce.values.text import words_in
from cutonce_adapters.base import Json

# Calling any other tool again with the old value could add to what it did: think of `adjust_stock(quantity)`.
SETTING = {
    "update": "update edit patch change modify rename configure".split(),
    "put": "set put write save upsert".split(),
}
_NAMES = ("name", "title", "slug", "login", "username", "key", "path")
_SETS = ("events", "units", "scopes", "permissions", "roles")  # A backend may give these in any order.
_BOOKKEEPING = re.compile(r"updated|modified|accessed|^etag$|version$|^revision$|^mergeable", re.I)
_HEADING = """
# An update is undone by writing the old values back, and a creation by deleting it, unless it has changed since.
# A call that sets more than `fields` has no undo. An undo knows only what the read shows: try it with `cutonce verify`.
resources:"""


class Doubt(Exception):
    """A write gets no undo. The text completes "no undo, as ..."."""


class Thing(NamedTuple):
    """What a read shows. `own` is the part of its key that tells it from its siblings."""

    noun: tuple[str, ...]
    read: str
    key: list[str]
    own: str
    shown: Shape
    value: str = "result.data"
    absent: str = ""

    def may_move(self, field: str) -> bool:
        by_name = not {"id", "uuid", "index", "number"}.intersection(words_in(self.own or "id")[-1:])
        return field == self.own or (by_name and field.removeprefix("new_") in _NAMES)


class Drafter:
    def __init__(self, backend: str) -> None:
        self._backend = backend
        self._resources: dict[str, tuple[Thing, dict[str, list[Any]]]] = {}
        self._notes: dict[str, list[str]] = defaultdict(list)

    def add(self, thing: Thing, verb: str, tool: str, key: Json, **more: Any) -> None:
        """`key` has an expression for each part of the key."""
        parts = {part: f"${{{{ {each} }}}}" for part, each in key.items() if each != argument(part)}
        entry = {"call": f"{self._backend}.{tool}"} | ({"key": parts} if parts else {}) | more
        entries = self._resources.setdefault(thing.read, (thing, defaultdict(list)))[1][verb]
        if (short := entry if len(entry) > 1 else entry["call"]) not in entries:
            entries.append(short)

    def update(self, thing: Thing, verb: str, tool: str, key: Json, sent: dict[str, Shape], needed: list[str]) -> None:
        """`needed` has the arguments that an undo could not leave out."""
        why = {name: _why_not(thing, name, shape) for name, shape in sent.items()}
        if not (fields := [name for name in sent if not why[name]]):
            raise Doubt("none of its fields can be put back")
        if {*map(argument, needed)} - {*map(argument, fields + thing.key), *key.values()}:
            raise Doubt("it may replace a field that cannot be put back")
        self.add(thing, verb, tool, key, fields=fields)
        for reason in dict.fromkeys(filter(None, why.values())):
            names = " or ".join(name for name in why if why[name] == reason)
            self._notes[thing.read].append(comment(f"{tool} has no undo if it sets {names}, as {reason}."))

    def lines(self) -> list[str]:
        lines: list[str] = []
        for thing, writes in self._resources.values():
            name = "_".join(thing.noun).strip("0123456789_")[:50] or "thing"
            name += f"_{len(lines)}" if f"  {name}:" in lines else ""
            entry = {"key": thing.key, "read": f"{self._backend}.{thing.read}", **_state(thing)}
            entry |= {verb: each if each[1:] else each[0] for verb, each in writes.items()}
            text = yaml.safe_dump({name: entry}, default_flow_style=None, sort_keys=False, width=100)
            lines += [f"  {each}" for each in text.splitlines()] + [f"    {each}" for each in self._notes[thing.read]]
        return lines and [*_HEADING.split("\n"), *lines]


def argument(name: str) -> str:
    return f"args{selector((name,))}"


def singular(word: str) -> str:
    return re.sub(r"(?<=ch|sh|ss)es$|(?<![su])s$", "", re.sub("ies$", "y", word))


def secrets_in(shapes: dict[str, Shape]) -> list[str]:
    return [name for name, shape in shapes.items() if shape.kind == "string" and may_name_secret(name)]


def field_for(part: str, shown: Shape, *, by_name: bool = False) -> str | None:
    """The field that holds a part of the key: `id` for `task_id`."""
    ending = "".join(words_in(part)[-1:])
    names = [part, {"index": "number"}.get(ending, ending), part.replace("_id", "_ref"), *["name"] * by_name]
    return next((at for at in names if at in shown.members and shown.members[at].kind in ("string", "integer")), None)


def doubt_about(field: str) -> str | None:
    """Why, by its name alone, writing a field's old value back may not undo a write."""
    return "what was made public has been seen" if field in ("private", "public", "visibility") else None


def _why_not(thing: Thing, name: str, sent: Shape) -> str | None:
    """Why an argument's old value could not be read and written back."""
    if (shown := thing.shown.members.get(name)) is None:
        return "the read does not show it"
    if thing.may_move(name):
        return "it may change the key"
    if secrets_in({name: sent}):
        return "the read may mask it"
    if doubt := doubt_about(name):
        return doubt
    if sent.kind == "array" and shown.kind in ("array", "null"):
        sent, shown = sent.items, shown.items
    # An object may be merged and not replaced. A sample that is null may be of any kind.
    is_plain = sent.kind in ("string", "integer", "number", "boolean")
    alike = shown.kind in ("null", sent.kind) or (sent.kind, shown.kind) == ("number", "integer")
    fits = not sent.choices or all(each in sent.choices for each in shown.choices)
    return None if is_plain and alike and fits else "the read may show it in another form"


def _state(thing: Thing) -> Json:
    """The keys of a resource that say which of the read's fields count, and in what form."""
    members, each = thing.shown.members, "v"
    if sets := [name for name in _SETS if name in members and members[name].items.kind == "string"]:
        each = f"f in {sets} && v != null ? v.sort() : {each}"
    # Another thing that it shows, such as its owner, has a life of its own. Only which one it is counts.
    if others := [name for name, shape in members.items() if "id" in shape.members and is_identifier(name)]:
        each = f"f in {others} && v != null ? v.id : {each}"
    value = thing.value if each == "v" else f"{thing.value}.transformMap(f, v, {each})"
    found = {"absent": thing.absent, "value": value != "result.data" and value, "redact": secrets_in(members)}
    found["ignore"] = [name for name in members if _BOOKKEEPING.search(name)]
    return {name: each for name, each in found.items() if each}
