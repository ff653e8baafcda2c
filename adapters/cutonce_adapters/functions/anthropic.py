"""Anthropic's Messages format."""

import re
from collections.abc import Iterator
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.functions.vendor import CUT_OFF, IMAGES, PDF, Media, Output, ToolCall, Vendor, tool_call

_INTERRUPTED = ("max_tokens", "model_context_window_exceeded", "refusal")


class Messages(Vendor):
    turn = "the message, or its `content` array"
    argument_name = re.compile(r"[A-Za-z0-9_.-]{1,64}")
    media = IMAGES | {PDF}
    largest_image = 5 << 20  # As in the API's error, "image exceeds 5 MB maximum: ... > 5242880 bytes".

    def declare(self, tools: list[Json]) -> list[Json]:
        return [{"input_schema" if key == "parameters" else key: each for key, each in tool.items()} for tool in tools]

    def calls(self, turn: Any) -> Iterator[ToolCall]:
        message = turn if isinstance(turn, dict) else {"content": self.parts(turn)}
        blocks = [] if isinstance(message.get("content"), str) else self.objects(message.get("content"))
        for block in blocks:
            if block.get("type") == "tool_use":
                # Half a call still comes as a well-formed object, with its last arguments missing.
                cut = block is blocks[-1] and message.get("stop_reason") in _INTERRUPTED
                yield tool_call(block.get("id"), block.get("name"), block.get("input"), CUT_OFF if cut else None)

    def messages(self, answers: list[tuple[ToolCall, Output]]) -> list[Json]:
        results = [
            {"type": "tool_result", "tool_use_id": call.id or "", "content": _blocks(output), "is_error": output.failed}
            for call, output in answers
        ]
        return [{"role": "user", "content": results}]


def _blocks(output: Output) -> str | list[Json]:
    if not output.media:
        return output.text
    return [_block(part) for part in output.parts if isinstance(part, Media) or part.strip()]


def _block(part: str | Media) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.type, "data": part.data}
    return {"type": "document" if part.type == PDF else "image", "source": source}
