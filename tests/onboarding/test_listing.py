"""Each client's file, as that client saves it."""

import json
import tomllib
from pathlib import Path

import pytest

from cutonce.errors import UserError
from cutonce.onboarding import listing as lists
from cutonce.onboarding.entry import entry as entry_for


def specs(listing):
    return {server.name: server.spec for server in listing.servers}


def test_claude_desktop_fills_in_nothing(save):
    args = ["mcp-remote", "--header", "Authorization:${AUTH}", 8080]
    path = save("claude_desktop_config.json", {"mcpServers": {"Café notes": {"command": "npx", "args": args}}})
    assert specs(lists.read(path)) == {
        "Cafe_notes": {"command": "npx", "args": ["mcp-remote", "--header", "Authorization:$${AUTH}", "8080"]}
    }


def test_a_long_file_may_have_comments_and_trailing_commas(save):
    path = save("a.json", "// note\r\n" * 100_000 + '{"mcpServers": {/* é */ "a": {"url": "http://x",},},}')
    assert specs(lists.read(path)) == {"a": {"url": "http://x"}}


def test_a_claude_code_project_starts_its_servers_in_its_folder(save, tmp_path):
    servers = {
        "api": {"type": "http", "url": "${BASE:-http://127.0.0.1:1}/mcp", "headers": {"X-Key": "${KEY}"}},
        "local": {"type": "stdio", "command": "./bin/serve", "env": {}},
        "refused": {"command": "x"},
    }
    save("app/.claude/settings.local.json", {"disabledMcpjsonServers": ["refused"]})
    listing = lists.read(save("app/.mcp.json", {"mcpServers": servers}))
    assert specs(listing) == {
        "api": {"url": "${BASE:-http://127.0.0.1:1}/mcp", "headers": {"X-Key": "${KEY}"}},
        "local": {"command": f"{tmp_path}/app/bin/serve", "cwd": f"{tmp_path}/app"},
    }
    assert listing.skipped == [("refused", "it is disabled")]


def test_claude_code_has_servers_for_the_user_and_for_each_project(save, tmp_path, monkeypatch):
    shop, blog = save("shop/src/x", "").parents[1], save("blog/x", "").parent
    state = {
        "mcpServers": {"db": {"command": "mine"}, "time": {"command": "time"}, "web": {"command": "web"}},
        "projects": {
            str(shop): {"mcpServers": {"db": {"command": "shop"}}, "disabledMcpServers": ["web"]},
            str(blog): {"mcpServers": {"db": {"command": "blog"}}},
        },
    }
    path = save("home/.claude.json", state)
    assert list(specs(lists.read(path))) == ["db", "time", "web", "db_2", "db_3"]

    monkeypatch.chdir(shop / "src")
    listing = lists.read(path)
    assert specs(listing) == {"time": {"command": "time"}, "db": {"command": "shop", "cwd": str(shop)}}
    assert f"belongs to the project {blog}" in listing.skipped[0][1]


def test_cursor(save, tmp_path, home):
    save("app/.env", "# Saved on Windows\r\nREGION=eu\r\nexport PIN='12 34'\r\n")
    servers = {
        "line": {"command": "npx -y 'a server'"},
        "py": {
            "command": "python",
            "args": ["${workspaceFolder}${/}s.py", "${userHome}", "${env:MODE}"],
            "envFile": ".env",
            "env": {"REGION": "us"},
        },
    }
    found = specs(lists.read(save("app/.cursor/mcp.json", {"mcpServers": servers})))
    assert (found["line"]["command"], found["line"]["args"]) == ("npx", ["-y", "a server"])
    assert found["py"]["args"] == [f"{tmp_path}/app/s.py", str(home), "${MODE}"]
    assert found["py"]["env"] == {"REGION": "us", "PIN": "12 34"}


