"""No answer lets an agent or an approver believe the wrong thing about what was written."""

import json
import os
import resource
from pathlib import Path

import aiohttp
import pytest

from cutonce.backends.launcher import Launcher
from cutonce.ledger.records import LedgerError
from cutonce.policy.loading import load_text
from tests.support.fake import Store
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce, serving

CONFIRMED = "gates: {reversible: confirm}"


@pytest.mark.parametrize("gate", ["allow", "preview", "confirm", "approve"])
async def test_a_plan_begins_by_saying_that_it_is_not_done(store, guard, gate):
    proxy = await guard(STORE, f"gates: {{reversible: {gate}}}")
    answer = await proxy.call("put", key="a", value=5, dryRun=True)
    assert (next(iter(answer.items())), store.data["a"]) == (("notice", "Not done yet: this is only a plan."), 1)


async def test_a_preview_tells_the_agent_not_to_report_it_as_done(store, guard):
    answer = await (await guard(STORE)).call("put", key="a", value=5)
    assert answer["next"] == "Do not say that it is done. To apply this plan, repeat the call with dryRun: false."


async def test_a_repeat_of_a_call_that_ran_says_so_for_one_ttl(store, guard):
    proxy = await guard(STORE, "gates: {reversible: approve}")
    await proxy.apply("create", value=5)
    again = await proxy.call("create", value=5)
    assert "the same call already ran" in again["notice"]
    assert "The same call already ran" in (await cutonce("show", again["confirmToken"])).stdout
    assert "same call" not in (await proxy.call("create", value=6))["notice"]
    proxy.clock.ahead = 901
    assert "same call" not in (await proxy.call("create", value=5))["notice"]


async def test_a_blind_retry_of_a_write_with_an_unknown_outcome_needs_a_person(store, guard):
    proxy = await guard(STORE)
    store.fail("create", "drop")
    run = (await proxy.apply("create", value=5))["planId"]
    proxy.clock.ahead = 5000
    for _ in range(2):
        retry = await proxy.call("create", value=5, dryRun=False)
        assert (retry["status"], run in retry["notice"], "may have taken effect" in retry["notice"]) == (
            "needs_approval",
            True,
            True,
        )
    assert len(store.called("create")) == 1
    allowed = await guard(STORE, "gates: {reversible: allow}")
    assert await allowed.call("create", value=5) == {"key": "id2"}


async def test_a_run_that_a_person_closed_is_not_said_to_have_run(store, guard):
    proxy = await guard(STORE)
    store.fail("create", "drop")
    await cutonce("resolve", (await proxy.apply("create", value=5))["planId"])
    retry = await proxy.call("create", value=5, dryRun=False)
    assert ("may have taken effect" in retry["notice"], "already sent" in retry["reason"]) == (True, True)
    assert len(store.called("create")) == 1


async def test_with_a_public_address_the_next_step_is_a_link(store, guard):
    proxy = await guard(STORE, "server: {url: 'https://cutonce.example/'}")
    answer = await proxy.call("delete", key="a")
    assert f"https://cutonce.example/console/plans/{answer['confirmToken']}," in answer["next"]
    assert "cutonce approve" not in answer["next"]


async def test_a_token_is_not_called_failed_while_its_outcome_cannot_be_read(store, guard, monkeypatch):
    proxy = await guard(STORE, CONFIRMED)
    token = (await proxy.call("create", value=5))["confirmToken"]
    await proxy.call("create", value=5, confirmToken=token)

    async def down(*args, **options):
        raise LedgerError("down")

    with monkeypatch.context() as patch:
        patch.setattr(proxy.ledger.database, "transact", down)
        answer = await proxy.call("create", value=5, confirmToken=token)
    assert (answer["status"], "cannot be looked up" in answer["reason"]) == ("needs_attention", True)
    assert "same token" in answer["next"]
    assert (await proxy.call("create", value=5, confirmToken=token), len(store.called("create"))) == ({"key": "id1"}, 1)


async def test_a_token_for_other_backends_does_not_blame_its_arguments(store, host, guard):
    token = (await (await guard(STORE, CONFIRMED)).call("put", key="a", value=5))["confirmToken"]
    await host(Store(), "S_URL")
    answer = await (await guard(STORE, CONFIRMED)).call("put", key="a", value=5, confirmToken=token)
    assert (answer["status"], "environment" in answer["reason"], "arguments" in answer["reason"]) == (
        "invalid",
        True,
        False,
    )


@pytest.mark.parametrize(("name", "same"), [("TERM_SESSION_ID", True), ("TMUX_PANE", True), ("DATA_DIR", False)])
def test_what_a_terminal_changes_is_no_part_of_a_wrapped_server(monkeypatch, name, same):
    def handle(value):
        monkeypatch.setenv(name, value)
        file = load_text(b"{version: 1, backends: {s: {command: x}}}", "p", Path.cwd())
        return Launcher(inherit_environment=True).create("s", file)

    one, other = handle("1"), handle("2")
    assert (one.identity == other.identity) == same


async def test_an_allowed_write_advertises_no_schema_that_its_plan_would_break(store, guard):
    for name in ("get", "put"):
        store.tools[name]["outputSchema"] = {"type": "object", "required": ["key"]}
    proxy = await guard(STORE, "gates: {reversible: allow}")
    assert ["outputSchema" in proxy.tools[name] for name in ("get", "put")] == [True, False]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="only Linux can limit the files of another process")
async def test_on_a_full_disk_it_is_not_ready_and_the_stranded_run_is_listed(ads, write_policy):
    async with serving(write_policy(ADS, "gates: {reversible: allow}")) as server:

        def set_ecpm_floor(adUnitId: str, network: str, floor: float):
            resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
            return {}

        ads.tool(set_ecpm_floor)
        answer = await server.call("align_ecpm_floors", adUnitId="home", targetFloor=2)
        async with aiohttp.request("GET", f"{server.url}/readyz") as reply:
            assert (answer["status"], reply.status) == ("needs_attention", 503)
        assert [each["id"] for each in json.loads((await cutonce("pending", "--json")).stdout)] == [answer["planId"]]
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        async with aiohttp.request("GET", f"{server.url}/readyz") as reply:
            assert reply.status == 200


async def test_a_mistyped_ledger_is_an_error_and_is_not_made(either_ledger):
    for _ in range(2):
        done = await cutonce("pending")
        assert (done.returncode, "There is no ledger at" in done.stderr) == (1, True)
    assert os.listdir() == []


async def test_previews_make_room_and_only_tokens_fill_the_limit(store, host, guard):
    limit = "limits: {pendingPerCaller: 2}"
    proxy = await guard(STORE, limit)
    assert [(await proxy.call("put", key="a", value=i))["status"] for i in (7, 8, 9)] == ["planned"] * 3
    await proxy.call("put", key="a", value=8, dryRun=False)
    assert ((await proxy.call("put", key="a", value=7, dryRun=False))["status"], store.data["a"]) == ("planned", 8)
    assert [(await proxy.call("delete", key=key))["status"] for key in "abc"] == [*["needs_approval"] * 2, "denied"]
    assert await proxy.apply("put", key="b", value=9) == {"key": "b"}
    await host(Store(), "S_URL")
    assert (await (await guard(STORE, limit)).call("delete", key="c"))["status"] == "needs_approval"
