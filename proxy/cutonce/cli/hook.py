"""The commands for a coding agent's hooks."""

import sys
from pathlib import Path

import click

from cutonce.errors import NotPossible
from cutonce.hooks.command import NAMES, answer

client_argument = click.argument("client", type=click.Choice(NAMES), metavar="CLIENT")
# Unlike other commands, these never look for a policy. Anyone may have written the one in a project.
named_policy_option = click.option(
    "-c", "--config", "path", type=click.Path(path_type=Path), metavar="FILE", help="Default: the built-in policy."
)


@click.group()
def hook() -> None:
    """Guard a coding agent's own shell and editor.

    CLIENT is claude, codex, gemini or copilot. A client runs `cutonce hook CLIENT` itself, with an event on stdin.
    """


@hook.command()
@client_argument
@named_policy_option
def install(client: str, path: Path | None) -> None:
    """Add the hooks to a client's settings, and check them."""
    from cutonce.hooks import setup
    from cutonce.policy.client import hooks_policy
    from cutonce_adapters.hooks.clients import CLIENTS

    hooks_policy(path)
    setup.install(client, path)
    click.echo(f"Installed in {CLIENTS[client].settings()}, with {path.absolute() if path else 'the built-in policy'}.")
    problem = setup.check(client)
    click.echo(
        f"One thing is left. {problem}" if problem else f"{CLIENTS[client].title} is guarded from its next start."
    )


@hook.command()
@client_argument
def uninstall(client: str) -> None:
    """Take the hooks out of a client's settings."""
    from cutonce.hooks import setup
    from cutonce_adapters.hooks.clients import CLIENTS

    where = CLIENTS[client].settings()
    click.echo(f"Removed from {where}." if setup.uninstall(client) else f"There are no hooks of Cutonce's in {where}.")


@hook.command()
def check() -> None:
    """Prove that the installed hooks answer."""
    from cutonce.hooks import setup
    from cutonce.values.text import visible

    problems = {name: setup.check(name) for name in NAMES if setup.is_installed(name)}
    for name, problem in problems.items():
        click.echo(f"{name}: {visible(problem or 'The hook answers.')}")
    if not problems:
        raise NotPossible("No hooks are installed. Run `cutonce hook install CLIENT`.")
    if any(problems.values()):
        sys.exit(1)


@hook.command()
def stop() -> None:
    """End the resident process. The next event starts it again."""
    from cutonce.hooks import setup

    click.echo("Stopped." if setup.stop() else "No resident process is running.")


def _answering(client: str) -> click.Command:
    @click.command(client, hidden=True)
    @named_policy_option
    def command(path: Path | None) -> None:
        """Answer one event, read from stdin."""
        sys.exit(answer(client, str(path) if path else None))

    return command


for _name in NAMES:
    hook.add_command(_answering(_name))
