"""OpenAI's two formats: Chat Completions, which many other servers speak too, and Responses."""

from collections.abc import Iterator
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.functions.vendor import (
    CUT_OFF,
    IMAGES,
    PDF,
    BadTurn,
    Media,
    Output,
    ToolCall,
    Vendor,
    decoded,
    tool_call,
)
from cutonce_adapters.wire import member


class ChatCompletions(Vendor):
    turn = "the assistant message, `choices[0].message`"

    def declare(self, tools: list[Json]) -> list[Json]:
        return [{"type": "function", "function": tool} for tool in tools]

    def calls(self, turn: Any) -> Iterator[ToolCall]:
        choice = self.sole(turn["choices"]) if isinstance(turn, dict) and "choices" in turn else {"message": turn}
        turn = choice.get("message")
        if not isinstance(turn, dict) or not ("tool_calls" in turn or turn.get("role") == "assistant"):
            raise BadTurn(f"The body must be {self.turn}.")
        calls = self.objects(turn.get("tool_calls") or [])
        for call in calls:
            function = member(call, "function")
            # Half a call is broken JSON, unless the server has closed its brackets.
            cut = call is calls[-1] and choice.get("finish_reason") in ("length", "content_filter")
            problem = CUT_OFF if cut else None
            yield decoded(tool_call(call.get("id"), function.get("name"), function.get("arguments"), problem))

    def messages(self, answers: list[tuple[ToolCall, Output]]) -> list[Json]:
        return [
            {"role": "tool", "tool_call_id": call.id or "", "content": _flagged(output).text}
            for call, output in answers
        ]


class Responses(Vendor):
    turn = "the response, or its `output` array"
    media = IMAGES | {PDF}

    def declare(self, tools: list[Json]) -> list[Json]:
        # A strict schema has no optional arguments, so the model would have to pass a token on every call.
        return [{"type": "function", **tool, "strict": False} for tool in tools]

    def calls(self, turn: Any) -> Iterator[ToolCall]:
        for item in self.objects(turn.get("output") if isinstance(turn, dict) else turn):
            if item.get("type") == "function_call":
                problem = CUT_OFF if item.get("status") in ("incomplete", "in_progress") else None
                yield decoded(tool_call(item.get("call_id"), item.get("name"), item.get("arguments"), problem))

    def messages(self, answers: list[tuple[ToolCall, Output]]) -> list[Json]:
        return [
            {"type": "function_call_output", "call_id": call.id or "", "output": _items(_flagged(output))}
            for call, output in answers
        ]


def _flagged(output: Output) -> Output:
    """Neither format can mark a result as an error, so its words must. JSON is left fit to parse."""
    if not output.failed or output.text.lower().startswith(("{", "error")):
        return output
    return Output([f"Error: {output.text}", *output.media], True)


def _items(output: Output) -> str | list[Json]:
    return [_item(part) for part in output.parts] if output.media else output.text


def _item(part: str | Media) -> Json:
    if isinstance(part, str):
        return {"type": "input_text", "text": part}
    if part.type == PDF:
        return {"type": "input_file", "filename": "result.pdf", "file_data": part.url}
    return {"type": "input_image", "image_url": part.url}
