"""Pairs a backend's write tools with its things by their names, and drafts a pack."""

import re

from cutonce.authoring.sandbox import sandboxed
from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Result
from cutonce.calls.caller import LOCAL
from cutonce.catalog.routes import ToolRoute
from cutonce.catalog.tools import Tool
from cutonce.errors import NotPossible, UserError
from cutonce.onboarding.drafter import Doubt, Drafter, Thing, argument, field_for
from cutonce.onboarding.samples import Signature, things
from cutonce.policy.loading import PolicyFile
from cutonce.policy.writer import is_identifier
from cutonce_adapters.base import Json

_MAY_FIND_ONE = re.compile(r"upsert|idempotent|dedup|or (update|replace|return)|(if|when) [^.]*(exists|already)", re.I)


async def learned(file: PolicyFile, backend: str) -> tuple[list[str], list[str]]:
    """The pack's lines, and what to tell its reader."""
    if backend not in file.policy.backends:
        raise UserError(f"The policy has no backend `{backend}`. It has: {', '.join(file.policy.backends)}.")

    async def read(tool: Tool, args: Json) -> Result:
        return Result((await executor.call(names[tool], args, LOCAL)).result)

    async with sandboxed(file, Launcher()) as executor:
        await executor.settled([backend])
        if problem := executor.runtime.handles[backend].backend.problem:
            raise NotPossible(f"The backend `{backend}` is down: {problem}")
        names = {
            each.tool: name for name, each in executor.runtime.catalog.routes.items() if isinstance(each, ToolRoute)
        }
        tools = [Signature(tool) for tool in names if tool.backend == backend and tool.gates]
        found = {thing.noun: thing async for thing in things(tools, read)}

    drafter, left_out, overruled = Drafter("self"), [], []
    for write in (writes := [each for each in tools if each.writes]):
        try:
            _draft(write, found.get(write.noun), writes, drafter)
            places = [file.place("rules", i) for i, _ in write.tool.rulebook.rules]
            places += [file.place("unlisted")] if file.policy.unlisted != "guess" and not places else []
            overruled += [f"{place}: This would overrule the pack for {write.tool.name}." for place in places]
        except Doubt as doubt:
            left_out.append(f"{write.tool.name} is left out, as {doubt}.")
    summary = (
        f"Writes: {len(writes)}. Drafted: {len(writes) - len(left_out)}. Name the saved file in the backend's `pack`."
    )
    return ["version: 1", *drafter.lines()], [summary, *left_out, *overruled]


def _draft(write: Signature, thing: Thing | None, writes: list[Signature], drafter: Drafter) -> None:
    if write.verb not in ("create", "update", "put", "delete"):
        raise Doubt("its name does not say that it creates, updates or deletes")
    if thing is None:
        raise Doubt("no read by key gave a sample with the fields that it writes")
    verb, name = write.verb if thing.key or write.verb != "put" else "update", write.tool.name
    if verb in ("create", "put") and not thing.absent:
        raise Doubt(f"it is unclear how {thing.read} says that there is none")
    given = _key_of(write, thing)
    if missing := [part for part in thing.key if part not in given and (verb, part) != ("create", thing.own)]:
        raise Doubt(f"it is unclear which `{missing[0]}` is meant")
    key = {part: argument(each) for part, each in given.items()}
    if verb in ("update", "put"):
        fields = {each: shape for each, shape in write.arguments.items() if each not in given.values()}
        drafter.update(thing, verb, name, key, fields, write.required)
    elif any(
        (each.verb, each.noun, len(_key_of(each, thing))) == ("delete", thing.noun, len(thing.key)) for each in writes
    ):
        drafter.add(thing, verb, name, key if thing.own in key else key | {thing.own: _new_key(write, thing)})
    else:
        raise Doubt("no tool is known to remove what it makes")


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
