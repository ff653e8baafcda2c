"""An undo keeps later work, says what it cannot do, and can be finished."""

import json
import os
import sys
from pathlib import Path

import pytest

from tests.support.fake import Store
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce
from tests.support.programs import ROOT

BEFORE = {"a": 1.5, "b": 0.5, "c": 3.0}
FREE = "gates: {reversible: allow}\nbuiltins: [batch, undo]"
PUT = """
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    undo: {call: s.put, with: {key: "${{ args.key }}", value: "${{ old.data.value }}"}}
"""


async def align(proxy, floor, unit="home"):
    return (await proxy.apply("align_ecpm_floors", adUnitId=unit, targetFloor=floor))["planId"]


async def put(proxy, key, value):
    return (await proxy.result("put", key=key, value=value))["_meta"]["cutonce/planId"]


def undo(proxy, run, *flags):
    return cutonce("undo", run, "-c", proxy.path, "--yes", *flags)


async def test_a_later_run_is_named_and_only_force_overwrites_it(ads, guard, either_ledger):
    proxy = await guard(ADS)
    first, later = await align(proxy, 5), await align(proxy, 7)
    await align(proxy, 9, "feed")
    refused = await undo(proxy, first)
    assert (refused.returncode, later in refused.stderr, ads.floors["home"]) == (1, True, dict.fromkeys("abc", 7))
    forced = await undo(proxy, first, "--force")
    assert "Nothing checks whether someone else" in forced.stdout
    assert (forced.returncode, ads.floors["home"]) == (0, BEFORE)


async def test_undos_undone_runs_and_other_subjects_do_not_count(store, guard):
    proxy = await guard(STORE, PUT, FREE)
    first, second, _ = await put(proxy, "a", 5), await put(proxy, "a", 7), await put(proxy, "b", 5)
    assert second in (await proxy.call("undo", planId=first))["reason"]
    assert (await proxy.call("undo", planId=first, force=True))["status"] == "invalid"
    assert [(await proxy.call("undo", planId=run))["status"] for run in (second, first)] == ["applied", "applied"]
    assert store.data == {"a": 1, "b": 5, "c": 3}


async def test_a_write_that_changed_nothing_still_has_its_subject(store, guard):
    proxy = await guard(STORE, PUT, FREE)
    first, later = await put(proxy, "a", 1), await put(proxy, "a", 7)
    assert (later in (await proxy.call("undo", planId=first))["reason"], store.data["a"]) == (True, 7)


@pytest.mark.parametrize(("touches", "status"), [("'all/' + args.key", "applied"), ("'all'", "invalid")])
async def test_touches_says_what_is_the_same_thing(store, guard, touches, status):
    proxy = await guard(STORE, f'{PUT}    touches: "{touches}"', FREE)
    first, _ = await put(proxy, "a", 5), await put(proxy, "b", 5)
    assert (await proxy.call("undo", planId=first))["status"] == status
    assert json.loads((await cutonce("show", first, "--json")).stdout)["subject"][0].startswith("all")


async def test_an_empty_subject_matches_nothing(store, guard):
    proxy = await guard(
        STORE, "tools: {s.create: {undo: {call: s.delete, with: {key: '${{ result.data.key }}'}}}}", FREE
    )
    first = (await proxy.result("create", value=1))["_meta"]["cutonce/planId"]
    await proxy.call("create", value=1)
    assert ((await proxy.call("undo", planId=first))["status"], sorted(store.data)) == ("applied", [*"abc", "id2"])


async def test_an_undo_that_stops_is_partly_done_and_can_be_finished(ads, guard):
    proxy = await guard(ADS)
    run = await align(proxy, 5)
    ads.fail("set_ecpm_floor", at=2)
    stopped = await undo(proxy, run)
    assert ("partly undone" in stopped.stderr, ads.floors["home"]) == (True, {"a": 5, "b": 5, "c": 3.0})
    assert "partly undone" in (await cutonce("show", run)).stdout
    ads.calls.clear()
    assert ((await undo(proxy, run)).returncode, ads.floors["home"]) == (0, BEFORE)
    assert [call["network"] for call in ads.called("set_ecpm_floor")] == ["b", "a"]
    assert await proxy.ledger.plans.waiting() == []


@pytest.mark.parametrize(("fault", "finishes"), [("error", True), ("swallow", False)])
async def test_no_write_of_an_undo_is_sent_twice(store, guard, fault, finishes):
    steps = """
    tools:
      s.put:
        undo:
          - {call: s.create, with: {value: first}}
          - {forEach: "['x', 'y', 'z']", call: s.create, with: {value: "${{ item }}"}}
          - {call: s.create, with: {value: "${{ args.key }}"}}
    """
    proxy = await guard(STORE, steps, "gates: {reversible: allow}\nbuiltins: [undo]")
    run = await put(proxy, "last", 0)
    store.fail("create", fault, at=3)
    assert "partly undone" in (await proxy.call("undo", planId=run))["next"]
    again = await proxy.call("undo", planId=run)
    created = [value for key, value in store.data.items() if key.startswith("id")]
    if finishes:
        assert (again["status"], created) == ("applied", ["first", "x", "y", "z", "last"])
    else:
        assert ("may already have run" in again["reason"], created) == (True, ["first", "x"])


