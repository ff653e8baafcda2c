"""Commands that measure: the ledger's calls, and two evaluations."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cutonce.cli.common import json_option, load_policy, open_ledger, policy_option, print_json, say, since_option

if TYPE_CHECKING:
    from cutonce.insight.history import History

_QUICK = 20_000
"""With fewer calls than this, no progress bar is shown."""


@contextlib.asynccontextmanager
async def _history(path: Path | None, since: float | None) -> AsyncIterator["History"]:
    from cutonce.insight.history import History

    async with open_ledger(path, create=True) as ledger:
        history = History(ledger.database, since)
        if await history.is_empty():
            click.echo(
                f"There are no calls in {ledger.database.name}{'' if since is None else ' since then'}.", err=True
            )
        yield history


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """On stderr. Where that is no terminal, the finished bar is printed once."""
    from rich import progress
    from rich.console import Console

    columns = (*progress.Progress.get_default_columns(), progress.MofNCompleteColumn())
    with progress.Progress(*columns, console=Console(stderr=True), disable=total < _QUICK, refresh_per_second=4) as bar:
        task = bar.add_task("Reading calls", total=total)
        yield lambda calls: bar.advance(task, calls)


@click.command()
@policy_option
@since_option
@json_option
async def usage(path: Path | None, since: float | None, as_json: bool) -> None:
    """Count each tool's calls, errors, time and bytes."""
    from cutonce.cli import reports
    from cutonce.insight.usage import measure

    async with _history(path, since) as history:
        report = (await measure(history)).as_json()
    (print_json if as_json else reports.print_usage)(report)


@click.command()
@policy_option
@since_option
@json_option
async def suggest(path: Path | None, since: float | None, as_json: bool) -> None:
    """Draft intents from calls that recur, and point out tools to merge or hide.

    The output is YAML to paste into a policy, with the evidence in comments.
    """
    from cutonce.cli import reports
    from cutonce.insight import advice
    from cutonce.insight.suggest import draft_intents
    from cutonce.insight.usage import measure

    async with _history(path, since) as history:
        with _progress(await history.count(worked=True)) as advance:
            drafts = await draft_intents(history, advance)
        report = {"drafts": [each.as_json() for each in drafts]} | await advice.advise(history, await measure(history))
    (print_json if as_json else reports.print_suggestions)(report)


@click.command()
@policy_option
@since_option
@click.option("--strict", is_flag=True, help="Fail if a gate is loosened, or may be.")
@json_option
async def replay(path: Path | None, since: float | None, strict: bool, as_json: bool) -> None:
    """Decide the logged calls again under a policy, and list what changes. No tool is called."""
    from cutonce.cli import reports
    from cutonce.insight.replay import replay_calls

    file = load_policy(path, detached=True)
    async with _history(path, since) as history:
        with _progress(await history.count()) as advance:
            report = (await replay_calls(history, file, advance)).as_json()
    (print_json if as_json else reports.print_replay)(report)
    if strict and (report["loosened"] or any(each["mayLoosen"] for each in report["undecided"])):
        raise SystemExit(1)


@click.command()
@click.argument("a", type=click.Path(path_type=Path))
@click.argument("b", type=click.Path(path_type=Path))
@click.option("--seed", default=0, show_default=True, help="For the permutation test.")
@json_option
def compare(a: Path, b: Path, seed: int, as_json: bool) -> None:
    """Say whether two evaluations differ by more than noise.

    A and B are JSON Lines or CSV files with a run per row, holding `passed` and any numbers.
    """
    from cutonce.cli import terminal
    from cutonce.insight.compare import findings, runs

    before = runs.read(a)
    after = runs.read(b).spelled_like(before)
    for column in sorted(before.numbers.keys() ^ after.numbers.keys()):
        say(f"`{column}` is left out: it has numbers in only one of the files.", err=True)
    found = findings.compare(before, after, seed)
    if as_json:
        print_json({name: {"a": x.a, "b": x.b, "change": x.change, "p": x.p} for name, x in found.items()})
        return
    rows = []
    for name, each in found.items():
        if name == runs.PASSED:
            cells = [*(f"{sum(x.passed)}/{len(x.passed)}" for x in (before, after)), f"{each.change * 100:+.1f} points"]
        else:
            share = f" ({each.change / abs(each.a):+.0%})" if each.a else ""
            cells = [f"{each.a:,.7g}", f"{each.b:,.7g}", f"{each.change:+,.6g}{share}"]
        rows.append([name, *cells, f"{each.p:.3f}" if each.p >= 0.001 else "<0.001", each.reading(len(found))])
    terminal.print_table(["COLUMN", "A", "B", "CHANGE", "P", "READING"], rows, right=["A", "B", "CHANGE", "P"])
