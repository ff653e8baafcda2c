"""Backends start, die, come back and change, and none outlives the proxy."""

import asyncio
import itertools
import os
import signal
from pathlib import Path

import pytest

from tests.support.processes import eventually, is_running
from tests.support.programs import free_port
from tests.support.puppets import Puppet, call, http_client, policy, rpc, said, stdio_client

# A child and, outside the server's process group and with its parent gone, a daemon. Neither obeys SIGTERM.
# They end by themselves in two minutes, should a test fail.
BREED = """
import signal, subprocess
signal.signal(signal.SIGTERM, signal.SIG_IGN)
child = subprocess.Popen(['sleep', '120'])
daemon = subprocess.run('sleep 120 >/dev/null 2>&1 & echo $!', shell=True, start_new_session=True, stdout=-1)
FAMILY = [os.getppid(), os.getpid(), child.pid, int(daemon.stdout)]
"""
STUBBORN = BREED + "threading.Thread(target=time.sleep, args=[120]).start()"


def problem(g, name="p"):
    return g.proxy.runtime.handles[name].backend.problem


async def test_backends_start_side_by_side(guard):
    """Each waits for the other, so starting them in turn would never end."""
    p, q = Puppet("p", "until('q.jsonl')"), Puppet("q", "until('p.jsonl')")
    g = await guard(policy(p, q, server={"startupWait": "100s"}))
    assert g.tools.keys() == {"p_read", "p_write", "q_read", "q_write"}


async def test_a_slow_backend_holds_up_neither_the_handshake_nor_the_others(guard, stack):
    g = await guard(policy(Puppet("slow", "until('go')"), Puppet(), server={"startupWait": "100ms"}), http=True)
    await eventually(lambda: "p_read" in g.tools)
    client = await (await http_client(stack, g.url)).greet()
    assert said(await client.ask(call(1, "p_read"))) == "ok"
    assert "still starting" in said(await client.ask(call(2, "slow_thing")))["reason"]
    async with await client.listen() as stream:
        Path("go").touch()
        await stream.content.readuntil(b"notifications/tools/list_changed")
    assert said(await client.ask(call(3, "slow_read"))) == "ok"


async def test_the_handshake_does_not_wait_as_long_as_a_list_does(write_policy):
    path = write_policy(policy(Puppet(start="until('go')"), server={"startupWait": "1h"}))
    async with stdio_client(path) as client:
        client.send(rpc(1, "tools/list"))
        assert (await client.ask(rpc(2, "ping")))["id"] == 2
        Path("go").touch()
        assert len((await client.receive())["result"]["tools"]) == 2


async def test_a_death_answers_waiting_calls_and_the_backend_comes_back(guard):
    p = Puppet("p", BREED)
    g = await guard(policy(p, Puppet("q")))
    family = await g.call("p_read", code="answer = FAMILY")
    waiting = [asyncio.create_task(g.call(tool, code="answer = ...")) for tool in ("p_read", "p_write")]
    await eventually(lambda: len(p.got("tools/call")) == 3)
    os.kill(family[1], signal.SIGKILL)  # Its child still holds its stdout open.

    read, write = await asyncio.gather(*waiting)
    assert (read["status"], write["status"]) == ("failed", "needs_attention")
    assert "killed by signal 9" in read["reason"]
    assert await g.call("q_read") == "ok"
    await eventually(lambda: problem(g) is None)
    assert await g.call("p_read") == "ok"
    assert len(p.got("tools/call")) == 4 and not any(map(is_running, family))


async def test_a_backend_that_closes_its_stdout_is_replaced(guard):
    p = Puppet()
    g = await guard(policy(p))
    assert "closed the pipe" in (await g.call("p_read", code="os.close(1); answer = ..."))["reason"]
    assert await g.call("p_read") == "ok"
    assert not is_running(p.got("started")[0]["pid"])


