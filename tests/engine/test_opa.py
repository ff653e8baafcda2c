"""A real OPA server as the second opinion."""

import asyncio

import aiohttp
import pytest
from aiohttp import web

from cutonce.calls.caller import Caller
from cutonce.server.app import hosting
from tests.support.harness import ADS, EXAMPLES, STORE
from tests.support.processes import listening, run
from tests.support.programs import free_port, need

SAMPLE = EXAMPLES / "opa"
OPA = 'opa: {url: "${OPA_URL}", timeout: 30s}'
MOVE = """
intents:
  copy:
    apply:
      - {id: made, call: s.create, with: {value: 1}, undo: {call: s.delete, with: {key: "${{ result.data.key }}"}}}
      - {call: s.put, with: {key: "${{ made.data.key }}", value: 2}}
"""


@pytest.fixture
def opa(stack, monkeypatch):
    """Starts OPA on the sample, or on the body of a `cutonce` package."""

    async def opa(rego=None):
        port = free_port()
        argv = [need("opa"), "run", "--server", "--skip-version-check", "--addr", f"127.0.0.1:{port}"]
        server = await stack.enter_async_context(listening(argv + ([] if rego else [SAMPLE]), port, "/health"))
        monkeypatch.setenv("OPA_URL", server.url)
        if rego:
            await upload(server, rego)
        return server

    return opa


async def upload(server, rego):
    async with aiohttp.request("PUT", f"{server.url}/v1/policies/test", data=f"package cutonce\n{rego}") as reply:
        assert reply.status == 200, await reply.text()


async def test_the_sample_passes_its_own_tests():
    done = await run(need("opa"), "test", SAMPLE)
    assert (done.returncode, done.stdout.strip()) == (0, "PASS: 5/5")


async def test_the_stricter_gate_wins_inside_an_intent_too(opa, ads, guard):
    await opa()
    proxy = await guard(ADS, OPA)
    assert (await proxy.call("align_ecpm_floors", adUnitId="feed", targetFloor=2))["status"] == "planned"
    assert (await proxy.call("align_ecpm_floors", adUnitId="feed", targetFloor=20))["status"] == "needs_approval"
    assert (await proxy.apply("align_ecpm_floors", adUnitId="feed", targetFloor=20))["status"] == "applied"
    assert ads.floors["feed"] == {"a": 20}

    contracted = await proxy.call("disable_mediation_group", groupId="g2")
    assert contracted == {"status": "denied", "reason": "This group is under contract and cannot be disabled."}
    auditor = Caller("audit", ("auditor",))
    assert await proxy.call("list_ad_units", auditor) == {"adUnits": ["home", "feed"]}
    assert (await proxy.call("align_ecpm_floors", auditor, adUnitId="feed", targetFloor=3))["status"] == "denied"
    assert (ads.disabled, ads.floors["feed"]) == ([], {"a": 20})


async def test_it_can_gate_a_read_and_cannot_loosen_a_gate(opa, store, guard):
    await opa('decision := {"gate": "confirm"} if { input.risk == "read" } else := {"gate": "allow"}')
    proxy = await guard(STORE, OPA)
    assert "confirmToken" in proxy.tools["get"]["inputSchema"]["properties"]
    assert (await proxy.call("delete", key="a"))["status"] == "needs_approval"
    assert ((await proxy.call("get", key="a"))["status"], store.calls) == ("needs_confirmation", [])
    assert await proxy.apply("get", key="a") == {"value": 1}

    lean = await guard(STORE, OPA.replace('}",', '}", gates: [],'))
    assert list(lean.tools["get"]["inputSchema"]["properties"]) == ["key"]
    assert "`opa.gates`" in (await lean.call("get", key="a"))["reason"]


async def test_it_sees_the_call_and_late_arguments_before_they_are_sent(opa, store, guard):
    server = await opa('decision := {"gate": "deny", "reason": json.marshal(input)}')
    proxy = await guard(STORE, OPA, MOVE)
    assert (await proxy.call("copy", Caller("agent", ("ops",))))["reason"] == (
        '{"args":{"value":1},"caller":{"id":"agent","roles":["ops"]},'
        '"gate":"preview","risk":"reversible","tool":"s.create","via":"copy"}'
    )
    # The rollback's own `delete` would be refused too, were it asked.
    await upload(server, 'decision := {"gate": "deny"} if { input.args.key } else := {}')
    assert (await proxy.apply("copy"))["status"] == "rolled_back"
    assert (store.called("put"), sorted(store.data)) == ([], ["a", "b", "c"])


async def test_anything_but_a_clear_answer_denies(opa, store, guard):
    server = await opa("decision := {}")
    proxy = await guard(STORE, OPA, "gates: {reversible: confirm}")
    token = (await proxy.call("put", key="a", value=9))["confirmToken"]
    for rego, cause in [
        ("other := 1", "is undefined"),
        ("default decision := {}\ndecision := {} if to_number(input.tool) > 0", "HTTP 500"),
        ("decision := true", "must answer"),
        ('decision := {"allow": false}', "must answer"),
        ('decision := {"gate": ["allow"]}', "must answer"),
        (None, "cannot be reached"),
    ]:
        if rego:
            await upload(server, rego)
        else:
            server.process.kill()
            await server.exited()
        for answer in (await proxy.call("get", key="a"), await proxy.call("put", key="a", value=9, confirmToken=token)):
            assert (answer["status"], cause in answer["reason"]) == ("denied", True), answer
    assert store.calls == []


async def test_a_slow_server_denies(store, guard, stack):
    async def never(request):
        await asyncio.Future()

    app = web.Application()
    app.router.add_post("/v1/data/cutonce/decision", never)
    url = await stack.enter_async_context(hosting(app, "127.0.0.1:0"))
    answer = await (await guard(STORE, f"opa: {{url: '{url}', timeout: 50ms}}")).call("get", key="a")
    assert (answer["status"], "within 0.05 s" in answer["reason"], store.calls) == ("denied", True, [])


async def test_neither_a_script_nor_the_undoable_gate_gets_round_it(opa, store, guard):
    await opa(
        'decision := {"gate": "approve"} if { input.args.value == 7 } '
        'else := {"gate": "preview"} if { input.args.value == 6 } '
        'else := {"gate": "deny"} if { input.args.key == "c" } else := {}'
    )
    undo = "tools: {s.put: {undo: {call: s.put, with: {key: a, value: 1}}}}"
    proxy = await guard(STORE, OPA, undo, "builtins: [script]\ngates: {undoable: allow}")
    assert [(await proxy.call("put", key="a", value=n))["status"] for n in (6, 7)] == ["planned", "needs_approval"]
    for code, status in [
        ('put(key="a", value=5)\nput(key="b", value=7)', "needs_approval"),
        ('put(key="c", value=5)', "denied"),
        ('try:\n    get(key="c")\nexcept Exception:\n    pass', "denied"),
    ]:
        assert (await proxy.call("script", code=code))["status"] == status
    assert store.calls == []
    assert (await proxy.call("put", key="a", value=5), store.data["a"]) == ({"key": "a"}, 5)
