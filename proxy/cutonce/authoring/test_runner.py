"""Runs one test of a suite through the production engine."""

import contextlib
from dataclasses import dataclass
from typing import Any

from cutonce.approvals import actions
from cutonce.approvals.approvers import needs_of
from cutonce.approvals.undo import ManualUndo
from cutonce.authoring.diff import differences, dotted, matches, shown
from cutonce.authoring.mocks import MockLauncher, Mocks
from cutonce.authoring.sandbox import sandboxed
from cutonce.authoring.test_file import CaseGrant, CaseStep, Suite, Write
from cutonce.calls.answers import Answer, Refusal, Result, Status, say
from cutonce.calls.caller import Caller
from cutonce.catalog.controls import DRY_RUN
from cutonce.catalog.routes import ReplacedRoute
from cutonce.catalog.tools import Tool
from cutonce.engine.context import CallContext
from cutonce.engine.reporting.offers import whole
from cutonce.errors import NotPossible
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.records import PlanRecord, State, StepState
from cutonce.policy.checks import Findings
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.source import Problem
from cutonce.proxy.executor import Executor
from cutonce_adapters.base import Json

_APPROVER = "the test's approver"
_OFFERS = (Status.PLANNED, Status.NEEDS_CONFIRMATION, Status.NEEDS_APPROVAL, Status.STALE)


@dataclass(frozen=True)
class Outcome:
    name: str
    failures: list[Problem]
    """Those of the first step that failed. Later steps would only fail because of it."""
    answer: Any = None
    """What that step was answered with."""


class _Impossible(Exception):
    """The earlier steps left nothing for this one to act on."""


async def run_suite(suite: Suite) -> list[Outcome]:
    return [await _CaseRunner(suite, i).run() for i in range(len(suite.spec.tests))]


