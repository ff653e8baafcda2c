"""Agents that preview, apply and undo changes to resources and rows, while someone else edits the same data.

Each round has a card, a customer and orders of its own. They are read after every answer, and again at the end.
"""

import asyncio
import contextlib
import itertools
import json
import random
from collections import Counter
from collections.abc import AsyncIterator
from typing import Any

from benchmarks.rig.client import Client, connected
from benchmarks.soak.deployment import Deployment, History
from benchmarks.soak.shop import FIRST, Shop, Values

RAISE = "UPDATE orders SET total = total + 1 WHERE customer = 'NAME' AND id < 3"
WRITES: dict[str, tuple[str, dict[str, Any], dict[str, int | None]]] = {
    "resize": ("resize_card", {"id": "NAME", "size": 2}, {"card": 2}),
    "replace": ("put_card", {"id": "NAME", "title": "Second", "size": 3}, {"card": 3}),
    "discard": ("delete_card", {"id": "NAME"}, {"card": None}),
    "insert": ("execute_sql", {"sql": "INSERT INTO orders VALUES ('NAME', 4, 40)"}, {"order 4": 40}),
    "update": ("execute_sql", {"sql": RAISE}, {"order 1": 11, "order 2": 21}),
    "cascade": (
        "execute_sql",
        {"sql": "DELETE FROM customers WHERE id = 'NAME'"},
        dict.fromkeys(FIRST.keys() - {"card"}),
    ),
    "script": (
        "script",
        {"code": f"execute_sql(sql={RAISE!r})\nresize_card(id='NAME', size=2)"},
        {"order 1": 11, "order 2": 21, "card": 2},
    ),
}
"""A tool, its arguments, and the values that it sets or, as None, deletes."""
COUNTED = "counted"
"""The one customer to whose points every agent adds."""

Answer = dict[str, Any]


