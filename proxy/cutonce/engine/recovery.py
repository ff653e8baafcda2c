"""Finishes the runs whose owner has gone silent."""

import contextlib
import logging
import secrets

from cutonce.caller import Caller
from cutonce.engine.context import CallContext, Runtime
from cutonce.engine.rollback import report, roll_back
from cutonce.engine.run import finish
from cutonce.ledger.journal import LeaseLost
from cutonce.ledger.records import LedgerError, PlanRecord

log = logging.getLogger(__name__)


async def recover(runtime: Runtime) -> None:
    """Starts rolling back each abandoned run that was made for this runtime's backends."""
    lease = runtime.catalog.policy.limits.lease
    for record in await runtime.ledger.plans.abandoned():
        # A backend that is still starting could not undo anything yet.
        if runtime.holds(record.backend_ids) and all(
            runtime.handles[name].backend.settled.is_set() for name in record.backend_ids
        ):
            owner = secrets.token_hex(8)
            if await runtime.ledger.plans.take_over(record.id, owner, lease):
                log.warning("recovering run %s, whose owner has stopped", record.id)
                context = CallContext(runtime, Caller(record.caller, tuple(record.roles)))
                runtime.runs.spawn(_roll_back(context, record, owner, lease))


async def _roll_back(context: CallContext, record: PlanRecord, owner: str, lease: float) -> None:
    journal = context.runtime.ledger.journal(record.id, owner, lease)
    with contextlib.suppress(LeaseLost, LedgerError):  # Either way, the run falls to whoever comes next.
        async with journal.heartbeat():
            await journal.load()
            for step in journal.steps:
                if step.tool in context.policy.tools:
                    context.mask.arguments(step.args, context.policy.tools[step.tool].redact)
            await roll_back(context, journal)
            answer = report(record, journal.steps, "The process that was applying this plan stopped.")
            await finish(context, record, journal, answer)
