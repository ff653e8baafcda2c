"""A 30-step coding task on the official filesystem and git servers: directly, and after `cutonce init`.

    python -m benchmarks.coding [--answers]

The agent is scripted. It makes the same 30 calls each time, and applies each plan that it is shown.
"""

import asyncio
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from mcp import Client, StdioServerParameters

from benchmarks.rig.coding_task import PROJECT, steps
from benchmarks.rig.servers import CUTONCE, PEERS
from cutonce_adapters.wire import encode

FILESYSTEM = PEERS / "node_modules/.bin/mcp-server-filesystem"
GIT = PEERS / "servers/bin/mcp-server-git"


@dataclass
class Figures:
    calls: int = 0
    approvals: int = 0
    argument_bytes: int = 0
    answer_bytes: int = 0
    definition_bytes: int = 0
    all_turns: int = 0
    """The definitions and the history, once for each call and once to finish."""
    previewed: list[str] = field(default_factory=list)
    answers: list[str] = field(default_factory=list)
    end_state: str = ""

    def count_turn(self) -> None:
        self.all_turns += self.definition_bytes + self.argument_bytes + self.answer_bytes


class Project:
    """A repository in a folder that is also its user's home, and so holds the ledger."""

    def __init__(self, home: Path) -> None:
        self.root = home / "shop"
        self.env = {"HOME": str(home), "PATH": f"{PEERS}/conda/bin{os.pathsep}{os.environ['PATH']}"}
        self.servers = {
            "files": {"command": str(FILESYSTEM), "args": [str(self.root)]},
            "git": {"command": str(GIT), "args": ["--repository", str(self.root)]},
        }
        (home / ".gitconfig").write_text("[user]\nname = Agent\nemail = agent@example.com\n")
        (home / "mcp.json").write_text(json.dumps({"mcpServers": self.servers}))
        for name, text in PROJECT.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_text(text)
        for command in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Release 0.3.0"]):
            self.run("git", *command)

    def run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def end_state(self) -> str:
        """Every branch and commit with its changes, once the project's own tests have passed."""
        self.run(sys.executable, "-B", "-m", "unittest", "discover", "tests")
        assert self.run("git", "status", "--short", "--branch") == "## discounts\n"
        return self.run("git", "log", "--all", "--patch", "--format=%s%d", "--", ".", ":!cutonce.yaml")


async def measure(init: list[str] | None) -> Figures:
    """`init` has the flags for `cutonce init`, or is None for no proxy."""
    figures, clients = Figures(), {}

    async def call(tool: str, args: dict) -> dict:
        figures.count_turn()
        result = await clients[tool].call_tool(tool, args)
        text = "".join(block.text for block in result.content)
        assert not result.is_error, (tool, text)
        figures.calls += 1
        figures.argument_bytes += len(encode(args))
        figures.answer_bytes += len(text.encode())
        figures.answers.append(f"{tool}: {text}")
        return result.structured_content or {}

    async with contextlib.AsyncExitStack() as stack:
        project = Project(Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve())
        servers = project.servers
        if init is not None:
            servers = json.loads(project.run(CUTONCE, "init", "../mcp.json", *init))["mcpServers"]
        for entry in servers.values():
            client = Client(StdioServerParameters(**entry, env=project.env, cwd=project.root))
            for tool in (await (await stack.enter_async_context(client)).list_tools()).tools:
                clients[tool.name] = client
                figures.definition_bytes += len(encode([tool.name, tool.description, tool.input_schema]))
        for tool, args in steps(project.root):
            if "notice" in (answer := await call(tool, args)):
                figures.previewed.append(tool)
                if answer["status"] == "needs_approval":
                    figures.approvals += 1
                    project.run(CUTONCE, "approve", answer["planId"], "--yes")
                await call("apply", {"planId": answer["planId"]})
        figures.count_turn()
        figures.end_state = project.end_state()
    return figures


async def main() -> None:
    direct, lean, previewed = columns = [await measure(init) for init in (None, ["--lean"], [])]
    assert direct.end_state == lean.end_state == previewed.end_state
    if "--answers" in sys.argv:
        print(*lean.answers, *previewed.answers, sep="\n\n")

    def ratio(figures: Figures, name: str) -> float:
        return getattr(figures, name) / getattr(direct, name)

    print("| | No proxy | `init --lean` | `init`: every write previewed |\n|---|--:|--:|--:|")
    for label, name in {
        "Calls": "calls",
        "Bytes of answers": "answer_bytes",
        "Bytes of arguments": "argument_bytes",
        "Bytes of definitions": "definition_bytes",
        "Bytes read over all turns": "all_turns",
    }.items():
        cells = [f"{getattr(each, name):,} ({ratio(each, name):.2f})" for each in (lean, previewed)]
        print(f"| {label} | {getattr(direct, name):,} | {' | '.join(cells)} |")
    print(f"| Approvals | {' | '.join(str(each.approvals) for each in columns)} |")
    print(f"\nLean still previews: {', '.join(lean.previewed)}.")


if __name__ == "__main__":
    asyncio.run(main())
