"""What all work on one agent's call shares.

Arguments enter a call in three ways: from the agent (`resolve`), the policy (`bind`) or the journal (`recall`). Each
teaches the mask their secrets. Only the first two make something that can be sent, so no path can skip masking.
"""

import asyncio
import logging
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from secrets import token_hex
from typing import Any, Final, TypeVar

from cutonce.backends.rating import Rating
from cutonce.backends.signer import values_to_keep
from cutonce.calls.answers import Answer, Refusal, Result, Status, cut, of_value
from cutonce.calls.caller import NOW, Caller
from cutonce.catalog import opa
from cutonce.catalog.routes import DeclaredRoute, Route
from cutonce.catalog.rules import Decision, undecidable
from cutonce.catalog.tools import Tool
from cutonce.engine.planning.protected import ProtectedFiles, hooks_files
from cutonce.engine.reporting.notes import Notes, SentLog
from cutonce.engine.resolving.resolve import Resolution, ResolvedCall, in_call, resolve
from cutonce.engine.runtime import Runtime
from cutonce.engine.sending import BackendCall, Sender
from cutonce.ledger.records import LedgerError, StepRecord
from cutonce.policy.expressions import ExpressionError
from cutonce.policy.fields import Gate, Risk
from cutonce.values.masking import Mask, literals_named
from cutonce.values.offload import offload
from cutonce_adapters.base import Json, Peer
from cutonce_adapters.wire import decode, encode, to_text

log = logging.getLogger(__name__)

T = TypeVar("T")


def ledger_failure(error: LedgerError) -> str:
    """Logs the error, and returns what an agent is told. It is not told where the ledger is."""
    log.error("%s", error)
    return "The ledger failed; the proxy's log has the cause."


