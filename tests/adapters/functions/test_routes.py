"""`/v1` over plain HTTP: statuses, the OpenAPI document, credentials and bounds."""

import asyncio
import io
import json

import jsonschema_rs
import openapi_spec_validator
import pytest

from cutonce.policy.loading import load
from cutonce_adapters.mcp.server import backpressure, streamable
from tests.support.harness import ADS, STORE, join
from tests.support.processes import cutonce, eventually

JSON = {"Content-Type": "application/json"}
ALIGN = {"adUnitId": "home", "targetFloor": 2}
BOT, OTHER, APPROVER = ({"X-API-Key": f"{name}-key-0123456789abc"} for name in ("bot", "other", "oncall"))
KEYS = """
auth:
  agents: {bot: {key: bot-key-0123456789abc}, other: {key: other-key-0123456789abc}}
  approvers: {oncall: {key: oncall-key-0123456789abc}}
"""
POSTS = ["/v1/tool-calls?format=openai", "/v1/tools/keys"]
ROUTES = [("GET", "/v1/tools?format=openai"), ("GET", "/v1/openapi.json"), *(("POST", path) for path in POSTS)]
KEYS_TURN = {"tool_calls": [{"id": "c", "function": {"name": "keys", "arguments": "{}"}}]}


@pytest.fixture
def store(store):
    """Its `keys` ignores its arguments, so that one body does for both routes."""
    store.tool(lambda **ignored: store.keys(), "keys")
    return store


async def test_each_outcome_has_the_status_and_the_shape_that_the_document_gives(ads, agent):
    a = await agent(ADS)
    _, document = await a.request("GET", "/v1/openapi.json")

    async def call(tool, **args):
        async with a.http.post(f"{document['servers'][0]['url']}/v1/tools/{tool}", json=args) as reply:
            promised = document["components"]["responses"][str(reply.status)]["content"]["application/json"]["schema"]
            jsonschema_rs.validate({**promised, "components": document["components"]}, await reply.json())
            return reply.status, reply.headers["Cutonce-Status"]

    async def align(fault=None, at=1):
        assert await call("align_ecpm_floors", **ALIGN) == (200, "planned")
        ads.fail("set_ecpm_floor", fault, at)
        return await call("align_ecpm_floors", **ALIGN, dryRun=False)

    assert await call("list_ad_units") == (200, "passed")
    assert await call("align_ecpm_floors") == (400, "invalid")
    assert await call("nothing") == (404, "invalid")
    assert await call("estimate_impact", groupId="g1") == (403, "denied")
    assert await call("disable_mediation_group", groupId="g1") == (200, "needs_approval")
    ads.fail("list_ad_units", "rpc")
    assert await call("list_ad_units") == (422, "passed")
    assert await align("error") == (424, "failed")
    assert await align("error", at=2) == (424, "rolled_back")
    assert await align("swallow") == (500, "needs_attention")
    assert (ads.floors["home"], ads.disabled) == ({"a": 1.5, "b": 0.5, "c": 3}, [])
    assert (await cutonce("resolve", (await a.proxy.ledger.plans.history(1))[0].id)).returncode == 0
    assert await align() == (200, "applied") and ads.floors["home"] == {"a": 2, "b": 2, "c": 2}


async def test_the_body_is_the_arguments_and_the_answer_is_the_result(store, agent):
    a = await agent(STORE)
    expected = 200, await a.proxy.result("get", key="a")
    for body in (b'{"key": "a"}', b'\xef\xbb\xbf{\r\n"key": "a"\r\n}\r\n'):
        assert await a.request("POST", "/v1/tools/get", data=body, headers=JSON) == expected
    for body in (b"", b"null", b"[]", b'{"key', b"\xff", b"[" * 100_000):
        status, result = await a.request("POST", "/v1/tools/keys", data=body, headers=JSON)
        assert (status, json.loads(result["content"][0]["text"])["status"]) == (400, "invalid")
    assert store.called("keys") == []


async def test_the_document_is_valid_and_has_the_listed_tools_only(ads, agent):
    cyclic = {"type": "object", "properties": {"up": {"$ref": "#"}, "n": {"$ref": "#/$defs/n"}}, "$defs": {"n": {}}}
    ads.tool(lambda: None, "list_tree", inputSchema=cyclic)
    a = await agent(ADS, KEYS)
    _, document = await a.request("GET", "/v1/openapi.json", headers=BOT)
    openapi_spec_validator.validate(document)
    assert list(document["paths"]) == [*(f"/v1/tools/{name}" for name in a.proxy.tools), "/v1/plans/{id}"]
    assert (list(document["paths"]["/v1/plans/{id}"]), bool(document["security"])) == (["get", "post"], True)
    body = document["paths"]["/v1/tools/align_ecpm_floors"]["post"]["requestBody"]["content"]["application/json"]
    assert body["schema"] == a.proxy.tools["align_ecpm_floors"]["inputSchema"]


async def test_the_list_follows_a_reload(store, agent):
    a = await agent(STORE)
    assert "delete" in await a.tools()
    a.proxy.path.write_text(join(STORE, "tools: {s.delete: {hidden: true}}"))
    await a.proxy.proxy.adopt(load(a.proxy.path))
    assert "delete" not in await a.tools()


