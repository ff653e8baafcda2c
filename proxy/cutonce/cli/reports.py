"""What `usage`, `suggest` and `replay` found, for people. Each function takes what `--json` would print."""

import textwrap
from collections.abc import Iterator

import click
from rich.text import Text

from cutonce.cli import terminal
from cutonce.policy.writer import block, comment
from cutonce.values.text import counted, shortened, visible
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text

_BAR = 12
_COUNTS = {"CALLS": "calls", "ERRORS": "errors", "REFUSED": "refusals"}
_COSTS = {"P50 MS": "medianMs", "P95 MS": "p95Ms", "RESULT BYTES": "resultBytes", "DEF. BYTES": "definitionBytes"}
_NO_DRAFTS = "No sequence recurs with values flowing through it. Only calls logged with `audit.outlines` can show one."
_HEADINGS = {"loosened": "Loosened", "tightened": "Tightened", "changed": "Same gate", "undecided": "Not decided"}


def print_usage(report: Json) -> None:
    if not report["tools"]:
        return
    most, columns = report["tools"][0]["calls"], _COUNTS | _COSTS
    rows = [
        [_name(tool), Text("█" * (_BAR * tool["calls"] // most) or "▏", "cyan")]
        + [f"{tool[key]:,}" for key in columns.values()]
        for tool in report["tools"]
    ]
    terminal.print_table(["TOOL", "", *columns], rows, right=list(columns))
    if unused := report["neverCalled"]:
        click.echo()
        rows = [[_name(tool), f"{tool['definitionBytes']:,}"] for tool in unused]
        terminal.print_table(["NEVER CALLED", "DEF. BYTES"], rows, right=["DEF. BYTES"])
    sizes = report["definitionBytes"]
    click.echo(
        f"\n{_calls(report)}. Definitions: {sizes['before']:,} bytes before the policy, {sizes['after']:,} after."
    )


def print_suggestions(report: Json) -> None:
    """All of it is YAML, so it can be saved or pasted as it is."""
    lines = ["intents:"] if report["drafts"] else _remark(_NO_DRAFTS)
    for draft in report["drafts"]:
        body = [*_evidence(draft), *block({draft["name"]: draft["intent"]})]
        lines += [*(f"  {line}" for line in body), ""]
    for heading, entries in _advice(report).items():
        lines += ["", *_remark(heading), *(comment(f"  {entry}") for entry in entries)] if entries else []
    click.echo("\n".join(lines).replace("\n\n\n", "\n\n").rstrip())


def print_replay(report: Json) -> None:
    out = terminal.console()
    for kind, heading in _HEADINGS.items():
        if changes := report[kind]:
            out.print(heading, style="bold red" if kind == "loosened" else "bold")
        for each in changes:
            gates = each["before"] if kind == "changed" else f"{each['before']} -> {each['after']}"
            lines = [f"{each['tool']}: {gates}{' (may loosen)' if each.get('mayLoosen') else ''}, {_calls(each)}"]
            why = ": ".join(filter(None, [each["place"], each["reason"]]))
            example = each["example"]
            if why:
                lines.append(f"  {why}")
            if example["args"]:
                lines.append(f"  as {example['caller']} called it: {_short(example['args'])}")
            out.print(*(f"  {visible(line)}" for line in lines), sep="\n", soft_wrap=True)
        if changes:
            out.print()
    counts = ", ".join(f"{sum(each['calls'] for each in report[kind]):,} {kind}" for kind in _HEADINGS)
    out.print(f"{_calls(report)}: {counts}, {report['unchanged']:,} unchanged.", soft_wrap=True)
    for each in report["skipped"]:
        out.print(visible(f"{_calls(each)} left out: {each['reason']}."), soft_wrap=True)


def _evidence(draft: Json) -> Iterator[str]:
    about, or_more = ("about ", " or more") if draft["estimated"] else ("", "")
    yield from _remark(
        f"Seen {about}{draft['runs']:,} times, from {counted(draft['callers'], 'caller')}{or_more}: "
        f"{about}{_calls(draft)}. It would have saved {about}{draft['roundTripsSaved']:,} round trips."
    )
    yield comment(f"Steps: {' -> '.join(draft['tools'])}")
    if draft["example"]:
        yield comment(f"Its input in the latest run: {_short(draft['example'])}")
    yield from (line for note in draft["notes"] for line in _remark(note))


def _advice(report: Json) -> dict[str, list[str]]:
    return {
        "These overlap. Consider one tool for each group, under `merges`:": [
            f"{', '.join(each['tools'])} ({each['definitionBytes']:,} bytes)" for each in report["overlapping"]
        ],
        "These were never called. Consider removing them. A tool with `hidden: true` stays usable in intents:": [
            f"{each['target'] or _name(each)} ({each['definitionBytes']:,} bytes)" for each in report["unused"]
        ],
        "These are mostly refused. Say in the description what is allowed, or hide them:": [
            f"{each['tool']}: {each['refusals']:,} of {_calls(each)}. Most often: {_short(each['reason'] or '')}"
            for each in report["refused"]
        ],
    }


def _remark(text: str) -> list[str]:
    return [comment(line) for line in textwrap.wrap(text, 110)]


def _name(tool: Json) -> str:
    return str(tool["tool"]) + (f" ({tool['kind']})" if tool["kind"] not in ("tool", None) else "")


def _calls(group: Json) -> str:
    return counted(group["calls"], "call")


def _short(value: object) -> str:
    return shortened(to_text(value), 160)
