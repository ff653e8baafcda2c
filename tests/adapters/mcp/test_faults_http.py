"""Faults of backends that are reached over HTTP."""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import pytest
from aiohttp import web

from cutonce.server.app import hosting
from cutonce_adapters import http
from cutonce_adapters.base import Unanswered
from tests.support.fake import Fake
from tests.support.processes import eventually, listening
from tests.support.programs import free_port, need
from tests.support.puppets import call, http_client, policy, rpc, said

POLICY = policy(backends={"s": {"url": "${S_URL}", "parallelWrites": True}})
STREAM = {"Content-Type": "text/event-stream"}
# The everything server has no setting for its address, and would listen on all.
ON_LOOPBACK = """
const server = require("net").Server.prototype, listen = server.listen;
server.listen = function (port, ready) { return listen.call(this, port, "127.0.0.1", ready) };
"""


class Server(Fake):
    """`script` may answer any request in place of the server. `written` holds the writes that ran."""

    def __init__(self):
        super().__init__()
        self.written = []
        self.script = None
        self.tool(lambda text="ok": json.dumps(text), "read")
        self.tool(lambda text="": self.written.append(text) or '"ok"', "write")

    def application(self):
        app = super().application()
        app.router.add_get("/mcp", self.handle)
        return app

    async def handle(self, request):
        message = await request.json() if request.method == "POST" else {"method": "GET"}
        if self.script and (response := await self.script(request, message)) is not None:
            return response
        return await super().handle(request) if request.method == "POST" else web.Response(status=405)

    def on(self, method):
        def install(script):
            async def only(request, message):
                return await script(request, message) if message.get("method") == method else None

            self.script = only

        return install


class Forgetful(Server):
    session = 0
    refusal = 404, False

    async def handle(self, request):
        message = await request.json() if request.method == "POST" else {}
        if message.get("method") == "initialize":
            self.session += 1
            response = await super().handle(request)
            response.headers["Mcp-Session-Id"] = f"s{self.session}"
            return response
        if request.headers.get("Mcp-Session-Id") != f"s{self.session}":
            status, echoes_id = self.refusal
            return web.json_response(error(message.get("id") if echoes_id else None, "Bad Request"), status=status)
        return await super().handle(request)


def error(id, text):
    return {"jsonrpc": "2.0", "id": id, "error": {"code": -32000, "message": text}}


def result(id, value):
    return {"jsonrpc": "2.0", "id": id, "result": {"content": [{"type": "text", "text": json.dumps(value)}]}}


@pytest.fixture
async def server(host):
    return await host(Server(), "S_URL")


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_large_answer_arrives_whole_and_one_past_the_cap_fails_alone(guard, server, streamed):
    @server.on("tools/call")
    async def large(request, message):
        body = json.dumps(result(message["id"], message["params"]["arguments"]["text"] * (1 << 20)))
        return web.Response(text=f"data: {body}\n\n", headers=STREAM) if streamed else web.json_response(text=body)

    g = await guard(POLICY)
    assert "limits.messageBytes" in (await g.call("read", text="x" * 17))["reason"]
    assert await g.call("read", text="0123456789") == "0123456789" * (1 << 20)


@pytest.mark.parametrize("refusal", [(404, False), (400, False), (400, True)])
async def test_a_forgotten_session_is_renewed_once_for_all_who_wait(guard, host, refusal):
    server = await host(Forgetful(), "S_URL")
    server.refusal = refusal
    g = await guard(POLICY)
    server.session = 10
    assert await asyncio.gather(*(g.call("write", text=str(n)) for n in range(8))) == ["ok"] * 8
    assert (server.session, sorted(server.written)) == (11, list("01234567"))


@pytest.mark.parametrize("status", [400, 404])
async def test_a_tool_s_own_error_about_a_session_is_not_replayed(guard, host, stack, status):
    server = await host(Forgetful(), "S_URL")

    @server.on("tools/call")
    async def halfway(request, message):
        server.written.append("half")
        return web.json_response(error(message["id"], "Checkout session not found"), status=status)

    client = await http_client(stack, (await guard(POLICY, http=True)).url)
    assert "Checkout session" in json.dumps(await client.ask(call(1, "write")))
    assert (server.session, server.written) == (1, ["half"])


async def test_a_write_has_failed_only_if_it_surely_did_not_run(guard, server):
    @server.on("tools/call")
    async def answer(request, message):
        server.written.append(how := message["params"]["arguments"]["text"])
        if how == "drop":
            request.transport.abort()
        if how.isdigit():
            return web.Response(status=int(how), headers={"Location": "http://127.0.0.1:1/elsewhere"})
        return web.Response(text=how, headers=STREAM if how.startswith("data") else {"Content-Type": "text/html"})

    g = await guard(POLICY)
    refused = ["307", "400", "401", "403", "404", "413", "429"]
    unknown = ["202", "302", "303", "408", "499", "500", "502", "504", "drop", "<p>hi", "data: {", "data: {}\n\n"]
    statuses = {how: (await g.call("write", text=how))["status"] for how in refused + unknown}
    assert statuses == dict.fromkeys(refused, "failed") | dict.fromkeys(unknown, "needs_attention")
    assert server.written == refused + unknown


