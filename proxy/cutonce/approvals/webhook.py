"""`approvals.webhook`: posts a notice as signed JSON."""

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
    headers, now = {"Content-Type": "application/json"}, int(time.time())
    if webhook.secret:
        signature = hmac.digest(webhook.secret.encode(), b"%d.%b" % (now, body), "sha256").hex()
        headers["Cutonce-Signature"] = f"t={now},v1={signature}"
    async with http.client(headers) as client:
        reply = await http.send(client, "POST", webhook.url, data=body)
        reply.release()
    if (status := reply.status) >= 300:
        raise Failure(f"it answered HTTP {status}", status=status, retry_after=reply.headers.get("Retry-After"))
