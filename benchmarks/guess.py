"""Scores the risk guess against labels.

    python benchmarks/guess.py FOLDER [LABELS] [--misses]

FOLDER holds one saved `tools/list` result a server, as SERVER.json. LABELS (default FOLDER/labels.tsv) has the
tab-separated columns `server`, `tool` and `label`: `read`, `write`, `destructive`, or `depends` (on the arguments).
"""

import csv
from collections import Counter
from pathlib import Path

import click

from cutonce.catalog.guess.guess import guess
from cutonce.errors import UserError
from cutonce.onboarding.files import saved_tools
from cutonce.policy.fields import Risk

ACCEPTED = {
    "read": {Risk.READ},
    "write": {Risk.REVERSIBLE, Risk.DESTRUCTIVE},
    "destructive": {Risk.DESTRUCTIVE},
    "depends": {Risk.REVERSIBLE, Risk.DESTRUCTIVE},
}


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("labels", type=click.Path(exists=True, dir_okay=False, path_type=Path), required=False)
@click.option("--misses", is_flag=True, help="List each wrong guess.")
def main(folder: Path, labels: Path | None, misses: bool) -> None:
    try:
        tools = {(path.stem, tool["name"]): tool for path in folder.glob("*.json") for tool in saved_tools(path)}
        rows = (labels or folder / "labels.tsv").read_text(encoding="utf-8-sig").splitlines()
    except (UserError, OSError) as error:
        raise click.UsageError(str(error)) from None
    counts: Counter[tuple[str, Risk]] = Counter()
    for row in csv.DictReader(rows, delimiter="\t"):
        key, label = (row.get("server"), row.get("tool")), row.get("label")
        if key not in tools or label not in ACCEPTED:
            raise click.UsageError(f"This row needs a tool from the folder and one of {', '.join(ACCEPTED)}: {row}")
        risk, reason = guess(tools[key])
        counts[label, risk] += 1
        if misses and risk not in ACCEPTED[label]:
            print(f"{'.'.join(key)}: {label}, guessed {risk} because {reason}")

    print(f"{'label':12}", *(f"{risk:>12}" for risk in Risk))
    for label in ACCEPTED:
        print(f"{label:12}", *(f"{counts[label, risk]:12}" for risk in Risk))
    for title, labelled, risk in (
        ("Reads that pass", ["read"], Risk.READ),
        ("Destructive tools caught", ["destructive"], Risk.DESTRUCTIVE),
        ("Other tools that pass as reads", ["write", "destructive", "depends"], Risk.READ),
    ):
        part = sum(counts[label, risk] for label in labelled)
        whole = sum(counts[label, each] for label in labelled for each in Risk)
        print(f"{title}: {part} of {whole} ({part / max(whole, 1):.1%})")


if __name__ == "__main__":
    main()