class _CaseRunner:
    _executor: Executor

    def __init__(self, suite: Suite, index: int) -> None:
        self._suite = suite
        self._index = index
        self._case = case = suite.spec.tests[index]
        self._caller = Caller(case.caller.id, tuple(case.caller.roles), at=case.now.timestamp() if case.now else None)
        packs = {name: backend.pack for name, backend in suite.file.policy.backends.items()}
        self._mocks = Mocks([*case.mocks, *suite.spec.mocks], packs)
        self._writes: list[Json] = []
        self._offer: tuple[str, Json, str | None] | None = None
        """The last call that was answered with a plan, and the plan's id."""
        self._applied: str | None = None

    async def run(self) -> Outcome:
        launcher = MockLauncher(answer=self._answer, catalogs=self._suite.catalogs)
        async with sandboxed(self._suite.file, launcher) as self._executor:
            if self._case.frozen:
                await self._executor.ledger.freezes.add(Freeze(self._executor.ledger.clock(), _APPROVER), "test")
            for i, step in enumerate(self._case.steps):
                at = ("tests", self._index, "steps", i)
                self._mocks.prefer(step.mocks)
                self._writes.clear()
                try:
                    answer = await self._take(step)
                except _Impossible as error:
                    return Outcome(self._case.name, [Problem(self._suite.place(at), str(error))])
                found = self._judge(step, answer, await self._uncut(answer))
                if failures := [Problem(self._suite.place((*at, *below)), text) for below, text in found]:
                    return Outcome(self._case.name, failures, _value(answer))
        return Outcome(self._case.name, [])

    async def _take(self, step: CaseStep) -> Answer:
        if step.call is not None:
            return await self._call(step.call, step.args)
        return await (self._undo() if step.undo else self._approve(step.grant))

    async def _call(self, name: str, args: Json) -> Answer:
        answer = await self._executor.call(name, args, self._caller)
        if answer.status in _OFFERS:
            self._offer = (name, args, answer.plan_id)
        elif answer.status in (Status.APPLIED, Status.PASSED) and answer.plan_id:
            self._applied = answer.plan_id
        return answer

    async def _approve(self, grant: CaseGrant | None) -> Answer:
        """Does what the answer's `next` says, for the person and for the agent."""
        if self._offer is None:
            raise _Impossible("There is nothing to approve: no earlier call was answered with a plan.")
        name, args, plan_id = self._offer
        runtime = self._executor.runtime
        route = runtime.catalog.routes[name]
        args = route.controls.split(args)[0]
        if isinstance(route, ReplacedRoute):
            intent = CallContext(runtime, self._caller).resolve(route, args)
            route, args = intent.route, intent.args
        record = await runtime.ledger.plans.get(plan_id) if plan_id else None
        if record and record.gate is Gate.APPROVE and record.state is State.PENDING:
            await self._approve_by_all(record, grant)
        elif grant:
            raise _Impossible("No grant can be made: the last plan does not wait for an approval.")
        if record is None or record.gate <= Gate.PREVIEW:
            return await self._call(route.name, {**args, DRY_RUN: False})
        return await self._call(route.name, {**args, route.controls.token_name: record.id})

    async def _approve_by_all(self, record: PlanRecord, grant: CaseGrant | None) -> None:
        """As many people as the plan needs, each with every role that it asks for."""
        needs = needs_of(record)
        via = actions.Via("test", [need["role"] for need in needs if need["role"]])
        seconds, times = (grant.for_, grant.times) if grant else (None, None)
        try:
            for i in range(max((need["count"] for need in needs), default=1)):
                await actions.approve(
                    self._executor.ledger, record, f"{_APPROVER} {i + 1}", via, grant_for=seconds, times=times
                )
        except NotPossible as error:
            raise _Impossible(str(error)) from None

    async def _undo(self) -> Answer:
        if self._applied is None:
            raise _Impossible("There is nothing to undo: no earlier step applied a plan.")
        runtime = self._executor.runtime
        try:
            undo = ManualUndo(runtime, await runtime.ledger.plans.find(self._applied))
            return await undo.apply(_APPROVER, (await undo.preview()).fingerprint)
        except NotPossible as error:
            cause, reason = error.__context__, str(error.__cause__ or error)
            return say(cause.status if isinstance(cause, Refusal) else Status.FAILED, reason=reason)

    async def _answer(self, tool_id: str, args: Json) -> Json:
        if await self._is_write(self._executor.runtime.catalog.tools[tool_id], args):
            self._writes.append({"tool": tool_id, "args": args})
        return self._mocks.answer(tool_id, args)

    async def _is_write(self, tool: Tool, args: Json) -> bool:
        scope = tool.scope(args, self._caller)
        if native := tool.spec.native_dry_run:
            with contextlib.suppress(ExpressionError):
                if (previewing := native.with_.render(scope)) and matches(previewing, args):
                    return False
        # A read that `destructiveWhen` has raised shows only in being journalled, and a `dryRun` step in not being.
        ledger, entries = self._executor.ledger, self._suite.file.policy.tools.values()
        states = {step.state for run in await ledger.plans.running() for step in await ledger.steps(run.id)}
        raised = bool(tool.spec.destructive_when) and StepState.SENDING in states
        if any(step.dry_run and step.call == tool.id for entry in entries for step in entry.plan):
            return bool(states & {StepState.SENDING, StepState.UNDOING})
        rating = write.rating() if (write := tool.write_for(args)) else tool.rater(args) if tool.rater else None
        return raised or tool.rulebook.decide(scope, rating).risk > Risk.READ

    async def _uncut(self, answer: Answer) -> Json:
        """A test is of the plan, and not of how much of it fits in an answer."""
        value, plans = _value(answer), self._executor.ledger.plans
        is_plan = isinstance(value, dict) and value.get("status") == answer.status and "applied" in value
        record = await plans.get(answer.plan_id) if answer.plan_id and is_plan else None
        fields = whole(record, await self._executor.ledger.steps(record.id)) if record else {}
        return {name: each for name, each in fields.items() if name in value}

    def _judge(self, step: CaseStep, answer: Answer, uncut: Json) -> Findings:
        if self._mocks.unmocked:
            tool, args = self._mocks.unmocked[0]
            yield (), f"No mock matches the call to `{tool}` with {shown(args)}."
            return
        # A misspelt name must not pass for a call that wrote nothing.
        if step.call and step.call not in self._executor.runtime.catalog.routes and step.expect is None:
            yield ("call",), str(answer.reason)
        found = [*_unexpected(step.expect, answer, uncut), *_unexpected_writes(step.writes, self._writes)]
        yield from ((at, f"{dotted(at)}: {text}") for at, text in found)


def _value(answer: Answer) -> Any:
    return Result(answer.result).value


def _unexpected(expected: Any, answer: Answer, uncut: Json) -> Findings:
    if expected is None:
        return
    result, actual = Result(answer.result), _value(answer)
    if isinstance(expected, dict) and not (isinstance(actual, str) and list(expected) == ["contains"]):
        # A backend's own result has no `status`, or one that means something else.
        about = {"status": answer.status.value, "isError": not result.ok, "text": result.text, "data": result.data}
        own = actual | uncut if isinstance(actual, dict) else {}
        actual = about | own | {key: each for key, each in about.items() if matches(expected.get(key, ()), each)}
    elif isinstance(expected, str):
        actual = result.text
    yield from differences(expected, actual, ("expect",))


def _unexpected_writes(expected: list[Write] | None, actual: list[Json]) -> Findings:
    if expected is None:
        return
    for i, (wanted, sent) in enumerate(zip(expected, actual, strict=False)):
        if wanted.tool != sent["tool"]:
            yield ("writes", i), f"expected `{wanted.tool}`, got {_call(sent)}"
        elif wanted.args is not None:
            yield from differences(wanted.args, sent["args"], ("writes", i, "args"), exact=True)
    for i in range(len(actual), len(expected)):
        yield ("writes", i), f"`{expected[i].tool}` was never sent"
    for i in range(len(expected), len(actual)):
        yield ("writes", i), f"not expected, got {_call(actual[i])}"


def _call(sent: Json) -> str:
    return f"`{sent['tool']}` with {shown(sent['args'])}"
