"""A session's page and its rewind, in real Chromium and on real files."""

import json

import aiohttp
from playwright.async_api import expect

from cutonce.calls.caller import LOCAL, Caller
from cutonce.server.console import standalone
from cutonce.server.console.sign_in import new_link
from tests.server.console.test_browser import MARKUP
from tests.support.approving import ALIGN, AUTH, KEY
from tests.support.harness import ADS, STORE
from tests.support.programs import need


async def test_a_session_is_read_rewound_and_put_back(guard, stack, page, tmp_path):
    (root := tmp_path / "project").mkdir()
    a, b = root / "a.txt", root / "b.txt"
    a.write_text("start\n")
    b.write_text("start\n")
    backend = {"pack": "filesystem", "command": need("mcp-server-filesystem"), "args": [str(root)]}
    proxy = await guard(f"version: 1\ngates: {{reversible: allow}}\nbackends: {json.dumps({'s': backend})}")
    for file, text in ((a, "kept\n"), (a, f"{MARKUP}\n"), (b, "agent\n")):
        await proxy.result("write_file", LOCAL.in_session(f"a/b {MARKUP}"), path=str(file), content=text)
    b.write_text("person\n")

    url = await stack.enter_async_context(standalone.hosted(proxy.ledger, None, "127.0.0.1:0"))
    await page.goto(await new_link(proxy.ledger, "ada", url))
    await page.get_by_role("link", name="Sessions").click()
    await page.get_by_role("link", name="project/a.txt").click()
    await expect(page.locator("#timeline li")).to_have_count(3)
    await expect(page.locator("#timeline li").last).to_contain_text("kept")
    await expect(page.locator("#diff .added", has_text="onerror")).to_have_text(f"+{MARKUP}")

    await page.get_by_role("link", name="Rewind to here").last.click()
    await expect(page.locator("#changed")).to_contain_text("b.txt has changed")
    await expect(page.get_by_role("button", name="Rewind")).to_have_count(0)
    await page.locator("#skip").click()
    await page.set_viewport_size({"width": 360, "height": 740})
    listed, button = page.locator("#takesBack"), page.get_by_role("button", name="Rewind")
    assert (await listed.bounding_box())["y"] < (await button.bounding_box())["y"]
    await button.click()
    await page.set_viewport_size({"width": 1280, "height": 720})
    await expect(page.locator(".title .chip").first).to_have_text("Applied")
    assert (a.read_text(), b.read_text()) == ("kept\n", "person\n")
    await expect(listed).to_contain_text("a.txt")
    await expect(page.locator("#changed")).to_contain_text("b.txt has changed")

    await page.locator("#undo").click()
    await page.locator("#approve").click()
    await expect(page.locator("h1")).to_contain_text("Undo of")
    assert (a.read_text(), b.read_text()) == (f"{MARKUP}\n", "person\n")
    await page.locator("#session").click()
    await expect(page.locator("#timeline li")).to_have_count(5)


async def test_an_approver_sees_only_sessions_that_kept_to_their_backends(ads, store, guard):
    proxy, other = await guard(ADS, AUTH, http=True), await guard(STORE, "gates: {reversible: allow}")
    for session in ("own", "mixed"):
        caller, args = Caller("bot", session=session), ALIGN | {"targetFloor": len(session)}
        await proxy.call("align_ecpm_floors", caller, **args)
        assert (await proxy.call("align_ecpm_floors", caller, **args, dryRun=False))["status"] == "applied"
    await other.result("put", Caller("bot", session="mixed"), key="a", value=9)
    async with aiohttp.ClientSession(proxy.url, headers={"Authorization": f"Bearer {KEY}"}) as http:
        paths = ("own", "own/rewind", "mixed", "mixed/rewind")
        assert [(await http.get(f"/console/sessions/{each}")).status for each in paths] == [200, 200, 404, 404]
        listed = await (await http.get("/console/sessions")).text()
        assert ("sessions/own" in listed, "mixed" in listed) == (True, False)
