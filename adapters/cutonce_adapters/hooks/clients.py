"""What differs between the clients: their events, their tools, their refusals and their settings."""

import hashlib
import json
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import unquote

from cutonce_adapters.base import Json
from cutonce_adapters.documents import jsonc
from cutonce_adapters.hooks import events
from cutonce_adapters.hooks.events import BadEvent, Call, Event, Maker, edit, patch, read, shell, text, write
from cutonce_adapters.wire import decode_leniently

TIMEOUT = 600
"""The seconds that a client gives a hook. Most then run the call, so the hook must give up first."""

_LONGEST_ID = 128

SWITCHES = re.compile(
    r"/(\.claude/settings(\.local)?\.json|\.codex/(hooks\.json|config\.toml)|\.gemini/settings\.json"
    r"|\.copilot/(hooks/[^/]*\.json|config\.json|settings\.json)|\.github/copilot/settings(\.local)?\.json)$",
    re.IGNORECASE,
)
"""The files that can switch hooks off, in a home folder or in a project."""

OWN = re.compile(r"\bcutonce'? hook (claude|codex|gemini|copilot)\b")
"""Tells our commands from the user's other hooks."""

_IGNORED = re.compile(
    r"^mcp_|-|^(list|get|fetch|ask|read|web|google|cron|tracker|task|skill|glob$|ls$|sql$|wait|sleep|enter|report)"
    r"|search$|todo|plan(_?mode)?$|agents?$|message|notification|wakeup|^(workflow|update_topic|activate_skill)$"
    r"|^(stop_bash|killshell|bashoutput|session_store_sql|request_user_input|complete_task|structuredoutput)$",
    re.IGNORECASE,
)
"""MCP tools, which in Copilot have a hyphen, and tools that only look, plan, ask, or start agents that have hooks too.

A checkpoint around one that waits would take in the work of others.
"""


class Client:
    """The protocol that Claude Code began, and that the others vary."""

    title: str
    tools: ClassVar[Mapping[str, Maker]]
    """Any other tool gets a checkpoint, unless it is `_IGNORED`."""
    matcher: str | None = "^(?!mcp_)"
    opening = "PreToolUse"
    closing: tuple[str, ...] = ("PostToolUse",)
    fields = ("session_id", "tool_name", "tool_input")
    sample = "Bash"
    """The name of its shell."""
    blank: ClassVar[Json] = {}
    """What its settings need besides hooks."""

    def settings(self) -> Path:
        """The file that the hooks are installed in."""
        raise NotImplementedError

    def notes(self) -> list[Path]:
        """Patterns for the folders, outside any project, in which the agent keeps its plans and memories."""
        return []

    def parse(self, data: bytes) -> Event | None:
        """None for an event that is not about a built-in tool. Raises `BadEvent`."""
        event, (session, tool, arguments) = _object(data, "it"), self.fields
        if "tool_name" in event and "timestamp" in event:  # VS Code's may lack these, or spell them otherwise.
            named = {"session_id": event.get("sessionId", "vscode"), "hook_event_name": event.get("hookEventName")}
            event = {"cwd": str(Path.home()), **named, **event}
        closes = self.closes(event)
        if closes is None or ((name := text(event, tool)) not in self.tools and _IGNORED.search(name)):
            return None
        cwd, given = text(event, "cwd"), event.get(arguments)
        if not os.path.isabs(cwd) or "\0" in cwd:
            raise BadEvent("its `cwd` is not an absolute path")
        if not isinstance(given, dict):
            given = self.arguments(text(event, arguments)) if name in self.tools else {"input": given}
        call_id, parent = (str(event.get(each) or "") or None for each in ("tool_use_id", "parent_tool_use_id"))
        call, goes_on = self.call(name, given, cwd), closes and self.goes_on(event, given)
        return call and Event(text(event, session)[:_LONGEST_ID], cwd, call_id, call, closes, parent, goes_on)

    def call(self, tool: str, given: Json, cwd: str) -> Call | None:
        make = self.tools.get(tool)
        return make(given, cwd) if make else Call("other", {"name": tool, "input": given, "cwd": cwd})

    def closes(self, event: Json) -> bool | None:
        """None for an event that comes neither before nor after a call."""
        name = text(event, "hook_event_name")
        return name in self.closing if name in (self.opening, *self.closing) else None

    def goes_on(self, event: Json, given: Json) -> bool:
        """Whether a closing event is of a command that still runs. Codex sends none for such a command."""
        result = event.get("tool_response")
        moved = isinstance(result, dict) and "backgroundTaskId" in result
        return moved or bool(given.get("is_background")) or event.get("tool_name") == "Monitor"

    def arguments(self, given: str) -> Json:
        raise BadEvent("its tool's arguments are not an object")

    def event(self, command: str, cwd: str, session: str) -> Json:
        """The event before a shell command, as the client would send it."""
        named = dict(zip(self.fields, (session, self.sample, {"command": command}), strict=True))
        return {"hook_event_name": self.opening, "cwd": cwd, **named}

    def refusal(self, reason: str) -> Json:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": self.opening, **decision}}

    def entry(self, command: str, event: str) -> Json:
        """What goes in the settings' list of hooks for an event."""
        return {"matcher": self.matcher, "hooks": [self.handler(command, event)]}

    def handler(self, command: str, event: str) -> Json:
        return {"type": "command", "command": command, "timeout": TIMEOUT}

    def obstacle(self, settings: Json) -> str | None:
        """What still keeps installed hooks from running, and the fix."""
        return f"Remove `disableAllHooks` from {self.settings()}." if settings.get("disableAllHooks") else None


