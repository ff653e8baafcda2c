"""Commands that work on the ledger. They need no policy file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from cutonce.cli.common import json_option, open_ledger, option_parser, person, policy_option, print_json, say
from cutonce.errors import NotPossible, UserError
from cutonce.values.text import span, visible

if TYPE_CHECKING:
    from cutonce.ledger.ledger import Ledger
    from cutonce.ledger.records import PlanRecord

id_argument = click.argument("plan_id", metavar="ID")
reason_option = click.option("-r", "--reason", help="What the agent is told.")
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")


def confirm(question: str) -> None:
    try:
        agreed = click.confirm(f"\n{question}")
    except click.Abort:
        raise NotPossible("\nThere was no answer, so nothing changed. Pass --yes to skip the question.") from None
    if not agreed:
        raise NotPossible("Nothing changed.")


@click.command()
@policy_option
@json_option
@click.option("--watch", is_flag=True, help="Go on, and list each new one as it comes. With --json, one a line.")
async def pending(path: Path | None, as_json: bool, watch: bool) -> None:
    """List plans to approve, runs that need attention, and runs under way."""
    from cutonce.approvals.plan_view import PlanView

    async with open_ledger(path) as ledger:
        if watch:
            await _watch(ledger, as_json)
        records, now = [*await ledger.plans.waiting(), *await ledger.plans.running()], ledger.clock()
    if as_json:
        print_json([PlanView(record, now).as_json() for record in records])
    elif records:
        _print_waiting(records, now)
    else:
        click.echo(f"Nothing is waiting in {ledger.database.name}.")


async def _watch(ledger: "Ledger", as_json: bool) -> NoReturn:
    import asyncio

    from cutonce.approvals.plan_view import PlanView

    click.echo(f"Watching {ledger.database.name}. Ctrl-C stops.", err=True)
    seen: set[tuple[str, str]] = set()
    while True:
        waiting = {(each.id, each.state.value) for each in await ledger.plans.summaries() if each.waits}
        found = [await ledger.plans.get(plan_id) for plan_id, _ in waiting - seen]
        new, seen = sorted(filter(None, found), key=lambda record: record.created_at), waiting
        if new and as_json:
            say(*(json.dumps(PlanView(record, ledger.clock()).as_json()) for record in new))
        elif new:
            _print_waiting(new, ledger.clock())
        await asyncio.sleep(0.5)


def _print_waiting(records: "list[PlanRecord]", now: float) -> None:
    from cutonce.approvals import display, without_secrets
    from cutonce.cli import terminal
    from cutonce_adapters.wire import to_text

    rows = [
        (
            each.id,
            display.status(each, now),
            span(now - each.created_at),
            each.caller,
            each.tool,
            terminal.short(", ".join(each.subject or ())),
            terminal.short(to_text(display.arguments(each.args, *each.calls))),
        )
        for each in map(without_secrets.plan, records)
    ]
    terminal.print_table(["ID", "STATUS", "AGE", "CALLER", "TOOL", "SUBJECT", "ARGUMENTS"], rows)


@click.command()
@id_argument
@policy_option
@json_option
@click.option("--full", is_flag=True, help="List every change and call, where many alike are summed up.")
async def show(plan_id: str, path: Path | None, as_json: bool, full: bool) -> None:
    """Show a plan's changes, real calls, impact and steps."""
    from cutonce.approvals.plan_view import PlanView
    from cutonce.cli import terminal

    async with open_ledger(path) as ledger:
        view = await PlanView.read(ledger, await ledger.plans.find(plan_id))
    if as_json:
        print_json(view.as_json())
    else:
        terminal.print_plan(view, whole=full)


@option_parser
def _seconds(text: str) -> float:
    from cutonce.policy.fields import positive_duration

    return positive_duration(text)


