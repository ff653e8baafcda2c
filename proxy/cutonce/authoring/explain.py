"""Follows one call as far as its plan, and notes each decision on the way. Only reads reach a backend."""

import itertools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

from cutonce.authoring.diff import dotted
from cutonce.calls.answers import Refusal, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.routes import ClosedRoute, IntentRoute, MergedRoute, ReplacedRoute, Route, ToolRoute
from cutonce.catalog.rules import Decision
from cutonce.catalog.tools import Tool
from cutonce.engine.context import CallContext
from cutonce.engine.gating import standing
from cutonce.engine.planning.plan import Plan
from cutonce.engine.planning.planner import make_plan, plan_tool
from cutonce.engine.resolving.resolve import Hop, Resolution, ResolvedCall
from cutonce.engine.runtime import Runtime
from cutonce.engine.sending import BackendCall, Sender
from cutonce.errors import NotPossible, UserError, did_you_mean
from cutonce.policy.expressions import ExpressionError, NotYetKnown, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import Budget, Deny, MergeRoute, Rule
from cutonce.policy.templates import Location
from cutonce.values.masking import redacted
from cutonce_adapters.base import Json


@dataclass
class Explanation:
    tool: str
    risk: Risk | None = None
    gate: Gate | None = None
    status: Status | None = None
    """Set where the call would be refused, would fail, or would have nothing to do."""
    reason: str = ""
    trace: list[Json] = field(default_factory=list)
    """Each has an `event`, a `tool`, and the `source` and `place` of the part of the policy behind it."""


async def explain_call(file: PolicyFile, runtime: Runtime, name: str, args: Json, caller: Caller) -> Explanation:
    """`name` is the one that an agent would call, or `backend.tool`."""
    for earlier in caller.called or ():
        if earlier not in runtime.catalog.tools:
            hint = did_you_mean(earlier, runtime.catalog.tools) or " Write it as `backend.tool`."
            raise UserError(f"There is no tool `{earlier}`.{hint}")
    tracer = _Tracer(file, runtime, caller)
    explanation = Explanation(name)
    target = _find(runtime, name)
    try:
        plan = await tracer.follow(target, args)
        explanation.risk, explanation.gate = plan.risk, plan.gate
        explanation.status = None if plan.calls or plan.reads_only else Status.UNCHANGED
        if plan.gate is Gate.DENY:
            raise Refusal(Status.DENIED, f"The gate for a call that is {plan.risk} is `deny`.")
        await tracer.weigh(plan)
        explanation.gate = plan.gate
    except (Refusal, ExpressionError) as error:
        explanation.status = error.status if isinstance(error, Refusal) else Status.FAILED
        explanation.reason = tracer.mask(str(error))
        if explanation.status is Status.DENIED:
            explanation.risk, explanation.gate = explanation.risk or tracer.notes.risk, Gate.DENY
        else:
            tracer.note_candidates()
    explanation.trace = tracer.mask(tracer.events)
    return explanation


def _find(runtime: Runtime, name: str) -> Route | Tool:
    catalog = runtime.catalog
    if name in catalog.builtin_names.values():
        raise UserError(f"`{name}` takes its gate from the calls that it makes. Explain one of those.")
    if found := catalog.routes.get(name) or catalog.route_to(name) or catalog.tools.get(name):
        return found
    for backend, handle in runtime.handles.items():
        if handle.backend.problem:
            raise NotPossible(f"`{name}` may be a tool of `{backend}`, which is down: {handle.backend.problem}")
    raise UserError(f"There is no tool `{name}`.{did_you_mean(name, [*catalog.routes, *catalog.tools])}")


class _NeverWaiting(Sender):
    async def pause(self, seconds: float, why: str, check_stop: Callable[[], Awaitable[None]] | None = None) -> bool:
        if seconds:
            raise Refusal(Status.FAILED, f"{why}. A real call would wait here, and `explain` does not.")
        return True


