"""Makes the plan for each kind of call. Only reads reach a backend from here."""

import asyncio
import re
from dataclasses import replace
from typing import Any

from cutonce.calls.answers import Answer, Refusal, Result, Status, of_value
from cutonce.catalog.routes import IntentRoute
from cutonce.catalog.rules import READ_ONLY, Decision, combine
from cutonce.catalog.tools import Tool
from cutonce.engine.context import CallContext
from cutonce.engine.planning.dry_run import DryRun, too_many_writes
from cutonce.engine.planning.nested import intent_scope
from cutonce.engine.planning.plan import Block, OnConflict, Plan, PlannedCall
from cutonce.engine.planning.planned_state import PlannedState
from cutonce.engine.planning.script import plan_script
from cutonce.engine.planning.subjects import agreed, touched
from cutonce.engine.resolving.resolve import ResolvedCall, batched
from cutonce.engine.sending import BackendCall
from cutonce.engine.undoing.rewind_plan import plan_rewind
from cutonce.engine.undoing.stored import calls_of
from cutonce.engine.undoing.work import backends_used, work_of
from cutonce.ledger.records import State
from cutonce.policy.expressions import UNKNOWN, Scope, has_unknown
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Approvers, backend_of
from cutonce.values.offload import offload
from cutonce_adapters.base import Json
from cutonce_adapters.wire import to_text


async def make_plan(context: CallContext, call: ResolvedCall) -> Plan:
    match call.builtin:
        case "undo":
            return await _plan_undo(context, call.args["planId"])
        case "batch":
            plan = await _plan_batch(context, call.args["calls"])
        case "script":
            plan = await plan_script(context, call.args["code"], _plan_named)
        case _:
            plan = await _plan_named(context, call)
    _limit_changes(context, plan)
    plan.subject = await _subject(context, plan.calls)
    return plan


def _limit_changes(context: CallContext, plan: Plan) -> None:
    changes = [each for call in plan.calls if not (call.rule and call.rule.gate) for each in call.changes or ()]
    count, limit = (
        sum(not each["resource"].startswith("file/") for each in changes),
        context.policy.limits.unasked_changes,
    )
    if count > limit and plan.gate < Gate.APPROVE:
        plan.gate, plan.lowered, plan.grantable = Gate.APPROVE, False, None
        plan.warning = plan.warning or f"it makes {count:,} changes, and `limits.unaskedChanges` is {limit:,}"


async def _plan_named(context: CallContext, call: ResolvedCall, state: PlannedState | None = None) -> Plan:
    """For a tool, a merge or an intent. `state` is that of the script which makes the call."""
    if isinstance(call.route, IntentRoute):
        plan = await _plan_intent(context, call.route, call, state)
    else:
        plan = await plan_tool(context, context.backend_call(call), state)
    context.enforce_named(call, plan.risk)
    plan.backends = call.route.backends
    return plan


async def _subject(context: CallContext, calls: list[PlannedCall]) -> list[str]:
    """A plan's name in lists: what its writes touch, or the arguments that they share with their undos."""
    names: dict[str, None] = {}
    for count, call in enumerate(calls, 1):
        own = context.mask(list(call.touches or ()) if call.risk > Risk.READ else [])
        if call.undo and not own:
            shared = agreed(call.args, await calls_of(call.undo, context.runtime.catalog))
            args = context.mask.arguments({name: call.args[name] for name in shared}, call.redact)
            own = [" ".join(to_text(each)[:100] for each in args.values())]
        # A database's names start with that of its whole lock, which tells a person nothing.
        names |= dict.fromkeys(filter(None, (re.sub(r"^\w+:tables(/|$)", "", each) for each in own)))
        if count % 20 == 0:
            await asyncio.sleep(0)
    return list(names)


async def plan_tool(context: CallContext, call: BackendCall, state: PlannedState | None = None) -> Plan:
    dry_run = DryRun(context, state=state)
    block = await dry_run.call(call, partial=state is not None and has_unknown(call.args))
    [planned] = dry_run.calls
    plan = _from(context, dry_run, [block], lambda scopes: shape(call.tool, dry_run.scopes[0], scopes[0]["result"]))
    plan.impact, plan.pin, plan.plain = planned.impact, planned.pin, call
    return plan


def shape(tool: Tool, scope: Scope, result: Result) -> Answer:
    """A plain tool's answer: its backend's result as it came, or its `returns`."""
    if tool.spec.returns and result.ok:
        return Answer(Status.PASSED, of_value(tool.spec.returns.render({**scope, "result": result})))
    return result.passed_on()


