"""Promise 9, and what a good reload keeps."""

import asyncio
import gc
import os
import signal
import weakref

import aiohttp
import pytest
from mcp import Client

from cutonce.proxy.reload import Reloader
from tests.support.fake import Store
from tests.support.harness import ADS, STORE, join
from tests.support.processes import eventually, serving

ALIGN = {"adUnitId": "home", "targetFloor": 2}
NO_GETS = "deny: [{tools: s.get}]"


async def reload(guarded, *parts):
    guarded.path.write_text(join(*parts))
    return await Reloader(guarded.proxy).reload()


def handshakes(fake):
    return sum(message.get("method") == "initialize" for message, _ in fake.requests)


async def test_new_rules_hold_and_an_unchanged_backend_keeps_running(store, guard):
    proxy = await guard(STORE)
    assert await reload(proxy, STORE, NO_GETS)
    assert ((await proxy.call("get", key="a"))["status"], "get" in proxy.tools) == ("denied", False)
    assert (await proxy.call("keys"), handshakes(store)) == ({"keys": ["a", "b", "c"]}, 1)


@pytest.mark.parametrize(
    ("bad", "logged"),
    [
        ("", "The file is empty"),
        (STORE + "rulez: []", "Did you mean `rules`?"),
        (STORE.replace("rules:", '  twin: {url: "${S_URL}"}\nrules:'), "clashes"),
        (STORE + "tools: {s.delet: {hidden: true}}", "Did you mean `s.delete`?"),
        (STORE + "tools: {s.put: {fixed: {keys: a}}}", "Did you mean `key`?"),
    ],
)
async def test_a_bad_reload_changes_nothing(store, guard, caplog, bad, logged):
    proxy = await guard(STORE, NO_GETS)
    before = proxy.tools
    assert not await reload(proxy, bad)
    assert (proxy.tools, proxy.metric("cutonce_policy_reload_success")) == (before, 0)
    assert "the old policy stays" in caplog.text and logged in caplog.text
    assert ((await proxy.call("get", key="a"))["status"], store.calls) == ("denied", [])
    assert await reload(proxy, STORE)
    assert (await proxy.call("get", key="a"), proxy.metric("cutonce_policy_reload_success")) == ({"value": 1}, 1)


async def test_a_backend_that_is_replaced_is_let_go(store, guard):
    policy = 'version: 1\nbackends: {s: {url: "${S_URL}", timeout: 1h}}'
    proxy = await guard(policy)
    await proxy.call("keys")
    old = weakref.ref(proxy.proxy.runtime.handles["s"].backend)
    assert await reload(proxy, policy.replace("1h", "2h"))
    await proxy.call("keys")

    def is_gone():
        gc.collect()
        return old() is None

    await eventually(is_gone, 10)


async def test_an_error_that_stands_already_holds_up_no_edit(store, guard):
    lost = "tools: {s.gone: {hidden: true}}"
    proxy = await guard(STORE, lost)
    assert await reload(proxy, STORE, NO_GETS, lost)
    assert ((await proxy.call("get", key="a"))["status"], store.calls) == ("denied", [])


async def test_a_running_apply_finishes_under_its_own_policy_and_backend(ads, host, guard):
    await host(Store(), "S_URL")
    proxy = await guard(ADS)
    old = proxy.proxy.runtime.handles["ads"].backend
    ads.fail("set_ecpm_floor", release := asyncio.Event(), at=2)
    applying = asyncio.create_task(proxy.apply("align_ecpm_floors", **ALIGN))
    await eventually(lambda: len(ads.called("set_ecpm_floor")) == 2)
    assert await reload(proxy, STORE)
    assert "align_ecpm_floors" not in proxy.tools
    release.set()
    assert ((await applying)["status"], ads.floors["home"]) == ("applied", {"a": 2, "b": 2, "c": 2})
    await eventually(lambda: old.problem == "it was shut down")


async def test_a_call_that_waits_for_approval_meets_the_new_policy(store, guard):
    proxy = await guard(STORE)
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    waiting = await proxy.waiting("delete", key="a", confirmToken=token)
    assert await reload(proxy, STORE, "deny: [{tools: s.delete, when: args.key == 'a'}]")
    await proxy.approve(token)
    assert ((await waiting)["status"], store.calls) == ("denied", [])
    assert [row["status"] for row in await proxy.log()] == ["needs_approval", "denied"]


async def test_a_stricter_gate_makes_a_preview_stale(store, guard):
    proxy = await guard(STORE)
    await proxy.call("put", key="a", value=9)
    assert await reload(proxy, STORE, "gates: {reversible: approve}")
    assert ((await proxy.call("put", key="a", value=9, dryRun=False))["status"], store.calls) == ("stale", [])


async def test_saving_and_sighup_both_reload_and_clients_are_told(store, write_policy, tmp_path):
    path, told = write_policy(STORE), []

    async def hear(message):
        told.append(getattr(message, "method", None))

    async with serving(path) as server, Client(f"{server.url}/mcp", mode="legacy", message_handler=hear) as client:
        assert "get" in [tool.name for tool in (await client.list_tools()).tools]
        (tmp_path / "draft").write_text(join(STORE, NO_GETS, "limits: {sessions: 5}"))
        os.replace(tmp_path / "draft", path)
        await eventually(lambda: "`limits.sessions` takes effect at the next start" in server.log)
        assert "get" not in [tool.name for tool in (await client.list_tools()).tools]
        told.clear()
        server.process.send_signal(signal.SIGHUP)
        await eventually(lambda: "notifications/tools/list_changed" in told)

        path.unlink()
        await eventually(lambda: "the old policy stays" in server.log)
        async with aiohttp.request("GET", f"{server.url}/metrics") as reply:
            assert "cutonce_policy_reload_success 0.0" in await reply.text()
        assert (await client.call_tool("get", {"key": "a"})).is_error
    assert store.calls == []
