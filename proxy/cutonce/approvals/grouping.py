"""Changes as a person can take them in: like ones in groups, and the odd ones apart."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cutonce.approvals.display import scalar
from cutonce.calls.changes import UNKNOWN, Change
from cutonce.policy.functions import diff, fields
from cutonce.values.text import counted, shortened

FEW = 5
"""Up to so many things are shown one by one."""
_NUMBER = re.compile(r'"?([-+]?\d{1,18}(?:\.\d+)?)"?(?: lines?)?')


class Row(NamedTuple):
    resource: str
    cells: dict[str, list[str]]
    """Each field before and after, in words. A side that lacks the field is empty."""
    diffs: dict[str, str]
    """Of the fields that hold a text. Their cells count lines."""


class Group(NamedTuple):
    action: str
    rows: list[Row]
    is_odd: bool

    def whole(self) -> Row:
        """One row that speaks for all."""
        name, cells, _ = self.rows[0]
        spreads = {key: [_spread([row.cells[key][side] for row in self.rows]) for side in (0, 1)] for key in cells}
        return Row(f"{len(self.rows):,} × {name.partition('/')[0]}", spreads, {}) if self.rows[1:] else self.rows[0]


def grouped(changes: Sequence[Change] | None) -> list[Group]:
    """Changes are alike if they do the same to one kind of thing, in the same fields. The odd ones come first."""
    alike: defaultdict[tuple[str, str, frozenset[str]], list[Row]] = defaultdict(list)
    kinds = Counter(each["resource"].partition("/")[0] for each in changes or ())
    for change in changes or ():
        row = _row(change)
        alike[row.resource.partition("/")[0], change["action"], frozenset(row.cells)].append(row)
    groups = []
    for (kind, action, _), rows in alike.items():
        odd = set(_odd(rows) if len(rows) > FEW else ())
        usual, is_rare = [row for at, row in enumerate(rows) if at not in odd], len(rows) * 20 <= kinds[kind]
        for part, is_odd in ([rows[at] for at in sorted(odd)], True), (usual, is_rare and len(rows) <= FEW):
            groups += [Group(action, each, is_odd) for each in ([part] if part[FEW:] else ([row] for row in part))]
    return sorted(groups, key=lambda group: (not group.is_odd, group.action != "delete"))


def _row(change: Change) -> Row:
    row, sides = Row(change["resource"], {}, {}), [fields(change["before"] or {}), fields(change["after"] or {})]
    for name in sides[0] | sides[1]:
        old, new = (side.get(name, "") for side in sides)
        is_text = (
            isinstance(old, str)
            and isinstance(new, str)
            and ("\n" in old + new or row.resource[:5] + name == "file/text")
        )
        if is_text and new == UNKNOWN:
            row.cells[name] = [counted(len(old.splitlines()), "line"), new]
        elif is_text:
            row.diffs[name] = hunks = diff(old, new).removeprefix("--- before\n+++ after\n")
            row.cells[name] = [sign + counted(hunks.count(f"\n{sign}"), "line") for sign in "-+"]
        elif old != new or "[" not in name or "[redacted" in str(new):  # An update has all of a list that differs.
            row.cells[name] = [scalar(side[name]) if name in side else "" for side in sides]
    return row


def _odd(rows: list[Row]) -> Iterator[int]:
    """The places of those with a value, or a rise or fall, that is rare or lies far from the rest."""
    for name in rows[0].cells:
        old, new = ([row.cells[name][side] for row in rows] for side in (0, 1))
        before, after = _numbers(old), _numbers(new)
        steps = [b - a for a, b in zip(before, after, strict=False)]
        for numbers in filter(None, (before, after, steps)):
            low, *_, high = statistics.quantiles(numbers, n=10 if numbers[20:] else 4, method="inclusive")
            room = 3 * (high - low) + 1e-9
            yield from (at for at, each in enumerate(numbers) if not low - room <= each <= high + room)
        for values in (() if before else old), (() if after else new), [str(each > 0) for each in steps]:
            tally = Counter(values)
            rare = [at for at, each in enumerate(values) if tally[each] <= max(len(rows) // 50, 1)]
            yield from rare if len(rare) <= max(len(rows) // 20, 1) else ()


def _numbers(cells: list[str]) -> list[float]:
    """Empty unless all are numbers. A database gives its decimals as text."""
    found = list(map(_NUMBER.fullmatch, cells))
    return [float(each[1]) for each in found if each] if all(found) else []


def _spread(cells: list[str]) -> str:
    if len(tally := Counter(cells)) == 1:
        return cells[0]
    if numbers := sorted(zip(map(abs if "line" in cells[0] else float, _numbers(cells)), cells, strict=False)):
        return f"{numbers[0][1]} to {numbers[-1][1]}"
    if len(tally) > FEW:
        return f"{len(tally):,} values, such as {shortened(cells[0], 60)}"
    return ", ".join(f"{shortened(each, 60) or 'none'} ({count:,})" for each, count in tally.most_common())
