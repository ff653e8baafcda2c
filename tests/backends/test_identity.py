"""Which backends count as the same."""

from pathlib import Path

import pytest

from cutonce.backends.launcher import Launcher
from cutonce.policy.loading import load_text
from cutonce.values.digests import digests


def identity(backend, **options):
    file = load_text(f"{{version: 1, backends: {{s: {{{backend}}}}}}}".encode(), "p", Path.cwd())
    return Launcher(**options).create("s", file).identity


@pytest.mark.parametrize(
    ("backend", "same"),
    [
        *((f"command: x, env: {{{name}: '%s'}}", True) for name in ["API_KEY", "GITHUB_TOKEN", "DB_PASSWORD"]),
        *((f"command: x, env: {{{name}: '%s'}}", False) for name in ["KEYSPACE", "PROJECT_KEY", "AUTH0_DOMAIN"]),
        ("command: x, env: {API_KEY: '%s'}, scopedBy: API_KEY", False),
        ("command: x, env: {URL: 'postgres://u:%s@db/x'}", True),
        ("command: x, env: {URL: 'postgres://u:p@db/%s'}", False),
        ("command: x, env: {DSN: 'u:%s@tcp(db)/x'}, scopedBy: DSN", False),
        ("command: x, args: ['postgres://u:%s@db/x']", True),
        ("url: 'http://127.0.0.1:1', headers: {Authorization: 'Bearer %s'}", True),
        ("url: 'http://127.0.0.1:1', headers: {X-Tenant: '%s'}", False),
    ],
)
async def test_only_a_credential_may_differ(backend, same):
    first, second = identity(backend % "first-value"), identity(backend % "second-value")
    assert (digests({"s": first}) == digests({"s": second})) is same
    assert "first-value" not in first


@pytest.mark.parametrize(
    ("pack", "variable", "same"),
    [
        ("null", "STORE", False),
        ("null", "API_KEY", False),
        ("own.yaml", "STORE", False),
        ("filesystem", "STORE", True),
        ("memory", "STORE", True),
        ("memory", "MEMORY_FILE_PATH", False),
    ],
)
async def test_all_of_a_wrapped_servers_environment_counts_unless_its_pack_says_what_does(
    monkeypatch, pack, variable, same
):
    def wrapped(value):
        monkeypatch.setenv(variable, value)
        return identity(f"command: x, pack: {pack}", inherit_environment=True)

    Path("own.yaml").write_text("rules: []")
    assert (wrapped("staging") == wrapped("not UTF-8: \udce9")) is same
