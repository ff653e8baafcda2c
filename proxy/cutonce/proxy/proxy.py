"""The daemon: an executor that serves MCP, and does the chores that nobody asks for."""

import asyncio
import contextlib
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Self

from cutonce.approvals import elicitation
from cutonce.approvals.notifier import Notifier
from cutonce.backends.launcher import IDENTITY, Launcher
from cutonce.calls.answers import Answer, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.routes import ReplacedRoute
from cutonce.catalog.snapshots import definition_bytes
from cutonce.engine.applying.rollback import recover
from cutonce.engine.runtime import Runtime
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import LedgerError, State
from cutonce.policy.fields import Risk
from cutonce.policy.loading import PolicyFile
from cutonce.proxy.approved import keep_applying
from cutonce.proxy.executor import Executor, Generation
from cutonce_adapters.base import Json, Peer, RpcError
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.protocol import LIST_CHANGES
from cutonce_adapters.mcp.server.core import McpServer
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)

_RETENTION_INTERVAL = 3600.0


class Proxy(Executor):
    """While it is open, it recovers abandoned runs, applies approved plans, notifies people and prunes the ledger."""

    def __init__(self, file: PolicyFile, ledger: Ledger, launcher: Launcher, *, read_only: bool = False) -> None:
        super().__init__(file, ledger, launcher, read_only=read_only)
        self.mcp = McpServer(self, IDENTITY, file.policy.limits.calls_in_flight)
        self._chores = Tasks()
        self._notifier = Notifier(lambda: self.runtime)

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        self._chores.spawn(self.ledger.audit.keep_flushing())
        self._chores.spawn(self._keep_recovering())
        self._chores.spawn(keep_applying(self))
        self._chores.spawn(self._notifier.keep_delivering())
        self._chores.spawn(self._keep_within_retention())
        return self

    async def drain(self) -> None:
        await super().drain()
        self.mcp.close()

    async def adopt(self, file: PolicyFile) -> None:
        before = self._current.handles
        await super().adopt(file)
        self._notifier.wake()
        if before != self._current.handles:
            for method in LIST_CHANGES.values():
                self.mcp.announce(method)

    async def call_tool(self, name: str, arguments: Any, caller: Caller, peer: Peer | None) -> Json:
        with self.traces.continuing(member(peer.params, "_meta") if peer else {}):
            answer = await self.call(name, arguments, caller, peer)
        if answer.status is Status.NEEDS_APPROVAL and peer and self.file.policy.approvals.in_client:
            answer = await self._ask_in_client(name, arguments or {}, caller, peer, str(answer.plan_id)) or answer
        if answer.rpc_error:
            raise RpcError.parse(answer.rpc_error)
        return answer.result

    def count_failed_sign_in(self, kind: str) -> None:
        self.metrics.failed_sign_ins.labels(kind).inc()
        self.ledger.audit.add_failed_sign_in(kind)

    def tools(self) -> list[Json]:
        return self.runtime.catalog.definitions

    async def tools_for(self, caller: Caller) -> list[Json]:
        await self.started()
        await self._introduce(caller)
        if (catalog := self.runtime.catalog).policy.auth.list_by_caller:
            return await asyncio.to_thread(catalog.definitions_for, caller)
        return catalog.definitions

    def input_schema(self, tool: str) -> Json | None:
        route = self.runtime.catalog.routes.get(tool)
        return route.definition["inputSchema"] if route and route.definition else None

    def mcp_backends(self) -> Sequence[McpBackend]:
        return [handle.backend for handle in self._current.handles.values() if isinstance(handle.backend, McpBackend)]

    async def measure(self) -> bool:
        """Brings the gauges up to date, and says whether the ledger can be read and written."""
        metrics = self.metrics
        metrics.backend_up.clear()
        for name, handle in self._current.handles.items():
            metrics.backend_up.labels(name).set(handle.backend.problem is None)
        metrics.waiting_for_locks.set(self.ledger.locks.waiting)
        metrics.applies_running.set(sum(len(each.runs) for each in self._generations))
        metrics.audit_dropped.set(self.ledger.audit.dropped)
        try:
            async with asyncio.timeout(2):
                await _measure_ledger(self.runtime)
                await self.ledger.locks.probe()
        except (LedgerError, TimeoutError):
            metrics.ledger_up.set(0)
            return False
        metrics.ledger_up.set(1)
        return True

    async def _ask_in_client(self, name: str, args: Json, caller: Caller, peer: Peer, plan_id: str) -> Answer | None:
        """Once the person has decided, makes the call that the agent would have made next."""
        route = self.runtime.catalog.routes.get(name)
        # A preview or a rewritten call must not apply, and a call with a token has been asked about before.
        if route is None or isinstance(route, ReplacedRoute) or any(route.controls.split(args)[1]):
            return None
        if name == self.runtime.catalog.builtin_names.get("apply"):
            return None
        if not await elicitation.ask(self.ledger, plan_id, peer, self.file.policy.approvals.wait):
            return None
        return await self.call(name, args | {route.controls.token_name: plan_id}, caller, peer)

    async def _start(self, generation: Generation) -> None:
        for handle in generation.fresh:
            if isinstance(handle.backend, McpBackend):
                handle.backend.on_list_change = self.mcp.announce
        await super()._start(generation)

    async def _close(self) -> None:
        await self._chores.cancel()
        await self._notifier.close()
        await super()._close()

    def _notify(self, kind: str, details: Json) -> None:
        super()._notify(kind, details)
        self._notifier.wake()

    def _catalog_changed(self) -> None:
        super()._catalog_changed()
        writers = [tool.id for tool in self.runtime.catalog.tools.values() if tool.risks - {Risk.READ}]
        self.metrics.expect(self._current.handles, writers, self.file.policy.tripwires, self.file.policy.budgets)
        listed = [tool for handle in self._current.handles.values() for tool in handle.backend.tools]
        self.metrics.definition_bytes.labels("backend").set(definition_bytes(listed))
        self.metrics.definition_bytes.labels("agent").set(definition_bytes(self.tools()))
        self.mcp.announce(LIST_CHANGES["toolsListChanged"])

    async def _keep_recovering(self) -> None:
        await self.started()
        while not self.closing.is_set():
            try:
                if any(each.problem for each in self._current.personal):
                    await self.prepare_for(await self.ledger.plans.in_state(State.RUNNING))
                await recover(self.runtime)
                await self.ledger.plans.expire_lapsed()
            except LedgerError as error:
                log.error("cannot look for runs to recover: %s", error)
            await asyncio.sleep(self.file.policy.limits.lease / 5)

    async def _keep_within_retention(self) -> None:
        while True:
            retention = self.file.policy.audit.retention
            with contextlib.suppress(LedgerError):  # Recovery reports that the ledger is down.
                await self.ledger.drop_older_than(retention)
            await asyncio.sleep(min(_RETENTION_INTERVAL, retention))


