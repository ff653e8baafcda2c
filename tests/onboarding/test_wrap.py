"""The policy that the flags of `wrap` stand for."""

import pytest

from cutonce.errors import UserError
from cutonce.onboarding.wrap import wrap_policy
from cutonce.policy.fields import Gate

GIT = ["uvx", "mcp-server-git"]


def policy(*settings, command=GIT, pack=None, lean=False):
    return wrap_policy(command, pack, lean, settings).policy


def test_with_no_flag_nothing_is_added():
    plain = policy()
    assert not (plain.builtins or plain.intents or plain.rules)


@pytest.mark.parametrize(
    ("command", "pack", "intent"),
    [
        (GIT, None, "commit_files"),
        (["npx", "-y", "@modelcontextprotocol/server-filesystem@latest", "/srv"], None, "move_files"),
        (GIT, "filesystem", "move_files"),
        (["uvx", "mcp-server-time"], None, None),
    ],
)
def test_lean_chooses_the_pack_unless_one_is_named(command, pack, intent):
    lean = policy(command=command, pack=pack, lean=True)
    assert (list(lean.builtins), lean.gates.undoable) == (["apply", "script", "undo"], Gate.ALLOW)
    assert next(iter(lean.intents), None) == intent


def test_settings_are_yaml_and_the_last_one_wins():
    found = policy(
        "builtins=[find]",
        "approvals.ttl=1m",
        "approvals.ttl=1h",
        "tools.server.git_reset.hidden=true",
        'tools."server.a.b".description=x=é',
        "deny=- {tools: server.git_log}\r\n- {tools: server.git_show}",
        lean=True,
    )
    assert (list(found.builtins), found.approvals.ttl, len(found.deny)) == (["find"], 3600, 2)
    assert found.tools["server.git_reset"].hidden and found.tools["server.git_reset"].plan
    assert found.tools["server.a.b"].description == "x=é"
    assert not policy("backends.server.pack=null", lean=True).intents


def test_a_variable_is_read_in_a_setting_and_not_in_the_command(monkeypatch):
    monkeypatch.setenv("API_TOKEN", "hush-hush")
    file = wrap_policy(["server", "${API_TOKEN}"], None, False, ["backends.server.env.X=${API_TOKEN}"])
    server = file.policy.backends["server"]
    assert (server.env, server.args) == ({"X": "hush-hush"}, ["${API_TOKEN}"])
    assert "hush-hush" in file.credentials


@pytest.mark.parametrize(
    ("setting", "said"),
    [
        ("gates", "--set gates: Write KEY=VALUE"),
        ("gates..read=allow", "--set gates..read: Write KEY=VALUE"),
        ("gates.read=", "--set gates.read: The value is missing"),
        ("builtins=[apply", "--set builtins: Not valid YAML"),
        ("backends.server.args.0=x", "`backends.server.args` has no keys"),
        ("ledger=${NOT_SET_ANYWHERE}", "--set ledger: The environment variable `NOT_SET_ANYWHERE` is not set"),
        ("gates.undoabel=allow", r"^gates.undoabel: .*`undoable`"),
        ("gates.read=alow", r"^gates.read: .*allow"),
        ("rules=[{tools: server.x, risk: no}]", "^rules: "),
    ],
)
def test_a_bad_setting_is_named(setting, said):
    with pytest.raises(UserError, match=said):
        policy(setting)


@pytest.mark.parametrize(
    ("command", "pack"),
    [
        ("npx -y @playwright/mcp@latest --headless", "playwright"),
        ("docker run -i mcr.microsoft.com/playwright/mcp", "playwright"),
        ("npx chrome-devtools-mcp@1.13.0", "chrome-devtools"),
        ("npx @modelcontextprotocol/server-postgres postgresql://localhost/shop", "postgres"),
        ("uvx postgres-mcp --access-mode=unrestricted", "postgres-pro"),
        ("npx @modelcontextprotocol/server-github", "github"),
        ("npx mcp-server-kubernetes", "kubernetes"),
        ("uvx redis-mcp-server", None),  # Only `init` and `--pack` choose its pack.
        ("npx @modelcontextprotocol/server-redis", None),
        ("npx @someone/playwright-mcp", None),
        ("docker run -i ghcr.io/github/github-mcp-server", None),
    ],
)
def test_lean_knows_a_server_by_its_package_or_image(command, pack):
    assert policy(command=command.split(), lean=True).backends["server"].pack == pack
