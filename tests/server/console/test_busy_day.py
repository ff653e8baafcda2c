"""The console in Chromium when much is waiting, and colleagues decide at the same time."""

import asyncio
import dataclasses

from playwright.async_api import expect

from cutonce.calls.caller import Caller
from tests.support.approving import ALIGN, AUTH, BEFORE, BOT, KEY, ask, repeat, state
from tests.support.harness import ADS, STORE
from tests.support.processes import eventually

FILES = """
gates: {reversible: approve}
tools:
  s.put:
    touches: ${{ args.key }}
    plan: [{id: old, call: s.get, with: {key: "${{ args.key }}"}}]
    impact: ${{ diff(old.data.value, args.value) }}
"""
DEEP = "/srv/sites/customer-portal/releases/current/config/environments/production/" * 2
SQL = "DELETE FROM subscriptions WHERE cancelled_at IS NOT NULL AND " * 3 + "region = "
PHONE = {"width": 360, "height": 740}


async def sign_in(page, proxy, path=""):
    await page.request.post(f"{proxy.url}/console/sign-in", form={"credential": KEY}, max_redirects=0)
    await page.goto(f"{proxy.url}/console/{path}")


async def press(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def copy(proxy, model, count, **fields):
    """Adds plans straight to the ledger, each a millisecond after the last."""
    for n in range(count):
        own = {"id": f"{n:08x}{model.id[8:]}", "created_at": model.created_at + (n + 1) / 1000, "live_key": None}
        await proxy.ledger.plans.add(dataclasses.replace(model, **own, **{k: v(n) for k, v in fields.items()}))


async def test_a_queue_of_lookalikes_is_told_apart_and_holds_still(store, guard, page):
    proxy = await guard(STORE, AUTH, FILES, http=True)
    names, regions = [f"file{n}.yml" for n in range(7)], ["north", "south", "east", "west"]
    store.data.update({DEEP + name: "old" for name in names})
    puts = [(await proxy.call("put", BOT, key=DEEP + name, value="new"))["confirmToken"] for name in names]
    deletes = [(await proxy.call("delete", Caller("dba"), key=SQL + each))["confirmToken"] for each in regions]
    await sign_in(page, proxy)
    rows = page.locator(".requests li")
    await expect(rows.locator(".differs")).to_have_text([*(name[:5] for name in names), *regions])

    # A colleague takes the first, and another request comes, while the pointer is on the third.
    places = "rows => rows.map(row => JSON.stringify(row.getBoundingClientRect()))"
    before, aim = await rows.evaluate_all(places), await rows.nth(2).bounding_box()
    await proxy.approve(puts[0])
    await proxy.call("delete", BOT, key="a")
    await expect(rows).to_have_count(12)
    await expect(rows.first).to_contain_text("Approved by approver")
    assert (await rows.evaluate_all(places))[:11] == before
    await page.mouse.click(aim["x"] + 200, aim["y"] + 20)
    await expect(page.locator(".about")).to_contain_text("file2.yml")

    await press(page, "Approve")
    await expect(following := page.get_by_role("link", name="Next request")).to_be_focused()
    await expect(following).to_contain_text("file3.yml")

    await page.get_by_role("link", name="Waiting").click()
    await page.get_by_label("Agent").select_option("dba")
    await press(page, "Filter")
    await expect(rows).to_have_count(4)
    await press(page, "Select all")
    await press(page, "Review 4 together")
    await expect(page.locator(".calls li")).to_contain_text([SQL + each for each in regions])
    await page.get_by_role("checkbox").last.uncheck()
    await proxy.reject(deletes[0])
    await press(page, "Approve these")
    await expect(page.get_by_role("heading")).to_have_text("2 approved, and 1 not")
    await expect(page.get_by_role("alert")).to_contain_text("rejected, by approver")
    assert [await state(proxy, each) for each in deletes] == ["rejected", "approved", "approved", "pending"]


async def test_a_half_done_run_comes_first_and_shows_what_stands(ads, guard, page):
    proxy = await guard(ADS, AUTH, http=True)
    await copy(proxy, await proxy.ledger.plans.get(await ask(proxy)), 104)
    await sign_in(page, proxy)
    await expect(rows := page.locator(".requests li")).to_have_count(100)
    ads.fail("set_ecpm_floor", at=2)
    ads.fail("set_ecpm_floor", at=3)
    assert (await proxy.apply("align_ecpm_floors", **ALIGN))["status"] == "needs_attention"
    await page.get_by_role("link", name="A run needs attention").click()
    await expect(rows.first).to_contain_text("align_ecpm_floors")
    await page.get_by_role("link", name="Next page").click()
    await expect(rows).to_have_count(6)
    await page.get_by_role("link", name="First page").click()

    await page.get_by_role("link", name="align_ecpm_floors").click()
    writes = page.locator("section .calls li")
    await expect(writes.locator(".chip")).to_contain_text(["Written, and its undo failed", "wrote nothing", "Never"])
    assert ads.floors["home"] == BEFORE | {"a": 2}
    stands, _, never_sent = await writes.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
    assert stands != never_sent


async def test_one_write_is_found_among_hundreds_and_then_reads_as_undone(ads, guard, page):
    proxy = await guard(ADS, AUTH, http=True)
    run = (await proxy.apply("align_ecpm_floors", **ALIGN))["planId"]
    others = {"args": lambda n: {"adUnitId": f"unit{n}"}, "calls": lambda n: [], "subject": lambda n: []}
    await copy(proxy, await proxy.ledger.plans.get(run), 289, **others)
    await sign_in(page, proxy, "history")
    await page.get_by_label("Search").fill("HOME")
    await page.keyboard.press("Enter")
    await expect(rows := page.locator(".history li")).to_contain_text([run[:8]])
    await expect(rows).to_have_count(1)

    await page.goto(f"{proxy.url}/console/plans/{run[:8]}")
    await page.get_by_role("link", name="Undo").click()
    await press(page, "Undo this run")
    await expect(page.get_by_role("heading", level=1)).to_have_text("Undo of align_ecpm_floors")
    await page.goto(f"{proxy.url}/console/history?q=home")
    await expect(rows.locator(".chip")).to_have_text(["Applied", "Undone"])
    await expect(rows.locator(".what")).to_contain_text(["Undo of align_ecpm_floors", "align_ecpm_floors"])
    await expect(rows.locator(".people")).to_contain_text(["By oncall", "Undone by oncall"])
    await expect(rows.first).to_contain_text("home")
    assert ads.floors["home"] == BEFORE


async def test_the_loser_of_a_race_is_told_and_keeps_their_words(ads, guard, page):
    proxy = await guard(ADS, AUTH, http=True)
    first, second = await ask(proxy), await ask(proxy, "g2")
    await page.route("**/pulse*", lambda route: route.abort())
    await sign_in(page, proxy, f"plans/{first}")
    await (reason := page.get_by_label("Reason for rejecting")).fill("Too early.")
    await proxy.approve(first)
    await press(page, "Reject")
    await expect(page.get_by_role("alert")).to_contain_text("approver has just approved")
    assert (await state(proxy, first), await reason.input_value()) == ("approved", "Too early.")
    await press(page, "Reject after all")
    await expect(page.locator(".decided")).to_contain_text(["by approver", "by oncall"])
    assert ((await repeat(proxy, first))["reason"], ads.disabled) == ("Too early.", [])

    # With updates back, a reason outlasts an approval, and follows the plan when it goes stale.
    await page.unroute("**/pulse*")
    await page.get_by_role("link", name="Next request").click()
    await reason.fill("Ask finance")
    await proxy.approve(second)
    await expect(page.get_by_role("heading", name="Approved by approver")).to_be_visible()
    await page.keyboard.type(" first.")
    ads.shares["g2"] = 0.5
    successor = (await repeat(proxy, second, "g2"))["confirmToken"]
    await expect(page.locator("#unsent")).to_contain_text("Ask finance first.")
    await page.get_by_role("link", name="the plan that replaced it").click()
    await expect(reason).to_have_value("Ask finance first.")
    assert page.url.endswith(successor)


async def test_the_subject_the_buttons_and_the_banner_stay_in_view(store, guard, page):
    proxy = await guard(STORE, AUTH, FILES, http=True)
    store.data["/etc/app.conf"] = "".join(f"line {n}\n" for n in range(400))
    token = (await proxy.call("put", BOT, value="one line\n", key="/etc/app.conf"))["confirmToken"]
    await page.route("**/pulse*", lambda route: route.abort())
    await sign_in(page, proxy, f"plans/{token}")
    for size in ({"width": 1280, "height": 600}, PHONE):
        await page.set_viewport_size(size)
        for top in (0, 4000):
            await page.evaluate("top => scrollTo(0, top)", top)
            await expect(page.locator(".recap:visible", has_text="/etc/app.conf")).to_be_in_viewport(ratio=0.99)
            await expect(page.get_by_role("button", name="Approve", exact=True)).to_be_in_viewport(ratio=0.99)
            await expect(page.get_by_text("The console does not answer")).to_be_in_viewport(ratio=0.99)
    await press(page, "Approve")
    await expect(page.get_by_role("heading", name="Approved by oncall")).to_be_visible()


async def test_a_grant_a_budget_a_freeze_and_an_abort(ads, guard, page):
    budget = "budgets: {groups: {tools: ads.disable_group, max: 5, window: 1h}}"
    proxy = await guard(ADS, AUTH, budget, http=True)
    await sign_in(page, proxy, f"plans/{(token := await ask(proxy))}")
    await page.get_by_text("Also allow calls like this").click()
    await page.get_by_label("Calls at most").fill("3")
    await press(page, "Approve and grant")
    await page.get_by_role("heading", name="Approved").wait_for()
    await repeat(proxy, token)

    async def next_call():
        return (await proxy.call("disable_mediation_group", BOT, groupId="g2"))["status"]

    await page.get_by_role("link", name="Standing").click()
    await expect(page.locator("#grants")).to_contain_text("3 more calls")
    assert await next_call() == "needs_confirmation"
    await press(page, "Revoke")
    await expect(page.locator("#grants")).to_contain_text("None is in force")
    assert await next_call() == "needs_approval"
    await expect(page.locator("#budgets")).to_contain_text("1 spent, 4 left of 5")
    await page.get_by_text("Reset…").click()
    await press(page, "Reset to 0")
    await expect(page.locator("#budgets")).to_contain_text("0 spent, 5 left of 5")
    await press(page, "Freeze writes")
    await expect(page.get_by_role("link", name="Frozen")).to_be_visible()
    assert await next_call() == "denied"
    await press(page, "Unfreeze")
    await expect(page.get_by_role("link", name="Frozen")).to_be_hidden()

    ads.fail("set_ecpm_floor", held := asyncio.Event())
    running = asyncio.create_task(proxy.apply("align_ecpm_floors", **ALIGN))
    await eventually(lambda: ads.called("set_ecpm_floor"))
    await page.reload()
    await page.get_by_role("link", name="Abort").click()
    await press(page, "Abort")
    await page.get_by_role("heading", name="Aborting").wait_for()
    held.set()
    assert ((await running)["status"], ads.floors["home"]) == ("rolled_back", BEFORE)
