"""Weighs a plan against what stands in the ledger: freezes, earlier runs of the call, budgets and grants."""

import contextlib
import math
from collections import Counter
from collections.abc import Collection, Iterator

from sqlalchemy import Connection

from cutonce.calls.answers import Refusal
from cutonce.engine.context import CallContext
from cutonce.engine.planning.plan import Plan, PlannedCall
from cutonce.ledger import freezes
from cutonce.ledger.budgets import Balance, Charge, Spend
from cutonce.ledger.events import Event
from cutonce.ledger.freezes import Frozen
from cutonce.ledger.grants import Grant
from cutonce.ledger.plans import LastRun
from cutonce.ledger.records import PlanRecord, State
from cutonce.policy.expressions import ExpressionError, NotYetKnown, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Approvers, Budget, backend_of
from cutonce.shell.losses import has_grown
from cutonce.values.digests import digest, digest_of
from cutonce.values.text import span
from cutonce_adapters.base import Json


async def weigh(context: CallContext, plan: Plan, call_key: str, *, previews: bool, approved: bool) -> None:
    """Moves the plan's gate, or raises `denied`. `approved` says that a person has approved this very plan."""
    by_rules, spent = plan.gate, list[str]()
    try:
        await _weigh(context, plan, call_key, spent, previews=previews, approved=approved)
    finally:
        moved = context.notes.gate is Gate.DENY or plan.gate is not by_rules
        approvers = [each.model_dump() for each in plan.approvers]
        noted = {"rules": by_rules.value, "budgets": spent, "approvers": approvers}
        context.notes.standing = noted if moved or approvers else None


def signature(name: str, budget: Budget) -> str:
    """Tells whether another policy has the same budget."""
    sources = [each and each.source for each in (budget.when, budget.amount)]
    return digest([name, budget.tools, sources, budget.max, budget.window, budget.per, budget.then])[:16]


async def _weigh(
    context: CallContext, plan: Plan, call_key: str, spent: list[str], *, previews: bool, approved: bool
) -> None:
    """Adds to `spent` the signature of each budget that does not cover the plan, or that may be unable to count it."""
    ledger = context.runtime.ledger
    if plan.risk > Risk.READ:
        allowed_outright = plan.gate is Gate.ALLOW and not plan.lowered
        asks, ttl = previews or not allowed_outright, context.policy.approvals.ttl

        def look(connection: Connection) -> LastRun | None:
            freezes.check(connection, context.runtime.writer(context.caller.id, plan.written))
            return ledger.plans.last_run(connection, call_key, ttl) if asks else None

        with _denied_if_frozen(context, plan.written):
            plan.repeats = await ledger.database.transact(look)
        if plan.repeats and plan.repeats.state is State.NEEDS_ATTENTION and not allowed_outright:
            plan.gate, plan.grantable = Gate.APPROVE, None
        try:
            plan.charges = list(charges(context, plan))
        except Refusal:
            spent += [signature(*each) for each in context.policy.budgets.items()]
            raise
        for charge, balance in zip(
            plan.charges, await ledger.budgets.balances(plan.charges) if plan.charges else (), strict=True
        ):
            if not balance.covers(charge):
                spent.append(signature(charge.budget, context.policy.budgets[charge.budget]))
                _over_budget(context, plan, charge, balance, approved=approved)
    if plan.gate is Gate.APPROVE and plan.grantable and not approved:
        given = [(each, await ledger.plans.get(each.plan_id)) for each in await ledger.grants.live(context.caller.id)]
        _apply_grants(context, plan, [each for each, on in given if on and not context.runtime.rotated_since(on)])


async def check_not_frozen(context: CallContext, written: Collection[str]) -> None:
    with _denied_if_frozen(context, written):
        await context.runtime.ledger.freezes.check(context.runtime.writer(context.caller.id, written))


@contextlib.contextmanager
def _denied_if_frozen(context: CallContext, written: Collection[str]) -> Iterator[None]:
    try:
        yield
    except Frozen as frozen:
        context.runtime.metrics.frozen_calls.inc()
        raise _refused(context, written, None, str(frozen)) from None


def _refused(context: CallContext, written: Collection[str], budget: str | None, reason: str) -> Refusal:
    """A call that a budget or else a freeze stops has no plan, so this event is what tells the backends' approvers."""
    ledger, tool = context.runtime.ledger, context.notes.via or context.notes.target or ""
    details = {"tool": tool, "budget": budget, "backends": context.runtime.identities(written)}
    ledger.audit.add_event(Event(ledger.clock(), "refused", who=context.caller.id, details=details))
    return context.notes.denial(reason)


