"""One version of the policy, and the backends that run for it. A reload starts the next."""

import asyncio
import contextlib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from cutonce.backends.launcher import BackendHandle, Launcher
from cutonce.backends.origin import origin_of
from cutonce.policy.loading import PolicyFile
from cutonce_adapters.mcp.client.backend import McpBackend
from cutonce_adapters.tasks import Tasks

if TYPE_CHECKING:
    from cutonce_adapters.opa import OpaRule


class Generation:
    def __init__(self, file: PolicyFile, launcher: Launcher, previous: "Generation | None" = None) -> None:
        """A backend whose settings have not changed is shared with `previous`."""
        self.file = file
        self.origin = origin_of(file, launcher)
        self.runs = Tasks()
        self.calls = 0
        self.superseded = asyncio.Event()
        self.handles: dict[str, BackendHandle] = {}
        self.fresh: list[BackendHandle] = []
        """The handles that this generation has to start."""
        for name, spec in file.policy.backends.items():
            handle = previous.handles.get(name) if previous else None
            if handle is None or handle.settings != launcher.settings(spec, file):
                self.fresh.append(handle := launcher.create(name, file))
            self.handles[name] = handle
        self.personal = [self.handles[name].backend for name, spec in file.policy.backends.items() if spec.is_personal]
        """Those that callers reach as themselves."""
        self.opa = _opa(file)

    async def start(self) -> None:
        for handle in self.fresh:
            handle.backend.start()
        if self.opa:
            await self.opa.open()

    async def settle(self, within: float, names: Collection[str] | None = None) -> None:
        """Waits until the backends have each connected or failed, or the time is up."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within):
                for name, handle in self.handles.items():
                    if names is None or name in names:
                        await handle.backend.settled.wait()

    def succeed(self, previous: "Generation") -> None:
        """From now on, this generation's backends serve the clients of those that they replace."""
        for handle in self.fresh:
            earlier = previous.handles.get(handle.backend.name)
            if earlier and isinstance(earlier.backend, McpBackend) and isinstance(handle.backend, McpBackend):
                handle.backend.inherit(earlier.backend)
        previous.superseded.set()

    async def idle(self) -> None:
        while self.calls or self.runs:
            await asyncio.sleep(0.1)

    async def close(self, others: Iterable["Generation"]) -> None:
        """Leaves running whatever the `others` share."""
        shared = {handle for other in others for handle in other.handles.values()}
        own = [handle.backend.close() for handle in self.handles.values() if handle not in shared]
        await asyncio.gather(*own, *([self.opa.close()] if self.opa else []))


def _opa(file: PolicyFile) -> "OpaRule | None":
    if (opa := file.policy.opa) is None:
        return None
    from cutonce_adapters.opa import OpaRule  # Its client is slow to load.

    return OpaRule(opa.url, opa.rule, opa.headers, opa.timeout)
