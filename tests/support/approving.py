"""Approvers of the ads example, and a visitor who reaches the console without a browser."""

import re
from typing import NamedTuple
from urllib.parse import urljoin

import aiohttp

from cutonce.calls.caller import Caller

BOT = Caller("bot")
AGENT_KEY, KEY, BOTS_OWN_KEY = "agent-key-0123456789", "oncall-key-0123456789", "namesake-key-0123456789"
AUTH = f"""
auth:
  agents:
    bot: {{key: {AGENT_KEY}}}
  approvers:
    oncall: {{key: {KEY}}}
    bot: {{key: {BOTS_OWN_KEY}}}
"""
ALIGN = {"adUnitId": "home", "targetFloor": 2}
BEFORE, ALIGNED = {"a": 1.5, "b": 0.5, "c": 3.0}, {"a": 2, "b": 2, "c": 2}


async def ask(proxy, group="g1"):
    """Makes a plan that waits for approval, and returns its id."""
    return (await proxy.call("disable_mediation_group", BOT, groupId=group))["confirmToken"]


async def repeat(proxy, token, group="g1"):
    return await proxy.call("disable_mediation_group", BOT, groupId=group, confirmToken=token)


async def state(proxy, plan_id):
    return (await proxy.ledger.plans.get(plan_id)).state


class Page(NamedTuple):
    status: int
    text: str
    response: aiohttp.ClientResponse

    def field(self, name):
        return re.search(f'name="{name}" value="(.*?)"', self.text)[1]


class Visitor:
    def __init__(self, stack, url):
        self.url = url
        self.http = aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True))
        stack.push_async_callback(self.http.close)

    async def send(self, method, page, **options):
        async with self.http.request(method, urljoin(f"{self.url}/console/", page), **options) as response:
            return Page(response.status, await response.text(), response)

    async def get(self, page="", **options):
        return await self.send("GET", page, **options)

    async def sign_in(self, credential, **form):
        return await self.send("POST", "sign-in", data={"credential": credential, **form})

    async def submit(self, page, **form):
        return await self.send("POST", page, data={"token": (await self.get()).field("token"), **form})
