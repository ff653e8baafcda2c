"""Commands for writing a policy."""

import contextlib
from pathlib import Path

import click

from cutonce.cli.conventions import asynchronous, load_policy, policy_option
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
