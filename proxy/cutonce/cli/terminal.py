"""Plans and tables on a terminal. Nothing is ever read as markup."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cutonce.approvals import display
from cutonce.ledger.events import Event
from cutonce.ledger.records import OPEN, PlanRecord, State, StepRecord
from cutonce.text import counted, shortened, span, visible

_STYLES = {"added": "green", "removed": "red"}


def console() -> Console:
    terminal = Console(markup=False, emoji=False, highlight=False)
    if not terminal.is_terminal:
        terminal.width = 200
    return terminal


def short(text: str) -> str:
    return shortened(text, 60)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[Any]], *, right: Sequence[str] = ()) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        # An id that is folded cannot be copied.
        table.add_column(
            heading, justify="right" if heading in right else "left", overflow="fold", no_wrap=heading == "ID"
        )
    for row in rows:
        table.add_row(
            *(cell if isinstance(cell, Text) else Text(visible("" if cell is None else str(cell))) for cell in row)
        )
    console().print(table)


def print_value(value: Any, label: str = "", depth: int = 0) -> None:
    """Long lines are wrapped here and not by the terminal, so that none can start in the first column."""
    terminal = console()
    width, dim, rows = terminal.width, Style(dim=True), []
    for line in display.outline(value, label, depth):
        margin = "  " * min(line.depth, 12) + ("" if line.kind == "value" else "│ ")
        text = f"{line.label} {line.text}".strip() if line.kind == "value" else line.text.expandtabs(4)
        style = Style.parse(_STYLES.get(line.kind, "none"))
        for i, part in enumerate(_wrapped(text, max(width - len(margin) - 2, 20), terminal)):
            rows += [Segment(margin + ("↳ " if i else ""), dim), Segment(part, style), Segment.line()]
    terminal.print(Segments(rows), soft_wrap=True)


def _wrapped(text: str, width: int, terminal: Console) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [part.plain for part in Text(text).wrap(terminal, width, overflow="fold")]


def print_notice(notice: str | None) -> None:
    if notice:
        console().print(f"  {visible(notice)}", style="bold yellow")


def print_calls(calls: list[dict[str, Any]], impact: Any) -> None:
    out = console()
    out.print(f"\n{counted(len(calls), 'call')}", style="bold")
    for i, call in enumerate(calls, 1):
        note = display.reversibility(call) + ("; once for each item known after apply" if "forEach" in call else "")
        warning = "red" if call["risk"] == "destructive" else "dim"
        out.print(Text.assemble(f"  {i}. ", (visible(call["tool"]), "bold"), (f"  ({note})", warning)))
        print_value(call["args"] or "no arguments", depth=3)
    if impact is not None:
        out.print("\nImpact", style="bold")
        print_value(impact, depth=1)


def print_plan(
    record: PlanRecord,
    now: float,
    steps: Sequence[StepRecord] = (),
    undo: PlanRecord | None = None,
    decisions: Sequence[Event] = (),
) -> None:
    out = console()
    status = "partly undone" if display.is_partly_undone(record, steps, undo) else display.status(record, now)
    out.print(Text.assemble((f"Plan {record.id}", "bold"), f"  {status}"))
    print_notice(display.sentence(record.notice))
    facts = {
        "tool": record.tool,
        "subject": ", ".join(record.subject or ()),
        "caller": record.caller,
        "session": record.session,
        "backends": ", ".join(f"{name} ({where})" for name, where in display.backends(record).items()),
        "risk": f"{record.risk}, gate {record.gate}",
        "made": f"{span(now - record.created_at)} ago",
        "expires": record.state_at(now) in OPEN and f"in {span(record.expires_at - now)}",
        "needs": record.state is State.PENDING and display.approvers_needed(record),
        "decided by": record.decided_by,
        "resolved by": record.resolved_by,
        "undoes": record.undoes,
        "undone by": undo and f"{undo.id} ({display.status(undo, now)})",
    }
    for name, fact in facts.items():
        if fact:
            out.print(f"  {name:<12}{visible(str(fact))}", soft_wrap=True)
    for each in decisions if len(decisions) > 1 or record.state is State.PENDING else ():
        out.print(visible(f"  {each.kind:<12}by {each.who}, {span(now - each.at)} ago ({each.route})"), soft_wrap=True)
    if record.reason:
        print_value(record.reason, "reason:", 1)
    if code := display.script_of(record):
        out.print("\nScript", style="bold")
        print_value(code, depth=1)
    if not display.shows_real_calls(record):
        out.print("\nShown to the agent", style="bold")
        print_value(record.shown, depth=1)
    print_calls(record.calls, record.impact)
    if steps:
        out.print("\nSteps", style="bold")
    for step in steps:
        out.print(f"  {step.number + 1}. {visible(step.tool)}  {step.state}")
        shown, labels = display.step_as_json(record, step), {"args": "args", "error": "error", "undo": "to put it back"}
        print_value({label: shown[key] for key, label in labels.items() if key in shown}, depth=3)