async def test_a_failed_rollback_shows_the_old_values_and_can_be_tried_again(ads, guard):
    proxy = await guard(ADS)
    for at in (3, 4):
        ads.fail("set_ecpm_floor", at=at)
    answer = await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=5)
    run = answer["planId"]
    assert (answer["status"], ads.floors["home"]) == ("needs_attention", {"a": 1.5, "b": 5, "c": 3.0})
    steps = json.loads((await cutonce("show", run, "--json")).stdout)["steps"]
    old = {"tool": "ads.set_ecpm_floor", "args": {"adUnitId": "home", "network": "b", "floor": 0.5}}
    assert [step.get("undo") for step in steps] == [None, [old], None]
    assert "floor: 0.5" in (await cutonce("show", run)).stdout.partition("to put it back")[2]
    assert ((await undo(proxy, run)).returncode, ads.floors["home"]) == (0, BEFORE)
    assert (await proxy.ledger.plans.get(run)).state == "resolved"


async def test_an_undo_says_what_stays(store, guard):
    proxy = await guard(STORE, f"{PUT}    leaves: Its history.\n  s.create: {{leaves: The new key.}}", FREE)
    partly = await undo(proxy, await put(proxy, "a", 5))
    assert ("and stays:\n  Its history." in partly.stdout, store.data["a"]) == (True, 1)
    await proxy.call("create", value=1)
    nothing = await undo(proxy, (await proxy.ledger.plans.history(1))[0].id)
    assert (nothing.returncode, nothing.stdout) == (1, "")
    assert nothing.stderr == "Nothing of this run can be taken back. This stays: The new key.\n"


async def test_a_batch_and_its_undo_belong_to_the_backends_that_they_use(store, host, guard):
    await host(Store(), "T_URL")
    both = STORE.replace("rules:", '  t: {url: "${T_URL}", prefix: t_}\nrules:')
    gates = "gates: {reversible: confirm}\nbuiltins: [batch, undo]"
    calls = [{"tool": "put", "args": {"key": "a", "value": 5}}]
    wide, narrow = await guard(both, PUT, gates), await guard(STORE, PUT, gates)
    run = (await wide.call("batch", calls=calls))["confirmToken"]
    assert ((await narrow.call("batch", calls=calls, confirmToken=run))["status"], store.data["a"]) == ("applied", 5)
    token = (await wide.call("undo", planId=run))["confirmToken"]
    assert ((await narrow.call("undo", planId=run, confirmToken=token))["status"], store.data["a"]) == ("applied", 1)


async def test_from_another_folder_it_finds_the_policy_or_says_what_is_missing(ads, guard):
    proxy = await guard(ADS)
    run = await align(proxy, 5)
    Path("elsewhere").mkdir()
    (other := Path("other.yaml")).write_text("version: 1")
    assert f"`-c {proxy.path}`" in (await cutonce("undo", run, "-c", other)).stderr
    moved = proxy.path.rename("moved.yaml")
    assert proxy.path.name in (await cutonce("undo", run, cwd="elsewhere")).stderr
    moved.rename(proxy.path)
    await cutonce("undo", run, "--yes", cwd="elsewhere", check=True)
    assert ads.floors["home"] == BEFORE


async def test_it_waits_for_a_server_that_starts_late(guard, monkeypatch):
    script = Path("server.py")
    script.write_text(
        "import os, time\nfrom mcp.server.mcpserver import MCPServer\n"
        "time.sleep(0.3 * os.path.exists('slow'))\nserver = MCPServer('s')\n"
        "@server.tool()\ndef put(value: str) -> str:\n    open('value', 'w').write(value)\n"
        "    return 'ok'\nserver.run()"
    )
    policy = f"""
    version: 1
    backends: {{s: {{command: {sys.executable}, args: [{os.path.abspath(script)}]}}}}
    rules: [{{tools: s.put, risk: reversible, gate: allow}}]
    tools: {{s.put: {{undo: {{call: s.put, with: {{value: old}}}}}}}}
    server: {{startupWait: "${{WAIT:-60s}}"}}
    """
    proxy = await guard(policy)
    run = (await proxy.result("put", value="new"))["_meta"]["cutonce/planId"]
    Path("slow").touch()
    monkeypatch.setenv("WAIT", "1ms")
    assert ((await undo(proxy, run)).returncode, Path("value").read_text()) == (0, "old")


@pytest.mark.parametrize("source", ["README.md", "proxy/cutonce/demo/ads.yaml"])
async def test_the_first_undos_that_people_see_keep_an_outside_change(ads, guard, source):
    text = (ROOT / source).read_text()
    if readme := source == "README.md":
        text = text.split("```yaml\n")[1].split("```")[0]
    proxy = await guard(text)
    run = (await proxy.apply("align_floors", unit="home", floor=5))["planId"] if readme else await align(proxy, 5)
    ads.floors["home"]["a"] = 9
    refused = await undo(proxy, run)
    assert ("floor/home/a has changed since" in refused.stderr, ads.floors["home"]) == (True, {"a": 9, "b": 5, "c": 5})
    ads.floors["home"]["a"] = 5
    assert ("Nothing checks" in (await undo(proxy, run)).stdout, ads.floors["home"]) == (False, BEFORE)
