"""Commands for decisions that stand for a while: grants and freezes."""

from pathlib import Path

import click

from cutonce.cli.common import json_option, open_ledger, person, policy_option, print_json, say
from cutonce.cli.plans import id_argument, reason_option
from cutonce.errors import NotPossible, did_you_mean
from cutonce.values.text import span

caller_option = click.option("--caller", metavar="ID", help="Only this caller's writes.")
backend_option = click.option("--backend", metavar="NAME", help="Only writes to this backend.")


@click.command()
@policy_option
@json_option
async def grants(path: Path | None, as_json: bool) -> None:
    """List the grants in force."""
    from cutonce.approvals import display
    from cutonce.cli import terminal

    async with open_ledger(path) as ledger:
        live, now = await ledger.grants.live(), ledger.clock()
    if as_json:
        print_json([display.grant_as_json(grant) for grant in live])
    elif live:
        rows = [
            (
                each.id,
                each.caller,
                ", ".join(each.covers),
                each.granted_by,
                span(each.expires_at - now),
                each.times or "any",
            )
            for each in live
        ]
        terminal.print_table(["ID", "CALLER", "COVERS", "BY", "TIME LEFT", "CALLS LEFT"], rows)
    else:
        click.echo(f"No grant is in force in {ledger.database.name}.")


@click.command()
@id_argument
@policy_option
async def revoke(plan_id: str, path: Path | None) -> None:
    """End a grant now."""
    async with open_ledger(path) as ledger:
        await ledger.grants.revoke(await ledger.grants.find(plan_id), person(), "command")
    click.echo("Revoked.")


@click.command()
@policy_option
@caller_option
@backend_option
@reason_option
async def freeze(path: Path | None, caller: str | None, backend: str | None, reason: str | None) -> None:
    """Stop every write, in every proxy that shares the ledger."""
    from cutonce.ledger.freezes import Freeze

    async with open_ledger(path) as ledger:
        await ledger.freezes.add(Freeze(ledger.clock(), person(), reason, caller or None, backend or None), "command")
        whose, where = f" by {caller}" if caller else "", f" to {backend}" if backend else ""
        say(f"Writes{whose}{where} are frozen in {ledger.database.name}, until `cutonce unfreeze`.")
        # A slip in a name would freeze nothing, at the worst moment.
        known = {name for each in await ledger.plans.backend_sets() for name in each}
        if backend and backend not in known:
            say(f"No plan has used a backend `{backend}` yet.{did_you_mean(backend, known)}", err=True)
        if caller and not await ledger.audit.latest(1, caller=caller):
            say(f"The log has no call by `{caller}` yet. `cutonce log` shows the callers.", err=True)


@click.command()
@click.argument("freeze_id", metavar="[ID]", required=False)
@policy_option
@caller_option
@backend_option
@click.option("--all", "anyones", is_flag=True, help="Lift other people's freezes too.")
async def unfreeze(
    freeze_id: str | None, path: Path | None, caller: str | None, backend: str | None, anyones: bool
) -> None:
    """Lift your own freezes, or anyone's by its id, and list those that stay."""
    from cutonce.cli import terminal
    from cutonce.ledger.freezes import Freeze

    def chosen(each: Freeze) -> bool:
        meant = (anyones or each.who == person()) if freeze_id is None else each.id == freeze_id
        return meant and each.is_named(caller, backend)

    async with open_ledger(path) as ledger:
        lifted = await ledger.freezes.lift(person(), "command", chosen)
        left = await ledger.freezes.in_force()
    if not left:
        click.echo("Nothing is frozen now.")
        return
    rows = [(each.id, each.who, each.caller or "all", each.backend or "all", each.reason or "") for each in left]
    terminal.print_table(["ID", "BY", "CALLER", "BACKEND", "REASON"], rows)
    if not lifted:
        raise NotPossible("Nothing was lifted. To lift one of these, whoever made it, run `cutonce unfreeze ID`.")
    click.echo(f"Lifted {lifted}. The freezes above are still in force.")


@click.command()
@id_argument
@policy_option
@reason_option
async def abort(plan_id: str, path: Path | None, reason: str | None) -> None:
    """Stop a run before its next write, and roll it back."""
    from cutonce.approvals import actions

    async with open_ledger(path) as ledger:
        await actions.abort(ledger, record := await ledger.plans.find(plan_id), person(), reason)
    click.echo(f"It stops before its next write, and rolls back. `cutonce show {record.id}` says how it ended.")
