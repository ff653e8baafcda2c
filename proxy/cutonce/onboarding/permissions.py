"""A client's rules that name a server's tools. Behind the proxy the tools have other names, so none would match."""

import json
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from cutonce.onboarding import clients
from cutonce.onboarding.files import names, read_if_there
from cutonce.onboarding.servers import Server
from cutonce_adapters.base import Json
from cutonce_adapters.wire import member

_UNREAD = {
    clients.GEMINI: ("tools", "excludeTools", "hooks"),
    clients.ZED: ("agent",),
    clients.OPENCODE: ("agent",),
    clients.CLAUDE_CODE: ("hooks",),
}
"""The settings that may name a server's tools, and have no counterpart in a policy."""


def carry_over(server: Server, client: clients.Client, document: Json, project: Path) -> None:
    """What is denied stays denied, and what was asked about still is. What was allowed is the policy's to decide."""
    settings = [document]
    if client is clients.CLAUDE_CODE:
        settings = [read_if_there(path) for path in clients.claude_settings(project)]
        for mode in ("ask", "deny"):
            rules = [rule for each in settings for rule in names(member(each, "permissions"), mode)]
            rules = [rule for rule in rules if (rule, mode) != ("mcp__*", "ask")]  # The client will go on asking.
            server.modes += [(tools, mode) for rule in rules for tools in _claude_tools(rule, server)]
    if client is clients.OPENCODE:
        switches = {name: "allow" if on else "deny" for name, on in member(document, "tools").items()}
        for rule, action in (*switches.items(), *member(document, "permission").items()):
            action = action.get("*") if isinstance(action, dict) else action
            action = "allow" if (rule, action) == ("*", "ask") else action  # The client will go on asking.
            for tools in _tools_under(f"{_plain(server.label)}_", rule):
                server.modes.append((tools, action if action in ("deny", "ask") else "default"))
    named = re.compile(rf"(?<![A-Za-z0-9]){re.escape(_plain(server.label))}(?![A-Za-z0-9])")
    for key in _UNREAD.get(client, ()):
        if any(isinstance(each, dict) and named.search(json.dumps(each.get(key))) for each in settings):
            server.notes.append(f"The client's `{key}` setting names it, and will no longer match its tools.")


def _claude_tools(rule: str, server: Server) -> Iterator[str]:
    """`mcp__server` stands for all of a server's tools. A rule on a tool's arguments is taken to cover the tool."""
    prefix, name = f"mcp__{_plain(server.label)}__", rule.partition("(")[0]
    if name.startswith("mcp__"):
        yield from _tools_under(prefix, prefix + "*" if name + "__" == prefix else name)


def _tools_under(prefix: str, rule: str) -> Iterator[str]:
    """The globs over a server's own names for the tools that a rule matches once they have the prefix."""
    for cut in range(min(len(rule), 200) + 1):
        head, tail = rule[:cut], rule[cut:]
        if fnmatchcase(prefix, head) and (tools := "*" + tail if head.endswith("*") else tail):
            yield tools


def _plain(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", label)
