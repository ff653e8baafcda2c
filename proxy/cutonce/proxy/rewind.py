"""A person's rewind, over all the backends that the runs used."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator

from cutonce.approvals.timeline import Period, Rewound
from cutonce.approvals.undo import Preview, Reversal
from cutonce.backends import identity
from cutonce.calls.answers import Answer
from cutonce.calls.caller import Caller
from cutonce.engine.applying.rollback import recover
from cutonce.engine.context import CallContext
from cutonce.engine.planning.plan import Plan
from cutonce.engine.resolving.resolve import ResolvedCall
from cutonce.engine.runtime import Runtime
from cutonce.engine.undoing.rewind_plan import plan_rewind
from cutonce.engine.undoing.undo_plan import backends_used
from cutonce.engine.undoing.writes import Write
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import State
from cutonce.proxy import processes
from cutonce.proxy.reach import Reach, Sources
from cutonce.values.masking import Mask


class Rewind:
    """Use `rewinding` to get one. Its methods raise `NotPossible`, with the reason."""

    def __init__(self, reach: Reach, what: Period | Rewound, *, skip_changed: bool) -> None:
        self._reach, self._ledger, self._proxies = reach, reach.ledger, reach.proxies
        self._what = what
        self._skip_changed = skip_changed

    async def preview(self) -> Preview:
        return await self._reversal().preview()

    async def apply(self, person: str, fingerprint: str) -> Answer:
        return await self._reversal().apply(person, fingerprint)

    async def start(self) -> None:
        """Starts what the runs need, and lets recovery close any that a dead process left running."""
        work = await self._what.work(self._ledger)
        await self._reach.start([(write.run, [write.step]) for write in work.writes if write.step.undo])
        plans, own = self._ledger.plans, {each.step.plan_id for each in work.writes}
        while True:
            waits = False
            for record in await plans.in_state(State.RUNNING):
                if record.rewind:
                    waits |= not own.isdisjoint(record.rewind["runs"])
                    if processes.has_ended(record.rewind["process"]):
                        await plans.abandon(record)
                        waits = True
                elif record.id in own or record.undoes in own:
                    waits |= any(each.runtime.holds(record.backend_ids) for each in self._proxies)
            if not waits:
                return
            for proxy in self._proxies:
                await recover(proxy.runtime)
            await asyncio.sleep(0.05)

    def _runtime_of(self, write: Write) -> Runtime | str:
        used, runtime = backends_used(write.run, [write.step]), self._reach.holder(write.run, [write.step])
        problems = [runtime.handles[name].backend.problem for name in used] if runtime else []
        if runtime and not any(problems):
            return runtime
        why = next(filter(None, problems), None) or self._reach.problem(write.run)
        why = why or "Run `cutonce rewind` with its policy as `-c FILE`, or with its server's command after `--`."
        where = ", ".join(f"`{name}` ({words})" for name, words in identity.words(used).items())
        return f"The backend {where} cannot be reached. {why}"

    def _reversal(self) -> Reversal:
        runtime, what = self._proxies[0].runtime, self._what
        if isinstance(what, Rewound):
            tool, args = "undo", {"planId": what.rewind.id}
            caller = Caller(what.rewind.caller, session=what.rewind.session or "")
        else:
            tool, args = "rewind", {"session": ", ".join(each.id for each in what.sessions)}
            args |= {"to": what.after.id} if what.after else {}
            caller = Caller(what.sessions[0].caller, session=what.sessions[0].id)
        mask = Mask(frozenset().union(*(each.file.credentials for each in self._proxies)))
        context = CallContext(runtime, caller, mask=mask)
        route = dataclasses.replace(runtime.catalog.builtin("undo"), name=tool)

        async def plan(context: CallContext, call: ResolvedCall) -> Plan:
            work = await what.work(self._ledger)
            made = await plan_rewind(context, work, self._runtime_of, skip_changed=self._skip_changed)
            assert made.rewind
            made.rewind.process = processes.own_name()
            return made

        return Reversal(context, ResolvedCall(route, args), plan)


@contextlib.asynccontextmanager
async def rewinding(
    ledger: Ledger, what: Period | Rewound, sources: Sources, *, skip_changed: bool = False
) -> AsyncIterator[Rewind]:
    async with contextlib.AsyncExitStack() as stack:
        rewind = Rewind(Reach(ledger, sources, stack), what, skip_changed=skip_changed)
        await rewind.start()
        yield rewind
