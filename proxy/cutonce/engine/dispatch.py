"""From a name and arguments to an answer."""

import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any

from cutonce.answers import Answer, Refusal, Status, say
from cutonce.caller import Caller
from cutonce.catalog.arguments import too_deep
from cutonce.catalog.controls import Consent
from cutonce.catalog.routes import (
    BuiltinRoute,
    ClosedRoute,
    IntentRoute,
    MergedRoute,
    ReplacedRoute,
    Route,
    ToolRoute,
)
from cutonce.catalog.tools import Tool
from cutonce.engine import planner
from cutonce.engine.context import CallContext, Runtime, Superseded, ledger_failure
from cutonce.engine.dry_run import too_many_writes
from cutonce.engine.gate import Gatekeeper
from cutonce.engine.offers import Call
from cutonce.engine.plan import Plan
from cutonce.engine.prepare import Preparer
from cutonce.engine.record import record_call
from cutonce.engine.turn import Turn
from cutonce.errors import did_you_mean
from cutonce.ledger.records import LedgerError
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.templates import Template
from cutonce_adapters.base import Json, Peer, Relay
from cutonce_adapters.wire import deeper_than

_Admit = Callable[[CallContext, Call, Consent], Awaitable[Answer]]


async def call(
    runtime: Runtime, name: str, arguments: Any, caller: Caller, peer: Peer | None = None, turn: Turn | None = None
) -> Answer:
    """Answers any call, however wrong, and records it. On `Superseded`, start it over in the new runtime.

    A front that cannot read a call passes a `Refusal` as its arguments. The calls of one turn share `turn`.
    """
    context, started = CallContext(runtime, caller, peer), time.perf_counter()
    route = runtime.catalog.routes.get(name)
    args: Json | None = None
    answer: Answer | None = None
    starts_over = False
    try:
        args = _checked(arguments, context.policy.limits.nesting)
        if route is None:
            raise _unknown(runtime, name)
        context.mask.arguments(args, route.redact)
        answer = await _resolve(context, route, *route.controls.split(args), turn.admit if turn else _admit)
    except Refusal as refusal:
        answer = say(refusal.status, reason=context.mask(str(refusal)))
    except ExpressionError as error:
        answer = say(Status.FAILED, reason=context.mask(str(error)))
    except LedgerError as error:
        answer = say(Status.FAILED, reason=f"{ledger_failure(error)} This call wrote nothing.")
    except Superseded:
        starts_over = True
        raise
    finally:
        if not starts_over:
            record_call(context, name, route, args, answer, time.perf_counter() - started)
    if answer.plan_id and answer.status not in (Status.PLANNED, Status.UNCHANGED):
        await runtime.ledger.audit.flush()
    return answer


def _checked(arguments: Any, nesting: int) -> Json:
    if arguments is None:
        return {}
    if isinstance(arguments, Refusal):
        raise arguments
    if not isinstance(arguments, dict):
        raise Refusal(Status.INVALID, "The arguments must be a JSON object that maps names to values.")
    if deeper_than(nesting, arguments):
        raise too_deep(nesting)
    return arguments


def _unknown(runtime: Runtime, name: str) -> Refusal:
    hint = did_you_mean(name, (definition["name"] for definition in runtime.catalog.definitions))
    for backend, handle in runtime.handles.items():
        if handle.backend.problem and not handle.backend.tools and not hint:
            reason = f"`{name[:100]}` may be a tool of the backend `{backend}`, which is down: {handle.backend.problem}"
            return Refusal(Status.FAILED, reason)
    return Refusal(Status.INVALID, f"There is no tool `{name[:100]}`.{hint or ' Choose one from the list of tools.'}")


def _admit(context: CallContext, call: Call, consent: Consent) -> Awaitable[Answer]:
    return Gatekeeper(context, call).admit(consent)


async def _resolve(context: CallContext, route: Route, args: Json, consent: Consent, admit: _Admit) -> Answer:
    if isinstance(route, ToolRoute):
        return await _tool(context, route, route.tool, route.applying(args), consent, admit)
    if isinstance(route, ReplacedRoute):
        return await _rewrite(context, route, args, admit)
    if isinstance(route, ClosedRoute):
        if route.tripwire:
            context.runtime.metrics.tripwire_calls.labels(route.name).inc()
            context.runtime.notify("tripwire", {"tool": route.name, "caller": context.caller.id})
        context.gate = Gate.DENY
        raise Refusal(Status.DENIED, route.reason)
    context.via = context.target = route.name
    args = route.normalise(args)
    if isinstance(route, MergedRoute):
        return await _tool(context, route, *delegate(context, route, args), consent, admit)
    return await admit(context, Call(route, args, functools.partial(_plan, context, route, args)), consent)


