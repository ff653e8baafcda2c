"""Commands that show a session, and take it or one run back."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from cutonce.cli import common
from cutonce.cli.common import json_option, open_ledger, policy_option, print_json, say, since_option
from cutonce.cli.plans import confirm, id_argument, yes_option
from cutonce.cli.serve import ledger_of, wrap_options, wrapped
from cutonce.errors import NotPossible

if TYPE_CHECKING:
    from cutonce.approvals.timeline import Period
    from cutonce.approvals.undo import Target
    from cutonce.calls.answers import Answer
    from cutonce.ledger.ledger import Ledger
    from cutonce.ledger.records import PlanRecord
    from cutonce.policy.loading import PolicyFile


class _WithServer(click.Command):
    """Keeps what follows `--` apart, so that it is never taken for the session."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["command"] = tuple(args[at + 1 :])
        return rest


def _period_options(command: Callable[..., object]) -> Callable[..., object]:
    to = click.option("--to", metavar="ID", help="Only what came after this run.")
    caller = click.option("--caller", help="Whose session, if several callers use its id.")
    return click.argument("session", required=False)(policy_option(since_option(to(caller(command)))))


@click.command()
@policy_option
@since_option
@json_option
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=20, show_default=True, help="How many.")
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
async def diff(session: str | None, path: Path | None, since: float | None, to: str | None, caller: str | None) -> None:
    """Show all that a session changed. Default: this folder's latest."""
    from cutonce.approvals import plan_text
    from cutonce.approvals.changes import changes
    from cutonce.approvals.timeline import choose
    from cutonce.values.text import visible, visible_line

    async with open_ledger(path) as ledger:
        period = await choose(ledger, session, since, to, caller, path or common.DEFAULT_POLICY)
        found = await changes((await period.work(ledger)).with_left, period.sessions[0].folder)
    for line in found.diff.split("\n")[:-1]:
        click.secho(visible_line(line), fg={"+": "green", "-": "red"}.get(line[:1]))
    if found.others:
        click.echo("\n# Other writes, oldest first:" if found.diff else "# Writes, oldest first:")
    named = [f"{write.step.plan_id[:8]} {visible(write.name)}" for write in found.others]
    for line in *named, *(it.margin("") + it.words for it in plan_text.changes(found.of_others, whole=True)):
        click.echo(f"# {line}".rstrip())
    if not (found.diff or found.others):
        click.echo(f"No changes of {_named(period)} stand.", err=True)


def _take_back_options(command: Callable[..., object]) -> Callable[..., object]:
    skip = click.option("--skip-changed", is_flag=True, help="Leave alone what someone else has changed.")
    force = click.option("--force", is_flag=True, help="Overwrite what has changed since, where no guard forbids it.")
    return skip(force(yes_option(wrap_options(command))))


@click.command()
@id_argument
@policy_option
@_take_back_options
@click.argument("command", nargs=-1)
async def undo(plan_id: str, **options: Any) -> None:
    """Show how a run would be undone, ask, and do it.

    It also finishes an undo or a rollback that stopped. It starts the run's backends by itself. If it cannot, give
    their policy with -c, or a wrapped server's flags and its command after `--`.
    """
    await _take_back(lambda ledger: ledger.plans.find(plan_id), **options)


@click.command(cls=_WithServer)
@_period_options
@click.option("--all", "probable", is_flag=True, help="Also take back what is only probably the agent's.")
@_take_back_options
async def rewind(
    session: str | None, since: float | None, to: str | None, caller: str | None, probable: bool, **options: Any
) -> None:
    """Show how a session would be taken back, ask, and do it.

    Default: this folder's latest session. It starts the session's backends by itself. If it cannot, give their policy
    with -c, or a wrapped server's command after `--`.
    """
    from cutonce.approvals.timeline import choose

    async def find(ledger: "Ledger") -> "Period":
        period = await choose(ledger, session, since, to, caller, options["path"] or common.DEFAULT_POLICY)
        return period._replace(probable=probable)

    await _take_back(find, **options)


