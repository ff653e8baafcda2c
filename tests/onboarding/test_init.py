"""`cutonce init`, from a client's file to a working proxy."""

import json
import os
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from mcp import Client, StdioServerParameters

from cutonce.authoring.sandbox import inspected
from cutonce.calls.caller import LOCAL
from cutonce.catalog.catalog import Catalog
from cutonce.policy.fields import Risk
from cutonce.policy.loading import load
from tests.support.authority import Protected, sign_in
from tests.support.fake import Fake, Store
from tests.support.processes import cutonce
from tests.support.programs import need

DOWN = {"command": "no-such-program"}


@pytest.fixture
def policy(tmp_path):
    return tmp_path / "cutonce.yaml"


def catalog_of(policy, **fakes):
    return Catalog(load(policy).policy, {name: list(fake.tools.values()) for name, fake in fakes.items()})


async def test_the_printed_entry_guards_the_official_servers_with_their_packs(save, command, policy, tmp_path):
    note = save("files/note.txt", "before")
    subprocess.run(["git", "init", "-q", note.parent], check=True)
    servers = {
        "files": {"command": need("mcp-server-filesystem"), "args": [str(note.parent)]},
        "git": {"command": need("mcp-server-git"), "args": ["--repository", str(note.parent)]},
        "memory": {"command": need("mcp-server-memory"), "env": {"MEMORY_FILE_PATH": str(tmp_path / "memory.json")}},
        "db": {"command": need("mcp-server-sqlite"), "args": ["--db-path", str(tmp_path / "shop.db")]},
    }
    done = await command("init", save("claude_desktop_config.json", {"mcpServers": servers}))
    written = yaml.safe_load(policy.read_text())
    assert [backend["pack"] for backend in written["backends"].values()] == ["filesystem", "git", "memory", "sqlite"]
    assert not written["rules"], "they would shadow the packs' rules"
    assert "files.read_text_file: read" in policy.read_text()

    entry = json.loads(done.stdout)["mcpServers"]["cutonce"]
    async with Client(StdioServerParameters(**entry, env=dict(os.environ), cwd="/")) as client:
        assert (await client.call_tool("read_text_file", {"path": str(note)})).content[0].text == "before"
        held = await client.call_tool("write_file", {"path": str(note), "content": "after"})
    assert (held.structured_content["applied"], note.read_text()) == (False, "before")


async def test_risks_prefixes_and_secrets(save, command, policy, host, ads, monkeypatch):
    staging, production = await host(Store(), "STAGING"), await host(Store(), "PRODUCTION")
    servers = {
        "staging": {"url": staging.url},
        "production": {"url": production.url, "headers": {"Authorization": "Bearer hush-hush"}},
        "ads": {"url": ads.url},
    }
    done = await command("init", save("list.json", {"mcpServers": servers}))
    assert {headers["Authorization"] for _, headers in production.requests} == {"Bearer hush-hush"}
    assert staging.calls == production.calls == ads.calls == []
    assert "hush" not in policy.read_text() + done.output
    assert json.loads(done.stdout)["mcpServers"]["cutonce"]["env"] == {
        "PRODUCTION_TOKEN": "<copy from production: header Authorization, after Bearer>"
    }
    lines = [" ".join(line.split()) for line in policy.read_text().splitlines()]
    assert "- {tools: ads.list_ad_units, risk: read} # its name says `list`" in lines
    assert "- {tools: staging.create, risk: reversible} # its name says `create`, which only adds" in lines
    assert "- {tools: staging.delete, risk: destructive} # its name says `delete`" in lines

    monkeypatch.setenv("PRODUCTION_TOKEN", "hush-hush")
    routes = catalog_of(policy, staging=staging, production=production, ads=ads).routes
    assert {"staging_get", "production_get", "list_ad_units"} <= routes.keys()
    checked = await command("check")
    assert (checked.exit_code, "warning" in checked.stderr) == (0, False), checked.output


