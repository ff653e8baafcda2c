"""Scores the rating of shell commands against labels, and times it.

    python benchmarks/shell.py [FILE]... [--misses]

Without a file it takes those in benchmarks/commands. No command is run. Each is rated at the root of a small git
project, which is made in a scratch folder under the current one, as what lies in /tmp is rated differently.
"""

import os
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from cutonce.checkpoints.project import Project
from cutonce.shell.findings import RISKS
from cutonce.shell.rating import rate

SETS = sorted((Path(__file__).parent / "commands").glob("*.txt"), reverse=True)
FILES = {
    **dict.fromkeys(["README.md", "a.txt", "package.json", "src/app.py", "docs/index.md", "logs/dev.log"], "text\n"),
    **dict.fromkeys([".env", "build/app.o", "node_modules/a/index.js", "vendor/lib/a.c", "../other/notes.txt"], "x\n"),
    ".gitignore": ".env\nbuild\nnode_modules\n",
    "migrations/001.sql": "CREATE TABLE t (id int);\n",
    "migrations/002.sql": "DROP TABLE t;\n",
}


def labelled(path: Path) -> Iterator[tuple[str, str]]:
    label = ""
    for line in path.read_text(encoding="utf-8-sig").splitlines():
        if heading := re.fullmatch(rf"\[({'|'.join(RISKS)})\]", line):
            label = heading[1]
        elif label and line:
            yield label, line.replace("⏎", "\n")


def make_project(folder: Path) -> Project:
    root = folder / "project"
    for name, text in FILES.items():
        (path := Path(os.path.normpath(root / name))).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    (root / "outside").symlink_to(folder / "other")
    for repository in (root, root / "vendor/lib"):
        subprocess.run(["git", "init", "-q", repository], check=True)
    return Project.at(root)


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--misses", is_flag=True, help="List each wrong rating.")
def main(files: tuple[Path, ...], misses: bool) -> None:
    with tempfile.TemporaryDirectory(dir=".") as folder:
        project = make_project(Path(folder).resolve())
        for path in files or SETS:
            score(path, project, misses)


def score(path: Path, project: Project, misses: bool) -> None:
    counts: Counter[tuple[str, str]] = Counter()
    times = []
    for label, command in labelled(path):
        rating = rate(command, project.root, project)
        started = time.process_time()
        rate(command, project.root, project)
        times.append((time.process_time() - started) * 1e6)
        counts[label, rating.risk] += 1
        if misses and rating.risk != label:
            print(f"{label}, rated {rating.risk}: {command!r}\n    {rating.reason}")
    if len(times) < 2:
        raise click.UsageError(f"{path} needs commands, each under a label such as [read].")
    print(f"{path.name}: {len(times)} commands")
    for title, labels, risk in (
        ("Destructive commands held", RISKS[2:], "destructive"),
        ("Ordinary commands held", RISKS[:2], "destructive"),
        ("Commands that write, rated read", RISKS[1:], "read"),
        ("Reads rated read", RISKS[:1], "read"),
    ):
        part = sum(counts[label, risk] for label in labels)
        whole = sum(counts[label, each] for label in labels for each in RISKS)
        print(f"  {title}: {part} of {whole} ({part / max(whole, 1):.1%})")
    slow = statistics.quantiles(times, n=100)[98]
    print(f"  CPU time: median {statistics.median(times):.0f} µs, 99th percentile {slow:.0f} µs")


if __name__ == "__main__":
    main()