class Claude(Client):
    title = "Claude Code"
    closing = ("PostToolUse", "PostToolUseFailure")
    tools = {
        "Bash": shell(),
        "Monitor": shell(optional=True),
        "PowerShell": events.powershell,
        "ExitWorktree": events.exit_worktree,
        "Read": read("file_path"),
        "Grep": read("path", optional=True),
        "Write": write("file_path", "content"),
        "Edit": edit("file_path"),
        "MultiEdit": edit("file_path"),
        "NotebookEdit": edit("notebook_path"),
        # VS Code runs Claude's and Copilot's hooks too, with Claude's protocol and tools of its own.
        "run_in_terminal": shell(),
        "read_file": read("filePath"),
        "create_file": write("filePath", "content"),
        "replace_string_in_file": edit("filePath"),
        "insert_edit_into_file": edit("filePath"),
        "apply_patch": patch("input"),
    }

    def settings(self) -> Path:
        return _folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"

    def notes(self) -> list[Path]:
        return [self.settings().parent / each for each in ("plans", "projects/*/memory")]

    def handler(self, command: str, event: str) -> Json:
        return super().handler(command, event) | ({"onFailure": "block"} if event == self.opening else {})


class Codex(Client):
    title = "Codex"
    tools = {"Bash": shell(), "apply_patch": patch("command"), "view_image": read("path")}
    matcher = ".*"  # Its regular expressions cannot look ahead.

    def settings(self) -> Path:
        return _folder("CODEX_HOME", ".codex") / "hooks.json"

    def obstacle(self, settings: Json) -> str | None:
        """Codex runs a hook only if it has a hash of it, as it now is, under its place in the file."""
        path = self.settings().with_name("config.toml")
        config = tomllib.loads(path.read_text("utf-8-sig")) if path.is_file() else {}
        if False in (_at(config, "features", each) for each in ("hooks", "codex_hooks")):
            return f"`features` in {path} switches the hooks off. Remove that line."
        for event, name in ((self.opening, "pre_tool_use"), (self.closing[0], "post_tool_use")):
            place, entry, hook = own_hook(settings, event)
            identity = entry | {"event_name": name, "hooks": [{"async": False} | hook]}
            hashed = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
            files = (self.settings(), self.settings().parent.resolve() / "hooks.json")
            states = [_at(config, "hooks", "state", f"{each}:{name}:{place}") for each in files]
            trusted = [_at(each, "trusted_hash") for each in states if _at(each, "enabled") is not False]
            if f"sha256:{hashlib.sha256(hashed).hexdigest()}" not in trusted:
                return "Codex skips a new or changed hook. Start Codex and trust Cutonce's in `/hooks`."
        return None


