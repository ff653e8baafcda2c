"""Finds plans: the conditions that narrow a list, and the small queries that lead from one plan to another."""

from collections.abc import AsyncIterator, Iterator, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from cutonce.ledger.database import Database
from cutonce.ledger.plans import REWOUND, Condition
from cutonce.ledger.records import OPEN, PlanRecord, State, StepState
from cutonce.ledger.tables import Words, contents, large_values, plans, steps
from cutonce_adapters.wire import to_text

UNDONE = "undone"
STATES = (*(state.value for state in State), UNDONE)

SLICE = 1000

_TEXTS = plans.c.tool, plans.c.caller, plans.c.reason, plans.c.decided_by, plans.c.resolved_by
_DOCUMENTS = "subject", "args", "calls"

_LARGE = sa.exists().where(large_values.c.plan_id == plans.c.id, large_values.c.searched)


class Filter(NamedTuple):
    """A plan must meet every field that is set."""

    text: str = ""
    """Words that each occur somewhere in the plan, or begin its id."""
    caller: str = ""
    tool: str = ""
    state: str = ""
    since: float | None = None
    until: float | None = None
    decided: bool = False

    def conditions(self, now: float) -> Iterator[Condition]:
        yield from map(_mentions, self.text.split())
        if self.caller:
            yield plans.c.caller == self.caller
        if self.tool:
            yield plans.c.tool == self.tool
        if self.state:
            yield _in_state(self.state, now)
        if self.since is not None:
            yield plans.c.created_at >= self.since
        if self.until is not None:
            yield plans.c.created_at < self.until
        if self.decided:
            yield plans.c.decided_by.is_not(None) | plans.c.resolved_by.is_not(None)

    def finds(self, record: PlanRecord) -> bool:
        """Whether each word is in this copy of a plan, which may be masked where the ledger's is not."""
        text = to_text([getattr(record, name) for name in ("id", *(each.name for each in _TEXTS), *_DOCUMENTS)]).lower()
        return all(to_text([word])[2:-2].lower() in text for word in self.text.split())


def within(backend_sets: Sequence[dict[str, str]]) -> Condition:
    """These are compared as text, so give them as the ledger holds them, with their order and their words."""
    return plans.c.backend_ids.in_(backend_sets)


def older_than(record: PlanRecord) -> Condition:
    return sa.tuple_(plans.c.created_at, plans.c.id) < (record.created_at, record.id)


def waits_behind(record: PlanRecord, *, runs_first: bool) -> Condition:
    """For the order of `Plans.waiting`. `record` may have stopped waiting since it was listed."""
    later = sa.tuple_(plans.c.created_at, plans.c.id) > (record.created_at, record.id)
    if not runs_first:
        return later
    needed_attention = record.state in (State.RUNNING, State.NEEDS_ATTENTION, State.RESOLVED)
    return later | (plans.c.state == State.PENDING) if needed_attention else later & (plans.c.state == State.PENDING)


def among(ids: Sequence[str]) -> Condition:
    return plans.c.id.in_(ids)


async def slices(database: Database) -> AsyncIterator[Condition]:
    """Cuts the plans into spans of time, newest first.

    SQLite runs one query at a time, so reading a large ledger's text in one would hold up agents' writes.
    """
    older: Condition = sa.true()
    newest_first = sa.select(plans.c.created_at).order_by(plans.c.created_at.desc()).offset(SLICE).limit(1)
    while rows := await database.rows(newest_first.where(older)):
        yield older & (plans.c.created_at >= rows[0]["created_at"])
        older = plans.c.created_at < rows[0]["created_at"]
    yield older


async def ids_starting_with(database: Database, prefix: str, *where: Condition) -> list[str]:
    """At most two, which tells whether the prefix names one plan."""
    indexed = plans.c.id.between(prefix, prefix.ljust(32, "f"))  # An id is at most 32 hex digits.
    query = sa.select(plans.c.id).where(indexed, plans.c.id.startswith(prefix, autoescape=True), *where)
    return [row["id"] for row in await database.rows(query.limit(2))]


async def has_undone_writes(database: Database, plan_id: str) -> bool:
    begun = steps.c.state.in_([StepState.UNDONE, StepState.UNDOING])
    return bool(await database.rows(sa.select(steps.c.number).where(steps.c.plan_id == plan_id, begun).limit(1)))


async def successor(database: Database, plan_id: str) -> str | None:
    """For a stale plan, the id of the next plan that was made for the same call."""
    old = plans.alias("stale")
    query = (
        sa.select(plans.c.id)
        .join(old, (old.c.call_key == plans.c.call_key) & (old.c.created_at < plans.c.created_at))
        .where(old.c.id == plan_id, old.c.state == State.STALE)
    )
    return next((row["id"] for row in await database.rows(query.order_by(plans.c.created_at).limit(1))), None)


async def callers_and_tools(database: Database, *where: Condition) -> tuple[list[str], list[str]]:
    """Those of the latest plans, for a person to choose from."""
    latest = sa.select(plans.c.caller, plans.c.tool).where(*where).order_by(plans.c.created_at.desc()).limit(5000)
    rows = await database.rows(sa.select(latest.subquery()).distinct())
    return sorted({row["caller"] for row in rows}), sorted({row["tool"] for row in rows})


def _mentions(word: str) -> Condition:
    as_stored = to_text([word])[2:-2]
    return sa.or_(
        plans.c.id.startswith(word.lower(), autoescape=True),
        *(column.icontains(word, autoescape=True) for column in _TEXTS),
        *(sa.type_coerce(contents.c[name], Words).icontains(as_stored, autoescape=True) for name in _DOCUMENTS),
        _LARGE.where(sa.type_coerce(large_values.c.text, Words).icontains(as_stored, autoescape=True)),
    )


def _in_state(state: str, now: float) -> Condition:
    """The state as a page shows it: a plan expires by the clock, and an undone run is no longer `applied`."""
    if state in (State.APPLIED, UNDONE):
        return (plans.c.state == State.APPLIED) & (REWOUND if state == UNDONE else ~REWOUND)
    lapsed = plans.c.state.in_(OPEN) & (plans.c.expires_at <= now)
    return (plans.c.state == state) | lapsed if state == State.EXPIRED else (plans.c.state == state) & ~lapsed
