"""The ads example, as written, through the official client."""

import json

import pytest
from mcp import Client

from tests.support.harness import ADS, EXAMPLES
from tests.support.processes import cutonce, serving

HOME = {"adUnitId": "home", "targetFloor": 1.5}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_whole_story(ads, mode):
    async with serving(EXAMPLES / "ads.yaml") as proxy, Client(proxy.url + "/mcp", mode=mode) as client:
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["list_ad_units", "disable_mediation_group", "align_ecpm_floors"]

        preview = (await client.call_tool("align_ecpm_floors", HOME)).structured_content
        assert preview["plan"] == [{"network": "b", "from": 0.5, "to": 1.5}, {"network": "c", "from": 3.0, "to": 1.5}]
        assert (preview["status"], preview["applied"], ads.called("set_ecpm_floor")) == ("planned", False, [])

        applied = (await client.call_tool("align_ecpm_floors", HOME | {"dryRun": False})).structured_content
        assert (applied["status"], applied["applied"]) == ("applied", True)
        assert ads.floors["home"] == {"a": 1.5, "b": 1.5, "c": 1.5}

        held = (await client.call_tool("disable_mediation_group", {"groupId": "g1"})).structured_content
        token = held.pop("confirmToken")
        assert f"`cutonce approve {token}`" in held.pop("next")
        assert held == {
            "notice": "Not done yet: this is only a plan.",
            "status": "needs_approval",
            "applied": False,
            "planId": token,
            "plan": [{"tool": "ads.disable_group", "args": {"groupId": "g1"}}],
            "impact": {"revenueShare": 0.31},
        }
        assert (await cutonce("approve", token[:6], "--yes")).returncode == 0
        assert ads.disabled == []

        done = await client.call_tool("disable_mediation_group", {"groupId": "g1", "confirmToken": token})
        assert json.loads(done.content[0].text) == {"disabled": "g1"}
        assert (done.meta["cutonce/planId"], ads.disabled) == (token, ["g1"])


async def test_each_tool_advertises_only_what_its_gate_needs(ads, guard):
    ads.tools["disable_group"]["outputSchema"] = ads.tools["list_ad_units"]["outputSchema"] = {"type": "object"}
    tools = (await guard(ADS)).tools
    assert tools["list_ad_units"] == ads.tools["list_ad_units"]
    assert list(tools["disable_mediation_group"]["inputSchema"]["properties"]) == ["groupId", "confirmToken"]
    assert "outputSchema" not in tools["disable_mediation_group"]
    intent = tools["align_ecpm_floors"]["inputSchema"]["properties"]
    assert (list(intent), intent["dryRun"]["default"]) == (["adUnitId", "targetFloor", "dryRun"], True)


async def test_nothing_to_do_is_unchanged(ads, guard):
    answer = await (await guard(ADS)).call("align_ecpm_floors", adUnitId="feed", targetFloor=1)
    assert answer == {"status": "unchanged", "applied": False, "plan": []}


async def test_a_rewritten_call_answers_with_the_plan_and_the_call_that_applies_it(ads, guard):
    proxy = await guard(ADS)
    for _ in range(2):
        answer = await proxy.call("set_ecpm_floor", adUnitId="home", network="a", floor=2, dryRun=False)
        assert (answer["status"], len(answer["plan"]), ads.called("set_ecpm_floor")) == ("planned", 3, [])
    advised = json.loads(answer["next"].partition("`align_ecpm_floors` with ")[2].rstrip("."))
    assert (await proxy.call("align_ecpm_floors", **advised))["status"] == "applied"
    assert ads.floors["home"] == {"a": 2, "b": 2, "c": 2}


async def test_a_replaced_tool_points_to_its_intent(ads, guard):
    answer = await (await guard(ADS)).call("get_ecpm_floors", adUnitId="home")
    assert (answer["status"], ads.calls) == ("denied", [])
    assert "`align_ecpm_floors`" in answer["reason"]


async def test_a_failed_third_write_rolls_back_in_reverse(ads, guard):
    proxy = await guard(ADS)
    ads.fail("set_ecpm_floor", at=3)
    answer = await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=2)
    assert (answer["status"], answer["reason"]) == ("rolled_back", "`ads.set_ecpm_floor` failed: injected")
    sent = [(call["network"], call["floor"]) for call in ads.called("set_ecpm_floor")]
    assert sent == [("a", 2), ("b", 2), ("c", 2), ("b", 0.5), ("a", 1.5)]
    assert ads.floors["home"] == {"a": 1.5, "b": 0.5, "c": 3.0}


async def test_every_call_is_counted_and_logged(ads, guard):
    proxy = await guard(ADS)
    await proxy.call("list_ad_units")
    await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=2)
    await proxy.call("made_up_by_the_agent")
    rows = [(row["tool"], row["risk"], row["status"]) for row in await proxy.log()]
    assert rows == [
        ("list_ad_units", "read", "passed"),
        ("align_ecpm_floors", "reversible", "planned"),
        ("align_ecpm_floors", "reversible", "applied"),
        ("made_up_by_the_agent", None, "invalid"),
    ]
    for tool, risk, status in [*rows[:3], ("unknown", "unknown", "invalid")]:
        assert proxy.metric("cutonce_calls_total", tool=tool, risk=risk, status=status) == 1
    assert proxy.metric("cutonce_backend_calls_total", backend="ads", outcome="ok") == len(ads.calls)
    assert proxy.metric("cutonce_round_trips_saved_total") == 2
