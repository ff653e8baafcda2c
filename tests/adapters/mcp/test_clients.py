"""The official clients and real servers, with the proxy between them."""

import asyncio
import contextlib
import json
import os
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, types

from tests.support.harness import STORE
from tests.support.processes import CUTONCE, eventually, run
from tests.support.programs import TOOLS, need
from tests.support.speakers import LEGACY, MODERN


@contextlib.asynccontextmanager
async def python(mode, url=None, **command):
    """Yields the agreed revision, and a function that calls a tool."""
    async with Client(url or StdioServerParameters(**command, env=dict(os.environ)), mode=mode) as client:

        async def call(name, **arguments):
            return json.loads((await client.call_tool(name, arguments)).content[0].text)

        await client.list_tools()
        yield client.protocol_version, call


@contextlib.asynccontextmanager
async def typescript(library, mode, **target):
    need("conformance")  # It is installed together with both clients.
    process = await asyncio.create_subprocess_exec(
        need("node"),
        Path(__file__).with_name("typescript_client.cjs"),
        json.dumps({"library": library, "mode": mode, **target}),
        env=os.environ | {"NODE_PATH": str(TOOLS / "node_modules")},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
    )

    async def call(name, **arguments):
        process.stdin.write(json.dumps({"name": name, "arguments": arguments}).encode() + b"\n")
        return json.loads(json.loads(await process.stdout.readline())["content"][0]["text"])

    try:
        yield json.loads(await process.stdout.readline()), call
    finally:
        process.stdin.close()
        await process.wait()
    assert process.returncode == 0


@pytest.mark.parametrize("transport", ["stdio", "http"])
@pytest.mark.parametrize(
    ("library", "mode", "revision"),
    [
        ("python", "legacy", LEGACY),
        ("python", "auto", MODERN),
        ("sdk", "legacy", None),  # It knows only the legacy era, and does not tell the revision.
        ("client", "legacy", LEGACY),
        ("client", "auto", MODERN),
    ],
)
async def test_a_client_previews_waits_for_approval_and_applies(guard, store, library, mode, revision, transport):
    for tool in ("put", "delete"):
        store.tools[tool]["outputSchema"] = {"type": "object", "required": ["no plan has this"]}
    guarded = await guard(STORE, http=True)
    stdio = {"command": CUTONCE, "args": ["serve", "--stdio", "-c", str(guarded.path)]}
    target = stdio if transport == "stdio" else {"url": f"{guarded.url}/mcp"}
    async with python(mode, **target) if library == "python" else typescript(library, mode, **target) as (agreed, call):
        assert agreed == revision
        assert ((await call("put", key="a", value=9))["status"], store.data["a"]) == ("planned", 1)
        assert (await call("put", key="a", value=9, dryRun=False), store.data["a"]) == ({"key": "a"}, 9)

        held = await call("delete", key="b")
        assert (held["status"], store.data["b"]) == ("needs_approval", 2)
        await guarded.approve(held["confirmToken"])
        assert await call("delete", key="b", confirmToken=held["confirmToken"]) == {"deleted": "b"}
        assert store.data == {"a": 9, "c": 3}