@click.command()
@click.argument("plan_id", metavar="[ID]", required=False)
@policy_option
@yes_option
@click.option("--for", "grant_for", metavar="TIME", callback=_seconds, help="Also approve such calls for a while: 1h.")
@click.option("--times", type=click.IntRange(1, 10**9), help="With --for: at most this many more calls.")
async def approve(
    plan_id: str | None, path: Path | None, yes: bool, grant_for: float | None, times: int | None
) -> None:
    """Show a plan, ask, and approve it. With no ID, go through all that wait."""
    from cutonce.approvals import actions
    from cutonce.approvals.plan_view import PlanView
    from cutonce.cli import terminal

    if times and not grant_for:
        raise UserError("--times limits a grant. Add --for, such as `--for 1h`.")
    if plan_id is None and (yes or grant_for):
        raise UserError("--yes and --for are for one plan. Give its ID.")
    async with open_ledger(path) as ledger:
        if plan_id is None:
            await _walk_through(ledger)
            return
        record = await ledger.plans.find(plan_id)
        actions.check_approvable(ledger, record, person())
        granted = ""
        if grant_for:
            actions.check_grantable(record, grant_for)
            calls = f"{f'up to {times} ' if times else ''}further calls of {', '.join(record.term('grantable'))}"
            granted = visible(f"{calls} by {record.caller}, whatever their arguments, for {span(grant_for)}")
        terminal.print_plan(await PlanView.read(ledger, record))
        if not yes:
            confirm(f"Approve this plan, and {granted}?" if granted else "Approve this plan?")
        _say_approved(record, await actions.approve(ledger, record, person(), grant_for=grant_for, times=times))
        if granted:
            click.echo(f"Also granted: {granted}. See `cutonce grants`.")


async def _walk_through(ledger: "Ledger") -> None:
    """Takes the oldest first, and also those that come meanwhile."""
    from cutonce.approvals import actions
    from cutonce.approvals.plan_view import PlanView
    from cutonce.cli import terminal

    seen: set[str] = set()
    while record := next(
        (each for each in await ledger.plans.waiting() if each.state == "pending" and each.id not in seen), None
    ):
        seen.add(record.id)
        click.echo()
        terminal.print_plan(await PlanView.read(ledger, record))
        try:
            choices = click.Choice(["y", "n", "s", "q"], case_sensitive=False)
            word = click.prompt(
                "\nApprove? y = yes, n = reject, s = skip, q = quit", "s", type=choices, show_choices=False
            )
            if word == "q":
                return
            if word == "y":
                _say_approved(record, await actions.approve(ledger, record, person()))
            elif word == "n":
                await actions.reject(
                    ledger, record, person(), click.prompt("What to tell the agent", "", show_default=False)
                )
                click.echo("Rejected.")
        except click.Abort:
            raise NotPossible("\nThere was no answer, so this plan still waits.") from None
        except NotPossible as error:
            terminal.print_notice(str(error))
    click.echo(f"Nothing {'else ' if seen else ''}is waiting for approval in {ledger.database.name}.")


def _say_approved(record: "PlanRecord", last: bool) -> None:
    from cutonce.backends.identity import is_clients

    if not last:
        click.echo("\nYour approval is recorded. The plan needs more.")
    elif record.term("apply"):
        click.echo("\nApproved. A running proxy applies it now.")
    else:
        click.echo(
            "\nApproved. It runs when the agent repeats the call"
            + ("." if is_clients(record.backend_ids) else " with its token.")
        )


@click.command()
@id_argument
@policy_option
@reason_option
async def reject(plan_id: str, path: Path | None, reason: str | None) -> None:
    """Reject a plan that has not run."""
    from cutonce.approvals import actions

    async with open_ledger(path) as ledger:
        await actions.reject(ledger, await ledger.plans.find(plan_id), person(), reason)
    click.echo("Rejected.")


@click.command()
@id_argument
@policy_option
@click.option("--note", help="What you found and did, for the record.")
async def resolve(plan_id: str, path: Path | None, note: str | None) -> None:
    """Close a run that needs attention, once you have put things right."""
    from cutonce.approvals import actions

    async with open_ledger(path) as ledger:
        await actions.resolve(ledger, await ledger.plans.find(plan_id), person(), note)
    click.echo("Resolved.")
