"""Commands that work on the ledger. They need no policy file."""

from pathlib import Path

import click

from cutonce.cli.common import asynchronous, json_option, open_ledger, person, policy_option
from cutonce.errors import NotPossible, UserError, did_you_mean

id_argument = click.argument("plan_id", metavar="ID")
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
@asynchronous
async def pending(path: Path | None, as_json: bool) -> None:
    """List plans to approve, runs that need attention, and runs under way."""
    from cutonce.approvals import display
    from cutonce.cli import terminal
    from cutonce_adapters.wire import to_text

    async with open_ledger(path) as ledger:
        records, now = [*await ledger.plans.waiting(), *await ledger.plans.running()], ledger.clock()
    if as_json:
        terminal.print_json([display.as_json(record, now) for record in records])
    elif not records:
        click.echo(f"Nothing is waiting in {ledger.database.name}.")
    else:
        rows = [
            (
                r.id,
                display.status(r, now),
                display.span(now - r.created_at),
                r.caller,
                r.tool,
                _short(", ".join(r.subject or ())),
                _short(to_text(r.args)),
            )
            for r in records
        ]
        terminal.print_table(["ID", "STATUS", "AGE", "CALLER", "TOOL", "SUBJECT", "ARGUMENTS"], rows)


@click.command()
@id_argument
@policy_option
@json_option
@asynchronous
async def show(plan_id: str, path: Path | None, as_json: bool) -> None:
    """Show a plan's real calls, impact and steps."""
    from cutonce.approvals import display
    from cutonce.cli import terminal

    async with open_ledger(path) as ledger:
        record = await ledger.plans.find(plan_id)
        steps, undo = await ledger.steps(record.id), await ledger.plans.undoing(record.id)
    if as_json:
        terminal.print_json(display.as_json(record, ledger.clock(), steps, undo))
    else:
        terminal.print_plan(record, ledger.clock(), steps, undo)


@click.command()
@id_argument
@policy_option
@yes_option
@asynchronous
async def approve(plan_id: str, path: Path | None, yes: bool) -> None:
    """Show a plan, ask, and approve it. The agent then applies it."""
    from cutonce.approvals import actions
    from cutonce.cli import terminal

    async with open_ledger(path) as ledger:
        record = await ledger.plans.find(plan_id)
        actions.check_approvable(ledger, record)
        terminal.print_plan(record, ledger.clock())
        if not yes:
            confirm("Approve this plan?")
        await actions.approve(ledger, record, person())
    click.echo("\nApproved. It runs when the agent repeats the call with its token.")


@click.command()
@id_argument
@policy_option
@click.option("-r", "--reason", help="What the agent is told.")
@asynchronous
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
@asynchronous
async def resolve(plan_id: str, path: Path | None, note: str | None) -> None:
    """Close a run that needs attention, once you have put things right."""
    from cutonce.approvals import actions

    async with open_ledger(path) as ledger:
        await actions.resolve(ledger, await ledger.plans.find(plan_id), person(), note)
    click.echo("Resolved.")


@click.command()
@policy_option
@json_option
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many.")
@click.option("--tool", help="Only calls to this name.")
@click.option("--status", help="Only calls with this status.")
@click.option("--caller", help="Only this caller's calls.")
@asynchronous
async def log(path: Path | None, as_json: bool, limit: int, **filters: str | None) -> None:
    """List the latest calls, oldest first."""
    from pydantic.alias_generators import to_camel

    from cutonce.answers import Status
    from cutonce.approvals.display import timestamp
    from cutonce.cli import terminal
    from cutonce.ledger.audit import CANCELLED
    from cutonce_adapters.wire import to_text

    statuses = [*Status, CANCELLED]
    if (status := filters["status"]) and status not in statuses:
        hint = did_you_mean(status, statuses) or f" The statuses are: {', '.join(statuses)}."
        raise UserError(f"There is no status `{status}`.{hint}")
    async with open_ledger(path) as ledger:
        calls = await ledger.audit.latest(limit, **{key: value for key, value in filters.items() if value})
    if as_json:
        dated = [call | {"at": timestamp(call["at"])} for call in calls]
        terminal.print_json([{to_camel(k): v for k, v in call.items() if v is not None} for call in dated])
    elif not calls:
        click.echo(f"There are no such calls in {ledger.database.name}.")
    else:
        rows = [
            (
                timestamp(c["at"]),
                c["caller"],
                c["tool"],
                c["status"],
                (c["plan_id"] or "")[:8],
                _short(to_text(c["args"] or "")),
            )
            for c in calls
        ]
        terminal.print_table(["TIME", "CALLER", "TOOL", "STATUS", "PLAN", "ARGUMENTS"], rows)


def _short(text: str) -> str:
    return text if len(text) <= 60 else text[:59] + "…"