VS_CODE = """{
  // Asked for once.
  "inputs": [{"type": "promptString", "id": "api-key", "password": true},],
  "servers": {
    /* "old": {"command": "x"}, */
    "café": {"url": "http://127.0.0.1:1//mcp", "headers": {"Authorization": "Bearer ${input:api-key}"},},
  },
}"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("mcp.json", VS_CODE),
        ("mcp.json", ("\n" + VS_CODE).replace("\n", "\r\n").encode("utf-8-sig")),
        ("mcp.json", VS_CODE.encode("utf-16")),
        ("settings.json", f'{{"editor.tabSize": 2, "mcp": {VS_CODE},}}'),
    ],
)
def test_vs_code(save, name, content):
    listing = lists.read(save(f".vscode/{name}", content))
    assert specs(listing) == {
        "cafe": {"url": "http://127.0.0.1:1//mcp", "headers": {"Authorization": "Bearer ${API_KEY}"}}
    }
    assert listing.variables["API_KEY"].spelling == "${input:api-key}"


def test_gemini(save):
    servers = {
        "http": {"httpUrl": "http://127.0.0.1:1/mcp", "timeout": 5000, "excludeTools": ["drop"]},
        "py": {"command": "python", "cwd": "/srv", "env": {"A": "$ONE", "B": "${TWO}"}, "timeout": 1500},
        "excluded": {"command": "x"},
        "Toggled": {"command": "x"},
    }
    save("home/.gemini/mcp-server-enablement.json", {"toggled": {"enabled": False}})
    listing = lists.read(save("home/.gemini/settings.json", {"mcp": {"excluded": ["excluded"]}, "mcpServers": servers}))
    assert specs(listing) == {
        "http": {"url": "http://127.0.0.1:1/mcp", "timeout": "5s"},
        "py": {"command": "python", "cwd": "/srv", "env": {"A": "${ONE}", "B": "${TWO}"}, "timeout": "1500ms"},
    }
    assert listing.servers[0].without == ["drop"]


def test_codex(save):
    config = """
        model = "any"
        [mcp_servers."docs.v2"]
        command = "npx"
        env_vars = ["UNSET_HERE", {name = "HOME", source = "local"}]
        env = {PRICE = "${five}"}
        tool_timeout_sec = 90
        [mcp_servers.design]
        url = "http://127.0.0.1:1/mcp"
        bearer_token_env_var = "DESIGN_TOKEN"
        http_headers = {Accept = "*/*"}
        env_http_headers = {X-Team = "TEAM"}
        enabled_tools = ["get"]
        [mcp_servers.off]
        command = "x"
        enabled = false
    """
    listing = lists.read(save("home/.codex/config.toml", config))
    env = {"UNSET_HERE": "${UNSET_HERE:-}", "HOME": "${HOME}", "PRICE": "$${five}"}
    headers = {"Accept": "*/*", "X-Team": "${TEAM:-}", "Authorization": "Bearer ${DESIGN_TOKEN}"}
    assert specs(listing) == {
        "docs_v2": {"command": "npx", "env": env, "timeout": "90s"},
        "design": {"url": "http://127.0.0.1:1/mcp", "headers": headers},
    }
    assert listing.servers[1].only == ["get"]
    assert tomllib.loads(entry_for(listing, Path("cutonce.yaml")))["mcp_servers"]["cutonce"]["tool_timeout_sec"] == 90


def test_a_variable_that_only_the_editor_knows_is_pointed_out(save):
    servers = {"db": {"command": "${config:python.path}", "args": ["${workspaceFolder}"]}}
    [server] = lists.read(save(".vscode/mcp.json", {"servers": servers})).servers
    assert server.notes == ["Only the editor knows `${config:python.path}`. Put its value in the policy."]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ({"command": "x", "disabled": True}, "disabled"),
        ({"command": "/opt/bin/cutonce", "args": ["wrap", "--", "x"]}, "Cutonce already"),
        ({"command": "python", "args": ["-m", "cutonce", "-c", "p.yaml", "serve", "--stdio"]}, "Cutonce already"),
        ({"command": "x", "sandboxEnabled": True}, "sandbox"),
        ({"command": "x", "args": "-y"}, "`args` is wrong"),
        ({"url": "ws://127.0.0.1:1"}, "URL starts with"),
        ({}, "neither"),
        ("x", "not an object"),
    ],
)
def test_an_entry_that_is_left_out_does_not_stop_the_others(save, entry, reason):
    other = {"command": "files", "args": ["/src/cutonce"]}
    listing = lists.read(save("list.json", {"mcpServers": {"odd": entry, "other": other}}))
    assert list(specs(listing)) == ["other"]
    assert reason in dict(listing.skipped)["odd"]


def test_the_usual_places_are_searched(save):
    with pytest.raises(UserError, match=r"(?s)No client lists.*\.codex/config\.toml"):
        lists.find()
    save("home/.claude.json", {"projects": {}})
    save(".vscode/settings.json", "{ // No servers.\n}")
    cursor = save("home/.cursor/mcp.json", {"mcpServers": {"a": {"command": "x"}}})
    assert lists.find().path == cursor
    save(".mcp.json", {"mcpServers": {"b": {"command": "x"}}})
    with pytest.raises(UserError, match=r"(?s)Several files.*Claude Code: b.*Cursor: a"):
        lists.find()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{\n"mcpServers": {"a" 1}}', "Not valid JSON: line 2"),
        ("a.toml", "[mcp_servers", "Not valid TOML"),
        ("a.json", " \n", "empty"),
        ("a.json", b'{"a": "\xe9"}', "UTF-8"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", "[]", "no server"),
        ("a.json", {"mcpServers": {"a": {"command": "x", "disabled": True}}}, "`a` is left out: it is disabled"),
        ("a.json", {"mcpServers": dict.fromkeys(range(201), 0)}, "more than 200"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_file_gets_a_clear_error_and_no_policy(save, command, tmp_path, name, content, message):
    done = await command("init", save(name, content))
    assert (done.exit_code, message in done.stderr) == (2, True), done.stderr
    assert not (tmp_path / "cutonce.yaml").exists()


def test_copilot(save):
    servers = {
        "some": {"type": "local", "command": "x", "tools": ["get"], "env": {"A": "$ONE"}, "timeout": 90000},
        "all": {"type": "http", "url": "http://127.0.0.1:1", "tools": ["*"]},
        "none": {"command": "x", "tools": []},
    }
    save("home/.copilot/mcp-config.json", {"mcpServers": servers})
    listing = lists.find()
    assert [(each.only, each.notes) for each in listing.servers] == [(["get"], []), (None, []), ([], [])]
    assert specs(listing)["some"] == {"command": "x", "env": {"A": "${ONE}"}, "timeout": "90s"}
    entry = json.loads(entry_for(listing, Path("p.yaml")))["mcpServers"]["cutonce"]
    assert (entry["tools"], entry["timeout"]) == (["*"], 90000)


def test_gemini_ignores_the_arguments_after_a_name(save):
    servers = {"a": {"command": "x", "includeTools": ["get_x(args)", "get_y"]}}
    assert lists.read(save(".gemini/settings.json", {"mcpServers": servers})).servers[0].only == ["get_x", "get_y"]


def test_zed(save):
    servers = {
        "new": {"source": "custom", "command": "x", "args": ["-y"], "env": {}, "timeout": 20},
        "old": {"command": {"path": "y", "args": ["a"], "env": {"B": "c"}}, "settings": {}},
        "web": {"url": "http://127.0.0.1:1"},
        "extension": {"settings": {"key": "k"}},
    }
    agent = {"tool_permissions": {"tools": {"mcp:web:drop": {"default": "deny"}}}}
    save("home/.config/zed/settings.json", "// Zed\n" + json.dumps({"context_servers": servers, "agent": agent}))
    listing = lists.find()
    assert specs(listing) == {
        "new": {"command": "x", "args": ["-y"], "timeout": "20s"},
        "old": {"command": "y", "args": ["a"], "env": {"B": "c"}},
        "web": {"url": "http://127.0.0.1:1"},
    }
    assert [len(each.notes) for each in listing.servers] == [0, 0, 1]
    assert json.loads(entry_for(listing, Path("p.yaml")))["context_servers"]["cutonce"].keys() == {"command", "args"}


def test_opencode(save, tmp_path):
    servers = {
        "db": {"type": "local", "command": ["npx", "a b"], "environment": {"KEY": "{env:DB_KEY}"}, "enabled": True},
        "web": {"type": "remote", "url": "http://127.0.0.1:1", "oauth": False},
        "ours": {"type": "local", "command": ["cutonce", "serve", "--stdio"]},
    }
    rules = {"tools": {"db*": False, "db_get": True}, "permission": {"*_send": "ask", "bash": {"*": "deny"}}}
    save("opencode.jsonc", {"mcp": servers, **rules})
    listing = lists.find()
    db, web = listing.servers
    assert db.spec == {"command": "npx", "args": ["a b"], "env": {"KEY": "${DB_KEY}"}, "cwd": str(tmp_path)}
    assert [db.mode("drop"), db.mode("get"), web.mode("send"), web.mode("drop")] == [
        "deny",
        "default",
        "ask",
        "default",
    ]
    entry = json.loads(entry_for(listing, Path("p.yaml")))["mcp"]["cutonce"]
    assert (entry["type"], entry["command"][-1], entry["environment"]) == (
        "local",
        "p.yaml",
        {"DB_KEY": "{env:DB_KEY}"},
    )
    assert (web.notes, listing.skipped) == ([], [("ours", "it is Cutonce already")])


def test_every_key_that_is_not_carried_over_is_named(save):
    config = """
        [mcp_servers.a]
        command = "x"
        required = true
        timeout = 5
        startup_timeout_sec = 120
        tools.get = {approval_mode = "approve", output_token_limit = 10}
        tools.put = {approval_mode = "prompt"}
    """
    listing = lists.read(save("CONFIG.TOML", config))
    lost = "`required`, `tools.get.approval_mode`, `tools.get.output_token_limit`, `timeout`"
    assert listing.servers[0].notes == [f"Not carried over: {lost}."]
    assert tomllib.loads(entry_for(listing, Path("p.yaml")))["mcp_servers"]["cutonce"]["startup_timeout_sec"] == 120
