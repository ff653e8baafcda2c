"""Plans, and their moves from state to state."""

import asyncio
import dataclasses
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from cutonce.errors import NotPossible
from cutonce.ledger import budgets, events, freezes, large_values
from cutonce.ledger.database import Conflict, Part, upsert
from cutonce.ledger.events import Event
from cutonce.ledger.locks import release_run
from cutonce.ledger.records import OPEN, STANDING, TRANSITIONS, PlanRecord, State
from cutonce.ledger.tables import contents, plans, steps, totals
from cutonce.policy.fields import Gate
from cutonce.values.digests import digests

_FIELDS = [column.label(column.key) for column in (*plans.c, *contents.c) if column.key != "plan_id"]
_BACKEND_IDS = plans.c.backend_ids.label("backend_ids")
_WHOLE = sa.select(*_FIELDS).join_from(plans, contents)
_BY_ID = _WHOLE.where(plans.c.id == sa.bindparam("id"))
_GATE = sa.select(plans.c.gate).where(plans.c.id == sa.bindparam("id"))
_BY_LIVE_KEY = _WHOLE.where(plans.c.live_key == sa.bindparam("key"))
_OPEN = (
    sa.select(plans.c.id, plans.c.gate, _BACKEND_IDS)
    .where(
        sa.or_(*(plans.c.state == state for state in OPEN)),
        plans.c.caller == sa.bindparam("caller"),
        plans.c.expires_at > sa.bindparam("now"),
    )
    .order_by(plans.c.created_at)
)
_OWN_STEPS = sa.exists().where(steps.c.plan_id == plans.c.id)
REWOUND = _OWN_STEPS.where(steps.c.undone_by != plans.c.id) & ~_OWN_STEPS.where(
    sa.or_(*(steps.c.state == state for state in STANDING)), steps.c.undo.is_not(None)
)
_OF_CALL = sa.select(plans.c.id, plans.c.state, plans.c.finished_at).where(plans.c.call_key == sa.bindparam("key"))
_STANDS = _OF_CALL.where(plans.c.finished_at > sa.bindparam("since"), ~REWOUND)
# Each is one step in the index, however often the call has run.
_LAST_RUNS = sa.union_all(
    *(
        query.where(plans.c.state == state).order_by(plans.c.finished_at.desc()).limit(1).subquery().select()
        for query, state in ((_OF_CALL, State.NEEDS_ATTENTION), (_STANDS, State.APPLIED), (_STANDS, State.RESOLVED))
    )
)
_RAN_SINCE = _OF_CALL.where(
    plans.c.state.in_([State.APPLIED, State.RESOLVED]), plans.c.finished_at > sa.bindparam("since")
).limit(1)
_STORE = contents.update().where(contents.c.plan_id == sa.bindparam("plan"))
_SUPERSEDE = (
    plans.update()
    .where(plans.c.live_key == sa.bindparam("key"), sa.or_(*(plans.c.state == state for state in OPEN)))
    .values(state=State.STALE, live_key=None)
    .returning(plans.c.id, plans.c.gate)
)
_STILL_LIVE = (State.APPROVED, State.RUNNING, State.REJECTED)

Condition = sa.ColumnElement[bool]
Also = Callable[[sa.Connection], object]
"""More work for the transaction that changes a plan. If it raises, the plan does not change."""


class TooManyPending(Exception):
    pass


class PlanSummary(NamedTuple):
    """Enough of a plan to tell that it has changed. Its contents may be megabytes."""

    id: str
    backend_ids: dict[str, str]
    state: State
    waits: bool


class LastRun(NamedTuple):
    id: str
    state: State
    finished_at: float


