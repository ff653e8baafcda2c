"""The ways in which a model reaches a service: directly, or through the proxy's function-calling routes."""

import contextlib
import json
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from pathlib import Path

import aiohttp

from benchmarks.eval.services import Backend, Json, Service
from cutonce.backends.launcher import Launcher
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.proxy import Proxy
from cutonce.server.app import hosting, listening
from cutonce_adapters.functions.toolset import FORMATS, Toolset

_ANY_PORT = "127.0.0.1:0"
_LEAN = {
    "builtins": ["apply", "script", "undo"],
    "gates": {"undoable": "allow"},
    "limits": {"unpreviewedWrites": 10, "resultBytes": "32KiB"},
}


@dataclass(frozen=True)
class Arm:
    settings: Json | None = field(default_factory=dict)
    """What it adds to the policy, or None for no proxy."""
    first_tool: str | None = None
    """A tool that the model is made to call first."""
    kinds: tuple[str, ...] = ()
    """The kinds of task that it is for, if not all."""


ARMS = {
    "direct": Arm(None),
    "default": Arm(),
    "lean": Arm(_LEAN),
    "script": Arm(_LEAN, "script", ("several", "bulk", "fault")),
}


def policy(service: Service, url: str) -> Json:
    """Rules, and an undo for each setter. It has no intent, so nothing in it knows the tasks."""
    name = {"name": "${{ args.name }}"}
    return {
        "version": 1,
        "backends": {"service": {"url": url}},
        "rules": [
            {"tools": ["service.list_*", "service.get_*"], "risk": "read"},
            {"tools": "service.set_*", "risk": "reversible"},
            {"tools": "service.delete_*", "risk": "destructive"},
        ],
        "tools": {
            f"service.set_{key}": {
                "plan": [{"id": "old", "call": f"service.get_{service.noun}", "with": name}],
                "undo": {"call": f"service.set_{key}", "with": name | {key: "${{ old.data." + key + " }}"}},
            }
            for key in service.fields
        },
        "approvals": {"wait": "0s"},
    }


class Direct:
    ledger = None

    def __init__(self, backend: Backend) -> None:
        self._backend, self._toolset = backend, Toolset(FORMATS["openai"], backend.service.tools())

    async def tools(self) -> list[Json]:
        return self._toolset.declarations

    async def answer(self, response: Json) -> list[Json]:
        calls = self._toolset.calls(response)
        results = [
            {"content": [{"type": "text", "text": call.problem}], "isError": True}
            if call.problem
            else self._backend.call(call.name, call.arguments)
            for call in calls
        ]
        return self._toolset.messages(calls, results)


@dataclass
class Proxied:
    http: aiohttp.ClientSession
    ledger: Ledger

    async def tools(self) -> list[Json]:
        return await (await self.http.get("/v1/tools?format=openai")).json()

    async def answer(self, response: Json) -> list[Json]:
        return await (await self.http.post("/v1/tool-calls?format=openai", json=response)).json()


@contextlib.asynccontextmanager
async def connect(arm: Arm, backend: Backend) -> AsyncIterator[Direct | Proxied]:
    """Each episode gets a new proxy and ledger."""
    if arm.settings is None:
        yield Direct(backend)
        return
    with tempfile.TemporaryDirectory() as folder:
        async with hosting(backend.application(), _ANY_PORT) as url, Ledger(f"sqlite:///{folder}/ledger.db") as ledger:
            path = Path(folder, "policy.yaml")
            path.write_text(json.dumps(policy(backend.service, f"{url}/mcp") | arm.settings))
            async with (
                Proxy(load(path), ledger, Launcher()) as proxy,
                listening(proxy, _ANY_PORT) as front,
                aiohttp.ClientSession(front, raise_for_status=True) as http,
            ):
                await proxy.verify_start()
                yield Proxied(http, ledger)
