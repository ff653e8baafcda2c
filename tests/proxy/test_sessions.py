"""Which session a call belongs to, on each front."""

import contextlib
import json
import os

import aiohttp
import pytest
from mcp import Client, StdioServerParameters
from mcp.types import Implementation

from cutonce.calls.caller import LOCAL, Caller
from cutonce.ledger.ledger import Ledger
from cutonce.proxy.sessions import hook_caller
from tests.support.harness import STORE
from tests.support.processes import CUTONCE, cutonce, run

PUT = {"key": "a", "value": 9}


async def sessions_of(proxy):
    return [row["session"] for row in await proxy.log()]


async def test_calls_with_no_session_form_one_for_each_caller_until_a_pause(either_ledger, store, guard):
    proxy, replica = await guard(STORE), await guard(STORE)
    await proxy.call("get", key="a")
    await proxy.call("get", Caller("other"), key="a")
    for _ in range(2):
        proxy.clock.ahead += 29 * 60
        await proxy.call("get", key="a")
    await proxy.log()
    replica.clock.ahead = proxy.clock.ahead
    await replica.call("get", key="a")
    await replica.log()
    proxy.clock.ahead += 31 * 60
    await proxy.call("get", key="a")
    first, other, *same, after_pause = await sessions_of(proxy)
    assert same == [first] * 3
    assert len({first, other, after_pause}) == 3


async def test_the_header_wins_over_the_mcp_session_on_every_route(store, guard):
    proxy = await guard(STORE, http=True)
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "get", "arguments": {"key": "a"}}}
    hello = call | {"method": "initialize", "params": {"protocolVersion": "2025-06-18", "clientInfo": {"name": "ide"}}}
    named = {"Cutonce-Session": "chat 7"}
    async with aiohttp.ClientSession(proxy.url) as http:
        one, two = [
            {"Mcp-Session-Id": (await http.post("/mcp", json=hello)).headers["Mcp-Session-Id"]} for _ in range(2)
        ]
        for headers in (one, two, one, one | named):
            await http.post("/mcp", json=call, headers=headers)
        await http.post("/v1/tools/get", json={"key": "a"}, headers=named)
        refused = await http.post("/v1/tools/get", json={"key": "a"}, headers={"Cutonce-Session": "x" * 201})
        assert (refused.status, "200 characters" in (await refused.json())["error"]) == (400, True)
    first, second, again, *by_header = await sessions_of(proxy)
    assert (first == again, first == second, by_header) == (True, False, ["chat 7"] * 2)
    assert first not in one["Mcp-Session-Id"]
    assert {each.client for each in await proxy.ledger.sessions.latest()} == {"ide"}
    logged = json.loads((await cutonce("log", "--json", "--session", "chat", "--since", "1h")).stdout)
    assert [row["session"] for row in logged] == ["chat 7"] * 2
    assert json.loads((await cutonce("log", "--json", "--since", "2999-01-01")).stdout) == []


async def test_expressions_see_it_unless_a_step_has_its_name(store, guard):
    proxy = await guard(
        STORE,
        """
        deny: [{tools: s.get, when: session == 'banned'}]
        intents:
          given: {description: d, returns: "${{ [session] }}"}
          shadowed: {description: d, plan: [{id: session, value: "${{ session + '!' }}"}], returns: "${{ [session] }}"}
        """,
    )
    assert (await proxy.call("get", LOCAL.in_session("banned"), key="a"))["status"] == "denied"
    assert [await proxy.call(name, LOCAL.in_session("s")) for name in ("given", "shadowed")] == [["s"], ["s!"]]


async def test_a_plan_belongs_to_the_session_that_runs_it(store, guard):
    proxy = await guard(STORE)
    await proxy.call("put", LOCAL.in_session("first"), **PUT)
    answer = await proxy.proxy.call("put", PUT | {"dryRun": False}, LOCAL.in_session("second"))
    assert (store.data["a"], (await proxy.ledger.plans.get(answer.plan_id)).session) == (9, "second")


@pytest.mark.parametrize("hook_first", [False, True])
async def test_all_that_serves_one_client_process_shares_a_session(store, write_policy, tmp_path, hook_first):
    serve = ["serve", "--stdio", "-c", str(write_policy(STORE))]
    # A shell that outlives its start stands between the client and the second proxy.
    commands = [(CUTONCE, serve), ("sh", ["-c", '"$@"; true', "sh", CUTONCE, *serve])]

    async def hook():
        with contextlib.closing(os.popen("echo $$; cat /dev/null; sleep 0.5")) as command:
            return (await hook_caller(ledger, "conversation", int(command.readline()), "claude", str(tmp_path))).session

    async def connect(stack, command, args):
        server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
        client = await stack.enter_async_context(Client(server, client_info=Implementation(name="ide", version="1")))
        await client.call_tool("get", {"key": "a"})

    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger:
        async with contextlib.AsyncExitStack() as stack:
            early = hook_first and await hook()
            for command in commands:
                await connect(stack, *command)
            shared = await hook()
        async with contextlib.AsyncExitStack() as stack:
            await connect(stack, *commands[0])
        *together, later = [row["session"] for row in await ledger.audit.latest(10)]
        assert (together, early or shared, await hook()) == ([shared] * 2, shared, shared)
        assert later != shared
        listed = json.loads((await run(CUTONCE, "sessions", "--json")).stdout)
        assert [(each["client"], each["folder"]) for each in listed] == [
            (name, str(tmp_path)) for name in ("ide", "claude")
        ]


async def test_the_last_call_is_logged_before_the_backends_are_ended(store, guard, monkeypatch):
    monkeypatch.setattr("cutonce.ledger.audit._INTERVAL", 3600)
    proxy = await guard(STORE)
    await proxy.call("get", key="a")
    await proxy.proxy.drain()
    assert [row["tool"] for row in await proxy.ledger.audit.latest(10)] == ["get"]
