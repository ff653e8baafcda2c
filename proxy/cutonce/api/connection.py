"""What `cutonce.connect` gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from cachetools import LRUCache
from pydantic_core import to_json

from cutonce.calls.answers import Result, Status
from cutonce_adapters.base import Json
from cutonce_adapters.mcp.framing import Unreadable, parse

Format = Literal["openai", "openai-responses", "anthropic", "gemini"]
_MOST_HELD = 1000


@dataclass(frozen=True, slots=True)
class Reply:
    status: str
    text: str
    """What a model should read."""
    data: Any = field(repr=False)
    """The structured result, or the text as JSON, or else None."""
    plan_id: str | None
    is_error: bool
    """Also true of a read that failed, whose status is `passed`."""

    @classmethod
    def of(cls, status: str, result: Json, plan_id: str | None) -> Self:
        parts = Result(result)
        return cls(str(status), parts.text, parts.data, plan_id, bool(result.get("isError")))


class Connection(ABC):
    def __init__(self) -> None:
        self._held = LRUCache[str, Json](_MOST_HELD)
        """The arguments of the calls that wait for a person, by plan. The ledger has them only masked."""

    @abstractmethod
    async def tools(self, format: Format) -> list[Json]:
        """The `tools` of a request to a model."""

    async def call(self, tool: str, arguments: Mapping[str, Any] | None = None) -> Reply:
        """Makes one call. A refusal or a failure is an answer too, and raises nothing."""
        if not isinstance(arguments, Mapping | None):
            raise ValueError(f"Pass the arguments as a dict, and not as {type(arguments).__name__}.")
        args = _as_json(dict(arguments or {}), "The arguments")
        return self._remember(await self._call(tool, args), args)

    async def turn(self, turn: Any, format: Format) -> list[Json]:
        """Runs the calls in a model's turn, and returns the messages to append. There are none if it has no call."""
        return await self._turn(_as_json(turn, "The turn", exclude_none=True, bytes_mode="base64"), format)

    async def wait(self, plan_id: str | None) -> Reply:
        """Waits until a person has decided on a plan, or it expires. An approved plan is applied, once."""
        if not plan_id:
            raise ValueError("That answer has no plan. Wait only for one whose status is `needs_approval`.")
        args = self._held.get(plan_id)
        while (reply := await self._resume(plan_id, args)).status == Status.NEEDS_APPROVAL:
            pass
        if not reply.is_error:  # After a freeze or a failure, the plan may still be there to wait for.
            self._held.pop(plan_id, None)
        return self._remember(reply, args)

    def _remember(self, reply: Reply, args: Json | None) -> Reply:
        if reply.status in (Status.NEEDS_APPROVAL, Status.STALE) and reply.plan_id and args is not None:
            self._held[reply.plan_id] = args
        return reply

    @abstractmethod
    async def _call(self, tool: str, args: Json) -> Reply: ...

    @abstractmethod
    async def _turn(self, turn: Any, format: Format) -> list[Json]: ...

    @abstractmethod
    async def _resume(self, plan_id: str, args: Json | None) -> Reply:
        """Answers `needs_approval` only after it has waited a while."""


def _as_json(value: Any, what: str, **options: Any) -> Any:
    """The engine takes only what could have come over a wire. A NaN, for one, would pass any `deny` on a number."""
    try:
        found = parse(to_json(value, **options))
    except ValueError as error:
        raise ValueError(f"{what} cannot be written as JSON: {error}.") from None
    if isinstance(found, Unreadable):
        raise ValueError(f"{what} cannot be written as JSON: {found.reason}. JSON has no NaN and no infinity.")
    return found
