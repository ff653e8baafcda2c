"""What clients can make the HTTP front hold, and what it says past each bound."""

import asyncio
import contextlib
import gzip
import json
import socket
from pathlib import Path

from yarl import URL

from cutonce_adapters.mcp.server import backpressure, streamable
from tests.support.processes import eventually
from tests.support.puppets import HELLO, HttpClient, Puppet, call, http_client, policy, rpc, said


def another(client):
    return HttpClient(client.http, client.url)


@contextlib.contextmanager
def unfinished(url, body, length=None):
    """Posts on a socket that nothing reads from."""
    head = "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    with socket.socket() as raw:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        raw.connect(("127.0.0.1", URL(url).port))
        raw.sendall(head.encode() % (length or len(body)) + body)
        yield raw


async def test_clients_that_come_and_go_leave_nothing_behind(guard, stack):
    p = Puppet()
    g = await guard(policy(p, limits={"sessions": 20}), http=True)
    first = await (await http_client(stack, g.url)).greet()
    tasks = len(asyncio.all_tasks())
    for _ in range(200):
        client = await another(first).greet()
        stream = await client.listen()
        assert said(await client.ask(call(1, "p_read"))) == "ok"
        stream.close()
    await eventually(lambda: len(asyncio.all_tasks()) < tasks + 10)
    assert (len(g.proxy.mcp.sessions), len(p.got("started")), len(p.got("initialize"))) == (20, 1, 1)
    assert said(await first.ask(call(1, "p_read"))) == "ok"  # Its session was dropped, and is taken up again.


async def test_a_session_that_is_taken_up_again_can_do_what_it_could(guard, stack):
    first, second = [await guard(policy(Puppet(name)), http=True) for name in "pq"]
    client = await http_client(stack, first.url)
    capabilities = {"elicitation": {"url": {}}, "sampling": {"tools": {}}, "roots": {}}
    await client.post(rpc(0, "initialize", **HELLO | {"protocolVersion": "2025-06-18", "capabilities": capabilities}))
    client.url = f"{second.url}/mcp"
    assert (await client.post(rpc(1, "ping")))[0] == 200
    [session] = second.proxy.mcp.sessions
    assert (session.version, session.capabilities) == ("2025-06-18", capabilities)


async def test_sessions_in_use_are_kept_and_one_more_is_refused(guard, stack):
    first = await (
        await http_client(stack, (await guard(policy(Puppet(), limits={"sessions": 1}), http=True)).url)
    ).greet()
    async with await first.listen() as stream:
        status, [refusal] = await another(first).post(rpc(9, "initialize", **HELLO))
        assert (status, refusal["id"]) == (503, 9) and "limits.sessions" in refusal["error"]["message"]
        assert (await first.http.delete(first.url, headers=first.headers)).status == 204
        await stream.read()
    assert (await first.post(rpc(1, "ping")))[0] == 404
    assert (await another(first).post(rpc(9, "initialize", **HELLO)))[0] == 200
    assert (await another(first).post(rpc(9, "initialize", **HELLO | {"capabilities": {"x": "x" * 70_000}})))[0] == 413


async def test_calls_past_the_bound_are_refused_and_can_still_be_cancelled(guard, stack):
    p = Puppet()
    client = await (
        await http_client(stack, (await guard(policy(p, limits={"callsInFlight": 2}), http=True)).url)
    ).greet()
    held = [asyncio.create_task(client.post(call(n, "p_read", code="answer = ..."))) for n in (1, 2)]
    await eventually(lambda: len(p.got("tools/call")) == 2)
    status, [refusal] = await client.post(call(3, "p_write"))
    assert (status, refusal["id"]) == (503, 3) and "limits.callsInFlight" in refusal["error"]["message"]

    await client.post(rpc(None, "notifications/cancelled", requestId=1))
    held[1].cancel()  # A client that hangs up frees its place too.
    await eventually(lambda: len(p.got("notifications/cancelled")) == 2)
    assert said(await client.ask(call(4, "p_read"))) == "ok"
    assert len(p.got("tools/call")) == 3


async def test_the_size_limit_is_exact_however_the_body_comes(guard, stack):
    client = await http_client(stack, (await guard(policy(Puppet(), limits={"messageBytes": 2000}), http=True)).url)

    async def chunked(body):
        yield body

    for size, status in ((2000, 200), (2001, 413), (1 << 20, 413)):
        body = json.dumps(rpc(1, "ping")).encode().ljust(size)
        for data, extra in ((body, {}), (chunked(body), {}), (gzip.compress(body), {"Content-Encoding": "gzip"})):
            async with client.http.post(client.url, data=data, headers=client.headers | extra) as reply:
                assert reply.status == status


