"""Faults on the pipes: those of a stdio backend, and those of the proxy's own stdio."""

import asyncio
import fcntl
import json
import sys
import termios
from pathlib import Path

import pytest

from cutonce.calls.answers import Result
from tests.support.processes import eventually
from tests.support.puppets import Puppet, call, http_client, policy, rpc, said, stdio_client

MIB = 1 << 20
PROGRESS = "send(method='notifications/progress', params={**params['_meta'], 'progress': %d})"
NOT_JSON = {
    "NaN": b"NaN",
    "a float out of range": b"1e999",
    "5,000 digits": b"9" * 5000,
    "deep nesting": b"[" * 900 + b"]" * 900,
}


def is_drained(stdin):
    """Whether the process has read all that was sent to it."""
    return not any(fcntl.ioctl(stdin.get_extra_info("pipe"), termios.FIONREAD, bytes(4)))


async def test_a_large_message_arrives_whole_and_one_past_the_cap_fails_alone(guard, stack):
    p = Puppet()
    client = await http_client(stack, (await guard(policy(p), http=True)).url)
    text = "é" + "x" * 10 * MIB
    assert said(await client.ask(call(1, "p_read", code="answer = text", text=text))) == text

    failed = said(await client.ask(call(2, "p_read", code="answer = 'x' * (17 << 20)")))
    assert failed["status"] == "failed" and "limits.messageBytes" in failed["reason"]
    status, [refusal] = await client.post(call(3, "p_read", text="x" * 17 * MIB))
    assert status == 413 and "limits.messageBytes" in refusal["error"]["message"]

    assert said(await client.ask(call(4, "p_read"))) == "ok"
    assert (len(p.got("started")), len(p.got("tools/call"))) == (1, 3)


async def test_noise_is_skipped_and_a_flood_on_stderr_is_drained(guard):
    noise = r"""raw(b'Welcome!\r\n\n42\n"text"\nnull\n[1]\n{}\n{"id":1,"level":"info"}\n\xff\xfe\n')"""
    g = await guard(policy(Puppet(start=noise, env={"API_TOKEN": "hunter2-hunter2"})))
    flood = "sys.stderr.write('x' * (8 << 20) + ' key ' + os.environ['API_TOKEN'] + ' the end'); sys.stderr.flush()"
    assert await g.call("p_read", code=f"{noise}; {flood}") == "ok"

    reason = (await g.call("p_read", code="os._exit(3)"))["reason"]
    assert "exited with status 3" in reason and reason.endswith("xx key [redacted] the end")
    assert len(reason) < 2200


async def test_an_answer_that_is_not_json_fails_its_call_alone(guard):
    p = Puppet()
    g = await guard(policy(p))
    for value in NOT_JSON.values():
        code = f"""answer = ...; raw(b'{{"jsonrpc":"2.0","id":%d,"result":{{"x":%b}}}}\\n' % (id, {value!r}))"""
        assert "cannot be read" in (await g.call("p_read", code=code))["reason"]
    assert (await g.call("p_write", code=code))["status"] == "needs_attention"
    assert await g.call("p_read", code="answer = n + 1", n=10**40) == 10**40 + 1
    assert len(p.got("started")) == 1


async def test_env_adds_to_a_safe_base(guard, monkeypatch, tmp_path):
    monkeypatch.setenv("CLOUD_SECRET", "not for backends")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "café").mkdir()
    g = await guard(policy(Puppet(env={"ONE": "é"}, cwd="café")))
    env, cwd = await g.call("p_read", code="answer = dict(os.environ), os.getcwd()")
    assert (env["ONE"], env["HOME"], cwd) == ("é", str(tmp_path), str(tmp_path / "café"))
    assert "PATH" in env and not {"CLOUD_SECRET", "CUTONCE_LEDGER"} & env.keys()


async def test_overlapping_calls_with_one_id_and_one_progress_token_stay_apart(guard, stack):
    p = Puppet()
    client = await (await http_client(stack, (await guard(policy(p), http=True)).url)).greet()
    meta = {"progressToken": "t", "trace": {"a": 1}}
    slow = asyncio.create_task(client.post(call(1, "p_read", meta, code=f"until('go'); {PROGRESS % 1}; answer = 'a'")))
    await eventually(lambda: p.got("tools/call"))
    _, quick = await client.post(call(1, "p_read", meta, code=f"{PROGRESS % 2}; answer = 'b'"))
    Path("go").touch()
    for (progress, reply), number, text in (((await slow)[1], 1, "a"), (quick, 2, "b")):
        assert (progress["params"]["progressToken"], progress["params"]["progress"]) == ("t", number)
        assert (reply["id"], said(reply)) == (1, text)
    assert [each["params"]["_meta"]["trace"] for each in p.got("tools/call")] == [{"a": 1}] * 2


async def test_a_cancellation_reaches_the_right_backend_under_its_own_id(guard, stack):
    p, q = Puppet("p"), Puppet("q")
    client = await (await http_client(stack, (await guard(policy(p, q), http=True)).url)).greet()
    code = f"until('go'); {PROGRESS % 1}"
    calls = [asyncio.create_task(client.post(call(n, f"{n}_read", {"progressToken": 5}, code=code))) for n in "pq"]
    await eventually(lambda: p.got("tools/call") and q.got("tools/call"))
    await client.post(rpc(None, "notifications/cancelled", requestId="q"))
    [cancelled] = await eventually(lambda: q.got("notifications/cancelled"))
    assert cancelled["params"]["requestId"] == q.got("tools/call")[0]["id"]
    Path("go").touch()
    assert [len(messages) for _, messages in await asyncio.gather(*calls)] == [2, 0]
    assert not p.got("notifications/cancelled")


