"""Pairs each write with the GET and the DELETE of the same thing, or says why the description leaves that in doubt."""

import re
from collections import defaultdict
from collections.abc import Sequence

from cutonce.onboarding.drafter import Doubt, Drafter, Thing, argument, field_for, singular
from cutonce.onboarding.openapi.endpoint import Endpoint, Shape
from cutonce.policy.writer import selector
from cutonce.values.text import words_in
from cutonce_adapters.openapi.description import VARIABLE, Unsupported

_WRITABLE = re.compile(r"[\w./ -]+", re.ASCII)


class Inverses:
    def __init__(self, endpoints: Sequence[Endpoint], drafter: Drafter) -> None:
        self._drafter = drafter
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

    def draft(self, write: Endpoint) -> list[Endpoint]:
        """Returns what its undo calls, or raises `Doubt`."""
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

    def _edit(self, write: Endpoint) -> list[Endpoint]:
        if (read := self._reads.get(write.path)) is None:
            raise Doubt("its path has no GET")
        if not write.body:
            raise Doubt("its body lists no fields")
        if any(name.endswith("secret") and name not in write.body for name in write.answer.members):
            raise Doubt("its answer has a secret, which it may have renewed")
        thing = _thing(read)
        # A PATCH that takes a creation's very body may not tell a name that is left out from a blank one.
        if write.members in self._creating and any(map(thing.may_move, write.members)):
            raise Doubt("it may replace a field that cannot be put back")
        # What is not a member of the body, under its own name, is no field of the thing.
        fields = {name: write.argument(name) for name in write.body if write.operation.fields[name].name == name}
        verb, needed = ("put", write.required + write.body) if write.method == "PUT" else ("update", write.required)
        self._drafter.update(thing, verb, write.name, {}, fields, needed)
        return [read]

    def _creation(self, write: Endpoint) -> list[Endpoint]:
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
        found = [(*pair, address) for pair in shown if (address := _address(write, *pair))]
        if len(found) != 1:
            raise Doubt("its answer does not clearly say what to delete")
        read, delete, address = found[0]
        # A member of the body is renamed if the path has a variable of its name, which is then no field.
        renamed = {name: own for name in write.body if (own := write.operation.fields[name].name) != name}
        more = {"fields": dict.fromkeys(renamed.values()) | renamed} if renamed else {}
        self._drafter.add(thing := _thing(read), "create", write.name, address, **more)
        self._drafter.add(thing, "delete", delete.name, {})
        return [read, delete]


def _thing(read: Endpoint) -> Thing:
    noun = tuple(singular(word) for word in words_in(VARIABLE.sub("", read.path)))
    last = VARIABLE.fullmatch(_last(read.path))
    return Thing(noun, read.name, list(read.address.values()), read.address[last[1]] if last else "", read.answer)


def _address(write: Endpoint, read: Endpoint, delete: Endpoint) -> dict[str, str] | None:
    """Where the two paths start alike, the write's own arguments serve. The rest must be in its answer."""
    address: dict[str, str] = {}
    own, segments = write.path.split("/"), delete.path.rstrip("/").split("/")
    for i, segment in enumerate(segments):
        if not VARIABLE.search(segment):
            continue
        if not (variable := VARIABLE.fullmatch(segment)):
            return None
        part = delete.address[variable[1]]
        if _outline("/".join(own[: i + 1])) == _outline("/".join(segments[: i + 1])):
            address[part] = argument(write.address[own[i][1:-1]])
        elif at := _in_answer(write.answer, variable[1], [delete, read], is_last=i == len(segments) - 1):
            address[part] = f"result.data{at}"
        else:
            return None
    return address


def _in_answer(answer: Shape, variable: str, users: list[Endpoint], *, is_last: bool) -> str:
    """Which field of a new thing fills a variable in the path of `users`."""
    members = answer.members
    if not is_last:  # Such as an owner. A bare `id` would be the new thing's, and not its parent's.
        return selector((variable, "login")) if variable in members and "login" in members[variable].members else ""
    # `/branches/{branch}` takes a name, and `/customers/{customer}` may well take an id.
    said = {word for each in users for word in words_in(each.argument(each.address[variable]).description)}
    named = said & {"name", "id"} == {"name"} or "id" not in members
    field = field_for(variable, answer, by_name=named and _collection(users[0].path).startswith(variable))
    return selector((field,)) if field else ""


def _outline(path: str) -> str:
    return VARIABLE.sub("{}", path.rstrip("/"))


def _last(path: str) -> str:
    return path.rstrip("/").rpartition("/")[2]


def _collection(path: str) -> str:
    """The last segment that is no variable."""
    return next((each for each in reversed(path.split("/")) if each and not VARIABLE.search(each)), "")
