"""Finds how a write can be taken back, or says why the description leaves that in doubt."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from cutonce.catalog.guess.verbs import words
from cutonce.onboarding.openapi.endpoint import PLAIN, Endpoint, Shape
from cutonce.values.secrets import may_name_secret
from cutonce_adapters.openapi.description import VARIABLE, Unsupported

NAMES = ("name", "title", "slug", "login", "username", "key", "path")
"""Fields by which a thing may be known."""
_NUMBERS = ("id", "uuid", "index", "number")
_EXPOSING = ("private", "public", "visibility")
_WRITABLE = re.compile(r"[\w./ -]+", re.ASCII)

Reference = tuple[str, ...]
"""Where a value is in an undo's scope, such as `("result", "data", "id")`."""


class Doubt(Exception):
    """A write gets no undo. The text completes "no undo, as ..."."""


@dataclass(frozen=True)
class Edit:
    write: Endpoint
    read: Endpoint
    fields: list[str]
    """Those that can be put back."""
    others: dict[str, str]
    """For each of the remaining arguments, why it cannot."""

    @property
    def calls(self) -> list[Endpoint]:
        return [self.read]


@dataclass(frozen=True)
class Creation:
    write: Endpoint
    read: Endpoint
    delete: Endpoint
    address: dict[str, Reference]
    """By argument, the address of the new thing."""

    @property
    def calls(self) -> list[Endpoint]:
        return [self.read, self.delete]


class Inverses:
    def __init__(self, endpoints: Sequence[Endpoint]) -> None:
        # A name with other characters could not be written in a step.
        named = [each for each in endpoints if _WRITABLE.fullmatch(each.name)]
        self._reads = {each.path: each for each in named if each.method == "GET" and each.needs_only_its_address}
        self._creating = {each.members for each in named if each.method == "POST"}
        """The bodies that make things."""
        self._deletes: dict[str, list[Endpoint]] = defaultdict(list)
        """Those of single items, by the name of their collection."""
        for each in named:
            if each.method == "DELETE" and each.needs_only_its_address and VARIABLE.fullmatch(_last(each.path)):
                self._deletes[_collection(each.path)].append(each)

    def of(self, write: Endpoint) -> Edit | Creation:
        """Raises `Doubt` if there is none."""
        try:
            if not _WRITABLE.fullmatch(write.name):
                raise Doubt("its name has unusual characters")
            if write.method in ("PUT", "PATCH"):
                return self._edit(write)
            if write.method == "POST":
                return self._creation(write)
        except Unsupported:
            raise Doubt("the description of its answer cannot be read") from None
        raise Doubt("what is deleted cannot be put back" if write.method == "DELETE" else "its method has no inverse")

    def _edit(self, write: Endpoint) -> Edit:
        if (read := self._reads.get(write.path)) is None:
            raise Doubt("its path has no GET")
        if not write.body:
            raise Doubt("its body lists no fields")
        if any(name.endswith("secret") and name not in write.body for name in write.answer.members):
            raise Doubt("its answer has a secret, which it may have renewed")
        arguments = [name for name in write.operation.fields if name not in write.address.values()]
        others = {name: why for name in arguments if (why := _why_not(write, read, name))}
        if not (fields := [name for name in arguments if name not in others]):
            raise Doubt("none of its fields can be put back")
        if others.keys() & write.required:
            raise Doubt("a required field cannot be put back")
        # A PATCH that takes a creation's very body may not tell a name that is left out from a blank one.
        renames = write.members in self._creating and any(_may_move(write, name) for name in write.members)
        if renames or (write.method == "PUT" and others.keys() & write.body):
            raise Doubt("it may replace a field that cannot be put back")
        return Edit(write, read, fields, others)

    def _creation(self, write: Endpoint) -> Creation:
        deletes = self._deletes.get(_last(write.path), [])
        below = [each for each in deletes if _outline(each.path) == f"{_outline(write.path)}/{{}}"]
        current = [each for each in below if each.operation.written.get("deprecated") is not True]
        reads = {each.path: read for each in deletes if (read := self._reads.get(each.path)) and read.answer.members}
        # What `/user/repos` makes is at `/repos/{owner}/{repo}`. The GET there answers with the same definition.
        twins = {path for path, read in reads.items() if read.answer.definition is write.answer.definition}
        if not (candidates := current or [each for each in deletes if each.path in twins] or below):
            raise Doubt("no DELETE is known to remove what it makes")
        if write.successes != ["201"]:
            raise Doubt("it may answer without having made something new")
        if not (shown := [(reads[each.path], each) for each in candidates if each.path in reads]):
            raise Doubt("no GET shows what would be deleted")
        found = [Creation(write, *pair, address) for pair in shown if (address := _address(write, *pair))]
        if len(found) != 1:
            raise Doubt("its answer does not clearly say what to delete")
        return found[0]


