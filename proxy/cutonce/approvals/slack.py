"""`approvals.slack`: one message for each plan, with buttons. Clicks come by Socket Mode, which needs no open port."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any

import aiohttp
from slack_sdk.errors import SlackApiError, SlackClientError
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.web.async_client import AsyncWebClient

from cutonce.approvals import actions, approvers, display
from cutonce.approvals.notice import SENTENCES, Notice, sentence
from cutonce.approvals.plan_text import describe
from cutonce.engine.runtime import Runtime
from cutonce.errors import NotPossible
from cutonce.ledger.records import OPEN, LedgerError, PlanRecord, State
from cutonce.policy.settings import Slack
from cutonce.values.text import visible
from cutonce_adapters.base import Failure, Json
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)

LONGEST = 2900
"""Characters of a plan that a message shows. Slack's limit for the text of a block is 3,000."""
_RECONNECT = 30.0
_FAILURES = (SlackClientError, aiohttp.ClientError, TimeoutError)
_PASSING = ("ratelimited", "internal_error", "fatal_error", "service_unavailable", "request_timeout")
_AS_TEXT: Json = {"parse": "none", "link_names": False}


async def tell(settings: Slack, notice: Notice, receipt: Json | None) -> Json | None:
    """Returns where a plan's message is, so that its later events change that message. None if nothing was sent."""
    client = _client(settings)
    new: Json = {"channel": settings.channel, "text": notice.markup, "unfurl_links": False, "unfurl_media": False}
    try:
        if notice.kind in ("tripwire", "needs_attention"):
            await client.chat_postMessage(**new, **_AS_TEXT, blocks=[_verbatim(_headline(notice)), *_buttons(notice)])
            return {}
        if notice.kind == "pending" and not notice.is_moot:
            posted = await client.chat_postMessage(**new, **_AS_TEXT, blocks=_blocks(notice))
            return {"channel": posted["channel"], "ts": posted["ts"]}
        if receipt and notice.kind in SENTENCES:
            await client.chat_update(**receipt, **_AS_TEXT, text=notice.markup, blocks=_blocks(notice))
            return receipt
    except _FAILURES as error:
        raise _undelivered(error) from None
    return None


async def listen(settings: Slack, current: Callable[[], Runtime], decided: Callable[[], None]) -> None:
    """Takes clicks until it is cancelled. Once connected, the SDK connects again by itself."""
    web = _client(settings)

    async def receive(socket: AsyncBaseSocketModeClient, request: SocketModeRequest) -> None:
        await socket.send_socket_mode_response({"envelope_id": request.envelope_id})
        if request.type != "interactive" or request.payload.get("type") != "block_actions":
            return
        user = str(member(request.payload, "user").get("id"))
        for action in request.payload.get("actions", ()):
            if reply := await _click(current(), user, action):
                await _whisper(web, str(member(request.payload, "channel").get("id")), user, reply)
            decided()

    socket = SocketModeClient(settings.app_token, web_client=web)
    socket.socket_mode_request_listeners.append(receive)
    try:
        while socket.wss_uri is None:
            try:
                socket.wss_uri = await socket.issue_new_wss_url()
            except _FAILURES as error:
                log.error("cannot take clicks from Slack, as %s. Check approvals.slack.appToken.", _undelivered(error))
                await asyncio.sleep(_RECONNECT)
        await socket.connect()  # type: ignore[no-untyped-call]
        await asyncio.Future()
    finally:
        await socket.close()  # type: ignore[no-untyped-call]


