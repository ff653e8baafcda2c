"""Tries undos on the real backends: reads, makes a call, undoes it, and reads again."""

import contextlib
import os
import time
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from pydantic import Field

from cutonce.approvals.undo import ManualUndo
from cutonce.authoring.diff import dotted, shown
from cutonce.authoring.test_file import policy_in
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import ERRORS, Refusal
from cutonce.calls.caller import LOCAL
from cutonce.catalog.routes import Route
from cutonce.engine.context import CallContext
from cutonce.engine.dispatch import apply
from cutonce.engine.gating import standing
from cutonce.engine.gating.gate import Gatekeeper
from cutonce.engine.planning.plan import Plan
from cutonce.engine.planning.planner import make_plan
from cutonce.engine.planning.prepare import Preparer
from cutonce.engine.reporting.record import record_call
from cutonce.engine.runtime import Runtime
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.location import ledger_url
from cutonce.policy import source
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Data, Model, OneOrMany, Risk
from cutonce.policy.source import PolicyError, Problem, locate
from cutonce.policy.states import changed_paths, state_of
from cutonce.policy.steps import Step
from cutonce.policy.validation import validate
from cutonce.proxy.executor import Executor
from cutonce.values.json_paths import dig
from cutonce_adapters.base import Json

_FAILURES = (Refusal, ExpressionError, NotPossible)


class Watch(Model):
    tool: str
    args: Data = Field({})
    ignore: OneOrMany[str | list[str]] = Field([])


class Call(Model):
    tool: str
    args: Data = Field({})
    watch: list[Watch] = Field([])


class VerifySpec(Model):
    policy: Any
    calls: list[Call] = Field(min_length=1)
    watch: list[Watch] = Field([])
    ignore: OneOrMany[str | list[str]] = Field([])


@contextlib.asynccontextmanager
async def verifying(path: Path) -> AsyncIterator["Verifier"]:
    """It uses the policy's own ledger, so that freezes and locks hold, and a run that stays can be undone later."""
    problems: list[Problem] = []
    spec = validate(VerifySpec, document := source.read(path, problems), problems)
    if problems or spec is None:
        raise PolicyError(problems)
    file = policy_in(document, path.parent, os.environ, detached=False)
    async with Ledger(ledger_url(file.policy.ledger, file.folder)) as ledger, Executor(file, ledger, Launcher()) as it:
        await it.settled(file.policy.backends)
        await it.verify_start()
        yield Verifier(it.runtime, spec, document)


