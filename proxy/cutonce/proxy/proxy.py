"""A running proxy: its backends, its current runtime, and the chores that keep both in order."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Self

from cutonce.approvals import elicitation
from cutonce.approvals.notifier import Notifier
from cutonce.backends.launcher import IDENTITY, Launcher
from cutonce.calls.answers import Answer, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.review import clashes, review
from cutonce.catalog.routes import ReplacedRoute
from cutonce.catalog.snapshots import definition_bytes
from cutonce.engine.applying.rollback import recover
from cutonce.engine.dispatch import dispatch
from cutonce.engine.resolving.turn import Turn
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.errors import without_hint
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import LedgerError, PlanRecord, State
from cutonce.policy.loading import PolicyFile
from cutonce.policy.source import PolicyError, Problem
from cutonce.proxy.approved import keep_applying
from cutonce.proxy.gauges import measure_ledger
from cutonce.proxy.generation import Generation
from cutonce.proxy.sessions import UnnamedSessions
from cutonce.telemetry import tracing
from cutonce.telemetry.metrics import Metrics
from cutonce_adapters.base import Json, Peer, RpcError
from cutonce_adapters.interpreter import Interpreter
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.mcp.protocol import LIST_CHANGES
from cutonce_adapters.mcp.server.core import McpServer
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)

_RETENTION_INTERVAL = 3600.0
_SLOWEST_START = 180.0


class Proxy:
    """Use it with `async with`, which starts the backends and at the end lets running applies finish."""

    def __init__(self, file: PolicyFile, ledger: Ledger, launcher: Launcher, *, read_only: bool = False) -> None:
        self.ledger = ledger
        self.metrics = Metrics()
        self.closing = asyncio.Event()
        self.mcp = McpServer(self, IDENTITY, file.policy.limits.calls_in_flight)
        self._launcher = launcher
        self._read_only = read_only
        self._current = Generation(file, launcher)
        self._generations = [self._current]
        """Earlier ones stay until their calls and applies have ended."""
        self._chores = Tasks()
        self._unnamed = UnnamedSessions(ledger)
        self._notifier = Notifier(lambda: self.runtime)
        self._interpreter = Interpreter()
        self.traces = tracing.from_environment()
        self._patient_until = 0.0
        self._warned: set[Problem] = set()
        self.runtime = self._build_runtime(self._current, None)

    async def __aenter__(self) -> Self:
        self._patient_until = time.monotonic() + self.file.policy.server.startup_wait
        await self._start(self._current)
        self._catalog_changed()
        self._chores.spawn(self.ledger.audit.keep_flushing())
        self._chores.spawn(self._keep_recovering())
        self._chores.spawn(keep_applying(self))
        self._chores.spawn(self._notifier.keep_delivering())
        self._chores.spawn(self._keep_within_retention())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.drain()
        await self._chores.cancel()
        await self._interpreter.close()
        await self._notifier.close()
        while self._generations:
            await self._generations.pop().close(self._generations)
        await self.traces.close()

    @property
    def file(self) -> PolicyFile:
        return self._current.file

    async def drain(self) -> None:
        """Starts no more applies, and gives the running ones their time. Recovery takes any that need more."""
        self.closing.set()
        patience = self.file.policy.server.shutdown_wait
        # The log goes now, as a client that has left may kill this process before its backends have ended.
        await asyncio.gather(self.ledger.audit.flush(), *(each.runs.drain(patience) for each in self._generations))
        await asyncio.gather(*(each.runs.cancel() for each in self._generations))
        self.mcp.close()

    async def verify_start(self) -> None:
        """Raises if the backends, once started, show the policy to be bad."""
        await self.started()
        self._patient_until = 0.0
        if problems := clashes(self.file, self.runtime.catalog):
            raise PolicyError(problems)

    async def adopt(self, file: PolicyFile) -> None:
        """Changes to a new policy, or raises and changes nothing. Calls go on under the old one meanwhile."""
        old, new = self._current, Generation(file, self._launcher, self._current)
        self._generations.append(new)
        try:
            await self._start(new)
            await new.settle(file.policy.server.startup_wait, {handle.backend.name for handle in new.fresh})
            if problems := self._errors_added_by(new):
                raise PolicyError(problems)
            self._current = new
        finally:
            self._chores.spawn(self._retire(old if self._current is new else new))
        new.succeed(old)
        self._notifier.wake()
        self._catalog_changed()
        if old.handles != new.handles:
            for method in LIST_CHANGES.values():
                self.mcp.announce(method)

    @property
    def starting(self) -> bool:
        return time.monotonic() < self._patient_until and not all(
            handle.backend.settled.is_set() for handle in self._current.handles.values()
        )

    async def started(self, within: float | None = None, backends: frozenset[str] | None = None) -> None:
        if (patience := self._patient_until - time.monotonic()) > 0:
            await self._current.settle(min(patience, within or patience), backends)

    async def settled(self, backends: Collection[str]) -> None:
        """Waits for backends that are still connecting, however slow. A person's undo has nothing else to serve."""
        await self._current.settle(_SLOWEST_START, backends)

    async def prepare_for(self, runs: Iterable[PlanRecord]) -> None:
        """Lists, as their callers, the tools that it takes to undo these runs."""
        for run in {(each.caller, *each.backend_ids.values()): each for each in runs}.values():
            held = [name for name, each in run.backend_ids.items() if self.runtime.holds({name: each})]
            await self._introduce(run.as_caller(), held)

    async def call(
        self,
        name: str,
        arguments: Any,
        caller: Caller,
        peer: Peer | None = None,
        turn: Turn | None = None,
        approved: str | None = None,
    ) -> Answer:
        if not caller.session:
            caller = await self._unnamed.of(caller)
        if self.starting:
            route = self.runtime.catalog.routes.get(name)
            await self.started(backends=route.backends if route else None)
        arrived = time.monotonic()
        while True:
            generation = self._current
            generation.calls += 1
            try:
                if generation.personal:
                    route = self.runtime.catalog.routes.get(name)
                    await self._introduce(caller, route.backends if route else None)
                    if generation is not self._current:
                        continue
                return await dispatch(
                    self.runtime, name, arguments, caller, peer, turn, arrived=arrived, approved=approved
                )
            except Superseded:
                continue
            finally:
                generation.calls -= 1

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
                await measure_ledger(self.runtime)
                await self.ledger.locks.probe()
        except (LedgerError, TimeoutError):
            metrics.ledger_up.set(0)
            return False
        metrics.ledger_up.set(1)
        return True

    async def _introduce(self, caller: Caller, backends: Collection[str] | None = None) -> None:
        """Some backends list their tools only to a caller."""
        down = [each for each in self._current.personal if each.problem and (backends is None or each.name in backends)]
        await asyncio.gather(*(each.meet(caller) for each in down))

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

    def _errors_added_by(self, new: Generation) -> list[Problem]:
        """An error that stands already, as when a backend has lost a tool, must not hold up an urgent edit."""
        catalog = self._build_runtime(new, self.runtime.catalog).catalog
        before = review(self.file, self.runtime.catalog, self._current.handles)[0]
        standing = {without_hint(error.message) for error in before}
        after = review(new.file, catalog, new.handles)[0]
        added = [error for error in after if without_hint(error.message) not in standing]
        return sorted({*added, *clashes(new.file, catalog)})

    async def _start(self, generation: Generation) -> None:
        for handle in generation.fresh:
            handle.backend.on_tools = self._catalog_changed
            if isinstance(handle.backend, McpBackend):
                handle.backend.on_list_change = self.mcp.announce
        await generation.start()

    async def _retire(self, generation: Generation) -> None:
        await generation.idle()
        self._generations.remove(generation)
        closing = asyncio.ensure_future(generation.close(self._generations))
        try:
            await asyncio.shield(closing)
        finally:
            await closing  # Even at shutdown, as nobody else knows of these backends any more.

    def _catalog_changed(self) -> None:
        self.runtime = self._build_runtime(self._current, self.runtime.catalog)
        self.metrics.expect(self._current.handles, self.file.policy.tripwires, self.file.policy.budgets)
        listed = [tool for handle in self._current.handles.values() for tool in handle.backend.tools]
        self.metrics.definition_bytes.labels("backend").set(definition_bytes(listed))
        self.metrics.definition_bytes.labels("agent").set(definition_bytes(self.tools()))
        self.mcp.announce(LIST_CHANGES["toolsListChanged"])
        errors, warnings = review(self.file, self.runtime.catalog, self._current.handles)
        for problem in sorted({*errors, *warnings} - self._warned):
            log.warning("%s", problem)
        self._warned = {*errors, *warnings}

    def _build_runtime(self, generation: Generation, previous: Catalog | None) -> Runtime:
        file, listed = generation.file, {name: handle.backend.tools for name, handle in generation.handles.items()}
        objections = {name: handle.backend.objection for name, handle in generation.handles.items()}
        raters = {name: handle.raters for name, handle in generation.handles.items()}
        return Runtime(
            Catalog(
                file.policy,
                listed,
                objections=objections,
                raters=raters,
                pins=file.pins,
                read_only=self._read_only,
                previous=previous,
            ),
            generation.handles,
            file,
            self.ledger,
            self.metrics,
            generation.runs,
            self.closing,
            self._notifier.notify,
            self._interpreter,
            generation.opa,
            generation.superseded,
            # A rewind runs what this names, so it is never kept in a ledger that other machines write to.
            generation.origin if self.ledger.database.files else None,
            mocked=self._launcher.mocked,
            traces=self.traces,
        )

    async def _keep_recovering(self) -> None:
        await self.started()
        while not self.closing.is_set():
            try:
                if any(each.problem for each in self._current.personal):
                    await self.prepare_for(await self.ledger.plans.in_state(State.RUNNING))
                await recover(self.runtime)
            except LedgerError as error:
                log.error("cannot look for runs to recover: %s", error)
            await asyncio.sleep(self.file.policy.limits.lease / 5)

    async def _keep_within_retention(self) -> None:
        while True:
            retention = self.file.policy.audit.retention
            with contextlib.suppress(LedgerError):  # Recovery reports that the ledger is down.
                await self.ledger.drop_older_than(retention)
            await asyncio.sleep(min(_RETENTION_INTERVAL, retention))
