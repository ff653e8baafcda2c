"""Plans and tables on a terminal. Nothing is ever read as markup."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.table import Table
from rich.text import Text

from cutonce.approvals import approvers, display, plan_text
from cutonce.approvals.display import Line
from cutonce.approvals.plan_view import PlanView
from cutonce.ledger.records import OPEN, State
from cutonce.values.text import counted, first_few, shortened, span, visible
from cutonce_adapters.base import Json

_STYLES = {"heading": "bold", "warning": "bold red", "added": "green", "removed": "red"}
_OF_A_STEP = {"args": "args", "error": "error", "undo": "to put it back"}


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


def print_lines(lines: Iterable[Line]) -> None:
    """Long lines are wrapped here and not by the terminal, so that none can start in the first column."""
    terminal = console()
    width, dim, rows = terminal.width, Style(dim=True), []
    for line in lines:
        margin, style = line.margin("│ "), Style.parse(_STYLES.get(line.kind, "none"))
        for i, part in enumerate(_wrapped(line.words.expandtabs(4), max(width - len(margin) - 2, 20), terminal)):
            rows += [Segment(margin + ("↳ " if i else ""), dim), Segment(part, style), Segment.line()]
    terminal.print(Segments(rows), soft_wrap=True)


def _wrapped(text: str, width: int, terminal: Console) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    return [part.plain for part in Text(text).wrap(terminal, width, overflow="fold")]


def print_notice(notice: str | None) -> None:
    if notice:
        console().print(f"  {visible(notice)}", style="bold yellow")


def print_calls(calls: Sequence[Json], more: str = "") -> None:
    """With `more`, which says how to see them all, those that give way to their changes are only counted."""
    title = counted(len(calls), "call") + more
    print_lines([*plan_text.heading(title), *plan_text.calls(calls, depth=1, gap=" ", folds=bool(more))])


def print_plan(view: PlanView, *, whole: bool = False) -> None:
    view = view.without_secrets()
    record, out = view.record, console()
    status = "partly undone" if view.status == "partly_undone" else view.status
    out.print(Text.assemble((f"Plan {record.id}", "bold"), f"  {status}"))
    print_notice(display.capitalised(record.notice))
    for name, fact in _facts(view):
        if fact:
            out.print(f"  {name:<12}{visible(str(fact))}", soft_wrap=True)
    if record.reason:
        print_lines(display.outline(record.reason, "reason:", 1))
    print_lines(plan_text.changes(*view.changes, whole=whole))
    print_lines(plan_text.section("Script", display.script_of(record)))
    is_brief, impact = display.folded(record.calls) and not whole, record.impact
    if is_brief and display.impacts_by_call(record):
        impact = [each for each, call in zip(impact, record.calls, strict=True) if "inChanges" not in call] or None
    if not (is_brief or display.shows_real_calls(record)):
        print_lines(plan_text.section("Shown to the agent", display.arguments(record.shown, *record.calls)))
    print_calls(record.calls, f" (for each one: cutonce show --full {record.id})" if is_brief else "")
    print_lines(plan_text.section("Impact", impact))
    if view.steps and not (is_brief and status in ("applied", "undone")):
        print_lines([*plan_text.heading("Steps"), *_steps(display.arguments(view.writes, *record.calls))])


def _facts(view: PlanView) -> list[tuple[str, object]]:
    record, now, waits = view.record, view.now, view.record.state is State.PENDING
    decisions = view.decisions if view.decisions[1:] or not record.decided_by else ()
    too_late = record.state is State.APPLIED and view.people("aborted")
    return [
        ("tool", record.tool),
        ("subject", ", ".join(first_few(record.subject or (), display.FEW))),
        ("caller", record.caller),
        ("session", record.session),
        ("backends", display.where(record)),
        ("risk", f"{record.risk}, gate {record.gate}"),
        ("made", f"{span(now - record.created_at)} ago"),
        ("expires", record.state_at(now) in OPEN and f"in {span(record.expires_at - now)}"),
        ("needs", waits and approvers.needed(record, view.decisions)),
        ("decided by", record.decided_by),
        ("resolved by", record.resolved_by),
        ("undoes", display.run_undone_by(record)),
        ("undone by", view.undo and f"{view.undo.id} ({display.status(view.undo, now)})"),
        *((each.kind, f"by {each.who}, {span(now - each.at)} ago ({each.route})") for each in decisions),
        ("too late", too_late and "all was written before the abort came"),
        *(("stays", each) for each in view.stays),
    ]


def _steps(writes: Sequence[Json]) -> Iterator[Line]:
    for i, write in enumerate(writes, 1):
        yield Line(1, "", f"{i}. {visible(write['tool'])}  {write['state']}")
        yield from display.outline({label: write[key] for key, label in _OF_A_STEP.items() if key in write}, depth=2)
