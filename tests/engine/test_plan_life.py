"""A plan from its first showing to its end, and the arguments that move it along."""

import asyncio
import json

import pytest

from cutonce.calls.caller import Caller
from cutonce.errors import NotPossible
from tests.support.harness import STORE
from tests.support.processes import eventually

NO_WAIT = "approvals: {wait: 0s, ttl: 10m}"
WATCHED = """
tools:
  s.delete: &watched
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    impact: ${{ old.data }}
  s.put: *watched
"""


async def token_for(proxy, key="a"):
    return (await proxy.call("delete", key=key))["confirmToken"]


async def test_a_token_or_a_preview_expires_and_approving_restarts_the_clock(store, guard):
    proxy = await guard(STORE, NO_WAIT)
    lapsing, approved = await token_for(proxy, "a"), await token_for(proxy, "b")
    await proxy.call("put", key="c", value=9)
    proxy.clock.ahead = 400
    await proxy.approve(approved)
    assert store.calls == []

    proxy.clock.ahead = 800
    answer = await proxy.call("delete", key="a", confirmToken=lapsing)
    assert (answer["status"], "expired" in answer["reason"]) == ("invalid", True)
    with pytest.raises(NotPossible, match="expired"):
        await proxy.approve(lapsing)
    assert await token_for(proxy, "a") != lapsing
    assert (await proxy.call("put", key="c", value=9, dryRun=False))["status"] == "planned"
    await proxy.call("delete", key="b", confirmToken=approved)
    assert store.data == {"a": 1, "c": 3}


async def test_a_rejection_holds_for_one_ttl_with_or_without_the_token(store, guard):
    proxy = await guard(STORE, NO_WAIT)
    token = await token_for(proxy)
    await proxy.approve(token)
    proxy.clock.ahead = 400
    await proxy.reject(token, "Not today.")
    proxy.clock.ahead = 800
    for consent in ({}, {"confirmToken": token}, {"dryRun": True}):
        result = await proxy.result("delete", key="a", **consent)
        answer = json.loads(result["content"][0]["text"])
        assert (answer["status"], answer["reason"], answer["applied"]) == ("rejected", "Not today.", False)
        assert result["isError"] and "structuredContent" not in result

    proxy.clock.ahead = 1100
    assert (await proxy.call("delete", key="a", confirmToken=token))["status"] == "invalid"
    assert await token_for(proxy) != token
    assert store.calls == []


@pytest.mark.parametrize(
    ("event", "status"),
    [("approve", None), ("reject", "rejected"), ("expire", "invalid"), ("shut down", "needs_approval")],
)
async def test_a_call_with_a_pending_token_waits_for_what_comes(store, guard, event, status):
    proxy = await guard(STORE, "approvals: {wait: 10m}")
    token = await token_for(proxy)
    waiting = await proxy.waiting("delete", key="a", confirmToken=token)
    assert (waiting.done(), store.calls) == (False, [])
    if event == "expire":
        proxy.clock.ahead = 1000
    elif event == "shut down":
        proxy.proxy.closing.set()
    else:
        await getattr(proxy, event)(token)
    assert (await waiting).get("status") == status
    assert ("a" in store.data) == (event != "approve")
    assert proxy.metric("cutonce_approval_wait_seconds_count") == (event == "approve")


async def test_a_wait_that_runs_out_repeats_the_first_answer(store, guard):
    proxy = await guard(STORE, WATCHED, "approvals: {wait: 50ms}")
    first = await proxy.result("delete", key="a")
    assert json.loads(first["content"][0]["text"]) == first["structuredContent"]
    assert await proxy.result("delete", key="a", confirmToken=first["structuredContent"]["confirmToken"]) == first
    assert store.called("delete") == []


async def test_a_repeated_call_replaces_a_plan_that_has_gone_stale(store, guard):
    proxy = await guard(STORE, WATCHED, NO_WAIT)
    old = await token_for(proxy)
    await proxy.approve(old)
    store.data["a"] = 5
    new = await token_for(proxy)
    assert [plan.id for plan in await proxy.ledger.plans.waiting()] == [new]

    await proxy.approve(new)
    stale = await proxy.call("delete", key="a", confirmToken=old)
    assert (stale["status"], stale["confirmToken"], store.called("delete")) == ("stale", new, [])
    await proxy.call("delete", key="a", confirmToken=new)
    assert "a" not in store.data


async def test_racing_uses_of_a_stale_preview_cannot_apply_its_successor_unseen(store, guard):
    proxy = await guard(STORE.replace("timeout:", "parallelWrites: true, timeout:"), WATCHED)
    await proxy.call("put", key="a", value=9)
    store.data["a"] = 5
    store.fail("get", release := asyncio.Event())
    slow = asyncio.create_task(proxy.call("put", key="a", value=9, dryRun=False))
    await eventually(lambda: len(store.called("get")) == 2)
    fast = await proxy.call("put", key="a", value=9, dryRun=False)
    release.set()
    assert (fast["status"], (await slow)["status"], store.data["a"]) == ("stale", "stale", 5)


