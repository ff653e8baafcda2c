"""A secret leaves the policy, and the server still gets exactly what the client gave it."""

import json

import pytest

from cutonce.onboarding import listing as lists
from cutonce.onboarding.entry import entry
from cutonce.onboarding.secrets import SecretExtractor
from cutonce.onboarding.survey import load_backends

URL = "http://127.0.0.1:1/mcp"


@pytest.fixture
def conceal(save, tmp_path):
    def conceal(**servers):
        listing = lists.read(save("claude_desktop_config.json", {"mcpServers": servers}))
        for server in listing.servers:
            SecretExtractor(listing.variables).extract(server)
        specs = {server.name: server.spec for server in listing.servers}
        environ = {name: variable.value for name, variable in listing.variables.items()}
        for name, backend in load_backends(specs, tmp_path, environ).policy.backends.items():
            assert {key: getattr(backend, key) for key in servers[name]} == servers[name]
        return specs, entry(listing, tmp_path / "cutonce.yaml")

    return conceal


@pytest.mark.parametrize(
    "settings",
    [
        {"env": {"GITHUB_TOKEN": "hush"}},
        {"env": {"db.password": "hush${x}"}},
        {"env": {"SENTRY_DSN": "hush"}},
        {"env": {"AWS_SECRET_ACCESS_KEY": "/hush/abc"}},
        {"env": {"DATABASE": "postgresql://app:hush@db/shop"}},
        {"env": {"DATABASE": "Server=db;User Id=app;Password=hush;"}},
        {"env": {"OPTIONS": '{"Authorization": "Bearer hush"}'}},
        {"env": {"ACCOUNT": "hush4fj29dk20dk20sl20xm1"}},
        {"env": {"TOKEN": "hushhush"}, "args": ["hushhush"]},
        {"args": ["--api-key", "hush"]},
        {"args": ["--api-key", "hush=="]},
        {"args": ["--access-token=hush"]},
        {"args": ["run", "-e", "SLACK_TOKEN=hush", "image"]},
        {"args": ["--header", "Authorization: Bearer hush"]},
        {"args": ["--header", "X-Team: hush"]},
        {"args": ["-c", "serve --password hush --verbose"]},
        {"args": ["-c", "/bin/serve --password hush"]},
        {"command": "/nowhere/serve --password hush"},
        {"args": ["--config", '{"apiKey":"hush"}']},
        {"args": ["redis://:hush@cache:6379"]},
        {"args": ["mysql://app:hush/1@db/shop"]},
        {"args": ["sk-live-hushhush"]},
        {"url": URL, "headers": {"Authorization": "Bearer hush"}},
        {"url": URL, "headers": {"X-Anything": "hush"}},
        {"url": f"{URL}?profile=a&api_key=hush"},
        {"url": f"{URL}/s/hush4fj29dk20dk20sl20xm1/sse"},
        {"url": "http://hush@127.0.0.1:1/mcp"},
    ],
    ids=json.dumps,
)
def test_a_secret_is_in_neither_the_policy_nor_the_entry(conceal, settings):
    specs, pasted = conceal(s=settings if "url" in settings else {"command": "x", **settings})
    assert "hush" not in (json.dumps(specs) + pasted).lower()
    assert "<copy from s: " in pasted


def test_ordinary_settings_stay_readable(conceal, tmp_path):
    args = ["-y", "@scope/server@1.2.3", str(tmp_path), "--no-auth", "stdio", "-e", "API_TOKEN", "--port=80", URL]
    env = {"LOG_LEVEL": "debug", "USE_AUTH": "false", "KEY_FILE": "/etc/key.pem", "GIT_AUTHOR_NAME": "agent"}
    servers = {
        "a": {"command": "npx", "args": [*args, "image@sha256:" + "a1" * 32], "env": env},
        "b": {"url": f"{URL}?tools=all", "headers": {"Accept": "application/json"}},
    }
    assert conceal(**servers)[0] == servers


def test_a_variable_keeps_its_name_unless_that_has_another_value(conceal):
    specs, _ = conceal(
        **{name: {"command": "x", "env": {"TOKEN": token}} for name, token in zip("abc", "xyx", strict=True)}
    )
    assert [spec["env"]["TOKEN"] for spec in specs.values()] == ["${TOKEN}", "${B_TOKEN}", "${TOKEN}"]


def test_a_default_can_be_a_secret_too(save):
    listing = lists.read(save(".mcp.json", {"mcpServers": {"a": {"command": "x", "env": {"KEY": "${K:-hush}"}}}}))
    SecretExtractor(listing.variables).extract(listing.servers[0])
    assert (listing.servers[0].spec["env"], listing.variables["KEY"].value) == ({"KEY": "${KEY}"}, "hush")