async def test_a_server_that_is_down_still_gets_an_entry(save, policy):
    servers = {
        "one": {"command": "/nowhere/bin/mcp-server-filesystem", "args": ["/srv"]},
        "two": {"command": "no-such-program", "args": ["-y", "@modelcontextprotocol/server-filesystem@latest"]},
        "noisy": {"command": "sh", "args": ["-c", "echo bad $SESSION >&2"], "env": {"SESSION": "hush-hush"}},
        "asks": {"url": "${input:address}"},
    }
    done = await cutonce("init", save("mcp.json", {"servers": servers}))
    assert (done.returncode, done.stderr.count(": down (")) == (0, 4), done.stderr
    assert "hush" not in policy.read_text() + done.stdout + done.stderr
    backends = load(policy, {"SESSION": "x", "ADDRESS": "http://127.0.0.1:1"}).policy.backends
    assert {name: (each.pack, each.prefix) for name, each in backends.items()} == {
        "one": ("filesystem", "one_"),
        "two": ("filesystem", "two_"),
        "noisy": (None, ""),
        "asks": (None, ""),
    }


async def test_what_a_server_says_stays_text(save, command, policy, host):
    fake = Fake()
    names = ["get*", "get\n- {tools: '*', risk: read}", 'get_"x" #, y]', "get_\x1b[2J\u202e\x85", "get_é😀${HOME}"]
    for name in [*names, "get_and_delete"]:
        fake.tool(lambda: None, name)
    schema = {"properties": {"x\nunlisted: deny\u2028sql": {"type": "string"}}}
    fake.tool(lambda: None, "find", inputSchema=schema)
    fake.tools["nameless"] = {"inputSchema": {}}
    await host(fake, "URL")
    done = await command("init", save("list.json", {"mcpServers": {"no": {"url": fake.url}, "\x1b[2J": 0}}))
    assert all(line.isprintable() for line in (policy.read_text() + done.output).split("\n"))
    risks = {tool.name: tool.risks for tool in catalog_of(policy, no=fake).tools.values()}
    assert risks.pop("get_and_delete") == {Risk.DESTRUCTIVE}
    assert risks.pop("find") == set(Risk), "each call is rated by its SQL"
    assert risks == {name: {Risk.READ} for name in names}


async def test_tools_that_the_client_switched_off_stay_off(save, command, policy, store):
    entry = {"httpUrl": store.url, "includeTools": ["get", "delete"], "excludeTools": ["delete"]}
    await command("init", save(".gemini/settings.json", {"mcpServers": {"s": entry}}))
    assert [tool["name"] for tool in catalog_of(policy, s=store).definitions] == ["get", "apply", "script", "undo"]

    store.tool(lambda: None, "list_added_later")
    tools = catalog_of(policy, s=store).tools
    decide = {name: tool.rulebook.decide({"args": {}, "tool": name}).gate for name, tool in tools.items()}
    assert [name for name, gate in decide.items() if gate != "deny"] == ["s.get"]


async def test_the_entry_is_in_the_client_s_own_format(save, command, policy):
    async def pasted(name, content):
        return (await command("init", "--force", save(name, content))).stdout

    env = {"A_KEY": "${input:key}", "B": "${env:B}"}
    entry = json.loads(await pasted("settings.json", {"mcp": {"servers": {"s": DOWN | {"env": env}}}}))
    entry = entry["mcp"]["servers"]["cutonce"]
    assert (entry["type"], entry["args"][-4:]) == ("stdio", ["serve", "--stdio", "-c", str(policy)])
    assert entry["env"] == {"KEY": "${input:key}", "B": "${env:B}"}

    codex = """mcp_servers.cutonce = {command = "cutonce", args = ["wrap", "x"]}
        mcp_servers.s = {command = "no-such-program", env_vars = ["B"], env = {A_KEY = "hush"}}"""
    entry = tomllib.loads(await pasted("config.toml", codex))["mcp_servers"]["cutonce_2"]
    assert (entry["env_vars"], entry["env"]) == (["B"], {"A_KEY": "<copy from s: env A_KEY>"})


