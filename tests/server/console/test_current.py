"""In Chromium, the console's pages say what is so, and go on doing that while they are open."""

import asyncio

from playwright.async_api import expect

from cutonce.approvals import actions
from cutonce.calls.answers import text_of
from cutonce.calls.caller import Caller
from cutonce.ledger.freezes import Freeze
from cutonce.ledger.records import State
from cutonce.server.console.sign_in import new_link
from cutonce.values.text import timestamp
from tests.server.console.test_busy_day import press, sign_in
from tests.support.approving import ALIGN, ALIGNED, AUTH, BOT, ask, repeat, state
from tests.support.harness import ADS, STORE
from tests.support.processes import cutonce, eventually

REFUNDING = """
gates: {reversible: allow}
intents:
  refund:
    apply:
      - {call: s.create, with: {value: 1}, leaves: The refund has been paid.}
      - {call: s.put, with: {key: a, value: 9}, undo: [{call: s.put, with: {key: a, value: 1}}]}
"""
CHAT = Caller("bot", session="chat")


async def held_run(proxy, backend, tool, call):
    """Starts a call whose write of `tool` waits. Gives its run, and a function that ends it and gives its answer."""
    backend.calls.clear()
    backend.fail(tool, held := asyncio.Event())
    running = asyncio.create_task(call)
    await eventually(lambda: backend.called(tool))

    async def finish():
        held.set()
        return await running

    return (await proxy.ledger.plans.in_state(State.RUNNING))[0], finish


async def test_the_page_of_a_refused_decision_follows_the_plan(ads, guard, page):
    proxy = await guard(ADS, AUTH, http=True)
    await page.route("**/pulse*", lambda route: route.abort())
    await sign_in(page, proxy, f"plans/{(token := await ask(proxy))}")
    await page.get_by_label("Reason for rejecting").fill("Too early.")
    await proxy.approve(token)
    await press(page, "Reject")
    await expect(page.get_by_text("Nothing has run yet")).to_be_visible()
    async with page.expect_response(f"**/plans/{token}"):
        await page.unroute("**/pulse*")
    await expect(page.get_by_role("alert")).to_contain_text("has just approved")
    await repeat(proxy, token)
    await expect(page.locator(".title .chip").first).to_have_text("Applied")
    await expect(page.get_by_role("alert")).to_have_count(0)
    await expect(page.locator("#unsent")).to_contain_text("Too early.")
    assert (
        await page.get_by_role("link", name="JSON").evaluate("link => link.pathname") == f"/console/plans/{token}/json"
    )


async def test_two_approvers_work_through_a_list_that_was_opened_empty(ads, guard, page):
    policy = ADS.replace("risk: destructive", "risk: destructive\n    approvers: {count: 2}")
    proxy, rows = await guard(policy, AUTH, http=True), page.locator(".requests li")
    await sign_in(page, proxy)
    tokens = [await ask(proxy)]
    await expect(rows).to_have_count(1)
    ads.shares["g3"] = 0
    tokens += [await ask(proxy, "g2"), await ask(proxy, "g3")]
    await expect(rows).to_have_count(3)
    await expect(page.get_by_label("Search")).to_be_visible()
    await press(page, "Select all")
    await press(page, "Review 3 together")

    # A colleague rejects one, and what was typed stays.
    await (reason := page.get_by_label("Reason for rejecting")).fill("Unsure")
    await proxy.reject(tokens[2])
    await expect(page.locator(".reviewed :checked")).to_have_count(2)
    await page.keyboard.type(" yet")
    await expect(reason).to_have_value("Unsure yet")
    await press(page, "Approve these")
    await expect(page.locator(".done")).to_contain_text("approval of 2 plans is recorded, but was not enough")
    await expect(rows).to_contain_text(["Approved by oncall. Needs one more approver."] * 2)

    for token in tokens[:2]:
        await actions.approve(proxy.ledger, await proxy.ledger.plans.get(token), "eve", actions.Via("console", []))
    await expect(rows.locator(".outcome")).to_have_text(["Approved by oncall and eve"] * 2)
    await proxy.reject(tokens[1])
    await expect(rows.last.locator(".outcome")).to_have_text("Rejected by approver")

    await page.get_by_role("link", name="History").click()
    await expect((rows := page.locator(".history li")).last).to_contain_text("Approved by oncall and eve")
    await repeat(proxy, tokens[0])
    await expect(rows.last.locator(".chip")).to_have_text("Applied")
    for days, count in ((0, 3), (1, 0)):
        day = timestamp((await proxy.ledger.plans.get(tokens[2])).created_at - days * 86401)[:10]
        await page.goto(f"{proxy.url}/console/history?until={day}")
        await expect(rows).to_have_count(count)


async def test_an_abort_is_told_with_its_author_and_what_stays(store, guard, page):
    proxy = await guard(STORE, AUTH, REFUNDING, http=True)
    run, finish = await held_run(proxy, store, "create", proxy.call("refund", CHAT))
    await sign_in(page, proxy, f"plans/{run.id}")
    await press(page, "Abort")
    await page.get_by_role("heading", name="Aborting").wait_for()
    answer = await finish()
    assert (answer["leaves"], store.data["a"]) == (["The refund has been paid."], 1)
    assert answer["reason"].startswith("`oncall` aborted this run.")
    await expect(page.get_by_role("heading", name="Aborted by oncall")).to_be_visible()
    await expect(page.locator(".stays")).to_have_text("This stays: The refund has been paid.")
    await expect(page.locator("main")).not_to_contain_text("failed")

    await proxy.log()
    await page.get_by_role("link", name="Sessions").click()
    await expect(page.locator("main")).to_contain_text("s.create")
    await page.goto(f"{proxy.url}/console/sessions/chat/rewind")
    await expect(page.locator("main")).to_contain_text("The refund has been paid.")
    shown = " ".join((await cutonce("show", run.id)).stdout.split())
    assert ("aborted by oncall" in shown, "stays The refund has been paid." in shown) == (True, True)
    assert "s.create" in (await cutonce("diff", "chat")).stdout


