"""Puts in the ledger the events that only the engine sees, for the policy's channels to hear of."""

import logging

from sqlalchemy import Connection

from cutonce.engine.runtime import Runtime
from cutonce.ledger.events import Event, append
from cutonce.ledger.plans import Also
from cutonce.ledger.records import LedgerError, PlanRecord

log = logging.getLogger(__name__)


async def tripped(runtime: Runtime, tool: str, caller: str) -> None:
    ledger, details = runtime.ledger, {"tool": tool, "caller": caller}
    runtime.metrics.tripwire_calls.labels(tool).inc()
    try:
        event = Event(ledger.clock(), "tripwire", details=details)
        if channels := runtime.catalog.policy.approvals.channels:
            await ledger.deliveries.add_lone(event, runtime.identities(runtime.handles), channels)
        else:
            ledger.audit.add_event(event)
    except LedgerError as error:
        log.error("a notification was lost: %s", error)
    finally:
        runtime.notify("tripwire", details)


def needing_attention(runtime: Runtime, run: PlanRecord) -> Also:
    """For the transaction that ends the run."""

    def work(connection: Connection) -> None:
        event_id = append(connection, Event(runtime.ledger.clock(), "needs_attention", run.id))
        channels = runtime.catalog.policy.approvals.channels
        runtime.ledger.deliveries.follow(connection, run.id, run.backend_ids, channels, heard=event_id - 1)

    return work
