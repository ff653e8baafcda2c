import json

import pytest

from tests.support.programs import need


class Packed:
    """A proxy in front of a real server, with the `undo` builtin."""

    def __init__(self, guarded):
        self.guarded = guarded
        self.call, self.result, self.apply = guarded.call, guarded.result, guarded.apply

    async def write(self, tool, /, **args):
        """Passes the call's gate, and returns the id of its run."""
        first = await self.call(tool, **args)
        assert first["status"] in ("planned", "needs_approval"), first
        if token := first.get("confirmToken"):
            await self.guarded.approve(token)
        result = await self.result(tool, **args, **({"confirmToken": token} if token else {"dryRun": False}))
        assert not result.get("isError"), result
        return result.get("_meta", {}).get("cutonce/planId") or result["structuredContent"]["planId"]

    async def undo(self, run):
        answer = await self.apply("undo", planId=run)
        assert answer["status"] == "applied", answer

    async def refusal(self, tool, /, **args):
        """The reason why the call gets no plan."""
        answer = await self.call(tool, **args)
        assert answer["status"] in ("failed", "denied", "invalid"), answer
        return answer["reason"]

    async def text(self, tool, /, **args):
        return (await self.result(tool, **args))["content"][0]["text"]


@pytest.fixture
def packed(guard):
    async def packed(pack, program, *args, policy="", builtins="builtins: [undo, batch]", **backend):
        backend |= {"pack": pack, "command": need(program), "args": [str(each) for each in args]}
        head = f"version: 1\nunlisted: deny\n{builtins}\nbackends: {json.dumps({'s': backend})}"
        proxy = Packed(await guard(head, policy))
        listed = {tool["name"] for tool in proxy.guarded.proxy.runtime.handles["s"].backend.tools}
        assert listed <= proxy.guarded.tools.keys(), "the pack has a rule for every tool of its server"
        return proxy

    return packed
