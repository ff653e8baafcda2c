"""Drafts a pack: finds a backend's things by reading a few, and pairs each write tool with one."""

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
from cutonce.catalog.guess.verbs import Effect, effect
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
_READING = {"get": "get read show view fetch retrieve describe".split(), "list": ["list", "ls", "search"]}
_WRITING = {"create": ["create", "add", "insert", "upload"], **SETTING, "delete": ["delete", "remove"]}
_BODIES = ("fields", "updates", "changes", "patch", "data", "body")
_TRIES = 3


class Signature:
    """What a tool's name and schema say that it does, and to what."""

    def __init__(self, tool: Tool) -> None:
        self.tool, self.writes, said = tool, tool.risks != {Risk.READ}, words_in(tool.name)
        # A sample is read only if the policy, the guess and the name all say that the tool reads.
        verbs = _WRITING if self.writes else _READING if guess(tool.definition).risk is Risk.READ else {}
        self.verb, word = next(((verb, each) for each in said for verb in verbs if each in verbs[verb]), ("", ""))
        # `schedule_task` is an update if it is described as "Sets a task's due date", and `send_task` is none.
        opening = {singular(each) for each in words_in(tool.definition.get("description") or "")[:1]} | {*said[:1]}
        may_set = self.writes and not word and not {Effect.ADDS, Effect.FINAL} & {*map(effect, said)}
        self.is_inferred = bool(may_set and opening & {"set", *SETTING["update"], "move", "assign"})
        self.verb, word = ("update", "".join(said[:1])) if self.is_inferred else (self.verb, word)
        self.noun = tuple(singular(each) for each in said if each not in (word, "by", "id", "details", "info"))
        self.head = "".join(self.noun[-1:])
        self.arguments = shape_of(schema := tool.definition["inputSchema"]).members
        self.required = [name for name in listed(schema, "required") if name in self.arguments]
        self.lists_keys = False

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

    drafter, left_out, previewed, overruled = Drafter("self"), [], [], []
    for write in (writes := [each for each in tools if each.writes]):
        try:
            if why := _draft(write, found, [each for each in tools if each.noun == write.noun], drafter):
                previewed.append(f"{write.tool.name} gets a preview and no undo, as {why}.")
            places = (file.place("rules", i) for i, _ in write.tool.rulebook.rules if not why)
            overruled += [f"{place}: This rule would overrule the pack for {write.tool.name}." for place in places]
        except Doubt as doubt:
            left_out.append(f"{write.tool.name} is left out, as {doubt}.")
    advice = "Save this as the backend's `pack`." if drafter.lines() else "If it is empty, add data and try again."
    summary = f"Writes: {len(writes)}. Drafted: {len(writes) - len(left_out)}. {advice}"
    return ["version: 1", *drafter.lines()], [summary, *previewed, *left_out, *overruled]


def _draft(write: Signature, found: dict[Any, Thing], kin: list[Signature], drafter: Drafter) -> str:
    """Says why a creation has no undo, if it has none. `kin` has the tools that are named for the same thing."""
    if write.verb not in _WRITING:
        raise Doubt("it does not say that it creates, updates or deletes")
    thing, name = found.get(write.noun) or _holder(write, found), write.tool.name
    verb = "update" if write.verb == "put" and not (thing.own and thing.noun == write.noun) else write.verb
    if verb != "update" and not thing.absent:
        raise Doubt(f"it is unclear how {thing.read} says that there is none")
    given = _key_of(write, thing)
    if missing := [part for part in thing.key if part not in given and (verb, part) != ("create", thing.own)]:
        raise Doubt(f"it is unclear which `{missing[0]}` is meant")
    key = {part: argument(each) for part, each in given.items()}
    sent = {each: shape for each, shape in write.arguments.items() if each not in given.values()}
    # Under a name that does not say so, a number may be added to the old one, and a step such as `close` does more.
    if write.is_inferred and {each.kind for at, each in sent.items() if at in write.required} != {"string"}:
        raise Doubt("it may do more than set a field")
    if verb == "update" and [each.kind for each in sent.values()] == ["object"] and min(sent) in _BODIES:
        drafter.add(thing, verb, name, key, fields=min(sent))
    elif verb in SETTING:
        drafter.update(thing, verb, name, key, sent, write.required)
    else:
        deletes = any(each.verb == "delete" and len(_key_of(each, thing)) == len(thing.key) for each in kin)
        more = _listing(write, kin) if deletes and thing.own not in key else {}
        drafter.add(thing, verb, name, key if thing.own in key else key | {thing.own: _new_key(write, thing)}, **more)
        return more.get("noUndo", "") if deletes else "no tool is known to remove what it makes"
    return ""


def _holder(write: Signature, found: dict[Any, Thing]) -> Thing:
    """The one thing whose key the tool takes, and whose field it is named for: a task, for `set_due_date(task_id)`."""
    keyed = [each for each in found.values() if write.verb in SETTING and len(_key_of(write, each)) == len(each.key)]
    named = [each for each in keyed if {*each.noun} <= {*write.noun}]
    things = named or [each for each in keyed if {*each.noun} & {*words_in(each.own)}]
    if len(things) != 1 or not any(write.head in map(singular, words_in(each)) for each in write.arguments):
        raise Doubt("no read by key gave a sample of what it writes")
    return things[0]


def _listing(write: Signature, kin: list[Signature]) -> Json:
    """A creation may answer with a thing that it only found. A list, read before and after, tells which it was."""
    if each := next((each for each in kin if each.lists_keys and {*each.required} <= {*write.required}), None):
        args = {name: f"${{{{ {argument(name)} }}}}" for name in each.arguments if name in write.required}
        return {"listedBy": {"call": f"self.{each.tool.name}", "with": args}}
    return {"noUndo": "no list shows that what it answers with is new"}


def _key_of(write: Signature, thing: Thing) -> dict[str, str]:
    """By part of the key, the write's argument: `id` may be called `task_id`."""
    spellings = [thing.own, field := field_for(thing.own, thing.shown), "_".join([*thing.noun[-1:], str(field)])]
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
            tool.lists_keys |= bool(re.search(r'"(id|number)":', sample.text)) and sample.ok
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