class Plans(Part):
    async def get(self, plan_id: str) -> PlanRecord | None:
        return next(iter(await self._select(_BY_ID, {"id": plan_id})), None)

    async def live(self, call_key: str) -> PlanRecord | None:
        """A call's active plan: open, running or rejected. It may have expired since."""
        return next(iter(await self._select(_BY_LIVE_KEY, {"key": call_key})), None)

    def last_run(self, connection: sa.Connection, call_key: str, within: float) -> LastRun | None:
        """The call's run that needs attention, or else one that ran in the last `within` seconds and stands."""
        runs = connection.execute(_LAST_RUNS, {"key": call_key, "since": self._clock() - within})
        found = [LastRun(*row) for row in runs]
        return max(found, key=lambda run: (run.state is State.NEEDS_ATTENTION, run.finished_at), default=None)

    def ran_since(self, connection: sa.Connection, call_key: str, since: float) -> bool:
        """A run counts even if it has been undone."""
        return connection.scalar(_RAN_SINCE, {"key": call_key, "since": since}) is not None

    def store_impact(self, connection: sa.Connection, plan_id: str, impact: Any) -> None:
        large_values.write(connection, _STORE, plan_id, {"plan": plan_id, "impact": impact})

    async def approved(self, but: Collection[str]) -> list[PlanRecord]:
        waits = (plans.c.state == State.APPROVED) & (plans.c.expires_at > self._clock())
        return await self._select(_WHOLE.where(waits, plans.c.id.not_in(list(but))).order_by(plans.c.decided_at))

    async def running(self) -> list[PlanRecord]:
        return await self._select(_WHOLE.where(plans.c.state == State.RUNNING, ~self._abandoned()))

    async def undoing(self, plan_id: str) -> PlanRecord | None:
        """The run's undo, or the rewind that has taken all of it back."""
        rewound = sa.select(plans.c.id).where(plans.c.id == plan_id, REWOUND).correlate(None)
        by = sa.select(steps.c.undone_by).where(steps.c.plan_id.in_(rewound)).correlate(None)
        found = await self._select(_WHOLE.where(plans.c.id.in_(by), contents.c.rewind.is_not(None)))
        return max(found, key=lambda record: record.created_at, default=None)

    async def in_state(self, state: State) -> list[PlanRecord]:
        return await self._select(_WHOLE.where(plans.c.state == state).order_by(plans.c.created_at))

    async def of_sessions(self, sessions: Sequence[tuple[str, str]]) -> list[PlanRecord]:
        """The runs that sent a write, for pairs of a caller and a session."""
        named = plans.c.session.in_({session for _, session in sessions})
        return [
            each
            for each in await self._select(_WHOLE.where(named, _OWN_STEPS))
            if (each.caller, each.session) in sessions
        ]

    async def sessions_under(self, policy: str) -> set[tuple[str, str]]:
        """The callers and sessions that made a plan under the policy at this path."""
        query = sa.select(plans.c.caller, plans.c.session).join(contents).where(contents.c.policy == policy)
        return {(row["caller"], row["session"]) for row in await self._database.rows(query.distinct())}

    async def abandon(self, run: PlanRecord) -> None:
        """Ends the lease of an owner that is known to be dead."""
        await self._database.change(plans.update().filter_by(id=run.id, owner=run.owner).values(lease_until=0))

    async def wait(self, record: PlanRecord, state: State, over: Callable[[], bool] = lambda: False) -> PlanRecord:
        """The plan once it has left `state`, or the wait is `over`. Any process may be the one to move it."""
        pause = 0.01
        while record.state is state and not over():
            await asyncio.sleep(pause := min(2 * pause, 0.25))
            record = await self.get(record.id) or record
        return record

    async def find(self, prefix: str) -> PlanRecord:
        prefix = prefix.strip().lower()
        query = _WHOLE.where(plans.c.id.startswith(prefix, autoescape=True)).limit(2)
        if not (prefix and (found := await self._select(query))):
            raise NotPossible(f"The ledger {self._database.name} has no plan `{prefix}`. See `cutonce pending`.")
        if len(found) > 1:
            raise NotPossible(f"More than one plan starts with `{prefix}`. Give more of its id.")
        return found[0]

    async def waiting(self, limit: int = 1000, *where: Condition, runs_first: bool = False) -> list[PlanRecord]:
        """What waits for a person, oldest first: plans to approve, and runs that need attention."""
        query = _WHOLE.where(self._waits(), *where).order_by(plans.c.state == State.PENDING if runs_first else None)
        return await self._select(query.order_by(plans.c.created_at, plans.c.id).limit(limit))

    async def summaries(self) -> list[PlanSummary]:
        """Summaries of all the plans that wait for a person, or run."""
        query = sa.select(plans.c.id, _BACKEND_IDS, plans.c.state, (waits := self._waits()).label("waits"))
        rows = await self._database.rows(query.where(waits | (plans.c.state == State.RUNNING)).order_by(plans.c.id))
        return [PlanSummary(**row) for row in rows]

    async def history(self, limit: int, *where: Condition) -> list[PlanRecord]:
        """Newest first: what ran, was decided, or lapsed while it waited for a person. Unused previews are left out."""
        unused = plans.c.state.in_([State.PENDING, State.STALE, State.EXPIRED]) & (plans.c.gate != Gate.APPROVE)
        query = _WHOLE.where(~unused, ~self._to_approve(), *where)
        return await self._select(query.order_by(plans.c.created_at.desc(), plans.c.id.desc()).limit(limit))

    async def backend_sets(self) -> list[dict[str, str]]:
        return [row["backend_ids"] for row in await self._database.rows(sa.select(_BACKEND_IDS).distinct())]

    async def count_waiting(self) -> dict[State, tuple[int, float]]:
        """For plans to approve and for runs that need attention: how many there are, and when the oldest was made."""
        query = sa.select(plans.c.state, sa.func.count().label("n"), sa.func.min(plans.c.created_at).label("oldest"))
        waits = self._to_approve() | (plans.c.state == State.NEEDS_ATTENTION)
        rows = await self._database.rows(query.where(waits).group_by(plans.c.state))
        return {row["state"]: (row["n"], row["oldest"]) for row in rows}

    async def abandoned(self) -> list[PlanRecord]:
        return await self._select(_WHOLE.where(self._abandoned()))

    async def add(self, record: PlanRecord, most_pending: int | None = None, *, also: Also | None = None) -> bool:
        """Returns False if the same call already has an active plan."""
        values = {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}

        def work(connection: sa.Connection) -> None:
            connection.execute(plans.insert(), {key: values.pop(key) for key in plans.c.keys()})  # noqa: SIM118
            large_values.write(connection, contents.insert(), record.id, {"plan_id": record.id, **values})
            if also:
                also(connection)
            if most_pending is not None:
                self._make_room(connection, record, most_pending)
            if record.state is State.PENDING and record.gate is Gate.APPROVE:
                events.append(connection, Event(record.created_at, "pending", record.id))

        try:
            # It becomes durable with its approval or its first step.
            await self._database.transact(work, durable=False)
        except Conflict:
            return False
        return True

    async def move(
        self,
        plan_id: str,
        to: State,
        *,
        by_owner: str | None = None,
        answer: Any = None,
        also: Also | None = None,
        counted: bool = False,
        **values: Any,
    ) -> bool:
        """Makes a transition if the plan's state allows it, and says whether it did. `counted` adds it to `totals`."""
        now = self._clock()
        values |= {"state": to, "plan": plan_id, "now": now, "holder": by_owner}
        if to not in _STILL_LIVE:
            values = {"live_key": None, "finished_at": now} | values
        update = _transition(to, by_owner is not None)

        def work(connection: sa.Connection) -> bool:
            if connection.execute(update, values).rowcount != 1:
                return False
            if also:
                also(connection)
            if to in TRANSITIONS[State.RUNNING]:
                _end_run(connection, plan_id, to, now)
            if to in (State.EXPIRED, State.STALE) and connection.scalar(_GATE, {"id": plan_id}) is Gate.APPROVE:
                events.append(connection, Event(now, to.value, plan_id))
            if counted:
                count(connection, to.value)
            if answer:
                large_values.write(connection, _STORE, plan_id, {"plan": plan_id, "answer": answer})
            return True

        try:
            # A claim becomes durable with its run's first step.
            return await self._database.transact(work, durable=to is not State.RUNNING)
        except Conflict:
            return False

    async def decide(
        self,
        record: PlanRecord,
        to: State,
        event: Event,
        settles: Callable[[list[Event]], bool],
        also: Also | None = None,
    ) -> bool:
        """Records a decision, unless the plan is no longer in the state that `record` has.

        `settles` is given the earlier decisions. If it says that this one settles the plan, the plan moves, and its
        time to live starts again.
        """
        ttl = record.expires_at - (record.decided_at or record.created_at)
        unchanged = (plans.c.id == record.id) & (plans.c.state == record.state) & (plans.c.expires_at > event.at)
        decided = {
            "decided_by": event.who,
            "decided_at": event.at,
            "reason": event.reason,
            "expires_at": event.at + ttl,
        }

        def work(connection: sa.Connection) -> bool:
            # The update changes nothing, and makes other deciders wait.
            if connection.execute(plans.update().where(unchanged).values(state=record.state)).rowcount != 1:
                return False
            final = settles(events.decisions(connection, record.id))
            events.append(connection, event._replace(details=(event.details or {}) | {"final": final}))
            if final:
                connection.execute(_transition(to, False), {"state": to, "plan": record.id, "now": event.at, **decided})
                count(connection, to.value)
                if also:
                    also(connection)
            return True

        return await self._database.transact(work)

    def supersede(self, connection: sa.Connection, call_key: str) -> None:
        """For the transaction that starts a call's run without its open plan, which must not then run it again."""
        now = self._clock()
        for plan_id, gate in connection.execute(_SUPERSEDE, {"key": call_key, "finished_at": now}).all():
            if gate is Gate.APPROVE:
                events.append(connection, Event(now, "stale", plan_id))

    async def release(self, record: PlanRecord) -> None:
        """Lets a call have a new active plan, once its last plan or that plan's rejection has expired."""
        if not await self.move(record.id, State.EXPIRED, counted=record.gate is Gate.APPROVE):
            rejected = plans.update().filter_by(id=record.id, state=State.REJECTED)
            await self._database.change(rejected.where(plans.c.expires_at <= self._clock()).values(live_key=None))

    async def expire_lapsed(self) -> None:
        """Records the expiry of each plan that needed a person, so that it is counted and its channels hear of it."""
        lapsed = plans.c.state.in_(OPEN), plans.c.gate == Gate.APPROVE, plans.c.expires_at <= self._clock()
        for row in await self._database.rows(sa.select(plans.c.id, plans.c.expires_at).where(*lapsed)):
            await self.move(row["id"], State.EXPIRED, counted=True, finished_at=row["expires_at"])

    async def totals(self) -> dict[str, int]:
        return {row["name"]: row["n"] for row in await self._database.rows(totals.select())}

    async def take_over(self, plan_id: str, owner: str, lease: float) -> bool:
        update = plans.update().where(plans.c.id == plan_id, self._abandoned())
        return await self._database.change(update.values(owner=owner, lease_until=self._clock() + lease)) == 1

    async def drop_before(self, moment: float) -> int:
        """Drops some of the plans that ended before `moment`. What runs or needs attention stays."""
        ended = sa.func.coalesce(plans.c.finished_at, plans.c.expires_at)
        kept = plans.c.state.in_([State.RUNNING, State.NEEDS_ATTENTION])
        old = sa.select(plans.c.id).where(plans.c.created_at < moment, ended < moment, ~kept).limit(200)
        return await self._database.change(plans.delete().where(plans.c.id.in_(old)))

    def _make_room(self, connection: sa.Connection, new: PlanRecord, limit: int) -> None:
        """Expires a caller's oldest previews. Only plans with a token can fill the limit."""
        now = self._clock()
        callers = connection.execute(_OPEN, {"caller": new.caller, "now": now})
        held = [each for each in callers if digests(each.backend_ids) == digests(new.backend_ids)]
        previews = [each.id for each in held if each.gate <= Gate.PREVIEW]
        if new.gate > Gate.PREVIEW and len(held) - len(previews) > limit:
            raise TooManyPending
        if oldest := [each for each in previews if each != new.id][: max(len(held) - limit, 0)]:
            dropped = plans.update().where(plans.c.id.in_(oldest), plans.c.state == State.PENDING)
            connection.execute(dropped.values(state=State.EXPIRED, live_key=None, expires_at=now, finished_at=now))

    def _waits(self) -> sa.ColumnElement[bool]:
        return self._to_approve() | (plans.c.state == State.NEEDS_ATTENTION) | self._abandoned()

    def _to_approve(self) -> sa.ColumnElement[bool]:
        return (plans.c.state == State.PENDING) & (plans.c.gate == Gate.APPROVE) & (plans.c.expires_at > self._clock())

    def _abandoned(self) -> sa.ColumnElement[bool]:
        return (plans.c.state == State.RUNNING) & (plans.c.lease_until < self._clock())

    async def _select(self, query: sa.Executable, parameters: Any = None) -> list[PlanRecord]:
        return [PlanRecord(**row) for row in await self._database.rows(query, parameters)]