@pytest.mark.parametrize("method", ["GET", "PUT", "DELETE", "POST"])
async def test_the_http_client_never_repeats_a_request(method):
    arrived = []

    async def handle(request):
        arrived.append(request.path)
        if request.path == "/drop":
            request.transport.abort()
        return web.Response()

    app = web.Application()
    app.router.add_route("*", "/{any}", handle)
    async with hosting(app, "127.0.0.1:0") as url, http.client({}) as client:
        await http.read(await http.send(client, method, f"{url}/warm"), 100)
        with pytest.raises(Unanswered):
            await http.send(client, method, f"{url}/drop")
    assert arrived == ["/warm", "/drop"]


async def test_a_backend_that_is_down_gets_no_write_and_is_used_once_it_is_back(guard, monkeypatch):
    address, server = f"127.0.0.1:{free_port()}", Server()
    monkeypatch.setenv("S_URL", f"http://{address}/mcp?key=hunter2-hunter2")
    g = await guard(POLICY)
    for _ in range(2):
        answer = await g.call("write", text="lost")
        assert answer["status"] == "failed" and "cannot connect" in answer["reason"]
        assert "hunter2" not in g.proxy.runtime.handles["s"].backend.problem
        async with hosting(server.application(), address):
            await eventually(lambda: g.tools)
            await eventually(lambda: _is_ok(g.call("read")))
            assert await g.call("write", text="kept") == "ok"
        await g.call("read")  # Finds out that the kept connection has closed.
    assert server.written == ["kept"] * 2


async def test_a_credential_that_a_backend_quotes_is_not_logged(guard, server, caplog):
    async def refuse(request, message):
        return web.json_response(error(None, f"bad {request.headers['Authorization']}"), status=401)

    server.script = refuse
    g = await guard(policy(backends={"s": {"url": "${S_URL}", "headers": {"Authorization": "Bearer hunter2-hunter2"}}}))
    assert "HTTP 401 bad" in caplog.text
    assert "hunter2" not in caplog.text + (await g.call("read"))["reason"]


async def _is_ok(answer):
    return await answer == "ok"


@pytest.mark.parametrize("newline", ["\n", "\r", "\r\n"])
async def test_an_event_stream_in_any_shape_is_read(guard, server, newline):
    @server.on("tools/call")
    async def dribble(request, message):
        data = [f"data:{line}" for line in json.dumps(result(message["id"], "é"), indent=1).splitlines()]
        lines = ["\ufeff: hello", "", "data: keep-alive", "", "event: other", "data: {", "", *data, "", ""]
        response = web.StreamResponse(headers=STREAM)
        await response.prepare(request)
        with contextlib.suppress(ConnectionError):
            for byte in newline.join(lines).encode():
                await response.write(bytes([byte]))
                await asyncio.sleep(0)
        return response

    assert await (await guard(POLICY)).call("read") == "é"


async def test_a_stream_that_is_cut_is_resumed_and_the_write_not_repeated(guard, server):
    async def script(request, message):
        if message["method"] == "tools/call":
            server.written.append(message["id"])
            return web.Response(text='retry: 1\nid: 1\ndata:\n\nid: 2\ndata: {"jsonrpc"', headers=STREAM)
        if request.headers.get("Last-Event-ID") == "1":
            return web.Response(text=f"id: 2\ndata: {json.dumps(result(server.written[0], 'ok'))}\n\n", headers=STREAM)
        return None

    server.script = script
    assert await (await guard(POLICY)).call("write") == "ok"
    assert len(server.written) == 1


async def test_changes_are_still_followed_after_a_gateway_error(guard, server):
    changed = json.dumps(rpc(None, "notifications/tools/list_changed"))
    replies = [web.Response(text="retry: 1\n\n", headers=STREAM), web.Response(status=502)]

    @server.on("GET")
    async def stream(request, message):
        if replies:
            return replies.pop(0)
        server.tool(lambda: 1, "new")
        return web.Response(text=f"data: {changed}\n\n", headers=STREAM)

    g = await guard(POLICY)
    await eventually(lambda: "new" in g.tools)


