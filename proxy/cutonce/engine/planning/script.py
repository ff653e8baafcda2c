"""Makes a plan from an agent's script. Allowed reads run at once, and writes are planned as if called by name."""

import functools
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from cutonce.calls.answers import Answer, Refusal, Result, Status, of_value
from cutonce.catalog.routes import DeclaredRoute, IntentRoute
from cutonce.catalog.rules import Decision, combine
from cutonce.catalog.signatures import shape_of
from cutonce.engine.applying.run import read_through
from cutonce.engine.applying.script_run import ScriptRun, Write, at_line, deviation, filled, plain
from cutonce.engine.context import CallContext
from cutonce.engine.planning.dry_run import too_many_writes
from cutonce.engine.planning.plan import Plan
from cutonce.engine.planning.planned_state import PlannedState
from cutonce.engine.planning.prepare import Preparer, gated_read
from cutonce.engine.planning.sql_change import rows_of
from cutonce.engine.planning.subjects import Use, lock_names, unshared
from cutonce.engine.resolving.entry import checked, enter
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.policy.expressions import UNKNOWN, ExpressionError, NotYetKnown, has_unknown
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Policy
from cutonce.values.offload import exceeds, offload
from cutonce_adapters.base import Relay
from cutonce_adapters.interpreter import WHOLE_RESULT, Call, Pending, ScriptError, ToolFailed
from cutonce_adapters.wire import listed

_NO_VALUE = (
    "The script wrote nothing, and its last line gave no value. To see a value, end with it on a line of its own."
)
_NOT_KEPT = "No cut result of yours has this id, or it is no longer kept. Make the read again."
_WRONG_SHAPE = ("TypeError", "KeyError", "IndexError", "AttributeError", "ValueError")
_MOST_SHAPES = 3
_MOST_KEPT = 1 << 16
"""The size of a read's answer that is kept for the run. A larger one is read again."""

_Planner = Callable[[CallContext, ResolvedCall, PlannedState], Awaitable[Plan]]


async def plan_script(context: CallContext, code: str, plan_call: _Planner) -> Plan:
    limits, catalog, recorder = context.policy.limits, context.runtime.catalog, _Recorder(context, plan_call)
    interpret = functools.partial(
        context.runtime.interpreter.run,
        code,
        catalog.functions,
        seconds=limits.script_time,
        memory=limits.script_memory,
        calls=limits.script_calls,
        # Running it again must give the same calls, unless a backend has changed.
        now=context.now,
        seed=int(context.now * 1000),
    )
    try:
        value = await interpret(recorder.record, writes=catalog.writes)
    except ScriptError as error:
        advice = recorder.advice(error)
        message = f"{error.message.removesuffix('.')}. {advice}" if advice else error.message
        raise Refusal(Status.INVALID, at_line(error.line, message)) from None
    value = filled(value, lambda _: UNKNOWN if recorder.writes else None)
    if not recorder.writes:
        answer = Answer(Status.PASSED, of_value({"result": value} | ({"next": _NO_VALUE} if value is None else {})))
        unchanged = recorder.wrote and value is None
        return Plan([], Risk.READ, Gate.ALLOW, lambda scopes: answer, reads_only=not unchanged)
    _check_not_mixed(recorder.writes)
    plan = _joined(context.policy, [write.plan for write in recorder.writes])
    plan.backends |= recorder.backends
    if recorder.read_from or len(recorder.writes) > 1:
        plan.locks = unshared(plan.locks) | lock_names(context, map(Use, recorder.read_from))
    context.notes.result = context.mask(value)
    run = ScriptRun(context, recorder.writes, recorder.known, _Recorder(context, plan_call).read)
    plan.script = functools.partial(run.apply, interpret)
    return plan


