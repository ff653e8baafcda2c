"""Sessions of a coding agent's hooks and MCP calls, each of which a person takes back with the real command."""

import asyncio
import contextlib
import json
import os
import re
import subprocess
from collections.abc import AsyncIterator
from pathlib import Path

from benchmarks.rig import servers
from benchmarks.rig.client import connected
from benchmarks.soak.deployment import HISTORIES, Deployment, History
from cutonce_adapters.hooks.clients import CLIENTS

FILES = {"edited": "one\n", "removed": "two\n"}
COMMANDS = {"edited": "echo agent >> edited", "removed": "rm removed", "made": "echo agent > made"}
"""By the file that each changes."""
ATTEMPTS = 8
"""A rewind may find the policy broken or a backend killed. The person then runs it again."""
_IN_DOUBT = re.compile(r"is unknown|may (already |or may not )?have run")


class Rewinds:
    def __init__(self, deployment: Deployment) -> None:
        self._deployment = deployment
        self._home = deployment.folder / "home"
        self._histories: dict[str, set[str]] = {}
        """By key, what may have happened to it."""
        self._reported: set[str] = set()
        """The runs of which the agent or the person heard that they need attention."""

    async def work(self) -> None:
        async with self.running():
            for number in self._deployment.ticks():
                await self.round(number)
                await asyncio.sleep(min(10, self._deployment.seconds / 4))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._home.mkdir()
        try:
            yield
        finally:
            await self._cutonce("hook", "stop")

    async def round(self, number: int) -> None:
        session = f"rewound-{number}"
        (project := self._home / session).mkdir()
        for name, text in FILES.items():
            (project / name).write_text(text)
        wanted, answers = _files(project) | {"own": "person\n"}, {}
        for i, (name, command) in enumerate(COMMANDS.items()):
            if not await self._shell(session, project, command, reloads=i == number % len(COMMANDS)):
                wanted[name] = _files(project)[name]
            answers[f"{session}-{i}"] = await self._write(session, f"{session}-{i}", i % 2)
            (project / "own").write_text("person\n")
        said = await self._rewind(session, project)
        if (found := _files(project)) != wanted:
            self._deployment.faults.append(f"{session} was rewound to {found}, and not to {wanted}: {said}")
        for name, status in answers.items():
            for key in (f"{name}/{i}" for i in range(3)):
                in_doubt = any(key in line and _IN_DOUBT.search(line) for line in said.splitlines())
                rewound = {"add", "add, remove"} if in_doubt else {"add, remove"}
                self._histories[key] = rewound if status == "applied" else HISTORIES.get(status, {""})

    def account(self, history: History, unfinished: set[str]) -> None:
        for key, allowed in self._histories.items():
            if (happened := history.pop(key, "")) not in allowed:
                self._deployment.faults.append(f"{key} got `{happened}` in a session that was rewound")
            self._deployment.counts["MCP writes rewound"] += allowed == {happened} == {"add, remove"}
        unfinished -= self._reported

    async def _shell(self, session: str, project: Path, command: str, *, reloads: bool) -> bool:
        """Runs a command unless the hook refuses it. False if the hook says that it cannot be taken back."""
        event = CLIENTS["claude"].event(command, str(project), session) | {"tool_use_id": command}
        hook = ("hook", "claude", "-c", str(self._deployment.policy))
        before = await self._cutonce(*hook, stdin=json.dumps(event))
        if reloads:
            self._deployment.edit()
        if before.stdout or before.returncode:
            if not re.search(r"frozen|freeze|policy\.yaml", before.stdout):
                self._deployment.faults.append(f"a hook refused `{command}`: {before.stdout}{before.stderr}")
            self._deployment.counts["shell commands refused"] += 1
            return True
        subprocess.run(command, shell=True, cwd=project, check=True)
        after = await self._cutonce(*hook, stdin=json.dumps(event | {"hook_event_name": "PostToolUse"}))
        if after.stderr and "policy.yaml" not in after.stderr:
            self._deployment.faults.append(f"a hook failed after `{command}`: {after.stderr}")
        self._deployment.counts["shell commands left standing" if after.stderr else "shell commands rewound"] += 1
        return not after.stderr

    async def _write(self, session: str, name: str, replica: int) -> str:
        async with connected(self._deployment.replicas[replica].url, session) as client:
            answer = await client.json("previewed", id=name)
            if answer["status"] == "planned":
                answer = await client.json("apply", planId=answer["planId"])
        self._reported |= {answer["planId"]} if answer["status"] == "needs_attention" else set()
        return str(answer["status"])

    async def _rewind(self, session: str, project: Path) -> str:
        """Returns all that the person was told."""
        said = ""
        for _ in range(ATTEMPTS):
            skips = ["--skip-changed"] if _IN_DOUBT.search(said) else []
            rewind = ["rewind", session, "--yes", "-c", str(self._deployment.policy), *skips]
            done, _ = await asyncio.gather(self._cutonce(*rewind, cwd=project), self._edit_soon())
            said += done.stdout + done.stderr
            self._reported.update(re.findall(r"cutonce show (\w+)", done.stderr))
            self._deployment.counts["rewinds to repeat" if done.returncode else "rewinds"] += 1
            if done.returncode == 0:
                return said
        self._deployment.faults.append(f"{session} could not be rewound: {said}")
        return said

    async def _edit_soon(self) -> None:
        await asyncio.sleep(1)
        self._deployment.edit()

    async def _cutonce(self, *args: str, stdin: str = "", cwd: Path | None = None) -> subprocess.CompletedProcess[str]:
        env = {"HOME": str(self._home), "PATH": os.environ["PATH"], "CUTONCE_LEDGER": self._deployment.ledger_url}
        options = {"input": stdin, "cwd": cwd or self._home, "env": env, "capture_output": True, "text": True}
        done = await asyncio.to_thread(subprocess.run, [servers.CUTONCE, *args], timeout=120, **options)
        self._deployment.check_log(done.stderr)
        return done


def _files(project: Path) -> dict[str, str | None]:
    return dict.fromkeys(COMMANDS) | {each.name: each.read_text() for each in project.iterdir()}