async def test_pages_are_joined_and_only_malformed_tools_withheld(guard, server, stack):
    schema, long = {"type": "object", "x-vendor": 1}, "very" * 40
    names = ["fs.read:v2", "fs_read_v2", f"{long}1", f"{long}2", "читать"]
    for name in names:
        server.tool(lambda name=name: {"content": [{"type": "hologram", "of": name}], "novel": [10**30]}, name)
    tools = [{"name": name, "inputSchema": schema, "novel": {"a": 1}} for name in names]
    pages = {None: [7, {"name": "bad", "inputSchema": []}, {}], "a": [], "b": tools[:2], "c": tools[2:]}

    @server.on("tools/list")
    async def page(request, message):
        cursor = message["params"].get("cursor")
        page = {"tools": pages[cursor], "nextCursor": {None: "a", "a": "b", "b": "c"}.get(cursor)}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], "result": page})

    g = await guard(POLICY, http=True)
    client = await http_client(stack, g.url)
    listed = (await client.ask(rpc(1, "tools/list")))["result"]
    assert "nextCursor" not in listed
    assert [(tool["novel"], tool["inputSchema"]) for tool in listed["tools"]] == [({"a": 1}, schema)] * 5
    reached = []
    for tool in listed["tools"]:
        assert len(tool["name"]) <= 64 and tool["name"].isascii() and tool["name"].isidentifier()
        answer = (await client.ask(call(2, tool["name"])))["result"]
        assert answer["novel"] == [10**30]
        reached.append(answer["content"][0]["of"])
    assert sorted(reached) == sorted(names)

    pages["b"], pages["c"] = pages["c"][::-1], pages["b"][::-1]
    assert (await guard(POLICY)).tools.keys() == g.tools.keys()


async def test_arguments_that_are_not_an_object_reach_no_backend(guard, server, stack):
    client = await http_client(stack, (await guard(POLICY, http=True)).url)
    for arguments in ([], ["a"], '{"text": ', "", 0, False):
        assert said(await client.ask(rpc(1, "tools/call", name="write", arguments=arguments)))["status"] == "invalid"
    assert server.calls == []


async def test_the_real_everything_server_over_http_and_sse_and_through_a_restart(guard, monkeypatch):
    port = free_port()
    monkeypatch.setenv("S_URL", f"http://127.0.0.1:{port}/sse")
    Path("loopback.cjs").write_text(ON_LOOPBACK)

    def running():
        env = os.environ | {"PORT": str(port), "NODE_OPTIONS": "--require ./loopback.cjs"}
        return listening([need("mcp-server-everything"), "sse"], port, env=env)

    async def echoes():
        return (await g.result("echo", message="é"))["content"][0]["text"] == "Echo: é"

    async with running() as first:
        g = await guard(POLICY)
        assert await echoes()
        posts = first.log.count("Client Message")
        slow = asyncio.create_task(g.call("trigger-long-running-operation", duration=100, steps=1))
        await eventually(lambda: first.log.count("Client Message") > posts)
        first.process.kill()
        assert (await slow)["status"] == "failed"
    async with running():
        await eventually(echoes)


class OldServer(Server):
    """HTTP+SSE, with the address to post to as its first event."""

    endpoint = "/post?session=1"

    def application(self):
        app = web.Application()
        app.add_routes([web.get("/mcp", self.events), web.post("/post", self.post)])
        return app

    async def events(self, request):
        self.queue, response = asyncio.Queue(), web.StreamResponse(headers=STREAM)
        await response.prepare(request)
        await response.write(f"event: endpoint\ndata: {self.endpoint}\n\n".encode())
        while body := await self.queue.get():
            await response.write(b"data: %b\n\n" % body)
        return response

    async def post(self, request):
        response = await self.handle(request)
        if response.status != 200:
            return response
        self.queue.put_nowait(response.body)
        return web.Response(status=202)


async def test_on_http_and_sse_a_refusal_is_one_call_s_and_a_lost_stream_is_unknown(guard, host):
    server = await host(OldServer(), "S_URL")
    g = await guard(POLICY)
    stream = server.queue

    @server.on("tools/call")
    async def answer(request, message):
        if message["params"]["arguments"]["text"] == "too large":
            return web.Response(status=400)
        server.queue.put_nowait(None)
        return await asyncio.Future()

    assert (await g.call("write", text="too large"))["status"] == "failed"
    assert g.proxy.runtime.handles["s"].backend.problem is None and server.queue is stream
    assert (await g.call("write", text="hang up"))["status"] == "needs_attention"
    server.script = None
    assert await g.call("write", text="again") == "ok"
    assert server.written == ["again"]


@pytest.mark.parametrize(("endpoint", "words"), [("//127.0.0.1:1/post", "another origin"), ("http://[", "not a URL")])
async def test_an_endpoint_elsewhere_is_not_posted_to(guard, host, endpoint, words):
    (await host(OldServer(), "S_URL")).endpoint = endpoint
    assert words in (await (await guard(POLICY)).call("read"))["reason"]


async def test_a_balancers_cookie_goes_back_on_its_own_connection_only(guard, host):
    server, seen = await host(Server(), "S_URL"), []
    nodes = iter("ab")

    async def balance(request, message):
        if message.get("method") == "initialize":
            assert "node" not in request.cookies
            reply = await Fake.handle(server, request)
            reply.headers.extend([("Set-Cookie", f"node={next(nodes)}/+=; Path=/"), ("Set-Cookie", "own=theirs")])
            return reply
        if message.get("method") == "tools/call":
            seen.append(request.headers["Cookie"])
        return None

    server.script = balance
    both = policy(backends={"s": {"url": "${S_URL}", "headers": {"Cookie": "own=ours"}}})
    first, second = await guard(both), await guard(both)
    assert [await each.call("read") for each in (first, second, first)] == ["ok"] * 3
    assert seen == [f"own=ours; node={node}/+=" for node in "aba"]
