"""Scores the search behind `find` on GitHub's API.

    python -m benchmarks.find DESCRIPTION [--set tune|fresh] [--misses]

DESCRIPTION is GitHub's OpenAPI description: `generated/api.github.com.json` in npm's `@octokit/openapi` 24.0.0.
`find.tsv` has model-written, model-labelled queries, with the operations that answer each. Tune on the set `tune` only.
Once the set `fresh` has guided a change, move it to `tune` and write a new one.
"""

import asyncio
import csv
import re
import statistics
import time
from pathlib import Path

import click

from cutonce.catalog.catalog import Catalog
from cutonce.catalog.search import ToolIndex
from cutonce.catalog.signatures import signature
from cutonce.policy.loading import load_text
from cutonce_adapters.openapi.backend import OpenApiBackend, Service
from cutonce_adapters.wire import encode

SHOWN = 5
POLICY = b"{version: 1, builtins: [apply, find, script, undo], backends: {github: {command: unused}}}"


async def tools_of(description: Path) -> tuple[list[dict], list[str]]:
    """The tools, and the names of those that the adapter withholds. A query for one of those counts as a miss."""
    backend = OpenApiBackend("github", Service(description), timeout=1, limit=1, scrub=str)
    backend.start()
    await backend.settled.wait()
    problem = backend.problem
    await backend.close()
    if problem:
        raise click.UsageError(problem)
    return backend.tools, list(backend.withheld)


def letters(name: str) -> str:
    """The same for an operation's id and its tool's name."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


@click.command(help=__doc__)
@click.argument("description", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--set", "sets", type=click.Choice(["tune", "fresh"]), multiple=True, default=["tune", "fresh"])
@click.option("--misses", is_flag=True, help="List each query whose tool is not among the first five.")
def main(description: Path, sets: list[str], misses: bool) -> None:
    tools, withheld = asyncio.run(tools_of(description))
    queries = list(csv.DictReader(Path(__file__).with_suffix(".tsv").read_text().splitlines(), delimiter="\t"))
    known = {letters(tool["name"]) for tool in tools} | set(map(letters, withheld))
    if absent := [each for row in queries for each in row["operations"].split() if letters(each) not in known]:
        raise click.UsageError(f"The description has no {', '.join(absent)}. Use the version that --help names.")

    start = time.process_time()
    index = ToolIndex(tools)
    built = time.process_time() - start
    sizes = {tool["name"]: len(signature(tool).encode()) for tool in tools}
    print(f"{len(tools):,} tools, {len(encode(tools)):,} bytes of definitions, indexed in {built * 1000:.0f} ms of CPU")
    listed = Catalog(load_text(POLICY, "policy", Path.cwd()).policy, {"github": tools}).definitions
    print(f"With `find`, agents are shown {len(listed)} tools, in {len(encode(listed)):,} bytes")
    print(f"A signature has {statistics.median(sizes.values()):.0f} bytes at the median, {max(sizes.values())} at most")

    for name in sets:
        rows = [row for row in queries if row["set"] == name]
        start = time.process_time()
        answers = [index.search(row["query"], SHOWN) for row in rows]
        each_took = (time.process_time() - start) / len(rows)
        first = shown = 0
        for row, found in zip(rows, answers, strict=True):
            hits = [letters(each) in map(letters, row["operations"].split()) for each in found]
            first += any(hits[:1])
            shown += any(hits)
            if misses and not any(hits):
                print(f"  {row['query']}: wanted {row['operations']}, found {' '.join(found)}")
        read = statistics.mean(sum(sizes[each] for each in found) for found in answers)
        print(
            f"{name}: of {len(rows)} queries, {first} first and {shown} in the first {SHOWN};",
            f"{each_took * 1000:.1f} ms of CPU and {read:.0f} bytes of signatures a query",
        )


if __name__ == "__main__":
    main()
