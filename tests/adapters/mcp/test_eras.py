"""Every revision in front of every other. A client gets only what its own revision can express."""

import json

import pytest
from mcp_types.methods import validate_server_result

from tests.support.processes import cutonce
from tests.support.speakers import LEGACY, META, MODERN, REVISIONS, Refused, Server, Stage, text

TEXT = {"type": "text", "text": "hello"}
AUDIO = {"type": "audio", "data": "AA==", "mimeType": "audio/wav"}
LINK = {"type": "resource_link", "uri": "doc://a", "name": "A"}
AUDIO_EMBEDDED = {"type": "resource", "resource": {"uri": "cutonce:audio", "mimeType": "audio/wav", "blob": "AA=="}}
READS = {"tools": "*", "risk": "read"}
LINK_AS_TEXT = {"type": "text", "text": "Resource A: doc://a"}


@pytest.fixture
def stage(stack, guard):
    return Stage(stack, guard)


def blocks(written_in, read_in=MODERN):
    """All that one revision can say, as another must hear it."""
    audio = [AUDIO if read_in >= "2025-03-26" else AUDIO_EMBEDDED] if written_in >= "2025-03-26" else []
    link = [LINK if read_in >= "2025-06-18" else LINK_AS_TEXT] if written_in >= "2025-06-18" else []
    return [TEXT, *audio, *link]


async def checked(client, method, **params):
    """The SDK's validators know no revision before 2025-11-25, and apply that one's rules to them."""
    result = await client.request(method, **params)
    validate_server_result(method, client.revision, result)
    assert ("resultType" in result) == (META + "serverInfo" in result.get("_meta", {})) == (client.revision == MODERN)
    return result


@pytest.mark.parametrize("back", REVISIONS)
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_every_client_reads_and_writes_through_every_server(stage, back, transport):
    server = Server(back, "Be brief.")
    server.lists["prompts"] = [{"name": "p"}]
    server.lists["resources"] = [{"uri": "doc://a", "name": "A"}]

    async def say(call):
        return {"content": blocks(back)}

    async def prompt(call):
        return {"messages": [{"role": "user", "content": block} for block in blocks(back)]}

    async def read(call):
        return {"contents": [{"uri": "doc://a", "text": "A"}]}

    server.tool(say)
    server.handlers |= {"prompts/get": prompt, "resources/read": read}
    await stage.serve(transport, "reversible", s=server)
    for writes, front in enumerate(REVISIONS):
        client = await stage.client(front)
        assert client.greeting.get("supportedVersions", [client.greeting.get("protocolVersion")]) == [front]
        assert client.greeting["instructions"] == "Be brief."
        for method in ("tools/list", "prompts/list", "resources/list"):
            assert len((await checked(client, method))[method.removesuffix("/list")]) == 1
        assert (await checked(client, "resources/read", uri="doc://a"))["contents"][0]["text"] == "A"
        messages = (await checked(client, "prompts/get", name="p"))["messages"]
        assert [message["content"] for message in messages] == blocks(back, front)

        await checked(client, "tools/call", name="say")
        assert len(server.got("tools/call")) == writes
        applied = await checked(client, "tools/call", name="say", arguments={"dryRun": False})
        assert (applied["content"], len(server.got("tools/call"))) == (blocks(back, front), writes + 1)


async def test_the_oldest_client_on_stdio_reaches_the_newest_server(stack, write_policy):
    async def say(call):
        return {"content": blocks(MODERN)}

    server = Server(MODERN)
    server.tool(say)
    policy = {"version": 1, "backends": {"s": await server.serve(stack, "stdio")}, "rules": [READS]}
    messages = [
        {"id": 1, "method": "initialize", "params": {"protocolVersion": REVISIONS[0], "capabilities": {}}},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "say"}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
    done = await cutonce("serve", "--stdio", "-c", write_policy(json.dumps(policy)), stdin=lines)
    results = {reply.get("id"): reply.get("result") for reply in map(json.loads, done.stdout.splitlines())}
    assert results[1]["protocolVersion"] == REVISIONS[0]
    assert results[2] == {"content": blocks(MODERN, REVISIONS[0])}


async def test_schemas_and_structured_content_that_only_the_modern_era_allows(stage):
    async def numbers(call):
        return {"content": [], "structuredContent": [1, 2]}

    async def record(call):
        return {"content": [], "structuredContent": {"n": 1}}

    server = Server(MODERN)
    loose = {"type": "object", "properties": {"anything": True, "nothing": False}}
    server.tool(numbers, inputSchema=loose, outputSchema={"type": "array"})
    server.tool(record, outputSchema={"type": "object"})
    await stage.serve(s=server)
    modern, legacy, old = [await stage.client(each) for each in (MODERN, LEGACY, "2025-03-26")]

    assert (await checked(modern, "tools/list"))["tools"] == server.lists["tools"]
    assert (await checked(modern, "tools/call", name="numbers"))["structuredContent"] == [1, 2]
    assert (await checked(legacy, "tools/list"))["tools"] == [
        {"name": "numbers", "inputSchema": {"type": "object", "properties": {"anything": {}, "nothing": {"not": {}}}}},
        server.lists["tools"][1],
    ]
    assert await checked(legacy, "tools/call", name="numbers") == text("[1,2]")
    assert await checked(legacy, "tools/call", name="record") == {"content": [], "structuredContent": {"n": 1}}
    assert await old.call("record") == {"n": 1}


async def test_a_backend_is_greeted_in_the_revision_that_the_policy_names(stage):
    server = Server("2025-03-26")
    await stage.serve(s=server, settings={"s": {"revision": "2025-03-26"}})
    assert [hello["protocolVersion"] for hello in server.got("initialize")] == ["2025-03-26"]
    assert server.got("server/discover") == []


async def test_an_unknown_revision_is_offered_one_that_is_known(stage):
    await stage.serve(s=Server(LEGACY))
    client = await stage.client("2031-01-01")
    assert client.greeting["protocolVersion"] == LEGACY
    meta = {META + "protocolVersion": "2031-01-01", META + "clientCapabilities": {}}
    discover = {"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": {"_meta": meta}}
    reply = await client.post(discover, {"MCP-Protocol-Version": "2031-01-01", "Mcp-Method": "server/discover"})
    assert (reply["error"]["code"], reply["error"]["data"]["supported"]) == (-32022, [MODERN])


async def test_each_era_has_only_its_own_methods_and_tasks_are_not_offered(stage):
    server = Server(LEGACY)
    server.capabilities["tasks"] = {"requests": {"tools": {"call": {}}}}
    await stage.serve(s=server)
    legacy, modern = await stage.client("2025-03-26"), await stage.client(MODERN)
    assert "tasks" not in legacy.greeting["capabilities"]
    batch = [{"jsonrpc": "2.0", "id": i, "method": each} for i, each in enumerate(["ping", "subscriptions/listen"])]
    assert ["error" in reply for reply in await legacy.post(batch)] == [False, True]
    with pytest.raises(Refused, match="Method not found"):
        await modern.request("ping")
