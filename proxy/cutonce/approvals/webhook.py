"""`approvals.webhook`: posts a notice as signed JSON."""

import hashlib
import hmac
import time

from cutonce.approvals.notice import Notice
from cutonce.policy.settings import Webhook
from cutonce_adapters import http
from cutonce_adapters.base import Failure
from cutonce_adapters.wire import encode


async def post(webhook: Webhook, notice: Notice) -> None:
    link = {"url": notice.url} if notice.url else {}
    body = encode({"id": notice.id, "event": notice.kind, **notice.details, **link, "text": notice.markup})
    async with http.client({"Content-Type": "application/json"}) as client:
        reply = await http.send(client, "POST", webhook.url, data=body, headers=_signed(webhook, body))
        reply.release()
    if (status := reply.status) >= 300:
        raise Failure(f"it answered HTTP {status}", status=status, retry_after=reply.headers.get("Retry-After"))


def _signed(webhook: Webhook, body: bytes) -> dict[str, str]:
    if not webhook.secret:
        return {}
    now = int(time.time())
    signature = hmac.new(webhook.secret.encode(), b"%d.%b" % (now, body), hashlib.sha256).hexdigest()
    return {"Cutonce-Signature": f"t={now},v1={signature}"}
