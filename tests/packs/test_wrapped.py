"""A pack with nothing but `cutonce wrap`, between the official client and the real server."""

import json
import os

from mcp import Client, StdioServerParameters
from mcp.types import ListRootsResult, Root

from tests.support.processes import CUTONCE, cutonce, eventually
from tests.support.programs import need


async def test_a_write_is_previewed_applied_and_undone_from_the_command_line(tmp_path):
    given, root = tmp_path / "given", tmp_path / "root"
    given.mkdir()
    root.mkdir()
    note = root / "note.txt"
    note.write_text("before\n")
    server = ["--pack", "filesystem", "--", need("mcp-server-filesystem"), str(given), str(root)]

    async def roots(context):
        return ListRootsResult(roots=[Root(uri=root.as_uri())])

    async def only_the_root_is_allowed():
        return str(given) not in (await client.call_tool("list_allowed_directories", {})).content[0].text

    proxy = StdioServerParameters(command=CUTONCE, args=["wrap", *server], env=dict(os.environ))
    async with Client(proxy, mode="legacy", list_roots_callback=roots) as client:
        # The client's roots replace the server's folders, as they do with no proxy.
        await eventually(only_the_root_is_allowed, timeout=30)
        assert (await client.call_tool("write_file", {"path": str(given / "a"), "content": ""})).is_error

        write = {"path": str(note), "content": "after\n"}
        plan = (await client.call_tool("write_file", write)).structured_content
        assert ("-before\n+after\n" in plan["impact"], note.read_text()) == (True, "before\n")
        run = (await client.call_tool("write_file", write | {"dryRun": False})).meta["cutonce/planId"]
        assert note.read_text() == "after\n"

    (elsewhere := tmp_path / "elsewhere").mkdir()
    undone = await cutonce("undo", run, "--yes", cwd=elsewhere)
    assert (undone.returncode, note.read_text()) == (0, "before\n"), undone.stderr


async def test_servers_that_differ_only_in_their_environment_share_no_token_and_no_undo(tmp_path):
    entity = json.dumps({"type": "entity", "name": "api", "entityType": "service", "observations": []})
    staging, production = files = [tmp_path / "staging.jsonl", tmp_path / "production.jsonl"]
    for file in files:
        file.write_text(entity)
    server, delete = ["--", need("mcp-server-memory")], {"entityNames": ["api"]}

    def using(file):
        return os.environ | {"MEMORY_FILE_PATH": str(file)}

    async def call(file, *flags, **consent):
        proxy = StdioServerParameters(command=CUTONCE, args=["wrap", *flags, *server], env=using(file))
        async with Client(proxy) as client:
            return await client.call_tool("delete_entities", delete | consent)

    token = (await call(staging)).structured_content["confirmToken"]
    await cutonce("approve", token, "--yes", check=True)
    assert "invalid" in (await call(production, confirmToken=token)).content[0].text
    assert not (await call(staging, confirmToken=token)).is_error
    assert (staging.read_text(), production.read_text()) == ("", entity)

    await call(production, "--pack", "memory")
    run = (await call(production, "--pack", "memory", dryRun=False)).meta["cutonce/planId"]
    undo = ["undo", run, "--yes", "--pack", "memory", *server]
    assert "other backends" in (await cutonce(*undo, env=using(staging))).stderr
    await cutonce(*undo, env=using(production) | {"ONLY_IN_THE_SHELL": "1"}, check=True)
    assert (staging.read_text(), json.loads(production.read_text())["name"]) == ("", "api")


async def test_a_token_outlives_its_terminal(tmp_path):
    (graph := tmp_path / "graph.jsonl").write_text('{"type":"entity","name":"api","entityType":"t","observations":[]}')

    async def call(terminal, **consent):
        env = os.environ | {"MEMORY_FILE_PATH": str(graph), "TERM_SESSION_ID": terminal}
        proxy = StdioServerParameters(command=CUTONCE, args=["wrap", "--", need("mcp-server-memory")], env=env)
        async with Client(proxy) as client:
            return await client.call_tool("delete_entities", {"entityNames": ["api"], **consent})

    token = (await call("first")).structured_content["confirmToken"]
    await cutonce("approve", token, "--yes", check=True)
    assert ((await call("second", confirmToken=token)).is_error, graph.read_text()) == (False, "")
