"""`cutonce wrap` between the official Python client and the real filesystem server."""

import os

import pytest
from mcp import Client, StdioServerParameters

from tests.support.processes import CUTONCE, cutonce
from tests.support.programs import need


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
