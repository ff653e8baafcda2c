"""What all work on one agent's call shares, and its only way to a backend."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from cutonce.answers import Refusal, Result, Status
from cutonce.backends import identity
from cutonce.backends.launcher import BackendHandle
from cutonce.caller import Caller
from cutonce.catalog import opa
from cutonce.catalog.catalog import Catalog
from cutonce.catalog.rules import Decision, undecidable
from cutonce.catalog.tools import Tool
from cutonce.errors import did_you_mean
from cutonce.ledger.ledger import Ledger
from cutonce.ledger.records import LedgerError
from cutonce.masking import Mask
from cutonce.metrics import Metrics
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.policy.model import backend_of
from cutonce_adapters.base import Json, NotSent, Peer, Relay, RpcError, Unanswered
from cutonce_adapters.tasks import Tasks

if TYPE_CHECKING:
    from cutonce_adapters.opa import OpaRule

log = logging.getLogger(__name__)


def ledger_failure(error: LedgerError) -> str:
    """Logs the error, and returns what an agent is told. It is not told where the ledger is."""
    log.error("%s", error)
    return "The ledger failed; the proxy's log has the cause."


class Superseded(Exception):
    """The policy was reloaded before this call wrote anything, so it starts over under the new one."""


@dataclass(frozen=True)
class Runtime:
    """One policy with its catalog and backends. A call keeps the runtime that it began in."""

    catalog: Catalog
    handles: Mapping[str, BackendHandle]
    credentials: frozenset[str]
    ledger: Ledger
    metrics: Metrics
    runs: Tasks
    """Applies under way, which outlive their callers."""
    closing: asyncio.Event
    """Set once no more applies may start."""
    notify: Callable[[str, Json], None]
    """Takes an event that people should hear of."""
    opa: "OpaRule | None" = None
    superseded: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once a reload has replaced the policy."""

    def holds(self, scope: Mapping[str, str]) -> bool:
        """Whether a plan was made for the backends of this runtime."""
        own = {name: self.handles[name].identity for name in scope if name in self.handles}
        return identity.digests(own) == identity.digests(scope)


class CallContext:
    __slots__ = (
        "backend_calls",
        "caller",
        "gate",
        "mask",
        "peer",
        "policy",
        "risk",
        "runtime",
        "target",
        "via",
    )

    def __init__(self, runtime: Runtime, caller: Caller, peer: Peer | None = None) -> None:
        self.runtime = runtime
        self.policy = runtime.catalog.policy
        self.caller = caller
        self.peer = peer
        self.mask = Mask(runtime.credentials)
        self.via: str | None = None
        """The intent, merge or builtin that backend calls come through."""
        self.target: str | None = None
        self.risk: Risk | None = None
        self.gate: Gate | None = None
        self.backend_calls = 0

    def tool(self, tool_id: str) -> Tool:
        catalog, backend = self.runtime.catalog, backend_of(tool_id)
        if tool := catalog.tools.get(tool_id):
            return tool
        if handle := self.runtime.handles.get(backend):
            if handle.backend.problem:
                raise Refusal(Status.FAILED, f"The backend `{backend}` is down: {handle.backend.problem}")
            if withheld := catalog.withheld.get(tool_id) or handle.backend.withheld.get(tool_id.partition(".")[2]):
                raise Refusal(Status.FAILED, f"`{tool_id}` is withheld. {withheld}")
        raise Refusal(Status.FAILED, f"There is no tool `{tool_id}`.{did_you_mean(tool_id, catalog.tools)}")

    async def decide(self, tool: Tool, args: Json) -> Decision:
        """Returns the decision on a backend call, unless that is to deny it."""
        return await self.confirm(tool, args, tool.rulebook.decide(tool.scope(args, self.caller)))

    async def confirm(self, tool: Tool, args: Json, decision: Decision) -> Decision:
        """Takes the policy's own decision, and returns it as OPA leaves it, unless either denies."""
        self.enforce(decision, tool.id)
        if tool.unfixed:
            problem = f"`fixed` sets `{tool.unfixed[0]}`, which is not an argument of `{tool.id}`."
            self.enforce(undecidable(problem, ("tools", tool.id, "fixed")), tool.id)
        if self.runtime.opa and self.policy.opa:
            from cutonce_adapters.opa import OpaError

            question = opa.question(tool.id, args, self.caller, decision, self.via)
            try:
                decision = opa.weigh(decision, await self.runtime.opa.evaluate(question), self.policy.opa.gates)
            except OpaError as error:
                self.runtime.metrics.opa_errors.inc()
                decision = undecidable(f"OPA was asked, and {error}.", opa.SOURCE)
            self.enforce(decision, tool.id)
        return decision

    def enforce(self, decision: Decision | None, subject: str) -> None:
        if decision and decision.gate is Gate.DENY:
            self.risk, self.gate = decision.risk, decision.gate
            raise Refusal(Status.DENIED, decision.reason or f"The policy denies calls to `{subject}`.")

    def turn_to_write(self, tool: Tool) -> contextlib.AbstractAsyncContextManager[Any]:
        if self.policy.backends[tool.backend].parallel_writes:
            return contextlib.nullcontext()
        return self.runtime.handles[tool.backend].write_lock

    async def send(self, tool: Tool, args: Json, relay: Relay = Relay.META) -> Result:
        """Calls a backend. Raises `NotSent` or `Unanswered`."""
        metrics, outcome, started = self.runtime.metrics, "unknown", time.perf_counter()
        self.backend_calls += 1
        try:
            try:
                result = Result(
                    await self.runtime.handles[tool.backend].backend.call(tool.name, args, self.peer, relay)
                )
            except RpcError as error:
                result = Result(error)
            if result.ok and (error_when := self.policy.backends[tool.backend].error_when):
                try:
                    if error_when.holds({"result": result, "args": args, "vars": tool.vars}):
                        result = Result({**result.raw, "isError": True})
                except ExpressionError as error:
                    raise Unanswered(f"`errorWhen` could not tell whether it worked: {error}") from None
            outcome = "ok" if result.ok else "error"
            return result
        except NotSent:
            outcome = "not_sent"
            raise
        finally:
            metrics.backend_calls(tool.backend, outcome).inc()
            metrics.backend_seconds(tool.backend).observe(time.perf_counter() - started)

    async def read(self, tool: Tool, args: Json, relay: Relay = Relay.META) -> Result:
        """Sends a call that changes nothing, so one with no answer has simply failed."""
        try:
            return await self.send(tool, args, relay)
        except (NotSent, Unanswered) as error:
            raise Refusal(Status.FAILED, f"`{tool.id}` failed in the backend `{tool.backend}`: {error}") from None
