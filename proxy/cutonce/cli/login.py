"""The commands that sign the proxy in to a backend, and out."""

import contextlib
import os
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cutonce.cli.common import load_policy, policy_option
from cutonce.errors import UserError, did_you_mean
from cutonce.values.text import visible

if TYPE_CHECKING:
    from cutonce.backends.oauth import OAuthClient


@click.command()
@click.argument("backend")
@policy_option
async def login(backend: str, path: Path | None) -> None:
    """Sign in to a backend that uses OAuth, in a browser."""
    async with _client(backend, path) as client:
        await client.login(_visit)
    click.echo(f"Signed in to `{backend}`. Every proxy on this ledger now reaches it as that account.")


@click.command()
@click.argument("backend")
@policy_option
async def logout(backend: str, path: Path | None) -> None:
    """Forget a backend's sign-in, and revoke its tokens."""
    from cutonce_adapters.oauth.requests import OAuthError

    said = f"Signed out of `{backend}`."
    async with _client(backend, path) as client:
        try:
            click.echo(said if await client.logout() else f"Nobody is signed in to `{backend}`.")
        except OAuthError as error:
            advice = "If they may have leaked, withdraw Cutonce's access in your account there."
            click.echo(f"{said} Its tokens are deleted, but not revoked: {visible(str(error))}. {advice}")


@contextlib.asynccontextmanager
async def _client(backend: str, path: Path | None) -> AsyncIterator["OAuthClient"]:
    from cutonce.backends.oauth import OAuthClient

    file = load_policy(path)
    if (spec := file.policy.backends.get(backend)) is None:
        raise UserError(f"The policy has no backend `{backend}`.{did_you_mean(backend, file.policy.backends)}")
    if spec.oauth is None:
        raise UserError(f"The backend `{backend}` has no `oauth`. If it needs a sign-in, give it `oauth: {{}}`.")
    if spec.oauth.flow != "code":
        raise UserError(f"Nobody signs in to `{backend}`: with `flow: {spec.oauth.flow}`, the proxy gets its tokens.")
    async with OAuthClient(backend, file) as client:
        yield client


def _visit(address: str, arrive: Callable[[str], bool]) -> None:
    import asyncio
    import threading
    import webbrowser

    loop = asyncio.get_running_loop()

    def pasted(line: str) -> None:
        if line.strip() and not arrive(line):
            click.echo("That address does not belong to this sign-in. Paste the whole of it.", err=True)

    def read() -> None:
        # With a reader of its own, as Python cannot exit while a thread holds that of `sys.stdin`.
        with contextlib.suppress(OSError, RuntimeError), open(0, errors="replace", closefd=False) as lines:
            for line in lines:
                loop.call_soon_threadsafe(pasted, line)

    click.echo(f"Sign in at this address:\n\n{address}\n")
    click.echo("If your browser is on another machine, it ends on a page that fails. Paste that page's address here.")
    threading.Thread(target=read, daemon=True).start()
    # Without a display, Python would start a text browser in this terminal.
    if sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY"))):
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
