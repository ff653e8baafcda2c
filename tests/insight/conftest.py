import asyncio
import json

import pytest
from click.testing import CliRunner

from cutonce import cli
from cutonce.calls.caller import LOCAL
from tests.insight.desk import Desk


@pytest.fixture
def command():
    async def command(*args, exits=0):
        done = await asyncio.to_thread(CliRunner().invoke, cli.main, list(map(str, args)), catch_exceptions=False)
        assert done.exit_code == exits, done.output
        return json.loads(done.stdout) if "--json" in args else done.output

    return command


@pytest.fixture
def agent():
    def agent(proxy, caller=LOCAL):
        """Makes a call, passes any gate, and returns the result's data or text."""

        async def call(tool, /, **args):
            answer = await proxy.proxy.call(tool, args, caller)
            if answer.status == "needs_approval":
                await proxy.approve(answer.plan_id)
                answer = await proxy.proxy.call(tool, args | {"confirmToken": answer.plan_id}, caller)
            elif answer.status == "planned":
                answer = await proxy.proxy.call(tool, args | {"dryRun": False}, caller)
            assert not answer.result.get("isError"), answer.result
            text = answer.result["content"][0]["text"]
            return answer.result.get("structuredContent") or (json.loads(text) if text[:1] in "{[" else text)

        return call

    return agent


@pytest.fixture
def adopt(command, guard):
    async def adopt(proxy):
        """Pastes what `suggest` prints into the proxy's policy. Gives the drafts, and a proxy that has them."""
        await proxy.log()
        drafts = (await command("suggest", "--json"))["drafts"]
        return drafts, await guard(proxy.path.read_text(), await command("suggest"))

    return adopt


@pytest.fixture
async def desk(host):
    return await host(Desk(), "DESK_URL")
