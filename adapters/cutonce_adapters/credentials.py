"""What an HTTP backend sends, beyond its fixed headers, to say who is asking."""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol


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
