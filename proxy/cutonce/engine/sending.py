"""A call's only way to a backend."""

import asyncio
import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, NamedTuple

from cutonce.calls.answers import Refusal, Result, Status
from cutonce.calls.caller import Caller
from cutonce.catalog.tools import Tool
from cutonce.engine.reporting.notes import Notes, Sent
from cutonce.engine.runtime import Runtime
from cutonce.policy.expressions import ExpressionError
from cutonce.values.masking import Mask, redacted_result
from cutonce.values.offload import offload
from cutonce_adapters.base import BUSY, Backend, Failure, Json, NotSent, Peer, Relay, RpcError, TokenRenewed, Unanswered
from cutonce_adapters.mcp.protocol import PROGRESS

_PROGRESS_EVERY = 1.0
_RETRY_PAUSES = (0.1, 0.4, 1.6)
"""Before each further try of a read, where the backend does not say how long to wait."""


class BackendCall(NamedTuple):
    """A tool with its arguments as they are sent. Only a `CallContext` makes one."""

    tool: Tool
    args: Json


class Sender:
    """Sends as one caller, keeps their client informed while it waits, and notes all that it sends."""

    def __init__(self, runtime: Runtime, caller: Caller, peer: Peer | None, mask: Mask, notes: Notes) -> None:
        self.caller = caller
        self.peer = peer
        self.check_stop: Callable[[], Awaitable[None]] | None = None
        """Raises if a poll must stop. It is set while the call holds locks."""
        self.result_mask = Mask(frozenset())
        """Knows only what `redactResult` names."""
        self._runtime, self._policy, self._mask, self._notes = runtime, runtime.catalog.policy, mask, notes
        self._began = time.monotonic()
        self._progress = 0, self._began
        """How many reports have been sent, and when the last was."""

    async def recall_session(self, *, afresh: bool = False) -> None:
        """Reads what `called()` needs, if the policy uses it."""
        if self._policy.asks_called and (afresh or self.caller.called is None):
            self.caller = replace(self.caller, called=await self._runtime.ledger.answered.tools(self.caller))

    async def send(
        self, call: BackendCall, relay: Relay = Relay.META, *, reads: bool = False, instead: Json | None = None
    ) -> Result:
        """Calls a backend. Raises `NotSent` or `Unanswered`. The arguments in `instead` are sent, and not logged."""
        if call.tool.send_instead:
            return await call.tool.send_instead(relay)
        (tool, args), call = call, call._replace(args=call.args | instead) if instead else call
        metrics, outcome, started = self._runtime.metrics, "unknown", time.perf_counter()
        backend = self._runtime.handles[tool.backend].backend
        try:
            with self._runtime.traces.span("backend", tool.id, backend) as span:
                span["error"] = "no_answer"
                try:
                    if backend.signer:
                        sending = self._send_signed(backend, call, relay, reads)
                    else:
                        sending = (backend.read if reads else backend.call)(tool.name, call.args, self.peer, relay)
                    result = Result(await sending)
                except RpcError as error:
                    result = Result(error)
                span["error"] = result.rpc_error or not result.ok
            if result.ok and (error_when := self._policy.backends[tool.backend].error_when):
                try:
                    scope = {"result": result, "args": args, "vars": tool.vars}
                    if await offload(scope, error_when.holds, scope):
                        result.raw, result.ok = {**result.raw, "isError": True}, False
                except ExpressionError as error:
                    raise Unanswered(f"`errorWhen` could not tell whether it worked: {error}") from None
            outcome = "ok" if result.ok else "error"
            if paths := tool.spec.redact_result:
                result.redacted, secrets = await offload(result.raw, redacted_result, result.raw, paths)
                self.learn_from_result(secrets)
            if result.extra and result.extra["status"] == HTTPStatus.UNAUTHORIZED:
                metrics.unauthorized.labels(tool.backend).inc()
            if (called := self.caller.called) is not None and tool.id not in called:
                await self._runtime.ledger.answered.add(self.caller, tool.id)
                called.append(tool.id)
            return result
        except NotSent as error:
            outcome = "not_sent"
            metrics.unauthorized.labels(tool.backend).inc(error.status == HTTPStatus.UNAUTHORIZED)
            raise
        finally:
            metrics.backend_calls(tool.backend, outcome).inc()
            metrics.backend_seconds(tool.backend).observe(seconds := time.perf_counter() - started)
            now, notes = self._runtime.ledger.clock(), self._notes
            notes.sent.add(Sent(tool, args, self._mask, self.caller, notes.via, outcome, now, seconds))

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
            self._mask.learn({"": credentials.secrets}, [""])

    async def check_can_act(self, backends: Iterable[str]) -> None:
        """Raises unless there are credentials for each, so that a plan is not used up for want of one."""
        for name in backends:
            try:
                signer = self._runtime.handles[name].backend.signer
                if signer and (bearer := signer.of(self.caller, self._began).bearer):
                    await bearer.token()
            except NotSent as error:
                reason = f"Nothing was written. The backend `{name}` cannot be called: {error}"
                raise Refusal(Status.FAILED, reason) from None

    async def read(self, call: BackendCall, relay: Relay = Relay.META, *, instead: Json | None = None) -> Result:
        """Sends a call that changes nothing, so one with no answer has simply failed, and can be tried again."""
        tool, started = call.tool, time.monotonic()
        for usual in (*_RETRY_PAUSES, math.inf):
            outcome: Result | Failure
            try:
                outcome = await self.send(call, relay, reads=True, instead=instead)
                status, asked = outcome.extra.get("status"), (outcome.headers or {}).get("retry-after")
            except Failure as error:
                outcome, status, asked = error, error.status, error.retry_after
            if status not in BUSY:
                break
            pause = max(usual, retry_seconds(asked, self._runtime.ledger.clock()))
            too_late = time.monotonic() - started + pause > self._policy.backends[tool.backend].timeout
            if too_late or not await self.pause(pause, "The backend is busy"):
                break
        if isinstance(outcome, Failure):
            raise Refusal(Status.FAILED, f"`{tool.id}` failed in the backend `{tool.backend}`: {outcome}")
        return outcome

    async def pause(self, seconds: float, why: str, check_stop: Callable[[], Awaitable[None]] | None = None) -> bool:
        """Returns False at once if the proxy closes. `check_stop` is called meanwhile, and may raise."""
        end = time.monotonic() + (0 if self._runtime.mocked else seconds)
        while (left := end - time.monotonic()) > 0 and not self._runtime.closing.is_set():
            await asyncio.sleep(min(left, 0.5))
            self.report_progress(why)
            if check_stop:
                await check_stop()
        return left <= 0

    def report_progress(self, message: str) -> None:
        """A client that hears nothing may give up, and tell its model that the call failed."""
        count, at = self._progress
        if self.peer and time.monotonic() > at + _PROGRESS_EVERY:
            self._progress = count + 1, time.monotonic()
            # Progress must rise, and a backend's own may follow.
            self.peer.notify(PROGRESS, {"progress": (count + 1) / 1e6, "message": message})

    def learn_from_result(self, secrets: list[Any] | None) -> None:
        if secrets:
            for mask in (self._mask, self.result_mask):
                mask.learn({"": secrets}, [""])


def retry_seconds(retry_after: str | None, now: float) -> float:
    """The header gives seconds or a date."""
    with contextlib.suppress(ValueError, OverflowError):
        if retry_after:
            return int(retry_after) if retry_after.isdecimal() else parsedate_to_datetime(retry_after).timestamp() - now
    return 0
