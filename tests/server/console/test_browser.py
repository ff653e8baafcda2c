"""The console in real Chromium, as a person uses it."""

import pytest
from playwright.async_api import expect

from cutonce.calls.caller import Caller
from cutonce.server.console.sign_in import new_link
from tests.support.approving import ALIGN, ALIGNED, AUTH, BEFORE, KEY, ask, repeat
from tests.support.harness import ADS, STORE

DIFFING = """
gates: {reversible: approve}
tools:
  s.put:
    plan: [{id: old, call: s.get, with: {key: a}}]
    impact: ${{ diff(old.data.value, args.value) }}
"""
MARKUP = """"'></title></textarea><img src=x onerror=alert(1)><script>alert(2)</script>{{ 7 * 7 }}"""


async def tab_to(page, target):
    for _ in range(20):
        await page.keyboard.press("Tab")
        if await target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"The keyboard does not reach {target}")


async def test_a_shift_on_call(ads, guard, page):
    proxy = await guard(ADS, AUTH, http=True)
    status = page.locator(".title .chip").first
    await page.goto(f"{proxy.url}/console")
    await page.get_by_label("Approver's key").fill(KEY)
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    # A plan arrives, and is approved by keyboard alone.
    token = await ask(proxy)
    await expect(request := page.get_by_role("link", name="disable_mediation_group")).to_contain_text("0.31")
    await expect(page).to_have_title("(1) Waiting · Cutonce")
    await tab_to(page, request)
    await page.keyboard.press("Enter")
    await expect(page.locator(".calls")).to_contain_text("ads.disable_group")
    await tab_to(page, page.get_by_role("button", name="Approve"))
    await page.keyboard.press("Enter")
    await expect(status).to_have_text("Approved")
    assert ads.disabled == []

    # Its outcome is lost, which the open page comes to show.
    ads.fail("disable_group", "500")
    await repeat(proxy, token)
    await page.get_by_label("What you found and did").fill("It is disabled.")
    await page.get_by_role("button", name="Resolve").click()
    await expect(status).to_have_text("Resolved")

    token = await ask(proxy, "g2")
    await page.goto(f"{proxy.url}/console/plans/{token}")
    await page.get_by_label("Reason for rejecting").fill("Pas avant l'été.\nAsk again then.")
    await page.get_by_role("button", name="Reject").dblclick()
    await expect(status).to_have_text("Rejected")
    assert ((await repeat(proxy, token, "g2"))["reason"], ads.disabled) == ("Pas avant l'été.\nAsk again then.", ["g1"])

    await proxy.apply("align_ecpm_floors", **ALIGN)
    await page.get_by_role("link", name="History").click()
    await expect(page.locator(".history li")).to_contain_text(["Applied", "Rejected by oncall", "Resolved by oncall"])
    await page.get_by_role("link", name="align_ecpm_floors").click()
    await page.get_by_role("link", name="Undo").click()
    await expect(page.locator(".calls li")).to_contain_text(["floor: 3", "floor: 0.5", "floor: 1.5"])
    assert ads.floors["home"] == ALIGNED
    await page.get_by_role("button", name="Undo this run").click()
    await expect(page.get_by_text("The run has been taken back")).to_be_visible()
    await expect(page.get_by_text("By oncall, for a run by local")).to_be_visible()
    assert ads.floors["home"] == BEFORE

    proxy.clock.ahead = 86400
    await expect(page.get_by_role("alert")).to_have_text("Your session has ended.")


async def test_hostile_text_stays_text_on_a_phone(store, guard, page):
    proxy = await guard(STORE, DIFFING, http=True)
    store.data["a"] = "kept\nold\n"
    args = {"key": MARKUP, "value": f"kept\n{MARKUP}\nsafe\u202etxt.exe\x1b[2J\u200b\n{'wide' * 200}\n", MARKUP: 1}
    token = (await proxy.call("put", Caller(f"{MARKUP}\u202e"), **args))["confirmToken"]

    async def check():
        text = await page.locator("body").inner_text()
        assert (MARKUP in text, set(text) & set("\u202e\x1b\u200b")) == (True, set())
        assert await page.locator("main img, body script").count() == 0
        assert await page.evaluate("document.documentElement.scrollWidth") == 360

    await page.set_viewport_size({"width": 360, "height": 740})
    await page.goto(await new_link(proxy.ledger, MARKUP, proxy.url))
    await check()
    await page.get_by_role("checkbox").check()
    await page.get_by_role("button", name="Review").click()
    await page.locator(".reviewed").wait_for()
    await check()
    await page.get_by_role("link", name="Standing").click()
    await page.get_by_label("Agent").select_option(index=1)
    await page.get_by_label("Reason for freezing").fill(MARKUP)
    await page.get_by_role("button", name="Freeze writes").click()
    await page.locator(".frozen").wait_for()
    await check()
    assert [each.caller for each in await proxy.ledger.freezes.in_force()] == [f"{MARKUP}\u202e"]
    await page.get_by_role("link", name="Waiting").click()
    await page.locator(".requests a").click()
    await expect(page.locator(".added mark")).to_have_text([r"\u202e", r"\x1b", r"\u200b"])
    await check()
    colours = set()
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme)
        for line in (".removed >> text=-old", ".added >> text=+safe", ".text >> text=kept"):
            colours.add(await page.locator(line).first.evaluate("line => getComputedStyle(line).color"))
    assert len(colours) == 6

    await page.get_by_label("Reason for rejecting").fill(MARKUP)
    await page.get_by_role("button", name="Reject").click()
    await expect(page.locator(".reason")).to_have_text(MARKUP)
    await check()
    await page.goto(f"{proxy.url}/console/history")
    await check()
    assert (await proxy.ledger.plans.get(token)).reason == MARKUP
    assert (await (await page.request.get(f"{proxy.url}/console/plans/{token}/json")).text()).isascii()
