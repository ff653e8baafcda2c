"""A list of tools in one format, and the way back from a model's turn to calls of those tools."""

import contextlib
import hashlib
import re
from collections.abc import Collection
from typing import Any

from cutonce_adapters.base import Json
from cutonce_adapters.functions import anthropic, gemini, openai
from cutonce_adapters.functions.portable import portable
from cutonce_adapters.functions.vendor import BadTurn, ToolCall, Vendor, output

FORMATS: dict[str, Vendor] = {
    "openai": openai.ChatCompletions(),
    "openai-responses": openai.Responses(),
    "anthropic": anthropic.Messages(),
    "gemini": gemini.GenerateContent(),
}


class Toolset:
    def __init__(self, vendor: Vendor, definitions: list[Json]) -> None:
        """`definitions` are in MCP's shape."""
        self._vendor = vendor
        aliases = _aliases([definition["name"] for definition in definitions], vendor.tool_name)
        self._names = {alias: name for name, alias in aliases.items()}
        self._arguments: dict[str, dict[str, str]] = {}
        """By tool, the real name of each argument under the name that the model knows."""
        self.declarations = vendor.declare([self._tool(each, aliases[each["name"]]) for each in definitions])

    def calls(self, turn: Any) -> list[ToolCall]:
        """The calls as the model made them, each with its problem if it has one. Raises `BadTurn`."""
        calls: list[ToolCall] = []
        try:
            calls += self._vendor.calls(turn)
        finally:
            if not calls:
                _refuse_other_format(turn)
        seen: set[str | None] = set()
        for i, call in enumerate(calls):
            calls[i] = call._replace(problem=call.problem or self._problem(call, seen))
            seen.add(call.id)
        return calls

    def restore(self, call: ToolCall) -> tuple[str, Any]:
        """The tool and the arguments under their real names."""
        name = self._names.get(call.name, call.name)
        if not isinstance(call.arguments, dict):
            return name, call.arguments
        real = self._arguments.get(name, {})
        return name, {real.get(key, key): value for key, value in call.arguments.items()}

    def messages(self, calls: list[ToolCall], results: list[Json], *, media: bool = True) -> list[Json]:
        vendor = self._vendor
        outputs = [output(result, vendor.media if media else (), vendor.largest_image) for result in results]
        return vendor.messages(list(zip(calls, outputs, strict=True))) if calls else []

    def _tool(self, definition: Json, alias: str) -> Json:
        schema = portable(definition["inputSchema"])
        aliases = _aliases(schema["properties"], self._vendor.argument_name)
        self._arguments[definition["name"]] = {alias: name for name, alias in aliases.items()}
        schema["properties"] = {aliases[name]: each for name, each in schema["properties"].items()}
        if "required" in schema:
            schema["required"] = [aliases.get(name, name) for name in schema["required"]]
        described = {"description": definition["description"]} if definition.get("description") else {}
        return {"name": alias, **described, "parameters": schema}

    def _problem(self, call: ToolCall, seen: set[str | None]) -> str | None:
        name, arguments = self.restore(call)
        if call.id is None and self._vendor.needs_ids:
            return "This call has no id, so it did not run."
        # Some servers leave every id empty, and match answers by their order.
        if call.id and call.id in seen:
            return "An earlier call in this turn has the same id, so this one did not run. Make it again."
        # Many servers write nothing for a tool that takes nothing. For any other, the arguments were lost.
        if arguments is None and self._arguments.get(name) != {}:
            return "The arguments are missing. Send one JSON object, or `{}` for none."
        if isinstance(arguments, dict) and len(arguments) < len(call.arguments):
            return "An argument is given twice, under two names. Use the names that the tool declares."
        return None


def _refuse_other_format(turn: Any) -> None:
    """Answering "no calls" to a turn in another format would end the agent's loop with its work undone."""
    for name, vendor in FORMATS.items():
        found = None
        with contextlib.suppress(BadTurn):
            found = next(vendor.calls(turn), None)
        if found:
            raise BadTurn(f"The calls in this turn are in another format. Pass `format={name}`.")


def _aliases(names: Collection[str], allowed: re.Pattern[str]) -> dict[str, str]:
    """Maps each name to itself if it is allowed, and otherwise to a unique name that is."""
    taken = {name for name in names if allowed.fullmatch(name)}
    aliases = {}
    for name in sorted(names):
        alias = name
        if not allowed.fullmatch(name):
            alias = re.sub(r"[^A-Za-z0-9_]+", "_", name).rstrip("_")
            alias = alias if allowed.fullmatch(alias[:1]) else f"_{alias}"
            while alias in taken or not allowed.fullmatch(alias):
                alias = f"{alias[:55]}_{hashlib.sha256((name + alias).encode()).hexdigest()[:8]}"
        taken.add(alias)
        aliases[name] = alias
    return aliases
