"""The entry that takes the place of a client's servers, in that client's format."""

import json
import math
import sys
from pathlib import Path
from typing import Any

from cutonce.onboarding import clients
from cutonce.onboarding.listing import Listing
from cutonce.onboarding.variables import Variable, free_name, referenced
from cutonce.values.text import visible


def needed(listing: Listing) -> dict[str, Variable]:
    """The variables that the policy reads."""
    names = referenced(_json([server.spec for server in listing.servers]))
    return {name: variable for name, variable in listing.variables.items() if name in names}


def entry(listing: Listing, policy: Path) -> str:
    """It shows where each secret is, and never the secret: terminals are logged and shared."""
    # Desktop programs do not have the shell's PATH.
    script = Path(sys.executable).with_name("cutonce")
    command, *args = [str(script)] if script.is_file() else [sys.executable, "-m", "cutonce"]
    body: dict[str, Any] = {"command": command, "args": [*args, "serve", "--stdio", "-c", str(policy)]}
    name = free_name("cutonce", [label for label, _ in listing.skipped])
    variables = needed(listing)
    env = {key: each.spelling or f"<copy from {visible(str(each.origin))}>" for key, each in variables.items()}

    if listing.client is clients.CODEX:
        # Codex allows one server 10 s, and this entry starts them all.
        body["startup_timeout_sec"] = math.ceil(max(30, *(server.startup_seconds for server in listing.servers)))
        if (longest := max(server.seconds for server in listing.servers)) > 60:  # What it allows a call by default.
            body["tool_timeout_sec"] = math.ceil(longest)
        body["env_vars"] = [key for key, each in variables.items() if each.spelling]
        secrets = [f"{key} = {_json(value)}" for key, value in env.items() if key not in body["env_vars"]]
        lines = [f"[mcp_servers.{name}]", *(f"{key} = {_json(value)}" for key, value in body.items() if value)]
        return "\n".join(lines + (["", f"[mcp_servers.{name}.env]", *secrets] if secrets else []))

    if listing.client.section[-1] == "servers":
        body = {"type": "stdio", **body}
    if listing.client is clients.COPILOT:
        body = {"type": "local", **body, "tools": ["*"]}
    if listing.client is clients.OPENCODE:
        body = {"type": "local", "command": [command, *body["args"]]}
    longest = max(server.seconds for server in listing.servers)
    if (unit := listing.client.timeout_unit) and longest > 60 and listing.client is not clients.GEMINI:
        body["timeout"] = math.ceil(round(longest / unit, 3))
    env_key = "environment" if listing.client is clients.OPENCODE else "env"
    document: dict[str, Any] = {name: body | ({env_key: env} if env else {})}
    for key in reversed(listing.client.section):
        document = {key: document}
    return _json(document, indent=2)


def _json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, ensure_ascii=False, indent=indent)
