"""From a name and arguments to an answer: resolve, decide, plan, gate, apply."""

import asyncio
import contextlib
import time
from typing import Any

from cutonce.calls.answers import Answer, Refusal, Status, of_value, say
from cutonce.calls.caller import Caller
from cutonce.catalog.controls import Consent
from cutonce.engine.applying.run import run_reads, run_writes
from cutonce.engine.context import CallContext, ledger_failure
from cutonce.engine.gating.gate import Gatekeeper, Passed
from cutonce.engine.planning import planner
from cutonce.engine.reporting.offers import Offer, answer_to, whole
from cutonce.engine.reporting.record import catalog_id, record_call
from cutonce.engine.resolving.entry import checked, enter, reenter, stored_call
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.engine.resolving.turn import Turn
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.engine.steps import Unmet
from cutonce.ledger.records import LedgerError
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.values.offload import offload
from cutonce_adapters.base import Json, Peer, Relay


async def dispatch(
    runtime: Runtime,
    name: str,
    arguments: Any,
    caller: Caller,
    peer: Peer | None = None,
    turn: Turn | None = None,
    *,
    arrived: float,
    approved: str | None = None,
) -> Answer:
    """Answers any call, however wrong, and records it. On `Superseded`, start it over in the new runtime.

    A front that cannot read a call passes a `Refusal` as its arguments. `approved` is a plan that the proxy applies by
    itself, as its caller would. `arrived` is the monotonic time of the first attempt.
    """
    context = CallContext(runtime, caller, peer, arrived)
    with runtime.traces.span("call", name if name in runtime.catalog.routes else "unknown", peer) as span:
        answer = await _answer(context, name, arguments, turn, approved)
        span.update(caller=caller.id, risk=context.notes.risk, gate=context.notes.gate, status=answer.status)
        span.update(plan_id=answer.plan_id, error=answer.rpc_error or bool(answer.result.get("isError")))
    return answer


async def _answer(context: CallContext, name: str, arguments: Any, turn: Turn | None, approved: str | None) -> Answer:
    runtime, started = context.runtime, time.perf_counter()
    context.notes.sent.hold()
    args: Json | None = None
    answer: Answer | None = None
    starts_over = False
    try:
        args = await checked(arguments, context.policy.limits)
        await context.sender.recall_session()
        call = await (reenter(context, name, args, Consent(token=approved)) if approved else enter(context, name, args))
        if isinstance(call, ResolvedCall) and call.builtin == "apply":
            call = await stored_call(context, call)
        if isinstance(call, Answer):
            answer = call
        elif call.builtin == "find":
            answer = await _find(context, call.args["query"])
        elif (answer := await _read_if_allowed(context, call)) is None:
            answer = await (turn.share(context, call, gate_and_apply) if turn else gate_and_apply(context, call))
    except Refusal as refusal:
        if isinstance(refusal, Unmet) and refusal.status is Status.DENIED:
            context.notes.gate = Gate.DENY
        answer = say(refusal.status, reason=context.mask(str(refusal)))
    except ExpressionError as error:
        answer = say(Status.FAILED, reason=context.mask(str(error)))
    except LedgerError as error:
        answer = _without_ledger(context, error)
    except Superseded:
        starts_over = True
        raise
    finally:
        if starts_over:
            context.notes.sent.release()
        else:
            record_call(context, name, runtime.catalog.routes.get(name), args, answer, time.perf_counter() - started)
    for result_id, value in context.notes.cut.items():
        with contextlib.suppress(LedgerError):  # The answer stands without it.
            await runtime.ledger.cut_results.add(context.caller.id, result_id, value, context.policy.approvals.ttl)
    if answer.plan_id and answer.status not in (Status.PLANNED, Status.UNCHANGED):
        await runtime.ledger.audit.flush()
    return answer


async def gate_and_apply(context: CallContext, call: ResolvedCall) -> Answer:
    """Plans a call, and sends its writes if the plan passes its gate."""
    gate = await offload(call.args, Gatekeeper, context, call)
    outcome = await gate.admit()
    while isinstance(outcome, Passed):
        outcome = await apply(context, gate, outcome) or await gate.readmit(outcome)
    if isinstance(outcome, Offer):
        return await offload([call.args, *whole(outcome.record).values()], answer_to, context, call, outcome)
    return outcome


async def apply(context: CallContext, gate: Gatekeeper, passed: Passed) -> Answer | None:
    """Runs a plan that has passed its gate. None if another call has claimed the plan first."""
    if passed.hold is None:
        return await run_reads(context, passed.plan)

    async def claim_and_run() -> Answer | None:
        async with passed.release:
            await context.sender.check_can_act(passed.plan.backends)
            record = await gate.claim(passed)
            return await run_writes(context, passed.plan, record, by_person=bool(passed.approver)) if record else None

    return await context.runtime.runs.shield(claim_and_run())


def _without_ledger(context: CallContext, error: LedgerError) -> Answer:
    if not context.notes.may_have_run:
        return say(Status.FAILED, reason=f"{ledger_failure(error)} This call wrote nothing.")
    reason = f"{ledger_failure(error)} Whether this plan has run cannot be looked up now."
    return say(
        Status.NEEDS_ATTENTION, reason=reason, next="Retry later with the same token or planId. It never applies twice."
    )


async def _find(context: CallContext, query: str) -> Answer:
    context.notes.risk, context.notes.gate = Risk.READ, Gate.ALLOW
    runtime, catalog, outlines = context.runtime, context.runtime.catalog, {}
    # The first search builds the index.
    found = await asyncio.to_thread(lambda: catalog.find(query, catalog.denied_to(context.caller)))
    with contextlib.suppress(LedgerError):  # Like any read, a search works without the ledger.
        outlines = await runtime.ledger.audit.outlines(context.caller.id, catalog_id(context))
    lines = [catalog.signature(r, runtime.result_schema(r), outlines.get(r.name), whole=whole) for r, whole in found]
    return Answer(Status.PASSED, of_value("\n".join(lines) or "No tool matches. Try other words."))


async def _read_if_allowed(context: CallContext, call: ResolvedCall) -> Answer | None:
    """Decides a call to a backend's tool, and sends it at once if it is an allowed read that needs no plan."""
    if call.tool is None or call.consent.token or call.consent.forbids(call.args):
        return None
    decision = await context.decide(read := context.backend_call(call))
    context.notes.risk, context.notes.gate = decision.risk, decision.gate
    context.enforce_named(call, decision.risk)
    if decision.gate is not Gate.ALLOW or decision.risk is not Risk.READ or call.tool.needs_planning:
        return None
    result = await context.sender.read(read, Relay.ALL)
    if call.tool.spec.returns:
        scope = call.tool.scope(call.args, context.caller)
        answer = await offload([scope, result], planner.shape, call.tool, scope, result)
    else:
        answer = result.passed_on()
    return context.cut(context.hide(answer))