async def _take_back(
    find: "Callable[[Ledger], Awaitable[Target]]",
    *,
    path: Path | None,
    yes: bool,
    skip_changed: bool,
    force: bool,
    **wrapping: Any,
) -> None:
    import asyncio

    from cutonce.approvals import display, plan_text
    from cutonce.approvals.timeline import Period
    from cutonce.backends.launcher import Launcher
    from cutonce.cli import terminal
    from cutonce.engine.planning.plan import OnConflict
    from cutonce.proxy.undo import Sources, undoing

    def load() -> "tuple[PolicyFile, Launcher]":
        return server or common.load_policy(path), Launcher(inherit_environment=bool(server))

    def on_wait(run: "PlanRecord") -> None:
        say(f"Waiting for `{run.tool}` to end. To stop it, run `cutonce abort {run.id}`.", err=True)

    if (server := wrapped(**wrapping)) or path:
        sources = Sources(recorded=True, named=load)
    else:
        sources = Sources(recorded=True, default=load if common.DEFAULT_POLICY.exists() else None)
    async with ledger_of(server, path) as ledger:
        target = await find(ledger)
        name = _named(target) if isinstance(target, Period) else f"plan {target.id}"
        async with undoing(ledger, target, sources, OnConflict(skip_changed, force), on_wait) as manual:
            preview = await manual.preview()
            terminal.print_lines(plan_text.changes(preview.changes))
            is_brief = display.give_way(preview.calls)
            _print_list(f"To take back {name}, newest first:", preview.impact["takesBack"], 5 if is_brief else 200)
            _print_list("This cannot be taken back, and stays:", preview.impact["leaves"])
            _print_list("This is left alone:", preview.impact["changed"])
            _print_list("This is overwritten:", preview.impact["overwrites"])
            if preview.empty:
                click.echo(f"There is nothing {'else ' * any(preview.impact.values())}to take back in {name}.")
                return
            if not (isinstance(target, Period) or is_brief):
                terminal.print_calls(preview.calls)
            terminal.print_notice(preview.notice)
            if not yes:
                await asyncio.to_thread(confirm, "Take this back?")
            _report(answer := await manual.apply(common.person(), preview.fingerprint))
        can_return = any(step.undo for step in await ledger.steps(str(answer.plan_id)))
    redo = f" To put it back, run `cutonce undo {answer.plan_id}`." if can_return else ""
    click.echo(f"Taken back, by plan {answer.plan_id}.{redo}")


def _report(answer: "Answer") -> None:
    """Raises unless the undo was applied, and lists what only its run found."""
    from cutonce.calls.answers import Result, Status
    from cutonce_adapters.wire import member

    if answer.status is Status.NEEDS_ATTENTION:
        again = f"Run the same command again to finish, or see `cutonce show {answer.plan_id}`."
        raise NotPossible(f"It is only partly undone: {answer.reason}\n{again}")
    if answer.status is Status.ROLLED_BACK:
        advice = "Pass --skip-changed to leave that alone and take back the rest."
        raise NotPossible(f"Everything is as it was, as a check failed on the way: {answer.reason}\n{advice}")
    if answer.status is not Status.APPLIED:
        raise NotPossible(f"Nothing was taken back: {answer.reason}")
    found = member(Result(answer.result).data, "result")
    _print_list("This had changed too, and was left alone:", found.get("changed", ()))
    _print_list("This stays too:", found.get("leaves", ()))


def _named(period: "Period") -> str:
    from cutonce.values.text import visible

    ids = visible(", ".join(each.id for each in period.sessions))
    after = f" after run {period.after.id[:8]}" if period.after else ""
    return f"{'sessions' if period.sessions[1:] else 'session'} {ids}{after}"


def _print_list(heading: str, lines: Sequence[str], most: int = 200) -> None:
    from cutonce.values.text import first_few, visible

    if lines:
        click.secho(heading, bold=True)
        click.echo("".join(f"  {visible(line)}\n" for line in first_few(lines, most)))
