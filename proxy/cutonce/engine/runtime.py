"""What calls run against: one policy, its catalog and its backends."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cutonce.backends.launcher import BackendHandle
from cutonce.calls.answers import Refusal, Status
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.routes import Route, ToolRoute
from cutonce.catalog.tools import Tool
from cutonce.errors import did_you_mean
from cutonce.ledger.freezes import Writer
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import PlanRecord
from cutonce.policy.loading import PolicyFile
from cutonce.policy.model import backend_of
from cutonce.telemetry.metrics import Metrics
from cutonce.telemetry.tracing import Traces
from cutonce.values.digests import digests
from cutonce_adapters.base import Json
from cutonce_adapters.interpreter import Interpreter
from cutonce_adapters.tasks import Tasks

if TYPE_CHECKING:
    from cutonce_adapters.opa import OpaRule


class Superseded(Exception):
    """The policy was reloaded before this call wrote anything, so it starts over under the new one."""


@dataclass(frozen=True)
class Runtime:
    """A reload builds a new one, and a call keeps the one that it began in."""

    catalog: Catalog
    handles: Mapping[str, BackendHandle]
    file: PolicyFile
    ledger: Ledger
    metrics: Metrics
    runs: Tasks
    """Applies under way, which go on if their callers leave."""
    closing: asyncio.Event
    """Set once no more applies may start."""
    notify: Callable[[str, Json], None]
    """Logs an event that people should hear of, and has it delivered without delay."""
    interpreter: Interpreter
    opa: "OpaRule | None" = None
    superseded: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once a reload has replaced the policy."""
    origin: Json | None = None
    """How to start its backends again."""
    mocked: bool = False
    """Its backends are mocks, which no pause could change."""
    traces: Traces = field(default_factory=Traces)

    def holds(self, backend_ids: Mapping[str, str]) -> bool:
        """Whether a plan was made for this runtime's backends."""
        return digests(backend_ids).items() <= {name: each.digest for name, each in self.handles.items()}.items()

    def identities(self, backends: Iterable[str]) -> dict[str, str]:
        return {name: self.handles[name].identity for name in sorted(backends)}

    def credentials(self, backends: Iterable[str]) -> dict[str, str]:
        return {name: self.handles[name].credential for name in sorted(backends) if name in self.handles}

    def rotated_since(self, record: PlanRecord) -> list[str]:
        """The backends whose credential is not the one that a plan was made with."""
        then = record.term("backendCredentials") or {}
        return [name for name, each in self.credentials(then).items() if each != then[name]]

    def writer(self, caller: str, backends: Iterable[str]) -> Writer:
        return Writer(caller, self.file.deployment, self.identities(backends))

    def route(self, name: str) -> Route:
        """What an agent reaches by a name. Raises a refusal that says why there is nothing."""
        if route := self.catalog.routes.get(name):
            return route
        hint = did_you_mean(name, (route.name for route in self.catalog.routes.values() if route.definition))
        for backend, handle in self.handles.items():
            if (problem := handle.backend.problem) and not handle.backend.tools and not hint:
                reason = f"`{name[:100]}` may be a tool of the backend `{backend}`, which is down: {problem}"
                raise Refusal(Status.FAILED, reason)
        hint = hint or " Choose one from the list of tools."
        raise Refusal(Status.INVALID, f"There is no tool `{name[:100]}`.{hint}")

    def tool(self, tool_id: str) -> Tool:
        """What a policy reaches by `backend.tool`. Raises a refusal that says why there is nothing."""
        catalog, backend = self.catalog, backend_of(tool_id)
        if tool := catalog.tools.get(tool_id):
            return tool
        if handle := self.handles.get(backend):
            if handle.backend.problem:
                raise Refusal(Status.FAILED, f"The backend `{backend}` is down: {handle.backend.problem}")
            if withheld := catalog.withheld.get(tool_id) or handle.backend.withheld.get(tool_id.partition(".")[2]):
                raise Refusal(Status.FAILED, f"`{tool_id}` is withheld. {withheld}")
        raise Refusal(Status.FAILED, f"There is no tool `{tool_id}`.{did_you_mean(tool_id, catalog.tools)}")

    def result_schema(self, route: Route) -> Json:
        if not isinstance(route, ToolRoute) or (tool := route.tool).spec.returns:
            return {}
        return tool.definition.get("outputSchema") or self.handles[tool.backend].backend.result_schema(tool.name)

    def check_open(self) -> None:
        """Raises unless a run may start."""
        self.check_current()
        if self.closing.is_set():
            raise Refusal(Status.FAILED, "The proxy is shutting down. Nothing was written; repeat the call shortly.")

    def check_current(self) -> None:
        """A call that has yet to write must not go on under a policy that has been replaced."""
        if self.superseded.is_set():
            raise Superseded
