"""What every command shares: how it finds the policy and the ledger, prints and fails."""

import gc
import getpass
import json
import os
import time
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutonce.errors import UserError
from cutonce.values.text import visible

if TYPE_CHECKING:
    from cutonce.ledger.ledger import Ledger
    from cutonce.policy.loading import PolicyFile

DEFAULT_POLICY = Path("cutonce.yaml")
_PACKAGES = ("cutonce", "cutonce_adapters")


class Cutonce(click.Group):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.sections: dict[str, list[str]] = {}
        """The commands' names, under each heading of `--help`."""

    def add_section(self, heading: str, *commands: click.Command) -> None:
        self.sections[heading] = [str(command.name) for command in commands]
        for command in commands:
            self.add_command(command)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for heading, names in self.sections.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(100)) for name in names])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] in (["-c"], ["--config"]) and len(args) > 2:  # It may also come before the command.
            args = [args[2], *args[:2], *args[3:]]
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> None:
        """A command may be a coroutine function."""
        # Imports and calls leave few reference cycles, so collecting after every 700 objects wastes time.
        gc.set_threshold(10_000)
        try:
            if isinstance(started := super().invoke(ctx), Coroutine):
                _run(started)
        except UserError as error:
            say(*str(error).split("\n"), err=True)
            ctx.exit(error.exit_code)


policy_option = click.option(
    "-c",
    "--config",
    "path",
    type=click.Path(path_type=Path),
    envvar="CUTONCE_POLICY",
    metavar="FILE",
    help="The policy. Default: $CUTONCE_POLICY, then ./cutonce.yaml.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def option_parser(parse: Callable[[str], Any]) -> Callable[[click.Context, click.Parameter, str | None], Any]:
    """Makes an option's callback of a function that raises `ValueError`."""

    def callback(context: click.Context, option: click.Parameter, text: str | None) -> Any:
        try:
            return None if text is None else parse(text)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


@option_parser
def _moment(text: str) -> float:
    from cutonce.policy.fields import moment

    return moment(text, time.time())


since_option = click.option(
    "--since", metavar="WHEN", callback=_moment, help="Only since then: 7d, or 2026-01-31 (UTC)."
)


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        click.echo(visible(line), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def _run(command: Coroutine[Any, Any, None]) -> None:
    import asyncio
    import logging

    # With no handler, Python would print warnings amid a command's own output, and unescaped.
    for package in _PACKAGES:
        logging.getLogger(package).addHandler(logging.NullHandler())
    asyncio.run(command)


def load_policy(path: Path | None, *, detached: bool = False) -> "PolicyFile":
    from cutonce.policy.loading import load

    if path is None and not DEFAULT_POLICY.exists():
        raise UserError("There is no cutonce.yaml here. Name a policy with -c FILE, or write one with `cutonce init`.")
    return load(path or DEFAULT_POLICY, detached=detached)


def open_ledger(path: Path | None, *, policy: bool = True, create: bool = False) -> "Ledger":
    """Only the policy's `ledger` key is read, so an approver needs none of its other variables.

    Without `policy`, no file is read, as under `wrap`. A ledger that someone has named must exist unless
    `create` is set, or a slip in its name would show an empty one.
    """
    from cutonce.ledger.ledger import Ledger
    from cutonce.ledger.location import ledger_url
    from cutonce.policy import source
    from cutonce.policy.environment import Substitution

    if os.environ.get("CUTONCE_LEDGER") or not policy or (path is None and not DEFAULT_POLICY.exists()):
        return Ledger(ledger_url(None, Path.cwd()), create=create or not os.environ.get("CUTONCE_LEDGER"))
    path = path or DEFAULT_POLICY
    document = source.read(path, [])
    problems: list[source.Problem] = []
    Substitution(os.environ, problems).apply(document, ("ledger",))
    if problems:
        raise source.PolicyError(problems)
    return Ledger(
        ledger_url(str(document.get("ledger") or ""), path.absolute().parent),
        create=create or not document.get("ledger"),
    )


def parse_arguments(arguments: str, file: "PolicyFile") -> dict[str, Any]:
    from cutonce_adapters.wire import decode, deeper_than

    example = """Give one object in single quotes, like '{"path": "a.txt"}'."""
    try:
        args = decode(arguments)
    except ValueError as error:
        raise UserError(f"The arguments are not JSON: {error}. {example}") from None
    if not isinstance(args, dict):
        raise UserError(f"The arguments must be a JSON object. {example}")
    if deeper_than(limit := file.policy.limits.nesting, args):
        raise UserError(f"The arguments nest more than {limit} deep (limits.nesting). Flatten them.")
    return args


def person() -> str:
    """Whoever runs a command. They can open the ledger, which is their credential."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"


def start_logging(verbose: bool = False) -> None:
    import logging

    class Formatter(logging.Formatter):
        def formatMessage(self, record: logging.LogRecord) -> str:
            return visible(super().formatMessage(record))

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter("%(asctime)s cutonce %(levelname)s %(message)s", "%Y-%m-%dT%H:%M:%S"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    for package in _PACKAGES:
        logging.getLogger(package).setLevel(logging.DEBUG if verbose else logging.INFO)
