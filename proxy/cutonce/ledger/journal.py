"""The steps of one run, written only by the holder of its lease."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable
from typing import Any

import sqlalchemy as sa

from cutonce.ledger import freezes, large_values
from cutonce.ledger.database import Database
from cutonce.ledger.records import STEP_TRANSITIONS, LedgerError, State, StepRecord, StepState
from cutonce.ledger.tables import plans, steps
from cutonce_adapters.base import Json

Write = Callable[[sa.Connection], None]

_RENEW = plans.update().where(
    plans.c.id == sa.bindparam("plan"), plans.c.owner == sa.bindparam("holder"), plans.c.state == State.RUNNING
)
_ADD = steps.insert()
_STEP = (steps.c.plan_id == sa.bindparam("plan")) & (steps.c.number == sa.bindparam("step"))
_MOVE = {
    to: steps.update().where(
        _STEP, sa.or_(*(steps.c.state == each for each in StepState if to in (each, *STEP_TRANSITIONS.get(each, ()))))
    )
    for to in StepState
}


class LeaseLost(Exception):
    """Another process has taken the run over."""


def _move(plan_id: str, number: int, to: StepState, fields: Json) -> Write:
    def move(connection: sa.Connection) -> None:
        step = {"plan": plan_id, "step": number}
        moved = large_values.write(connection, _MOVE[to], plan_id, {**step, "state": to, **fields})
        # Retention may have deleted the run that an undo took back.
        if not moved and (state := connection.scalar(sa.select(steps.c.state).where(_STEP), step)):
            raise LedgerError(f"Write {number + 1} of run {plan_id} is `{state}`, and cannot become `{to}`.")

    return move


class Journal:
    def __init__(self, database: Database, clock: Callable[[], float], plan_id: str, owner: str, lease: float) -> None:
        self.plan_id = plan_id
        self.owner = owner
        self.steps: list[StepRecord] = []
        self.writer: freezes.Writer | None = None
        """Whose freeze stops this run. `begin` then raises `Frozen`."""
        self._database = database
        self._clock = clock
        self._lease = lease
        self._held_until = 0.0

    async def begin(self, **fields: Any) -> StepRecord:
        """Returns once the step and its undo are durable."""
        step = StepRecord(plan_id=self.plan_id, number=len(self.steps), state=StepState.SENDING, **fields)

        def add(connection: sa.Connection) -> None:
            freezes.check(connection, self.writer, self.plan_id)
            values = {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}
            large_values.write(connection, _ADD, self.plan_id, values)

        await self._write(add)
        self.steps.append(step)
        return step

    async def mark(self, step: StepRecord, state: StepState, **fields: Any) -> None:
        """The step is one of this run's, or of the run that this one undoes."""
        for name, value in {"state": state, **fields}.items():
            setattr(step, name, value)
        # Losing `done` in a power cut leaves the step's outcome unknown, which recovery reports.
        await self._write(_move(step.plan_id, step.number, state, fields), durable=state is not StepState.DONE)

    async def mark_reverted(self, step: StepRecord, state: StepState) -> None:
        """Marks the writes that a rewind's step took back, as that step is taken back in turn."""
        for plan_id, number in step.reverts["steps"] if step.reverts else ():
            await self._write(_move(plan_id, number, state, {"undone_by": None}))

    async def hold(self) -> None:
        """Checks that the lease is still held. Call it just before a send, as the process may have been paused."""
        while self._clock() > self._held_until - self._lease / 2:
            await self._write()

    @contextlib.asynccontextmanager
    async def heartbeat(self) -> AsyncIterator[None]:
        async def beat() -> None:
            with contextlib.suppress(LeaseLost):
                while True:
                    await asyncio.sleep(self._lease / 4)
                    with contextlib.suppress(LedgerError):  # The next step will find out, and stop.
                        await self._write()

        task = asyncio.create_task(beat())
        try:
            yield
        finally:
            task.cancel()

    async def _write(self, write: Write = lambda connection: None, *, durable: bool = True) -> None:
        """Renews the lease and writes in one transaction, so that a former owner can write nothing."""

        def work(connection: sa.Connection) -> float:
            until = self._clock() + self._lease
            renewal = {"plan": self.plan_id, "holder": self.owner, "lease_until": until}
            if connection.execute(_RENEW, renewal).rowcount != 1:
                raise LeaseLost
            write(connection)
            return until

        self._held_until = await self._database.transact(work, durable=durable)
