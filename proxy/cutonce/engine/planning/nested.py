"""One intent inside another."""

from dataclasses import dataclass
from typing import Any

from cutonce.calls.answers import Refusal, Result, Status, of_value
from cutonce.catalog.routes import IntentRoute
from cutonce.engine.context import CallContext
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.engine.steps import Visit
from cutonce.policy.expressions import UNKNOWN, Scope
from cutonce.policy.model import Intent
from cutonce_adapters.base import Json


@dataclass(slots=True)
class Nested:
    """What an inner intent adds to the plan of the outer one, beside its calls."""

    call: ResolvedCall | None
    """None while its arguments are not known."""
    intent: Intent
    destructive: bool = False
    impact: Any = None
    pin: Any = None


def enter_intent(context: CallContext, visit: Visit, *, partial: bool = False) -> tuple[Nested, Json]:
    """Returns the scope that the intent starts from. `partial` says that its arguments are not known yet."""
    route = context.runtime.catalog.routes[visit.tool_id]
    if partial and isinstance(route, IntentRoute):
        unknown: Any = UNKNOWN
        return Nested(None, route.intent), intent_scope(context, route, unknown)
    try:
        call = context.resolve(route, {} if partial else visit.arguments(), nested=True)
    except Refusal as refusal:
        if refusal.status is not Status.INVALID:
            raise
        raise Refusal(refusal.status, f"In the call to `{route.name}`: {refusal}") from None
    assert isinstance(route, IntentRoute)  # A closed one has refused.
    return Nested(call, route.intent), intent_scope(context, route, call.args)


def intent_scope(context: CallContext, route: IntentRoute, args: Json) -> Json:
    """Asks the `deny` entries that name the intent, and returns the scope of its expressions."""
    scope = route.scope(args, context.caller)
    context.enforce(route.denials.check({**scope, "tool": route.name}), route.name)
    return context.at_plan_time(scope)


def result_of(intent: Intent, scope: Scope) -> Result:
    """What the outer intent sees as the step's outcome."""
    result = Result(of_value(value := intent.returns.render(scope) if intent.returns else None))
    result.data = value
    return result