async def test_a_bad_request_is_told_the_fix(store, agent):
    a = await agent(STORE)
    for path, body, fix in [
        ("/v1/tool-calls", "{}", "one of: openai, openai-responses, anthropic, gemini"),
        ("/v1/tool-calls?format=antropic", "{}", "Did you mean `anthropic`?"),
        ("/v1/tool-calls?format=openai&media=no", "{}", "true, false"),
        ("/v1/tool-calls?format=openai", "{", "as JSON"),
        ("/v1/tool-calls?format=openai", "[" * 300 + "]" * 300, "nested"),
        ("/v1/tool-calls?format=openai", "{}", "the assistant message"),
        ("/v1/tool-calls?format=gemini", json.dumps(KEYS_TURN), "format=openai"),
    ]:
        status, refusal = await a.request("POST", path, data=body, headers=JSON)
        assert status == 400 and fix in refusal["error"]
    assert store.calls == []


async def test_media_can_be_turned_off(store, agent):
    store.tool(lambda: {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]}, "get_picture")
    a = await agent(STORE, format="anthropic")
    turn = a.vendor.turn([("c", "get_picture", {})])
    assert (await a.answers(turn))[0][1][0]["type"] == "image"
    assert "3 bytes of image/png" in (await a.answers(turn, "&media=false"))[0][1]


async def test_every_route_needs_an_agents_credential_and_an_allowed_origin(store, agent):
    a = await agent(STORE, KEYS)
    refused = [
        ({}, 401),
        (APPROVER, 403),
        (BOT | {"Origin": "https://a.example"}, 403),
        (BOT | {"Host": "a.example"}, 403),
    ]
    for method, path in ROUTES:
        for headers, expected in refused:
            assert (await a.request(method, path, json=KEYS_TURN, headers=headers))[0] == expected
    assert store.calls == []
    for method, path in ROUTES:
        assert (await a.request(method, path, json=KEYS_TURN, headers=BOT))[0] == 200
    assert [row["caller"] for row in await a.proxy.log()] == ["bot", "bot"]


async def test_a_plan_belongs_to_its_caller_on_whichever_front(store, agent):
    a = await agent(STORE, KEYS, "gates: {destructive: confirm}")
    _, result = await a.request("POST", "/v1/tools/delete", json={"key": "a"}, headers=BOT)
    args = {"key": "a", "confirmToken": result["structuredContent"]["confirmToken"]}
    await a.post(a.vendor.turn([("c", "delete", args)]), headers=OTHER)
    assert "a" in store.data
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "delete", "arguments": args}}
    await a.request("POST", "/mcp", json=message, headers=BOT)
    assert "a" not in store.data


@pytest.mark.parametrize("path", POSTS)
async def test_a_body_is_bounded_as_on_mcp(store, agent, path):
    a = await agent(STORE, "limits: {messageBytes: 2000}")
    large = json.dumps(KEYS_TURN | {"padding": "x" * 2000}).encode()
    assert (await a.request("POST", path, data=large, headers=JSON))[0] == 413
    assert (await a.request("POST", path, data=io.BytesIO(large), chunked=True, headers=JSON))[0] == 413
    assert (await a.request("POST", path, data=json.dumps(KEYS_TURN)))[0] == 415
    assert (await a.request("POST", path, data=b"not gzip", headers=JSON | {"Content-Encoding": "gzip"}))[0] == 400
    assert store.calls == []
    assert (await a.request("POST", path, json=KEYS_TURN))[0] == 200


async def test_a_turns_calls_count_among_those_in_flight_on_every_front(store, agent):
    a = await agent(STORE, "limits: {callsInFlight: 2}")
    status, refusal = await a.post(a.vendor.turn([(str(i), "keys", {}) for i in range(3)]))
    assert status == 413 and "limits.callsInFlight" in refusal["error"]

    store.fail("get", held := asyncio.Event())
    turn = asyncio.create_task(a.turn(("get", {"key": "a"}), ("get", {"key": "b"})))
    await eventually(lambda: store.called("get"))
    for path in [*POSTS, "/mcp"]:
        assert (await a.request("POST", path, json=KEYS_TURN | {"jsonrpc": "2.0", "id": 1, "method": "ping"}))[0] == 503
    assert store.called("keys") == []
    held.set()
    await turn
    assert len(await a.turn(("keys", {}), ("keys", {}))) == 2


async def test_no_call_starts_while_answers_on_mcp_are_unread(store, agent, monkeypatch):
    full = backpressure.Backpressure(1)
    full.unread = 1
    monkeypatch.setattr(streamable, "Backpressure", lambda budget: full)
    a = await agent(STORE)
    assert [(await a.request(*route, json=KEYS_TURN))[0] for route in ROUTES] == [503] * 4 and store.calls == []


async def test_a_tool_that_only_find_shows_is_called_by_name(store, agent):
    a = await agent(STORE, "builtins: [apply, find]")
    assert sorted(await a.tools()) == ["apply", "find"]
    assert (await a.request("POST", "/v1/tools/keys", json={}))[0] == 200
    [planned] = await a.turn(("put", {"key": "a", "value": 7}))
    await a.turn(("apply", {"planId": planned["planId"]}))
    assert store.data["a"] == 7