async def _tool(context: CallContext, route: Route, tool: Tool, args: Json, consent: Consent, admit: _Admit) -> Answer:
    context.target = tool.id
    # For a tool that is always denied, advice on its arguments would only mislead.
    args = tool.complete(args, context.caller, partial=not tool.gates)
    if not (consent.token or consent.forbids(args)):
        decision = await context.decide(tool, args)
        context.risk, context.gate = decision.risk, decision.gate
        if decision.gate is Gate.ALLOW and decision.risk is Risk.READ and not tool.needs_planning:
            result = await context.read(tool, args, Relay.ALL)
            answer = planner.shape(tool, tool.scope(args, context.caller), result)
            return answer.within(context.policy.limits.result_bytes)
    plan = functools.partial(planner.plan_tool, context, tool, args)
    return await admit(context, Call(route, args, plan, tool), consent)


def delegate(context: CallContext, route: MergedRoute, args: Json) -> tuple[Tool, Json]:
    """The backend call that a call to a merge stands for."""
    scope = {"args": args, "vars": route.vars, "caller": context.caller.json}
    context.enforce(route.denials.check({**scope, "tool": route.name}), route.name)
    for i, option in enumerate(route.merge.routes):
        if option.when is None or Preparer(context).holds(option.when, scope, ("merges", route.name, "routes", i)):
            if option.error:
                raise Refusal(Status.INVALID, option.error.text(scope))
            tool = context.tool(str(option.call))
            if option.with_:
                return tool, _rendered(option.with_, scope)
            return tool, {key: value for key, value in args.items() if key in tool.parameters.properties}
    raise Refusal(Status.INVALID, f"`{route.name}` cannot do anything with these arguments. See its description.")


def rewrite(context: CallContext, route: ReplacedRoute, args: Json) -> tuple[Route, Json]:
    """The call to an intent that a call to a replaced tool stands for."""
    tool = route.tool
    context.target = tool.id
    rewrites = [(name, each) for name, each in route.replacements if each.rewrites]
    if rewrites:
        scope = tool.scope(tool.complete(args, context.caller), context.caller)
        context.enforce(tool.rulebook.denials.check(scope), tool.id)
        for name, each in rewrites:
            if each.when is None or Preparer(context).holds(each.when, scope, ("intents", name, "replaces")):
                intent = context.runtime.catalog.routes[name]
                return intent, intent.controls.split(_rendered(each.with_, scope) if each.with_ else scope["args"])[0]
    context.gate = Gate.DENY
    intents = " or ".join(f"`{name}`" for name in dict(route.replacements))
    raise Refusal(Status.DENIED, f"`{route.name}` is not available by itself. Call {intents} instead.")


async def _rewrite(context: CallContext, route: ReplacedRoute, args: Json, admit: _Admit) -> Answer:
    intent, args = rewrite(context, route, args)
    if isinstance(intent, ClosedRoute):
        raise Refusal(Status.DENIED, intent.reason)
    context.via = context.target = intent.name
    args = intent.normalise(args)
    rewritten = Call(intent, args, functools.partial(_plan, context, intent, args), rewritten=True)
    return await admit(context, rewritten, Consent(dry_run=True))


def _rendered(arguments: Template, scope: Json) -> Json:
    if not isinstance(args := arguments.render(scope), dict):
        raise ExpressionError("`with` must give a map of arguments.")
    return args


async def _plan(context: CallContext, route: Route, args: Json) -> Plan:
    if isinstance(route, IntentRoute):
        return await planner.plan_intent(context, route, args)
    assert isinstance(route, BuiltinRoute)
    if route.kind == "batch":
        if len(args["calls"]) > (limit := context.policy.limits.writes_per_plan):
            raise too_many_writes(limit)
        return await planner.plan_batch(context, [_batched(context, each) for each in args["calls"]])
    run = await context.runtime.ledger.plans.get(args["planId"][:100])
    if run is None or run.caller != context.caller.id or not context.runtime.holds(run.backend_ids):
        raise Refusal(Status.INVALID, "You have no run with this `planId`. Pass the one that came with its result.")
    return await planner.plan_undo(context, run)


def _batched(context: CallContext, entry: Json) -> tuple[Tool, Json]:
    route = context.runtime.catalog.routes.get(entry["tool"])
    if route is None:
        raise _unknown(context.runtime, entry["tool"])
    if not isinstance(route, ToolRoute | MergedRoute):
        raise Refusal(Status.DENIED, f"`{route.name}` cannot be part of a batch, which takes listed plain tools only.")
    context.mask.arguments(entry.get("args", {}), route.redact)
    args, consent = route.controls.split(entry.get("args", {}))
    if consent.dry_run:
        raise Refusal(Status.INVALID, "`dryRun` belongs on the batch itself, not on one of its calls.")
    return (route.tool, args) if isinstance(route, ToolRoute) else delegate(context, route, route.normalise(args))