class _Recorder:
    def __init__(self, context: CallContext, plan_call: _Planner) -> None:
        self.writes: list[Write] = []
        self.known: dict[int, Any] = {}
        """The answers before the first write, by the call's number."""
        self.wrote = False
        """A write was called, even if it had nothing to do."""
        self.backends: set[str] = set()
        self.read_from: set[str] = set()
        self._context = context
        self._plan_call = plan_call
        self._planned = 0
        self._state = PlannedState()
        self._returned = context.notes.returned
        self._passed_key = False
        """The last call was given the key of a list in some result, as in a loop over the dict and not its list."""

    def advice(self, error: ScriptError) -> str:
        """What the interpreter cannot know about how to mend an error."""
        catalog = self._context.runtime.catalog
        if error.misused and (route := catalog.routes[error.misused]).definition:
            return f"It is: {catalog.signature(route)}"
        misread = self._passed_key or error.message.startswith(_WRONG_SHAPE)
        return self._results() if self._returned and misread else ""

    def _results(self) -> str:
        shapes = [f"`{name}` returned {shape_of(each)}" for name, each in self._returned.items()][-_MOST_SHAPES:]
        lists = any(listed(each, key) for each in self._returned.values() if isinstance(each, dict) for key in each)
        return f"{'; '.join(shapes)}.{' A loop over a dict gives its keys, not its list.' if lists else ''}"

    async def record(self, made: Call) -> Any:
        """Answers a call while the plan is made."""
        self._context.runtime.check_current()
        self._state.line = made.line
        try:
            answer = await self._answer_at_line(made)
        except ToolFailed as failure:
            answer = failure
        if not (self.writes or exceeds(answer, _MOST_KEPT, _MOST_KEPT)):
            self.known[made.number] = answer
        if isinstance(answer, ToolFailed):
            raise answer
        return answer

    async def read(self, made: Call) -> Any:
        """Answers a call that is not among the plan's writes, while the plan runs."""
        counted = self._context.notes.round_trips
        answer = await self._answer_at_line(made)
        self._context.notes.round_trips = counted  # It was counted when the plan was made.
        if self.writes:
            raise deviation(made, "would make another write")
        return answer

    async def _answer_at_line(self, made: Call) -> Any:
        """Raises `ToolFailed`, which the script can catch, only for a read that failed."""
        context, via = self._context, self._context.notes.via
        if made.name == WHOLE_RESULT:
            if (whole := await context.runtime.ledger.cut_results.get(context.caller.id, made.kwargs["id"])) is None:
                raise Refusal(Status.INVALID, at_line(made.line, _NOT_KEPT))
            return whole
        keys = [each for each in made.kwargs.values() if isinstance(each, str)]
        self._passed_key = any(listed(result, key) for result in self._returned.values() for key in keys)
        try:
            args = await checked(filled(made.kwargs, lambda _: UNKNOWN), context.policy.limits)
            call = await enter(context, made.name, args, nested=True, partial=(partial := has_unknown(args)))
            if partial and not call.tool:
                raise NotYetKnown
            if call.consent.dry_run:
                raise Refusal(Status.INVALID, "Leave `dryRun` out. It belongs on `script` itself.")
            if isinstance(call.route, DeclaredRoute):
                context.notes.via = call.route.name
            return await self._answer(made, call)
        except Refusal as refusal:
            advice = f" {self._results()}" if self._passed_key and refusal.status is not Status.DENIED else ""
            raise Refusal(refusal.status, at_line(made.line, f"{refusal}{advice}")) from None
        except NotYetKnown:
            reason = f"`{made.name}` needs its arguments now, and a write's result is known only after apply."
            raise Refusal(Status.INVALID, at_line(made.line, f"{reason} Take two scripts.")) from None
        except ExpressionError as error:
            raise Refusal(Status.FAILED, at_line(made.line, str(error))) from None
        finally:
            context.notes.via = via

    async def _answer(self, made: Call, call: ResolvedCall) -> Any:
        context = self._context
        reads = isinstance(call.route, IntentRoute) and not call.route.intent.apply
        # A tool that is always denied, or a gated read, must not get as far as its own `plan`.
        if (tool := call.tool) and (not tool.gates or (Risk.READ in tool.risks and not tool.spec.destructive_when)):
            decision = await context.decide(context.backend_call(call))
            if (reads := decision.risk is Risk.READ) and decision.gate is not Gate.ALLOW:
                raise gated_read(made.name, decision.gate)
        try:
            plan = await self._plan_call(
                context, replace(call, refuses_gated_reads=True) if reads else call, self._state
            )
            if plan.gate is Gate.DENY:
                raise Refusal(Status.DENIED, f"The policy denies this call, which is {plan.risk}.")
            self.backends |= plan.backends
            self.read_from |= set() if plan.locks else plan.backends
            if plan.risk > Risk.READ or plan.is_empty:
                self._add_write(made, plan)
                return Pending()
            if plan.gate is not Gate.ALLOW:
                raise gated_read(made.name, plan.gate)
            reads = True
            value = await self._read(made, plan)
        except Refusal as refusal:
            if reads and refusal.status is Status.FAILED:
                raise ToolFailed(context.mask(str(refusal))) from None
            raise
        if isinstance(value, Answer) and not (result := Result(value.result)).ok:
            raise ToolFailed(f"`{made.name}` failed: {result.text}")
        if isinstance(value, Answer) and tool and tool.spec.sql and not tool.spec.returns:
            value = {"rows": await offload(result, rows_of, tool, result)}
        self._returned.pop(made.name, None)
        self._returned[made.name] = value = plain(value)
        return value

    async def _read(self, made: Call, plan: Plan) -> Any:
        context = self._context
        if plan.plain and has_unknown(plan.plain.args):
            raise NotYetKnown
        if not (plan.plain and (overlap := await Preparer(context, state=self._state).overlap(plan.plain))):
            return await read_through(context, plan, Relay.META)
        if overlap.result is None:
            reason = f"`{made.name}` reads `{overlap.resource}`, and what line {overlap.line} leaves there is not known"
            raise Refusal(Status.INVALID, f"{reason} until it has run. Read it first, or take two scripts.")
        return context.hide(plan.conclude([{"result": overlap.result}]))

    def _add_write(self, made: Call, plan: Plan) -> None:
        self.wrote, self._planned = True, self._planned + len(plan.calls)
        if self._planned > (limit := self._context.policy.limits.writes_per_plan):
            raise too_many_writes(limit)
        if not plan.is_empty:
            self.writes.append(Write(made, plan))


