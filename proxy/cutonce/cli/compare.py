"""The command that compares two evaluations."""

from pathlib import Path

import click

from cutonce.cli.common import json_option, print_json, say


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
