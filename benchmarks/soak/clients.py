"""Agents that read, plan and apply on both replicas, and the person who approves for them."""

import asyncio
import json
import random
from collections import Counter

from benchmarks.rig.client import Client, connected
from benchmarks.soak.deployment import HISTORIES, Deployment, History
from benchmarks.soak.disruptions import freeze
from cutonce.approvals import actions

SCRIPT = "add(key=echo(text='{0}') + '/0')\nremote_add(key='{0}/1')\nadd(key='{0}/2')"
KINDS = ["previewed", "confirmed", "script", "approved", "granted"]
TIMES = 2
"""How many further calls each grant covers."""


class Clients:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment = deployment
        self.ledger, self.counts, self.faults = deployment.ledger, deployment.counts, deployment.faults
        self.answers: dict[str, dict[str, str]] = {}
        self.approved: dict[str, str] = {}
        """The plan of each call that was approved. A proxy may run it at any time after."""
        self.grants: Counter[int] = Counter()
        """By client, how many calls its grants still cover."""

    async def work(self, number: int) -> None:
        chance, urls = random.Random(number), [each.url for each in self.deployment.replicas]
        async with connected(urls[0], str(number)) as one, connected(urls[1], str(number)) as other:
            for i in self.deployment.ticks():
                await asyncio.sleep(chance.random() * 0.2)
                clients, name = chance.sample([one, other], 2), f"{chance.choice(['paid', 'free'])}-{number}-{i}"
                try:
                    if chance.random() < 0.9:
                        await self.read(clients[0], chance.choice(["echo", "remote_echo"]), name)
                    else:
                        await self.write(clients, chance, name, number)
                except Exception as error:
                    self.faults.append(f"a call got no proper answer: {error!r}")

    async def read(self, client: Client, tool: str, name: str) -> None:
        text = await client.text(tool, text=name)
        assert text == name or json.loads(text)["status"] == "failed", text
        self.counts["reads passed" if text == name else "reads failed"] += 1

    async def write(self, clients: list[Client], chance: random.Random, name: str, number: int) -> None:
        kind = chance.choice(KINDS)
        args = {"code": SCRIPT.format(name)} if kind == "script" else {"id": name}
        offer = self.answers[name] = await clients[0].json(kind, **args)
        if "planId" not in offer or chance.random() < 0.3:
            return
        plan, held = offer["planId"], offer["status"] == "needs_approval"
        if held and chance.random() < 0.8:
            grant_for = 3600 if kind == "granted" else None
            record = await self.ledger.plans.find(plan)
            await actions.approve(self.ledger, record, "soak", grant_for=grant_for, times=TIMES)
            self.approved[name] = plan
            self.grants[number] += TIMES if grant_for else 0
            if chance.random() < 0.5:
                return  # The agent has gone.
        # On both replicas at once, as from an agent that retries too soon.
        again = {"dryRun": False} if kind == "previewed" else {"confirmToken": plan}
        both = await asyncio.gather(clients[0].json("apply", planId=plan), clients[1].json(kind, **args, **again))
        answer = self.answers[name] = max(both, key=lambda each: each["status"] in HISTORIES)
        if answer["status"] in HISTORIES and kind in ("approved", "granted") and name not in self.approved:
            self.grants[number] -= 1
            self.counts["runs under a grant"] += 1
            if held or kind == "approved" or self.grants[number] < 0:
                self.faults.append(f"{name} ran with no approval and no grant")

    async def collect(self) -> None:
        await freeze(self.deployment)  # So that no approved plan starts after its answer has been asked for.
        async with connected(self.deployment.replicas[0].url) as client:
            for name, plan in self.approved.items():
                self.answers[name] = await client.json("apply", planId=plan)

    def account(self, history: History, unfinished: set[str]) -> None:
        budget = self.deployment.budget
        spent = sum(key.startswith("paid") and key.endswith("/1") and each == "add" for key, each in history.items())
        self.counts[f"spent of a budget of {budget}"], self.counts["approvals"] = spent, len(self.approved)
        self.faults += ["the budget was passed"] if spent > budget else []
        for name, answer in self.answers.items():
            self.counts[f"plans {answer['status']}"] += 1
            for key in (f"{name}/{i}" for i in range(3)):
                if (happened := history.pop(key, "")) not in HISTORIES.get(answer["status"], {""}):
                    self.faults.append(f"{key} got `{happened}`, and the answer was {answer}")
        told = {answer["planId"] for answer in self.answers.values() if answer["status"] == "needs_attention"}
        self.faults += [f"the ledger and the agent disagree on run {plan}" for plan in told - unfinished]
        unfinished -= told