async def _click(runtime: Runtime, user: str, action: Json) -> str | None:
    """Returns what to tell the person, unless the message is about to show it."""
    policy, ledger, verb = runtime.catalog.policy, runtime.ledger, action.get("action_id")
    if verb not in ("approve", "reject"):
        return None
    if (name := policy.approvals.slack.users.get(user) if policy.approvals.slack else None) is None:
        runtime.metrics.failed_sign_ins.labels("slack").inc()
        return f"You cannot decide, as your Slack id {user} is not under `approvals.slack.users` in the policy."
    via = actions.Via("slack", policy.auth.approvers[name].roles if name in policy.auth.approvers else [])
    plan_id, _, seen = str(action.get("value")).partition(" ")
    try:
        plan = await ledger.plans.get(plan_id)
        if plan is None or not _is_ours(runtime, plan):
            return "This click reached a proxy that does not serve the plan. Each policy needs a Slack app of its own."
        if verb == "reject":
            await actions.reject(ledger, plan, name, None, via, seen=seen if seen == State.APPROVED else State.PENDING)
        elif len(_text(plan)) > LONGEST:
            return _too_long(plan)
        elif not await actions.approve(ledger, plan, name, via):
            return f"Your approval is recorded. The plan needs {approvers.needed(plan)}."
    except LedgerError as error:
        log.error("a click in Slack could not be recorded: %s", error)
        return "The ledger does not answer. Try again shortly."
    except NotPossible as error:
        return str(error)
    return None


def _is_ours(runtime: Runtime, plan: PlanRecord) -> bool:
    """A policy's approvers decide for its backends, and for the hooks that it guards in another process."""
    return runtime.holds(plan.backend_ids) or plan.policy == str(runtime.file.path)


async def _whisper(web: AsyncWebClient, channel: str, user: str, text: str) -> None:
    try:
        await web.chat_postEphemeral(channel=channel, user=user, text="Cutonce", blocks=[_verbatim(visible(text))])
    except _FAILURES as error:
        log.error("a reply did not reach Slack: %s", _undelivered(error))


def _blocks(notice: Notice) -> list[Json]:
    assert notice.plan
    text = _text(notice.plan)
    cut = [_verbatim(_too_long(notice.plan))] if len(text) > LONGEST else []
    shown = _verbatim(text[:LONGEST], "rich_text_preformatted")
    return [_verbatim(_headline(notice)), shown, *cut, *_buttons(notice, whole=not cut)]


def _headline(notice: Notice) -> str:
    if notice.kind == "approved" and notice.plan and notice.plan.state is State.PENDING:
        return visible(f"`{notice.details['by']}` approved. The plan needs {approvers.needed(notice.plan)}.")
    return sentence(notice.kind, notice.details)[:LONGEST]


def _text(plan: PlanRecord) -> str:
    needs = [f"Needs {needed}"] if (needed := approvers.needed(plan)) else []
    return "\n".join([*map(visible, [f"Backends: {display.where(plan)}", *needs]), "", describe(plan)])


def _too_long(plan: PlanRecord) -> str:
    return f"This plan is too long to show whole, so it cannot be approved here. Run `cutonce approve {plan.id}`."


def _buttons(notice: Notice, *, whole: bool = False) -> list[Json]:
    plan, buttons = notice.plan, []
    if plan and plan.state is State.PENDING and whole:
        buttons.append(_button("Approve", value=plan.id, style="primary"))
    if plan and plan.state in OPEN:
        buttons.append(_button("Reject", value=f"{plan.id} {plan.state}", style="danger"))
    if notice.url:
        buttons.append(_button("Open", url=notice.url))
    return [{"type": "actions", "elements": buttons}] if buttons else []


def _button(label: str, **fields: str) -> Json:
    return {"type": "button", "action_id": label.lower(), "text": {"type": "plain_text", "text": label}, **fields}


def _verbatim(text: str, kind: str = "rich_text_section") -> Json:
    """In rich text a link or a mention is an element of its own, so nothing in this text can become one."""
    return {"type": "rich_text", "elements": [{"type": kind, "elements": [{"type": "text", "text": text}]}]}


def _client(settings: Slack) -> AsyncWebClient:
    return AsyncWebClient(settings.bot_token, base_url=settings.url, timeout=10, retry_handlers=[])


def _undelivered(error: Exception) -> Failure:
    if not isinstance(error, SlackApiError):
        return Failure(f"the connection failed ({type(error).__name__})")
    reply: Any = error.response
    status, data = getattr(reply, "status_code", 502), getattr(reply, "data", None)
    code = data.get("error") if isinstance(data, dict) else None
    said, asked = visible(str(code or f"HTTP {status}")), getattr(reply, "headers", {}).get("Retry-After")
    return Failure(f"it answered {said}", status=503 if code in _PASSING else status, retry_after=asked)
