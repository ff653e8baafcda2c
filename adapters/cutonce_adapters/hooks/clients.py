"""What differs between the clients: their events, their tools, their refusals and their settings."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from cutonce_adapters.base import Json
from cutonce_adapters.hooks.events import BadEvent, Event, Maker, edit, patch, read, shell, text, write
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


class Client:
    """The protocol that Claude Code began, and that the others vary."""

    title: str
    tools: ClassVar[Mapping[str, Maker]]
    """Other tools, MCP's among them, are none of the hook's business."""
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
        closes = self.closes(event)
        if closes is None or (make := self.tools.get(text(event, tool))) is None:
            return None
        cwd, given = text(event, "cwd"), event.get(arguments)
        if not os.path.isabs(cwd) or "\0" in cwd:
            raise BadEvent("its `cwd` is not an absolute path")
        if not isinstance(given, dict):
            given = self.arguments(text(event, arguments))
        call_id, parent = (str(event.get(name) or "") or None for name in ("tool_use_id", "parent_tool_use_id"))
        call, goes_on = make(given, cwd), closes and self.goes_on(event, given)
        return call and Event(text(event, session)[:_LONGEST_ID], cwd, call_id, call, closes, parent, goes_on)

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
        return {"matcher": f"^({'|'.join(self.tools)})$", "hooks": [self.handler(command, event)]}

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
        "Read": read("file_path"),
        "Grep": read("path", optional=True),
        "Write": write("file_path", "content"),
        "Edit": edit("file_path"),
        "MultiEdit": edit("file_path"),
        "NotebookEdit": edit("notebook_path"),
    }

    def settings(self) -> Path:
        return _folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"

    def notes(self) -> list[Path]:
        return [self.settings().parent / each for each in ("plans", "projects/*/memory")]

    def handler(self, command: str, event: str) -> Json:
        return super().handler(command, event) | ({"onFailure": "block"} if event == self.opening else {})


class Codex(Client):
    title = "Codex"
    tools = {"Bash": shell(), "apply_patch": patch("command")}

    def settings(self) -> Path:
        return _folder("CODEX_HOME", ".codex") / "hooks.json"

    def obstacle(self, settings: Json) -> str | None:
        config = self.settings().with_name("config.toml")
        trusted = config.read_text(errors="replace") if config.is_file() else ""
        places = [
            f"hooks.json:{name}:{at}:0"
            for event, name in ((self.opening, "pre_tool_use"), (self.closing[0], "post_tool_use"))
            for at, entry in enumerate(settings["hooks"][event])
            if "cutonce hook" in str(entry)
        ]
        if all(each in trusted for each in places):
            return None
        return "Codex skips a hook until you trust it. Start Codex and trust Cutonce's, when it asks or in `/hooks`."


class Gemini(Client):
    title = "Gemini CLI"
    opening, closing, sample = "BeforeTool", ("AfterTool",), "run_shell_command"
    tools = {
        "run_shell_command": shell(folder="dir_path"),
        "read_file": read("file_path"),
        "grep_search": read("dir_path", optional=True),
        "write_file": write("file_path", "content"),
        "replace": edit("file_path"),
    }

    def settings(self) -> Path:
        return _folder("GEMINI_CLI_HOME", "") / ".gemini/settings.json"

    def notes(self) -> list[Path]:
        return [self.settings().parent / each for each in ("tmp/*/*/plans", "tmp/*/memory")]

    def refusal(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def handler(self, command: str, event: str) -> Json:
        return {"name": "cutonce", **super().handler(command, event), "timeout": TIMEOUT * 1000}

    def obstacle(self, settings: Json) -> str | None:
        config = settings.get("hooksConfig")
        if isinstance(config, dict) and (config.get("enabled") is False or "cutonce" in str(config.get("disabled"))):
            return f"`hooksConfig` in {self.settings()} switches the hooks off. Remove it."
        return None


class Copilot(Client):
    title = "Copilot CLI"
    opening, closing, sample = "preToolUse", ("postToolUse", "postToolUseFailure"), "bash"
    fields = ("sessionId", "toolName", "toolArgs")
    blank = {"version": 1}
    tools = {
        "bash": shell(),
        "view": read("path"),
        "grep": read("paths", optional=True),
        "create": write("path", "file_text"),
        "edit": edit("path"),
        "apply_patch": patch("input"),
    }

    def settings(self) -> Path:
        return _folder("COPILOT_HOME", ".copilot") / "hooks/cutonce.json"

    def notes(self) -> list[Path]:
        return [self.settings().parents[1] / "session-state/*"]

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
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def entry(self, command: str, event: str) -> Json:
        return {"type": "command", "bash": command, "timeoutSec": TIMEOUT}


CLIENTS: dict[str, Client] = {"claude": Claude(), "codex": Codex(), "gemini": Gemini(), "copilot": Copilot()}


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
