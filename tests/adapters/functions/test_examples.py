"""The example loops, run as people run them: the official SDKs, against a scripted model."""

import json
import os
import sys

import pytest
from aiohttp import web

from cutonce.server.app import hosting
from tests.support.harness import ADS
from tests.support.processes import run
from tests.support.programs import ROOT

KEY = "bot-key-0123456789"


async def script(ads, proxy):
    """Yields each turn of the model, as calls or as words, and is sent the answers to its calls."""
    floors = [("set_ecpm_floor", {"adUnitId": "home", "network": each, "floor": 2}) for each in "abc"]
    *plans, held = yield [*floors, ("disable_mediation_group", {"groupId": "g1"})]
    assert [each["status"] for each in plans] == ["planned"] * 3 and not ads.called("set_ecpm_floor")
    yield [("align_ecpm_floors", json.loads(plans[0]["next"].partition(" with ")[2].rstrip(".")))]
    yield "Please approve."
    assert ads.disabled == []
    await proxy.approve(held["confirmToken"])
    yield [("disable_mediation_group", {"groupId": "g1", "confirmToken": held["confirmToken"]})]
    yield "All done."


class Model:
    def __init__(self, vendor, turns):
        self.vendor, self.turns = vendor, turns
        self.asked, self.seen = [], 0

    async def reply(self, request):
        body = await request.json()
        assert "align_ecpm_floors" in self.vendor.tools(body["tools"])
        answers = self.vendor.answers(body["messages"][self.seen :]) if self.asked else []
        assert [i for i, _ in answers] == self.asked
        turn = await self.turns.asend([json.loads(text) for _, text in answers] or None)
        calls = [] if isinstance(turn, str) else [(f"c{self.seen}_{i}", *call) for i, call in enumerate(turn)]
        self.asked, self.seen = [i for i, _, _ in calls], len(body["messages"]) + 1
        if self.vendor.format == "openai":
            message = self.vendor.turn(calls) if calls else {"role": "assistant", "content": turn}
            return web.json_response({"id": "r", "object": "chat.completion", "choices": [{"message": message}]})
        message = self.vendor.turn(calls) if calls else {"content": [{"type": "text", "text": turn}]}
        return web.json_response({"id": "r", "type": "message", "role": "assistant", **message})


@pytest.mark.parametrize(("format", "path"), [("openai", "/chat/completions"), ("anthropic", "/v1/messages")])
async def test_the_loop_plans_applies_and_waits_for_an_approval(ads, guard, vendor, format, path):
    proxy, app = await guard(ADS, f"auth: {{agents: {{bot: {{key: {KEY}}}}}}}", http=True), web.Application()
    app.router.add_post(path, Model(vendor, script(ads, proxy)).reply)
    async with hosting(app, "127.0.0.1:0") as url:
        env = {f"{format.upper()}_BASE_URL": url, f"{format.upper()}_API_KEY": "unused"}
        env |= {"CUTONCE_URL": proxy.url, "CUTONCE_KEY": KEY, "PATH": os.environ["PATH"]}
        example = ROOT / f"examples/{format}_loop.py"
        done = await run(sys.executable, example, "scripted", "Tidy up.", stdin="Approved.\n", env=env)
    assert done.returncode == 0 and "All done." in done.stdout, done.stderr
    assert (ads.floors["home"], ads.disabled) == ({"a": 2, "b": 2, "c": 2}, ["g1"])
