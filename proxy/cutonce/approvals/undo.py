"""A person's undo of an applied run. Having seen the plan and agreed, they stand in for its gate."""

import contextlib
import shlex
import time
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from cutonce.approvals.display import backends, capitalised
from cutonce.calls.answers import Answer, Refusal
from cutonce.engine.context import CallContext
from cutonce.engine.dispatch import apply
from cutonce.engine.gating.gate import Gatekeeper
from cutonce.engine.planning.plan import Plan, Planner
from cutonce.engine.planning.planner import make_plan
from cutonce.engine.reporting.offers import notice
from cutonce.engine.reporting.record import record_call
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.engine.undoing.undo_plan import backends_used
from cutonce.errors import NotPossible
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.policy.expressions import ExpressionError
from cutonce_adapters.base import Json


class Preview(NamedTuple):
    calls: list[Json]
    impact: Any
    fingerprint: str
    notice: str | None
    empty: Literal[True] | None
    """For a rewind that has nothing to do."""


def out_of_reach(run: PlanRecord, why: str | None = None) -> NotPossible:
    ran_on = ", ".join(f"`{name}` ({where})" for name, where in backends(run).items())
    if run.policy:
        how = f"Run `cutonce undo {run.id} -c {shlex.quote(run.policy)}`, with the variables that this policy had then."
    else:
        how = (
            f"Run `cutonce undo {run.id}` with the run's policy and environment. For a wrapped server, run it from its "
            "folder and with its variables, followed by the flags of `wrap` and `-- COMMAND`, as the client spells it."
        )
    return NotPossible(
        f"This process cannot reach what the run changed, as it was made for other backends: {ran_on}. {why or how}"
    )


class Reversal:
    """An undo or a rewind. It raises `NotPossible` wherever that cannot be done, with the reason."""

    def __init__(self, context: CallContext, call: ResolvedCall, planner: Planner = make_plan) -> None:
        context.notes.via = context.notes.target = "undo"
        self._context = context
        self._call = call
        self._planner = planner

    async def preview(self) -> Preview:
        with self._explained():
            plan = await self._planner(self._context, self._call)
        return Preview(
            plan.listed(self._context.mask),
            self._context.mask(plan.impact),
            plan.fingerprint,
            capitalised(notice(plan, 0)),
            None if plan.blocks or (plan.rewind and plan.rewind.finishes) else True,
        )

    async def apply(self, person: str, fingerprint: str) -> Answer:
        context, call, started = self._context, self._call, time.perf_counter()
        gate = Gatekeeper(context, call, self._admissible)
        with self._explained():
            passed = await gate.admit_for(person, fingerprint)
            if passed is None or (answer := await apply(context, gate, passed)) is None:
                raise NotPossible("Something changed since the undo was shown. Nothing ran. Look at it again.")
        record_call(
            context, call.route.name, call.route, call.args, answer, time.perf_counter() - started, by_person=True
        )
        return answer

    async def _admissible(self, context: CallContext, call: ResolvedCall) -> Plan:
        plan = await self._planner(context, call)
        if plan.rewind and plan.impact["changed"] and not plan.rewind.skips_changed:
            raise NotPossible(f"Nothing was written. {' '.join(plan.impact['changed'][:10])}")
        return plan

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Refusal, ExpressionError) as error:
            raise NotPossible(self._context.mask(str(error))) from None
        except Superseded:
            raise NotPossible("The policy was reloaded. Nothing ran. Look at the undo again.") from None


class ManualUndo(Reversal):
    def __init__(
        self, runtime: Runtime, run: PlanRecord, steps: Sequence[StepRecord] = (), *, force: bool = False
    ) -> None:
        """With the run's `steps`, only the backends that they used need be there."""
        if not runtime.holds(backends_used(run, steps)):
            raise out_of_reach(run)
        # Rules and fixed arguments must see the caller that they saw in the run.
        context = CallContext(runtime, run.as_caller())
        args = {"planId": run.id} | ({"force": True} if force else {})
        super().__init__(context, ResolvedCall(runtime.catalog.builtin("undo"), args))
