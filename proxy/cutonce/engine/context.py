"""What all work on one agent's call shares, and its only way to a backend.

Arguments enter a call in three ways: from the agent (`resolve`), the policy (`bind`) or the journal (`recall`). Each
teaches the mask their secrets. Only the first two make something that can be sent, so no path can skip masking.
"""

import asyncio
import contextlib
import logging
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from cutonce.backends.rating import Rating
from cutonce.backends.signer import values_to_keep
from cutonce.calls.answers import Answer, Refusal, Result, Status
from cutonce.calls.caller import NOW, Caller
from cutonce.catalog import opa
from cutonce.catalog.routes import DeclaredRoute, Route
from cutonce.catalog.rules import Decision, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine.planning.protected import ProtectedFiles, hooks_files
from cutonce.engine.reporting.sent import Sent, SentLog
from cutonce.engine.resolving.resolve import Resolution, ResolvedCall, in_call, resolve
from cutonce.engine.runtime import Runtime
from cutonce.ledger.records import LedgerError, StepRecord
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.values.masking import Mask, literals_named, redacted_result
from cutonce.values.offload import offload
from cutonce_adapters.base import BUSY, Backend, Failure, Json, NotSent, Peer, Relay, RpcError, Unanswered
from cutonce_adapters.credentials import TokenRenewed
from cutonce_adapters.mcp.protocol import PROGRESS

log = logging.getLogger(__name__)

T = TypeVar("T")

_NO_SECRETS = Mask(frozenset())
_PROGRESS_EVERY = 1.0
_RETRY_PAUSES = (0.1, 0.4, 1.6)
"""Before each further try of a read, where the backend does not say how long to wait."""


def ledger_failure(error: LedgerError) -> str:
    """Logs the error, and returns what an agent is told. It is not told where the ledger is."""
    log.error("%s", error)
    return "The ledger failed; the proxy's log has the cause."


class BackendCall(NamedTuple):
    """A tool with its arguments as they are sent. Only a `CallContext` makes one."""

    tool: Tool
    args: Json


