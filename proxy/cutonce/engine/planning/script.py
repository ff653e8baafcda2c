"""Makes a plan from an agent's script. Allowed reads run at once, and writes are planned as if called by name."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from cutonce.calls.answers import Answer, Refusal, Result, Status, of_value
from cutonce.catalog.gates import combine
from cutonce.catalog.routes import DeclaredRoute, IntentRoute
from cutonce.catalog.rules import Decision
from cutonce.engine.applying.run import read_through
from cutonce.engine.context import CallContext
from cutonce.engine.planning.dry_run import too_many_writes
from cutonce.engine.planning.lock_names import Use, lock_names, unshared
from cutonce.engine.planning.plan import Plan, Planner
from cutonce.engine.planning.prepare import gated_read
from cutonce.engine.reporting.brief import fitted
from cutonce.engine.resolving.entry import checked, enter
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import Gates
from cutonce_adapters.base import Json, Relay
from cutonce_adapters.interpreter import Call, ScriptError, ToolFailed

_NO_RESULT = "A write returns None, as it has not run yet. To use its result, take two scripts, or an intent."
_NO_VALUE = (
    "The script wrote nothing, and its last line gave no value. To see a value, end with it on a line of its own."
)
_WRONG_SHAPE = ("TypeError", "KeyError", "IndexError", "AttributeError", "ValueError")
_MOST_SHAPES = 3
_MOST_KEYS = 15


@dataclass(frozen=True, slots=True)
class _Write:
    line: int
    name: str
    plan: Plan


async def plan_script(context: CallContext, code: str, plan_call: Planner) -> Plan:
    limits, recorder = context.policy.limits, _Recorder(context, plan_call)
    try:
        value = await context.runtime.interpreter.run(
            code,
            context.runtime.catalog.functions,
            recorder.answer,
            writes=context.runtime.catalog.writes,
            seconds=limits.script_time,
            memory=limits.script_memory,
            calls=limits.script_calls,
            # Running it again must give the same calls, unless a backend has changed.
            now=context.now,
            seed=int(context.now * 1000),
        )
    except ScriptError as error:
        advice = recorder.advice(error)
        message = f"{error.message.removesuffix('.')}. {advice}" if advice else error.message
        raise Refusal(Status.INVALID, _at(error.line, message)) from None
    if not recorder.writes:
        answer = Answer(Status.PASSED, of_value({"result": value} | ({"next": _NO_VALUE} if value is None else {})))
        unchanged = recorder.wrote and value is None
        return Plan([], Risk.READ, Gate.ALLOW, lambda scopes: answer, reads_only=not unchanged)
    _check_not_mixed(recorder.writes)
    plan = _joined(context.policy.gates, [write.plan for write in recorder.writes], value)
    plan.backends |= recorder.backends
    if recorder.read_from or len(recorder.writes) > 1:
        plan.locks = unshared(plan.locks) | lock_names(context, map(Use, recorder.read_from))
    return plan


class _Recorder:
    def __init__(self, context: CallContext, plan_call: Planner) -> None:
        self.writes: list[_Write] = []
        self.wrote = False
        """A write was called, even if it had nothing to do."""
        self.backends: set[str] = set()
        self.read_from: set[str] = set()
        self._context = context
        self._plan_call = plan_call
        self._planned = 0
        self._shapes: dict[str, str] = {}
        """What each read last returned, the latest last."""
        self._lists: set[str] = set()
        """The keys that hold a list in some result."""
        self._passed_key = False
        """The last call was given one of those keys, as in a loop over the dict in place of its list."""

    def advice(self, error: ScriptError) -> str:
        """What the interpreter cannot know about how to mend an error."""
        catalog = self._context.runtime.catalog
        if error.used_none and self.wrote:
            return _NO_RESULT
        if error.misused and (route := catalog.routes[error.misused]).definition:
            return f"It is: {catalog.signature(route)}"
        return self._results() if self._shapes and (self._passed_key or error.message.startswith(_WRONG_SHAPE)) else ""

    def _results(self) -> str:
        shapes = [f"`{name}` returned {shape}" for name, shape in self._shapes.items()][-_MOST_SHAPES:]
        return f"{'; '.join(shapes)}.{' A loop over a dict gives its keys, not its list.' if self._lists else ''}"

    async def answer(self, made: Call) -> Any:
        """Raises `ToolFailed`, which the script can catch, only for a read that failed."""
        context, via = self._context, self._context.notes.via
        context.runtime.check_current()
        self._passed_key = any(isinstance(each, str) and each in self._lists for each in made.kwargs.values())
        try:
            call = await enter(context, made.name, await checked(made.kwargs, context.policy.limits), nested=True)
            if call.consent.dry_run:
                raise Refusal(Status.INVALID, "Leave `dryRun` out. A script's writes are always shown before they run.")
            if isinstance(call.route, DeclaredRoute):
                context.notes.via = call.route.name
            return await self._answer(made, call)
        except Refusal as refusal:
            advice = f" {self._results()}" if self._passed_key and refusal.status is not Status.DENIED else ""
            raise Refusal(refusal.status, _at(made.line, f"{refusal}{advice}")) from None
        except ExpressionError as error:
            raise Refusal(Status.FAILED, _at(made.line, str(error))) from None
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
            plan = await self._plan_call(context, replace(call, refuses_gated_reads=True) if reads else call)
            if plan.gate is Gate.DENY:
                raise Refusal(Status.DENIED, f"The policy denies this call, which is {plan.risk}.")
            self.backends |= plan.backends
            self.read_from |= set() if plan.locks else plan.backends
            if plan.risk > Risk.READ or plan.is_empty:
                self._record(made, plan)
                return None
            if plan.gate is not Gate.ALLOW:
                raise gated_read(made.name, plan.gate)
            reads, value = True, await read_through(context, plan, Relay.META)
        except Refusal as refusal:
            if reads and refusal.status is Status.FAILED:
                raise ToolFailed(context.mask(str(refusal))) from None
            raise
        if isinstance(value, Answer) and not (result := Result(value.result)).ok:
            raise ToolFailed(f"`{made.name}` failed: {result.text}")
        value = _plain(value)
        self._shapes.pop(made.name, None)
        self._shapes[made.name] = _shape(value)[:300]
        if isinstance(value, dict):
            self._lists.update(key for key, each in islice(value.items(), _MOST_KEYS) if isinstance(each, list))
        return value

    def _record(self, made: Call, plan: Plan) -> None:
        self.wrote, self._planned = True, self._planned + len(plan.calls)
        if self._planned > (limit := self._context.policy.limits.writes_per_plan):
            raise too_many_writes(limit)
        if not plan.is_empty:
            self.writes.append(_Write(made.line, made.name, plan))


def _check_not_mixed(writes: list[_Write]) -> None:
    """Destructive calls of one tool may repeat, as they may in an intent's `forEach`."""
    destructive = [write for write in writes if write.plan.risk is Risk.DESTRUCTIVE]
    if destructive and (len(destructive) < len(writes) or len({write.name for write in writes}) > 1):
        lines = sorted({write.line for write in destructive})
        where = f"{'Lines' if lines[1:] else 'Line'} {', '.join(map(str, lines[:20]))}"
        names = ", ".join(f"`{name}`" for name in dict.fromkeys(write.name for write in destructive))
        rule = "a destructive call cannot share a plan with other writes"
        raise Refusal(Status.DENIED, f"{where}: {rule}. Split {names} off into a script or a call of its own.")