class Gemini(Client):
    title = "Gemini CLI"
    opening, closing, sample = "BeforeTool", ("AfterTool",), "run_shell_command"
    tools = {
        "run_shell_command": shell(folder="dir_path"),
        "read_file": read("file_path"),
        "read_many_files": read("include", optional=True),
        "grep_search": read("dir_path", optional=True),
        "write_file": write("file_path", "content"),
        "replace": edit("file_path"),
    }

    def settings(self) -> Path:
        return _folder("GEMINI_CLI_HOME", "") / ".gemini/settings.json"

    def notes(self) -> list[Path]:
        return [self.settings().parent / each for each in ("tmp/*/*/plans", "tmp/*/memory")]

    def call(self, tool: str, given: Json, cwd: str) -> Call | None:
        """Gemini drops a leading `@` from a file's name, decodes it as a URL, and searches for a file to edit."""
        if isinstance(path := given.get("file_path"), str):
            if path[:1] == "@" and not os.path.exists(os.path.join(cwd, path.split("/")[0])):
                path = path[1:].lstrip("/")
            searches = tool == "replace" and given.get("old_string") != "" and not os.path.isabs(path)
            if searches and not os.path.exists(os.path.join(cwd, path)):
                raise events.Unclear(f"There is no `{path}` in `{cwd}`. Repeat the call with the file's absolute path.")
            given = given | {"file_path": path if re.search("%(?![0-9a-fA-F]{2})", path) else unquote(path)}
        return super().call(tool, given, cwd)

    def refusal(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def handler(self, command: str, event: str) -> Json:
        return {"name": "cutonce", **super().handler(command, event), "timeout": TIMEOUT * 1000}

    def obstacle(self, settings: Json) -> str | None:
        config = settings.get("hooksConfig")
        if isinstance(config, dict) and (config.get("enabled") is False or "cutonce" in str(config.get("disabled"))):
            return f"`hooksConfig` in {self.settings()} switches the hooks off. Remove it."
        sandbox = os.environ.get("GEMINI_SANDBOX") or _at(settings, "tools", "sandbox")
        if (sandbox.get("enabled") if isinstance(sandbox, dict) else sandbox) not in (None, False, "0", "false"):
            return (
                "In Gemini's sandbox the hook cannot write its state folder, so it refuses calls. Use one of the two."
            )
        if _at(settings, "security", "folderTrust", "enabled") is not False and not self._trusts(Path.cwd()):
            return f"Gemini runs no hooks in a folder that you have not trusted, such as {Path.cwd()}. Trust it there."
        return None

    def _trusts(self, folder: Path) -> bool:
        """The longest rule that covers the folder decides."""
        path = self.settings().with_name("trustedFolders.json")
        rules = jsonc.parse(path.read_text()).value if path.is_file() else {}
        covering = [
            (len(name), level != "DO_NOT_TRUST")
            for name, level in (rules.items() if isinstance(rules, dict) else ())
            if folder.is_relative_to((Path(name).parent if level == "TRUST_PARENT" else Path(name)).resolve())
        ]
        forced = os.environ.get("GEMINI_CLI_TRUST_WORKSPACE")
        return forced == "true" or (forced != "false" and max(covering, default=(0, False))[1])


class Copilot(Client):
    title = "Copilot CLI"
    opening, closing, sample = "preToolUse", ("postToolUse", "postToolUseFailure"), "bash"
    fields, matcher = ("sessionId", "toolName", "toolArgs"), None
    blank = {"version": 1}
    tools = {
        "bash": shell(),
        "view": read("path"),
        "grep": read("paths", optional=True),
        "rg": read("paths", optional=True),
        "create": write("path", "file_text"),
        "edit": edit("path"),
        "apply_patch": patch("input"),
    }

    def settings(self) -> Path:
        return _folder("COPILOT_HOME", ".copilot") / "hooks/cutonce.json"

    def notes(self) -> list[Path]:
        return [self.settings().parents[1] / "session-state/*"]

    def parse(self, data: bytes) -> Event | None:
        return CLIENTS["claude"].parse(data) if "tool_name" in _object(data, "it") else super().parse(data)

    def closes(self, event: Json) -> bool:
        return "toolResult" in event or "error" in event

    def goes_on(self, event: Json, given: Json) -> bool:
        return "command" in given and bool(
            re.search("<command [^>]*(background|still running)", str(event.get("toolResult")))
        )

    def arguments(self, given: str) -> Json:
        """They come as JSON in a text, or for a patch as the patch itself."""
        return {"input": given} if given.lstrip().startswith("***") else _object(given.encode(), "its `toolArgs`")

    def refusal(self, reason: str) -> Json:
        """Also in Claude's form, which VS Code reads."""
        return {"permissionDecision": "deny", "permissionDecisionReason": reason} | CLIENTS["claude"].refusal(reason)

    def entry(self, command: str, event: str) -> Json:
        return {"type": "command", "bash": command, "timeoutSec": TIMEOUT}


CLIENTS: dict[str, Client] = {"claude": Claude(), "codex": Codex(), "gemini": Gemini(), "copilot": Copilot()}


def own_hook(settings: Json, event: str) -> tuple[str, Json, Json]:
    """The place of our installed hook in an event's list, its entry, and the hook."""
    return next(
        (f"{outer}:{inner}", entry, hook)
        for outer, entry in enumerate(settings["hooks"][event])
        for inner, hook in enumerate(_at(entry, "hooks") or [entry])
        if OWN.search(str(_at(hook, "command") or _at(hook, "bash")))
    )


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default).absolute()


def _object(data: bytes, subject: str) -> Json:
    try:
        value = decode_leniently(data)  # A JavaScript client can send half of a character.
    except ValueError:
        raise BadEvent(f"{subject} is not JSON") from None
    if not isinstance(value, dict):
        raise BadEvent(f"{subject} is not a JSON object")
    return value
