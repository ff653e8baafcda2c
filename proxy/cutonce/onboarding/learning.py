"""Drafts a pack: finds a backend's things by reading a few, and pairs them with its write tools by their names."""

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import replace
from typing import Any

from cutonce.authoring.sandbox import sandboxed
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Result
from cutonce.calls.caller import LOCAL
from cutonce.catalog.guess.guess import guess
from cutonce.catalog.routes import ToolRoute
from cutonce.catalog.tools import Tool
from cutonce.errors import NotPossible, UserError
from cutonce.onboarding.drafter import SETTING, Doubt, Drafter, Thing, argument, field_for, singular
from cutonce.onboarding.openapi.endpoint import schema_of, shape_of
from cutonce.policy.fields import Risk
from cutonce.policy.loading import PolicyFile
from cutonce.policy.writer import is_identifier, quoted, selector
from cutonce.values.text import words_in
from cutonce_adapters.base import Json
from cutonce_adapters.wire import decode_leniently, listed, member

_MAY_FIND_ONE = re.compile(r"upsert|idempotent|dedup|or (update|replace|return)|(if|when) [^.]*(exists|already)", re.I)
_NONE = re.compile(r"not.found|no such|no \w+ (found|with)|does( not|n't) exist|\b404\b", re.I)
_READING = {"get": "get read show view fetch retrieve describe".split(), "list": ["list", "search"]}
_WRITING = {"create": ["create", "add"], **SETTING, "delete": ["delete", "remove"]}
_BODIES = ("fields", "updates", "changes", "patch", "data", "body")
_TRIES = 3


class Signature:
    """What a tool's name and schema say that it does, and to what."""

    def __init__(self, tool: Tool) -> None:
        self.tool, self.writes, said = tool, tool.risks != {Risk.READ}, words_in(tool.name)
        # A sample is read only if the policy, the guess and the name all say that the tool reads.
        verbs = _WRITING if self.writes else _READING if guess(tool.definition).risk is Risk.READ else {}
        self.verb, word = next(((verb, each) for each in said for verb in verbs if each in verbs[verb]), ("", ""))
        self.noun = tuple(singular(each) for each in said if each not in (word, "by", "id", "details", "info"))
        self.head = "".join(self.noun[-1:])
        self.arguments = shape_of(schema := tool.definition["inputSchema"]).members
        self.required = [name for name in listed(schema, "required") if name in self.arguments]

    def is_named_by(self, argument: str) -> bool:
        """Whether the argument is named for this tool's thing, as `repo` and `repository_id` are."""
        return self.head.startswith(tuple(words_in(argument)[:1]))


async def learned(file: PolicyFile, backend: str) -> tuple[list[str], list[str]]:
    """The pack's lines, and what to tell its reader."""
    if backend not in file.policy.backends:
        raise UserError(f"The policy has no backend `{backend}`. It has: {', '.join(file.policy.backends)}.")

    async def read(tool: Tool, args: Json) -> Result:
        return Result((await executor.call(names[tool], args, LOCAL)).result)

    uncut = file.policy.model_copy(update={"limits": file.policy.limits.model_copy(update={"result_bytes": None})})
    async with sandboxed(replace(file, policy=uncut), Launcher()) as executor:
        await executor.settled([backend])
        if problem := executor.runtime.handles[backend].backend.problem:
            raise NotPossible(f"The backend `{backend}` is down: {problem}")
        routes = executor.runtime.catalog.routes.items()
        names = {each.tool: name for name, each in routes if isinstance(each, ToolRoute)}
        tools = [Signature(tool) for tool in names if tool.backend == backend and tool.gates]
        found = {thing.noun: thing async for thing in _things(tools, read)}

    drafter, left_out, overruled = Drafter("self"), [], []
    for write in (writes := [each for each in tools if each.writes]):
        try:
            deletes = [each for each in writes if (each.verb, each.noun) == ("delete", write.noun)]
            _draft(write, found, deletes, drafter)
            places = (file.place("rules", i) for i, _ in write.tool.rulebook.rules)
            overruled += [f"{place}: This rule would overrule the pack for {write.tool.name}." for place in places]
        except Doubt as doubt:
            left_out.append(f"{write.tool.name} is left out, as {doubt}.")
    drafted = len(writes) - len(left_out)
    advice = "Save this as the backend's `pack`." if drafted else "Resources can also be written by hand."
    summary = f"Writes: {len(writes)}. Drafted: {drafted}. {advice}"
    return ["version: 1", *drafter.lines()], [summary, *left_out, *overruled]


