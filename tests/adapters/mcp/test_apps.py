"""MCP Apps: a page's own tools reach the clients that show pages, and no model."""

import pytest

from cutonce_adapters.mcp import protocol
from tests.support.fake import Fake
from tests.support.puppets import HELLO, http_client, policy, rpc

APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}
POLICY = {"backends": {"s": {"url": "${S_URL}"}}}


class Charts(Fake):
    def __init__(self):
        super().__init__()
        self.tool(lambda: 1, "show_chart", _meta={"ui": {"visibility": ["model", "app"]}})
        self.tool(lambda: 2, "refresh_chart", _meta={"ui": {"visibility": ["app"]}})

    async def answer(self, method, params, request):
        if method == "server/discover":
            return {"result": {"supportedVersions": [protocol.MODERN], "capabilities": {"tools": {}}}}
        return await super().answer(method, params, request)


@pytest.fixture
async def charts(host):
    return await host(Charts(), "S_URL")


async def test_a_model_is_not_offered_an_apps_own_tool(charts, guard, stack):
    g = await guard(policy(**POLICY), http=True)
    client = await http_client(stack, g.url)
    for path in ("tools?format=openai", "openapi.json"):
        async with client.http.get(f"{g.url}/v1/{path}") as reply:
            text = await reply.text()
        assert ("show_chart" in text, "refresh_chart" in text) == (True, False)
    catalog = g.proxy.runtime.catalog
    assert (len(catalog.find("chart")), catalog.functions) == (1, {"show_chart"})


@pytest.mark.parametrize(("capabilities", "names"), [({}, ["show_chart"]), (APPS, ["show_chart", "refresh_chart"])])
async def test_a_client_that_shows_apps_gets_their_tools_from_any_replica(charts, guard, stack, capabilities, names):
    first, second = [await guard(policy(**POLICY), http=True) for _ in range(2)]
    client = await http_client(stack, first.url)
    await client.post(rpc(0, "initialize", **HELLO | {"capabilities": capabilities}))
    for replica in (first, second):
        client.url = f"{replica.url}/mcp"
        assert [tool["name"] for tool in (await client.ask(rpc(1, "tools/list")))["result"]["tools"]] == names


@pytest.mark.parametrize(("revision", "method"), [("2025-11-25", "initialize"), (protocol.MODERN, "tools/list")])
async def test_a_shared_backend_is_told_of_the_extension(charts, guard, revision, method):
    await guard(policy(backends={"s": {"url": "${S_URL}", "revision": revision}}))
    [params] = [message["params"] for message, _ in charts.requests if message["method"] == method]
    assert (params.get("capabilities") or params["_meta"][protocol.CAPABILITIES])["extensions"] == APPS["extensions"]
