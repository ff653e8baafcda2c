"""The commands that people decide with, against a proxy that shares their ledger."""

import asyncio
import json
import re
from pathlib import Path

from click.testing import CliRunner

from cutonce import cli
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce

HOSTILE = "a\x1b[2J\r\u202e[bold]\nPlan 1234  approved"


async def command(*args, typed=None, fails=False):
    """Runs a command in this process, which spares each a second of imports."""
    done = await asyncio.to_thread(CliRunner().invoke, cli.main, args, input=typed, catch_exceptions=False)
    assert done.exit_code == fails, done.output
    return json.loads(done.stdout) if "--json" in args else done.output


async def test_approving_shows_the_real_calls_and_asks(ads, guard):
    proxy = await guard(ADS, "#\n    gate: approve\napprovals: {wait: 0s}")
    align = {"adUnitId": "feed", "targetFloor": 2}
    token = (await proxy.call("align_ecpm_floors", **align))["confirmToken"]
    assert re.search(rf"{token} +pending .* local +align_ecpm_floors", await command("pending"))
    [listed] = await command("pending", "--json")
    assert (listed["id"], listed["args"], listed["calls"][0]["tool"]) == (token, align, "ads.set_ecpm_floor")
    assert await command("show", token[:8].upper(), "--json") == listed

    asked = await command("approve", token[:8], typed="n\n", fails=True)
    for words in ("Shown to the agent", "from: 1", "ads.set_ecpm_floor  (reversible, has an undo)", "127.0.0.1"):
        assert words in asked
    assert "--yes" in await command("approve", token, typed="", fails=True)
    assert (await proxy.call("align_ecpm_floors", **align, confirmToken=token))["status"] == "needs_approval"

    await command("approve", token, typed="y\n")
    assert "this one is approved" in await command("approve", token, "--yes", fails=True)
    assert (await command("pending", "--json"), ads.floors["feed"]) == ([], {"a": 1})
    await proxy.call("align_ecpm_floors", **align, confirmToken=token)
    shown = await command("show", token, "--json")
    assert (shown["status"], shown["steps"][0]["state"], ads.floors["feed"]) == ("applied", "done", {"a": 2})
    assert "this one is applied" in await command("reject", token, fails=True)


async def test_a_rejections_reason_reaches_the_agent(store, guard):
    proxy = await guard(STORE)
    token = (await proxy.call("delete", key="a"))["confirmToken"]
    await command("reject", token, "--reason", "Not before Monday.")
    assert "this one is rejected" in await command("approve", token, "--yes", fails=True)
    answer = await proxy.call("delete", key="a", confirmToken=token)
    assert (answer["status"], answer["reason"], store.calls) == ("rejected", "Not before Monday.", [])


async def test_a_run_that_needs_attention_is_pending_until_resolved(store, guard):
    proxy = await guard(STORE)
    store.fail("put", "drop")
    run = (await proxy.apply("put", key="a", value=9))["planId"]
    assert "needs_attention" in await command("pending")
    assert "s.put  unknown" in await command("show", run)
    await command("resolve", run, "--note", "It landed.")
    assert "this one is resolved" in await command("resolve", run, fails=True)
    assert (await command("show", run, "--json"))["reason"].endswith("Resolved: It landed.")
    assert "Nothing is waiting" in await command("pending")
    assert len(store.called("put")) == 1


async def test_what_an_agent_wrote_stays_text(store, guard):
    proxy = await guard(STORE, "tools: {s.delete: {impact: '${{ args }}'}}")
    await proxy.call(HOSTILE)
    token = (await proxy.call("delete", key=HOSTILE, **{HOSTILE: "x" * 500 + " Plan 1234"}))["confirmToken"]
    for args in (["pending"], ["log"], ["show", token], ["approve", token, "--yes"]):
        output = await command(*args)
        assert output.replace("\n", "").isprintable(), output
        assert "[bold]" in output
        assert not re.search("^Plan 1234", output, re.MULTILINE)
    assert (await command("show", token, "--json"))["args"]["key"] == HOSTILE
    assert "\x1b" not in await command("show", HOSTILE, fails=True)


async def test_the_log_filters_and_keeps_the_latest(store, guard):
    proxy = await guard(STORE)
    for key in ("a", "b", []):
        await proxy.call("get", key=key)
    await proxy.call("delete", key="a")
    assert [call["status"] for call in await command("log", "-n", "2", "--json")] == ["invalid", "needs_approval"]
    passed = await command("log", "--tool", "get", "--status", "passed", "--json")
    assert [call["args"] for call in passed] == [{"key": "a"}, {"key": "b"}]
    assert "no such calls" in await command("log", "--caller", "other")


async def test_an_id_must_name_one_plan(store, guard):
    proxy = await guard(STORE)
    firsts = [(await proxy.call("delete", key=str(i)))["confirmToken"][0] for i in range(17)]
    assert "More than one plan" in await command("approve", max(firsts, key=firsts.count), "--yes", fails=True)
    for verb, plan_id in (("show", "zz"), ("reject", ""), ("resolve", "%"), ("approve", "_")):
        assert "has no plan" in await command(verb, plan_id, fails=True)
    assert len(await command("pending", "--json")) == 17


async def test_the_ledger_may_be_new_named_by_a_policy_or_no_ledger_at_all(monkeypatch):
    monkeypatch.delenv("CUTONCE_LEDGER")
    assert (await command("pending", "--json"), await command("log", "--json")) == ([], [])
    Path("cutonce.yaml").write_text(STORE + "ledger: sqlite:///notes.txt")
    Path("notes.txt").write_text("not a database, " * 100)
    assert "notes.txt" in await command("pending", fails=True)
    assert Path("notes.txt").read_text() == "not a database, " * 100


async def test_the_demo_tells_its_story_and_leaves_nothing_behind():
    done = await cutonce("demo")
    said = re.findall(r"^  cutonce +(\w+)$", done.stdout, re.MULTILINE)
    assert (done.returncode, said) == (
        0,
        ["planned", "applied", "rolled_back", "planned", "needs_approval", "planned", "applied"],
    )
    before, after = re.findall(r"backend +feed: (.*)", done.stdout)
    assert before == after
    assert re.findall(r"enabled groups: (.*)", done.stdout) == ['["g1","g2"]', '["g2"]']
    planned, applied = map(json.loads, re.findall(r"floors in use: (.*)", done.stdout))
    assert (len(planned), applied) == (12, [2])
    assert re.findall(r"the proxy +(\d+) ", done.stdout) == ["5", "2"]
    assert list(Path().iterdir()) == []