class CallContext:
    __slots__ = (
        "_began",
        "_progress",
        "_protected",
        "_rated",
        "_results",
        "arrived",
        "backend_calls",
        "caller",
        "gate",
        "heed",
        "mask",
        "may_have_run",
        "now",
        "peer",
        "policy",
        "risk",
        "runtime",
        "sent",
        "standing",
        "target",
        "via",
    )

    def __init__(self, runtime: Runtime, caller: Caller, peer: Peer | None = None, arrived: float = 0) -> None:
        self.runtime = runtime
        self.policy = runtime.catalog.policy
        self.caller = caller
        self.peer = peer
        self._began = time.monotonic()
        self.arrived = arrived or self._began
        self.mask = Mask(runtime.file.credentials)
        self.via: str | None = None
        """The intent, merge or builtin that backend calls come through."""
        self.target: str | None = None
        self.risk: Risk | None = None
        self.gate: Gate | None = None
        self.standing: Json | None = None
        """For a replay: the gate that the `rules` gave, the `budgets` that raised it, and the `approvers` asked for."""
        self.now = caller.at or runtime.ledger.clock()
        """When the call's plan was first made, so that making it again gives the same plan."""
        self._protected: ProtectedFiles | None = None
        self._progress = 0, self._began
        """How many reports have been sent, and when the last was."""
        self.heed: Callable[[], Awaitable[None]] | None = None
        """Raises if a poll must stop. It is set while the call holds locks."""
        self.backend_calls = 0
        self.may_have_run = False
        """The call names a plan that is not known to be unused."""
        self.sent = SentLog(runtime)
        self._results = _NO_SECRETS
        """Knows only what `redactResult` names."""
        self._rated: tuple[BackendCall, Rating] | None = None

    @property
    def protected(self) -> ProtectedFiles:
        """Looked up once for a call, however many writes it has."""
        if self._protected is None:
            self._protected = ProtectedFiles(
                [*self.runtime.file.files, *self.runtime.ledger.database.files, *hooks_files()]
            )
        return self._protected

    def resolve(self, route: Route, args: Json, *, nested: bool = False) -> ResolvedCall:
        """`nested` is for a call within another, such as a batch."""
        found = resolve(self.runtime, route, args, self.caller, nested=nested)
        for hop in found.hops:
            self.mask.learn(hop.args, hop.route.redact)
        if not nested:
            self.via, self.target = found.via, found.target
        if found.call:
            self.mask.learn(found.call.args, found.call.redact)
            if found.call.builtin == "script":
                # Also those in a branch that the script never takes.
                self.mask.learn({"": literals_named(self.policy.redacted_names, found.call.args["code"])}, [""])
        return self.accept(found)

    def accept(self, found: Resolution) -> ResolvedCall:
        """Returns the resolved call, or raises what stopped it."""
        if found.call:
            return found.call
        assert found.error
        self.enforce(found.denial, str(found.target))
        if isinstance(found.error, Refusal) and found.error.status is Status.DENIED:
            self.gate = Gate.DENY
        raise found.error

    def backend_call(self, call: ResolvedCall) -> BackendCall:
        """For a call that has been resolved to a backend's tool."""
        assert call.tool
        return BackendCall(call.tool, call.args)

    async def bind(self, tool_id: str, args: Json, *, partial: bool = False) -> BackendCall:
        """A call that the policy makes. `partial` says that some arguments are not known yet."""
        return await offload(args, self._bind, self.runtime.tool(tool_id), args, partial)

    def _bind(self, tool: Tool, args: Json, partial: bool) -> BackendCall:
        self.mask.learn(args, tool.spec.redact)
        try:
            args = tool.complete(args, self.caller, partial=partial)
        except Refusal as refusal:
            raise in_call(tool, refusal) from None
        self.mask.learn(args, tool.spec.redact)
        return BackendCall(tool, args)

    async def recall(self, plan_id: str) -> list[StepRecord]:
        """The journal of a run."""
        steps = await self.runtime.ledger.steps(plan_id)
        for step in steps:
            self.remember(step)
        return steps

    def remember(self, step: StepRecord) -> None:
        self.mask.learn(step.args, self.redacted(step.tool))
        self._learn_from_result((step.undo or {}).get("secrets"))

    def hide(self, value: T) -> T:
        """What a call concludes, without the values that `redactResult` names."""
        if not self._results:
            return value
        if isinstance(value, Answer):
            return replace(value, result=self._results(value.result))
        return self._results(value)  # type: ignore[no-any-return]

    def with_secrets(self, undo: Json | None) -> Json | None:
        """Notes in a frozen undo which of its values came from such a result, for whoever shows it later."""
        secrets = self._results.found_in(undo) if undo and self._results else None
        return {**undo, "secrets": secrets} if undo and secrets else undo

    def _learn_from_result(self, secrets: list[Any] | None) -> None:
        if secrets:
            self._results = self._results or Mask(frozenset())
            for mask in (self.mask, self._results):
                mask.learn({"": secrets}, [""])

    async def decide(self, call: BackendCall, undoing: Gate | None = None) -> Decision:
        """Returns the decision on a backend call, unless that is to deny it.

        `undoing` is the gate that a run passed, which its undo passes in place of its calls' own.
        """
        scope = call.tool.scope(call.args, self.caller)
        rating = await self.rate(call) if call.tool.rater else None
        decision = await offload(call.args, call.tool.rulebook.decide, scope, rating)
        if undoing and decision.least is not Gate.DENY:
            decision = replace(decision, gate=undoing, undoable=None)
        return await self.apply_opa(call, decision)

    async def rate(self, call: BackendCall) -> Rating | None:
        """A call is decided several times on its way, and rated once."""
        if call.tool.rater is None:
            return None
        if self._rated is None or self._rated[0] != call:
            self._rated = call, await asyncio.to_thread(call.tool.rater, call.args)
        return self._rated[1]

    async def apply_opa(self, call: BackendCall, decision: Decision) -> Decision:
        """Takes the policy's own decision, and returns it as OPA leaves it. Raises if either denies."""
        tool = call.tool
        self.enforce(decision, tool.id)
        if tool.unfixed:
            problem = f"`fixed` sets `{tool.unfixed[0]}`, which is not an argument of `{tool.id}`."
            self.enforce(undecidable(problem, ("tools", tool.id, "fixed")), tool.id)
        if self.runtime.opa and self.policy.opa:
            from cutonce_adapters.opa import OpaError

            question = opa.question(tool.id, call.args, self.caller, decision, self.via)
            try:
                decision = opa.weigh(decision, await self.runtime.opa.evaluate(question), self.policy.opa.gates)
            except OpaError as error:
                self.runtime.metrics.opa_errors.inc()
                decision = undecidable(f"OPA was asked, and {error}.", opa.SOURCE)
            self.enforce(decision, tool.id)
        # A hook can only let a call pass or refuse it. Nobody would see a preview.
        if tool.is_clients and decision.gate < Gate.APPROVE:
            return replace(decision, gate=Gate.ALLOW, undoable=None)
        return decision

    def enforce_named(self, call: ResolvedCall, risk: Risk) -> None:
        """Asks the `deny` entries that name an intent or a merge again, now that its risk is known."""
        if isinstance(route := call.route, DeclaredRoute) and route.denials.ask_risk:
            args = route.parameters.normalise(route.applying(call.request or {}))
            self.enforce(route.denials.check(route.scope(args, self.caller) | {"tool": route.name}, risk), route.name)

    async def recall_session(self) -> None:
        """Reads what `called()` needs, if the policy uses it."""
        if self.policy.asks_called and self.caller.called is None:
            self.caller = replace(self.caller, called=await self.runtime.ledger.answered.tools(self.caller))

    def at_plan_time(self, scope: Json) -> Json:
        """Sets `now` to when the plan was first made. Until then it is the time of the decision."""
        scope[NOW] = self.now
        return scope

    def report_progress(self, message: str) -> None:
        """A client that hears nothing may give up, and tell its model that the call failed."""
        count, at = self._progress
        if self.peer and time.monotonic() > at + _PROGRESS_EVERY:
            self._progress = count + 1, time.monotonic()
            # Progress must rise, and a backend's own may follow.
            self.peer.notify(PROGRESS, {"progress": (count + 1) / 1e6, "message": message})

    def enforce(self, decision: Decision | None, subject: str) -> None:
        if decision and decision.least is Gate.DENY:
            self.risk, self.gate = decision.risk, decision.gate
            raise Refusal(Status.DENIED, decision.reason or f"The policy denies calls to `{subject}`.")

    async def send(self, call: BackendCall, relay: Relay = Relay.META, *, reads: bool = False) -> Result:
        """Calls a backend. Raises `NotSent` or `Unanswered`."""
        tool, args = call
        metrics, outcome, started = self.runtime.metrics, "unknown", time.perf_counter()
        backend = self.runtime.handles[tool.backend].backend
        self.backend_calls += 1
        try:
            try:
                with self.runtime.traces.span("backend", tool.id) as span:
                    span["error"] = True
                    if backend.signer:
                        sending = self._send_signed(backend, call, relay, reads)
                    else:
                        sending = (backend.read if reads else backend.call)(tool.name, args, self.peer, relay)
                    result = Result(await sending)
                    span["error"] = not result.ok
            except RpcError as error:
                result = Result(error)
            if result.ok and (error_when := self.policy.backends[tool.backend].error_when):
                try:
                    scope = {"result": result, "args": args, "vars": tool.vars}
                    if await offload(scope, error_when.holds, scope):
                        result.raw, result.ok = {**result.raw, "isError": True}, False
                except ExpressionError as error:
                    raise Unanswered(f"`errorWhen` could not tell whether it worked: {error}") from None
            outcome = "ok" if result.ok else "error"
            if paths := tool.spec.redact_result:
                result.redacted, secrets = await offload(result.raw, redacted_result, result.raw, paths)
                self._learn_from_result(secrets)
            if result.extra and result.extra["status"] == HTTPStatus.UNAUTHORIZED:
                metrics.unauthorized.labels(tool.backend).inc()
            if (called := self.caller.called) is not None and tool.id not in called:
                await self.runtime.ledger.answered.add(self.caller, tool.id)
                called.append(tool.id)
            return result
        except NotSent as error:
            outcome = "not_sent"
            metrics.unauthorized.labels(tool.backend).inc(error.status == HTTPStatus.UNAUTHORIZED)
            raise
        finally:
            metrics.backend_calls(tool.backend, outcome).inc()
            metrics.backend_seconds(tool.backend).observe(seconds := time.perf_counter() - started)
            self.sent.add(
                Sent(tool, args, self.mask, self.caller, self.via, outcome, self.runtime.ledger.clock(), seconds)
            )

    async def _send_signed(self, backend: Backend, call: BackendCall, relay: Relay, repeatable: bool) -> Json:
        assert backend.signer
        credentials = backend.signer.of(self.caller, self._began)
        try:
            return await backend.call_as(credentials, call.tool.name, call.args, self.peer, relay)
        except TokenRenewed:
            if not repeatable:
                raise
            return await self._send_signed(backend, call, relay, False)
        finally:
            self.mask.learn({"": credentials.secrets}, [""])

    async def check_can_act(self, backends: Iterable[str]) -> None:
        """Raises unless there are credentials for each, so that a plan is not used up for want of one."""
        for name in backends:
            try:
                signer = self.runtime.handles[name].backend.signer
                if signer and (bearer := signer.of(self.caller, self._began).bearer):
                    await bearer.token()
            except NotSent as error:
                reason = f"Nothing was written. The backend `{name}` cannot be called: {error}"
                raise Refusal(Status.FAILED, reason) from None

    def kept_for(self, backends: Iterable[str], caller: Caller | None = None) -> Json | None:
        """What a plan keeps of its caller's JWT, to act as them on these backends later."""
        caller, specs = caller or self.caller, self.policy.backends
        if not caller.had_jwt:
            return None
        personal = [name for name in backends if name in specs and specs[name].is_personal]
        return {name: values_to_keep(name, specs[name], caller) for name in personal} or None

    async def read(self, call: BackendCall, relay: Relay = Relay.META) -> Result:
        """Sends a call that changes nothing, so one with no answer has simply failed, and can be tried again."""
        tool, started = call.tool, time.monotonic()
        for usual in (*_RETRY_PAUSES, math.inf):
            outcome: Result | Failure
            try:
                outcome = await self.send(call, relay, reads=True)
                status, asked = outcome.extra.get("status"), (outcome.headers or {}).get("retry-after")
            except Failure as error:
                outcome, status, asked = error, error.status, error.retry_after
            if status not in BUSY:
                break
            pause = max(usual, _seconds(asked, self.runtime.ledger.clock()))
            too_late = time.monotonic() - started + pause > self.policy.backends[tool.backend].timeout
            if too_late or not await self.pause(pause, "The backend is busy"):
                break
        if isinstance(outcome, Failure):
            raise Refusal(Status.FAILED, f"`{tool.id}` failed in the backend `{tool.backend}`: {outcome}")
        return outcome

    async def pause(self, seconds: float, why: str, heed: Callable[[], Awaitable[None]] | None = None) -> bool:
        """Returns False at once if the proxy closes. `heed` is called meanwhile, and may raise."""
        end = time.monotonic() + (0 if self.runtime.mocked else seconds)
        while (left := end - time.monotonic()) > 0 and not self.runtime.closing.is_set():
            await asyncio.sleep(min(left, 0.5))
            self.report_progress(why)
            if heed:
                await heed()
        return left <= 0

    def redacted(self, tool_id: str) -> Iterable[str]:
        """The tool's `redact`. It comes from the policy, as the tool's backend may be down."""
        return self.policy.tools[tool_id].redact if tool_id in self.policy.tools else ()


def _seconds(retry_after: str | None, now: float) -> float:
    """The header gives seconds or a date."""
    with contextlib.suppress(ValueError, OverflowError):
        if retry_after:
            return int(retry_after) if retry_after.isdecimal() else parsedate_to_datetime(retry_after).timestamp() - now
    return 0