async def test_no_file_is_overwritten_unasked(save, command, policy, store):
    config = save(".mcp.json", {"mcpServers": {"s": {"url": store.url}}})
    before = config.read_text()
    policy.write_text("mine")
    refused = await command("init")
    assert (refused.exit_code, "--force" in refused.stderr, store.requests) == (2, True, [])
    assert (await command("init", "-c", config, "--force")).exit_code == 2
    assert (await command("init", "-c", "missing/policy.yaml")).exit_code == 2
    assert (await command("init", "-c", "other.yaml")).exit_code == 0
    assert (policy.read_text(), config.read_text()) == ("mine", before)
    assert (await command("init", "--force")).exit_code == 0
    assert list(load(policy).policy.backends) == ["s"]


async def test_classify(save, command):
    tools = [{"name": "getUser"}, {"name": "drop\x1b[2J", "inputSchema": {}}]
    for saved in ({"tools": tools}, {"jsonrpc": "2.0", "id": 1, "result": {"tools": tools}}, tools):
        assert json.loads((await command("classify", save("tools.json", saved), "--json")).stdout) == [
            {"name": "getUser", "risk": "read", "reason": "its name says `get`"},
            {"name": "drop\x1b[2J", "risk": "destructive", "reason": "its name says `drop`"},
        ]
    table = (await command("classify", "tools.json")).stdout
    assert table.splitlines()[1].split()[:2] == ["drop\\x1b[2J", "destructive"]
    for bad, message in (({"a": 1}, "not a `tools/list` result"), ([{"name": "a"}, 5], "number 2 has no `name`")):
        done = await command("classify", save("tools.json", bad))
        assert (done.exit_code, message in done.stderr) == (2, True)


@pytest.mark.parametrize(("flags", "gate"), [((), "preview"), (("--lean",), "allow")])
async def test_a_dry_run_stays_the_default_until_lean_is_chosen(save, command, policy, flags, gate):
    await command("init", save("list.json", {"mcpServers": {"down": DOWN}}), *flags)
    written = load(policy).policy
    assert list(written.builtins) == ["apply", "script", "undo"]
    assert written.gates.of(Risk.REVERSIBLE, undoable=True) == gate
    policy.write_text(policy.read_text().replace("# gates:", "gates:"))
    assert load(policy).policy.gates.undoable == "allow"


@pytest.mark.parametrize("flags", [(), ("--lean",)])
async def test_a_new_policy_lets_plain_additions_pass(save, command, policy, host, flags):
    board = Fake()
    board.tool(lambda: None, "add_note", description="Place a note on the board.")
    schema = {"type": "object", "properties": {"action": {"enum": ["list", "create", "delete"], "default": "list"}}}
    board.tool(lambda: None, "manage_tags", inputSchema=schema, annotations={"destructiveHint": True})
    await command("init", save("list.json", {"mcpServers": {"s": {"url": (await host(board, "BOARD")).url}}}), *flags)
    await command("check", "-c", policy)
    tools = {tool.name: tool for tool in catalog_of(policy, s=board).tools.values()}
    note, tags = tools["add_note"], tools["manage_tags"]
    assert note.risks == {Risk.REVERSIBLE}
    calls = [{}, {"action": "create"}, {"action": "delete"}]
    risks = [tags.rulebook.decide(tags.scope(args, LOCAL), tags.rater(args)).risk for args in calls]
    assert risks == ["read", "reversible", "destructive"]


def gates_of(policy, store):
    tools = catalog_of(policy, s=store).tools.values()
    return {tool.name: str(tool.rulebook.decide(tool.scope({}, LOCAL)).gate) for tool in tools}


@pytest.mark.parametrize("is_up", [True, False])
async def test_what_claude_code_denies_or_asks_about_stays_so(save, command, policy, store, is_up):
    save("home/.claude/settings.json", {"permissions": {"deny": ["mcp__s__put", "mcp__other", "Bash(rm *)"]}})
    hooks = {"PreToolUse": [{"matcher": "mcp__s__.*"}]}
    save(".claude/settings.local.json", {"permissions": {"ask": ["mcp__s__ke*", "mcp__s__put"]}, "hooks": hooks})
    done = await command("init", save(".mcp.json", {"mcpServers": {"s": {"url": store.url} if is_up else DOWN}}))
    gates = gates_of(policy, store)
    assert [gates[name] for name in ("put", "keys", "get")] == ["deny", "approve", "allow"]
    assert "`hooks` setting names it" in done.stderr


