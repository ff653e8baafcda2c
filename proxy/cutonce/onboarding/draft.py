"""Writes the policy's text. Whatever came from a client's file or from a server stays a string or a comment."""

import fnmatch
import json
import math
from collections.abc import Iterator
from pathlib import Path

from cutonce.catalog.catalog import Catalog
from cutonce.catalog.guess.calls import additions
from cutonce.catalog.guess.guess import guess
from cutonce.catalog.tools import Tool
from cutonce.onboarding.defaults import opening
from cutonce.onboarding.listing import Listing
from cutonce.onboarding.servers import Server
from cutonce.onboarding.survey import load_backends
from cutonce.policy.fields import Risk
from cutonce.policy.writer import comment, exactly, flow, quoted, scalar
from cutonce_adapters.wire import member

_GUESSED = "Each risk below is a guess from the tool's name, description, schema and hints."
_ENDING = """
# Uncomment this to approve in the client's own window too, if it can show forms and a person sits at it.
# approvals: {inClient: true}

# For tools that no rule names, such as those that a server gains later: guess, destructive or deny.
unlisted: guess
"""
_KEYS = ("command", "args", "env", "cwd", "url", "headers", "oauth", "timeout", "pack", "prefix")
_REMARKS = {"pack": "Ready-made rules for this server.", "prefix": "Another backend has tools of the same names."}
_WIDEST_COLUMN = 80


def draft(listing: Listing, folder: Path, *, lean: bool = False) -> str:
    servers = listing.servers
    outline = {
        server.name: {"command": "-", **{key: server.spec[key] for key in _REMARKS if key in server.spec}}
        for server in servers
    }
    catalog = Catalog(load_backends(outline, folder).policy, {server.name: server.tools or [] for server in servers})
    tools = {
        server.name: [tool for tool in catalog.tools.values() if tool.backend == server.name] for server in servers
    }

    offered = (tool.definition for server in servers for tool in tools[server.name] if not _is_off(server, tool.name))
    lines = opening(f"{listing.path.name} ({listing.client.name})", _GUESSED, offered, lean=lean)
    if (wait := max(server.startup_seconds for server in servers)) > catalog.policy.server.startup_wait:
        lines += [f"server: {{startupWait: {math.ceil(wait)}s}}", ""]
    lines += ["# A program gets PATH, HOME and a few more variables, and its own `env`. It inherits no others."]
    lines += ["backends:", *(line for server in servers for line in _backend(server, folder, lean))]
    lines += ["", "# The first rule that matches decides. A pack's rules come after these.", "rules:"]
    lines += [line for server in servers for line in _approvals(server, tools[server.name])]
    lines += [line for server in servers for line in _rules(server, tools[server.name], lean)]
    if denials := [line for server in servers for line in _denials(server, tools[server.name])]:
        lines += ["", "deny:", *denials]
    return "\n".join([*lines, _ENDING])


def _backend(server: Server, folder: Path, lean: bool) -> Iterator[str]:
    yield f"  {scalar(server.name)}:"
    yield from (f"    {comment(note)}" for note in server.notes)
    for key in filter(server.spec.__contains__, _KEYS):
        value = server.spec[key]
        if isinstance(value, dict):
            yield f"    {key}:"
            yield from (f"      {scalar(name)}: {flow(each)}" for name, each in value.items())
        elif (key, value) != ("cwd", str(folder)):
            yield f"    {key}: {flow(value)}" + (f"  # {_REMARKS[key]}" if key in _REMARKS else "")
    if lean and server.lean_vars:
        yield f"    vars: {flow(server.lean_vars)}  # A write that has an undo needs no person."


def _rules(server: Server, tools: list[Tool], lean: bool) -> Iterator[str]:
    if server.tools is None:
        judge = "Its pack decides" if "pack" in server.spec else "`unlisted` decides"
        yield f"  # {server.name} did not list its tools. {judge} until you add rules."
        return
    pack = server.spec.get("pack")
    yield f"  # {server.name}" + (f": the {pack} pack decides. A rule here would overrule it." if pack else "")
    yield from ["  # A commented guess holds by `unlisted`, until a pack decides."] if lean and not pack else ()
    rows = sorted(row for tool in tools if not _is_off(server, tool.name) for row in _rows(tool, pack, lean))
    width = min(max((len(left) for _, left, _ in rows), default=0), _WIDEST_COLUMN)
    yield from (f"  {left:{width}}  {comment(reason)}" for _, left, reason in rows)


