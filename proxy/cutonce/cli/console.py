"""The command that opens the console."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutonce.cli import common
from cutonce.cli.common import open_ledger, person, policy_option
from cutonce.cli.serve import check_address, ledger_of, wrap_options, wrapped
from cutonce.errors import UserError

if TYPE_CHECKING:
    from cutonce.policy.loading import PolicyFile


@click.command()
@policy_option
@wrap_options
@click.option("--listen", metavar="HOST:PORT", default="127.0.0.1:8786", show_default=True, callback=check_address)
@click.option("--link", metavar="URL", help="Serve nothing: print a sign-in link for the proxy or console at URL.")
@click.argument("command", nargs=-1)
async def console(path: Path | None, listen: str, link: str | None, command: tuple[str, ...], **flags: Any) -> None:
    """Approve, reject and undo in a browser. Prints a one-time sign-in link.

    It needs no policy, except to undo. To undo runs made through `wrap`, give the same flags, and the server's
    command after `--`.
    """
    import asyncio
    import contextlib
    import signal

    from cutonce.backends.launcher import Launcher
    from cutonce.ledger.ledger import Ledger
    from cutonce.ledger.location import ledger_url
    from cutonce.proxy.executor import Executor
    from cutonce.proxy.reload import Reloader
    from cutonce.server.console import sign_in, standalone
    from cutonce_adapters.tasks import Tasks

    server = wrapped(command, **flags)
    if link is not None:
        if not link.startswith(("http://", "https://")):
            raise UserError(f"`{link}` is not a URL. Give the proxy's, like `--link http://127.0.0.1:8787`.")
        async with ledger_of(server, path) as ledger:
            click.echo(await sign_in.new_link(ledger, person(), link))
        return

    common.start_logging()
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    async with contextlib.AsyncExitStack() as stack:
        if file := server or _policy_if_any(path):
            ledger = await stack.enter_async_context(Ledger(ledger_url(file.policy.ledger, file.folder)))
            launcher = Launcher(inherit_environment=bool(command))
            executor = await stack.enter_async_context(Executor(file, ledger, launcher))
        else:
            ledger, executor = await stack.enter_async_context(open_ledger(path, create=True)), None
        if executor and not command:
            stack.push_async_callback((reloads := Tasks()).cancel)
            reloads.spawn(Reloader(executor).watch())
        url = await stack.enter_async_context(standalone.hosted(ledger, executor, listen))
        click.echo(
            f"The console shows the plans in {ledger.database.name}. Sign in as {person()} with this link, which "
            f"works once, within {sign_in.LINK_LIFE / 60:.0f} minutes:\n\n"
            f"  {await sign_in.new_link(ledger, person(), url)}\n\n"
            f"For another link, run the same command with `--link {url}`. Ctrl-C stops the console."
        )
        await stop.wait()


def _policy_if_any(path: Path | None) -> "PolicyFile | None":
    """An approver may lack the variables that the folder's policy needs, and can still decide."""
    if path is None and not common.DEFAULT_POLICY.exists():
        return None
    try:
        return common.load_policy(path)
    except UserError:
        if path:
            raise
        click.echo("Undo is off, as cutonce.yaml does not load here. `cutonce check` says why.", err=True)
        return None
