"""Runs a plan once it has its last approval: for a program that waits for it, or under `approvals.apply` for none."""

import asyncio
import logging
import time
from dataclasses import replace
from typing import Any

from cutonce.calls.answers import Answer, Status, say
from cutonce.calls.caller import Caller
from cutonce.engine.context import ledger_failure
from cutonce.engine.reporting.offers import stored_answer
from cutonce.engine.runtime import Runtime
from cutonce.ledger.records import LedgerError, PlanRecord, State
from cutonce.policy.fields import Gate
from cutonce.proxy.executor import Executor
from cutonce_adapters.tasks import Tasks

log = logging.getLogger(__name__)

_PATIENCE = 25.0
_POLL = 0.25
_RETRY = 30.0
"""For a plan that is still approved after an attempt, as during a freeze or while its backend is down."""


async def resume(executor: Executor, plan_id: str, arguments: Any, caller: Caller) -> Answer:
    """Waits a while for the decision on a caller's plan, and then answers as its call would with the token.

    Without `arguments`, those that the ledger has kept are used.
    """
    runtime, deadline = executor.runtime, time.monotonic() + _PATIENCE
    plans, clock = runtime.ledger.plans, runtime.ledger.clock
    try:
        record = await plans.get(plan_id[:100])
        if record is None or record.caller != caller.id or record.gate is not Gate.APPROVE:
            return say(Status.INVALID, reason="You have no plan with this id that needs a person's approval.")
        if (arguments := record.request if arguments is None else arguments) is None:
            if record.answer:
                return stored_answer(record)
            return say(Status.INVALID, reason="The plan's arguments were not kept. Make its call again, then wait.")
        expiry = record.expires_at
        record = await plans.wait(
            record, State.PENDING, lambda: time.monotonic() > deadline or clock() >= expiry or runtime.closing.is_set()
        )
    except LedgerError as error:
        return say(Status.NEEDS_ATTENTION, reason=f"{ledger_failure(error)} The plan cannot be looked up. Wait again.")
    if record.state_at(clock()) is not State.PENDING:
        return await _apply(executor, record, arguments, caller.in_session(caller.session or record.session or ""))
    if runtime.closing.is_set():
        return say(Status.FAILED, record.id, reason="The proxy is stopping. The plan still waits for a person.")
    return say(Status.NEEDS_APPROVAL, record.id, planId=record.id)


async def keep_applying(executor: Executor) -> None:
    await executor.started()
    tried: dict[str, float] = {}
    attempts = Tasks()
    try:
        while not (runtime := executor.runtime).closing.is_set():
            if runtime.catalog.policy.approvals.apply:
                tried = {plan: at for plan, at in tried.items() if at > time.monotonic() - _RETRY}
                for record in await _approved(runtime, tried):
                    tried[record.id] = time.monotonic()
                    if caller := _caller(runtime, record):
                        attempts.spawn(_apply(executor, record, record.request, caller))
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
    if not (terms.get("apply") and runtime.holds(record.backend_ids)) or runtime.rotated_since(record):
        return None
    if (credential := terms.get("credential")) and credential not in auth.agent_digests:
        log.warning("plan %s is approved, and is not applied, as its caller's key was withdrawn", record.id)
        return None
    roles = auth.agents[record.caller].roles if record.caller in auth.agents else record.roles
    return replace(record.as_caller(), roles=tuple(roles), credential=credential)


async def _apply(executor: Executor, record: PlanRecord, arguments: Any, caller: Caller) -> Answer:
    answer = await executor.call(record.tool, arguments, caller, approved=record.id)
    why = answer.reason if answer.status is Status.FAILED and not answer.plan_id else ""
    log.info("plan %s was decided, and its call ended as %s. %s", record.id, answer.status, why)
    return answer
