"""Whom a plan needs, and whose approval counts. A *need* is a `role`, or None for any, and a `count`."""

from collections.abc import Collection, Sequence

from cutonce.ledger.events import Event
from cutonce.ledger.records import PlanRecord
from cutonce_adapters.base import Json

Roles = Collection[str] | None
"""Those of a signed-in approver. None for whoever can open the ledger, who has every role."""


def needs_of(record: PlanRecord) -> list[Json]:
    return list(record.term("approvers") or ())


def counts_for(need: Json, roles: Roles) -> bool:
    """A command has every role. But one person can run it under any name, so it is not one of several."""
    return need["count"] == 1 if roles is None else need["role"] in (None, *roles)


def missing(record: PlanRecord, decisions: Collection[Event]) -> list[Json]:
    """The needs that are not met yet, each with the `count` that it still lacks."""
    given = _approvals(decisions)
    return [
        need | {"count": lacking}
        for need in needs_of(record)
        if (lacking := need["count"] - len({who for who, roles in given if counts_for(need, roles)})) > 0
    ]


def has_approved(who: str, roles: Roles, decisions: Collection[Event]) -> bool:
    return (who, None if roles is None else [*roles]) in _approvals(decisions)


def needed(record: PlanRecord, decisions: Collection[Event] = ()) -> str | None:
    """In words, whom the plan needs after these decisions."""
    still = missing(record, decisions)
    return in_words(still, "an approver" if still == needs_of(record) else "one more approver")


def in_words(needs: Sequence[Json], one: str = "an approver") -> str | None:
    each_need = [
        (one if each["count"] == 1 else f"{each['count']} different signed-in approvers")
        + (f" with the role `{each['role']}`" if each["role"] else "")
        for each in needs
    ]
    return ", and ".join(each_need) or None


def _approvals(decisions: Collection[Event]) -> list[tuple[str | None, Roles]]:
    return [(each.who, (each.details or {}).get("roles")) for each in decisions if each.kind == "approved"]