async def test_bad_messages_are_refused_and_crash_nothing(guard, stack, caplog):
    p = Puppet()
    client = await http_client(stack, (await guard(policy(p), http=True)).url)

    def holding(value):
        return json.dumps(call(3, "p_write", x=0)).encode().replace(b": 0", b": " + value)

    unreadable = (b'"\xff"', rb'"\udc00"', b"NaN", b"-Infinity", b"9" * 5000, b"[" * 50_000 + b"]" * 50_000, b"{")
    for value in unreadable:
        status, [refusal] = await client.post(holding(value))
        assert (status, refusal["id"], refusal["error"]["code"]) == (400, 3, -32700)
    assert "limits.nesting" in said(await client.ask(holding(b"[" * 200 + b"]" * 200)))["reason"]
    for junk in (b"", b"null", b"[]", {"id": [1], "method": "ping"}, {"id": 1, "method": [1]}, [rpc(1, "ping")] * 101):
        assert (await client.post(junk))[0] == 400
    assert (await client.post(b"not gzip at all", **{"Content-Encoding": "gzip"}))[0] == 400
    assert (await client.post(call(1, "p_write"), **{"Content-Type": "text/plain"}))[0] == 415
    assert (await client.post(call(1, "p_write"), **{"Mcp-Session-Id": "é"}))[0] == 404
    assert p.got("tools/call") == []

    batch = await client.ask([call(1, "p_read", code="answer = n", n=-(10**30)), [], rpc(None, "x"), rpc(2, "ping")])
    assert ([each["id"] for each in batch], said(batch[0])) == ([1, None, 2], -(10**30))
    assert "Traceback" not in caplog.text


async def test_a_backend_s_error_is_not_taken_for_a_bad_request(guard, stack):
    client = await http_client(stack, (await guard(policy(Puppet()), http=True)).url)
    code = "answer = ...; send(id=id, error={'code': -32600, 'message': 'no'})"
    status, [reply] = await client.post(call(1, "p_read", code=code))
    assert (status, reply["error"]["message"]) == (200, "no")


async def test_a_client_that_falls_behind_loses_notifications_and_not_its_answer(guard, stack):
    client = await http_client(stack, (await guard(policy(Puppet()), http=True)).url)
    progress = "send(method='notifications/progress', params={**params['_meta'], 'message': 'x' * 100_000})"
    message = call(1, "p_read", {"progressToken": 1}, code=f"for _ in range(400): {progress}\nopen('flooded', 'w')")
    async with client.http.post(client.url, json=message) as reply:
        await eventually(Path("flooded").exists)
        *notifications, answer = [line for line in (await reply.read()).split(b"\n") if line.startswith(b"data:")]
    assert len(notifications) < 250 and said(json.loads(answer[5:])) == "ok"


async def test_unread_answers_are_bounded_and_their_clients_dropped(guard, stack, monkeypatch):
    fronts, build = [], backpressure.Backpressure
    monkeypatch.setattr(streamable, "Backpressure", lambda budget: fronts.append(build(8 << 20)) or fronts[0])
    g = await guard(policy(Puppet()), http=True)
    client, [held] = await http_client(stack, g.url), fronts
    large = json.dumps(call(1, "p_read", code="answer = 'x' * (12 << 20)")).encode()

    with unfinished(g.url, large):
        await eventually(lambda: held.unread)
        status, [refusal] = await client.post(call(2, "p_read"))
        assert (status, refusal["id"]) == (503, 2) and "waiting for clients to read" in refusal["error"]["message"]
    await eventually(lambda: not held.unread)

    monkeypatch.setattr(backpressure, "_STALL", 0.05)
    with unfinished(g.url, large) as raw:
        await eventually(lambda: g.metric("cutonce_backend_calls_total", backend="p", outcome="ok") == 2)
        await eventually(lambda: not held.unread)
        with contextlib.suppress(ConnectionError):
            assert len(await asyncio.to_thread(raw.makefile("rb").read)) < 12 << 20
    assert said(await client.ask(call(3, "p_read"))) == "ok"


async def test_a_body_that_never_arrives_is_given_up(guard, monkeypatch):
    monkeypatch.setattr("cutonce_adapters.bodies._UPLOAD_TIME", 0.01)
    with unfinished((await guard(policy(Puppet()), http=True)).url, b"{", length=100) as raw:
        assert (await asyncio.to_thread(raw.recv, 100)).startswith(b"HTTP/1.1 408")
