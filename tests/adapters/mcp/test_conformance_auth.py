"""The official suite's scenarios for an OAuth client. A person signs in whenever the proxy asks, up to three times."""

import asyncio
import json
import re
import sys

import pytest
import yaml

from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Status
from cutonce.calls.caller import LOCAL
from cutonce.errors import NotPossible
from cutonce.policy.loading import load
from cutonce.server.serve import running
from tests.support.authority import sign_in
from tests.support.processes import run
from tests.support.programs import TOOLS, need
from tests.support.speakers import LEGACY, MODERN

REQUIREMENTS = TOOLS / "node_modules/@modelcontextprotocol/conformance/requirements"
DOCUMENT = "https://conformance-test.local/client-metadata.json"

# The suite starts a command for each scenario. This one hands it to the test's process, which has the proxy loaded.
RELAY = """
import os, socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    about = [sys.argv[2], os.environ["MCP_CONFORMANCE_SCENARIO"], os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")]
    test.sendall(" ".join(about).encode() + b"\\n")
    sys.exit(test.recv(2) != b"ok")
"""


async def works(file):
    for _ in range(3):
        await sign_in(file, "s")
        async with running(file, Launcher()) as proxy:
            answer = await proxy.call("test-tool", {}, LOCAL)
        if "cutonce login s" not in (answer.reason or ""):
            return answer.status is Status.PASSED
    return False


@pytest.mark.parametrize(("revision", "count"), [(LEGACY, 14), (MODERN, 25)])
async def test_every_scored_scenario_passes(revision, count, write_policy, tmp_path):
    async def play(reader, writer):
        url, scenario, context = (await reader.readline()).decode().split(" ", 2)
        given = json.loads(context)
        oauth = {"clientId": given.get("client_id"), "clientSecret": given.get("client_secret")}
        if scenario == "auth/basic-cimd":
            oauth["clientId"] = DOCUMENT
        backend = {"url": url, "oauth": oauth, "revision": revision}
        policy = {"version": 1, "backends": {"s": backend}, "rules": [{"tools": "*", "risk": "read"}]}
        try:
            if scenario in required and await works(load(write_policy(json.dumps(policy)))):
                writer.write(b"ok")
        except NotPossible as error:
            print(scenario, error)
        finally:
            writer.close()

    suite = need("conformance")
    scored = yaml.safe_load((REQUIREMENTS / f"{revision}.yaml").read_text())["client"]
    required = {each for each in scored if each.startswith("auth/")}
    (tmp_path / "relay.py").write_text(RELAY)
    async with await asyncio.start_server(play, "127.0.0.1") as server:
        command = f"{sys.executable} -IS relay.py {server.sockets[0].getsockname()[1]}"
        done = await run(suite, "client", "--command", command, "--requirements", revision)
    passed = set(re.findall(r"^✓ (\S+): \d+ passed, 0 failed$", done.stdout, re.MULTILINE))
    assert (len(required), required - passed) == (count, set()), done.stdout[-6000:]
