"""The functions that Cutonce adds to CEL. Those on lists take linear time, where CEL's own way is quadratic."""

import bisect
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from cutonce.policy.file_paths import clean
from cutonce.values.digests import digest

MAX_MATCHED_LINES = 200_000
"""Matching takes some 300 bytes a line. Past this, all from the first change to the last is shown as replaced."""
_CONTEXT = 3
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def diff(before: str, after: str) -> str:
    """A unified diff, or `''` if the texts are equal."""
    if before == after:
        return ""
    # Only the lines from the first change to the last are split up, with their context.
    head = before.rfind("\n", 0, shared_start(before, after)) + 1
    shared = shared_start(before[head:][::-1], after[head:][::-1])
    tail = len(before) - (before.find("\n", len(before) - shared) + 1 or len(before))
    lead, trail = _last_lines(before[:head]), _first_lines(before[len(before) - tail :])
    gone, added = before[head : len(before) - tail], after[head : len(after) - tail]
    skipped = before.count("\n", 0, head) - len(lead)
    if max(_count(gone), _count(added)) > MAX_MATCHED_LINES:
        spans = (_span(skipped, skipped + len(lead) + _count(text) + len(trail)) for text in (gone, added))
        parts = zip(" -+ ", ["".join(lead), gone, added, "".join(trail)], strict=True)
        body = "@@ -{} +{} @@\n".format(*spans) + "".join(_signed(sign, text) for sign, text in parts)
    else:
        body = "".join(
            _hunks(lead + _lines(gone) + trail, lead + _lines(added) + trail, len(lead), len(trail), skipped)
        )
    return "--- before\n+++ after\n" + body


def _hunks(old: list[str], new: list[str], first: int, last: int, skipped: int) -> Iterator[str]:
    """The `first` and `last` so many lines are context, and `skipped` more came before them."""
    hunks: list[list[tuple[slice, slice]]] = []
    for change in _changes(old[first : len(old) - last], new[first : len(new) - last]):
        gone, added = (slice(part.start + first, part.stop + first) for part in change)
        if not hunks or gone.start - hunks[-1][-1][0].stop > 2 * _CONTEXT:
            hunks.append([])
        hunks[-1].append((gone, added))
    for hunk in hunks:
        lead, trail = min(_CONTEXT, hunk[0][0].start), min(_CONTEXT, len(old) - hunk[-1][0].stop)
        ends = zip(hunk[0], hunk[-1], strict=True)
        yield "@@ -{} +{} @@\n".format(*(_span(skipped + a.start - lead, skipped + z.stop + trail) for a, z in ends))
        at = hunk[0][0].start - lead
        for gone, added in hunk:
            for sign, part in ((" ", old[at : gone.start]), ("-", old[gone]), ("+", new[added])):
                yield _signed(sign, "".join(part))
            at = gone.stop
        yield _signed(" ", "".join(old[at : at + trail]))


def _signed(sign: str, text: str) -> str:
    ending = "\n" if text.endswith("\n") else _NO_NEWLINE
    return text and sign + text.removesuffix("\n").replace("\n", "\n" + sign) + ending


def shared_start(a: str, b: str) -> int:
    """The length of the start that two texts have in common. A binary search, as they may be megabytes long."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low


def _first_lines(text: str) -> list[str]:
    return _lines("\n".join([*parts[:-1], ""]) if len(parts := text.split("\n", _CONTEXT)) > _CONTEXT else text)


def _last_lines(text: str) -> list[str]:
    return [line + "\n" for line in text.rsplit("\n", _CONTEXT + 1)[-_CONTEXT - 1 : -1]]


def _count(text: str) -> int:
    return text.count("\n") + (text[-1:] not in ("", "\n"))


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    return [line + "\n" for line in whole] + ([last] if last else [])


def _changes(old: list[str], new: list[str]) -> Iterator[tuple[slice, slice]]:
    """The lines that go and those that come, by one round of patience diff.

    difflib would hold up every other call for seconds on a long file with many changes.
    """
    i = j = 0
    for next_i, next_j in [*_anchors(old, new), (len(old), len(new))]:
        head = _common(old[i:next_i], new[j:next_j])
        tail = _common(old[i + head : next_i][::-1], new[j + head : next_j][::-1])
        if head + tail < max(next_i - i, next_j - j):
            yield slice(i + head, next_i - tail), slice(j + head, next_j - tail)
        i, j = next_i + 1, next_j + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The positions of the longest sequence of lines that occur once in each text, in the same order in both."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: i for i, line in enumerate(old) if in_old[line] == 1 == in_new[line]}
    ends: list[int] = []  # For each length, the lowest place at which a rising run of that length ends.
    ranked = []
    for j, line in enumerate(new):
        if (i := places.get(line)) is not None:
            rank = bisect.bisect(ends, i)
            ends[rank : rank + 1] = [i]
            ranked.append((rank, i, j))
    anchors: list[tuple[int, int]] = []
    for rank, i, j in reversed(ranked):
        if rank == len(ends) - len(anchors) - 1:
            anchors.append((i, j))
    return anchors[::-1]


def _common(a: list[str], b: list[str]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def _span(start: int, end: int) -> str:
    length = end - start
    return str(start + 1) if length == 1 else f"{start + bool(length)},{length}"


def differences(one: dict[str, Any], other: dict[str, Any]) -> list[str]:
    """The dotted names of the fields that differ. An absent field equals null, and a list's order does not count."""
    found = []
    for name in sorted(one.keys() | other.keys()):
        a, b = one.get(name), other.get(name)
        if isinstance(a, dict) and isinstance(b, dict):
            found += [f"{name}.{below}" for below in differences(a, b)]
        elif isinstance(a, list) and isinstance(b, list):
            found += [name] if Counter(map(digest, a)) != Counter(map(digest, b)) else []
        elif digest(a) != digest(b):
            found.append(name)
    return found


