"""`approvals.slack`, through Slack's own SDK, against a mock of its Web API and of Socket Mode."""

import asyncio
import json
from types import SimpleNamespace

import pytest
from aiohttp import web
from slack_sdk.models.blocks import Block

from cutonce.approvals import notifier
from cutonce.calls.caller import Caller
from cutonce.policy.loading import load
from cutonce.policy.source import PolicyError
from cutonce.server.app import hosting
from tests.support.harness import STORE
from tests.support.processes import eventually

SLACK = """
approvals:
  slack:
    url: ${SLACK_URL}
    botToken: xoxb-made-up
    appToken: xapp-made-up
    channel: C1
    users: {UDANA: dana, UELI: eli, UFAY: fay}
auth:
  approvers:
    dana: {key: dana-0123456789abcdef, roles: [dba]}
    eli: {key: eli-0123456789abcdef, roles: [dba]}
    fay: {key: fay-0123456789abcdef}
"""


class MockSlack:
    def __init__(self):
        self.messages, self.whispers, self.errors = [], [], []
        self.socket, self.acknowledged = None, asyncio.Queue()

    async def api(self, request):
        method = request.match_info["method"]
        if method == "apps.connections.open":
            assert request.headers["Authorization"] == "Bearer xapp-made-up"
            return web.json_response({"ok": True, "url": f"ws://{request.host}/socket"})
        assert request.headers["Authorization"] == "Bearer xoxb-made-up"
        if self.errors:
            return self.errors.pop(0)
        body = await request.json()
        for block in body["blocks"]:
            Block.parse(block).validate_json()
        if method == "chat.update":
            self.messages[int(body["ts"])] = body
        else:
            {"chat.postMessage": self.messages, "chat.postEphemeral": self.whispers}[method].append(body)
        return web.json_response({"ok": True, "channel": "C1", "ts": str(len(self.messages) - 1)})

    async def connect(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        self.socket = socket
        async for message in socket:
            self.acknowledged.put_nowait(json.loads(message.data))
        return socket

    async def click(self, user, button):
        await eventually(lambda: self.socket is not None)
        payload = {"type": "block_actions", "user": {"id": user}, "channel": {"id": "C1"}, "actions": [button]}
        await self.socket.send_json({"type": "interactive", "envelope_id": "e1", "payload": payload})
        assert await self.acknowledged.get() == {"envelope_id": "e1"}

    async def reply_to(self, user, button):
        self.whispers.clear()
        await self.click(user, button)
        [reply] = await eventually(lambda: self.whispers)
        assert reply["user"] == user
        return shown(reply)


def buttons(message):
    return {
        each["action_id"]: each
        for block in message["blocks"]
        if block["type"] == "actions"
        for each in block["elements"]
    }


def shown(message):
    parts = [
        each for block in message["blocks"] if block["type"] != "actions" for each in block["elements"][0]["elements"]
    ]
    assert {each["type"] for each in parts} == {"text"}
    return "\n".join(each["text"] for each in parts)


@pytest.fixture
async def slack(stack, monkeypatch):
    mock, app = MockSlack(), web.Application()
    app.add_routes([web.post("/api/{method}", mock.api), web.get("/socket", mock.connect)])
    monkeypatch.setenv("SLACK_URL", await stack.enter_async_context(hosting(app, "127.0.0.1:0")) + "/api")
    for name in ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(notifier, "DELAYS", (0.01, 0.01))
    monkeypatch.setattr(notifier, "POLL", 0.02)
    monkeypatch.setattr(notifier, "SLACK_PAUSE", 0.01)
    return mock


async def test_a_click_counts_as_the_mapped_approver_with_their_roles(slack, store, guard):
    proxy = await guard(STORE.replace("destructive}", "destructive, approvers: {role: dba, count: 2}}"), SLACK)
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    [message] = await eventually(lambda: slack.messages)
    approve, reject = buttons(message).values()

    assert "You cannot decide" in await slack.reply_to("USTRANGER", approve)
    assert "You cannot decide" in await slack.reply_to("USTRANGER", reject)
    assert "with the role `dba`. Ask one of them." in await slack.reply_to("UFAY", approve)
    assert "Your approval is recorded" in await slack.reply_to("UDANA", approve)
    assert "has already approved" in await slack.reply_to("UDANA", approve)
    await slack.click("UELI", approve)
    await eventually(lambda: list(buttons(slack.messages[0])) == ["reject"])
    assert "`eli` has just approved" in await slack.reply_to("UFAY", reject)

    await proxy.call("delete", key="a", confirmToken=token)
    await eventually(lambda: "ended as `applied`" in shown(slack.messages[0]))
    assert ("a" in store.data, len(slack.messages), buttons(slack.messages[0])) == (False, 1, {})
    decisions = await proxy.ledger.events.decisions(token)
    assert [(each.who, each.route) for each in decisions] == [("dana", "slack"), ("eli", "slack")]


async def test_text_stays_text_and_a_cut_plan_can_only_be_rejected(slack, store, guard):
    proxy, markup = await guard(STORE, SLACK), "<!channel> <https://a.example|b> ``` *c*"
    token = (await proxy.call("delete", Caller("<@UDANA>"), key=markup + "x" * 3000))["confirmToken"]
    [message] = await eventually(lambda: slack.messages)
    assert (markup in shown(message), "<" in message["text"], list(buttons(message))) == (True, False, ["reject"])

    assert "cannot be approved here" in await slack.reply_to("UDANA", {"action_id": "approve", "value": token})
    await slack.click("UDANA", buttons(message)["reject"])
    await eventually(lambda: "`dana` rejected" in shown(slack.messages[0]))
    assert (await proxy.ledger.plans.get(token)).state == "rejected"


async def test_a_busy_slack_is_retried_and_a_refusal_is_logged(slack, store, guard, caplog):
    slack.errors = [
        web.json_response({"ok": False, "error": "ratelimited"}, status=429),
        web.Response(status=502, text="<html>"),
        web.json_response({"ok": False, "error": "not_in_channel"}),
    ]
    proxy = await guard(STORE, SLACK)
    await proxy.call("delete", key="a")
    await eventually(lambda: "did not reach Slack: it answered not_in_channel" in caplog.text)
    assert (proxy.metric("cutonce_events_lost_total", channel="slack"), "xoxb" in caplog.text) == (1, False)


async def test_messages_go_one_at_a_time_and_all_wait_as_long_as_slack_asks(slack, store, guard, monkeypatch):
    pauses, over = [], asyncio.Semaphore(0)

    async def sleep(seconds):
        pauses.append(seconds)
        await over.acquire()

    monkeypatch.setattr(notifier, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    slack.errors = [web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers={"retry-after": "30"})]
    proxy = await guard(STORE, SLACK)
    for key in "abc":
        await proxy.call("delete", key=key)
    await eventually(lambda: pauses)
    await asyncio.sleep(0.1)
    assert (pauses, slack.messages) == ([30], [])

    proxy.clock.ahead = 30
    for count in (1, 2, 3):
        over.release()
        await eventually(lambda count=count: len(pauses) > count)
        assert (len(slack.messages), pauses[count:]) == (count, [notifier.SLACK_PAUSE])
    over.release()


async def test_being_told_to_wait_costs_no_try_until_the_event_is_a_day_old(slack, store, guard, monkeypatch, caplog):
    monkeypatch.setattr(notifier, "retry_seconds", lambda header, now: int(header) / 1000)
    busy = {"data": {"ok": False, "error": "ratelimited"}, "status": 429, "headers": {"Retry-After": "30"}}
    slack.errors = [web.json_response(**busy) for _ in range(6)]
    proxy = await guard(STORE, SLACK)
    await proxy.call("delete", key="a")
    await eventually(lambda: slack.messages)
    assert "did not reach" not in caplog.text

    slack.errors = [web.json_response(**busy) for _ in range(500)]
    await proxy.call("delete", key="b")
    await eventually(lambda: len(slack.errors) < 500)
    monkeypatch.setattr(notifier, "_PATIENCE", 0)  # In a real day, the plan would expire first.
    await eventually(lambda: "did not reach Slack: it answered ratelimited" in caplog.text)


def test_a_user_must_map_to_one_of_the_approvers(write_policy):
    with pytest.raises(PolicyError, match="has no `danna`"):
        load(
            write_policy(STORE, SLACK.replace("UDANA: dana", "UDANA: danna")),
            {"S_URL": "http://s.invalid", "SLACK_URL": "http://s.invalid"},
        )