async def test_an_approval_does_not_outlive_a_new_deny_and_a_looser_gate_is_not_stale(store, guard):
    proxy = await guard(STORE)
    await proxy.approve(token := await token_for(proxy))
    denying = await guard(STORE, "deny: [{tools: s.delete}]")
    assert ((await denying.call("delete", key="a", confirmToken=token))["status"], store.calls) == ("denied", [])
    await (await guard(STORE, "gates: {destructive: confirm}")).call("delete", key="a", confirmToken=token)
    assert "a" not in store.data


async def test_each_caller_has_a_limit_of_plans_with_a_token(store, guard):
    proxy = await guard(STORE, "limits: {pendingPerCaller: 2}")
    token = await token_for(proxy)
    await proxy.call("delete", key="c")
    await proxy.call("put", key="a", value=9)
    refused = await proxy.call("delete", key="b")
    assert (refused["status"], "limits.pendingPerCaller" in refused["reason"]) == ("denied", True)
    assert await token_for(proxy) == token
    assert (await proxy.call("delete", Caller("other"), key="b"))["status"] == "needs_approval"
    await proxy.call("put", key="a", value=9, dryRun=False)
    await proxy.reject(token)
    assert (await proxy.call("delete", key="b"))["status"] == "needs_approval"
    assert store.calls == [("put", {"key": "a", "value": 9})]


async def test_confirm_applies_with_its_token_alone_and_a_failure_is_stored_too(store, guard):
    proxy = await guard(STORE, "gates: {destructive: confirm}")
    held = await proxy.call("delete", key="missing", dryRun=False)
    token = held["confirmToken"]
    assert (held["status"], len(token) >= 24, token.isalnum(), store.calls) == ("needs_confirmation", True, True, [])
    assert (await proxy.call("delete", key="missing", confirmToken=[token]))["status"] == "invalid"
    with pytest.raises(NotPossible, match="needs no approval"):
        await proxy.approve(token)
    for _ in range(2):
        assert await proxy.result("delete", key="missing", confirmToken=token) == {
            "content": [{"type": "text", "text": "'missing'"}],
            "isError": True,
            "_meta": {"cutonce/planId": token},
        }
    assert store.calls == [("delete", {"key": "missing"})]


class TestControls:
    POLICY = """
    version: 1
    backends: {s: {url: "${S_URL}"}}
    rules:
      - {tools: s.put, when: args.key == 'a', risk: destructive}
      - {tools: [s.put, s.sync], risk: reversible}
      - {tools: s.pay, risk: destructive}
      - {tools: [s.get, s.peek, s.keys, s.shaped], risk: read}
      - {tools: s.create, risk: reversible, gate: allow}
      - {tools: s.delete, gate: deny}
    tools: {s.shaped: {returns: 1}}
    """

    @pytest.fixture
    async def proxy(self, store, guard):
        def own(dryRun: bool = True, confirmToken: str = ""):
            return {}

        for name in ("sync", "pay", "peek", "shaped"):
            store.tool(own, name)
        for definition in store.tools.values():
            definition["outputSchema"] = {"type": "object"}
        return await guard(self.POLICY)

    async def test_a_tool_advertises_what_its_gates_need(self, proxy, store):
        arguments = {name: tool["inputSchema"]["properties"] for name, tool in proxy.tools.items()}
        assert list(arguments["put"]) == ["key", "value", "dryRun", "confirmToken"]
        assert ("default" in arguments["put"]["dryRun"], arguments["sync"]["dryRun"]["default"]) == (False, True)
        assert list(arguments["pay"]) == ["confirmToken", "cutonceToken"]
        assert proxy.tools["peek"] == store.tools["peek"]
        assert "delete" not in proxy.tools
        assert {name for name, tool in proxy.tools.items() if "outputSchema" in tool} == {
            "get",
            "keys",
            "peek",
        }

    async def test_a_tools_own_controls_are_taken_over_only_if_it_is_gated(self, proxy, store):
        await proxy.apply("sync")
        held = await proxy.call("pay", confirmToken="its own")
        assert "cutonceToken" in held["next"]
        await proxy.approve(held["confirmToken"])
        await proxy.call("pay", confirmToken="its own", cutonceToken=held["confirmToken"])
        await proxy.call("peek", dryRun=True, confirmToken="its own")
        assert store.calls == [
            ("sync", {"dryRun": False}),
            ("pay", {"confirmToken": "its own", "dryRun": False}),
            ("peek", {"dryRun": True, "confirmToken": "its own"}),
        ]

    async def test_a_read_that_may_be_gated_is_never_sent_the_opposite_dry_run(self, proxy, store, guard):
        proxy = await guard(
            self.POLICY.replace("rules:", "rules:\n      - {tools: s.peek, when: 'false', gate: confirm}")
        )
        assert ((await proxy.call("peek", dryRun=True))["status"], store.calls) == ("planned", [])
        await proxy.call("peek")
        assert store.calls == [("peek", {"dryRun": False})]

    async def test_controls_are_accepted_everywhere_and_reach_no_backend(self, proxy, store):
        await proxy.call("get", key="a", dryRun=True, confirmToken="x")
        await proxy.call("create", value=1, dryRun=False, confirmToken="x")
        await proxy.call("create", value=2, dryRun=None, confirmToken="")
        assert (await proxy.call("create", value=3, dryRun=True))["status"] == "planned"
        assert store.calls == [("get", {"key": "a"}), ("create", {"value": 1}), ("create", {"value": 2})]
