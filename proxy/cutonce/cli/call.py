"""The command that makes one call."""

from pathlib import Path

import click

from cutonce.cli.common import asynchronous, json_option, load_policy, parse_arguments, policy_option, print_json
from cutonce.values.text import visible_line


@click.command()
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@policy_option
@json_option
@asynchronous
async def call(tool: str, arguments: str, path: Path | None, as_json: bool) -> None:
    """Make one call through the policy, as an agent would, and print the answer."""
    from cutonce.backends.launcher import Launcher
    from cutonce.calls.answers import Result
    from cutonce.calls.caller import LOCAL
    from cutonce.server.serve import running

    args = parse_arguments(arguments, file := load_policy(path))
    async with running(file, Launcher()) as proxy:
        await proxy.settled(file.policy.backends)
        await proxy.verify_start()
        result = Result((await proxy.call(tool, args, LOCAL)).result)
    if as_json or result.data is not None:
        print_json(result.raw if as_json else result.data)
    else:
        click.echo("\n".join(map(visible_line, result.text.split("\n"))))
    if not result.ok:
        raise click.exceptions.Exit(1)