def _check_not_mixed(writes: list[Write]) -> None:
    """Destructive calls of one tool may repeat, as they may in an intent's `forEach`."""
    destructive = [write for write in writes if write.plan.risk is Risk.DESTRUCTIVE]
    if destructive and (len(destructive) < len(writes) or len({write.made.name for write in writes}) > 1):
        lines = sorted({write.made.line for write in destructive})
        where = f"{'Lines' if lines[1:] else 'Line'} {', '.join(map(str, lines[:20]))}"
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(write.made.name for write in destructive))
        rule = "a destructive call cannot share a plan with other writes"
        raise Refusal(Status.DENIED, f"{where}: {rule}. Split {names} off into a script or a call of its own.")


def _joined(policy: Policy, parts: list[Plan]) -> Plan:
    gates, calls = policy.gates, [call for part in parts for call in part.calls]
    # One write with no undo keeps the whole run from being undone, so `gates.undoable` then lowers none of them.
    undoable = all(call.undo or call.risk is Risk.READ for call in calls)
    each_alone = [
        Decision(part.risk, gates.reversible if part.lowered else part.gate, undoable=part.gate) for part in parts
    ]
    writes = [call for call in calls if call.risk > Risk.READ]
    simple = undoable and all(call.risk is Risk.REVERSIBLE and not call.repeats for call in writes)
    least = Gate.ALLOW if simple and 0 < len(writes) <= policy.limits.unpreviewed_writes else Gate.PREVIEW
    met = combine(gates, [Decision(Risk.READ, least), *each_alone], undoable=undoable)
    return Plan(
        calls=calls,
        risk=met.risk,
        gate=met.gate,
        conclude=lambda scopes: None,
        blocks=[block for part in parts for block in part.blocks],
        impact=[part.impact for part in parts if part.impact is not None] or None,
        pin=[part.pin for part in parts],
        locks=frozenset().union(*(part.locks for part in parts)),
        approvers=frozenset().union(*(part.approvers for part in parts)),
        ttl=min((part.ttl for part in parts if part.ttl), default=None),
        grantable=None
        if any(part.grantable is None for part in parts)
        else [each for part in parts for each in _to_grant(part, undoable=undoable)],
        warning=next((part.warning for part in parts if part.warning), None),
    )


def _to_grant(part: Plan, *, undoable: bool) -> list[str]:
    held = [] if undoable else [call.tool for call in part.calls if call.gate is Gate.APPROVE]
    return part.grantable or held
