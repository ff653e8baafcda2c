"""The series that the alerts and the dashboard watch."""

import aiohttp
import pytest
from aiohttp import web

from cutonce.approvals import actions
from cutonce.calls.caller import Caller
from cutonce.ledger.freezes import Freeze
from cutonce.server.app import hosting
from tests.support.harness import STORE
from tests.support.programs import free_port


async def test_the_ledgers_gauges(either_ledger, store, guard):
    proxy = await guard(
        STORE.replace("risk: reversible", "risk: reversible, gate: allow"),
        "budgets: {puts: {tools: s.put, amount: args.value, max: 10, window: 1h}}",
        f"approvals: {{webhook: 'http://127.0.0.1:{free_port()}'}}",
    )

    async def measured():
        assert await proxy.proxy.measure()
        names = ("grants_in_force", "freezes_in_force", "events_undelivered", "applies_running")
        return [
            *(proxy.metric(f"cutonce_{each}") for each in names),
            proxy.metric("cutonce_budget_used_ratio", budget="puts"),
        ]

    assert (await measured(), proxy.metric("cutonce_oldest_approval_age_seconds")) == ([0, 0, 0, 0, 0], 0)
    for name, value in (("ann", 3), ("bob", 4), ("ann", 2)):
        await proxy.result("put", Caller(name), key="a", value=value)
    first = (await proxy.call("delete", key="a"))["confirmToken"]
    proxy.clock.ahead = 300
    await proxy.call("delete", key="b")
    proxy.clock.ahead = 400
    await measured()
    assert proxy.metric("cutonce_oldest_approval_age_seconds") == pytest.approx(400, abs=40)

    await actions.approve(proxy.ledger, await proxy.ledger.plans.find(first), "dana", grant_for=600)
    await proxy.ledger.freezes.add(Freeze(proxy.clock(), "dana"), "command")
    assert await measured() == [1, 1, 2, 0, 0.5]
    assert proxy.metric("cutonce_oldest_approval_age_seconds") == pytest.approx(100, abs=40)


async def test_a_backend_that_answers_401_is_counted(stack, guard, tmp_path):
    async def refuse(request):
        return web.json_response({"error": "bad key"}, status=401)

    app = web.Application()
    app.router.add_get("/things", refuse)
    url = await stack.enter_async_context(hosting(app, "127.0.0.1:0"))
    (tmp_path / "api.yaml").write_text(
        "openapi: 3.1.0\ninfo: {title: t, version: '1'}\npaths: {/things: {get: {operationId: list_things}}}"
    )
    proxy = await guard(f"{{version: 1, backends: {{api: {{openapi: api.yaml, url: '{url}'}}}}}}")
    assert proxy.metric("cutonce_backend_unauthorized_total", backend="api") == 0
    assert (await proxy.result("list_things"))["isError"]
    assert proxy.metric("cutonce_backend_unauthorized_total", backend="api") == 1


async def test_a_wrong_credential_is_counted_and_a_missing_one_is_not(store, guard):
    proxy = await guard(STORE, "auth: {agents: {bot: {key: bot-0123456789abcdef}}}", http=True)
    for path, key in (
        ("v1/tools", ""),
        ("v1/tools", "bot-0123456789abcdef"),
        ("v1/tools", "wrong"),
        ("console/sign-in?code=x", ""),
    ):
        async with aiohttp.request("GET", f"{proxy.url}/{path}", headers={"X-API-Key": key}):
            pass
    assert [proxy.metric("cutonce_failed_sign_ins_total", kind=each) for each in ("key", "token", "link")] == [1, 0, 1]
