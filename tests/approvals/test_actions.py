"""Who may approve, how many must, and what an approval brings about."""

import asyncio
import json
import subprocess

import aiohttp
import pytest
from mcp import Client

from tests.support.harness import STORE
from tests.support.processes import CUTONCE, cutonce, eventually

KEYS = {name: name * 16 for name in ("bot", "other", "ann", "bob", "cat", "own")}
AUTH = "auth: " + json.dumps(
    {
        "agents": {"bot": {"key": KEYS["bot"], "owner": "own"}, "other": {"key": KEYS["other"]}},
        "approvers": {
            name: {"key": KEYS[name], "roles": [] if name == "cat" else ["dba"]}
            for name in ("ann", "bob", "cat", "own")
        },
    }
)
NOW = "approvals: {wait: 0}"
APPLY = "approvals: {wait: 0, apply: true}"


def needing(terms):
    return STORE.replace("risk: destructive", f"risk: destructive, {terms}")


async def send(proxy, who, path, body=None):
    headers = {"Authorization": f"Bearer {KEYS[who]}"}
    async with aiohttp.request(
        "GET" if body is None else "POST", proxy.url + path, json=body, headers=headers
    ) as reply:
        return reply.status, await reply.json()


async def delete(proxy, key="a", **consent):
    return json.loads((await send(proxy, "bot", "/v1/tools/delete", {"key": key, **consent}))[1]["content"][0]["text"])


async def decide(proxy, who, token, verb="approve"):
    return (await send(proxy, who, f"/console/api/plans/{token}/{verb}", {}))[0]


async def test_two_different_people_with_the_role_and_not_the_owner(store, guard, either_ledger):
    proxy = await guard(needing("approvers: {role: dba, count: 2}, ttl: 24h"), AUTH, NOW, http=True)
    token = (await delete(proxy))["confirmToken"]
    proxy.clock.ahead = 7200
    assert "signed-in" in (await cutonce("approve", token, "--yes")).stderr
    assert [await decide(proxy, who, token) for who in ("cat", "own", "ann", "ann")] == [403, 403, 200, 409]
    assert ((await delete(proxy, confirmToken=token))["status"], "a" in store.data) == ("needs_approval", True)
    await decide(proxy, "bob", token)
    assert await delete(proxy, confirmToken=token) == {"deleted": "a"}
    decisions = json.loads((await cutonce("show", token, "--json")).stdout)["decisions"]
    assert [(each["decision"], each["by"], each["route"]) for each in decisions] == [
        ("approved", "ann", "api"),
        ("approved", "bob", "api"),
    ]


async def test_racing_approvers_are_both_counted(store, guard, either_ledger):
    proxy = await guard(needing("approvers: {count: 2}"), AUTH, NOW, http=True)
    token = (await delete(proxy))["confirmToken"]
    await asyncio.gather(decide(proxy, "ann", token), decide(proxy, "cat", token))
    assert await delete(proxy, confirmToken=token) == {"deleted": "a"}


async def test_a_command_has_every_role_and_a_rejection_erases_no_approval(store, guard):
    proxy = await guard(needing("approvers: {role: dba}"), AUTH, NOW, http=True)
    token = (await delete(proxy))["confirmToken"]
    assert ((await cutonce("approve", token, "--yes")).returncode, await decide(proxy, "cat", token, "reject")) == (
        0,
        200,
    )
    assert [each.kind for each in await proxy.ledger.events.decisions(token)] == ["approved", "rejected"]
    assert "by `cat`" in (await cutonce("approve", token, "--yes")).stderr


async def test_an_approval_does_not_outlive_a_policy_that_asks_for_more(store, guard):
    proxy = await guard(STORE)
    await proxy.approve(token := (await proxy.call("delete", key="a"))["confirmToken"])
    stricter = await guard(needing("approvers: {count: 2}"))
    assert ((await stricter.call("delete", key="a", confirmToken=token))["status"], "a" in store.data) == (
        "stale",
        True,
    )


async def test_the_last_approval_runs_the_plan_once_and_its_caller_can_look_it_up(store, guard, either_ledger):
    proxy, _ = await guard(STORE, AUTH, APPLY, http=True), await guard(STORE, AUTH, APPLY)
    token = (await delete(proxy))["confirmToken"]
    assert await send(proxy, "bot", f"/v1/plans/{token}") == (
        200,
        {"id": token, "state": "pending", "plan": [{"tool": "s.delete", "args": {"key": "a"}}]},
    )
    assert (await send(proxy, "other", f"/v1/plans/{token}"))[0] == 404
    await decide(proxy, "ann", token)

    async def answer():
        return (await send(proxy, "bot", f"/v1/plans/{token}"))[1].get("answer")

    assert json.loads((await eventually(answer))["content"][0]["text"]) == {"deleted": "a"}
    assert (await delete(proxy, confirmToken=token), store.called("delete")) == ({"deleted": "a"}, [{"key": "a"}])


async def test_it_is_not_applied_for_a_withdrawn_key(store, guard, caplog):
    proxy = await guard(STORE, AUTH, APPLY, http=True)
    token = (await delete(proxy))["confirmToken"]
    await proxy.proxy.adopt((await guard(STORE, AUTH.replace(KEYS["bot"], "new" * 16), APPLY)).proxy.file)
    await proxy.approve(token)
    await eventually(lambda: caplog.text.count("key was withdrawn") == 2)
    assert store.calls == []


async def test_a_waiting_call_hears_progress(store, guard):
    proxy, heard = await guard(STORE, http=True), []
    token = (await proxy.call("delete", key="a"))["confirmToken"]

    async def on_progress(progress, total, message):
        heard.append(message)
        await proxy.approve(token)

    async with Client(f"{proxy.url}/mcp") as client:
        await client.call_tool("delete", {"key": "a", "confirmToken": token}, progress_callback=on_progress)
    assert (heard[0], "a" in store.data) == ("Waiting for a person to approve", False)


async def test_approve_with_no_id_goes_through_what_waits(store, guard):
    proxy = await guard(STORE)
    tokens = [(await proxy.call("delete", key=key))["confirmToken"] for key in "abc"]
    assert (await cutonce("approve", stdin="y\nn\nNot b.\ns\n")).returncode == 0
    plans = [await proxy.ledger.plans.get(token) for token in tokens]
    assert [(plan.state, plan.reason) for plan in plans] == [
        ("approved", None),
        ("rejected", "Not b."),
        ("pending", None),
    ]


@pytest.mark.parametrize("flags", [["--json"], []])
async def test_pending_can_follow_what_comes(store, guard, flags):
    proxy = await guard(STORE)
    watcher = await asyncio.create_subprocess_exec(CUTONCE, "pending", "--watch", *flags, stdout=subprocess.PIPE)
    try:
        for key in "ab":
            token = (await proxy.call("delete", key=key))["confirmToken"]
            while token not in (line := (await watcher.stdout.readline()).decode()):
                assert line.startswith("ID"), line
    finally:
        watcher.terminate()
        await watcher.wait()