class _Tracer(CallContext):
    """The engine's own context, which notes how the name resolves and each decision that follows."""

    def __init__(self, file: PolicyFile, runtime: Runtime, caller: Caller) -> None:
        super().__init__(runtime, caller)
        self.sender = _NeverWaiting(runtime, caller, None, self.mask, self.notes)
        self.events: list[Json] = []
        self._file = file
        self._intents: dict[str, IntentRoute] = {}
        self._deciding: BackendCall | None = None
        self._pending: Route | Tool | None = None
        """What the call has got as far as."""

    async def follow(self, target: Route | Tool, args: Json) -> Plan:
        await self.sender.recall_session()
        if isinstance(target, Tool):
            self._pending, self.notes.target = target, target.id
            return await plan_tool(self, await self.bind(target.id, args, partial=not target.gates))
        call = self.resolve(target, args)
        if not isinstance(call.route, IntentRoute):
            return await make_plan(self, call)
        self._note("intent", call.route.name, ("intents", call.route.name))
        self._intents[call.route.name] = call.route
        self._note_raises(plan := await make_plan(self, call))
        return plan

    async def weigh(self, plan: Plan) -> None:
        """The ledger is empty, so only a call that is past a budget's `max` by itself is held for that."""
        for charge in standing.charges(self, plan):
            budget = self.policy.budgets[charge.budget]
            terms = {"amount": charge.amount, "max": budget.max, "window": budget.window, "per": budget.per}
            at = ("budgets", charge.budget)
            self._note("budget", charge.budget, at, **terms, gate=budget.then, when=_when(budget))
        await standing.weigh(self, plan, "", previews=False, approved=False)
        stored = standing.terms_of(self, plan)
        if plan.gate is Gate.APPROVE and (
            asked := {key: stored[key] for key in ("approvers", "owner") if key in stored}
        ):
            self._note("approvers", str(self.notes.via or self.notes.target), (), **asked)

    def accept(self, found: Resolution) -> ResolvedCall:
        if self._pending is None:
            self._pending = found.tool or found.hops[-1].route
        elif found.call:
            self._note("intent", found.call.route.name, ("intents", found.call.route.name))
            if isinstance(route := found.call.route, IntentRoute):
                self._intents[route.name] = route
        for hop, following in itertools.zip_longest(found.hops, found.hops[1:]):
            self._note_hop(hop, following)
        return super().accept(found)

    async def apply_opa(self, call: BackendCall, decision: Decision) -> Decision:
        self._deciding = call
        try:
            return await super().apply_opa(call, decision)
        finally:
            self._deciding = None

    def enforce(self, decision: Decision | None, subject: str) -> None:
        if decision:
            self._note_decision(decision, subject or str(self.notes.via or self.notes.target))
        super().enforce(decision, subject)

    def note_candidates(self) -> None:
        """For a call that ended early, lists the entries that could decide on the calls that it leads to."""
        target, tools = self._pending, self.runtime.catalog.tools
        if isinstance(target, IntentRoute):
            names = [
                step.call for step in self.policy.flatten([*target.intent.plan, *target.intent.apply], "plan", "apply")
            ]
        elif isinstance(target, MergedRoute):
            names = [route.call for route in target.merge.routes]
        else:
            tool = target.tool if isinstance(target, ToolRoute | ReplacedRoute) else target
            names = [tool.id] if isinstance(tool, Tool) else []
        decided = {event["tool"] for event in self.events if event["event"] == "decision"}
        for tool in (tools[name] for name in dict.fromkeys(names) if name in tools and name not in decided):
            for i, deny in tool.rulebook.denials.entries:
                self._note("candidate", tool.id, ("deny", i), gate=Gate.DENY, when=_when(deny), reason=deny.reason)
            for each in (each for each in tool.rulebook.possible if each.source):
                self._note("candidate", tool.id, each.source, **self._described(each))

    def _note_hop(self, hop: Hop, following: Hop | None) -> None:
        match hop.route:
            case MergedRoute() if isinstance(hop.option, MergeRoute):
                self._note("merge", hop.route.name, hop.source, to=hop.option.call, when=_when(hop.option))
            case ReplacedRoute() as route if following:
                intent, args = following.route.name, redacted(following.args, following.route.redact)
                self._note("rewrite", route.tool.id, self._replacing(route, intent), to=intent, args=args)
            case ReplacedRoute() as route:
                self._note("replaced", route.tool.id, self._replacing(route, route.replacements[0][0]))
            case ClosedRoute() as route if source := self._closed_by(route):
                self._note("tripwire" if route.tripwire else "hidden", route.name, source)

    def _replacing(self, route: ReplacedRoute, intent: str) -> Location:
        replaced = [each.tool for each in self.policy.intents[intent].replaces]
        return "intents", intent, "replaces", replaced.index(route.tool.id)

    def _closed_by(self, route: ClosedRoute) -> Location:
        """Empty for a tool that the lock file withholds."""
        if route.tripwire:
            return "tripwires", route.name
        ids = [tool.id for tool in self.runtime.catalog.tools.values() if tool.exposed == route.name]
        for name, merge in self.policy.merges.items():
            for i, option in enumerate(merge.routes):
                if option.call in ids:
                    return "merges", name, "routes", i
        return ("tools", ids[0], "hidden") if ids else ()

    def _note_raises(self, plan: Plan) -> None:
        raised = plan.risk > max((call.risk for call in plan.calls), default=Risk.READ)
        # Of several conditions, the plan does not say which held.
        event = (
            "candidate"
            if sum(bool(each.intent.destructive_when) for each in self._intents.values()) > 1
            else "decision"
        )
        for name, route in self._intents.items():
            intent, at = route.intent, ("intents", name)
            if intent.destructive_when and raised:
                gate, when = self.policy.gates.destructive, intent.destructive_when.source
                self._note(event, name, (*at, "destructiveWhen"), risk=plan.risk, gate=gate, when=when)
            if intent.own_gate:
                self._note("decision", name, (*at, "gate" if intent.gate else "approvers"), gate=intent.own_gate)

    def _note_decision(self, decision: Decision, subject: str) -> None:
        args = None
        if self._deciding:
            tool, args = self._deciding
            scope = tool.scope(args, self.caller)
            if decision.source == ("rules",):  # A condition failed, and the engine does not say whose.
                failed = next(i for i, rule in tool.rulebook.rules if _holds(rule, scope) is None)
                decision = replace(decision, source=("rules", failed))
            args = redacted(args, tool.spec.redact)
            self._note_passed_over(tool, scope, decision)
        # A `deny` entry gives no risk, and the one that stands in for it would mislead.
        details = self._described(decision) | ({"risk": None} if decision.source[:1] == ("deny",) else {})
        self._note("decision", subject, decision.source, args=args, **details)

    def _note_passed_over(self, tool: Tool, scope: Scope, decision: Decision) -> None:
        if decision.source[:1] in (("unlisted",), ("resources",), ("rules",)):
            for i, rule in tool.rulebook.rules:
                if decision.source == ("rules", i) or _holds(rule, scope):
                    break
                self._note("skipped", tool.id, ("rules", i), when=_when(rule))

    def _described(self, decision: Decision) -> Json:
        section, *rest = decision.source or [""]
        when = None
        if section in ("rules", "deny") and rest:
            when = _when(getattr(self.policy, str(section))[rest[0]])
        elif section == "tools" and (raising := self.policy.tools[str(rest[0])].destructive_when):
            when = raising.source
        return {
            "risk": decision.risk,
            "gate": decision.gate,
            "undoable": decision.undoable,
            "when": when,
            "reason": decision.reason,
        }

    def _note(self, event: str, tool: str, source: Location, **details: object) -> None:
        noted = {
            "event": event,
            "tool": tool,
            "source": dotted(source),
            "place": self._file.written_at(source),
            **details,
        }
        noted = {key: value for key, value in noted.items() if value not in (None, "")}
        # OPA with no objection, and a plan that is checked twice, repeat what has been said.
        if noted not in self.events:
            self.events.append(noted)


def _when(entry: Rule | Deny | MergeRoute | Budget) -> str | None:
    return entry.when.source if entry.when else None


def _holds(entry: Rule | MergeRoute, scope: Scope) -> bool | None:
    """None if the condition fails."""
    try:
        return entry.when is None or entry.when.holds(scope)
    except NotYetKnown:
        return False
    except ExpressionError:
        return None
