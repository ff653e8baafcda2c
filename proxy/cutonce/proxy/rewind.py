"""A person's rewind. It starts the backends that the runs used, whichever policies they came from."""

import asyncio
import contextlib
import dataclasses
from collections.abc import AsyncIterator, Callable

from cutonce.answers import Answer
from cutonce.approvals.timeline import Period, Rewound
from cutonce.approvals.undo import Preview, Reversal
from cutonce.backends import identity
from cutonce.backends.launcher import Launcher
from cutonce.backends.origin import reopen
from cutonce.caller import Caller
from cutonce.engine.context import CallContext
from cutonce.engine.plan import Plan
from cutonce.engine.resolve import ResolvedCall
from cutonce.engine.rewind_plan import Work, plan_rewind
from cutonce.engine.rollback import recover
from cutonce.engine.runtime import Runtime
from cutonce.engine.undo_plan import backends_used
from cutonce.engine.writes import Write
from cutonce.errors import UserError
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import State
from cutonce.masking import Mask
from cutonce.policy.client import default_policy, with_client
from cutonce.policy.loading import PolicyFile
from cutonce.proxy import processes
from cutonce.proxy.proxy import Proxy
from cutonce_adapters.wire import encode

_CHANGED = (
    "Its command, address, folder or variables have changed since. Give its policy as it was then with `-c FILE`."
)

Named = Callable[[], tuple[PolicyFile, Launcher] | None]
"""The policy that the person named. It is loaded only if some run needs it."""


class Rewind:
    """Use `rewinding` to get one. Its methods raise `NotPossible`, with the reason."""

    def __init__(self, proxies: list[Proxy], what: Period | Rewound, *, skip_changed: bool) -> None:
        self._proxies = proxies
        self._ledger = proxies[0].ledger
        self._what = what
        self._skip_changed = skip_changed
        self._problems: dict[bytes, str] = {}
        """Why the backends of each origin are not running."""

    async def preview(self) -> Preview:
        return await self._reversal().preview()

    async def apply(self, person: str, fingerprint: str) -> Answer:
        return await self._reversal().apply(person, fingerprint)

    async def start(self, stack: contextlib.AsyncExitStack, named: Named | None) -> None:
        """Starts what the runs need, and lets recovery close any that a dead process left running."""
        work = await self._what.work(self._ledger)
        undoable = [write for write in work.writes if write.step.undo]
        for proxy in self._proxies:
            await proxy.settled({name for write in undoable for name in write.run.backend_ids})
        for write in undoable if named else ():
            origin = write.run.origin
            if (
                origin
                and not (write.is_clients or self._holder(write))
                and (key := encode(origin)) not in self._problems
            ):
                self._problems[key] = _CHANGED
                try:
                    await self._open(stack, *reopen(origin))
                except UserError as error:
                    self._problems[key] = str(error)
        if named and not all(map(self._holder, undoable)) and (given := named()):
            await self._open(stack, *given)
        await self._recover(work)

    async def _open(self, stack: contextlib.AsyncExitStack, file: PolicyFile, launcher: Launcher) -> None:
        self._proxies.append(proxy := await stack.enter_async_context(Proxy(visiting(file), self._ledger, launcher)))
        await proxy.settled(file.policy.backends)

    async def _recover(self, work: Work) -> None:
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

    def _holder(self, write: Write) -> Runtime | None:
        used = backends_used(write.run, [write.step])
        holders = [each.runtime for each in self._proxies if each.runtime.holds(used)]
        return next((each for each in holders if each.origin == write.run.origin), holders[0] if holders else None)

    def _reach(self, write: Write) -> Runtime | str:
        used, runtime = backends_used(write.run, [write.step]), self._holder(write)
        problems = [runtime.handles[name].backend.problem for name in used] if runtime else []
        if runtime and not any(problems):
            return runtime
        why = next(filter(None, problems), None) or self._problems.get(encode(write.run.origin))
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
        context = CallContext(runtime, caller)
        context.mask = Mask(frozenset().union(*(each.file.credentials for each in self._proxies)))
        route = dataclasses.replace(runtime.catalog.builtin("undo"), name=tool)

        async def plan(context: CallContext, call: ResolvedCall) -> Plan:
            work = await what.work(self._ledger)
            made = await plan_rewind(context, work, self._reach, skip_changed=self._skip_changed)
            assert made.rewind
            made.rewind.process = processes.own_name()
            return made

        return Reversal(context, ResolvedCall(route, args), plan)


@contextlib.asynccontextmanager
async def rewinding(
    ledger: Ledger, what: Period | Rewound, *, skip_changed: bool, proxy: Proxy | None = None, named: Named | None
) -> AsyncIterator[Rewind]:
    """With `named`, it starts the backends that the ledger describes, which is only for whoever owns the ledger.

    Without it, only the backends of `proxy` are reached.
    """
    async with contextlib.AsyncExitStack() as stack:
        proxies = [proxy] if proxy else []
        if named:
            proxies.insert(0, await stack.enter_async_context(for_checkpoints(ledger)))
        rewind = Rewind(proxies, what, skip_changed=skip_changed)
        await rewind.start(stack, named)
        yield rewind


def for_checkpoints(ledger: Ledger) -> Proxy:
    """One that can take back the calls of a client's own tools, whichever policy let them pass."""
    return Proxy(visiting(with_client(default_policy())), ledger, Launcher())


def visiting(file: PolicyFile) -> PolicyFile:
    """Policies may share a ledger, and one that is started only for a rewind must not prune the others' runs."""
    audit = file.policy.audit.model_copy(update={"retention": float(1 << 40)})
    return dataclasses.replace(file, policy=file.policy.model_copy(update={"audit": audit}))