@functools.cache
def _transition(to: State, by_owner: bool) -> sa.Update:
    """Matches a plan only if it may make the move, so exactly one of several concurrent updates wins."""
    allowed = [sa.or_(*(plans.c.state == state for state, targets in TRANSITIONS.items() if to in targets))]
    if to in _STILL_LIVE:
        allowed.append(plans.c.expires_at > sa.bindparam("now"))
    if to is State.RUNNING:
        allowed.append((plans.c.state == State.APPROVED) | (plans.c.gate != Gate.APPROVE))
    if to is State.EXPIRED:
        allowed.append(plans.c.expires_at <= sa.bindparam("now"))
    if by_owner:
        allowed.append(plans.c.owner == sa.bindparam("holder"))
    return plans.update().where(plans.c.id == sa.bindparam("plan"), *allowed)


def count(connection: sa.Connection, name: str) -> None:
    first = upsert(connection, totals).values(name=name, n=1)
    connection.execute(first.on_conflict_do_update(index_elements=["name"], set_={"n": totals.c.n + 1}))


def _end_run(connection: sa.Connection, plan_id: str, state: State, now: float) -> None:
    release_run(connection, plan_id)
    freezes.end_run(connection, plan_id)
    if state is not State.APPLIED:
        budgets.give_back(connection, plan_id)
    events.append(connection, Event(now, "finished", plan_id, details={"state": state.value}))
