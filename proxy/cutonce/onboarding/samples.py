"""Finds a backend's things by reading a few: lists give keys, and a read by key shows the fields."""

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

from cutonce.calls.answers import Result
from cutonce.catalog.guess.guess import guess
from cutonce.catalog.tools import Tool
from cutonce.onboarding.drafter import Thing, field_for, singular
from cutonce.onboarding.openapi.endpoint import schema_of, shape_of
from cutonce.policy.fields import Risk
from cutonce.policy.writer import quoted, selector
from cutonce.values.text import words_in
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode_leniently, listed, member

_READING = {"get": "get read show view fetch retrieve describe", "list": "list search"}
_WRITING = {"create": "create add", "update": "update edit patch modify", "put": "set put", "delete": "delete remove"}
_TRIES = 3


class Signature:
    """What a tool's name and schema say that it does, and to what."""

    def __init__(self, tool: Tool) -> None:
        self.tool, self.writes, said = tool, tool.risks != {Risk.READ}, words_in(tool.name)
        # A sample is read only if the policy, the guess and the name all say that the tool reads.
        verbs = _WRITING if self.writes else _READING if guess(tool.definition).risk is Risk.READ else {}
        self.verb, word = next(
            ((verb, each) for each in said for verb in verbs if each in verbs[verb].split()), ("", "")
        )
        self.noun = tuple(singular(each) for each in said if each not in (word, "by", "id", "details", "info"))
        self.arguments = shape_of(schema := tool.definition["inputSchema"]).members
        self.required = [name for name in listed(schema, "required") if name in self.arguments]

    def is_named_by(self, argument: str) -> bool:
        """Whether the argument is named for this tool's thing, as `repo` and `repository_id` are."""
        return any(noun.startswith(word) for noun in self.noun[-1:] for word in words_in(argument)[:1])


async def things(tools: list[Signature], read: Callable[[Tool, Json], Awaitable[Result]]) -> AsyncIterator[Thing]:
    known: list[tuple[tuple[str, ...], Json]] = [((), {})]  # Keys that exist, each with the noun that it names.
    reads = [each for each in tools if each.verb in _READING]
    for tool in sorted(reads, key=lambda each: (each.verb == "get", len(each.required))):
        written = {name for each in tools if each.writes and each.noun == tool.noun for name in each.arguments}
        # An optional argument that the writes take too may say where the thing is, as a project does.
        key = [name for name in tool.arguments if name in tool.required or name in written]
        keys = [each for _, each in sorted(known, key=lambda each: each[0] != tool.noun[-1:])]
        calls = [{part: each[part] for part in key if part in each} for each in keys if each.keys() >= {*tool.required}]
        for args in [each for i, each in enumerate(calls) if each not in calls[:i]][:_TRIES]:
            places = list(_places(sample := await read(tool.tool, args)))
            items = next((each for _, each in places if isinstance(each, list) and each), [])
            known += [(tool.noun[-1:], _key_in(item, tool, reads) | args) for item in items[:_TRIES]]
            maps = (each for each in places if isinstance(each[1], dict))
            at, value = max(maps, key=lambda each: len(written & each[1].keys()), default=("", {}))
            if tool.verb == "get" and (fields := written & value.keys() - {*key}):
                own = max(reversed(args), key=lambda part: part == "id" or tool.is_named_by(part), default="")
                miss = await read(tool.tool, args | {own: _unlikely(args[own])}) if own else sample
                absent = _absent(miss, sample, min(fields))
                yield Thing(tool.noun, tool.tool.name, key, own, shape_of(schema_of(value)), at, absent)
                break


def _places(result: Result) -> Iterator[tuple[str, Any]]:
    """The outer values of a result, each with its expression."""
    level = [("result.data", result.data)] if result.ok else []
    if level and result.data == {"result": result.text}:  # How FastMCP passes on a function's text.
        with contextlib.suppress(ValueError):
            level = [("fromJson(result.text)", decode_leniently(result.text))]
    for _ in range(3):
        yield from level
        level = [(at + selector((k,)), v) for at, each in level if isinstance(each, dict) for k, v in each.items()]


def _key_in(item: Any, tool: Signature, reads: list[Signature]) -> Json:
    """What an item of the tool's list gives for the arguments of other reads."""
    kin = {
        part for each in reads for part in each.arguments if each.noun[-1:] == tool.noun[-1:] or tool.is_named_by(part)
    }
    key = {part: member(item, part)["login"] for part in kin if isinstance(member(item, part).get("login"), str)}
    shown = shape_of(schema_of(item))
    return key | {part: item[at] for part in kin if (at := field_for(part, shown, by_name=tool.is_named_by(part)))}


def _unlikely(key: str | int) -> str | int:
    """A key of the same form that names nothing."""
    if isinstance(key, int) or key.isdigit():
        return type(key)(2**31 - 1)
    return re.sub("[0-9a-f]", "0", key) if re.search("[1-9]", key) else f"{key}-0-0"


def _absent(miss: Result, sample: Result, field: str) -> str:
    """The words alone would not do, as a thing's own text may hold them. So a success must also lack the `field`."""
    said, mark = re.search(r"not.found|no such|does(?: not|n't) exist|\b404\b", miss.text, re.I), f'"{field}"'
    if not said or (miss.ok and (mark in miss.text or mark not in sample.text)):
        return ""
    lacks = f"result.text.contains({quoted(mark)})" if miss.ok else "result.ok"
    return f"!{lacks} && result.text.contains({quoted(said[0])})"
