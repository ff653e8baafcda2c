"""Commands for writing a policy."""

import contextlib
from pathlib import Path

import click

from cutonce.cli.conventions import asynchronous, json_option, load_policy, policy_option
from cutonce.errors import NotPossible


@click.command()
@policy_option
@click.option("--offline", is_flag=True, help="Start no backend.")
@asynchronous
async def check(path: Path | None, offline: bool) -> None:
    """Validate a policy, and compare it with its backends' tools."""
    from cutonce.catalog.catalog import Catalog
    from cutonce.catalog.inspection import inspected
    from cutonce.catalog.review import review
    from cutonce.policy.source import PolicyError
    from cutonce.text import visible

    file = load_policy(path)
    async with contextlib.nullcontext({}) if offline else inspected(file) as links:
        catalog = Catalog(file.policy, {name: link.backend.tools for name, link in links.items()})
        errors, warnings = review(file, catalog, links)
        down = [
            f"{file.place('backends', name)}: The backend `{name}` is down: {link.backend.problem}"
            for name, link in links.items()
            if link.backend.problem
        ]
    for warning in warnings:
        click.echo(visible(f"{warning.place}: warning: {warning.message}"), err=True)
    if errors:
        raise PolicyError(errors)
    if down:
        raise NotPossible("\n".join(down))
    click.echo("The policy is good.")


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@json_option
@asynchronous
async def test(files: tuple[Path, ...], as_json: bool) -> None:
    """Run policy tests against mocks. No backend starts."""
    import logging

    from cutonce.authoring.differences import shown
    from cutonce.authoring.suites import load_suite
    from cutonce.authoring.trials import run_suite
    from cutonce.policy.source import PolicyError

    logging.getLogger("cutonce").addHandler(logging.NullHandler())  # A test's pending plan is nobody's to approve.
    suites, problems = [], []
    for path in files:
        try:
            suites.append((path, load_suite(path)))
        except PolicyError as error:
            problems += error.problems
    if problems:
        raise PolicyError(problems)
    report = []
    for path, suite in suites:
        for outcome in await run_suite(suite):
            failures = list(map(str, outcome.failures))
            report.append({"file": str(path), "name": outcome.name, "passed": not failures, "failures": failures})
            if not as_json:
                details = failures + [f"The answer was {shown(outcome.answer)}"] * (outcome.answer is not None)
                _say(f"{'FAIL' if failures else 'ok  '}  {path}: {outcome.name}", *(f"      {x}" for x in details))
    failed = sum(not each["passed"] for each in report)
    if as_json:
        _say_json(report)
    else:
        _say(f"{len(report) - failed} passed, {failed} failed.")
    if failed:
        raise SystemExit(1)


def _say(*lines: str, err: bool = False) -> None:
    from cutonce.text import visible

    for line in lines:
        click.echo(visible(line), err=err)


def _say_json(value: object) -> None:
    import json

    click.echo(json.dumps(value, indent=2))
