"""What a connection needs from stdio and from both HTTP transports."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from cutonce_adapters.base import Json, NotSent


class SessionLost(NotSent):
    """The server refused the request because it no longer knows the session."""


class WrongTransport(NotSent):
    """The address answers HTTP, but not as this transport would."""


class Transport(ABC):
    correlates = False
    """Whether the transport knows which request a server's own message belongs to."""

    def __init__(self) -> None:
        self.version: str | None = None
        self.on_message: Callable[[Any, int | None], None] = lambda message, related: None
        """Takes a parsed message or an `Unreadable`, and the id of the request that it came with."""
        self.on_lost: Callable[[str], None] = lambda reason: None

    async def open(self) -> None:
        return

    @abstractmethod
    async def send(self, message: Json, schema: Json | None = None) -> None:
        """Sends one message. For a tool call, `schema` is the tool's input schema."""

    async def listen(self) -> None:
        """Receives a legacy server's unprompted messages, on a transport where that takes a request."""
        return

    @abstractmethod
    async def close(self) -> None: ...