def fields(value: Any, at: str = "") -> dict[str, Any]:
    """Each value within a map by its path, such as `a.b[web].c`. Maps in a list go by their `name`, or position."""
    if value and isinstance(value, dict):
        parts = {f"{at}.{name}" if at else name: each for name, each in value.items() if each is not None}
    elif value and isinstance(value, list) and all(isinstance(each, dict) for each in value):
        parts = {f"{at}[{each.get('name', i)}]": each for i, each in enumerate(value)}
        parts = parts if len(parts) == len(value) else {f"{at}[{i}]": each for i, each in enumerate(value)}
    else:
        return {at: value} if at else {}
    return {path: leaf for name, each in parts.items() for path, leaf in fields(each, name).items()}


def under(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it, once `.`, `..` and doubled slashes are resolved.

    Where the text alone cannot tell, this raises, so that the call is denied whichever way the rule asks.
    """
    for each in (path, folder):
        if not each.startswith("/") or "\0" in each:
            raise ValueError(f"under() needs absolute paths, and `{each}` is not one")
    inside = _lies_in(path, folder)
    if not inside and _lies_in(_folded(path), _folded(folder)):
        # Some file systems and servers take the two spellings for one name, and some do not.
        raise ValueError(f"`{path}` spells `{folder}` with other capitals or Unicode forms; spell it the same way")
    return inside


def _lies_in(path: str, folder: str) -> bool:
    return posixpath.commonpath([clean(path), clean(folder)]) == clean(folder)


def _folded(path: str) -> str:
    return unicodedata.normalize("NFD", path).casefold()


def pluck(items: list[Any], field: str) -> list[Any]:
    """That field of each item."""
    return [_field(item, field) for item in items]


def unique(items: list[Any], field: str | None = None) -> list[Any]:
    """The first of each group of items that are equal or, if `field` is given, whose field is."""
    first: dict[Any, Any] = {}
    for item in items:
        first.setdefault(_key(item if field is None else _field(item, field)), item)
    return list(first.values())


def intersect(items: list[Any], others: list[Any]) -> list[Any]:
    """The items that are also in `others`, in order and with any repeats."""
    wanted = set(map(_key, others))
    return [item for item in items if _key(item) in wanted]


def where_in(items: list[Any], fields: list[str], values: list[Any]) -> list[Any]:
    """The items in which any of the fields has one of the values."""
    wanted = set(map(_key, values))
    return [item for item in items if any(_key(_field(item, field)) in wanted for field in fields)]


def left_join(left: list[Any], left_field: str, right: list[Any], right_field: str) -> list[Any]:
    """`{left, right}` for each item of `left`: the item, and the items of `right` whose field equals its own."""
    groups = defaultdict(list)
    for item in right:
        groups[_key(_field(item, right_field))].append(item)
    return [{"left": item, "right": groups[_key(_field(item, left_field))]} for item in left]


def pairs(left: list[Any], right: list[Any]) -> list[Any]:
    """`{left, right}` for each position in two lists of one length."""
    if len(left) != len(right):
        raise ValueError(f"zip() needs lists of one length, and these have {len(left)} and {len(right)} items")
    return [{"left": one, "right": other} for one, other in zip(left, right, strict=True)]


def _field(item: Any, field: str) -> Any:
    if not isinstance(item, dict) or field not in item:
        raise ValueError(f"an item has no field `{field}`")
    return item[field]


def _key(value: Any) -> Any:
    """Equal for equal values. As in CEL, 1 is 1.0 and is not true."""
    if isinstance(value, dict):
        return frozenset((key, _key(each)) for key, each in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    return (bool, value) if isinstance(value, bool) else value
