"""What a format must provide, and the calls and results that it works with."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from cutonce_adapters.base import Json
from cutonce_adapters.mcp.framing import Unreadable, parse
from cutonce_adapters.wire import listed, member, to_text

IMAGES = frozenset(["image/gif", "image/jpeg", "image/png", "image/webp"])
PDF = "application/pdf"
CUT_OFF = "This call was cut off before its end, so it did not run. Make it again."


class Media(NamedTuple):
    type: str
    data: str
    """In base64."""

    @property
    def url(self) -> str:
        return f"data:{self.type};base64,{self.data}"


class Output(NamedTuple):
    """A tool's result as text and media, which is all that a model can be given."""

    parts: list[str | Media]
    failed: bool

    @property
    def text(self) -> str:
        return "\n".join(part for part in self.parts if isinstance(part, str))

    @property
    def media(self) -> list[Media]:
        return [part for part in self.parts if isinstance(part, Media)]


def output(result: Json, carried: Collection[str], largest_image: int | None) -> Output:
    """Takes a result in MCP's shape. Media of a type that is not `carried` is described in words."""
    blocks = listed(result, "content")
    parts = [_part(block, carried, largest_image) for block in blocks]
    if result.get("structuredContent") is not None and not any(map(_is_text, blocks)):
        parts.insert(0, to_text(result["structuredContent"]))
    found = Output(parts, bool(result.get("isError")))
    if found.failed and not found.text.strip():
        return Output(["The tool failed, and did not say why.", *found.media], True)
    return found


def _is_text(block: Any) -> bool:
    return isinstance(block, dict) and isinstance(block.get("text"), str) and bool(block["text"])


def _part(block: Any, carried: Collection[str], largest_image: int | None) -> str | Media:
    if not isinstance(block, dict):
        return to_text(block)
    held = member(block, "resource") or block
    if isinstance(held.get("text"), str):
        return str(held["text"])
    if not isinstance(data := held.get("blob", held.get("data")), str):
        return to_text(block)  # A link, or a kind unknown to us. Its fields are shown as they are.
    kind = str(held.get("mimeType") or "data").partition(";")[0].strip().lower()
    data = "".join(data.split())
    # One attachment that the vendor refuses fails every later request of the conversation.
    try:
        size = len(base64.b64decode(data, validate=True))
    except ValueError:
        return f"[Left out: {kind} that is not valid base64.]"
    if size and kind in carried and not (kind in IMAGES and largest_image and len(data) > largest_image):
        return Media(kind, data)
    source = f" from {held['uri']}" if "uri" in held else ""
    return f"[Left out: {size:,} bytes of {kind}{source}, which cannot be shown here.]"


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