async def test_codex_approval_modes_and_start_up_time_carry_over(save, command, policy, store):
    store.tools["keys"]["annotations"] = {"readOnlyHint": True}
    config = f"""
        [mcp_servers.s]
        url = "{store.url}"
        startup_timeout_sec = 45
        default_tools_approval_mode = "writes"
        tools.get.approval_mode = "prompt"
        tools.create.approval_mode = "approve"
    """
    await command("init", save("config.toml", config))
    gates = gates_of(policy, store)
    assert [gates[name] for name in ("get", "put", "keys", "create")] == ["approve", "approve", "allow", "preview"]
    assert load(policy).policy.server.startup_wait == 45
    assert (await command("check", "--strict", "-c", policy)).exit_code == 0


async def test_opencode_allows_one_tool_of_a_server_that_it_denies(save, command, policy, store):
    config = {"mcp": {"s": {"type": "remote", "url": store.url}}, "tools": {"s_*": False, "s_get": True}}
    await command("init", save("opencode.json", config))
    store.tool(lambda: 1, "get_later")
    assert {name for name, gate in gates_of(policy, store).items() if gate != "deny"} == {"get"}


async def test_no_rule_is_drafted_for_a_tool_that_is_guessed_by_call(save, command, policy, store):
    store.tool(lambda sql: [], "query")
    await command("init", save("mcp.json", {"mcpServers": {"s": {"url": store.url}}}))
    assert "s.query: read or reversible or destructive" in policy.read_text()
    assert catalog_of(policy, s=store).tools["s.query"].risks == set(Risk)
    listed = await command("classify", save("tools.json", [store.tools["query"]]))
    assert listed.stdout == "query  destructive  at worst: each call is guessed from its `sql`\n"


async def test_a_server_that_needs_a_sign_in_is_carried_over(command, save, host):
    plain, named = await host(Protected(), "PLAIN_URL"), await host(Protected(), "NAMED_URL")
    oauth = {"clientId": "proxy", "clientSecret": "proxy-secret", "scopes": ["read", "write"], "callbackPort": 8080}
    listing = save("mcp.json", {"mcpServers": {"a": {"url": plain.url}, "b": {"url": named.url, "oauth": oauth}}})
    done = await command("init", listing)
    assert ("Sign in with `cutonce login a`" in done.stderr, "not carried over" in done.stderr) == (True, False)
    assert "proxy-secret" not in done.output + Path("cutonce.yaml").read_text()

    file = load(Path("cutonce.yaml"), {"B_CLIENT_SECRET": "proxy-secret"})
    carried = file.policy.backends["b"].oauth
    assert (carried.client_secret, carried.scopes, carried.redirect_port) == ("proxy-secret", ["read", "write"], 8080)
    await sign_in(file, "a")
    async with inspected(file) as handles:
        assert (len(handles["a"].backend.tools), "login b" in handles["b"].backend.problem) == (5, True)


@pytest.mark.parametrize(
    ("length", "finds"), [(11_000, (False, False)), (15_000, (False, True)), (17_000, (True, True))]
)
async def test_find_is_listed_past_a_size_and_lean_sets_its_limits(host, save, command, policy, length, finds):
    (fake := Fake()).tool(lambda: None, "update_item", description="x" * length)
    await host(fake, "S_URL")
    servers = save("mcp.json", {"mcpServers": {"s": {"url": os.environ["S_URL"]}}})
    for flags, listed in zip(((), ("--lean", "--force")), finds, strict=True):
        await command("init", servers, *flags)
        catalog = catalog_of(policy, s=fake)
        assert ("find" in catalog.policy.builtins) == listed
    limits = catalog.policy.limits
    assert (limits.result_bytes, limits.unpreviewed_writes) == (32 << 10, 10)
    assert (catalog.policy.rules, catalog.tools["s.update_item"].risks) == ([], {Risk.DESTRUCTIVE})