def _draft(write: Signature, found: dict[Any, Thing], deletes: list[Signature], drafter: Drafter) -> None:
    if write.verb not in _WRITING:
        raise Doubt("its name does not say that it creates, updates or deletes")
    # `set_task_status(status)` updates a task. `add_task_comment(comment)` makes none.
    is_a_field = any(write.head in words_in(each)[:1] for each in write.arguments)
    sets_one = write.verb in SETTING and is_a_field and write.noun not in found
    if (thing := found.get(write.noun[:-1] if sets_one else write.noun)) is None:
        raise Doubt("no read by key gave a sample of what it writes")
    verb, name = "update" if write.verb == "put" and (sets_one or not thing.key) else write.verb, write.tool.name
    if verb != "update" and not thing.absent:
        raise Doubt(f"it is unclear how {thing.read} says that there is none")
    given = _key_of(write, thing)
    if missing := [part for part in thing.key if part not in given and (verb, part) != ("create", thing.own)]:
        raise Doubt(f"it is unclear which `{missing[0]}` is meant")
    key = {part: argument(each) for part, each in given.items()}
    sent = {each: shape for each, shape in write.arguments.items() if each not in given.values()}
    if verb == "update" and [each.kind for each in sent.values()] == ["object"] and min(sent) in _BODIES:
        drafter.add(thing, verb, name, key, fields=min(sent))
    elif verb in SETTING:
        drafter.update(thing, verb, name, key, sent, write.required)
    elif any(len(_key_of(each, thing)) == len(thing.key) for each in deletes):
        drafter.add(thing, verb, name, key if thing.own in key else key | {thing.own: _new_key(write, thing)})
    else:
        raise Doubt("no tool is known to remove what it makes")


def _key_of(write: Signature, thing: Thing) -> dict[str, str]:
    """By part of the key, the write's argument: `id` may be called `task_id`."""
    spellings = [thing.own, field := field_for(thing.own, thing.shown), f"{write.head}_{field}"]
    own = [each for each in write.required if each in spellings]
    key = {part: part for part in thing.key if part in write.arguments and part != thing.own}
    return key | ({thing.own: own[0]} if len(own) == 1 else {})


def _new_key(write: Signature, thing: Thing) -> str:
    """Nothing is written to see the answer, so this looks where answers usually have the key."""
    if _MAY_FIND_ONE.search(write.tool.definition.get("description") or ""):
        raise Doubt("it may answer without having made something new")
    if not ((field := field_for(thing.own, thing.shown)) and is_identifier(thing.own)):
        raise Doubt("its answer may not say what to delete")
    root = "result.data" if thing.value.startswith("result.data") else "fromJson(result.text)"
    places = [f"{thing.value.removeprefix(root)}.{field}", f".{thing.own}", f".{field}"]
    first, *others = (root + each.replace(".", ".?") for each in dict.fromkeys(places))
    return first + "".join(f".or({each})" for each in others) + ".value()"


async def _things(tools: list[Signature], read: Callable[[Tool, Json], Awaitable[Result]]) -> AsyncIterator[Thing]:
    """Lists give keys, and a read by key shows the fields."""
    known: list[tuple[str, Json]] = [("", {})]  # Keys that exist, each with the noun that it names.
    reads = [each for each in tools if each.verb in _READING]
    for tool in sorted(reads, key=lambda each: (each.verb == "get", len(each.required))):
        written = {name for each in tools if each.writes and each.noun == tool.noun for name in each.arguments}
        # An optional argument that the writes take too may say where the thing is, as a project does.
        key = [name for name in tool.arguments if name in tool.required or name in written]
        keys = [each for _, each in sorted(known, key=lambda each: each[0] != tool.head)]
        calls = [{part: each[part] for part in key if part in each} for each in keys if each.keys() >= {*tool.required}]
        for args in [each for i, each in enumerate(calls) if each not in calls[:i]][:_TRIES]:
            places = list(_places(sample := await read(tool.tool, args)))
            lists = (each for _, each in places if isinstance(each, list) and each and isinstance(each[0], dict))
            # Some servers give each item a block of its own.
            items = next(lists, None) or [Result({"content": [each]}).data for each in listed(sample.raw, "content")]
            known += [(tool.head, _key_in(item, tool, reads) | args) for item in items[:_TRIES]]
            maps = (each for each in places if isinstance(each[1], dict))
            at, value = max(maps, key=lambda each: len({"id", *written} & each[1].keys()), default=("", {}))
            fields: set[str] = value.keys() - {*key}
            if tool.verb == "get" and fields & (fields if "id" in value else written):
                own = max(reversed(args), key=lambda part: part == "id" or tool.is_named_by(part), default="")
                miss = await read(tool.tool, args | {own: _unlikely(args[own])}) if own else sample
                absent = _absent(miss, sample, min(fields & written or fields))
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
    kin = {part for each in reads for part in each.arguments if each.head == tool.head or tool.is_named_by(part)}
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
    said, mark = _NONE.search(miss.text), f'"{field}"'
    if not said or (miss.ok and (mark in miss.text or mark not in sample.text)):
        return ""
    lacks = f"result.text.contains({quoted(mark)})" if miss.ok else "result.ok"
    return f"!{lacks} && result.text.contains({quoted(said[0])})"
