"""Two backends whose identities are the same on every machine, and the `cutonce` that uses them.

An identity holds a backend's address or command. So `ads` has a fixed name that `routed.py` leads to a free port,
and `s` is a fixed command that finds its program on `PATH`. The ledger's digests are then used as they were written.
"""

import contextlib
import functools
import os
import sys
from pathlib import Path

from cutonce.server.app import hosting
from tests.support.fake import Ads, Store
from tests.support.processes import forked, run, serving

HERE = Path(__file__).parent
ADS_POLICY, TWO_BACKENDS = HERE / "ads.yaml", HERE / "two_backends.yaml"

_STDIO_TO_HTTP = """#!/bin/sh
exec "{python}" -IS -c '
import http.client, sys
for line in sys.stdin.buffer:
    link = http.client.HTTPConnection("127.0.0.1", {port})
    link.request("POST", "/mcp", line)
    if answer := link.getresponse().read():
        print(answer.decode(), flush=True)
'
"""


class Deployment:
    def __init__(self, python):
        self.ads, self.store = Ads(), Store(greeting="héllo")
        self.ads.floors["video"] = {"a": 4.25}
        self.env = {}
        self._launcher = (python, "-P", HERE / "routed.py")

    def serving(self, policy):
        return serving(policy, launcher=self._launcher, env=self.env)

    async def cutonce(self, *args):
        python, *flags, script = self._launcher
        start = forked if python == sys.executable else functools.partial(run, python, *flags)
        done = await start(script, *args, env=os.environ | self.env)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout


@contextlib.asynccontextmanager
async def deployed(ledger_url, folder, python=sys.executable):
    site = Deployment(python)
    async with (
        hosting(site.ads.application(), "127.0.0.1:0") as ads,
        hosting(site.store.application(), "127.0.0.1:0") as store,
    ):
        program = folder / "store-server"
        program.write_text(_STDIO_TO_HTTP.format(python=sys.executable, port=store.rpartition(":")[2]))
        program.chmod(0o755)
        site.env = {
            "CUTONCE_LEDGER": ledger_url,
            "ADS_URL": "http://ads.localhost/mcp",
            "ADS_PORT": ads.rpartition(":")[2],
            "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}",
        }
        yield site
