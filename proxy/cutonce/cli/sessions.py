"""Commands that show a session, and take it back."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from cutonce.cli.common import (
    DEFAULT_POLICY,
    asynchronous,
    json_option,
    open_ledger,
    person,
    policy_option,
    print_json,
    since_option,
)
from cutonce.cli.plans import confirm, yes_option
from cutonce.cli.serve import ledger_of, named_backends, wrap_options, wrapped
from cutonce.errors import NotPossible

if TYPE_CHECKING:
    from cutonce.approvals.timeline import Period, Rewound
    from cutonce.ledger.ledger import Ledger
    from cutonce.policy.loading import PolicyFile

_MOST_LINES = 200


class _WithServer(click.Command):
    """Keeps what follows `--` apart, so that it is never taken for the session."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["command"] = tuple(args[at + 1 :])
        return rest


def _period_options(command: Callable[..., None]) -> Callable[..., None]:
    to = click.option("--to", metavar="ID", help="Only what came after this run.")
    caller = click.option("--caller", help="Whose session, if several callers use its id.")
    return click.argument("session", required=False)(policy_option(since_option(to(caller(command)))))


@click.command()
@policy_option
@since_option
@json_option
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many.")
@asynchronous
async def sessions(path: Path | None, since: float | None, as_json: bool, limit: int) -> None:
    """List the latest sessions, and what they changed."""
    from cutonce.approvals.changes import summary
    from cutonce.cli import terminal
    from cutonce.values.text import span

    async with open_ledger(path) as ledger:
        records = [each for each in await ledger.sessions.latest(limit) if (each.last_at or 0) >= (since or 0)]
        found, now = [await summary(ledger, each) for each in records], ledger.clock()
    if as_json:
        print_json([each.as_json() for each in found])
    elif not found:
        click.echo(f"There are no sessions in {ledger.database.name}.")
    else:
        rows = [
            (s.id, s.client, s.caller, s.folder, f"{span(now - (s.last_at or now))} ago", each.words())
            for s, each in zip(records, found, strict=True)
        ]
        terminal.print_table(["ID", "CLIENT", "CALLER", "FOLDER", "LAST CALL", "CHANGED"], rows)


@click.command()
@_period_options
@asynchronous
async def diff(session: str | None, path: Path | None, since: float | None, to: str | None, caller: str | None) -> None:
    """Show all that a session changed. Default: this folder's latest."""
    from cutonce.approvals.changes import changes
    from cutonce.approvals.timeline import choose
    from cutonce.values.text import visible, visible_line

    async with open_ledger(path) as ledger:
        period = await choose(ledger, session, since, to, caller, path or DEFAULT_POLICY)
        found = await changes((await period.work(ledger)).writes, period.sessions[0].folder)
    for line in found.diff.split("\n")[:-1]:
        click.secho(visible_line(line), fg={"+": "green", "-": "red"}.get(line[:1]))
    if found.others:
        click.echo("\n# Other writes, oldest first:" if found.diff else "# Writes, oldest first:")
    for write in found.others:
        click.echo(f"# {write.step.plan_id[:8]} {visible(write.name)}")
    if not (found.diff or found.others):
        click.echo(f"No changes of {_named(period)} stand.", err=True)


@click.command(cls=_WithServer)
@_period_options
@click.option("--skip-changed", is_flag=True, help="Leave alone what someone else has changed, and do the rest.")
@yes_option
@wrap_options
@asynchronous
async def rewind(
    session: str | None,
    path: Path | None,
    since: float | None,
    to: str | None,
    caller: str | None,
    skip_changed: bool,
    yes: bool,
    pack: str | None,
    lean: bool,
    settings: tuple[str, ...],
    command: tuple[str, ...],
) -> None:
    """Show how a session would be taken back, ask, and do it.

    Default: this folder's latest session. It starts the session's backends by itself. If it cannot, give their policy
    with -c, or a wrapped server's command after `--`.
    """
    from cutonce.approvals.timeline import choose

    server = wrapped(command, pack, lean, settings)
    async with ledger_of(server, path) as ledger:
        period = await choose(ledger, session, since, to, caller, path or DEFAULT_POLICY)
        await take_back(ledger, period, path, server, yes=yes, skip_changed=skip_changed)


async def take_back(
    ledger: "Ledger",
    what: "Period | Rewound",
    path: Path | None,
    server: "PolicyFile | None",
    *,
    yes: bool,
    skip_changed: bool,
) -> None:
    """Rewinds a period, or undoes a rewind."""
    import asyncio

    from cutonce.approvals.timeline import Period
    from cutonce.calls.answers import Result, Status
    from cutonce.cli import terminal
    from cutonce.proxy.reach import Sources
    from cutonce.proxy.rewind import rewinding
    from cutonce_adapters.wire import member

    # A ledger on a server does not say how to start a backend, so there the folder's policy is tried.
    sources = Sources(recorded=True, named=named_backends(server, path, or_default=not ledger.database.files))
    rewinds = isinstance(what, Period)
    name = _named(what) if isinstance(what, Period) else f"the rewind {what.rewind.id}"
    advice = f"Pass {'--skip-changed' if rewinds else '--force'} to leave those alone and take back the rest."
    async with rewinding(ledger, what, sources, skip_changed=skip_changed) as rewind:
        preview = await rewind.preview()
        takes, leaves, changed = (preview.impact[key] for key in ("takesBack", "leaves", "changed"))
        _print_list(f"To take back {name}, newest first:", takes)
        _print_list("This cannot be taken back, and stays:", leaves)
        if changed and not skip_changed:
            listed = "".join(f"\n  {each}" for each in _some(changed))
            raise NotPossible(f"Nothing was written, as these have changed or are out of reach:{listed}\n{advice}")
        _print_list("This is left alone:", changed)
        if preview.empty:
            click.echo(f"There is {'nothing else' if leaves or changed else 'nothing'} to take back in {name}.")
            return
        terminal.print_notice(preview.notice)
        if not yes:
            await asyncio.to_thread(confirm, "Take this back?")
        answer = await rewind.apply(person(), preview.fingerprint)
    if answer.status is Status.NEEDS_ATTENTION:
        again = f"Run the same command again to finish, or see `cutonce show {answer.plan_id}`."
        raise NotPossible(f"Only a part was taken back: {answer.reason}\n{again}")
    if answer.status is Status.ROLLED_BACK:
        raise NotPossible(f"Everything is as it was, as a check failed on the way: {answer.reason}\n{advice}")
    if answer.status is not Status.APPLIED:
        raise NotPossible(f"Nothing was taken back: {answer.reason}")
    found = member(Result(answer.result).data, "result")
    _print_list("This had changed too, and was left alone:", found.get("changed", ()))
    _print_list("This stays too:", found.get("leaves", ()))
    redo = f" To put it all back, run `cutonce undo {answer.plan_id}`." if rewinds else ""
    click.echo(f"Taken back, by plan {answer.plan_id}.{redo}")


def _named(period: "Period") -> str:
    from cutonce.values.text import visible

    ids = visible(", ".join(each.id for each in period.sessions))
    after = f" after run {period.after.id[:8]}" if period.after else ""
    return f"{'sessions' if period.sessions[1:] else 'session'} {ids}{after}"


def _some(lines: Sequence[str]) -> list[str]:
    from cutonce.values.text import first_few, visible

    return [visible(line) for line in first_few(lines, _MOST_LINES)]


def _print_list(heading: str, lines: Sequence[str]) -> None:
    if lines:
        click.secho(heading, bold=True)
        click.echo("".join(f"  {line}\n" for line in _some(lines)))
