"""Calls that a client is running itself, and whose end it has yet to report."""

from typing import NamedTuple

import sqlalchemy as sa

from cutonce.calls.changes import Change
from cutonce.ledger import large_values
from cutonce.ledger.database import Part
from cutonce.ledger.tables import contents, open_calls, plans, steps
from cutonce_adapters.base import Json


class OpenCall(NamedTuple):
    key: str
    plan_id: str
    opening: Json
    """What the backend `client` answered when the call began."""


class Recorded(NamedTuple):
    """A call, or a rewind of calls, that changed a project."""

    plan_id: str
    session: str | None
    began: float
    ended: float
    command: str | None
    undo: Json
    is_rewind: bool


class OpenCalls(Part):
    async def add(self, key: str, plan_id: str, opening: Json, leaves: str) -> None:
        """It replaces an earlier call with this key, whose end will then never be recorded."""

        def work(connection: sa.Connection) -> None:
            connection.execute(open_calls.delete().where(open_calls.c.key == key))
            connection.execute(open_calls.insert(), {"key": key, "plan_id": plan_id, "opening": opening})
            connection.execute(steps.update().where(steps.c.plan_id == plan_id).values(leaves=leaves))

        await self._database.transact(work, durable=False)

    async def get(self, key: str) -> OpenCall | None:
        rows = await self._database.rows(open_calls.select().where(open_calls.c.key == key))
        return next((OpenCall(**row) for row in rows), None)

    async def openings(self) -> dict[str, Json]:
        """By run."""
        return {row["plan_id"]: row["opening"] for row in await self._database.rows(open_calls.select())}

    async def recorded_since(self, moment: float) -> list[Recorded]:
        began = sa.func.coalesce(plans.c.decided_at, plans.c.created_at).label("began")
        query = sa.select(steps, plans.c.session, began, plans.c.finished_at).join_from(steps, plans)
        rows = await self._database.rows(query.where(plans.c.finished_at > moment, steps.c.tool.like("client.%")))
        return [
            Recorded(
                *(row["plan_id"], row["session"], row["began"], undo.get("ended", row["finished_at"])),
                *(row["shown"].get("command"), undo, bool(row["reverts"])),
            )
            for row in rows
            if "checkpoints" in (undo := row["undo"] or {})
        ]

    async def close(
        self,
        call: OpenCall,
        *,
        changes: list[Change] | None,
        undo: Json | None,
        undo_calls: list[Json] | None,
        leaves: str | None,
        subject: list[str],
        goes_on: bool,
    ) -> None:
        """Completes the call's step, and what its plan shows of it. A call that `goes_on` stays open, under no key."""

        def work(connection: sa.Connection) -> None:
            end = open_calls.update().values(key=call.plan_id) if goes_on else open_calls.delete()
            if not connection.execute(end.where(open_calls.c.plan_id == call.plan_id)).rowcount:
                return
            step = steps.update().where(steps.c.plan_id == call.plan_id)
            connection.execute(step.values(changes=changes, undo=undo, undo_calls=undo_calls, leaves=leaves))
            plan = contents.c.plan_id == call.plan_id
            row = connection.execute(sa.select(contents.c.calls).where(plan)).mappings().one()
            [listed] = large_values.restored(connection, row)["calls"]
            listed |= {"undoable": undo is not None} | ({"leaves": leaves} if leaves else {})
            connection.execute(contents.update().where(plan).values(calls=[listed], subject=subject))

        await self._database.transact(work)
