"""The `undo` builtin: an agent takes one of its own runs back, through the gate that the run passed."""

from dataclasses import replace

from cutonce.calls.answers import Refusal, Status
from cutonce.engine.context import CallContext
from cutonce.engine.planning.plan import OnConflict, Plan
from cutonce.engine.undoing.rewind_plan import plan_rewind
from cutonce.engine.undoing.work import backends_used, work_of
from cutonce.ledger.records import State
from cutonce.policy.fields import Gate
from cutonce.policy.model import Approvers


async def plan_undo(context: CallContext, plan_id: str) -> Plan:
    ledger = context.runtime.ledger
    run = await ledger.plans.get(plan_id[:100])
    steps = await context.recall(run.id) if run and run.caller == context.caller.id else None
    if run is None or steps is None or not context.runtime.holds(backend_ids := backends_used(run, steps)):
        raise Refusal(Status.INVALID, "You have no run with this `planId`. Pass the one that came with its result.")
    if context.kept_for(backend_ids) != context.kept_for(backend_ids, run.as_caller()):
        raise Refusal(Status.INVALID, "This run was made with other claims than yours, so you cannot undo it.")
    if run.rewind and run.rewind["process"] is not None:
        raise Refusal(Status.INVALID, f"A person made this undo. A person can undo it with `cutonce undo {run.id}`.")
    work = await work_of(ledger, run)
    lost = [each.step.tool for each in work.writes if not (each.step.undo or each.step.leaves)]
    if lost and run.state is State.APPLIED:
        raise Refusal(Status.INVALID, f"This run cannot be undone: `{lost[0]}` has no undo.")
    gate = Gate.APPROVE if run.term("grants") else run.gate  # A grant was for the run, and not for its undo.
    plan = await plan_rewind(context, work, lambda write: context, OnConflict(), gate)
    if refusal := plan.taking_back.refusal:
        raise refusal.__cause__ or refusal  # An agent has no flags, so it gets a guard's or a rule's own words.
    # The calls tell an agent what is taken back.
    impact = {"leaves": plan.impact["leaves"]} if plan.impact["leaves"] else None
    approvers = frozenset(Approvers(**each) for each in run.term("approvers") or ())
    plan = replace(plan, impact=impact, conclude=lambda scopes: impact)
    return replace(plan, risk=run.risk, backends=frozenset(backend_ids), approvers=approvers)