async def _plan_intent(
    context: CallContext, route: IntentRoute, call: ResolvedCall, state: PlannedState | None
) -> Plan:
    intent, dry_run = route.intent, DryRun(context, refuses_gated_reads=call.refuses_gated_reads, state=state)
    scope = dict(start := intent_scope(context, route, call.args))
    await dry_run.preparer.perform(intent.plan, scope)
    context.notes.round_trips += len(dry_run.preparer.reads)
    source = ("intents", route.name, "destructiveWhen")
    destructive = await dry_run.preparer.holds(intent.destructive_when, scope, source)
    block = Block(
        intent.apply, scope, touched(intent.touches, scope) or (), via=context.notes.via, intent=(intent, start)
    )
    await dry_run.walk(block)
    dry_run.check_atomic()

    def returned(scopes: list[Json]) -> Any:
        return intent.returns.render(scopes[0]) if intent.returns else None

    nested = dry_run.preparer.nested
    intents = [intent, *(each.intent for each in nested)]
    risk = Risk.DESTRUCTIVE if destructive or any(each.destructive for each in nested) else Risk.READ
    own = Decision(risk, max(each.own_gate or Gate.ALLOW for each in intents))
    plan = _bundle(context, dry_run, [block], returned, own)
    if nested:
        plan.impact = [*(each.impact for each in nested if each.impact is not None), *(plan.impact or ())] or None
        plan.pin = [plan.pin, *(each.pin for each in nested)]
    for each in nested:
        if each.call:
            context.enforce_named(each.call, plan.risk)
    plan.require(intents)
    if plan.grantable is not None:
        plan.grantable = [route.name] if plan.gate is Gate.APPROVE else []
    if intent.impact:
        plan.impact = plan.pin = await offload(scope, intent.impact.render, scope)
    if intent.pin:
        plan.pin = await offload(scope, intent.pin.render, scope)
    for each_call in plan.calls if intent.impact or intent.pin else ():
        each_call.pin = UNKNOWN  # The intent's own was shown in its place.
    if not intent.apply:
        # Its reads have been made. A gate holds back what they found.
        plan.calls = [
            PlannedCall(read.tool.id, read.call.args, Risk.READ, read.decision.gate, read.tool.spec.redact)
            for read in dry_run.preparer.reads
        ]
        plan.reads_only = True
        plan.conclude = lambda scopes: Answer(Status.PASSED, of_value(returned(scopes)))
    return plan


async def _plan_batch(context: CallContext, entries: list[Json]) -> Plan:
    if len(entries) > (limit := context.policy.limits.writes_per_plan):
        raise too_many_writes(limit)
    calls, dry_run = [_resolve_batched(context, entry) for entry in entries], DryRun(context)
    blocks = [await dry_run.call(call) for call in calls]
    reads = all(call.risk is Risk.READ for call in dry_run.calls)
    for call in dry_run.calls:
        if not reads and (call.risk is not Risk.REVERSIBLE or call.undo is None):
            kind = "a write with no undo" if call.risk is Risk.REVERSIBLE else call.risk
            advice = "A batch is either all reads or all undoable reversible writes. Call it by itself."
            raise Refusal(Status.DENIED, f"`{call.tool}` is {'a read' if kind is Risk.READ else kind}. {advice}")

    def results(scopes: list[Json]) -> Any:
        answers = [
            Result(shape(tool, own, scope["result"]).result)
            for (tool, _), own, scope in zip(calls, dry_run.scopes, scopes, strict=True)
        ]
        values = [answer.value for answer in answers]
        return Answer(Status.PASSED, of_value({"results": values})) if reads else values

    plan = _bundle(context, dry_run, blocks, results, Decision(Risk.READ, Gate.ALLOW))
    plan.backends = frozenset(map(backend_of, context.policy.reach(step for block in blocks for step in block.steps)))
    return plan


def _resolve_batched(context: CallContext, entry: Json) -> BackendCall:
    call = context.resolve(batched(context.runtime, entry), entry.get("args", {}), nested=True)
    if call.consent.dry_run:
        raise Refusal(Status.INVALID, "`dryRun` belongs on the batch itself, not on one of its calls.")
    return context.backend_call(call)


def _bundle(context: CallContext, dry_run: DryRun, blocks: list[Block], conclude: Any, own: Decision) -> Plan:
    calls, plan = dry_run.calls, _from(context, dry_run, blocks, conclude, own)
    if plan.risk > Risk.READ and context.runtime.catalog.read_only:
        raise Refusal(Status.DENIED, READ_ONLY)
    plan.impact = [call.impact for call in calls if call.impact is not None] or None
    plan.pin = [call.pin for call in calls]
    return plan


def _from(
    context: CallContext, dry_run: DryRun, blocks: list[Block], conclude: Any, own: Decision | None = None
) -> Plan:
    """`own` is what an intent or a batch asks for itself."""
    calls, reads = dry_run.calls, dry_run.preparer.reads
    parts = [Decision(call.risk, call.gate, undoable=call.undoable_gate) for call in calls]
    parts += [*(read.decision for read in reads), *([own] if own else ())]
    met, otherwise = (
        combine(context.policy.gates, parts, bundled=bool(own), undoable=each)
        for each in (all(call.undo or call.risk is Risk.READ for call in calls), False)
    )
    plan = Plan(calls, met.risk, met.gate, conclude, blocks, reads=reads, lowered=met.gate < otherwise.gate)
    plan.locks, plan.warning = dry_run.locks(), dry_run.warning
    plan.require([*(call.rule for call in plan.calls), *(read.decision.rule for read in reads)])
    if any(call.ungrantable for call in plan.calls) or any(read.decision.ungrantable for read in reads):
        plan.grantable = None
    elif plan.gate is Gate.APPROVE:
        held = [call for call in plan.calls if call.risk is plan.risk or call.gate is Gate.APPROVE]
        plan.grantable = [kind for call in held for kind in call.kinds or [call.tool]]
    return plan


async def _plan_undo(context: CallContext, plan_id: str) -> Plan:
    """An agent takes one of its own runs back, through the gate that the run passed."""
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