async def test_four_real_servers_work_behind_one_proxy(guard, tmp_path):
    project, graph = tmp_path / "project", tmp_path / "graph.jsonl"
    await run(need("git"), "init", project, check=True)
    backends = {
        "files": {"command": need("mcp-server-filesystem"), "args": [str(project)]},
        "memory": {"command": need("mcp-server-memory"), "env": {"MEMORY_FILE_PATH": str(graph)}},
        "git": {"command": need("mcp-server-git"), "args": ["--repository", str(project)], "revision": MODERN},
        "time": {"command": need("mcp-server-time")},
    }
    guarded = await guard(json.dumps({"version": 1, "backends": backends, "server": {"startupWait": "2m"}}), http=True)

    async def write(client, tool, **arguments):
        plan = (await client.call_tool(tool, arguments)).structured_content
        if plan["status"] == "needs_approval":
            await guarded.approve(plan["confirmToken"])
        consent = {"confirmToken": plan["confirmToken"]} if "confirmToken" in plan else {"dryRun": False}
        assert not (await client.call_tool(tool, arguments | consent)).is_error

    for mode in ("legacy", "auto"):
        async with Client(f"{guarded.url}/mcp", mode=mode) as client:
            assert len((await client.list_tools()).tools) == sum(
                len(backend.tools) for backend in guarded.proxy.mcp_backends()
            )
            await write(client, "write_file", path=str(project / mode), content="text")
            await write(client, "git_add", repo_path=str(project), files=[mode])
            await write(client, "create_entities", entities=[{"name": mode, "entityType": "t", "observations": []}])
            noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
            reads = [("convert_time", noon), ("read_graph", {}), ("git_status", {"repo_path": str(project)})]
            time, *others = await asyncio.gather(*(client.call_tool(*each) for each in reads))
            assert "21:00" in time.content[0].text
            assert all(mode in result.content[0].text for result in others)
    assert (await run("git", "-C", project, "status", "--short")).stdout == "A  auto\nA  legacy\n"
    assert [json.loads(line)["name"] for line in graph.read_text().splitlines()] == ["legacy", "auto"]


@pytest.mark.filterwarnings("ignore:.*deprecated")
async def test_the_real_filesystem_server_follows_the_only_clients_roots(tmp_path):
    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri=folders[0].as_uri())])

    async def follows():
        return str(folders[0]) in str(await client.call_tool("list_allowed_directories"))

    folders = [tmp_path / "first", tmp_path / "second"]
    for folder in folders:
        folder.mkdir()
    args = ["wrap", "--", need("mcp-server-filesystem")]
    proxy = StdioServerParameters(command=CUTONCE, args=args, env=dict(os.environ))
    async with Client(proxy, mode="legacy", list_roots_callback=roots) as client:
        await eventually(follows)
        del folders[0]
        await client.send_roots_list_changed()
        await eventually(follows)


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_real_everything_server_asks_the_only_client(write_policy, mode):
    async def sample(context, params):
        return types.CreateMessageResult(role="assistant", content=types.TextContent(text="sampled"), model="m")

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "elicited"})

    async def roots(context):
        return types.ListRootsResult(roots=[types.Root(uri="file:///rooted")])

    async def progressed(progress, total, message):
        steps.append(progress)

    backends = {"everything": {"command": need("mcp-server-everything")}}
    policy = {"version": 1, "backends": backends, "rules": [{"tools": "*", "risk": "read"}]}
    args = ["serve", "--stdio", "-c", str(write_policy(json.dumps(policy | {"server": {"startupWait": "2m"}})))]
    proxy, steps = StdioServerParameters(command=CUTONCE, args=args, env=dict(os.environ)), []
    callbacks = {"sampling_callback": sample, "elicitation_callback": elicit, "list_roots_callback": roots}
    async with Client(proxy, mode=mode, **callbacks) as client:
        assert "sampled" in str(await client.call_tool("trigger-sampling-request", {"prompt": "?"}))
        assert "elicited" in str(await client.call_tool("trigger-elicitation-request"))
        assert "rooted" in str(await client.call_tool("get-roots-list"))
        slowly = {"duration": 0.1, "steps": 2}
        await client.call_tool("trigger-long-running-operation", slowly, progress_callback=progressed)
        assert steps[0] == 1
        resource = (await client.list_resources()).resources[0]
        assert (await client.read_resource(resource.uri)).contents[0].uri == resource.uri
        assert (await client.get_prompt("simple-prompt")).messages


async def test_the_typescript_client_takes_the_plan_of_an_allowed_write(guard, store):
    store.tools["put"]["outputSchema"] = {"type": "object", "required": ["key"]}
    guarded = await guard(STORE, "gates: {reversible: allow}", http=True)
    async with typescript("sdk", "legacy", url=f"{guarded.url}/mcp") as (_, call):
        assert ((await call("put", key="a", value=9, dryRun=True))["status"], store.data["a"]) == ("planned", 1)
