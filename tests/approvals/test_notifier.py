"""`approvals.webhook`."""

import asyncio
import hashlib
import hmac
import json
import re

import pytest
from aiohttp import web

from cutonce.approvals import notifier
from cutonce.caller import Caller
from cutonce.server.app import hosting
from tests.support.harness import STORE
from tests.support.processes import eventually

HOOKED = """
approvals: {webhook: {url: "${HOOK}", secret: signing-secret}}
server: {url: "https://cutonce.example"}
tripwires: {wipe: {message: Not enabled.}}
"""


class Receiver:
    def __init__(self):
        self.statuses, self.received, self.answering = [], [], asyncio.Event()
        self.answering.set()

    @property
    def messages(self):
        return [json.loads(body) for body, _ in self.received]

    async def handle(self, request):
        self.received.append((await request.read(), request.headers))
        await self.answering.wait()
        return web.Response(status=self.statuses.pop(0) if self.statuses else 200)


@pytest.fixture
async def hook(stack, monkeypatch):
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/secret-path", receiver.handle)
    monkeypatch.setenv("HOOK", await stack.enter_async_context(hosting(app, "127.0.0.1:0")) + "/secret-path")
    monkeypatch.setattr(notifier, "DELAYS", (0.01, 0.01))
    return receiver


async def test_each_event_is_sent_once_and_signed(hook, store, guard):
    proxy = await guard(STORE, HOOKED)
    await proxy.call("put", key="a", value=1)
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    await proxy.call("wipe")
    store.fail("delete", "drop")
    await proxy.apply("delete", key="a")
    await eventually(lambda: len(hook.received) >= 3)

    pending, tripwire, attention = sorted(hook.messages, key=lambda each: "ptn".index(each["event"][0]))
    assert (pending["planId"], pending["url"]) == (token, f"https://cutonce.example/console/plans/{token}")
    assert (tripwire["text"], attention["planId"]) == ("`local` called the tripwire `wipe`.", token)
    assert attention.keys() == pending.keys() == {"id", "event", "planId", "tool", "caller", "url", "text"}
    for body, headers in hook.received:
        moment, signature = re.fullmatch(r"t=(\d+),v1=(\w+)", headers["Cutonce-Signature"]).groups()
        assert signature == hmac.new(b"signing-secret", f"{moment}.".encode() + body, hashlib.sha256).hexdigest()


async def test_a_callers_name_is_not_markup(hook, store, guard):
    await (await guard(STORE, HOOKED)).call("wipe", Caller("`<!channel>\n&"))
    assert (await eventually(lambda: hook.messages))[0]["text"].startswith("`'&lt;!channel&gt;\\n&amp;` called")


@pytest.mark.parametrize(("statuses", "attempts"), [([500, 429, 503], 3), ([404], 1)])
async def test_a_failure_that_may_pass_is_retried_and_then_logged(hook, store, guard, caplog, statuses, attempts):
    hook.statuses = statuses
    await (await guard(STORE, 'approvals: {webhook: "${HOOK}"}')).call("delete", key="a")
    await eventually(lambda: "did not reach the webhook" in caplog.text)
    assert (hook.messages, "secret-path" in caplog.text) == ([hook.messages[0]] * attempts, False)


async def test_calls_neither_wait_for_the_webhook_nor_flood_it(hook, store, guard):
    hook.answering.clear()
    proxy = await guard(STORE, HOOKED)
    assert {(await proxy.call("wipe"))["status"] for _ in range(20)} == {"denied"}
    assert (await proxy.call("delete", key="a"))["status"] == "needs_approval"
    await eventually(lambda: len(hook.received) >= 2)
    assert sorted(each["event"] for each in hook.messages) == ["pending", "tripwire"]
    hook.answering.set()
