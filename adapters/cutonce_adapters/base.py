"""What every backend offers and is given, and the three ways in which a call to one goes wrong."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Coroutine, Hashable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Protocol

Json = dict[str, Any]


HEADERS = "cutonce/headers"
"""In the `_meta` of a block of content: it repeats some headers for the agent, and is no part of the body."""
TRACE: ContextVar[Json] = ContextVar("trace")
"""The `traceparent` and `tracestate` for the backend call that is being made, if it is traced."""
BUSY = (429, 503)
"""The HTTP statuses after which a read is worth trying again."""


class HttpResult(Json):
    """A tool's result that came as an HTTP answer. The names of its headers are in lower case."""

    def __init__(self, result: Json, status: int, headers: dict[str, str]) -> None:
        super().__init__(result)
        self.status = status
        self.headers = headers


class Failure(Exception):
    """`status` and `retry_after` are those of an HTTP answer, if there was one."""

    def __init__(self, *args: object, status: int | None = None, retry_after: str | None = None) -> None:
        super().__init__(*args)
        self.status = status
        self.retry_after = retry_after


class NotSent(Failure):
    """The request never reached the tool, so nothing happened."""


class Unauthorized(NotSent):
    """There is no credential that the backend would accept. The connection itself is sound."""


class OAuthWanted(NotSent):
    """A backend that is sent no credential has asked for a bearer token."""


class TokenRenewed(Unauthorized):
    """The backend refused a token, and there is a new one. Only what changes nothing may be sent again."""


class Unanswered(Failure):
    """The request left and no usable answer came back. The tool may have run, or may yet."""


class RpcError(Exception):
    """The other side answered with a JSON-RPC error."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data

    @classmethod
    def parse(cls, error: Any) -> "RpcError":
        if isinstance(error, dict) and isinstance(error.get("code"), int):
            return cls(error["code"], str(error.get("message", "")), error.get("data"))
        return cls(-32603, str(error))

    def to_json(self) -> Json:
        error = {"code": self.code, "message": str(self)}
        return error if self.data is None else {**error, "data": self.data}


class Relay(IntEnum):
    """How much of a client's request carries over to a backend call that is made for it."""

    META = 0
    """One call among several. Progress is left out, as it would start again with each."""
    PROGRESS = 1
    """The request's one call, which the client cannot simply repeat."""
    ALL = 2
    """The request itself. A backend that needs input may tell the client to repeat it."""


class Peer(Protocol):
    """The client behind one request."""

    caller: Hashable
    """Who the client signed in as."""
    params: Json
    modern: bool
    capabilities: Json

    @property
    def client_name(self) -> str | None:
        """What the client calls itself."""

    @property
    def client(self) -> object:
        """The same object for all requests that are known to come from one client."""

    @property
    def log_level(self) -> str | None: ...

    def notify(self, method: str, params: Json) -> None: ...

    async def ask(self, requests: dict[str, Json], *, repeatable: bool = False) -> dict[str, Json]:
        """Puts `{method, params}` requests to the client, and returns its results under the same keys.

        `repeatable` says that handling the request again from its start leads to the same question, so
        nothing need be kept while the client thinks.
        """


class Bearer(Hashable, Protocol):
    """A source of access tokens."""

    @property
    def secrets(self) -> Collection[str]:
        """Those that it has lately given out."""

    async def token(self) -> str:
        """Raises `Unauthorized` if there is none."""

    async def refused(self, token: str, status: int, challenge: str) -> None:
        """Hears of a 401 or a 403, with its `WWW-Authenticate`. Raises `Unauthorized` if the token is at fault."""


@dataclass(frozen=True, repr=False)
class Credentials:
    """What an HTTP backend sends, beyond its fixed headers, to say who is asking."""

    headers: Mapping[str, str] = field(default_factory=dict)
    bearer: Bearer | None = None
    private: Collection[str] = ()
    """The values among `headers` that must not be shown."""

    @property
    def key(self) -> Hashable:
        """Requests share a session only if this is equal."""
        return tuple(self.headers.items()), self.bearer

    @property
    def secrets(self) -> list[str]:
        return [*self.private, *(self.bearer.secrets if self.bearer else ())]

    def scrub(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


ANONYMOUS = Credentials()


class Signer(Protocol):
    """Gives one backend its credentials. That backend starts and closes it."""

    names: Collection[str]
    """The headers that it may set."""
    shared: Credentials
    """For requests that are nobody's, such as the one for the list of tools."""

    def of(self, caller: Any, since: float | None = None) -> Credentials:
        """Raises `Unauthorized` if it cannot act as this caller, or not as it did at the monotonic time `since`."""

    def start(self, on_account: Callable[[], None]) -> None:
        """`on_account` is called when someone signs in or out."""

    async def close(self) -> None: ...


class Backend(ABC):
    """A source of tools that keeps itself connected between `start` and `close`."""

    signer: Signer | None = None
    """Set if its credentials are more than fixed headers. Calls then go through `call_as`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.tools: list[Any] = []
        """The tools as last listed, not validated. They are kept while the backend is down."""
        self.withheld: dict[str, str] = {}
        """Tools that the protocol cannot carry, each with the reason."""
        self.warnings: set[str] = set()
        """Sentences for `check`, on what could not be taken as its author meant it."""
        self.problem: str | None = "it is still starting"
        """Why the backend is down, or None while it is up."""
        self.settled = asyncio.Event()
        """Set once the first attempt to connect has ended, either way."""
        self.on_tools: Callable[[], None] = lambda: None

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    async def close(self) -> None: ...

    def objection(self, tool: str, args: Json) -> str | None:
        """Why arguments that fit the tool's schema could never be sent, as a sentence. It does no I/O."""
        return None

    def result_schema(self, tool: str) -> Json:
        """What the tool's data looks like, where the backend knows that and lists no `outputSchema`."""
        return {}

    @abstractmethod
    async def call(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        """Returns the tool's result, or raises `NotSent`, `Unanswered` or `RpcError`."""

    def read(self, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Coroutine[Any, Any, Json]:
        """As `call`, for a call that is known to change nothing."""
        return self.call(tool, args, peer, relay)

    async def call_as(self, credentials: Credentials, tool: str, args: Json, peer: Peer | None, relay: Relay) -> Json:
        """As `call`, with what its `signer` gave for the caller."""
        return await self.call(tool, args, peer, relay)

    async def meet(self, caller: Any) -> None:
        """Hears that a caller is looking for tools."""
        return
