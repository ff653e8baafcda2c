"""`cutonce console`, as a person runs it on a laptop."""

import json
import os
import re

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
    assert "cannot reach" in (await visitor.get(f"plans/{token}/undo")).text
    assert (await visitor.get("/mcp")).status == 404
    assert (await visitor.get(headers={"Host": "rebound.example"})).status == 403
    server.process.terminate()
    assert (await server.exited(), "Traceback" in server.log) == (0, False)


async def test_with_the_policy_it_undoes(ads, guard, stack):
    proxy, unrelated = await guard(ADS, AUTH), await guard("version: 1", http=True)
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    _, visitor = await opened(stack, "-c", proxy.path)
    assert "cannot be undone from here" in (await visitor.get(f"{unrelated.url}/console/plans/{run}")).text
    await visitor.submit(f"plans/{run}/undo", fingerprint=(await visitor.get(f"plans/{run}/undo")).field("fingerprint"))
    assert ads.floors["home"] == BEFORE
    assert len(json.loads((await visitor.get("api/history", headers={"X-API-Key": KEY})).text)) == 2


async def test_it_prints_a_link_for_a_running_proxy(ads, guard, stack):
    proxy = await guard(ADS, http=True)
    link = (await cutonce("console", "--link", f"{proxy.url}/console/")).stdout.strip()
    assert (await Visitor(stack, proxy.url).get(link)).status == 200
