"""The command that reads the audit log."""

import json
from pathlib import Path
from typing import Any

import click

from cutonce.cli.common import json_option, open_ledger, policy_option, print_json, since_option
from cutonce.errors import UserError, did_you_mean
from cutonce.values.text import timestamp


@click.command()
@policy_option
@json_option
@click.option("-n", "--limit", type=click.IntRange(1, 10**9), default=50, show_default=True, help="How many.")
@click.option("--tool", help="Only calls to this name.")
@click.option("--status", help="Only calls with this status.")
@click.option("--caller", help="Only this caller's calls.")
@click.option("--session", help="Only this session's calls.")
@since_option
@click.option("--events", is_flag=True, help="Print everything that was recorded, as JSON lines.")
@click.option("--after", metavar="CURSOR", help="With --events: start after the line that had this cursor.")
@click.option("--follow", is_flag=True, help="With --events: keep waiting for more.")
def log(path: Path | None, as_json: bool, events: bool, after: str | None, follow: bool, **filters: Any) -> object:
    """List the latest calls, oldest first."""
    if events:
        source = click.get_current_context().get_parameter_source
        if given := [name for name in filters if source(name) is not click.core.ParameterSource.DEFAULT]:
            raise UserError(f"--events prints every line, so it does not go with --{given[0]}. Filter its output.")
        return _print_events(path, after, follow)
    if after is not None or follow:
        raise UserError("--after and --follow need --events.")
    return _print_calls(path, as_json, **filters)


async def _print_events(path: Path | None, after: str | None, follow: bool) -> None:
    from cutonce.ledger.stream import Cursor, stream

    cursor = None if after is None else Cursor.parse(after)
    async with open_ledger(path) as ledger:
        async for line in stream(ledger.database, cursor, follow=follow):
            click.echo(json.dumps(_as_json(line), separators=(",", ":")))


def _as_json(row: dict[str, Any]) -> dict[str, Any]:
    from pydantic.alias_generators import to_camel

    return {to_camel(key): timestamp(each) if key == "at" else each for key, each in row.items() if each is not None}


async def _print_calls(path: Path | None, as_json: bool, limit: int, since: float | None, **filters: Any) -> None:
    from cutonce.approvals.timeline import session_id
    from cutonce.calls.answers import Status
    from cutonce.cli import terminal
    from cutonce.ledger.audit import CANCELLED
    from cutonce_adapters.wire import to_text

    statuses = [*Status, CANCELLED]
    if (status := filters["status"]) and status not in statuses:
        hint = did_you_mean(status, statuses) or f" The statuses are: {', '.join(statuses)}."
        raise UserError(f"There is no status `{status}`.{hint}")
    async with open_ledger(path) as ledger:
        if (name := filters["session"]) is not None:
            filters["session"] = await session_id(ledger, name)
        calls = await ledger.audit.latest(limit, since, **{key: value for key, value in filters.items() if value})
    if as_json:
        print_json([_as_json(call) for call in calls])
    elif not calls:
        click.echo(f"There are no such calls in {ledger.database.name}.")
    else:
        rows = [
            (
                timestamp(c["at"]),
                c["caller"],
                terminal.short(c["session"] or ""),
                c["tool"],
                c["status"],
                (c["plan_id"] or "")[:8],
                terminal.short(to_text(c["args"] or "")),
            )
            for c in calls
        ]
        terminal.print_table(["TIME", "CALLER", "SESSION", "TOOL", "STATUS", "PLAN", "ARGUMENTS"], rows)
