"""Tells people what needs them, in the log and by webhook. No call ever waits for that."""

import asyncio
import hashlib
import hmac
import html
import logging
import secrets
import time

from cutonce.engine.offers import console_link
from cutonce.policy.model import Policy
from cutonce.policy.settings import Webhook
from cutonce.text import visible
from cutonce_adapters.base import Json, NotSent, Unanswered
from cutonce_adapters.tasks import Tasks
from cutonce_adapters.wire import encode

log = logging.getLogger(__name__)

DELAYS = (1.0, 5.0, 25.0, 120.0)
"""Seconds to wait before each retry."""
_MAX_WAITING = 1000
_EVENTS = {
    "pending": (
        logging.INFO,
        "`{caller}` asks to run `{tool}`. To see the plan and decide: `cutonce approve {planId}`",
    ),
    "tripwire": (logging.WARNING, "`{caller}` called the tripwire `{tool}`."),
    "needs_attention": (logging.ERROR, "A run of `{tool}` by `{caller}` needs attention: `cutonce show {planId}`"),
}


class Notifier:
    def __init__(self) -> None:
        self._deliveries = Tasks()
        self._waiting: set[str] = set()

    def notify(self, policy: Policy, event: str, details: Json) -> None:
        level, sentence = _EVENTS[event]
        text = sentence.format_map({key: visible(str(value)).replace("`", "'") for key, value in details.items()})
        log.log(level, "%s", text)
        # An agent that calls a tripwire in a loop causes only one message to be in flight at a time.
        if (webhook := policy.approvals.webhook) is None or text in self._waiting:
            return
        if len(self._waiting) >= _MAX_WAITING:
            log.error("a notification was dropped, as %d are still waiting for the webhook", _MAX_WAITING)
            return
        body = {"id": secrets.token_hex(16), "event": event, **details}
        if "planId" in details and (link := console_link(policy, details["planId"])):
            body["url"] = link
        # Slack reads `<` and `&` as markup, by which a name could mention a channel or pose as a link.
        body["text"] = html.escape(f"{text} {body.get('url', '')}".strip(), quote=False)
        self._waiting.add(text)
        self._deliveries.spawn(_deliver(webhook, encode(body))).add_done_callback(lambda _: self._waiting.discard(text))

    async def close(self) -> None:
        await self._deliveries.drain(2)
        await self._deliveries.cancel()


async def _deliver(webhook: Webhook, body: bytes) -> None:
    from cutonce_adapters import http

    async with http.client({"Content-Type": "application/json"}) as client:
        for delay in (0, *DELAYS):
            await asyncio.sleep(delay)
            try:
                async with asyncio.timeout(10):
                    reply = await http.send(client, "POST", webhook.url, data=body, headers=_signed(webhook, body))
            except (NotSent, Unanswered, TimeoutError) as error:
                problem = str(error) or "it did not answer"
                continue
            reply.release()
            if reply.status < 300:
                return
            problem = f"it answered HTTP {reply.status}"
            if reply.status < 500 and reply.status not in (408, 429):
                break
    log.error("a notification did not reach the webhook: %s", problem)


def _signed(webhook: Webhook, body: bytes) -> dict[str, str]:
    if not webhook.secret:
        return {}
    now = int(time.time())
    signature = hmac.new(webhook.secret.encode(), b"%d.%b" % (now, body), hashlib.sha256).hexdigest()
    return {"Cutonce-Signature": f"t={now},v1={signature}"}
