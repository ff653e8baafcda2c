"""`approvals.inClient`, with the official client in both eras."""

import asyncio
import json

import pytest
from mcp import Client
from mcp.types import ElicitResult

from tests.support.harness import ADS

IN_CLIENT = "approvals: {inClient: true}"
both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


async def disable(proxy, mode, person, **more):
    """Returns the answer, and the messages that the person was shown."""
    shown = []

    async def elicit(context, params):
        shown.append(params.message)
        return await person() if callable(person) else person

    async with Client(f"{proxy.url}/mcp", mode=mode, elicitation_callback=elicit if person else None) as client:
        result = await client.call_tool("disable_mediation_group", {"groupId": "g1", **more})
    return json.loads(result.content[0].text), shown


def typed(decision, **more):
    return ElicitResult(action="accept", content={"decision": decision, **more})


@both_eras
async def test_a_typed_word_approves_or_rejects_within_the_call(ads, guard, mode):
    proxy = await guard(ADS, IN_CLIENT, http=True)
    answer, [shown] = await disable(proxy, mode, typed(" Approve"))
    assert (answer, ads.disabled) == ({"disabled": "g1"}, ["g1"])
    assert "1. ads.disable_group (destructive, no undo)\n  groupId: g1\n\nImpact\n  revenueShare: 0.31" in shown

    answer, _ = await disable(proxy, mode, typed("reject", reason="Once is enough."))
    assert (answer["status"], answer["reason"], ads.disabled) == ("rejected", "Once is enough.", ["g1"])


@both_eras
async def test_anything_else_leaves_the_plan_pending(ads, guard, mode):
    proxy = await guard(ADS, IN_CLIENT, http=True)
    unseen = [ElicitResult(action=action) for action in ("accept", "decline", "cancel")]
    for person in [
        None,
        *unseen,
        typed(""),
        typed(True),
        ElicitResult(action="cancel", content={"decision": "approve"}),
    ]:
        answer, _ = await disable(proxy, mode, person)
        assert (answer["status"], ads.disabled) == ("needs_approval", [])
    await proxy.approve(answer["confirmToken"])
    assert await disable(proxy, mode, typed("reject"), confirmToken=answer["confirmToken"]) == ({"disabled": "g1"}, [])


@both_eras
@pytest.mark.parametrize(("policy", "more"), [("", {}), (IN_CLIENT, {"dryRun": True})])
async def test_nobody_is_asked_by_default_or_in_a_preview(ads, guard, mode, policy, more):
    answer, shown = await disable(await guard(ADS, policy, http=True), mode, typed("approve"), **more)
    assert (answer["status"], shown, ads.disabled) == ("needs_approval", [], [])


@both_eras
async def test_an_answer_is_for_the_plan_that_was_shown(ads, guard, mode):
    async def approve_too_late():
        decision, ads.shares["g1"] = "approve" if ads.shares["g1"] < 0.9 else "", 0.9
        return typed(decision)

    answer, _ = await disable(await guard(ADS, IN_CLIENT, http=True), mode, approve_too_late)
    assert (answer["impact"], answer["applied"], ads.disabled) == ({"revenueShare": 0.9}, False, [])


async def test_an_unanswered_form_does_not_hold_the_call(ads, guard):
    proxy = await guard(ADS, "approvals: {inClient: true, wait: 100ms}", http=True)
    answer, _ = await disable(proxy, "legacy", asyncio.Future)
    assert (answer["status"], len(await proxy.ledger.plans.waiting())) == ("needs_approval", 1)
