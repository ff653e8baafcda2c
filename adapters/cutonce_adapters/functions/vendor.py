"""What a format must provide."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.functions.content import Output
from cutonce_adapters.mcp.framing import Unreadable, parse

CUT_OFF = "This call was cut off before its end, so it did not run. Make it again."


class BadTurn(ValueError):
    """The whole message is not in the format. The text says what is expected."""


class ToolCall(NamedTuple):
    id: str | None
    name: str
    arguments: Any
    """None where the model wrote none, not even an empty object."""
    problem: str | None = None
    """Why the call must not run, in words for the model."""


class Vendor(ABC):
    turn: str
    """What a turn is, in words for a programmer."""
    tool_name = re.compile(r"[A-Za-z0-9_-]{1,64}")
    argument_name = re.compile(r".*", re.DOTALL)
    media: frozenset[str] = frozenset()
    """The media types that a result may hold."""
    largest_image: int | None = None
    """In characters of base64."""
    needs_ids = True

    @abstractmethod
    def declare(self, tools: list[Json]) -> list[Json]:
        """The request's `tools`. Each of the given has a `name`, portable `parameters` and maybe a `description`."""

    @abstractmethod
    def calls(self, turn: Any) -> Iterator[ToolCall]:
        """Raises `BadTurn`."""

    @abstractmethod
    def messages(self, answers: list[tuple[ToolCall, Output]]) -> list[Json]:
        """What to append to the conversation, for one answer or more."""

    def objects(self, value: Any) -> list[Json]:
        if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
            raise BadTurn(f"The body must be {self.turn}.")
        return value

    def parts(self, value: Any) -> list[Json]:
        """The calls in one message. A list of messages would seem to have no calls, and end the agent's loop."""
        if any("role" in each for each in self.objects(value)):
            raise BadTurn(f"The body must be {self.turn}, not a list of messages.")
        return self.objects(value)

    def sole(self, choices: Any) -> Json:
        """The one answer in a whole response."""
        if len(self.objects(choices)) != 1:
            raise BadTurn(f"The response has {len(choices)} answers to choose from. Send one: {self.turn}.")
        return self.objects(choices)[0]


def tool_call(call_id: Any, name: Any, arguments: Any, problem: str | None = None) -> ToolCall:
    if not isinstance(name, str):
        name, problem = "", problem or "This call has no `name`. Choose one from the list of tools."
    return ToolCall(call_id if isinstance(call_id, str) else None, name, arguments, problem)


def decoded(call: ToolCall) -> ToolCall:
    """For a format whose arguments are JSON in a string."""
    if call.problem or not isinstance(call.arguments, str):
        return call
    arguments = parse(call.arguments.encode()) if call.arguments.strip() else None
    if isinstance(arguments, Unreadable):
        return call._replace(problem=f"The arguments cannot be read: {arguments.reason}. Send one JSON object.")
    return call._replace(arguments=arguments)
