"""`approvals.webhook` and `approvals.desktop`, and how events reach a channel."""

import asyncio
import hashlib
import hmac
import json
import os
import re
import sys

import pytest
from aiohttp import web

from cutonce.approvals import actions, notifier
from cutonce.backends.launcher import Launcher
from cutonce.calls.caller import LOCAL, Caller
from cutonce.ledger import tables
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.proxy import Proxy
from cutonce.server.app import hosting
from tests.support.harness import STORE, Clock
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
        self.headers = {}

    @property
    def messages(self):
        return [json.loads(body) for body, _ in self.received]

    async def handle(self, request):
        self.received.append((await request.read(), request.headers))
        await self.answering.wait()
        return web.Response(status=self.statuses.pop(0) if self.statuses else 200, headers=self.headers)


@pytest.fixture
async def hook(stack, monkeypatch):
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/secret-path", receiver.handle)
    monkeypatch.setenv("HOOK", await stack.enter_async_context(hosting(app, "127.0.0.1:0")) + "/secret-path")
    monkeypatch.setattr(notifier, "DELAYS", (0.01, 0.01))
    monkeypatch.setattr(notifier, "POLL", 0.02)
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


EVERYTHING = """
approvals: {webhook: {url: "${HOOK}", events: [pending, approved, rejected, expired, finished]}}
"""


async def backlog(ledger):
    return await ledger.database.rows(tables.deliveries.select())


async def until_delivered(ledger):
    async with asyncio.timeout(30):
        while await backlog(ledger):
            await asyncio.sleep(0.02)


async def test_replicas_tell_each_plans_story_once_and_in_order(either_ledger, hook, store, guard):
    hook.statuses = [503]
    one, other = await guard(STORE, EVERYTHING), await guard(STORE, EVERYTHING)
    applied, rejected, lapsed = [(await one.call("delete", key=key))["confirmToken"] for key in "abc"]
    await other.approve(applied)
    await other.call("delete", key="a", confirmToken=applied)
    await other.reject(rejected)
    await one.apply("put", key="z", value=1)
    await eventually(lambda: len(hook.received) >= 7)
    one.clock.ahead = other.clock.ahead = 901
    await until_delivered(one.ledger)

    refused, *messages = hook.messages
    told = {
        plan: [each["event"] for each in messages if each["planId"] == plan] for plan in (applied, rejected, lapsed)
    }
    assert [*told.values()] == [["pending", "approved", "finished"], ["pending", "rejected"], ["pending", "expired"]]
    assert (len(messages), len({each["id"] for each in messages}), refused in messages) == (7, 7, True)
    by_event = {each["event"]: each for each in messages}
    assert (by_event["approved"]["by"], by_event["finished"]["state"]) == ("approver", "applied")


@pytest.mark.parametrize(("asked", "wait"), [("30", 30), ("9" * 400, 3600)], ids=["seconds", "absurd"])
async def test_a_retry_waits_as_long_as_the_receiver_asks(hook, store, guard, asked, wait):
    hook.statuses, hook.headers = [429], {"Retry-After": asked}
    proxy = await guard(STORE, HOOKED)
    await proxy.call("delete", key="a")
    await eventually(lambda: hook.received)
    await asyncio.sleep(0.2)
    assert len(hook.received) == 1
    proxy.clock.ahead = wait
    await eventually(lambda: len(hook.received) == 2)


async def test_events_wait_for_a_proxy_of_their_own_backends(hook, store, ads, guard, write_policy, monkeypatch):
    monkeypatch.setattr(notifier, "DELAYS", (100,))
    hook.statuses = [503]
    async with Ledger(os.environ["CUTONCE_LEDGER"], Clock()) as ledger:
        async with Proxy(load(write_policy(STORE, EVERYTHING)), ledger, Launcher()) as proxy:
            plan_id = (await proxy.call("delete", {"key": "a"}, LOCAL)).plan_id
        await actions.reject(ledger, await ledger.plans.find(plan_id), "dana", None)

    stranger = await guard('{version: 1, backends: {s: {url: "${ADS_URL}"}}, approvals: {webhook: "${HOOK}/other"}}')
    stranger.clock.ahead = 101
    await asyncio.sleep(0.1)
    successor = await guard(STORE, EVERYTHING)
    successor.clock.ahead = 101
    await until_delivered(successor.ledger)
    assert [each["event"] for each in hook.messages] == ["pending", "pending", "rejected"]
    assert hook.messages[0] == hook.messages[1]


async def test_with_no_channel_nothing_is_left_for_a_later_one(hook, store, guard):
    silent = await guard(STORE, "tripwires: {wipe: {message: No.}}")
    await silent.call("wipe")
    store.fail("delete", "drop")
    assert (await silent.apply("delete", key="a"))["status"] == "needs_attention"
    assert await backlog(silent.ledger) == []


@pytest.mark.skipif(sys.platform == "darwin", reason="It stands in for `notify-send`.")
async def test_the_desktop_is_given_a_name_as_text(store, guard, tmp_path, monkeypatch):
    program, shown = tmp_path / "notify-send", tmp_path / "shown"
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {shown}.part && mv {shown}.part {shown}\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    proxy = await guard(STORE, "approvals: {desktop: true}")
    token = (await proxy.call("delete", Caller(r"<b>$(id)\074"), key="a"))["confirmToken"]
    await eventually(shown.exists)
    text = rf"`&lt;b&gt;$(id)\\074` asks to run `delete`. To see the plan and decide: `cutonce approve {token}`"
    assert shown.read_text().splitlines() == ["--app-name=Cutonce", "--", "Cutonce", text]
