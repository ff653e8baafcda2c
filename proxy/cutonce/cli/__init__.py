"""The `cutonce` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import click

from cutonce import __version__
from cutonce.cli import authoring, comparing, console, measuring, plans, running, starting
from cutonce.cli.conventions import Cutonce


@click.group(cls=Cutonce, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, message="cutonce %(version)s")
def main() -> None:
    """Measure as often as you like, cut once: a proxy between an agent and its tools."""


for module in (running, plans, console, starting, authoring, measuring, comparing):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
