"""A person's undo of a run, or rewind of a session. Having seen the plan and agreed, they stand in for its gate."""

import contextlib
import shlex
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from cutonce.approvals import without_secrets
from cutonce.approvals.display import capitalised, where
from cutonce.approvals.timeline import Period
from cutonce.calls.answers import Answer, Refusal
from cutonce.calls.caller import Caller
from cutonce.calls.changes import Change
from cutonce.engine.context import CallContext
from cutonce.engine.dispatch import apply
from cutonce.engine.gating.gate import Gatekeeper
from cutonce.engine.planning.plan import OnConflict, Plan
from cutonce.engine.reporting.offers import notice
from cutonce.engine.reporting.record import record_call
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.engine.undoing.rewind_plan import plan_rewind
from cutonce.engine.undoing.work import Work, backends_used, work_of
from cutonce.engine.undoing.writes import Write
from cutonce.errors import NotPossible
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord
from cutonce.policy.expressions import ExpressionError
from cutonce.values.digests import digest
from cutonce.values.masking import Mask
from cutonce.values.scrubbing import scrubbed
from cutonce_adapters.base import Json

Target = PlanRecord | Period
"""What a person asks to take back."""

REFUSE = OnConflict()
_LOOK_AGAIN = "Nothing ran. Look at it again."


class Preview(NamedTuple):
    calls: list[Json]
    impact: Any
    fingerprint: str
    notice: str | None
    empty: Literal[True] | None
    """It has nothing to do."""
    changes: list[Change] | None


async def work_for(ledger: Ledger, target: Target) -> Work:
    try:
        return await (target.work(ledger) if isinstance(target, Period) else work_of(ledger, target))
    except Refusal as refusal:
        raise NotPossible(str(refusal)) from None


def out_of_reach(run: PlanRecord, why: str | None = None) -> str:
    ran_on = where(run, quote="`")
    if run.policy:
        how = f"with `-c {shlex.quote(run.policy)}`, and with the variables that this policy had then."
    else:
        how = (
            "with the run's policy and environment. For a wrapped server, run it from its folder and with its "
            "variables, followed by the flags of `wrap` and `-- COMMAND`, as the client spells it."
        )
    why = why or f"Run `cutonce undo` or `cutonce rewind` {how}"
    return f"This process cannot reach what the run changed, as it was made for other backends: {ran_on}. {why}"


class ManualUndo:
    """Its methods raise `NotPossible` wherever the undo cannot be done, with the reason."""

    def __init__(
        self,
        runtime: Runtime,
        target: Target,
        on_conflict: OnConflict = REFUSE,
        *,
        runtime_of: Callable[[Write], Runtime | str] | None = None,
        credentials: frozenset[str] = frozenset(),
        process: str = "",
    ) -> None:
        """`runtime_of` gives the runtime that has a write's backends, or says why there is none."""
        self._runtime, self._target, self._on_conflict, self._process = runtime, target, on_conflict, process
        self._runtime_of = runtime_of or (lambda write: runtime)
        self._mask = Mask(credentials | runtime.file.credentials)
        if isinstance(target, Period):
            tool, args = "rewind", {"session": ", ".join(each.id for each in target.sessions)}
            args |= {"to": target.after.id} if target.after else {}
            self._caller = Caller(target.sessions[0].caller, session=target.sessions[0].id)
        else:
            tool, args, self._caller = "undo", {"planId": target.id}, target.as_caller()
        flags = {"skipChanged": on_conflict.skip, "force": on_conflict.force}
        flags["all"] = isinstance(target, Period) and target.probable
        route = replace(runtime.catalog.builtin("undo"), name=tool)
        self._call = ResolvedCall(route, args | {name: True for name, given in flags.items() if given})

    async def preview(self, *, refuses: bool = True) -> Preview:
        """Unless it `refuses`, it also shows a plan that has conflicts."""
        with self._explained():
            plan = await self._plan(self._context(self._runtime, self._caller), self._call, refuses=refuses)
        empty: Literal[True] | None = None if plan.blocks or plan.taking_back.finishes else True
        calls, impact = scrubbed([plan.listed(self._mask), plan.impact])
        changes = without_secrets.changes(plan.changes(self._mask))
        return Preview(calls, impact, plan.fingerprint, capitalised(scrubbed(notice(plan, 0))), empty, changes)

    async def apply(self, person: str, fingerprint: str) -> Answer:
        context, call, started = self._context(self._runtime, self._caller), self._call, time.perf_counter()
        gate = Gatekeeper(context, call, self._plan)
        with self._explained():
            if isinstance(passed := await gate.admit_for(person, fingerprint), Plan):
                parts = " and ".join(passed.differs_from(fingerprint)) or "fingerprint"
                raise NotPossible(f"The undo differs from the one that was shown in its {parts}. {_LOOK_AGAIN}")
            if (answer := await apply(context, gate, passed)) is None:
                raise NotPossible(f"Another run came first. {_LOOK_AGAIN}")
        record_call(
            context, call.route.name, call.route, call.args, answer, time.perf_counter() - started, by_person=True
        )
        return answer

    async def _plan(self, lead: CallContext, call: ResolvedCall, *, refuses: bool = True) -> Plan:
        contexts: dict[tuple[int, Caller, str], CallContext] = {}

        def context_of(write: Write) -> CallContext | str:
            """Rules and fixed arguments must see the caller that they saw in the run."""
            used, caller = backends_used(write.run, [write.step]), write.run.as_caller()
            if isinstance(runtime := self._runtime_of(write), str):
                return runtime
            if not runtime.holds(used):
                return out_of_reach(write.run)
            for name in used:
                if problem := runtime.handles[name].backend.problem:
                    return f"The backend `{name}` cannot be reached. {problem}"
            return contexts.setdefault((id(runtime), caller, digest(caller.kept)), self._context(runtime, caller))

        work = await work_for(lead.runtime.ledger, self._target)
        plan = await plan_rewind(lead, work, context_of, self._on_conflict)
        if refuses and plan.taking_back.refusal:
            raise plan.taking_back.refusal
        return replace(plan, taking_back=replace(plan.taking_back, process=self._process))

    def _context(self, runtime: Runtime, caller: Caller) -> CallContext:
        context = CallContext(runtime, caller, mask=self._mask)
        context.notes.via = context.notes.target = "undo"
        return context

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Refusal, ExpressionError) as error:
            raise NotPossible(scrubbed(self._mask(str(error)))) from error.__cause__
        except Superseded:
            raise NotPossible("The policy was reloaded. Nothing ran. Look at the undo again.") from None