def _joined(gates: Gates, parts: list[Plan], value: Any) -> Plan:
    def conclude(scopes: list[Json]) -> Any:
        """The script's value, or else the start of what its writes returned, which may hold new ids."""
        if value is not None:
            return value
        ends = iter(scopes)
        results = [_plain(part.conclude([next(ends) for _ in part.blocks])) for part in parts]
        return fitted({"result": results})["result"]

    calls = [call for part in parts for call in part.calls]
    # One write with no undo keeps the whole run from being undone, so `gates.undoable` then eases none of them.
    undoable = all(call.undo or call.risk is Risk.READ for call in calls)
    each_alone = [
        Decision(part.risk, gates.reversible if part.eased else part.gate, undoable=part.gate) for part in parts
    ]
    met = combine(gates, [Decision(Risk.READ, Gate.PREVIEW), *each_alone], undoable=undoable)
    return Plan(
        calls=calls,
        risk=met.risk,
        gate=met.gate,
        conclude=conclude,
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
    uneased = [] if undoable else [call.tool for call in part.calls if call.gate is Gate.APPROVE]
    return part.grantable or uneased


def _plain(value: Any) -> Any:
    return Result(value.result).value if isinstance(value, Answer) else value


def _shape(value: Any, depth: int = 3) -> str:
    """Its keys and types, without its data."""
    if depth and value and isinstance(value, list):
        return f"[{_shape(value[0], depth - 1)}, ...]"
    if depth and value and isinstance(value, dict):
        members = [f"{key[:40]!r}: {_shape(each, depth - 1)}" for key, each in islice(value.items(), _MOST_KEYS)]
        return f"{{{', '.join(members)}{', ...' if len(value) > _MOST_KEYS else ''}}}"
    return "None" if value is None else type(value).__name__


def _at(line: int | None, message: str) -> str:
    return f"Line {line}: {message}" if line else message
