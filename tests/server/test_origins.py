"""Which `Host` and `Origin` headers get through."""

import pytest

from cutonce.policy.settings import Server
from cutonce.server.origins import refusal
from tests.support.puppets import Puppet, call, http_client, policy

PUBLIC = {
    "url": "https://Tools.example:443/base",
    "allowedHosts": ["Proxy.internal", "svc:8787"],
    "allowedOrigins": ["https://app.example/", "vscode-file://vscode-app"],
}


@pytest.mark.parametrize(
    ("settings", "host", "origin", "refused"),
    [
        ({}, "127.0.0.1:8787", None, None),
        ({}, "[::1]:8787", "http://localhost:6274", None),
        ({}, "LOCALHOST", "http://127.0.0.1", None),
        ({}, "10.0.0.5:8787", "http://10.0.0.5:8787", None),
        ({}, "10.0.0.5:8787", "http://10.0.0.5:9999", "Origin"),
        ({}, "10.0.0.5:8787", "http://localhost", "Origin"),
        *(({}, host, None, "Host") for host in ("", "[", "localhost.evil.example", "a@localhost", "localhost:x")),
        ({}, "evil.example:8787", "http://evil.example:8787", "Host"),
        *(({}, "localhost", origin, "Origin") for origin in ("", "null", "://", "//localhost", "http://[")),
        ({}, "localhost", "http://localhost.evil.example", "Origin"),
        (PUBLIC, "tools.example", "https://tools.example", None),
        (PUBLIC, "proxy.internal:8787", "https://tools.example", None),
        (PUBLIC, "svc:8787", "https://app.example", None),
        (PUBLIC, "svc:8787", "vscode-file://vscode-app", None),
        (PUBLIC, "svc:8787", "http://app.example", "Origin"),
        (PUBLIC, "app.example", None, "Host"),
        ({"allowedHosts": ["*"]}, "any.example", None, None),
        ({"allowedHosts": ["*"]}, "any.example", "https://other.example", "Origin"),
    ],
)
def test_headers(settings, host, origin, refused):
    reason = refusal(Server.model_validate(settings), host, origin)
    assert (reason and reason.split("`")[1]) == refused


async def test_a_refused_request_reaches_no_backend(guard, stack):
    p = Puppet()
    g = await guard(policy(p), http=True)
    client = await http_client(stack, g.url)
    for forged in ({"Host": "evil.example"}, {"Origin": "https://evil.example"}):
        assert (await client.post(call(1, "p_write"), **forged))[0] == 403
        assert (await client.http.get(f"{g.url}/healthz", headers=forged)).status == 200
    assert p.got("tools/call") == []
