"""Counts a call and gives it its audit row."""

from cutonce.calls.answers import ERRORS, Answer, Status
from cutonce.catalog.routes import BuiltinRoute, Route, ToolRoute
from cutonce.catalog.snapshots import snapshot
from cutonce.engine.context import CallContext
from cutonce.ledger.audit import CANCELLED, MAX_ARGUMENT_BYTES, CallRecord
from cutonce.ledger.outlines import CALLED, outline
from cutonce.values.masking import Mask, redacted
from cutonce.values.offload import exceeds
from cutonce_adapters.base import Json
from cutonce_adapters.wire import encode


def record_call(
    context: CallContext,
    name: str,
    route: Route | None,
    args: Json | None,
    answer: Answer | None,
    seconds: float,
    *,
    by_person: bool = False,
) -> None:
    """`answer` is None for a call that ended without one, as when the client left."""
    runtime, notes, peer = context.runtime, context.notes, context.sender.peer
    risk = notes.risk or "unknown"
    if answer:
        runtime.metrics.calls(route.name if route else "unknown", risk, answer.status).inc()
        runtime.metrics.answers[answer.status].inc()
        runtime.metrics.call_seconds(risk).observe(seconds)
    now, audit = runtime.ledger.clock(), runtime.ledger.audit
    # With no route, nothing says which arguments are secret.
    kept = _arguments(context, route, args, answer) if route and args is not None else None
    record = CallRecord(
        at=now - seconds,
        caller=context.caller.id,
        tool=name[:200],
        target=notes.target,
        risk=notes.risk and notes.risk.value,
        gate=notes.gate and notes.gate.value,
        status=answer.status.value if answer else CANCELLED,
        error=bool(answer and answer.result.get("isError")),
        seconds=seconds,
        result_bytes=len(encode(answer.result)) if answer else 0,
        plan_id=answer.plan_id if answer else None,
        reason=answer.reason[:1000] if answer and answer.reason else None,
        args=kept,
        roles=encode(context.caller.roles).decode() if context.caller.roles else None,
        outline=_outline(context, route, answer) if kept and answer and context.policy.audit.outlines else None,
        catalog=catalog_id(context),
        session=context.caller.session or None,
        standing=encode(notes.standing).decode() if notes.standing else None,
    )
    notes.sent.release(notes.target, record.plan_id, with_arguments=kept is not None)
    audit.add(record, peer.client_name if peer else None, None if by_person else runtime.file.folder)


def catalog_id(context: CallContext) -> str:
    catalog, ledger, credentials = context.runtime.catalog, context.runtime.ledger, context.runtime.file.credentials
    return ledger.audit.catalog_id(catalog, ledger.clock(), lambda: snapshot(catalog, Mask(credentials)))


def _outline(context: CallContext, route: Route | None, answer: Answer) -> str | None:
    """Of a script's calls, or else only of a backend's own result, which is what an intent's steps would see."""
    hidden = context.mask, context.policy.redacted_names
    if called := {name: outline({"structuredContent": each}, *hidden) for name, each in context.notes.returned.items()}:
        return encode({CALLED: called}).decode()
    if not isinstance(route, ToolRoute) or route.tool.spec.returns or answer.result.get("isError"):
        return None
    if answer.status is not Status.PASSED and answer.status is not Status.APPLIED:
        return None
    return encode(outline(answer.result, *hidden)).decode()


def _arguments(context: CallContext, route: Route, args: Json, answer: Answer | None) -> str | None:
    # In arguments that no schema has accepted, a secret may be under any name.
    unchecked = route.definition is None or (answer is not None and answer.status is Status.INVALID)
    # In a script that stopped early, a secret may be in any of the lines that it did not come to.
    unchecked |= isinstance(route, BuiltinRoute) and route.kind == "script" and (not answer or answer.status in ERRORS)
    if not context.policy.audit.arguments or (route.redact and unchecked):
        return None
    masked = redacted(args, route.redact)
    if exceeds(masked, MAX_ARGUMENT_BYTES, MAX_ARGUMENT_BYTES):
        return None  # Known without searching and copying megabytes.
    data = encode(context.mask(masked))
    return data.decode() if len(data) <= MAX_ARGUMENT_BYTES else None
