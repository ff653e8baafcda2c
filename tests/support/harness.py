"""The real proxy in the test's own process, on a policy file and a ledger in a temporary folder."""

import asyncio
import json
import textwrap
import time
from unittest import mock

from cutonce.approvals import actions
from cutonce.calls.caller import LOCAL
from tests.support.processes import eventually
from tests.support.programs import ROOT

EXAMPLES = ROOT / "policies/examples"
ADS = (EXAMPLES / "ads.yaml").read_text()

STORE = """
version: 1
backends:
  s: {url: "${S_URL}", timeout: "${TIMEOUT:-30s}"}
rules:
  - {tools: [s.get, s.keys], risk: read}
  - {tools: [s.put, s.create], risk: reversible}
  - {tools: s.delete, risk: destructive}
"""


def join(*parts):
    """Parts of a policy, each with whatever indentation suits the test."""
    return "\n".join(textwrap.dedent(part) for part in parts)


class Clock:
    """Real time, which a test can put forward."""

    ahead = 0.0

    def __call__(self):
        return time.time() + self.ahead


class Guarded:
    def __init__(self, proxy, path):
        self.proxy = proxy
        self.path = path
        self.ledger = proxy.ledger
        self.clock = proxy.ledger.clock
        self.url = None

    @property
    def tools(self):
        return {tool["name"]: tool for tool in self.proxy.tools()}

    async def result(self, tool, caller=LOCAL, /, **args):
        """The whole MCP result."""
        return (await self.proxy.call(tool, args, caller)).result

    async def call(self, tool, caller=LOCAL, /, **args):
        """The result's text, parsed."""
        return json.loads((await self.result(tool, caller, **args))["content"][0]["text"])

    async def apply(self, tool, /, **args):
        """Passes whichever gate the call meets."""
        first = await self.call(tool, **args)
        assert first["status"] in ("planned", "needs_confirmation", "needs_approval"), first
        if first["status"] == "needs_approval":
            await self.approve(first["confirmToken"])
        consent = {"confirmToken": first["confirmToken"]} if "confirmToken" in first else {"dryRun": False}
        return await self.call(tool, **args, **consent)

    async def waiting(self, tool, /, **args):
        """Starts a call with a pending token, and returns its task once it is seen polling for a decision."""
        with mock.patch.object(self.ledger.plans, "get", wraps=self.ledger.plans.get) as reads:
            task = asyncio.create_task(self.call(tool, **args))
            await eventually(lambda: reads.call_count >= 3 or task.done())
        assert not task.done(), task.result()
        return task

    async def approve(self, token):
        await actions.approve(self.ledger, await self.ledger.plans.find(token), "approver")

    async def reject(self, token, reason=None):
        await actions.reject(self.ledger, await self.ledger.plans.find(token), "approver", reason)

    async def log(self):
        await self.ledger.audit.flush()
        return await self.ledger.audit.latest(1000)

    def metric(self, name, **labels):
        return self.proxy.metrics.registry.get_sample_value(name, labels)
