"""Commands that run a proxy."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutonce.cli import common
from cutonce.cli.common import json_option, load_policy, open_ledger, policy_option, print_json
from cutonce.errors import UserError
from cutonce.values.text import visible_line

if TYPE_CHECKING:
    from cutonce.ledger.ledger import Ledger
    from cutonce.policy.loading import PolicyFile

read_only_option = click.option("--read-only", is_flag=True, help="Hide and deny everything but reads.")
verbose_option = click.option("-v", "--verbose", is_flag=True, help="Log more, backends' stderr included.")


def wrap_options(command: Callable[..., object]) -> Callable[..., object]:
    """The flags that make a wrapped server's policy. `undo` and `console` take them too, to make the same one."""
    pack = click.option("--pack", metavar="NAME", help="A ready policy for the server, by name or path.")
    lean = click.option(
        "--lean",
        is_flag=True,
        help="List apply, script and undo, use the server's pack, and preview no write that can be undone.",
    )
    settings = click.option(
        "--set", "settings", multiple=True, metavar="KEY=VALUE", help="Set a key of the policy. Can be repeated."
    )
    return pack(lean(settings(command)))


def wrapped(command: tuple[str, ...], pack: str | None, lean: bool, settings: tuple[str, ...]) -> "PolicyFile | None":
    """The wrapped server's policy, or None if no server is named."""
    from cutonce.onboarding.wrap import wrap_policy

    if not command and (lean or settings):
        raise UserError("--lean and --set are for a wrapped server. Give its command after `--`.")
    return wrap_policy(command, pack, lean, settings) if command else None


def ledger_of(wrapped: "PolicyFile | None", path: Path | None) -> "Ledger":
    from cutonce.ledger.ledger import Ledger
    from cutonce.ledger.location import ledger_url

    if wrapped and wrapped.policy.ledger:
        return Ledger(ledger_url(wrapped.policy.ledger, wrapped.folder), create=False)
    return open_ledger(path, policy=not wrapped)


@common.option_parser
def check_address(text: str) -> str:
    from cutonce.policy.settings import parse_listen

    parse_listen(text)
    return text


@click.command()
async def demo() -> None:
    """Watch a scripted agent work through the proxy."""
    from cutonce.cli.demo import tell

    await tell()


@click.command(context_settings={"allow_interspersed_args": False})
@wrap_options
@click.option("--metrics", metavar="HOST:PORT", callback=check_address, help="Serve /metrics there, and nothing else.")
@read_only_option
@verbose_option
@click.argument("command", nargs=-1, required=True)
async def wrap(command: tuple[str, ...], metrics: str | None, read_only: bool, verbose: bool, **flags: Any) -> None:
    """Guard one stdio server, with no policy file. Give its command after `--`."""
    import shutil

    from cutonce.onboarding.wrap import wrap_policy
    from cutonce.server.serve import serve_until_stopped

    common.start_logging(verbose)
    file = wrap_policy(command, **flags)
    if not shutil.which(os.path.expanduser(command[0])):  # The server starts only once a client has spoken.
        click.echo(f"There is no program {command[0]!r}. Install it, or give its full path.", err=True)
    await serve_until_stopped(file, listen=metrics, stdio=True, read_only=read_only, wrapping=True)


@click.command()
@policy_option
@click.option(
    "--listen",
    metavar="HOST:PORT",
    callback=check_address,
    help="Where to serve HTTP. Default: server.listen, or 127.0.0.1:8787.",
)
@click.option("--stdio", is_flag=True, help="Serve MCP on stdio, and HTTP only with --listen.")
@click.option("--allow-unauthenticated", "no_auth", is_flag=True, help="Listen beyond loopback without `auth`.")
@read_only_option
@verbose_option
async def serve(
    path: Path | None, listen: str | None, stdio: bool, no_auth: bool, read_only: bool, verbose: bool
) -> None:
    """Serve a policy's tools to agents."""
    from cutonce.server.serve import serve_until_stopped

    common.start_logging(verbose)
    file = load_policy(path)
    listen = listen if stdio else listen or file.policy.server.listen
    await serve_until_stopped(file, listen=listen, stdio=stdio, read_only=read_only, no_auth=no_auth)


@click.command()
@click.argument("tool")
@click.argument("arguments", metavar="[JSON]", default="{}")
@policy_option
@json_option
async def call(tool: str, arguments: str, path: Path | None, as_json: bool) -> None:
    """Make one call through the policy, as an agent would, and print the answer."""
    from cutonce.backends.launcher import Launcher
    from cutonce.calls.answers import Result
    from cutonce.calls.caller import LOCAL
    from cutonce.server.serve import running

    args = common.parse_arguments(arguments, file := load_policy(path))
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