async def _measure_ledger(runtime: Runtime) -> None:
    """Sets the gauges that are read from the ledger at each scrape."""
    ledger, metrics = runtime.ledger, runtime.metrics
    waiting = await ledger.plans.count_waiting()
    (pending, oldest), (stopped, _) = (waiting.get(each, (0, 0)) for each in (State.PENDING, State.NEEDS_ATTENTION))
    metrics.approvals_pending.set(pending)
    # A proxy that had an abandoned run's backends would have recovered it within one more lease.
    overdue = ledger.clock() - runtime.catalog.policy.limits.lease
    unrecovered = sum((run.lease_until or 0) < overdue for run in await ledger.plans.abandoned())
    metrics.needing_attention.set(stopped + unrecovered)
    metrics.oldest_approval.set(max(ledger.clock() - oldest, 0) if oldest else 0)
    metrics.catch_up(await ledger.plans.totals())
    metrics.grants.set(len(await ledger.grants.live()))
    metrics.freezes.set(len(await ledger.freezes.in_force()))
    metrics.events_undelivered.set(await _undelivered(runtime))
    used = await _budgets_used(runtime)
    metrics.budget_used.clear()
    for name, share in used.items():
        metrics.budget_used.labels(name).set(share)


async def _undelivered(runtime: Runtime) -> int:
    channels = runtime.catalog.policy.approvals.channels
    waiting = await runtime.ledger.deliveries.backlog(channels) if channels else []
    return sum(runtime.holds(each.backend_ids) for each in waiting)


async def _budgets_used(runtime: Runtime) -> dict[str, float]:
    """Only the fullest account of each, as a label for every caller or session would have no bound."""
    budgets = runtime.catalog.policy.budgets
    ours = {handle.digest for handle in runtime.handles.values()}
    spent: dict[str, dict[str, float]] = {name: defaultdict(float) for name in budgets}
    for name, account, backend, amount in await runtime.ledger.budgets.accounts() if budgets else ():
        if name in budgets and backend in ours:
            spent[name][account] += amount
    return {
        name: max(spent[name].values(), default=0) / budget.max if budget.max else 1 for name, budget in budgets.items()
    }
