"""`auth.listByCaller`: the names that are denied to a caller, whatever its arguments."""

import functools
from collections.abc import Sequence

from cutonce.calls.caller import Caller
from cutonce.catalog.routes import DeclaredRoute, IntentRoute, MergedRoute, Route, ToolRoute
from cutonce.catalog.tools import Tool
from cutonce.policy.model import Intent, Policy
from cutonce.policy.steps import Step


def denied_names(policy: Policy, tools: dict[str, Tool], routes: Sequence[Route], caller: Caller) -> frozenset[str]:
    """It errs towards listing: what depends on the arguments, the time, the session or OPA is left to the call."""

    @functools.cache
    def denies(call: str) -> bool:
        if intent := policy.intents.get(call):
            return blocks(intent)
        tool = tools.get(call)
        return tool is not None and tool.rulebook.always_denies(
            {"caller": caller.json, "vars": tool.vars, "tool": call}
        )

    def is_sure(step: Step) -> bool:
        return not (step.when or step.for_each)

    def blocks(intent: Intent) -> bool:
        writes = [step.call for step in intent.apply if step.call]
        sure = [step.call for step in (*intent.plan, *intent.apply) if step.call and is_sure(step)]
        return any(map(denies, sure)) or (bool(writes) and all(map(denies, writes)))

    def is_denied(route: Route) -> bool:
        if isinstance(route, ToolRoute):
            return denies(route.tool.id)
        if not isinstance(route, DeclaredRoute):
            return False
        if route.denials.surely({"caller": caller.json, "vars": route.vars, "tool": route.name}):
            return True
        if isinstance(route, MergedRoute):
            calls = [each.call for each in route.merge.routes if each.call]
            return bool(calls) and all(map(denies, calls))
        return isinstance(route, IntentRoute) and blocks(route.intent)

    return frozenset(route.name for route in routes if is_denied(route))