class Changes:
    def __init__(self, deployment: Deployment, shop: Shop) -> None:
        self._deployment, self._shop = deployment, shop
        self._possible: dict[str, list[Values]] = {}
        """By name, the values that agree with the last answer."""
        self._reported: set[str] = set()
        self._additions: Counter[str] = Counter()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async with self._shop.opened():
            await self._shop.stock(COUNTED)
            yield

    async def work(self, number: int) -> None:
        chance, urls = random.Random(number), [each.url for each in self._deployment.replicas]
        async with connected(urls[0], f"shop-{number}") as one, connected(urls[1], f"shop-{number}") as other:
            for i in self._deployment.ticks():
                await asyncio.sleep(chance.random() * 0.5)
                clients, kind = chance.sample([one, other], 2), chance.choice([*WRITES])
                edited = chance.choice(["never", "never", "after the preview", "after the write"])
                try:
                    await self.round(clients, f"{kind}-{number}-{i}", kind, edited)
                    if chance.random() < 0.3:
                        await self.add(clients)
                except Exception as error:
                    self._deployment.faults.append(f"a change got no proper answer: {error!r}")

    async def round(self, clients: list[Client], name: str, kind: str, edited: str) -> None:
        tool, args, effect = WRITES[kind]
        after = {key: value for key, value in (FIRST | effect).items() if value is not None}
        await self._shop.stock(name)
        offer = await self._call(clients[0], tool, **json.loads(json.dumps(args).replace("NAME", name)))
        if not await self._expect(name, [FIRST], offer) or offer["status"] != "planned":
            return
        if sum(sum(each.values()) for each in offer["changeCounts"].values()) != len(effect):
            self._deployment.faults.append(f"the preview of {name} was {offer}")
        what = (
            "changes to resources" if tool.endswith("card") else "changes by SQL" if "sql" in args else "mixed scripts"
        )
        if await self._step(clients, name, offer, FIRST, after, edited == "after the preview", what):
            undo = await self._call(clients[1], "undo", planId=offer["planId"])
            if await self._expect(name, [after], undo) and undo["status"] == "planned":
                await self._step(clients, name, undo, after, FIRST, edited == "after the write", f"undos of {what}")
            else:
                self._deployment.counts[f"undos of {what}, not offered: {undo['status']}"] += 1

    async def add(self, clients: list[Client]) -> None:
        """Sessions that make this call at once share one plan. All but one must be told that they wrote nothing."""
        sql = f"UPDATE customers SET points = points + 1 WHERE id = '{COUNTED}'"
        if (offer := await self._call(clients[0], "execute_sql", sql=sql))["status"] == "planned":
            answer = await self._apply(clients, offer)
            self._additions["shared" if answer["shared"] else answer["status"]] += 1

    async def collect(self) -> None:
        """Finds a write that came late, or went to another round's data."""
        for name, possible in self._possible.items():
            await self._expect(name, possible, {"status": "given earlier"})
        points, sure = (await self._shop.read(COUNTED))["customer"], self._additions["applied"]
        self._deployment.counts["additions to one row"] = points
        if not sure <= points <= sure + self._additions["needs_attention"]:
            self._deployment.faults.append(f"one row gained {points}, and the answers were {self._additions}")

    def account(self, history: History, unfinished: set[str]) -> None:
        unfinished -= self._reported

    async def _step(
        self, clients: list[Client], name: str, offer: Answer, old: Values, new: Values, edits: bool, what: str
    ) -> bool:
        """Applies a plan that was shown to lead from `old` to `new`. Returns whether it did."""
        shown = sorted(key for key in old if old[key] != new.get(key))
        if edits := edits and bool(shown):
            await self._shop.change(name, shown[-1], 1000)
            old = old | {shown[-1]: 1000}
            new = new | {shown[-1]: 1000}
        answer = await self._apply(clients, offer)
        status = answer["status"]
        self._deployment.counts[f"{what}{' after an edit' if edits else ''}: {status}"] += 1
        if edits and status == "applied":
            self._deployment.faults.append(f"{name} was written over an edit that its plan did not show")
        possible = {"applied": [new], "needs_attention": _partly(old, new)}.get(status, [old])
        return await self._expect(name, possible, answer) and status == "applied"

    async def _apply(self, clients: list[Client], offer: Answer) -> Answer:
        """On both replicas at once. The answer is that of a call that ran the plan, if there is one."""
        both = await asyncio.gather(*(self._call(each, "apply", planId=offer["planId"]) for each in clients))
        if len(ran := {each["status"] for each in both} & {"applied", "rolled_back", "needs_attention"}) > 1:
            self._deployment.faults.append(f"two replicas disagree on one run: {both}")
        return max(both, key=lambda each: each["status"] in ran)

    async def _call(self, client: Client, tool: str, **args: Any) -> Answer:
        """A backend's own result is `applied`, or `failed` if it is an error."""
        result = await client.request("tools/call", {"name": tool, "arguments": args})
        text = result["content"][0]["text"]
        answer = json.loads(text) if text.startswith("{") else {"text": text}
        if answer.setdefault("status", "failed" if result.get("isError") else "applied") == "needs_attention":
            self._reported.add(answer["planId"])
        assert "confirmToken" not in answer, f"a write that should have an undo was held: {answer}"
        return {**answer, "shared": "Another session ran the same plan" in str(result)}

    async def _expect(self, name: str, possible: list[Values], answer: Answer) -> bool:
        found, self._possible[name] = await self._shop.read(name), possible
        if found not in possible:
            self._deployment.faults.append(f"{name} holds {found}, and not one of {possible}, after {answer}")
            self._possible[name] = [found]
        return found in possible


def _partly(old: Values, new: Values) -> list[Values]:
    """What a run that needs attention may leave. Each backend's write is made whole, or not at all."""
    return [
        {key: value for key, value in rows.items() if key != "card"} | {key: card[key] for key in card if key == "card"}
        for rows, card in itertools.product([old, new], repeat=2)
    ]
