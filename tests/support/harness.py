"""The real proxy in the test's own process, on a policy file and a ledger in a temporary folder."""

import json
import textwrap
import time

from cutonce.approvals import actions
from cutonce.caller import LOCAL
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

    async def approve(self, token):
        await actions.approve(self.ledger, await self.ledger.plans.find(token), "approver")

    async def reject(self, token, reason=None):
        await actions.reject(self.ledger, await self.ledger.plans.find(token), "approver", reason)

    async def log(self):
        await self.ledger.audit.flush()
        return await self.ledger.audit.latest(1000)

    def metric(self, name, **labels):
        return self.proxy.metrics.registry.get_sample_value(name, labels)
