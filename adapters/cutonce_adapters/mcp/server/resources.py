"""The resources and prompts of several backends, served as one server's."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from cachetools import LRUCache

from cutonce_adapters.base import Json, NotSent, RpcError, Unanswered
from cutonce_adapters.mcp import protocol
from cutonce_adapters.mcp.client.backend import McpBackend, Watcher, all_pages
from cutonce_adapters.mcp.protocol import LISTS
from cutonce_adapters.mcp.server.session import Request
from cutonce_adapters.wire import member, without

log = logging.getLogger(__name__)
T = TypeVar("T")

_RESOURCE_LISTS = ("resources/list", "resources/templates/list")
_MAX_FOUND, _LONGEST_KEPT = 1000, 4096
_LISTING_WAIT = 20.0
"""How long one backend may hold up the others' items. Clients give up after about a minute."""


class Resources:
    """URIs are never rewritten, as tool results refer to them. Where two backends list one, the first wins."""

    def __init__(self, backends: Callable[[], Sequence[McpBackend]]) -> None:
        self._backends = backends
        self._owners: dict[str, dict[str, McpBackend]] = {method: {} for method in LISTS}
        self._listed: set[str] = set()
        """The lists whose owners are up to date."""
        self._found = LRUCache[str, McpBackend](_MAX_FOUND)
        """Who last served a URI, so that a client's answers to its questions reach no other backend."""

    def forget(self, change: str) -> None:
        """Takes the notification that a list has changed."""
        for method, (capability, _, _) in LISTS.items():
            if change == f"notifications/{capability}/list_changed":
                self._listed.discard(method)

    async def listing(self, request: Request) -> Json:
        return {LISTS[request.method][1]: await self._gather(request.method, request)}

    async def get_prompt(self, request: Request) -> Json:
        backend, name = await self._prompt(required_text(request.params, "name"), request)
        return await backend.request(request.method, _own(request) | {"name": name}, request)

    async def read(self, request: Request) -> Json:
        uri = required_text(request.params, "uri")

        async def read_from(backend: McpBackend) -> Json:
            result = await backend.request(request.method, _own(request), request)
            if len(uri) <= _LONGEST_KEPT:
                self._found[uri] = backend
            return result

        return await self._at(uri, request, read_from)

    async def complete(self, request: Request) -> Json:
        ref = member(request.params, "ref")

        def ask(backend: McpBackend, **renamed: str) -> Awaitable[Json]:
            return backend.request(request.method, _own(request) | {"ref": ref | renamed}, request)

        try:
            if ref.get("type") != "ref/prompt":
                return await self._at(required_text(ref, "uri"), request, ask)
            backend, name = await self._prompt(required_text(ref, "name"), request)
            return await ask(backend, name=name)
        except RpcError as error:
            if error.code != protocol.METHOD_NOT_FOUND:
                raise
            return {"completion": {"values": []}}  # The capability that we advertise is another backend's.

    async def subscribe(self, uri: str, watcher: Watcher, request: Request) -> None:
        await self._at(uri, request, lambda backend: backend.subscribe(uri, watcher))

    def unsubscribe(self, watcher: Watcher, uri: str | None = None) -> None:
        for backend in self._backends():
            backend.unsubscribe(watcher, uri)

    def _offering(self, capability: str) -> list[McpBackend]:
        return [backend for backend in self._backends() if capability in backend.capabilities]

    async def _gather(self, method: str, request: Request) -> list[Json]:
        capability, key, identifier = LISTS[method]

        async def listed(backend: McpBackend) -> list[Json]:
            try:
                async with asyncio.timeout(_LISTING_WAIT if len(backends) > 1 else None):
                    items = await all_pages(backend.request, method, key, request)
            except (NotSent, Unanswered, RpcError, TimeoutError) as error:
                if not (isinstance(error, RpcError) and error.code == protocol.METHOD_NOT_FOUND):
                    log.warning("backend `%s` is left out of %s: %s", backend.name, method, str(error) or "too slow")
                return []
            prefix = backend.prefix if capability == "prompts" else ""
            valid = [item for item in items if isinstance(item, dict) and isinstance(item.get(identifier), str)]
            return [{**item, identifier: prefix + item[identifier]} for item in valid]

        backends = self._offering(capability)
        owners: dict[str, McpBackend] = {}
        merged = []
        for backend, items in zip(backends, await asyncio.gather(*map(listed, backends)), strict=True):
            merged += [item for item in items if owners.setdefault(item[identifier], backend) is backend]
        down = [backend for backend in self._backends() if backend.problem]
        self._owners[method] = owners | {name: owner for name, owner in self._owners[method].items() if owner in down}
        self._listed.add(method)
        return merged

    async def _prompt(self, name: str, request: Request) -> tuple[McpBackend, str]:
        offering = self._offering("prompts")
        if len(offering) > 1 and not (name in self._owners["prompts/list"] and "prompts/list" in self._listed):
            await self._gather("prompts/list", request)
        backend = self._owners["prompts/list"].get(name)
        if backend not in self._backends():
            backend = offering[0] if len(offering) == 1 else None
        if backend is None or not name.startswith(backend.prefix):
            raise RpcError(protocol.INVALID_PARAMS, f"Unknown prompt: {name}")
        return backend, name.removeprefix(backend.prefix)

    async def _at(self, uri: str, request: Request, act: Callable[[McpBackend], Awaitable[T]]) -> T:
        """Acts on the first backend that does not say that the resource is unknown."""
        refusals = []
        for backend in await self._candidates(uri, request):
            try:
                return await act(backend)
            except RpcError as error:
                refusals.append(error)
        raise refusals[0] if refusals else RpcError(protocol.RESOURCE_NOT_FOUND, "Resource not found", {"uri": uri})

    async def _candidates(self, uri: str, request: Request) -> list[McpBackend]:
        """The backend that lists a URI, else those with a template for it, else all: it may be a tool's link."""
        offering = self._offering("resources")
        if len(offering) > 1 and not (self._claimants(uri) and self._listed.issuperset(_RESOURCE_LISTS)):
            await asyncio.gather(*(self._gather(method, request) for method in _RESOURCE_LISTS))
        if claimants := self._claimants(uri):
            return claimants
        scheme = uri.partition(":")[0] + ":"
        alike = {each for m in _RESOURCE_LISTS for other, each in self._owners[m].items() if other.startswith(scheme)}
        return sorted(offering, key=lambda backend: backend not in alike)

    def _claimants(self, uri: str) -> list[McpBackend]:
        """Those that are down count too, or another backend would answer in their place."""
        listed, templates = self._owners["resources/list"], self._owners["resources/templates/list"]
        if owner := listed.get(uri) or templates.get(uri) or self._found.get(uri):
            claimants = [owner]
        else:
            fitting = [template for template in templates if _fits(uri, template)]
            claimants = [templates[each] for each in sorted(fitting, key=lambda each: -each.find("{"))]
        return [backend for backend in dict.fromkeys(claimants) if backend in self._backends()]


def _fits(uri: str, template: str) -> bool:
    """Whether the template's fixed parts are all in the URI, in order. A regex could be made to backtrack."""
    first, *others = re.split(r"\{[^{}]*\}", template)
    if not others or not uri.startswith(first) or not uri.endswith(others[-1]):
        return False
    position = len(first)
    for part in others:
        if (position := uri.find(part, position)) < 0:
            return False
        position += len(part)
    return True


def _own(request: Request) -> Json:
    """The request's parameters, without those that the connection carries over itself."""
    return without(request.params, "_meta", "inputResponses", "requestState")


def required_text(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise RpcError(protocol.INVALID_PARAMS, f"`{key}` must be a string.")
    return value