def charges(context: CallContext, plan: Plan) -> Iterator[Charge]:
    """Raises `denied` if an amount cannot be told, as it could then be anything."""
    if not context.policy.budgets:
        return
    caller, handles = context.caller, context.runtime.handles
    writes = [call for call in plan.calls if call.risk > Risk.READ]
    in_order = not any(call.uncertain for call in plan.calls)
    backends = {handle.digest for handle in handles.values()}
    for name, budget in context.policy.budgets.items():
        spends = [
            Spend(digest_of(handles[backend_of(call.tool)].identity), amount, number if in_order else None)
            for number, call in enumerate(writes)
            if budget.covers(call.tool) and (amount := _amount(context, name, budget, call)) is not None
        ]
        if spends:
            yield Charge(name, budget.account(caller), budget.max, budget.window, backends, spends)


def _amount(context: CallContext, name: str, budget: Budget, call: PlannedCall) -> float | None:
    """None if the budget's `when` leaves the call out."""
    scope = context.runtime.tool(call.tool).scope(call.args, context.caller)
    try:
        if not _may_hold(budget, scope):
            return None
        if call.repeats:
            raise NotYetKnown
        return budget.amount_in(scope)
    except NotYetKnown:
        problem = "it depends on an earlier write. Make that call by itself."
    except ExpressionError as error:
        problem = str(error)
    reason = f"The budget `{name}` cannot count the call to `{call.tool}`: {problem}"
    raise _refused(context, [backend_of(call.tool)], name, reason)


def _may_hold(budget: Budget, scope: Scope) -> bool:
    try:
        return budget.when is None or budget.when.holds(scope)
    except NotYetKnown:
        return True


def _over_budget(context: CallContext, plan: Plan, charge: Charge, balance: Balance, *, approved: bool) -> None:
    budget, now = context.policy.budgets[charge.budget], context.runtime.ledger.clock()
    left = f"{_number(max(charge.max - balance.spent, 0))} of {_number(charge.max)} is left"
    more = f"more comes in {span(balance.oldest + charge.window - now)}" if balance.oldest else "no more will come"
    said = f"this needs {_number(charge.amount)} of the budget `{charge.budget}`, {left}, and {more}"
    if budget.then == "deny" or not approved:
        context.runtime.metrics.over_budget.labels(charge.budget).inc()
    if budget.then == "deny":
        raise _refused(context, plan.written, charge.budget, f"Over budget: {said}. {budget.reason}".strip())
    plan.gate, plan.grantable = Gate.APPROVE, None
    plan.warning = f"{plan.warning}; {said}" if plan.warning else said


def _number(value: float) -> str:
    return f"{round(value, 9):,.15g}"


def _apply_grants(context: CallContext, plan: Plan, grants: list[Grant]) -> None:
    """Lowers the gate to `confirm` if grants cover every call that needs a person."""
    if any(each.count > 1 for each in plan.approvers):
        return
    roles = {each.role for each in plan.approvers if each.role}
    usable = [
        grant
        for grant in grants
        if grant.session in (None, context.caller.session)
        and roles <= set(grant.roles)
        and context.runtime.holds(grant.backend_ids)
    ]
    uses: Counter[str] = Counter()
    for kind in plan.grantable or ():
        grant = next(
            (each for each in usable if kind in each.covers and (each.times or math.inf) > uses[each.id]), None
        )
        if grant is None:
            return
        uses[grant.id] += 1
    plan.gate, plan.grants = Gate.CONFIRM, dict(uses)


def terms_of(context: CallContext, plan: Plan) -> Json:
    """What is stored with a plan for those who decide on it."""
    caller, policy = context.caller, context.policy
    agent = policy.auth.agents.get(caller.id)
    terms = {
        "approvers": sorted((each.model_dump() for each in plan.approvers), key=str),
        "owner": agent and agent.owner,
        "grantable": list(dict.fromkeys(plan.grantable or ())),
        "grants": list(plan.grants),
        "maxGrant": policy.approvals.max_grant,
        "apply": policy.approvals.apply,
        "standing": context.notes.standing,
        "credential": caller.credential if policy.approvals.apply else None,
        "backendCredentials": context.runtime.credentials(plan.backends | plan.written),
        "jwt": context.kept_for(plan.backends),
    }
    return {key: value for key, value in terms.items() if value}


def differences(context: CallContext, plan: Plan, shown: PlanRecord) -> list[str]:
    """The parts of a plan for which it is not enough to have passed the gate of the one that was shown."""
    asked = {Approvers(**each) for each in shown.term("approvers") or ()}
    owner = terms_of(context, plan).get("owner") if plan.gate is Gate.APPROVE else None
    others = {
        "impact": plan.is_rated and has_grown(shown.impact or {}, context.mask(plan.impact or {})),
        "gate": plan.gate > shown.gate or not plan.approvers <= asked or owner not in (None, shown.term("owner")),
        "backend credential": context.runtime.rotated_since(shown),
    }
    return list(dict.fromkeys([*plan.differs_from(shown.fingerprint), *filter(others.get, others)]))
