"""Finds or starts the backends that runs used, whichever policies they came from, for a person to take them back."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from cutonce.approvals.undo import REFUSE, ManualUndo, Target, out_of_reach, work_for
from cutonce.backends.launcher import Launcher, reopen
from cutonce.engine.applying.rollback import close_abandoned
from cutonce.engine.planning.plan import OnConflict
from cutonce.engine.runtime import Runtime
from cutonce.engine.undoing.work import backends_used
from cutonce.engine.undoing.writes import Write
from cutonce.errors import NotPossible, UserError
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord, State
from cutonce.policy.client import default_policy, with_client
from cutonce.policy.loading import PolicyFile
from cutonce.proxy.executor import Executor
from cutonce.proxy.sessions import has_ended, own_process
from cutonce_adapters.wire import encode

_CHANGED = (
    "Its command, address, folder or variables have changed since. Give its policy as it was then with `-c FILE`."
)

Loader = Callable[[], tuple[PolicyFile, Launcher]]
OnWait = Callable[[PlanRecord], None]
"""Is told of a run that an undo has to wait for. It may raise to give up."""


class Sources(NamedTuple):
    """Where a run's backends are looked for. A policy is loaded only if some write needs it."""

    proxy: Executor | None = None
    recorded: bool = False
    """Whether to start those that the ledger describes, which is only for whoever owns the ledger."""
    named: Loader | None = None
    """The policy that the person named. It decides on all writes to its backends, and must have those of one."""
    default: Loader | None = None
    """The folder's policy, which is tried last."""


@contextlib.asynccontextmanager
async def undoing(
    ledger: Ledger, target: Target, sources: Sources, on_conflict: OnConflict = REFUSE, on_wait: OnWait | None = None
) -> AsyncIterator[ManualUndo]:
    """Opens an undo or a rewind. Until that is applied, no backend is sent a write."""
    work = await work_for(ledger, target)
    writes = [each for each in work.writes if each.step.undo]
    async with contextlib.AsyncExitStack() as stack:
        await (backends := _Backends(ledger, sources, stack)).start(writes)
        if not backends.executors:
            raise NotPossible(out_of_reach(writes[0].run) if writes else "There is nothing to take back.")
        lead = next(filter(None, map(backends.holder, writes)), backends.executors[0].runtime)
        await backends.wait_for(work.runs, lead, on_wait)
        yield ManualUndo(
            lead,
            target,
            on_conflict,
            runtime_of=lambda write: backends.holder(write) or out_of_reach(write.run, backends.problem(write.run)),
            credentials=frozenset().union(*(each.file.credentials for each in backends.executors)),
            process=own_process(),
        )


class _Backends:
    """Those that are running. The executors that it starts end with `stack`."""

    def __init__(self, ledger: Ledger, sources: Sources, stack: contextlib.AsyncExitStack) -> None:
        self._ledger, self._sources, self._stack = ledger, sources, stack
        self.executors = [sources.proxy] if sources.proxy else []
        self._named: Executor | None = None
        self._problems: dict[bytes, str] = {}
        """Why the backends of each origin are not running."""

    async def start(self, writes: Sequence[Write]) -> None:
        sources, served = self._sources, [each for each in writes if not each.is_clients]
        if sources.proxy:
            await sources.proxy.settled({name for each in served for name in each.run.backend_ids})
        if sources.recorded:
            await self._open(with_client(default_policy()), Launcher())
        if sources.named and served:
            self._named = await self._open(*sources.named())
            if not any(map(self.holder, served)):
                return
        for write in served:
            if sources.recorded and not self.holder(write):
                await self._reopen(write.run)
        if sources.default and not all(map(self.holder, served)):
            await self._open(*sources.default())
        for executor in self.executors:
            await executor.prepare_for(each.run for each in served)

    def holder(self, write: Write) -> Runtime | None:
        """One with the backends that the write used: the named policy's, or if possible the run's own policy's."""
        holders = [each for each in self.executors if each.runtime.holds(backends_used(write.run, [write.step]))]
        holders.sort(key=lambda each: (each is not self._named, each.runtime.origin != write.run.origin))
        return holders[0].runtime if holders else None

    def problem(self, run: PlanRecord) -> str | None:
        return self._problems.get(encode(run.origin))

    async def wait_for(self, runs: frozenset[str], runtime: Runtime, on_wait: OnWait | None) -> None:
        """Waits for these runs, and any undo of them, to end. One whose process has died is closed as it is."""
        plans, looks = self._ledger.plans, 0
        while running := [each for each in await plans.in_state(State.RUNNING) if self._bears_on(each, runs)]:
            for record in running:
                if record.rewind and record.rewind["process"] and has_ended(record.rewind["process"]):
                    await plans.abandon(record)
                await close_abandoned(runtime, record)
            if (looks := looks + 1) == 10 and on_wait:  # Most runs end sooner, and so do those just closed.
                on_wait(running[0])
            await asyncio.sleep(0.05)

    def _bears_on(self, record: PlanRecord, runs: frozenset[str]) -> bool:
        return record.id in runs or bool(record.rewind and not runs.isdisjoint(record.rewind["runs"]))

    async def _reopen(self, run: PlanRecord) -> None:
        if run.origin and not self.problem(run):
            self._problems[key := encode(run.origin)] = _CHANGED
            try:
                await self._open(*reopen(run.origin))
            except UserError as error:
                self._problems[key] = str(error)

    async def _open(self, file: PolicyFile, launcher: Launcher) -> Executor:
        executor = await self._stack.enter_async_context(Executor(file, self._ledger, launcher))
        await executor.settled(file.policy.backends)
        self.executors.append(executor)
        return executor
