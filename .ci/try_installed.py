"""Runs the demo, a pack and the console from the installation that this Python belongs to, in the current folder."""

import contextlib
import json
import os
import re
import subprocess
import sys
import urllib.parse
import urllib.request
from pathlib import Path

CUTONCE = Path(sys.executable).with_name("cutonce")
os.environ["CUTONCE_LEDGER"] = f"sqlite:///{Path('ledger.db').absolute()}"


@contextlib.contextmanager
def running(*args):
    with subprocess.Popen([CUTONCE, *args], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def call(proxy, tool, **args):
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}}
    print(json.dumps(message), file=proxy.stdin, flush=True)
    return next(reply for reply in map(json.loads, proxy.stdout) if reply.get("id") == 1)["result"]


def test_the_demo():
    assert "rolled_back" in subprocess.run([CUTONCE, "demo"], check=True, stdout=subprocess.PIPE, text=True).stdout


def test_a_pack():
    Path("notes").mkdir()
    note = Path("notes/a.txt").absolute()
    note.write_text("old\n")
    with running("wrap", "--pack", "filesystem", "--", "mcp-server-filesystem", note.parent) as proxy:
        preview = call(proxy, "write_file", path=str(note), content="new\n")
        assert "+new" in preview["content"][0]["text"] and note.read_text() == "old\n", preview
        call(proxy, "write_file", path=str(note), content="new\n", dryRun=False)
    assert note.read_text() == "new\n"


def test_the_console():
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
    with running("console", "--listen", "127.0.0.1:0") as console:
        link = next(line.strip() for line in console.stdout if line.strip().startswith("http"))
        browser.open(link).close()
        page = browser.open(urllib.parse.urljoin(link, "/console/history")).read().decode()
        assert "write_file" in page, page
        assets = re.findall(r'"([^"]*static/[^"]+)"', page)
        assert assets and all(browser.open(urllib.parse.urljoin(link, asset)).read() for asset in assets)


test_the_demo()
test_a_pack()
test_the_console()
