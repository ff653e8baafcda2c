"""Decides a logged call under a policy, as far as that can be done without a read or a masked value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from cutonce.answers import Refusal, Status
from cutonce.caller import Caller
from cutonce.catalog.routes import ClosedRoute, IntentRoute, MergedRoute, ReplacedRoute, Route, ToolRoute
from cutonce.catalog.rules import Decision, Denials, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine import dispatch
from cutonce.engine import steps as stepping
from cutonce.engine.context import CallContext, Runtime
from cutonce.masking import MASKED
from cutonce.policy.expressions import UNKNOWN, Expression, ExpressionError, NotYetKnown, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.steps import Step
from cutonce.policy.templates import Location
from cutonce_adapters.base import Json

_DEPENDS = "which calls it makes depends on a read or on its arguments"


@dataclass
class Verdict:
    """The gate lies between `least` and `most`. Where they differ, `doubts` say why."""

    least: Gate = Gate.ALLOW
    most: Gate = Gate.ALLOW
    risk: Risk | None = Risk.READ
    """None where it is in doubt, or nothing gives one."""
    source: Location = ()
    reason: str = ""
    doubts: list[str] = field(default_factory=list)
    target: str | None = None
    invalid: bool = False

    def meet(self, decision: Decision) -> None:
        if decision.gate > self.least or not self.source:
            self.source, self.reason = decision.source, decision.reason
        self.least, self.most = max(self.least, decision.gate), max(self.most, decision.gate)
        self.risk = self.risk and max(self.risk, decision.risk)

    def doubt(self, gates: Iterable[Gate], why: str) -> None:
        """One of `gates` may be met, or none."""
        if (most := max(gates, default=self.most)) > self.least:
            self.most, self.risk = max(self.most, most), None
            self.doubts += [why] * (why not in self.doubts)

    def take(self, other: "Verdict", *, surely: bool = True) -> None:
        if surely:
            self.meet(Decision(other.risk or Risk.READ, other.least, other.reason, other.source))
            self.risk = other.risk and self.risk
        else:
            self.doubt([other.least], _DEPENDS)
        for why in other.doubts:
            self.doubt([other.most], why)


def redecide(runtime: Runtime, route: Route, args: Json | None, caller: Caller) -> Verdict:
    """`args` are as they were logged: masked, or None. `route` is any but the builtin `undo`."""
    redecider = _Redecider(runtime, caller, args)
    try:
        verdict = redecider.route(route, _unmasked(args) if args is not None else None)
    except Refusal as refusal:
        verdict = Verdict(Gate.DENY, Gate.DENY, None, reason=str(refusal), invalid=refusal.status is not Status.DENIED)
        if verdict.invalid and redecider.lacks:
            verdict = Verdict(Gate.ALLOW, Gate.DENY, None, doubts=[redecider.lacks])
    except (NotYetKnown, ExpressionError) as error:
        verdict = Verdict(Gate.ALLOW, Gate.DENY, None, doubts=[redecider.lacks or str(error)])
    verdict.target = redecider.target
    return verdict


def _unmasked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unmasked(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_unmasked(each) for each in value]
    return UNKNOWN if isinstance(value, str) and MASKED in value else value


class _Redecider(CallContext):
    """Follows the engine's path. What a read would give is `UNKNOWN`, as an earlier write's result is in a plan."""

    def __init__(self, runtime: Runtime, caller: Caller, logged: Json | None) -> None:
        super().__init__(runtime, caller)
        masked = "an argument is masked" if MASKED in str(logged) else ""
        self.lacks = "the arguments were not recorded" if logged is None else masked

    def route(self, route: Route, args: Json | None) -> Verdict:
        if isinstance(route, ClosedRoute):
            raise Refusal(Status.DENIED, route.reason)
        given: Any = UNKNOWN if args is None else route.controls.split(args)[0]
        if isinstance(route, ToolRoute):
            self.target = route.tool.id
            return self._call(route.tool, given if args is None else route.applying(given), partial=bool(self.lacks))
        verdict = Verdict()
        if isinstance(given, dict) and not isinstance(route, ReplacedRoute):
            given = route.parameters.normalise(route.applying(given), partial=bool(self.lacks))
        if isinstance(route, IntentRoute):
            self.target = route.name
            return self._intent(route, given)
        if not isinstance(given, dict):
            raise NotYetKnown
        if isinstance(route, ReplacedRoute):
            self._deny(verdict, route.tool.rulebook.denials, route.tool.scope(given, self.caller))
            verdict.take(self.route(*dispatch.rewrite(self, route, given)))
        elif isinstance(route, MergedRoute):
            self._deny(verdict, route.denials, self._scope(route, given) | {"tool": route.name})
            tool, given = dispatch.delegate(self, route, given)
            self.target = tool.id
            verdict.take(self._call(tool, given, partial=bool(self.lacks)))
        else:
            for entry in given["calls"]:
                if not isinstance(batched := self.runtime.catalog.routes.get(entry["tool"]), ToolRoute | MergedRoute):
                    raise Refusal(Status.DENIED, f"`{entry['tool']}` cannot be part of a batch.")
                verdict.take(self.route(batched, args if isinstance(args := entry.get("args", {}), dict) else None))
            self._by_risk(verdict)
            self.target = route.name
        return verdict

    def _scope(self, route: IntentRoute | MergedRoute, args: Any) -> Json:
        return {"args": args, "vars": route.vars, "caller": self.caller.json}

    def _call(self, tool: Tool, args: Any, *, partial: bool) -> Verdict:
        if isinstance(args, dict):
            args = tool.complete(args, self.caller, partial=partial or not tool.gates)
        scope, rulebook, verdict = tool.scope(args, self.caller), tool.rulebook, Verdict()
        decision = rulebook.decide(scope)
        open_rules = [i for i, rule in rulebook.rules if self._holds(rule.when, scope) is None]
        # `decide` passes over a rule that cannot be told yet, and that rule may have been the first to match.
        certain = next((i for i, rule in rulebook.rules if self._holds(rule.when, scope)), len(self.policy.rules))
        rivals = [each for each in rulebook.possible if each.source[1:] and each.source[1] in open_rules]
        rivals = [each for each in rivals if int(each.source[1]) < certain and decision.source[:1] != ("deny",)]
        verdict.meet(min([decision, *rivals], key=lambda each: each.gate))
        for rival in rivals:
            when = self.policy.rules[int(rival.source[1])].when
            verdict.doubt([rival.gate, decision.gate], self._why(when))
        self._deny(verdict, rulebook.denials, scope)
        if verdict.least is not Gate.DENY:
            for read, surely in self._walk(tool.spec.plan, scope):
                verdict.take(read, surely=surely)
            raised = rulebook.raised(decision, ("tools", tool.id, "destructiveWhen"))
            self._raise(verdict, tool.spec.destructive_when, scope | {"preview": UNKNOWN}, raised)
        return verdict

    def _intent(self, route: IntentRoute, args: Any) -> Verdict:
        """Takes it that the plan is not empty, as a call with an empty plan meets no gate."""
        intent, scope, verdict = route.intent, self._scope(route, args), Verdict()
        self._deny(verdict, route.denials, scope | {"tool": route.name})
        reads, writes = self._walk(intent.plan, scope), self._walk(intent.apply, scope)
        if writes:
            verdict.take(min((each for each, _ in writes), key=lambda each: each.least))
        for each, surely in reads + writes:
            verdict.take(each, surely=surely)
        self._by_risk(verdict, *(each.risk for each, _ in writes))
        at = ("intents", route.name)
        raised = Decision(Risk.DESTRUCTIVE, self.policy.gates.destructive, source=(*at, "destructiveWhen"))
        self._raise(verdict, intent.destructive_when, scope, raised)
        verdict.meet(Decision(Risk.READ, intent.gate or Gate.ALLOW, source=(*at, "gate")))
        return verdict

    def _by_risk(self, verdict: Verdict, *possible: Risk | None) -> None:
        """Bundled calls also meet the gate of their highest risk."""
        verdict.meet(Decision(Risk.READ, self.policy.gates.of(verdict.risk or Risk.READ), source=("gates",)))
        verdict.doubt(map(self.policy.gates.of, filter(None, possible)), _DEPENDS)

    def _walk(self, steps: Sequence[Step], scope: Json) -> list[tuple[Verdict, bool]]:
        """The verdict on each call that the steps may make, and whether they surely make it."""
        found = []
        for step in steps:
            try:
                turns, surely = list(stepping.turns(step, scope)), True
            except (NotYetKnown, ExpressionError):
                turns, surely = [scope | {"item": UNKNOWN}], False
            outcome: Any = UNKNOWN
            for local in turns:
                late = {name for name, value in local.items() if value is UNKNOWN}
                if (wanted := self._holds(step.when, local)) is False:
                    continue
                try:
                    value = (step.value or step.with_).render(local, late)
                except (NotYetKnown, ExpressionError):
                    value = UNKNOWN
                if step.call:
                    found.append((self._call(self.tool(step.call), value, partial=True), surely and bool(wanted)))
                elif step.value and wanted and not step.for_each:
                    outcome = value
            scope |= {step.id: outcome} if step.id else {}
        return found

    def _deny(self, verdict: Verdict, denials: Denials, scope: Scope) -> None:
        if decision := denials.check(scope):
            verdict.meet(decision)
        for _, entry in denials.entries:
            if self._holds(entry.when, scope) is None:
                verdict.doubt([Gate.DENY], self._why(entry.when))

    def _raise(self, verdict: Verdict, condition: Expression | None, scope: Scope, raised: Decision) -> None:
        try:
            if condition and condition.holds(scope):
                verdict.meet(raised)
        except NotYetKnown:
            verdict.doubt([raised.gate], self._why(condition))
        except ExpressionError as error:
            verdict.meet(undecidable(error, raised.source))

    def _holds(self, condition: Expression | None, scope: Scope) -> bool | None:
        """None if it cannot be told. One that fails is dealt with where the call is decided."""
        try:
            return condition is None or condition.holds(scope)
        except NotYetKnown:
            return None
        except ExpressionError:
            return True

    def _why(self, condition: Expression | None) -> str:
        assert condition
        lacking = self.lacks if self.lacks and "args" in condition.names else "it needs a read"
        return f"`{' '.join(condition.source.split())}` cannot be told: {lacking}"
