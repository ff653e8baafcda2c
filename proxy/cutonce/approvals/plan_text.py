"""A plan's script, calls and impact as lines: for a terminal to colour, or plain for a form or a chat message."""

from collections.abc import Iterator, Sequence
from typing import Any

from cutonce.approvals import display, without_secrets
from cutonce.approvals.display import Line
from cutonce.ledger.records import PlanRecord
from cutonce.policy.fields import Risk
from cutonce.values.text import visible
from cutonce_adapters.base import Json


def heading(title: str) -> list[Line]:
    return [Line(0, "", ""), Line(0, title, "", "heading")]


def section(title: str, value: Any) -> Iterator[Line]:
    if value is not None:
        yield from heading(title)
        yield from display.outline(value, depth=1)


def calls(planned: Sequence[Json], depth: int = 0, gap: str = "") -> Iterator[Line]:
    for i, call in enumerate(planned, 1):
        label, note = f"{i}. {visible(call['tool'])}", f"{gap}({display.reversibility(call)})"
        yield Line(depth, label, note, "warning" if call["risk"] == Risk.DESTRUCTIVE else "heading")
        yield from display.outline(display.arguments(call["args"], call) or "no arguments", depth=depth + 1)


def describe(record: PlanRecord) -> str:
    record = without_secrets.plan(record)
    said = [f"The agent asks to run {record.tool}, which is {record.risk}."]
    said += ["", str(display.capitalised(record.notice))] if record.notice else []
    script, impact = section("Script", display.script_of(record)), section("Impact", record.impact)
    changes = section("Changes", display.shown_changes(record))
    lines = [*script, Line(0, "", ""), *calls(record.calls), *changes, *impact]
    return "\n".join([*map(visible, said), *(line.margin("| ") + line.words for line in lines)])