def _rows(tool: Tool, pack: str | None, lean: bool) -> Iterator[tuple[int, str, str]]:
    """A rank to sort by, the rule, and its reason."""
    if (rules := [rule for _, rule in tool.rulebook.rules]) or tool.resource_writes:
        risks = " or ".join(sorted(tool.risks)) or "denied"
        reason = next((rule.reason for rule in reversed(rules) if rule.reason), f"the {pack} pack says so")
        yield max((risk.rank for risk in tool.risks), default=3), comment(f"  {tool.id}: {risks}"), reason
        return
    if found := additions(tool.definition):
        key, choices = quoted(found[0]), ", ".join(map(quoted, found[1]))
        when = scalar(f"{key} in args && args[{key}] in [{choices}]")
        yield Risk.REVERSIBLE.rank, f"- {{tools: {exactly(tool.id)}, when: {when}, risk: reversible}}", "these only add"
    if guessed := tool.rulebook.call_guess:  # A rule would give all its calls one risk.
        risks = " or ".join(guessed.risks)
        yield Risk.DESTRUCTIVE.rank, comment(f"  {tool.id}: {risks}"), f"under `unlisted`, {guessed.reason}"
        return
    risk, reason = guess(tool.definition, drafting=True)
    rule = f"- {{tools: {exactly(tool.id)}, risk: {risk}}}"
    # Where `unlisted` makes the same guess, a rule would only overrule the undo that a pack from `learn` gives.
    is_needless = lean and risk is not Risk.READ and risk is guess(tool.definition).risk
    yield risk.rank, comment(rule) if is_needless else rule, reason


def _is_off(server: Server, tool: str) -> bool:
    unchosen = server.only is not None and tool not in server.only
    return unchosen or tool in server.without or server.mode(tool) == "deny"


def _approvals(server: Server, tools: list[Tool]) -> Iterator[str]:
    """What the client asked a person about still waits for one. The risk is left to the rules that follow."""
    if server.tools is None:
        asked = [scalar(f"{server.name}.{each}") for each, mode in dict(server.modes).items() if mode.startswith("ask")]
    else:
        asked = [exactly(tool.id) for tool in tools if _was_asked(server, tool) and not _is_off(server, tool.name)]
    if asked:
        yield f"  - {{tools: [{', '.join(asked)}], gate: approve}}  # The client asked before these."


def _was_asked(server: Server, tool: Tool) -> bool:
    reads = member(tool.definition, "annotations").get("readOnlyHint") is True
    return server.mode(tool.name) in (["ask"] if reads else ["ask", "ask for writes"])


def _denials(server: Server, tools: list[Tool]) -> Iterator[str]:
    """What the client kept from the agent stays out of reach."""
    names = server.without if server.tools is None else [tool.name for tool in tools if _is_off(server, tool.name)]
    if names:
        yield f"  - tools: [{', '.join(exactly(f'{server.name}.{name}') for name in names)}]"
        yield "    reason: This tool is switched off."
    for i, (pattern, mode) in enumerate(server.modes):
        # A tool that the server has now is denied above. A glob also covers those that it gains.
        if mode == "deny" and (server.tools is None or (pattern not in names and fnmatch.filter(names, pattern))):
            yield f"  - tools: {scalar(f'{server.name}.{pattern}')}"
            if spared := _spared(server, tools, i):
                yield f"    when: {scalar(f'!(tool in {json.dumps(spared, ensure_ascii=False)})')}"
            yield "    reason: This tool is switched off."
    if server.only is not None:
        chosen = json.dumps([f"{server.name}.{name}" for name in server.only], ensure_ascii=False)
        yield f"  - tools: {scalar(f'{server.name}.*')}"
        yield f"    when: {scalar(f'!(tool in {chosen})')}"
        yield "    reason: This tool is not among the chosen ones."


def _spared(server: Server, tools: list[Tool], denial: int) -> list[str]:
    """The tools that a later rule of the client takes out of a denial."""
    known = [tool.name for tool in tools] or [pattern for pattern, _ in server.modes[denial + 1 :]]
    matched = fnmatch.filter(known, server.modes[denial][0])
    return [f"{server.name}.{name}" for name in matched if server.mode(name) != "deny"]
