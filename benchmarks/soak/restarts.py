"""Approvals that a restarted replica applies, after their callers have gone.

That replica shares the ledger, and has a policy of its own. So no process that has met a caller can apply its plan.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import AsyncIterator

import jwt
from aiohttp import web
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.rig import servers
from benchmarks.rig.client import connected
from benchmarks.soak.deployment import Deployment, History
from cutonce.approvals import actions
from cutonce.ledger.records import State
from cutonce.server.app import hosting

POLICY = """
version: 1
backends:
  personal: {url: BACKEND, timeout: TIMEOUT, headers: {X-User: "${{ caller.id }}@${{ caller.claims.team }}"}}
auth: {jwt: {jwks: KEYS, issuer: "https://issuer.example", audience: soak}}
approvals: {apply: true, wait: 0}
rules: [{tools: personal.add, risk: destructive}]
"""
PATIENCE = 120


class Restarts:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._policy = deployment.folder / "personal.yaml"
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._timeouts = itertools.count(30)
        self._users: dict[str, str] = {}
        """By key, as whom the backend must have been asked for it."""

    async def work(self) -> None:
        async with self.running():
            for number in self._deployment.ticks():
                await self.round(number)
                await asyncio.sleep(min(10, self._deployment.seconds / 4))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        async def keys(request: web.Request) -> web.Response:
            return web.json_response({"keys": [jwt.algorithms.ECAlgorithm.to_jwk(self._key.public_key(), True)]})

        (issuer := web.Application()).router.add_get("/", keys)
        serving = servers.serving(lambda port, _: self._deployment.backend("personal", "--port", port, "--user"))
        async with hosting(issuer, "127.0.0.1:0") as url, serving as backend, contextlib.AsyncExitStack() as self._life:
            self._text = POLICY.replace("BACKEND", backend.url).replace("KEYS", url)
            self._edit()
            await self._start()
            yield

    async def round(self, number: int) -> None:
        """One plan is approved while no replica runs, and another as the new one reloads."""
        async with self._deployment.thawed:  # A plan that meets a freeze is not tried again for 30 s.
            first, second = [await self._ask(f"{name}-{number}", f"team-{number}") for name in ("ann", "bob")]
            await self._reload()
            if number % 2:
                self._replica.process.kill()
            await self._life.aclose()
            await self._approve(first)
            await self._start()
            await asyncio.gather(self._reload(), self._approve(second))
            await asyncio.gather(self._await_run(first), self._await_run(second))
        self._deployment.counts["replicas restarted"] += 1

    def account(self, history: History, unfinished: set[str]) -> None:
        for key, user in self._users.items():
            if (happened := history.pop(key, "")) == f"add {user}":
                self._deployment.counts["approvals applied as their caller after a restart"] += 1
            else:
                self._deployment.faults.append(f"{key} got `{happened}`, and was approved for {user}")

    async def _start(self) -> None:
        self._replica = await self._life.enter_async_context(self._deployment.replica(self._policy))

    def _edit(self) -> None:
        """Each version replaces the backend's connections."""
        self._policy.write_text(self._text.replace("TIMEOUT", f"{next(self._timeouts)}s"))

    async def _reload(self) -> None:
        def reloads() -> int:
            return (self._replica.folder / "log").read_text().count("reloaded the policy")

        before, deadline = reloads(), time.monotonic() + PATIENCE
        self._edit()
        while reloads() == before:
            assert time.monotonic() < deadline, "a replica did not reload"
            await asyncio.sleep(0.05)

    async def _ask(self, name: str, team: str) -> str:
        claims = {"iss": "https://issuer.example", "aud": "soak", "exp": time.time() + 600, "sub": name, "team": team}
        self._users[name] = f"{name}@{team}"
        async with connected(self._replica.url, key=jwt.encode(claims, self._key, "ES256")) as client:
            answer = await client.json("add", key=name)
        assert answer["status"] == "needs_approval", answer
        return str(answer["confirmToken"])

    async def _approve(self, plan: str) -> None:
        ledger = self._deployment.ledger
        await actions.approve(ledger, await ledger.plans.find(plan), "soak")

    async def _await_run(self, plan: str) -> None:
        plans, deadline = self._deployment.ledger.plans, time.monotonic() + PATIENCE
        while (record := await plans.find(plan)).state in (State.APPROVED, State.RUNNING):
            if time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        if record.state is not State.APPLIED:
            self._deployment.faults.append(f"the approved plan of {record.caller} is {record.state}: {record.reason}")
