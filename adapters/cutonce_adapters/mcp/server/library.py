"""The resources and prompts of several backends, served as one server's."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from cutonce_adapters.base import Json, RpcError
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.client.backend import McpBackend, Watcher
from cutonce_adapters.mcp.client.dialing import FAILURES
from cutonce_adapters.mcp.server.session import Request
from cutonce_adapters.wire import member

log = logging.getLogger(__name__)

# For each list: the capability that offers it, the key of its items, and what identifies an item.
LISTS = {
    "prompts/list": ("prompts", "prompts", "name"),
    "resources/list": ("resources", "resources", "uri"),
    "resources/templates/list": ("resources", "resourceTemplates", "uriTemplate"),
}


class Library:
    """URIs are never rewritten, as tool results refer to them. Where two backends list one, the first wins."""

    def __init__(self, backends: Callable[[], Sequence[McpBackend]]) -> None:
        self._backends = backends
        self._owners: dict[str, dict[str, McpBackend]] = {method: {} for method in LISTS}

    async def listing(self, request: Request) -> Json:
        return {LISTS[request.method][1]: await self._gather(request.method, request)}

    async def get_prompt(self, request: Request) -> Json:
        backend, name = await self._prompt(required_text(request.params, "name"), request)
        return await backend.request(request.method, _own(request) | {"name": name}, request)

    async def read(self, request: Request) -> Json:
        backend = await self._resource(required_text(request.params, "uri"), request)
        return await backend.request(request.method, _own(request), request)

    async def complete(self, request: Request) -> Json:
        ref = member(request.params, "ref")
        if ref.get("type") == "ref/prompt":
            backend, name = await self._prompt(required_text(ref, "name"), request)
            ref = {**ref, "name": name}
        else:
            backend = await self._resource(required_text(ref, "uri"), request)
        try:
            return await backend.request(request.method, _own(request) | {"ref": ref}, request)
        except RpcError as error:
            if error.code != protocol.METHOD_NOT_FOUND:
                raise
            return {"completion": {"values": []}}  # The capability that we advertise is another backend's.

    async def subscribe(self, uri: str, watcher: Watcher, request: Request) -> None:
        await (await self._resource(uri, request)).subscribe(uri, watcher)

    def unsubscribe(self, watcher: Watcher, uri: str | None = None) -> None:
        for backend in self._backends():
            backend.unsubscribe(watcher, uri)

    def _offering(self, capability: str) -> list[McpBackend]:
        return [backend for backend in self._backends() if capability in backend.capabilities]

    async def _gather(self, method: str, request: Request) -> list[Json]:
        capability, key, identifier = LISTS[method]

        async def listed(backend: McpBackend) -> list[Json]:
            try:
                items = await backend.list_all(method, key, request)
            except FAILURES as error:
                log.debug("backend `%s` did not answer %s: %s", backend.name, method, error)
                return []
            prefix = backend.prefix if capability == "prompts" else ""
            valid = [item for item in items if isinstance(item, dict) and isinstance(item.get(identifier), str)]
            return [{**item, identifier: prefix + item[identifier]} for item in valid]

        backends = self._offering(capability)
        owners: dict[str, McpBackend] = {}
        merged = []
        for backend, items in zip(backends, await asyncio.gather(*map(listed, backends)), strict=True):
            merged += [item for item in items if owners.setdefault(item[identifier], backend) is backend]
        self._owners[method] = owners
        return merged

    async def _prompt(self, name: str, request: Request) -> tuple[McpBackend, str]:
        offering = self._offering("prompts")
        if len(offering) > 1 and self._owners["prompts/list"].get(name) not in offering:
            await self._gather("prompts/list", request)
        backend = offering[0] if len(offering) == 1 else self._owners["prompts/list"].get(name)
        if backend not in offering or not name.startswith(backend.prefix):
            raise RpcError(protocol.INVALID_PARAMS, f"Unknown prompt: {name}")
        return backend, name.removeprefix(backend.prefix)

    async def _resource(self, uri: str, request: Request) -> McpBackend:
        offering = self._offering("resources")
        if len(offering) == 1:
            return offering[0]
        if self._owners["resources/list"].get(uri) not in offering:
            await self._gather("resources/list", request)
            await self._gather("resources/templates/list", request)
        known = self._owners["resources/templates/list"] | self._owners["resources/list"]
        # A URI from a template or from a tool's result is on no list. It goes to the one that it is most like.
        nearest = uri if uri in known else max(known, key=lambda other: _likeness(uri, other), default="")
        if nearest not in known or nearest.partition(":")[0] != uri.partition(":")[0]:
            raise RpcError(protocol.RESOURCE_NOT_FOUND, "Resource not found", {"uri": uri})
        return known[nearest]


def _likeness(uri: str, known: str) -> tuple[bool, int]:
    fits_template = "{" in known and uri.startswith(known.partition("{")[0])
    shared = next((i for i, (a, b) in enumerate(zip(uri, known, strict=False)) if a != b), min(len(uri), len(known)))
    return fits_template, shared


def _own(request: Request) -> Json:
    """The request's parameters, without those that the connection carries over itself."""
    return {k: v for k, v in request.params.items() if k not in ("_meta", "inputResponses", "requestState")}


def required_text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise RpcError(protocol.INVALID_PARAMS, f"`{key}` must be a string.")
    return value