class CallContext:
    """Decides on backend calls, which `sender` sends. What the record needs to know goes in `notes`."""

    def __init__(
        self, runtime: Runtime, caller: Caller, peer: Peer | None = None, arrived: float = 0, mask: Mask | None = None
    ) -> None:
        self.runtime: Final = runtime
        self.policy: Final = runtime.catalog.policy
        self.arrived: Final = arrived or time.monotonic()
        self.mask: Final = Mask(runtime.file.credentials) if mask is None else mask
        self.notes: Final = Notes(SentLog(runtime))
        self.sender = Sender(runtime, caller, peer, self.mask, self.notes)
        self.now = caller.at or runtime.ledger.clock()
        """When the call's plan was first made, so that making it again gives the same plan."""
        self._rated: tuple[BackendCall, Rating] | None = None

    @property
    def caller(self) -> Caller:
        return self.sender.caller

    @cached_property
    def protected(self) -> ProtectedFiles:
        return ProtectedFiles([*self.runtime.file.files, *self.runtime.ledger.database.files, *hooks_files()])

    def resolve(self, route: Route, args: Json, *, nested: bool = False, partial: bool = False) -> ResolvedCall:
        """`nested` is for a call within another, such as a batch. `partial` says that some arguments are unknown."""
        found = resolve(self.runtime, route, args, self.caller, nested=nested, partial=partial)
        for hop in found.hops:
            self.mask.learn(hop.args, hop.route.redact)
        self._learn_values(found.tool, found.call.args if found.call else found.hops[-1].args)
        if not nested:
            self.notes.via, self.notes.target = found.via, found.target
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
            self.notes.gate = Gate.DENY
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
        self._learn_values(tool, args)
        return BackendCall(tool, args)

    def _learn_values(self, tool: Tool | None, args: Json) -> None:
        """Where `redactValues` cannot be worked out, every argument counts as a secret."""
        if tool and tool.spec.redact_values:
            try:  # In a copy, a value that is known only after apply is plain text.
                secrets = tool.spec.redact_values.render(tool.scope(decode(encode(args)), self.caller))
            except ExpressionError:
                secrets = args
            self.mask.learn({"": secrets}, [""])

    async def recall(self, plan_id: str) -> list[StepRecord]:
        """The journal of a run."""
        steps = await self.runtime.ledger.steps(plan_id)
        for step in steps:
            self.remember(step)
        return steps

    def remember(self, step: StepRecord) -> None:
        self.mask.learn(step.args, self.redacted(step.tool))
        self._learn_values(self.runtime.catalog.tools.get(step.tool), step.args)
        self.sender.learn_from_result((step.undo or {}).get("secrets"))

    def hide(self, value: T) -> T:
        """What a call concludes, without the values that `redactResult` names."""
        if not self.sender.result_mask:
            return value
        if isinstance(value, Answer):
            return replace(value, result=self.sender.result_mask(value.result))
        return self.sender.result_mask(value)  # type: ignore[no-any-return]

    def cut(self, answer: Answer) -> Answer:
        """A tool's own answer, within `limits.resultBytes`. What the proxy says is never cut, as it must stay JSON."""
        limit = self.policy.limits.result_bytes
        return replace(answer, result=cut(answer.result, limit, self._keep)) if limit else answer

    def shortened(self, value: Any) -> Any:
        """An intent's or a script's result or, if that is over the same limit, the start of its text and a note."""
        if not (limit := self.policy.limits.result_bytes) or len(to_text(value).encode()) <= limit:
            return value
        return Result(cut(of_value(value), limit, self._keep)).text

    def _keep(self, result: Json) -> str:
        """Notes a result that is being cut, and says how to see the rest."""
        if not (script := self.runtime.catalog.listed_builtin("script")):
            return "Ask for a smaller part to see more."
        self.notes.cut[result_id := token_hex(6)] = Result(result).value
        return f'In `{script}`, result("{result_id}") gives all of it to pick from.'

    def with_secrets(self, undo: Json | None) -> Json | None:
        """Notes in a stored undo which of its values came from such a result, for whoever shows it later."""
        secrets = self.sender.result_mask.found_in(undo) if undo and self.sender.result_mask else None
        return {**undo, "secrets": secrets} if undo and secrets else undo

    async def decide(self, call: BackendCall, undoing: Gate | None = None, no_undo: str | None = None) -> Decision:
        """Returns the decision on a backend call, unless that is to deny it.

        `undoing` is the gate that a run passed, which its undo passes in place of its calls' own.
        `no_undo` is why a write to a resource has none, once its thing has been read.
        """
        scope = call.tool.scope(call.args, self.caller)
        rating = await self.rate(call) if call.tool.rater else None
        try:
            rating = write.rating(no_undo) if (write := call.tool.write_for(call.args)) else rating
        except ExpressionError as error:
            self.enforce(undecidable(error, ("resources",)), call.tool.id)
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

            question = opa.question(tool.id, call.args, self.caller, decision, self.notes.via)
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

    def at_plan_time(self, scope: Json) -> Json:
        """Sets `now` to when the plan was first made. Until then it is the time of the decision."""
        scope[NOW] = self.now
        return scope

    def enforce(self, decision: Decision | None, subject: str) -> None:
        if decision and decision.least is Gate.DENY:
            self.notes.risk, self.notes.gate = decision.risk, decision.gate
            raise Refusal(Status.DENIED, decision.reason or f"The policy denies calls to `{subject}`.")

    def kept_for(self, backends: Iterable[str], caller: Caller | None = None) -> Json | None:
        """What a plan keeps of its caller's JWT, to act as them on these backends later."""
        caller, specs = caller or self.caller, self.policy.backends
        if not caller.had_jwt:
            return None
        personal = [name for name in backends if name in specs and specs[name].is_personal]
        return {name: values_to_keep(name, specs[name], caller) for name in personal} or None

    def redacted(self, tool_id: str) -> Iterable[str]:
        """The tool's `redact`. It comes from the policy, as the tool's backend may be down."""
        return self.policy.tools[tool_id].redact if tool_id in self.policy.tools else ()
