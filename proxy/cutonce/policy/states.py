"""A resource's state is a map of its fields, or None if it does not exist. A null field is the same as an absent one.

Stored undos call these functions from CEL, so their meaning must not change.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from cutonce.calls.changes import UNKNOWN, agrees
from cutonce.policy.functions import differences
from cutonce.values.json_paths import Path, dig
from cutonce_adapters.base import Json


def state_of(value: Any, ignore: Sequence[str | list[str]]) -> Json | None:
    """A read's value without its ignored fields."""
    state = value if value is None or isinstance(value, dict) else {"value": value}
    for name in ignore:
        path = name if isinstance(name, list) else [name] if name in (state or ()) else name.split(".")
        state = _without(state, path)
    return state


def _without(value: Any, path: list[str]) -> Any:
    if not (path and isinstance(value, dict)):
        return [_without(each, path) for each in value] if isinstance(value, list) else value
    return {k: _without(v, path[1:]) if k == path[0] else v for k, v in value.items() if [k] != path}


def patched(value: Any, patch: Any) -> Any:
    """The value after a JSON merge patch: maps are merged at any depth, and a null removes a field."""
    if not isinstance(patch, dict):
        return patch
    old = value if isinstance(value, dict) else {}
    kept = {name: each for name, each in old.items() if name not in patch}
    return kept | {name: patched(old.get(name), each) for name, each in patch.items() if each is not None}


def patch_between(old: Any, new: Any) -> Any:
    """The JSON merge patch that makes `new` of `old`."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    return {name: patch_between(old.get(name), new.get(name)) for name, *_ in changed_paths(old, new)}


def changed_paths(one: Any, other: Any, at: Path = ()) -> Iterator[Path]:
    if isinstance(one, dict) and isinstance(other, dict):
        for name in one | other:
            yield from changed_paths(one.get(name), other.get(name), (*at, name))
    elif not agrees(one, other, ()):
        yield at


def unlike(one: Json | None, other: Json | None) -> list[str]:
    return [".".join(map(str, at)) or "whether it exists" for at in changed_paths(one, other)]


def rebased(old: Json | None, new: Json | None, current: Json | None) -> Any:
    """`current` with the change from `old` to `new`."""
    return new if old is None or new is None or current is None else patched(current, patch_between(old, new))


def unseen(before: Json | None, planned: Json | None, written: Json | None) -> list[str]:
    """What a write was to set, and reading back shows unchanged. The read may mask it, or be of another thing."""
    if before is None or planned is None or written is None:
        return [] if unlike(before, written) else unlike(before, planned)
    paths = [at for at in changed_paths(before, planned) if dig(planned, at) not in (None, UNKNOWN)]
    unchanged = [at for at in paths if agrees(dig(before, at), dig(written, at), ())]
    # A backend may keep a list in an order of its own.
    return [".".join(map(str, at)) for at in unchanged if differences({"": dig(before, at)}, {"": dig(planned, at)})]


def resembles(planned: Json, written: Json) -> bool:
    """Whether most of the texts that a thing was made with are in it. A backend may trim or reformat some."""
    pairs = [(each, written.get(name)) for name, each in planned.items() if each != UNKNOWN]
    texts = [(a.casefold(), b.casefold()) for a, b in pairs if a and b and isinstance(a, str) and isinstance(b, str)]
    same_name = any(planned.get(name) and planned[name] == written.get(name) for name in ("name", "title"))
    return not texts or 2 * sum(a in b or b in a for a, b in texts) + same_name > len(texts)  # The name breaks a tie.


def restoring(form: Json, written: Json | None, before: Json) -> Json:
    """The arguments that put old values back. `form` has the other `args`, and each field's argument in `names`."""
    fields = {
        name: before.get(field)
        for field, name in form["names"].items()
        if (field in form["always"] and before.get(field) is not None)
        or (not form["whole"] and unlike(before.get(field), (written or {}).get(field)))
    }
    return dict(form["args"] | ({form["body"]: fields} if form["body"] else fields))


def name_of(resource: str, parts: list[str], key: Json) -> str:
    return "/".join([resource, *(str(key[part]) for part in parts if key.get(part) is not None)])