async def test_a_run_is_followed_and_an_abort_in_its_last_write_is_too_late(ads, guard, page):
    proxy = await guard(ADS, AUTH, "gates: {reversible: allow}", http=True)
    ads.fail("set_ecpm_floor", last := asyncio.Event(), at=3)
    run, finish = await held_run(proxy, ads, "set_ecpm_floor", proxy.result("align_ecpm_floors", CHAT, **ALIGN))
    await sign_in(page, proxy, f"plans/{run.id}")
    await expect(page.locator("article .chip.sending")).to_have_count(1)
    finishing = asyncio.create_task(finish())
    await expect(page.locator("article .chip.done")).to_have_count(2)
    await press(page, "Abort")
    await page.get_by_role("heading", name="Aborting").wait_for()
    last.set()
    assert "All was written before the abort came. `oncall` aborted" in text_of(await finishing)
    await expect(page.locator("#too-late")).to_contain_text("oncall aborted it too late")
    assert (ads.floors["home"], await state(proxy, run.id)) == (ALIGNED, "applied")
    assert "all was written before the abort came" in (await cutonce("show", run.id)).stdout


async def test_a_rewind_says_which_run_it_waits_for_and_then_shows_itself(ads, guard, page):
    proxy = await guard(ADS, AUTH, "gates: {reversible: allow}", http=True)
    await proxy.call("align_ecpm_floors", CHAT, **ALIGN | {"targetFloor": 7})
    await proxy.log()
    run, finish = await held_run(proxy, ads, "set_ecpm_floor", proxy.call("align_ecpm_floors", CHAT, **ALIGN))
    await sign_in(page, proxy, "sessions/chat/rewind")
    await expect(page.get_by_role("link", name="See the run")).to_have_attribute(
        "href", f"../../../console/plans/{run.id}"
    )
    await finish()
    await expect(page.get_by_role("button", name="Rewind").first).to_be_visible()


async def test_a_typed_reason_is_for_its_author_alone(ads, guard, page):
    proxy, reason = await guard(ADS, AUTH, http=True), page.get_by_label("Reason for rejecting")
    await sign_in(page, proxy, address := f"plans/{await ask(proxy)}")
    await reason.fill("Between us")
    await page.reload()
    await expect(reason).to_have_value("Between us")
    await press(page, "Sign out")
    await page.get_by_label("Approver's key").wait_for()
    assert await page.evaluate("sessionStorage.length") == 0

    # Nor does it pass on where a sign-in just replaces another.
    await sign_in(page, proxy, address)
    await reason.fill("Between us")
    await page.request.get(await new_link(proxy.ledger, "ada", proxy.url))
    await proxy.call("disable_mediation_group", BOT, groupId="g2")
    await expect(page.locator(".who")).to_have_text("ada")
    await page.wait_for_load_state()
    assert (await reason.input_value(), await page.evaluate("sessionStorage.length")) == ("", 0)


async def test_standing_shows_a_grants_uses_and_what_was_refused(ads, store, guard, page):
    budget = "budgets: {groups: {tools: ads.disable_group, max: 2, window: 1h, then: deny}}"
    proxy, other = await guard(ADS, AUTH, budget, http=True), await guard(STORE)
    ads.shares |= {"g3": 0, "g4": 0}
    await actions.approve(proxy.ledger, await proxy.ledger.plans.get(await ask(proxy)), "eve", grant_for=3600)
    await proxy.ledger.freezes.add(Freeze(proxy.clock(), "eve"), "command")
    await sign_in(page, proxy, "standing")
    await expect(page.locator("#grants")).to_contain_text("with any arguments, in any session")
    await page.get_by_label("Reason for freezing").fill("Half typed")
    for each in (proxy.call("align_ecpm_floors", BOT, **ALIGN), other.call("put", BOT, key="a", value=2)):
        assert (await each)["status"] == "denied"
    await other.log()

    await proxy.ledger.freezes.lift("eve", "command")
    for group in ("g2", "g3"):
        await repeat(proxy, run := await ask(proxy, group), group)
    assert ads.disabled == ["g2", "g3"]
    assert (await proxy.call("disable_mediation_group", BOT, groupId="g4"))["status"] == "denied"
    refused = ["disable_group 1 call refused by the budget groups", "align_ecpm_floors 1 call refused by a freeze"]
    await expect(page.locator("#refused li")).to_contain_text(refused)
    await expect(page.locator("#refused li")).to_have_count(2)  # The other policy's is not this approver's.
    await expect(page.locator(".frozen")).to_have_count(0)
    await expect(page.locator(".uses")).to_contain_text("Used for 2 calls")
    await expect(page.get_by_label("Reason for freezing")).to_be_focused()
    await expect(page.get_by_label("Reason for freezing")).to_have_value("Half typed")
    await expect(page.get_by_role("button", name="Reset")).to_have_count(0)

    await page.get_by_role("link", name=run[:8]).click()
    await expect(page.locator(".granted")).to_contain_text("under the grant that eve made")
    await page.get_by_role("link", name="History").click()
    await expect(page.locator(".history li", has_text="Under a grant by eve")).to_have_count(2)
