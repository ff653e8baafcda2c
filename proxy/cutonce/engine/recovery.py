"""Finishes the runs whose owner has gone silent."""

import contextlib
import logging
import secrets

from cutonce.catalog.tools import Caller
from cutonce.engine.context import Context, World
from cutonce.engine.rollback import report, roll_back
from cutonce.engine.run import finish
from cutonce.ledger.journal import LeaseLost
from cutonce.ledger.records import LedgerError, PlanRecord

log = logging.getLogger(__name__)


async def recover(world: World) -> None:
    """Starts rolling back each abandoned run that was made for this world's backends."""
    lease = world.catalog.policy.limits.lease
    for record in await world.ledger.plans.abandoned():
        # A backend that is still starting could not undo anything yet.
        if world.holds(record.scope) and all(world.links[name].backend.settled.is_set() for name in record.scope):
            owner = secrets.token_hex(8)
            if await world.ledger.plans.take_over(record.id, owner, lease):
                log.warning("recovering run %s, whose owner has stopped", record.id)
                context = Context(world, Caller(record.caller, tuple(record.roles)))
                world.runs.spawn(_roll_back(context, record, owner, lease))


async def _roll_back(context: Context, record: PlanRecord, owner: str, lease: float) -> None:
    journal = context.world.ledger.journal(record.id, owner, lease)
    with contextlib.suppress(LeaseLost, LedgerError):  # Either way, the run falls to whoever comes next.
        async with journal.heartbeat():
            await journal.load()
            for step in journal.steps:
                if step.tool in context.policy.tools:
                    context.mask.arguments(step.args, context.policy.tools[step.tool].redact)
            await roll_back(context, journal)
            answer = report(record, journal.steps, "The process that was applying this plan stopped.")
            await finish(context, record, journal, answer)
