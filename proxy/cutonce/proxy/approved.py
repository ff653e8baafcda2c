"""`approvals.apply`: runs a plan once it has its last approval, whether or not its agent is still there."""

import asyncio
import logging
import time
from collections.abc import Callable

from cutonce.caller import Caller
from cutonce.engine.dispatch import dispatch
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.ledger.records import LedgerError, PlanRecord
from cutonce_adapters.tasks import Tasks

log = logging.getLogger(__name__)

_POLL = 0.25
_RETRY = 30.0
"""For a plan that is still approved after an attempt, as during a freeze or while its backend is down."""


async def keep_applying(current: Callable[[], Runtime]) -> None:
    tried: dict[str, float] = {}
    attempts = Tasks()
    try:
        while not (runtime := current()).closing.is_set():
            if runtime.catalog.policy.approvals.apply:
                tried = {plan: at for plan, at in tried.items() if at > time.monotonic() - _RETRY}
                for record in await _approved(runtime, tried):
                    tried[record.id] = time.monotonic()
                    if caller := _caller(runtime, record):
                        attempts.spawn(_apply(current, record, caller))
            await asyncio.sleep(_POLL if runtime.catalog.policy.approvals.apply else 4 * _POLL)
    finally:
        await attempts.cancel()  # A run that has started goes on, as one does when its caller leaves.


async def _approved(runtime: Runtime, tried: dict[str, float]) -> list[PlanRecord]:
    try:
        return await runtime.ledger.plans.approved(but=tried)
    except LedgerError:  # Recovery reports that the ledger is down.
        return []


def _caller(runtime: Runtime, record: PlanRecord) -> Caller | None:
    """None unless this proxy should apply the plan, and its caller could still make the call."""
    terms, auth = record.terms or {}, runtime.catalog.policy.auth
    if not (terms.get("apply") and runtime.holds(record.backend_ids)):
        return None
    if (credential := terms.get("credential")) and credential not in auth.agent_digests:
        log.warning("plan %s is approved, and is not applied, as its caller's key was withdrawn", record.id)
        return None
    roles = auth.agents[record.caller].roles if record.caller in auth.agents else record.roles
    return Caller(record.caller, tuple(roles), session=record.session or "", credential=credential)


async def _apply(current: Callable[[], Runtime], record: PlanRecord, caller: Caller) -> None:
    while True:
        try:
            answer = await dispatch(current(), record.tool, record.request, caller, approved=record.id)
        except Superseded:
            continue
        log.info("plan %s was approved, and applying it ended as %s", record.id, answer.status)
        return