async def test_a_backend_that_keeps_failing_is_retried_ever_more_slowly_and_gets_no_write(guard):
    p = Puppet(start="os.path.exists('broken') and sys.exit('no database')")
    g = await guard(policy(p))
    Path("broken").touch()
    await g.call("p_read", code="os._exit(1)")
    refused = await g.call("p_write")
    assert refused["status"] == "failed" and "no database" in refused["reason"]

    await eventually(lambda: len(p.got("started")) >= 4)
    Path("broken").unlink()
    await eventually(lambda: problem(g) is None)
    gaps = [b["at"] - a["at"] for a, b in itertools.pairwise(p.got("started"))]
    assert all(gap >= 0.1 * 2**i for i, gap in enumerate(gaps))  # Load can only lengthen them.
    assert [each["params"]["name"] for each in p.got("tools/call")] == ["read"]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"command": "no-such-program"}, "cannot start `no-such-program`: [Errno 2]"),
        ({"command": "sh", "cwd": "no-such-folder"}, "no-such-folder"),
        ({"command": "sh", "args": ["-c", "echo usage: x >&2; exit 2"]}, "status 2; its stderr ends: usage: x"),
    ],
)
async def test_a_backend_that_cannot_start_says_why_and_the_others_serve(guard, spec, words):
    g = await guard(policy(Puppet(), backends={"bad": spec}))
    assert await g.call("p_read") == "ok"
    assert words in (await g.call("anything"))["reason"]


async def test_a_call_that_times_out_is_cancelled_and_the_backend_kept(guard):
    p = Puppet()
    g = await guard(policy(p))
    backend = g.proxy.runtime.handles["p"].backend
    object.__setattr__(backend._connections[0]._terms, "timeout", 0.2)  # Starting up must not race it.
    answer = await g.call("p_write", code="answer = ...")
    assert answer["status"] == "needs_attention" and "within 0.2 s" in answer["reason"]
    await eventually(lambda: p.got("notifications/cancelled"))
    assert (len(p.got("started")), len(p.got("tools/call"))) == (1, 1)


async def test_the_catalog_follows_announcements_and_restarts(guard):
    p = Puppet()
    g = await guard(policy(p))
    announce = "send(method='notifications/tools/list_changed')"
    await g.call("p_read", code=f"TOOLS[1] = {{**TOOLS[1], 'name': 'new'}}\nfor _ in range(500): {announce}")
    await eventually(lambda: g.tools.keys() == {"p_read", "p_new"})
    assert len(p.got("tools/list")) < 50
    await g.call("p_new", code="os._exit(0)")
    await eventually(lambda: g.tools.keys() == {"p_read", "p_write"})


async def test_supervision_outlives_a_fault_of_our_own(guard, caplog):
    p = Puppet()
    g = await guard(policy(p))
    backend = g.proxy.runtime.handles["p"].backend
    backend.on_tools = lambda: setattr(backend, "on_tools", lambda: None) or 1 / 0
    await g.call("p_read", code="os._exit(0)")
    await eventually(lambda: len(p.got("started")) == 3 and problem(g) is None)
    assert await g.call("p_read") == "ok" and "ZeroDivisionError" in caplog.text


@pytest.mark.parametrize("ending", ["eof", "sigkill"])
async def test_nothing_outlives_the_proxy(write_policy, ending):
    async with stdio_client(write_policy(policy(Puppet(start=STUBBORN)))) as client:
        family = said(await client.ask(call(1, "p_read", code="answer = FAMILY")))
        assert all(map(is_running, family))
        if ending == "eof":
            client.process.stdin.close()
            assert await client.process.wait() == 0
            assert not any(map(is_running, family))
        else:
            client.process.kill()
            await eventually(lambda: not any(map(is_running, family)))


async def test_on_sigterm_a_running_apply_finishes_and_then_nothing_is_left(write_policy, stack):
    steps = [
        {"call": "p.write", "with": {"code": code}, "leaves": "a file"} for code in ("until('go')", "open('b', 'w')")
    ]
    intents = {"both": {"description": "Two writes.", "input": {"type": "object"}, "apply": steps, "gate": "confirm"}}
    p, port = Puppet(start=STUBBORN), free_port()
    async with stdio_client(write_policy(policy(p, intents=intents)), "--listen", f"127.0.0.1:{port}") as client:
        web = await http_client(stack, f"http://127.0.0.1:{port}")
        family = said(await client.ask(call(1, "p_read", code="answer = FAMILY")))
        planned = said(await web.ask(call(2, "both")))
        applying = asyncio.create_task(web.ask(call(3, "both", confirmToken=planned["confirmToken"], dryRun=False)))
        await eventually(lambda: len(p.got("tools/call")) == 2)

        async def closing():
            async with web.http.get(f"http://127.0.0.1:{port}/readyz") as reply:
                return (await reply.json())["status"] == "closing"

        client.process.terminate()
        await eventually(closing)
        assert said(await client.ask(call(4, "p_write")))["status"] == "failed"
        Path("go").touch()
        assert said(await applying)["status"] == "applied" and Path("b").exists()
        assert await client.process.wait() == 0
        assert len(p.got("tools/call")) == 3 and not any(map(is_running, family))
