"""One Chromium for all the tests. Each has its own event loop, so each connects to it anew."""

import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from tests.support.processes import eventually
from tests.support.programs import need

_FLAGS = [
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def chromium(tmp_path_factory):
    """Gives the process, and the file in which it will write the address at which it takes commands."""
    folder = tmp_path_factory.mktemp("chromium")
    with (folder / "log").open("w") as log:
        browser = subprocess.Popen([need("chromium"), *_FLAGS, f"--user-data-dir={folder}"], stdout=log, stderr=log)
    try:
        yield browser, folder / "DevToolsActivePort"
    finally:
        browser.terminate()
        browser.wait()


@pytest.fixture
async def page(chromium):
    """Fails the test if a page opens a dialog, throws, breaks its CSP or asks another host for anything."""
    process, address = chromium
    await eventually(lambda: process.poll() is not None or (address.exists() and "\n" in address.read_text()))
    async with async_playwright() as playwright:
        browser = await playwright.chromium.connect_over_cdp("ws://127.0.0.1:" + "".join(address.read_text().split()))
        page, faults = await browser.new_page(), []
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        yield page
        await page.context.close()
    assert faults == []
