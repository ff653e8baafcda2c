"""`cutonce wrap` between the official Python client and the real filesystem server."""

import os

import aiohttp
import pytest
from mcp import Client, StdioServerParameters

from tests.support.processes import CUTONCE, cutonce
from tests.support.programs import free_port, need


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_reads_pass_and_a_write_waits_for_a_person(tmp_path, mode):
    note = tmp_path / "note.txt"
    note.write_text("before")
    args = ["wrap", "--", need("mcp-server-filesystem"), str(tmp_path)]
    write = {"path": str(note), "content": "after"}
    async with Client(StdioServerParameters(command=CUTONCE, args=args, env=dict(os.environ)), mode=mode) as client:
        assert (await client.call_tool("read_text_file", {"path": str(note)})).content[0].text == "before"

        held = (await client.call_tool("write_file", write)).structured_content
        assert (held["status"], held["plan"]) == ("needs_approval", [{"tool": "server.write_file", "args": write}])
        token = held["confirmToken"]
        previewed = await client.call_tool("write_file", write | {"dryRun": True})
        assert (previewed.structured_content["confirmToken"], note.read_text()) == (token, "before")

        assert (await cutonce("approve", token, stdin="y\n")).returncode == 0
        assert note.read_text() == "before"
        first = await client.call_tool("write_file", write | {"confirmToken": token})
        assert (first.is_error, note.read_text()) == (False, "after")

        note.write_text("edited by a person")
        assert await client.call_tool("write_file", write | {"confirmToken": token}) == first
        assert note.read_text() == "edited by a person"


async def test_metrics_are_served_and_nothing_else_is(tmp_path):
    async def get(path, **headers):
        async with aiohttp.request("GET", f"http://{address}{path}", headers=headers) as reply:
            return reply.status, await reply.text()

    address = f"127.0.0.1:{free_port()}"
    args = ["wrap", "--metrics", address, "--lean", "--", need("mcp-server-filesystem"), str(tmp_path)]
    (note := tmp_path / "notes/note.txt").parent.mkdir()
    note.write_text("before")
    async with Client(StdioServerParameters(command=CUTONCE, args=args, env=dict(os.environ))) as client:
        await client.call_tool("write_file", {"path": str(note), "content": "after"})
        assert note.read_text() == "after"
        assert 'cutonce_writes_total{tool="server.write_file",undoable="true"} 1.0' in (await get("/metrics"))[1]
        for path in ("/mcp", "/v1/tools", "/console/", "/healthz", "/readyz"):
            assert (await get(path))[0] == 404
        assert (await get("/metrics", Host="rebound.example"))[0] == 403
        second = await cutonce(*args)
        assert (second.returncode, f"Cannot listen on {address}" in second.stderr) == (1, True)
    assert "HOST:PORT" in (await cutonce("wrap", "--metrics", "9464", "--", "true")).stderr


async def test_lean_writes_at_once_and_the_same_flags_undo_it_in_another_ledger(tmp_path, monkeypatch):
    monkeypatch.delenv("CUTONCE_LEDGER", raising=False)
    (folder := tmp_path / "notes").mkdir()
    (note := folder / "note.txt").write_text("before")
    settings = ["--set", f"ledger={tmp_path}/own.db", "--set", "tools.server.move_file.hidden=true"]
    server = ["--lean", *settings, "--", need("mcp-server-filesystem"), str(folder)]
    async with Client(StdioServerParameters(command=CUTONCE, args=["wrap", *server], env=dict(os.environ))) as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
        assert {"apply", "script", "undo", "replace_text"} <= names and "move_file" not in names
        run = (await client.call_tool("write_file", {"path": str(note), "content": "after"})).meta["cutonce/planId"]
    assert note.read_text() == "after"

    assert "/console" in (await cutonce("console", "--link", "http://127.0.0.1:1", *server, check=True)).stdout
    assert "after `--`" in (await cutonce("undo", run, "--lean")).stderr
    undone = await cutonce("undo", run, "--yes", *server)
    assert (undone.returncode, note.read_text()) == (0, "before"), undone.stderr
