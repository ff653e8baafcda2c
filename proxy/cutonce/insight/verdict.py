"""Decides a logged call under a policy, as far as that can be done without a read or a masked value."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from cutonce.backends.rating import Rating
from cutonce.calls.answers import Refusal, Status
from cutonce.calls.caller import CALLED, Caller
from cutonce.catalog.routes import ClosedRoute, IntentRoute, Route, ToolRoute
from cutonce.catalog.rules import Decision, Denials, Rulebook, combine, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine.resolving.resolve import ResolvedCall, batched, resolve
from cutonce.engine.runtime import Runtime
from cutonce.engine.steps import Visit, walk
from cutonce.policy.expressions import UNKNOWN, Expression, ExpressionError, NotYetKnown, Scope
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Approvable, Approvers
from cutonce.policy.steps import Step
from cutonce.policy.templates import Location
from cutonce.values.masking import MASKED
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
    approvers: set[Approvers] = field(default_factory=set)
    """All that it may need."""
    writes: list[Json] = field(default_factory=list)
    """As a plan lists them. One has `forEach` if it is not known how often it is sent."""
    parts: list[Decision] = field(default_factory=list)
    """On the calls that it surely makes, as if none had an undo."""

    def meet(self, decision: Decision) -> None:
        if decision.gate > self.least or not self.source:
            self.source, self.reason = decision.source, decision.reason
        self.least, self.most = max(self.least, decision.gate), max(self.most, decision.gate)
        self.risk = self.risk and max(self.risk, decision.risk)

    def doubt(self, gates: Iterable[Gate], why: str) -> None:
        """One of `gates` may be met, or none."""
        if (most := max(gates, default=self.least)) > self.least:
            self.most, self.risk = max(self.most, most), None
            if why not in self.doubts:
                self.doubts.append(why)

    def take(self, other: "Verdict", *, surely: bool = True) -> None:
        if surely:
            self.meet(Decision(other.risk or Risk.READ, other.least, other.reason, other.source))
            self.risk = other.risk and self.risk
            self.parts += other.parts
        else:
            self.doubt([other.least], _DEPENDS)
        for why in other.doubts:
            self.doubt([other.most], why)


def logged_caller(name: str, roles: Sequence[str], session: str) -> Caller:
    """For `redecide`. Its earlier calls and the time are not known."""
    unknown: Any = UNKNOWN
    return Caller(name, tuple(roles), session, called=[UNKNOWN], at=unknown)


async def redecide(runtime: Runtime, route: Route, args: Json | None, caller: Caller) -> Verdict:
    """`args` are as they were logged: masked, or None. `route` is a tool, an intent, a merge or `batch`."""
    redecider = _Redecider(runtime, caller, args)
    try:
        verdict = await redecider.route(route, unmasked(args) if args is not None else None)
    except Refusal as refusal:
        verdict = Verdict(Gate.DENY, Gate.DENY, None, reason=str(refusal), invalid=refusal.status is not Status.DENIED)
        if verdict.invalid and redecider.lacks:
            verdict = Verdict(Gate.ALLOW, Gate.DENY, None, doubts=[redecider.lacks])
    except (NotYetKnown, ExpressionError) as error:
        verdict = Verdict(Gate.ALLOW, Gate.DENY, None, doubts=[redecider.lacks or str(error)])
    verdict.target, verdict.approvers, verdict.writes = redecider.target, redecider.approvers, redecider.writes
    return verdict


def unmasked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: unmasked(each) for key, each in value.items()}
    if isinstance(value, list):
        return [unmasked(each) for each in value]
    return UNKNOWN if isinstance(value, str) and MASKED in value else value


class _Redecider:
    """Follows the engine's path. What a read would give is `UNKNOWN`, as an earlier write's result is in a plan."""

    def __init__(self, runtime: Runtime, caller: Caller, logged: Json | None) -> None:
        self.runtime = runtime
        self.policy = runtime.catalog.policy
        self.caller = caller
        self.target: str | None = None
        self.undoable = False
        self.approvers: set[Approvers] = set()
        self.writes: list[Json] = []
        self._planning: set[str] = set()
        masked = "an argument is masked" if MASKED in str(logged) else ""
        self.lacks = "the arguments were not recorded" if logged is None else masked

    async def route(self, route: Route, args: Json | None) -> Verdict:
        verdict = Verdict()
        call = self._resolve(route, args, verdict)
        self.undoable = self._has_undos(call)
        if call.tool:
            verdict.take(await self._call(call.tool, call.args, once=True))
            self._combine(verdict, bundled=False)
        elif isinstance(call.route, IntentRoute):
            verdict.take(await self._intent(call.route, call.args))
        else:
            for entry in call.args["calls"]:
                given = entry.get("args", {})
                verdict.take(await self.route(batched(self.runtime, entry), given if isinstance(given, dict) else None))
            self._combine(verdict)
            self.target = route.name
        return verdict

    def _has_undos(self, call: ResolvedCall) -> bool:
        """Whether the policy gives every write an undo. Takes it that none is sure to refuse."""
        if not isinstance(call.route, IntentRoute):
            return call.tool is None or call.tool.may_have_undo
        steps = [
            (step, self.runtime.tool(step.call))
            for step in self.policy.flatten(call.route.intent.apply, "apply")
            if step.call
        ]
        return all(
            getattr(step, "undo", None) or tool.may_have_undo or tool.risks <= {Risk.READ} for step, tool in steps
        )

    def _resolve(self, route: Route, args: Json | None, verdict: Verdict) -> ResolvedCall:
        """Adds to the verdict the `deny` entries on the way that cannot be told."""
        if args is None and not isinstance(route, ToolRoute | IntentRoute | ClosedRoute):
            raise NotYetKnown  # Where the call leads depends on its arguments.
        found = resolve(self.runtime, route, args or {}, self.caller, partial=bool(self.lacks))
        self.target = found.target
        if found.call is None:
            assert found.error
            raise found.error
        for hop in found.hops:
            if hop.checked:
                self._deny(verdict, *hop.checked)
        unknown: Any = UNKNOWN
        return replace(found.call, args=unknown) if args is None else found.call

    async def _call(self, tool: Tool, args: Any, *, once: bool = False) -> Verdict:
        scope, rulebook, verdict = tool.scope(args, self.caller), tool.rulebook, Verdict()
        ratings: Sequence[Rating | None] = [None]
        if guessed := rulebook.call_guess:
            ratings = [guessed(args)] if guessed.is_known(args) else guessed.possible
        with contextlib.suppress(ExpressionError):
            if write := tool.write_for(args):
                ratings = write.possible
        alone, *worse = [rulebook.decide(scope, rating) for rating in ratings]
        decision = combine(self.policy.gates, [alone], undoable=self.undoable)
        rivals = [] if decision.source[:1] == ("deny",) else self._rivals(rulebook, scope)
        verdict.meet(min([decision, alone, *rivals], key=lambda each: each.gate))  # Its plan settles which it is.
        verdict.parts += [] if rivals else [alone]
        for each in worse:
            verdict.doubt([each.gate], f"The guess cannot be told: {self.lacks or 'it needs a read'}")
        for rival in rivals:
            when = self.policy.rules[int(rival.source[1])].when
            verdict.doubt([rival.gate, decision.gate], self._why(when))
        self._deny(verdict, rulebook.denials, scope)
        self._asks(decision.rule, *(self.policy.rules[int(each.source[1])] for each in rivals))
        if verdict.least is not Gate.DENY and tool.id not in self._planning:  # A plan may read through its own tool.
            self._planning.add(tool.id)
            try:
                for read, surely in await self._walk(tool.spec.plan, scope):
                    verdict.take(read, surely=surely)
            finally:
                self._planning.remove(tool.id)
            if tool.spec.destructive_when:
                raised = rulebook.raised(alone, scope, ("tools", tool.id, "destructiveWhen"))
                self._raise(verdict, tool.spec.destructive_when, scope | {"preview": UNKNOWN}, raised)
            self._require(verdict, tool.spec.plan, scope, ("tools", tool.id, "plan"))
            if verdict.risk is not Risk.READ:
                self.writes.append({"tool": tool.id, "args": args} | ({} if once else {"forEach": True}))
        return verdict

    def _rivals(self, rulebook: Rulebook, scope: Scope) -> list[Decision]:
        """`decide` passes over a rule that cannot be told yet, and that rule may have been the first to match."""
        rivals = []
        for i, rule in rulebook.rules:
            if holds := self._holds(rule.when, scope):
                break
            if holds is None:
                rivals += [each for each in rulebook.possible if each.source[1:2] == (i,)]
        return rivals

    async def _intent(self, route: IntentRoute, args: Any) -> Verdict:
        """Takes it that the plan is not empty, as a call with an empty plan meets no gate."""
        intent, scope, verdict = route.intent, route.scope(args, self.caller), Verdict()
        self._deny(verdict, route.denials, scope | {"tool": route.name})
        reads, writes = await self._walk(intent.plan, scope), await self._walk(intent.apply, scope)
        if writes:
            verdict.take(min((each for each, _ in writes), key=lambda each: each.least))
        for each, surely in reads + writes:
            verdict.take(each, surely=surely)
        at = ("intents", route.name)
        self._asks(intent)
        self._require(verdict, intent.plan, scope, (*at, "plan"))
        self._require(verdict, intent.apply, scope, (*at, "apply"))
        raised = Decision(Risk.DESTRUCTIVE, self.policy.gates.destructive, source=(*at, "destructiveWhen"))
        self._raise(verdict, intent.destructive_when, scope, raised)
        verdict.parts.append(Decision(Risk.READ, intent.own_gate or Gate.ALLOW, source=(*at, "gate")))
        self._combine(verdict, *(each.risk for each, _ in writes))
        return verdict

    def _combine(self, verdict: Verdict, *possible: Risk | None, bundled: bool = True) -> None:
        """`possible` are the risks of the calls that it may make."""

        def met(risk: Risk | None) -> Decision:
            parts = [*verdict.parts, Decision(max(verdict.risk or Risk.READ, risk or Risk.READ), Gate.ALLOW)]
            return combine(self.policy.gates, parts, bundled=bundled, undoable=self.undoable)

        verdict.meet(met(None))
        verdict.doubt([met(risk).gate for risk in possible], _DEPENDS)

    async def _walk(self, steps: Sequence[Step], scope: Json) -> list[tuple[Verdict, bool]]:
        """The verdict on each call that the steps may make, and whether they surely make it."""
        found = []

        async def decide(visit: Visit) -> str:
            if (
                isinstance(inner := self.runtime.catalog.routes.get(visit.tool_id), IntentRoute)
                and visit.step.calls_intent
            ):
                given = visit.given if isinstance(visit.given, dict) else UNKNOWN
                found.append((await self._intent(inner, given), False))
                return UNKNOWN
            tool, args = self.runtime.tool(visit.tool_id), None
            with contextlib.suppress(NotYetKnown, ExpressionError):
                args = tool.complete(visit.arguments(), self.caller, partial=True)
            verdict = await self._call(tool, UNKNOWN if args is None else args)
            found.append((verdict, not (visit.repeats or visit.uncertain)))
            return UNKNOWN

        await walk([step for step in steps if not step.require], scope, decide, (NotYetKnown, ExpressionError))
        return found

    def _asks(self, *parts: Approvable | None) -> None:
        self.approvers |= {part.approvers for part in parts if part and part.approvers}

    def _require(self, verdict: Verdict, steps: Sequence[Step], scope: Scope, at: Location) -> None:
        """For steps that have been walked. A `require` with `deny: true` is a refusal, as a `deny` entry is."""
        for i, step in enumerate(steps):
            if not (step.require and step.deny):
                continue
            reached = None if step.for_each else self._holds(step.when, scope)
            holds = None if step.for_each else self._holds(step.require, scope)
            if reached and holds is False:
                verdict.meet(Decision(Risk.READ, Gate.DENY, f"`{step.require.source}` does not hold.", (*at, i)))
            elif reached is not False and not holds:
                verdict.doubt([Gate.DENY], self._why(step.require))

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
        lacking = "it depends on the session's earlier calls" if CALLED in condition.names else lacking
        return f"`{' '.join(condition.source.split())}` cannot be told: {lacking}"
