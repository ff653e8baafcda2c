"""What a person is told that a server is."""

import shlex

import pytest

from cutonce.backends.identity import server_name


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("/usr/bin/npx -y @scope/server-filesystem notes", "@scope/server-filesystem on HERE/notes"),
        ("/usr/bin/node crm/dist/index.js --port 80", "crm"),
        ("/venv/bin/python3.12 -u -m mcp_server_git --repository .", "mcp_server_git on HERE"),
        ("uv run --with httpx python crm/tools.py", "tools.py"),
        ("uvx --from some-package mcp-server-time", "mcp-server-time"),
        ("docker run -i --rm -e TOKEN=secret -v a:b example/github", "example/github"),
        ("/opt/bin/mcp-server-sqlite --token secret postgres://u:secret@db/x", "mcp-server-sqlite"),
        ("npx --token secret pkg", "pkg"),
        ("npx browser-mcp --executable-path /bin/sh", "browser-mcp"),
        ("/usr/bin/python3 -c 'print(1)' secret", "python3"),
        ("/usr/bin/node -e run secret", "node"),
    ],
)
def test_a_server_is_named_by_what_it_serves_and_never_by_a_secret(tmp_path, command, name):
    for folder in ("notes", "crm/dist"):
        (tmp_path / folder).mkdir(parents=True)
    for file in ("crm/dist/index.js", "crm/tools.py"):
        (tmp_path / file).touch()
    assert server_name(shlex.split(command), str(tmp_path)) == name.replace("HERE", str(tmp_path))
