"""`auth.listByCaller`."""

import aiohttp
import pytest

from cutonce.calls.caller import Caller

KEY = "k" * 16
POLICY = f"""
version: 1
backends: {{s: {{url: "${{S_URL}}"}}}}
auth: {{listByCaller: true, agents: {{guest: {{key: {KEY}}}}}}}
unlisted: deny
rules:
  - {{tools: [s.get, s.keys], risk: read}}
  - {{tools: [s.put, s.create], risk: reversible}}
  - {{tools: s.delete, when: "'admin' in caller.roles && args.key != 'a'", risk: destructive}}
deny:
  - {{tools: "*", when: "caller.id == 'guest' && risk != 'read'"}}
  - {{tools: s.create, when: "caller.id == 'bot' || has(args.value)"}}
  - {{tools: s.get, when: "!has(args.key) || now < timestamp('2000-01-01T00:00:00Z') || session == ''"}}
  - {{tools: s.keys, when: "!called('s.get') && size(args) > 0"}}
  - {{tools: reset, when: "caller.id == 'bot'"}}
intents:
  reset: {{description: Resets., apply: [{{call: s.put, with: {{key: a, value: 0}}}}]}}
"""


@pytest.mark.parametrize(
    ("caller", "names"),
    [
        (Caller("guest", ("admin",)), "get keys"),
        (Caller("bot"), "get keys put"),
        (Caller("ann"), "get keys put create reset"),
        (Caller("ann", ("admin",)), "get keys put create delete reset"),
    ],
)
async def test_only_what_is_denied_whatever_the_call_is_left_out(guard, store, caller, names):
    g = await guard(POLICY)
    assert [tool["name"] for tool in await g.proxy.tools_for(caller)] == names.split()
    for name in g.tools.keys() - names.split():
        args = {"put": {"key": "b", "value": 1}, "create": {"value": 1}, "delete": {"key": "b"}}.get(name, {})
        assert (await g.call(name, caller, **args))["status"] == "denied"


async def test_it_is_off_by_default(guard, store):
    g = await guard(POLICY.replace("listByCaller: true, ", ""))
    assert len(await g.proxy.tools_for(Caller("guest"))) == 6


async def test_every_front_and_find_leave_it_out(guard, store):
    g = await guard(POLICY, http=True)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    for method, path, body in [
        ("POST", "mcp", listing),
        *(("GET", f"v1/{each}", None) for each in ("tools?format=openai", "openapi.json")),
    ]:
        async with aiohttp.request(method, f"{g.url}/{path}", json=body, headers={"X-API-Key": KEY}) as reply:
            text = await reply.text()
        assert ("keys" in text, "reset" in text) == (True, False)

    g = await guard(POLICY, "builtins: [find]")
    assert ["put(" in str(await g.result("find", Caller(name), query="put")) for name in ("ann", "guest")] == [
        True,
        False,
    ]
