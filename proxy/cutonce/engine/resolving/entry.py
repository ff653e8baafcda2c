"""Where a name and arguments from an agent enter the engine, by themselves or from a script."""

from dataclasses import replace
from typing import Any

from cutonce.calls.answers import Answer, Refusal, Status
from cutonce.catalog.arguments import too_deep
from cutonce.catalog.controls import Consent
from cutonce.catalog.routes import ClosedRoute
from cutonce.engine.context import CallContext
from cutonce.engine.reporting import notices
from cutonce.engine.reporting.offers import stored_answer
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.ledger.records import State
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.settings import Limits
from cutonce.values.offload import exceeds, offload
from cutonce_adapters.base import Json
from cutonce_adapters.wire import deeper_than


async def checked(arguments: Any, limits: Limits) -> Json:
    if arguments is None:
        return {}
    if isinstance(arguments, Refusal):
        raise arguments
    if not isinstance(arguments, dict):
        raise Refusal(Status.INVALID, "The arguments must be a JSON object that maps names to values.")
    if limits.argument_values and exceeds(arguments, limits.argument_values):
        limit = f"{limits.argument_values:,} values (limits.argumentValues)"
        raise Refusal(Status.INVALID, f"The arguments hold more than {limit}. Send less at a time.")
    # Each level takes a value, so most calls have too few to nest too deep.
    if exceeds(arguments, limits.nesting - 1) and await offload(arguments, deeper_than, limits.nesting, arguments):
        raise too_deep(limits.nesting)
    return arguments


async def enter(
    context: CallContext, name: str, args: Json, *, nested: bool = False, partial: bool = False
) -> ResolvedCall:
    route = context.runtime.route(name)
    if isinstance(route, ClosedRoute) and route.tripwire:
        await notices.tripped(context.runtime, route.name, context.caller.id)
    return await offload(args, context.resolve, route, args, nested=nested, partial=partial)


async def stored_call(context: CallContext, apply: ResolvedCall) -> ResolvedCall | Answer:
    """The call that a call of `apply` stands for: the one that made the plan, repeated with the plan's id."""
    context.notes.may_have_run = True
    record = await context.runtime.ledger.plans.get(apply.args["planId"][:100].strip())
    if record is None or record.caller != context.caller.id or record.request is None:
        raise Refusal(Status.INVALID, "You have no plan with this `planId`. Make the call again to get one.")
    return await reenter(context, record.tool, record.request, Consent(apply.consent.dry_run, record.id))


async def reenter(context: CallContext, name: str, args: Json, consent: Consent) -> ResolvedCall | Answer:
    """The call of the caller's plan that `consent` names. If that has run, it is told so even if its tool has gone."""
    try:
        return replace(await enter(context, name, args), consent=consent, by_id=True)
    except (Refusal, ExpressionError):
        plans, context.notes.may_have_run = context.runtime.ledger.plans, True
        if (record := await plans.get(str(consent.token))) and (ran := await plans.wait(record, State.RUNNING)).answer:
            return stored_answer(ran)
        raise
