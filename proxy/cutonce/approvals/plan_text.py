"""A plan's changes, script, calls and impact as lines: for a terminal to colour, or plain for a form or a chat."""

from collections.abc import Iterator, Sequence
from typing import Any

from cutonce.approvals import display, without_secrets
from cutonce.approvals.display import Line
from cutonce.approvals.grouping import grouped
from cutonce.calls.changes import Change, counts
from cutonce.ledger.records import PlanRecord
from cutonce.policy.fields import Risk
from cutonce.values.text import visible
from cutonce_adapters.base import Json

_Lines = Iterator[Line]


def heading(title: str) -> list[Line]:
    return [Line(0, "", ""), Line(0, title, "", "heading")]


def section(title: str, value: Any) -> _Lines:
    if value is not None:
        yield from heading(title)
        yield from display.outline(value, depth=1)


def changes(found: list[Change] | None, impact: Any = None, title: str = "Changes", *, whole: bool = False) -> _Lines:
    """The counts, then each group, or with `whole` each change. A text is left out if an `impact` has shown it."""
    yield from heading(title) if (tally := counts(found, impact) or {}) else ()
    for kind, actions in tally.items():
        yield Line(1, f"{visible(kind)}:", ", ".join(f"{count:,} {action}d" for action, count in actions.items()))
    for row in (each for group in grouped(found) for each in (whole and group.members) or [group]):
        note = row.odd_in and f"(unlike the rest in {visible(row.odd_in)})"
        yield Line(1, f"{row.action} {visible(row.resource)}", note, "warning" if note else "heading")
        for key, (old, new) in row.cells.items():
            words = {"create": new, "delete": old}.get(row.action, f"{old or 'none'} → {new or 'none'}")
            yield Line(2, f"{display.scalar(key)}:", words)
            if (text := row.diffs.get(key)) and (whole or not (isinstance(impact, str) or text.count("\n") > 60)):
                yield from display.outline(text, depth=3)


def calls(planned: Sequence[Json], depth: int = 0, gap: str = "", *, folds: bool = False) -> _Lines:
    """If it `folds`, the calls that give way to their changes are only counted."""
    yield from (Line(depth, f"{n:,} of", visible(kind)) for kind, n in display.folded(planned).items() if folds)
    for i, call in (each for each in enumerate(planned, 1) if not (folds and "inChanges" in each[1])):
        label, note = f"{i}. {visible(call['tool'])}", f"{gap}({display.reversibility(call)})"
        yield Line(depth, label, note, "warning" if call["risk"] == Risk.DESTRUCTIVE else "heading")
        yield from display.outline(display.arguments(call["args"], call) or "no arguments", depth=depth + 1)


def describe(record: PlanRecord) -> str:
    record = without_secrets.plan(record)
    said = [f"The agent asks to run {record.tool}, which is {record.risk}."]
    said += ["", str(display.capitalised(record.notice))] if record.notice else []
    script, impact = section("Script", display.script_of(record)), section("Impact", record.impact)
    lines = [*changes(record.changes, record.impact), *script, Line(0, "", ""), *calls(record.calls), *impact]
    return "\n".join([*map(visible, said), *(line.margin("| ") + line.words for line in lines)])
