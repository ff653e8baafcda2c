"""`cutonce console`, as a person runs it on a laptop."""

import json
import os
import re

import pytest
from mcp import Client, StdioServerParameters

from tests.support.approving import ALIGN, AUTH, BEFORE, KEY, Visitor
from tests.support.harness import ADS
from tests.support.processes import CUTONCE, cutonce, eventually, listening
from tests.support.programs import free_port, need


async def opened(stack, *args):
    """Starts the command, and follows the link that it prints."""
    port = free_port()
    server = await stack.enter_async_context(
        listening([CUTONCE, "console", "--listen", f"127.0.0.1:{port}", *args], port)
    )
    visitor = Visitor(stack, server.url)
    assert (await visitor.get((await eventually(lambda: re.search(r"\S+code=\S+", server.log)))[0])).status == 200
    return server, visitor


async def test_it_approves_a_wrapped_servers_plan_with_no_policy(tmp_path, stack):
    server, visitor = await opened(stack)
    args = ["wrap", "--", need("mcp-server-filesystem"), str(tmp_path)]
    write = {"path": str(note := tmp_path / "note.txt"), "content": "approved"}
    async with Client(StdioServerParameters(command=CUTONCE, args=args, env=dict(os.environ))) as client:
        token = (await client.call_tool("write_file", write)).structured_content["confirmToken"]
        assert token in (await visitor.get()).text
        await visitor.submit(f"plans/{token}/approve")
        await client.call_tool("write_file", write | {"confirmToken": token})
    assert note.read_text() == "approved"
    assert "has no undo" in (await visitor.get(f"plans/{token}/undo")).text
    assert (await visitor.get("/mcp")).status == 404
    assert (await visitor.get(headers={"Host": "rebound.example"})).status == 403
    server.process.terminate()
    assert (await server.exited(), "Traceback" in server.log) == (0, False)


@pytest.mark.parametrize("named", [True, False])
async def test_it_undoes_with_the_policy_or_finds_it(ads, guard, stack, named):
    proxy = await guard(ADS, AUTH)
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    _, visitor = await opened(stack, *(["-c", proxy.path] if named else []))
    assert "cannot be undone from here" not in (await visitor.get(f"plans/{run}")).text
    await visitor.submit(f"plans/{run}/undo", fingerprint=(await visitor.get(f"plans/{run}/undo")).field("fingerprint"))
    assert ads.floors["home"] == BEFORE
    if named:
        assert len(json.loads((await visitor.get("api/history", headers={"X-API-Key": KEY})).text)) == 2


async def test_it_says_when_a_ledger_does_not_describe_the_backends(ads, guard, stack):
    proxy = await guard(ADS)
    object.__setattr__(proxy.proxy.runtime, "origin", None)  # As in a PostgreSQL ledger.
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    _, visitor = await opened(stack)
    assert "cannot be undone from here" in (await visitor.get(f"plans/{run}")).text
    assert "cannot reach" in (await visitor.get(f"plans/{run}/undo")).text


async def test_it_prints_a_link_for_a_running_proxy(ads, guard, stack):
    proxy = await guard(ADS, http=True)
    link = (await cutonce("console", "--link", f"{proxy.url}/console/")).stdout.strip()
    assert (await Visitor(stack, proxy.url).get(link)).status == 200
