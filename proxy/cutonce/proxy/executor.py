"""A policy's backends, its current runtime, and the calls that go through them."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any, Self

from cutonce.approvals.notifier import log_event
from cutonce.backends.launcher import BackendHandle, Launcher, origin_of
from cutonce.calls.answers import Answer
from cutonce.calls.caller import Caller
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.review import clashes, review
from cutonce.engine.dispatch import dispatch
from cutonce.engine.resolving.turn import Turn
from cutonce.engine.runtime import Runtime, Superseded
from cutonce.errors import without_hint
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord
from cutonce.policy.loading import PolicyFile
from cutonce.policy.source import PolicyError, Problem
from cutonce.proxy.sessions import UnnamedSessions
from cutonce.telemetry import tracing
from cutonce.telemetry.metrics import Metrics
from cutonce_adapters.base import Json, Peer
from cutonce_adapters.interpreter import Interpreter
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.tasks import Tasks

if TYPE_CHECKING:
    from cutonce_adapters.opa import OpaRule

log = logging.getLogger(__name__)

_SLOWEST_START = 180.0


class Generation:
    """One version of the policy, and the backends that run for it. A reload starts the next."""

    def __init__(self, file: PolicyFile, launcher: Launcher, previous: "Generation | None" = None) -> None:
        """A backend whose settings have not changed is shared with `previous`."""
        self.file = file
        self.origin = origin_of(file, launcher)
        self.runs = Tasks()
        self.calls = 0
        self.superseded = asyncio.Event()
        self.handles: dict[str, BackendHandle] = {}
        self.fresh: list[BackendHandle] = []
        """The handles that this generation has to start."""
        for name, spec in file.policy.backends.items():
            handle = previous.handles.get(name) if previous else None
            if handle is None or handle.settings != launcher.settings(spec, file):
                self.fresh.append(handle := launcher.create(name, file))
            self.handles[name] = handle
        self.personal = [self.handles[name].backend for name, spec in file.policy.backends.items() if spec.is_personal]
        """Those that callers reach as themselves."""
        self.opa = _opa(file)

    async def start(self) -> None:
        for handle in self.fresh:
            handle.backend.start()
        if self.opa:
            await self.opa.open()

    async def settle(self, within: float, names: Collection[str] | None = None) -> None:
        """Waits until the backends have each connected or failed, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within):
                for name, handle in self.handles.items():
                    if names is None or name in names:
                        await handle.backend.settled.wait()

    def succeed(self, previous: "Generation") -> None:
        """From now on, this generation's backends serve the clients of those that they replace."""
        for handle in self.fresh:
            earlier = previous.handles.get(handle.backend.name)
            if earlier and isinstance(earlier.backend, McpBackend) and isinstance(handle.backend, McpBackend):
                handle.backend.inherit(earlier.backend)
        previous.superseded.set()

    async def idle(self) -> None:
        while self.calls or self.runs:
            await asyncio.sleep(0.1)

    async def close(self, others: Iterable["Generation"]) -> None:
        """Leaves running whatever the `others` share."""
        shared = {handle for other in others for handle in other.handles.values()}
        own = [handle.backend.close() for handle in self.handles.values() if handle not in shared]
        await asyncio.gather(*own, *([self.opa.close()] if self.opa else []))


def _opa(file: PolicyFile) -> "OpaRule | None":
    if (opa := file.policy.opa) is None:
        return None
    from cutonce_adapters.opa import OpaRule  # Its client is slow to load.

    return OpaRule(opa.url, opa.rule, opa.headers, opa.timeout)


class Executor:
    """Does only what it is asked: it starts no background work, and sends no write by itself.

    Use it with `async with`, which starts the backends and at the end lets running applies finish.
    """

    def __init__(self, file: PolicyFile, ledger: Ledger, launcher: Launcher, *, read_only: bool = False) -> None:
        self.ledger = ledger
        self.metrics = Metrics()
        self.closing = asyncio.Event()
        self.traces = tracing.from_environment()
        self._launcher = launcher
        self._read_only = read_only
        self._current = Generation(file, launcher)
        self._generations = [self._current]
        """Earlier ones stay until their calls and applies have ended."""
        self._retiring = Tasks()
        self._unnamed = UnnamedSessions(ledger)
        self._interpreter = Interpreter()
        self._patient_until = 0.0
        self._warned: set[Problem] = set()
        self.runtime = self._build_runtime(self._current, None)

    async def __aenter__(self) -> Self:
        self._patient_until = time.monotonic() + self.file.policy.server.startup_wait
        await self._start(self._current)
        self._catalog_changed()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.drain()
        await self._close()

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
            self._retiring.spawn(self._retire(old if self._current is new else new))
        new.succeed(old)
        self._catalog_changed()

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

    async def _close(self) -> None:
        await self._retiring.cancel()
        await self._interpreter.close()
        while self._generations:
            await self._generations.pop().close(self._generations)
        await self.traces.close()

    def _notify(self, kind: str, details: Json) -> None:
        log_event(kind, details)

    async def _introduce(self, caller: Caller, backends: Collection[str] | None = None) -> None:
        """Some backends list their tools only to a caller."""
        down = [each for each in self._current.personal if each.problem and (backends is None or each.name in backends)]
        await asyncio.gather(*(each.meet(caller) for each in down))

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
            self._notify,
            self._interpreter,
            generation.opa,
            generation.superseded,
            # A rewind runs what this names, so it is never kept in a ledger that other machines write to.
            generation.origin if self.ledger.database.files else None,
            mocked=self._launcher.mocked,
            traces=self.traces,
        )