async def test_the_stdio_front_survives_whatever_it_is_sent(write_policy):
    """Its pipes are non-blocking here, as a launcher that shares them can leave them, and the proxy prints."""
    meddling = """if True:
        import os, cutonce.cli, cutonce.proxy.proxy as module
        os.set_blocking(0, False); os.set_blocking(1, False)
        call_tool = module.Proxy.call_tool
        module.Proxy.call_tool = lambda *args: print("stray", flush=True) or call_tool(*args)
        cutonce.cli.main()
    """
    p = Puppet(start="raw(b'a banner\\n')")
    async with stdio_client(write_policy(policy(p)), launcher=[sys.executable, "-c", meddling]) as client:
        text = "x" * 10 * MIB
        assert said(await client.ask(call(1, "p_read", code="answer = text", text=text))) == text
        refusal = await client.ask(call(2, "p_read", text="x" * 17 * MIB))
        assert refusal["id"] == 2 and "limits.messageBytes" in refusal["error"]["message"]

        for value in NOT_JSON.values():
            refusal = await client.ask(json.dumps(call(3, "p_read", x=0)).encode().replace(b": 0", b": " + value))
            assert (refusal["id"], refusal["error"]["code"]) == (3, -32700)
        for junk in (b"hello", b"[]", b"5", b"{}", [rpc(1, "ping")] * 101, rpc(1.5, "ping")):
            assert (await client.ask(junk))["error"]["code"] in (-32700, -32600)
        batch = await client.ask([rpc(10**30, "ping"), 7, rpc(None, "x"), call("b", "p_read")])
        assert [each["id"] for each in batch] == [10**30, None, "b"]
        assert (await client.ask(b"\xef\xbb\xbf" + json.dumps(rpc(4, "ping")).encode() + b"\r\n"))["result"] == {}

        # Progress that comes after its call's answer is dropped.
        late = f"send(id=id, result={{'content': []}}); {PROGRESS % 1}; open('sent', 'w'); answer = ..."
        assert (await client.ask(call(5, "p_read", {"progressToken": 1}, code=late)))["id"] == 5
        assert (await client.ask(call(6, "p_read", code="until('sent')")))["id"] == 6

        # A client that stops reading loses notifications and no answer, and its next request waits.
        flood = PROGRESS.replace("%d", "1, 'message': 'x' * 100_000")
        client.process.stdout._transport.pause_reading()
        probe = "open('flooded', 'w'); until('probe'); send(id='probe', method='ping')"
        client.send(call(7, "p_read", {"progressToken": 1}, code=f"for _ in range(300): {flood}\n{probe}"))
        await eventually(Path("flooded").exists)
        client.send(call(9, "p_read", code="open('taken', 'w'); answer = ..."))
        await eventually(lambda: is_drained(client.process.stdin))
        Path("probe").touch()  # The proxy has read the request, and now answers the backend's later ping.
        await eventually(lambda: any(each.get("id") == "probe" for each in p.got(None)))
        taken = "taken" in str(p.got("tools/call")) or Path("taken").exists()
        client.process.stdout._transport.resume_reading()  # Or a failure would hang on the unread pipe.
        assert not taken
        notifications = 0
        while "id" not in await client.receive():
            notifications += 1
        assert 0 < notifications < 100
        await eventually(Path("taken").exists)
        client.send(rpc(None, "notifications/cancelled", requestId=9))

        # The last request needs no newline, and is answered although stdin has ended.
        client.process.stdin.write(json.dumps(call(8, "p_read")).encode())
        client.process.stdin.close()
        assert said(await client.receive()) == "ok"
        assert (await client.process.stdout.read(), await client.process.wait()) == (b"", 0)
    assert len(p.got("started")) == 1 and "stray" in Path("proxy.log").read_text()


@pytest.mark.parametrize(
    ("sent", "read"),
    [
        (rb"\ud83d", "\ufffd"),
        (rb"\ude00 \ud83d\ude00", "\ufffd 😀"),
        (b"\xff", "\ufffd"),
        (b"\x1b \\\\ud83d", "\x1b \\ud83d"),
    ],
)
async def test_a_bad_character_costs_nothing_else(guard, sent, read):
    g = await guard(policy(Puppet()))
    line = b'{"jsonrpc": "2.0", "id": %d, "result": {"content": [{"type": "text", "text": "Saved ' + sent + b'"}]}}\n'
    for tool in ("p_read", "p_write"):
        result = await g.result(tool, code=f"raw({line!r} % id); answer = ...")
        assert (result["content"][0]["text"], result.get("isError")) == (f"Saved {read}", None)


def test_a_bad_character_in_the_json_of_a_text_costs_no_data():
    assert Result({"content": [{"type": "text", "text": r'{"id": 7, "a": "\ud83d"}'}]}).data == {"id": 7, "a": "\ufffd"}
