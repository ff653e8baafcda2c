"""The first deployment in the manual, typed into a shell."""

import asyncio
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import aiohttp

from tests.support.processes import eventually
from tests.support.programs import ROOT, free_port, need


async def test_two_replicas_take_a_write_an_approval_and_an_undo(postgres):
    page = (ROOT / "docs/operating.md").read_text()
    ports = {port: str(free_port()) for port in ("8788", "8791", "8792")}
    page = re.sub("|".join(ports), lambda found: ports[found[0]], page)
    _, start, act, decide = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:4]
    Path("policies").symlink_to(ROOT / "policies")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = os.environ | {"CUTONCE_LEDGER": postgres.new_database(), "PATH": path}

    async def enter(commands, until, times=1):
        shell.stdin.write(commands)
        shell.stdin.flush()
        await eventually(lambda: Path("said").read_text().count(until) == times)
        return Path("said").read_text()

    async def backend(tool, **args):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": args}}
        async with aiohttp.request("POST", f"http://127.0.0.1:{ports['8788']}/mcp", json=message) as reply:
            return (await reply.json())["result"]

    need("curl")
    with open("said", "a") as said:
        options = {"stdin": subprocess.PIPE, "stdout": said, "stderr": said, "text": True, "start_new_session": True}
        shell = subprocess.Popen(["bash"], env=env, **options)
    try:
        await enter(start, "listening on", 2)
        before = await backend("get_ecpm_floors", adUnitId="home")
        answers = await enter(f"{act}echo ACTED\n", "ACTED")
        assert await backend("get_ecpm_floors", adUnitId="home") != before, answers
        for word, field, at in (("TOKEN", "confirmToken", -1), ("RUN", "planId", 1)):
            decide = decide.replace(word, re.findall(rf'"{field}":"(\w+)"', answers)[at])
        decide = re.sub(r"(?m)^cutonce .*", r"\g<0> --yes", decide)
        answers = await enter(f"{decide}echo DECIDED\n", "DECIDED")
        assert await backend("get_ecpm_floors", adUnitId="home") == before, answers
        assert (await backend("estimate_impact", groupId="g1"))["isError"]
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        await asyncio.to_thread(shell.communicate)
