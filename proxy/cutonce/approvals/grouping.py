"""Changes as a person can take them in: like ones in groups, and the odd ones apart."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cutonce.approvals import without_secrets
from cutonce.approvals.display import FEW, scalar
from cutonce.calls.changes import UNKNOWN, Change
from cutonce.policy.functions import diff, fields
from cutonce.values.text import counted, first_few, shortened, words_in

_NUMBER = re.compile(r'"?(?:[-+](?=[\d,]+ line))?(-?\d[\d,]{0,23}(?:\.\d+)?)"?(?: lines?)?')


class Row(NamedTuple):
    """One change, or a group of its `members`. It is `odd_in` a field if that sets it apart from the rest."""

    action: str
    resource: str
    cells: dict[str, list[str]]
    """Each field before and after, in words, and empty where it is absent. For one of the `diffs`, a count of lines."""
    diffs: dict[str, str]
    members: Sequence["Row"] = ()
    odd_in: str = ""


def grouped(changes: Sequence[Change] | None) -> list[Row]:
    """Changes are alike if they do the same to one kind of thing, in the same fields. The odd ones come first."""
    alike, found = defaultdict(list), list[Row]()
    for row in map(_row, without_secrets.changes(changes) or ()):
        alike[row.resource.partition("/")[0], row.action, frozenset(row.cells)].append(row)
    for (kind, action, _), rows in alike.items():
        odd = dict(_odd(rows) if rows[FEW:] else ())
        for field in dict.fromkeys([*odd.values(), ""]):
            part = [row._replace(odd_in=field) for at, row in enumerate(rows) if odd.get(at, "") == field]
            cells = {key: [_spread([row.cells[key][side] for row in part]) for side in (0, 1)] for key in rows[0].cells}
            diffs = {key: _distinct(_edits(part, key)) for key in rows[0].diffs}
            found += [Row(action, f"{kind} ({len(part):,})", cells, diffs, part, field)] if part[FEW:] else part
    return sorted(found, key=lambda row: (not row.odd_in, row.action != "delete", bool(row.members)))


def _row(change: Change) -> Row:
    row, sides = Row(change["action"], change["resource"], {}, {}), [fields(change["before"]), fields(change["after"])]
    for name in sides[0] | sides[1]:
        old, new = (side.get(name, "") for side in sides)
        if isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
            row.diffs[name] = hunks = "" if new == UNKNOWN else diff(old, new).removeprefix("--- before\n+++ after\n")
            gone, added = (re.findall(rf"\n[{sign}](.*)", hunks) for sign in "-+")
            counts = [f"-{counted(len(gone), 'line')}", f"+{counted(len(added), 'line')}"]
            row.cells[name] = [counted(len(old.splitlines()), "line"), new] if new == UNKNOWN else counts
            row.cells.update({"line": [scalar(gone[0]), scalar(added[0])]} if len(gone) == len(added) == 1 else {})
        elif old != new or "[" not in name or "[redacted" in str(new):  # An update holds all of a list that differs.
            row.cells[name] = [scalar(side[name]) if name in side else "" for side in sides]
    return row


def _odd(rows: list[Row]) -> Iterator[tuple[int, str]]:
    """The place and the field of each value, rise or fall that is rare, or lies far from the rest."""
    for name in rows[0].cells:
        sides = [[row.cells[name][side] for row in rows] for side in (0, 1)]
        numeric = [[] if words_in(name)[-1:] == ["id"] else _numbers(each) for each in sides]
        steps = [new - old for old, new in zip(*numeric, strict=False)]
        for numbers in filter(None, [*numeric, steps]):
            low, *_, high = statistics.quantiles(numbers, n=10 if numbers[20:] else 4, method="inclusive")
            yield from ((at, name) for at, n in enumerate(numbers) if max(low - n, n - high) > 3 * (high - low) + 1e-9)
        texts = (sides[side] for side in (0, 1) if not numeric[side])
        for values in *texts, [str(each > 0) for each in steps], _edits(rows, name):
            tally = Counter(values)
            rare = [(at, name) for at, each in enumerate(values) if tally[each] <= max(len(rows) // 50, 1)]
            yield from rare if len(rare) <= max(len(rows) // 20, 1) else ()


def _edits(rows: list[Row], name: str) -> list[str]:
    """The lines that each removes and adds in a text, without their place."""
    return ["".join(re.findall(r"\n[-+].*", row.diffs[name])) if name in row.diffs else "" for row in rows]


def _distinct(edits: list[str]) -> str:
    hunks = [f"@@ in {n:,} of them @@{shortened(edit, 400)}" for edit, n in Counter(edits).most_common() if edit]
    return "\n".join(first_few(hunks, FEW))


def _numbers(cells: list[str]) -> list[float]:
    """Empty unless all are numbers. A database gives its decimals as text."""
    found = list(map(_NUMBER.fullmatch, cells))
    return [float(each[1].replace(",", "")) for each in found if each] if all(found) else []


def _spread(cells: list[str]) -> str:
    if len(tally := Counter(cells)) > 1 and (numbers := sorted(zip(_numbers(cells), cells, strict=False))):
        return f"{numbers[0][1]} to {numbers[-1][1]}"
    if len(tally) > max(FEW, min(len(cells) // 4, 20)):
        return f"{len(tally):,} values, such as {shortened(cells[0], 60)}"
    return ", ".join(f"{each or 'none'} ({n:,})" if n < len(cells) else each for each, n in tally.most_common())
