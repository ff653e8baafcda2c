"""The playwright and chrome-devtools packs in front of the real servers and Chromium.

One site is reached under two names. `localhost` counts as local, and `127.0.0.1` stands for the rest of the web.
"""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from cutonce.calls.caller import LOCAL
from tests.support.programs import PATH, need

PAGE = """<meta charset=utf-8><title>{title}</title>
<form method=post action=/search target=sink><input name=q aria-label=Query><button>Search</button></form>
<ul><li>Ann <button onclick="fetch('/delete', {{method: 'POST'}})"><b id=delete>Delete account</b></button></ul>
<button id=ask onclick="confirm('Sure?') && fetch('/sure', {{method: 'POST'}})">Ask</button>
<form method=post action={away}/pay><button id=pay>Pay</button></form>
<iframe name=sink hidden></iframe><iframe src={away}/frame></iframe>"""
VARS = {"hosts": ["localhost"]}


@pytest.fixture
def site():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            page = PAGE.format(title="Plans · Cutonce" if self.path == "/console" else "Account", away=server.away)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(("<button>Inner</button>" if self.path == "/frame" else page).encode())

        def do_POST(self):
            server.posts.append(self.path)
            self.send_response(204)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.local, server.away = (f"http://{host}:{server.server_port}" for host in ("localhost", "127.0.0.1"))
        server.posts = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


async def held(proxy, tool, /, **args):
    answer = await proxy.call(tool, **args)
    assert answer["status"] == "needs_approval", answer
    return answer.get("impact")


def every_output_path_is_gated(proxy):
    for tool in proxy.guarded.proxy.runtime.catalog.tools.values():
        for name in filter(re.compile(r"(?i).*(filename|filePath|dirPath)").fullmatch, tool.parameters.properties):
            assert tool.rulebook.decide(tool.scope({name: "a"}, LOCAL)).gate == "approve", (tool.name, name)


async def done(proxy, tool, /, **args):
    result = await proxy.result(tool, **args)
    assert not result.get("isError") and "status" not in result.get("structuredContent", {}), result
    return result["content"][0]["text"]


async def test_playwright(packed, site, tmp_path):
    flags = ["--headless", "--isolated", "--no-sandbox", "--timeout-settle=50", "--executable-path", need("chromium")]
    env = {"PATH": PATH, "HOME": str(tmp_path)}
    web = await packed("playwright", "playwright-mcp", *flags, vars=VARS, env=env, cwd=str(tmp_path))
    every_output_path_is_gated(web)

    await done(web, "browser_navigate", url=site.local)
    ref = dict(re.findall(r'"(.+)" \[ref=(\w+)\]', await done(web, "browser_snapshot")))
    await done(web, "browser_type", target=ref["Query"], text="cats")
    await done(web, "browser_press_key", key="Enter")
    assert site.posts == ["/search"]
    assert (await held(web, "browser_click", target="#pay"))[0]["leadsTo"] == f"{site.away}/pay"
    assert (await held(web, "browser_click", target=ref["Inner"]))[0]["frame"] == f"{site.away}/frame"
    field = {"target": ref["Inner"], "name": "Query", "type": "textbox", "value": ""}
    await held(web, "browser_fill_form", fields=[field])
    await held(web, "browser_drag", startTarget=ref["Query"], endTarget=ref["Inner"])
    await held(web, "browser_snapshot", filename="notes.md")
    await held(web, "browser_evaluate", function="() => 1")
    await held(web, "browser_navigate", url=(tmp_path / "notes.md").as_uri())
    for url in (site.away, site.away.replace("//", "//localhost:1@")):
        assert (await web.call("browser_navigate", url=url))["status"] == "planned"

    await done(web, "browser_navigate", url=site.away, dryRun=False)
    click = {"target": "#delete", "element": "Search"}
    answer = await web.call("browser_click", **click)
    seen = {"page": f"{site.away}/", "title": "Account", "element": "button | Delete account"}
    assert (answer["status"], answer["impact"]) == ("needs_approval", [seen | {"within": "Ann Delete account"}])
    plan = max(await web.guarded.proxy.runtime.ledger.plans.waiting(), key=lambda each: each.created_at)
    assert ([call["args"] for call in plan.calls], site.posts) == ([{"target": "#delete"}], ["/search"])
    await web.write("browser_click", **click)
    assert site.posts == ["/search", "/delete"]

    await web.write("browser_click", target="#ask")
    impact = await held(web, "browser_handle_dialog", accept=True)
    assert impact == {"page": f"{site.away}/", "dialog": '"confirm" dialog with message "Sure?"'}
    await done(web, "browser_handle_dialog", accept=False)
    await done(web, "browser_navigate", url=f"{site.local}/console")
    await held(web, "browser_click", target="#delete")
    assert site.posts == ["/search", "/delete"]


async def test_chrome_devtools(packed, site, tmp_path):
    flags = ["--headless", "--isolated", "--chrome-arg=--no-sandbox", "--executablePath", need("chromium")]
    flags += ["--no-usage-statistics", "--no-performance-crux"]
    env = {"PATH": PATH, "HOME": str(tmp_path), "CHROME_DEVTOOLS_MCP_NO_UPDATE_CHECKS": "1"}
    web = await packed("chrome-devtools", "chrome-devtools-mcp", *flags, vars=VARS, env=env)
    every_output_path_is_gated(web)

    async def visit(url, **consent):
        await done(web, "navigate_page", pageId=1, url=url, **consent)
        found = re.findall(r'uid=(\w+) (?:button|textbox) "(.+?)"', await done(web, "take_snapshot", pageId=1))
        return {name: {"pageId": 1, "uid": uid} for uid, name in found}

    on = await visit(site.local)
    await done(web, "fill_form", pageId=1, elements=[{"uid": on["Query"]["uid"], "value": "cats"}])
    await done(web, "press_key", pageId=1, key="Enter")
    await done(web, "click", **on["Ask"])
    await done(web, "handle_dialog", pageId=1, action="accept")
    assert (await held(web, "click", **on["Inner"]))[0]["frame"] == f"{site.away}/frame"
    await held(web, "drag", pageId=1, from_uid=on["Query"]["uid"], to_uid=on["Pay"]["uid"])
    await held(web, "take_screenshot", pageId=1, filePath=str(tmp_path / "a.png"))
    await held(web, "navigate_page", pageId=1, url=site.local, initScript="1")

    assert (await web.call("navigate_page", pageId=1, url=site.away))["status"] == "planned"
    on = await visit(site.away, dryRun=False)
    [seen] = await held(web, "click", **on["Delete account"])
    assert (seen["page"], seen["element"]) == (f"{site.away}/", "button | Delete account")
    await held(web, "type_text", pageId=1, text="cats")
    assert site.posts == ["/search", "/sure"]
    await web.write("click", **on["Delete account"])
    await web.write("click", **on["Ask"])
    impact = await held(web, "handle_dialog", pageId=1, action="accept")
    assert impact == {"page": f"Account ({site.away}/)", "dialog": "confirm: Sure?"}
    await done(web, "handle_dialog", pageId=1, action="dismiss")
    assert site.posts == ["/search", "/sure", "/delete"]