class Verifier:
    def __init__(self, runtime: Runtime, spec: VerifySpec, document: source.Entries) -> None:
        """Raises if the file names a tool that is not there, or gives it arguments that do not fit."""
        self.runtime, self._watch, self._ignore = runtime, spec.watch, spec.ignore
        self.calls = [(locate(document, ("calls", i)), call) for i, call in enumerate(spec.calls)]
        entries: dict[tuple[str | int, ...], Call | Watch] = {("watch", i): each for i, each in enumerate(spec.watch)}
        for i, call in enumerate(spec.calls):
            entries |= {("calls", i): call} | {("calls", i, "watch", j): each for j, each in enumerate(call.watch)}
        problems = []
        for at, entry in entries.items():
            try:
                (context := CallContext(runtime, LOCAL)).resolve(self._route(entry.tool), entry.args)
            except _FAILURES as error:
                problems.append(Problem(locate(document, at), context.mask(str(error))))
        if problems:
            raise PolicyError(problems)

    def _route(self, name: str) -> Route:
        return self.runtime.catalog.route_to(name) or self.runtime.route(name)

    async def verify(self, entry: tuple[source.Place, Call], person: str) -> Json:
        (place, call), context = entry, CallContext(self.runtime, LOCAL)
        report: Json = {"failures": [], "notes": [], "planId": None}
        try:
            await self._try(context, call, person, report)
        except _FAILURES as error:
            report["failures"].append(f"Not {'verified' if report['planId'] else 'made'}: {error}")
        return {"place": str(place), "tool": call.tool, "passed": not report["failures"], **context.mask(report)}

    async def _try(self, context: CallContext, call: Call, person: str, report: Json) -> None:
        started, resolved = time.perf_counter(), context.resolve(self._route(call.tool), call.args)
        plan = await make_plan(context, resolved)
        await standing.weigh(context, plan, "", previews=False, approved=True)
        writes, watch = [each for each in plan.calls if each.risk > Risk.READ], [*self._watch, *call.watch]
        if lacking := [each.tool for each in writes if not each.undo]:
            raise NotPossible(f"{plan.warning or f'`{lacking[0]}` has no undo'}.")
        if not writes or plan.approvers:
            raise NotPossible("the policy names approvers for it." if writes else "it has nothing to write.")
        before = await self._read(context, plan, watch)
        # The undo of a creation reads the new thing itself, and fails unless it is gone.
        if not (before or all(each.changes for each in writes)):
            raise NotPossible("it reads nothing that could be compared. Add a read under `watch`.")
        gate = Gatekeeper(context, resolved)
        passed = await gate.admit_for(person, plan.fingerprint)
        if isinstance(passed, Plan) or (answer := await apply(context, gate, passed)) is None:
            raise NotPossible("its plan changed from one read to the next. Does a field need `ignore`?")
        record_call(context, resolved.route.name, resolved.route, resolved.args, answer, time.perf_counter() - started)
        report["planId"], failures = answer.plan_id, report["failures"]
        if answer.status in ERRORS:
            failures.append(f"The call ended as `{answer.status}`: {answer.reason}")
        else:
            with contextlib.suppress(*_FAILURES):  # Whatever happens to these reads, the undo must run.
                if before and not any(changed_paths(before, await self._read(context, plan, watch))):
                    report["notes"].append("No read showed the write. Add one that does under `watch`.")
            try:
                undo = ManualUndo(self.runtime, await self.runtime.ledger.plans.find(str(answer.plan_id)))
                if (undone := await undo.apply(person, (await undo.preview()).fingerprint)).status in ERRORS:
                    raise NotPossible(str(undone.reason))
            except NotPossible as error:
                failures.append(f"The undo failed, so plan {answer.plan_id} may stay written: {error}")
        after = await self._read(context, plan, watch)
        for at in changed_paths(before, after):
            field, (old, new) = f"`{dotted(at[1:])}` of " if at[1:] else "", (dig(each, at) for each in (before, after))
            failures.append(f"{field}{at[0]} was {shown(context.mask(old))}, and stays {shown(context.mask(new))}.")

    async def _read(self, context: CallContext, plan: Plan, watch: list[Watch]) -> Json:
        """By the name of a resource's thing, or else of a read, what is there now."""
        found, preparer, ignore = {}, Preparer(context), list(self._ignore)
        for write, scope in {each.looks_at[1]["thing"]: each.looks_at for each in plan.reads if each.looks_at}.values():
            found[scope["thing"]] = state_of(await preparer.look(write, scope), write.resource.ignore)
        for name, *_ in (each for call in plan.calls for each in context.policy.resource_writes.get(call.tool, ())):
            ignore += context.policy.resources[name].ignore
        reads = [(each.tool.id, each.call.args, ignore) for each in plan.reads if not each.looks_at]
        for each in watch:
            if not (call := context.resolve(self._route(each.tool), each.args)).tool:
                raise NotPossible(f"`watch` takes a backend's tools, and `{each.tool}` is none.")
            reads.append((call.tool.id, call.args, [*ignore, *each.ignore]))
        for tool, args, ignored in reads:
            step = Step.model_validate({"id": "result", "call": tool, "with": "${{ args }}", "allowError": ""})
            await preparer.perform([step], seen := dict[str, Any](args=args))
            found[f"{tool} {shown(context.mask(args))}"] = _without(seen["result"].value, ignored)
        return found


def _without(value: Any, ignore: list[str | list[str]]) -> Any:
    """At any depth, as a listing holds its things wherever it likes."""
    if isinstance(value, dict):
        return {name: _without(each, ignore) for name, each in (state_of(value, ignore) or {}).items()}
    return [_without(each, ignore) for each in value] if isinstance(value, list) else value
