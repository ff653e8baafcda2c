"""A service behind its description, which is read once it can be."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from yarl import URL

from cutonce_adapters import http
from cutonce_adapters.base import (
    ANONYMOUS,
    Backend,
    Credentials,
    Json,
    NotSent,
    Peer,
    Relay,
    Signer,
    Unanswered,
    Unauthorized,
)
from cutonce_adapters.openapi import requests
from cutonce_adapters.openapi.description import MAX_BYTES, Description, parse
from cutonce_adapters.openapi.fields import Configured
from cutonce_adapters.openapi.operations import Operations
from cutonce_adapters.openapi.results import result_of
from cutonce_adapters.tasks import Tasks

log = logging.getLogger(__name__)

_FIRST_DELAY, _LONGEST_DELAY = 0.25, 30.0
_FETCHING = 30.0
_ACCEPT = {"Accept": "application/json, */*;q=0.8"}


@dataclass(frozen=True, repr=False)
class Service:
    description: Path | str
    """A file, or a URL."""
    url: str | None = None
    """What goes before each operation's path. By default, the description's first server."""
    headers: Mapping[str, str] = field(default_factory=dict)
    media_types: Mapping[str, str] = field(default_factory=dict)
    """The media type to send, by a pattern of operations' names."""
    signer: Signer | None = None

    @property
    def header_names(self) -> list[str]:
        """Those that no argument may set."""
        return [*self.headers, *(self.signer.names if self.signer else ())]


class OpenApiBackend(Backend):
    def __init__(self, name: str, service: Service, *, timeout: float, limit: int, scrub: Callable[[str], str]) -> None:
        """`scrub` takes credentials out of the service's errors."""
        super().__init__(name)
        self.on_address: Callable[[str], None] = lambda address: None
        """Hears where calls will go, before any tool is listed."""
        self.signer = service.signer
        self._shared = service.signer.shared if service.signer else ANONYMOUS
        self._wanted = asyncio.Event()
        self._service = service
        self._timeout = timeout
        self._limit = limit
        self._scrub = scrub
        self._http = http.client({})
        self._loaded: tuple[URL, Operations] | None = None
        self._tasks = Tasks()

    def start(self) -> None:
        if self.signer:
            self.signer.start(self._wanted.set)
        self._tasks.spawn(self._keep_trying())

    async def close(self) -> None:
        await self._tasks.cancel()
        self._loaded, self.problem = None, "it was shut down"
        await self._http.close()
        if self.signer:
            await self.signer.close()

    def objection(self, tool: str, args: Json) -> str | None:
        try:
            if self._loaded:
                self._request(tool, args)
        except NotSent as error:
            return f"These arguments cannot be sent: {error}."
        return None

    def result_schema(self, tool: str) -> Json:
        return self._loaded[1].result_schema(tool) if self._loaded else {}

    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        return await self.call_as(ANONYMOUS, tool, args, peer, relay)

    async def call_as(self, credentials: Credentials, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        method, url, own, data = self._request(tool, args)
        # Of two names that differ only in case, aiohttp would send both.
        configured = {name.lower() for name in self._service.header_names}
        headers = {k: v for k, v in (_ACCEPT | own).items() if k.lower() not in configured} | {**self._service.headers}
        options: Json = {"headers": headers, "data": data, "skip_auto_headers": ["Content-Type"]}
        try:
            async with (
                asyncio.timeout(self._timeout),
                await http.send_as(credentials, self._http, method, url, repeatable=False, **options) as reply,
            ):
                return await result_of(reply, self._limit, lambda text: credentials.scrub(self._scrub(text)))
        except TimeoutError:
            raise Unanswered(f"it did not answer within {self._timeout:g} s") from None

    def _request(self, tool: str, args: Json) -> requests.Request:
        if self._loaded is None:
            raise NotSent(self.problem)
        base, operations = self._loaded
        if (operation := operations.usable.get(tool)) is None:
            raise NotSent(f"it has no operation `{tool}`")
        return requests.build(base, operations.paths, operation, args)

    async def read_description(self) -> bytes:
        source = self._service.description
        return await (asyncio.to_thread(_read, source) if isinstance(source, Path) else self._fetch(URL(source)))

    async def _keep_trying(self) -> None:
        delay = _FIRST_DELAY
        while problem := await self._load():
            if problem != self.problem:
                log.warning("backend `%s` is down: %s", self.name, problem)
            self.problem = problem
            self.settled.set()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._wanted.wait(), delay)
            self._wanted.clear()
            delay = min(2 * delay, _LONGEST_DELAY)
        if self.settled.is_set():
            log.info("backend `%s` is up", self.name)
        self.problem = None
        self.settled.set()
        self.on_tools()

    async def _load(self) -> str | None:
        """Returns what went wrong, if anything did."""
        try:
            if self._shared.bearer:
                await self._shared.bearer.token()
            data = await self.read_description()
            # A large description takes seconds, in which other backends must go on serving.
            base, operations = self._loaded = await asyncio.to_thread(self._understand, data)
        except Unauthorized as error:
            return self._scrub(str(error))
        except (NotSent, Unanswered) as error:
            return self._scrub(f"its description cannot be read: {error}")
        except ValueError as error:
            return self._scrub(f"its description cannot be used: {error}")
        except Exception:  # Start-up must not hang, whatever error a description causes.
            log.exception("reading the description of the backend `%s` failed", self.name)
            return "reading its description failed; the proxy's log has the details"
        self.on_address(self._service.url or str(base))
        self.tools = [operation.definition for operation in operations.usable.values()]
        self.withheld = operations.withheld
        return None

    def _understand(self, data: bytes) -> tuple[URL, Operations]:
        service, description = self._service, Description(parse(data, self.warnings.add), self.warnings.add)
        base = URL(service.url) if service.url else own_server(description, service.description)
        if base.raw_user is not None and "authorization" in map(str.lower, service.header_names):
            raise ValueError("the address has a password and `headers` has `Authorization`. Keep one of them")
        return base, Operations(description, Configured(service.header_names, list(base.query), service.media_types))

    async def _fetch(self, source: URL) -> bytes:
        is_own = self._service.url is not None and http.same_origin(source, URL(self._service.url))
        headers, credentials = (self._service.headers, self._shared) if is_own else ({}, ANONYMOUS)
        fetching = http.send_as(credentials, self._http, "GET", source, repeatable=True, headers=headers)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_FETCHING), await fetching as reply:
                if reply.status == 200:
                    return await http.read(reply, MAX_BYTES, "for a description")
                advice = ""
                if reply.status in (401, 403) and not is_own:
                    advice = ". `headers` are sent only to the origin of `url`"
                elif 300 <= reply.status < 400:
                    advice = ". A redirect to another origin is not followed, so give the final address"
                raise NotSent(f"its address answered HTTP {reply.status}{advice}")
        raise NotSent(f"it did not arrive within {_FETCHING:g} s")


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise NotSent(f"`{path}`: {error.strerror}") from None


def own_server(description: Description, source: Path | str) -> URL:
    origin = URL() if isinstance(source, Path) else URL(source)
    written = next(iter(description.servers(origin.scheme or "https")), "/")
    advice = "Set `url` to the service's address"
    server = URL()
    with contextlib.suppress(ValueError):
        server = origin.with_query(None).join(URL(written))
    if server.scheme not in ("http", "https") or not server.host or "{" in written:
        raise ValueError(f"it does not say where the service is. {advice}")
    # Whoever can change a fetched description must not get to choose where the credentials go.
    if origin.host and not http.same_origin(origin, server):
        raise ValueError(f"it puts the service at another origin, `{server.origin()}`. {advice}")
    return server
