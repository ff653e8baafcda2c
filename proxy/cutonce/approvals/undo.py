"""A person's undo of an applied run. Having seen the plan and agreed, they stand in for its gate."""

import contextlib
import shlex
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from cutonce.answers import Answer, Refusal
from cutonce.approvals.display import backends, sentence
from cutonce.caller import Caller
from cutonce.engine.context import CallContext
from cutonce.engine.dispatch import apply
from cutonce.engine.gate import Gatekeeper
from cutonce.engine.offers import notice
from cutonce.engine.planner import make_plan
from cutonce.engine.record import record_call
from cutonce.engine.resolve import ResolvedCall
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.engine.undo_plan import backends_used
from cutonce.errors import NotPossible
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.policy.expressions import ExpressionError
from cutonce_adapters.base import Json


class Preview(NamedTuple):
    calls: list[Json]
    impact: Any
    fingerprint: str
    notice: str | None


def out_of_reach(run: PlanRecord) -> NotPossible:
    ran_on = ", ".join(f"`{name}` ({where})" for name, where in backends(run).items())
    if run.policy:
        return NotPossible(
            f"This process cannot reach what the run changed, as it was made for other backends: {ran_on}. Run "
            f"`cutonce undo {run.id} -c {shlex.quote(run.policy)}`, with the variables that this policy had then."
        )
    return NotPossible(
        f"This process cannot reach what the run changed, as it was made for other backends: {ran_on}. Run "
        "`cutonce undo` or `cutonce console` with the run's policy and environment. For a wrapped server, run "
        "either from its folder and with its variables, followed by the flags of `wrap` and `-- COMMAND`. "
        "The command must be "
        "the program at that path, with its arguments spelled as the client spells them, and its pack must have "
        "`scopedBy`."
    )


class ManualUndo:
    """Raises `NotPossible` wherever the run cannot be undone, with the reason."""

    def __init__(
        self, runtime: Runtime, run: PlanRecord, steps: Sequence[StepRecord] = (), *, force: bool = False
    ) -> None:
        """With the run's `steps`, only the backends that they used need be there."""
        if not runtime.holds(backends_used(run, steps)):
            raise out_of_reach(run)
        # Rules and fixed arguments must see the caller that they saw in the run.
        self._context = CallContext(runtime, Caller(run.caller, tuple(run.roles), run.session or ""))
        self._context.via = self._context.target = "undo"
        self._call = ResolvedCall(
            runtime.catalog.builtin("undo"), {"planId": run.id} | ({"force": True} if force else {})
        )

    async def preview(self) -> Preview:
        with self._explained():
            plan = await make_plan(self._context, self._call)
        return Preview(
            plan.listed(self._context.mask),
            self._context.mask(plan.impact),
            plan.fingerprint,
            sentence(notice(plan, 0)),
        )

    async def apply(self, person: str, fingerprint: str) -> Answer:
        context, call, started = self._context, self._call, time.perf_counter()
        gate = Gatekeeper(context, call)
        with self._explained():
            passed = await gate.admit_for(person, fingerprint)
            if passed is None or (answer := await apply(context, gate, passed)) is None:
                raise NotPossible("Something changed since the undo was shown. Nothing ran. Look at it again.")
        record_call(context, "undo", call.route, call.args, answer, time.perf_counter() - started)
        return answer

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (Refusal, ExpressionError) as error:
            raise NotPossible(self._context.mask(str(error))) from None
        except Superseded:
            raise NotPossible("The policy was reloaded. Nothing ran. Look at the undo again.") from None
