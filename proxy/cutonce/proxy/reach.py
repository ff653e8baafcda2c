"""Finds or starts the backends that runs used, whichever policies they came from, for a person to take them back."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from cutonce.approvals.undo import ManualUndo, out_of_reach
from cutonce.backends import identity
from cutonce.backends.launcher import Launcher
from cutonce.backends.origin import reopen
from cutonce.engine.runtime import Runtime
from cutonce.engine.undoing.undo_plan import backends_used
from cutonce.errors import UserError
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord, StepRecord
from cutonce.policy.client import default_policy, with_client
from cutonce.policy.loading import PolicyFile
from cutonce.proxy.executor import Executor
from cutonce_adapters.wire import encode

_CHANGED = (
    "Its command, address, folder or variables have changed since. Give its policy as it was then with `-c FILE`."
)


class Sources(NamedTuple):
    """Where a run's backends are looked for, in this order."""

    proxy: Executor | None = None
    recorded: bool = False
    """Whether to start those that the ledger describes, which is only for whoever owns the ledger."""
    named: Callable[[], tuple[PolicyFile, Launcher]] | None = None
    """Gives the policy that the person named. It is loaded only if some run needs it."""


class Reach:
    """The proxies that it starts end with `stack`."""

    def __init__(self, ledger: Ledger, sources: Sources, stack: contextlib.AsyncExitStack) -> None:
        self.ledger, self._sources, self._stack = ledger, sources, stack
        self.proxies = [sources.proxy] if sources.proxy else []
        self._problems: dict[bytes, str] = {}
        """Why the backends of each origin are not running."""

    async def start(self, runs: Sequence[tuple[PlanRecord, Sequence[StepRecord]]]) -> None:
        for proxy in self.proxies:
            await proxy.settled({name for run, _ in runs for name in run.backend_ids})
        if self._sources.recorded:
            self.proxies.insert(0, await self._open(with_client(default_policy()), Launcher()))
            for run, steps in runs:
                if not self.holder(run, steps):
                    await self._reopen(run)
        if self._sources.named and not all(self.holder(*each) for each in runs):
            self.proxies.append(await self._open(*self._sources.named()))
        for proxy in self.proxies:
            await proxy.prepare_for(run for run, _ in runs)

    def holder(self, run: PlanRecord, steps: Sequence[StepRecord]) -> Runtime | None:
        """One with the backends that these steps used, and if possible with the run's own policy."""
        used = backends_used(run, steps)
        holders = [each.runtime for each in self.proxies if each.runtime.holds(used)]
        return next((each for each in holders if each.origin == run.origin), holders[0] if holders else None)

    def problem(self, run: PlanRecord) -> str | None:
        return self._problems.get(encode(run.origin))

    async def _reopen(self, run: PlanRecord) -> None:
        if run.origin and not identity.is_clients(run.backend_ids) and not self.problem(run):
            self._problems[key := encode(run.origin)] = _CHANGED
            try:
                self.proxies.append(await self._open(*reopen(run.origin)))
            except UserError as error:
                self._problems[key] = str(error)

    async def _open(self, file: PolicyFile, launcher: Launcher) -> Executor:
        proxy = await self._stack.enter_async_context(Executor(file, self.ledger, launcher))
        await proxy.settled(file.policy.backends)
        return proxy


@contextlib.asynccontextmanager
async def undoing(
    ledger: Ledger, run: PlanRecord, sources: Sources, *, force: bool = False
) -> AsyncIterator[ManualUndo]:
    steps = await ledger.steps(run.id)
    async with contextlib.AsyncExitStack() as stack:
        await (reach := Reach(ledger, sources, stack)).start([(run, steps)])
        if (runtime := reach.holder(run, steps)) is None:
            raise out_of_reach(run, reach.problem(run))
        yield ManualUndo(runtime, run, steps, force=force)
