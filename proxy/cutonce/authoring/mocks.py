"""Backends that answer from a test's mocks."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cutonce.authoring.diff import matches
from cutonce.authoring.test_file import Mock
from cutonce.backends.launcher import BackendHandle, Launcher
from cutonce.calls.answers import of_value
from cutonce.policy.loading import PolicyFile
from cutonce_adapters.base import Backend, HttpResult, Json, NotSent, Peer, Relay, Unanswered
from cutonce_adapters.wire import encode

Answering = Callable[[str, Json], Awaitable[Json]]
"""Takes `backend.tool` and arguments, and does what `Backend.call` does."""


class Mocks:
    def __init__(self, mocks: Sequence[Mock], packs: Mapping[str, str | None]) -> None:
        """`packs` names the pack of each backend."""
        self._packs = packs
        self.unmocked: list[tuple[str, Json]] = []
        self._mocks = list(mocks)

    def prefer(self, mocks: Sequence[Mock]) -> None:
        self._mocks[:0] = mocks

    def answer(self, tool: str, args: Json) -> Json:
        mock = next((mock for mock in self._mocks if mock.tool == tool and matches(mock.args, args)), None)
        if (mock := mock or self._stand_in(tool, args)) is None:
            self.unmocked.append((tool, args))
            raise NotSent("it has no mock")
        self.prefer(mock.then)
        if mock.unanswered:
            raise Unanswered("the mock does not answer")
        if mock.status is None and not mock.headers:
            return _result(mock)
        return HttpResult(
            _result(mock), mock.status or 200, {name.lower(): each for name, each in mock.headers.items()}
        )

    def _stand_in(self, tool: str, args: Json) -> Mock | None:
        """For the reads with which a bundled pack looks for rare cases. They find none."""
        backend, _, name = tool.partition(".")
        match self._packs.get(backend), name:
            case "filesystem", "list_directory" | "read_media_file":
                return Mock(tool=tool, error=f"ENOENT: no such file or directory, scandir '{args.get('path')}'")
            case "memory", "read_graph":
                return next((mock for mock in self._mocks if mock.tool == f"{backend}.open_nodes"), None)
        return None


def _result(mock: Mock) -> Json:
    if mock.error is not None:
        return {**of_value(mock.error), "isError": True}
    if "data" not in mock.model_fields_set:
        return of_value(mock.text)
    return of_value(mock.data if isinstance(mock.data, dict) else encode(mock.data).decode())


class _MockBackend(Backend):
    def __init__(self, name: str, tools: list[Any], answer: Answering) -> None:
        super().__init__(name)
        self.tools = tools
        self._answer = answer

    def start(self) -> None:
        self.problem = None
        self.settled.set()

    async def close(self) -> None:
        return

    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        return await self._answer(f"{self.name}.{tool}", args)


@dataclass(frozen=True, kw_only=True)
class MockLauncher(Launcher):
    answer: Answering
    mocked: bool = True
    catalogs: Mapping[str, list[Any]] = field(default_factory=dict)

    def create(self, name: str, file: PolicyFile) -> BackendHandle:
        tools = self.catalogs[name]
        if file.policy.backends[name].pack == "filesystem":
            absent = {"list_directory", "read_media_file"} - {
                each.get("name") for each in tools if isinstance(each, dict)
            }
            tools = [*tools, *({"name": each, "inputSchema": {"type": "object"}} for each in sorted(absent))]
        return BackendHandle(_MockBackend(name, tools, self.answer), identity="mock")
