"""Plans and steps as a person may see them. The ledger keeps the real values, which runs and undos compare.

A record's changes can be many, and lists show none. So they are masked apart, where they become words or JSON.
"""

from collections.abc import Sequence
from dataclasses import replace

from cutonce.calls.changes import Change
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.values.scrubbing import scrubbed, scrubbed_change, scrubbed_quote
from cutonce.values.secrets import names_secret


def plan(record: PlanRecord) -> PlanRecord:
    """Copies of a secret stay in its `calls`, or an agent could hide any argument by also passing it as a password."""
    named = {name: each for name, each in record.args.items() if names_secret(name)}
    fields = {name: scrubbed(getattr(record, name)) for name in ("args", "calls", "notice")}
    fields |= {name: scrubbed_quote(getattr(record, name), named) for name in ("shown", "impact")}
    fields |= {name: scrubbed_quote(getattr(record, name), record.calls) for name in ("subject", "reason")}
    return replace(record, **fields)


def step(record: StepRecord) -> StepRecord:
    fields = {name: scrubbed(getattr(record, name)) for name in ("shown", "undo_calls", "leaves")}
    return replace(record, **fields, error=scrubbed_quote(record.error, record.shown))


def changes(found: Sequence[Change] | None) -> list[Change] | None:
    def one(change: Change) -> Change:
        before, after = scrubbed_change(change["before"], change["after"])
        return Change(resource=scrubbed(change["resource"]), action=change["action"], before=before, after=after)

    return None if found is None else list(map(one, found))