def _why_not(write: Endpoint, read: Endpoint, name: str) -> str | None:
    """Why an argument's old value could not be read and written back."""
    sent, field = write.argument(name), write.operation.fields[name].name
    if name not in write.body or field not in read.answer.members:
        return "the GET does not show it"
    if _may_move(write, field):
        return "it may change the address"
    if name != field:
        return "its name is also that of a parameter"
    if is_secret(name, sent):
        return "the GET may mask it"
    if name in _EXPOSING:
        return "what was made public has been seen"
    return None if _takes(sent, read.answer.members[name]) else "the GET may show it in another form"


def is_secret(name: str, shape: Shape) -> bool:
    return shape.kind == "string" and may_name_secret(name)


def _may_move(write: Endpoint, field: str) -> bool:
    if not (last := VARIABLE.fullmatch(_last(write.path))):
        return False
    by_number = not set(words(last[1])[-1:]).isdisjoint(_NUMBERS)
    return field == last[1] or (not by_number and field.removeprefix("new_") in NAMES)


def _takes(sent: Shape, shown: Shape) -> bool:
    """Whether every value that is shown can be sent. An object may be merged and not replaced, so it cannot."""
    if sent.kind == shown.kind == "array":
        sent, shown = sent.items, shown.items
    fits = not sent.choices or all(each in sent.choices for each in shown.choices)
    return sent.kind == shown.kind and sent.kind in PLAIN and fits


def _address(write: Endpoint, read: Endpoint, delete: Endpoint) -> dict[str, Reference] | None:
    """Where the two paths start alike, the write's own arguments serve. The rest must be in its answer."""
    address: dict[str, Reference] = {}
    own, segments = write.path.split("/"), delete.path.rstrip("/").split("/")
    for i, segment in enumerate(segments):
        if not VARIABLE.search(segment):
            continue
        if not (variable := VARIABLE.fullmatch(segment)):
            return None
        argument = delete.address[variable[1]]
        if _outline("/".join(own[: i + 1])) == _outline("/".join(segments[: i + 1])):
            address[argument] = ("args", write.address[own[i][1:-1]])
        elif at := _in_answer(write.answer, variable[1], [delete, read], is_last=i == len(segments) - 1):
            address[argument] = ("result", "data", *at)
        else:
            return None
    return address


def _in_answer(answer: Shape, variable: str, users: list[Endpoint], *, is_last: bool) -> Reference | None:
    """Which field of a new thing fills a variable in the path of `users`."""
    members = answer.members
    if not is_last:  # Such as an owner. A bare `id` would be the new thing's, and not its parent's.
        return (variable, "login") if variable in members and "login" in members[variable].members else None
    ending = "".join(words(variable)[-1:])
    fields = [variable, {"index": "number"}.get(ending, ending)]
    # `/branches/{branch}` takes a name, and `/customers/{customer}` may well take an id.
    said = {word for each in users for word in words(each.argument(each.address[variable]).description)}
    if _collection(users[0].path).startswith(variable) and (said & {"name", "id"} == {"name"} or "id" not in members):
        fields.append("name")
    return next(((each,) for each in fields if each in members and members[each].kind in ("string", "integer")), None)


def _outline(path: str) -> str:
    return VARIABLE.sub("{}", path.rstrip("/"))


def _last(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _collection(path: str) -> str:
    """The last segment that is no variable."""
    return next((each for each in reversed(path.split("/")) if each and not VARIABLE.search(each)), "")
