"""Functions on lists for expressions. Each takes linear time, where CEL's own way of saying it is quadratic."""

from collections import defaultdict
from typing import Any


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
