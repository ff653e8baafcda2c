"""Office tasks on a server of 27 tools: directly, and after `cutonce init --lean` and `cutonce learn`.

    python -m benchmarks.office [--answers]

The agent is scripted, and each task is a new conversation. It makes all the calls that it can in one turn, and calls
only tools that are listed, so behind `find` it uses scripts, and looks each tool up before its first use in a task. It
looks at a search's result before it writes, except in a bulk change where `find` has shown that result's shape.
"""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mcp import Client, StdioServerParameters

from benchmarks.rig.servers import CUTONCE, RIG
from cutonce_adapters.wire import encode

SMALL, BULK, FINAL = "1 to 3 undoable writes", "Bulk changes", "Sends and deletions"
FOUND = "<the id that was found>"


class Call(NamedTuple):
    tool: str
    args: dict

    def on(self, record: dict) -> "Call":
        return Call(self.tool, {name: record["id"] if each == FOUND else each for name, each in self.args.items()})

    def code(self) -> str:
        named = ", ".join(f"{name}={each!r}" for name, each in self.args.items())
        return f"{self.tool}({named})".replace(repr(FOUND), "each['id']")


def call(tool: str, **args: object) -> Call:
    return Call(tool, args)


class Task(NamedTuple):
    kind: str
    request: str
    search: Call | None
    writes: list[Call]
    """For each record that the search finds, or just once if there is no search."""


TASKS = [
    Task(
        SMALL,
        "Mark Company 007 as qualified.",
        call("search_customers", query="Company 007"),
        [call("update_customer", customer_id=FOUND, status="qualified")],
    ),
    Task(
        SMALL,
        "Book an hour for the budget review in Harbour, at 10 on 2 April.",
        None,
        [call("create_event", title="Budget review", start="2025-04-02T10:00", minutes=60, room="Harbour")],
    ),
    Task(
        SMALL,
        "Give work item 012 to Bea, and make it due on 1 May.",
        call("search_tasks", query="Work item 012"),
        [call("update_task", task_id=FOUND, assignee="bea", due="2025-05-01")],
    ),
    Task(
        SMALL,
        "Move Dana's design tasks that are in review to done.",
        call("search_tasks", assignee="dana", board="design", status="review"),
        [call("update_task", task_id=FOUND, status="done")],
    ),
    Task(
        SMALL,
        "Company 021 wants a proposal. Record that, give Amir a task for 9 April, and book a call for the 10th at 9.",
        call("search_customers", query="Company 021"),
        [
            call("update_customer", customer_id=FOUND, status="proposal"),
            call("create_task", title="Proposal for Company 021", assignee="amir", due="2025-04-09", board="web"),
            call("create_event", title="Call Company 021", start="2025-04-10T09:00", minutes=30, room="Online"),
        ],
    ),
    Task(
        SMALL,
        "Add Northwind (buy@northwind.example) as Bea's lead for 20 April, and note that we met at the fair.",
        None,
        [
            call(
                "create_customer",
                name="Northwind",
                email="buy@northwind.example",
                status="lead",
                owner="bea",
                follow_up_by="2025-04-20",
            ),
            call("create_note", title="Northwind", body="We met at the fair.", folder="sales"),
        ],
    ),
    Task(
        FINAL,
        "Tell bea@office.example that the review has moved to 2 April.",
        None,
        [call("send_email", recipient="bea@office.example", subject="Review", body="It has moved to 2 April.")],
    ),
    Task(
        FINAL,
        "Reply to report 005 that the figures look right.",
        call("search_emails", query="Report 005"),
        [call("reply_email", email_id=FOUND, body="The figures look right.")],
    ),
    Task(
        FINAL,
        "Cancel my meetings on 4 March.",
        call("search_events", query="2025-03-04"),
        [call("delete_event", event_id=FOUND)],
    ),
    Task(
        BULK,
        "Give all of Carlos's tasks to Dana.",
        call("search_tasks", assignee="carlos"),
        [call("update_task", task_id=FOUND, assignee="dana")],
    ),
    Task(
        BULK,
        "Move all my team notes to the archive.",
        call("search_notes", folder="team"),
        [call("update_note", note_id=FOUND, folder="archive")],
    ),
    Task(
        BULK,
        "Amir has left. Give all his customers to Bea.",
        call("search_customers", owner="amir"),
        [call("update_customer", customer_id=FOUND, owner="bea")],
    ),
]


class Office:
    """A folder that is also its user's home, and so holds the ledger."""

    def __init__(self, home: Path) -> None:
        self.home, self.env = home, {"HOME": str(home), "PATH": os.environ["PATH"]}
        self.server = {"command": sys.executable, "args": [str(RIG / "office.py"), str(home / "state.json")]}

    def cutonce(self, *args: str) -> str:
        done = subprocess.run([CUTONCE, *args], cwd=self.home, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def guard(self) -> None:
        """Does what the two commands say, and no more."""
        (self.home / "mcp.json").write_text(json.dumps({"mcpServers": {"office": self.server}}))
        [self.server] = json.loads(self.cutonce("init", "mcp.json", "--lean"))["mcpServers"].values()
        (self.home / "office.yaml").write_text(self.cutonce("learn", "office"))
        policy = self.home / "cutonce.yaml"
        policy.write_text(policy.read_text().replace("\n  office:\n", "\n  office:\n    pack: ./office.yaml\n"))


@dataclass
class Conversation:
    office: Office
    client: Client
    context: int
    """The bytes of the definitions and the history."""
    turns: int = 0
    bytes_read: int = 0
    questions: int = 0

    async def turn(self, *calls: Call) -> list[str]:
        """With no calls, the agent speaks to its user."""
        self.turns, self.bytes_read, answers = self.turns + 1, self.bytes_read + self.context, []
        for each in calls:
            result = await self.client.call_tool(*each)
            answers.append(text := "".join(block.text for block in result.content))
            assert not result.is_error, (each, text)
            self.context += len(encode(list(each))) + len(text.encode())
            if "--answers" in sys.argv:
                print(each, text, sep="\n", end="\n\n")
        return answers

    async def directly(self, task: Task) -> None:
        await self.turn(*_writes(task, await self._search(task)))

    async def with_find(self, task: Task, description: str) -> None:
        names = [each.tool for each in (task.search, *task.writes) if each]
        assert all(name in description for name in names)
        [found] = await self.turn(call("find", query=" ".join(names)))
        knows_shape = task.kind == BULK and f"'{_listed(task)}': [{{'id'" in found
        records = [] if knows_shape else await self._search(task, by_script=True)
        await self._by_script(_loop(task) if task.kind == BULK else "\n".join(map(Call.code, _writes(task, records))))

    async def _search(self, task: Task, *, by_script: bool = False) -> list[dict]:
        if not task.search:
            return [{}]
        [text] = await self.turn(call("script", code=task.search.code()) if by_script else task.search)
        return (json.loads(text)["result"] if by_script else json.loads(text))[_listed(task)]

    async def _by_script(self, code: str) -> None:
        answer = json.loads((await self.turn(call("script", code=code)))[0])
        if answer["status"] == "needs_approval":
            await self.turn()
            self.questions += 1
            self.office.cutonce("approve", answer["planId"], "--yes")
        if not answer["applied"]:
            await self.turn(call("apply", planId=answer["planId"]))


def _writes(task: Task, records: list[dict]) -> list[Call]:
    return [write.on(each) for each in records for write in task.writes]


def _loop(task: Task) -> str:
    return "\n  ".join([f"for each in {task.search.code()}['{_listed(task)}']:", *map(Call.code, task.writes)])


def _listed(task: Task) -> str:
    return task.search.tool.removeprefix("search_")


async def measure(tasks: list[Task], *, guarded: bool) -> tuple[list[Conversation], dict]:
    """Each task's conversation, and the server's state after them all."""
    with tempfile.TemporaryDirectory() as home:
        office, held = Office(Path(home).resolve()), []
        if guarded:
            office.guard()
        async with Client(StdioServerParameters(**office.server, env=office.env, cwd=home)) as client:
            tools = {each.name: each for each in (await client.list_tools()).tools}
            listed = sum(len(encode([each.name, each.description, each.input_schema])) for each in tools.values())
            print(f"{'With the' if guarded else 'With no'} proxy, {len(tools)} tools are listed, in {listed:,} bytes.")
            for task in tasks:
                held.append(talk := Conversation(office, client, listed + len(task.request)))
                await (talk.with_find(task, tools["find"].description) if guarded else talk.directly(task))
                await talk.turn()
        return held, json.loads((office.home / "state.json").read_text())


async def main() -> None:
    (direct, expected), (guarded, state) = [await measure(TASKS, guarded=each) for each in (False, True)]
    assert state == expected
    runs = list(zip(TASKS, direct, guarded, strict=True))

    def row(label: str, own: list[tuple[Task, Conversation, Conversation]]) -> None:
        turns, read = (
            [sum(getattr(run[side], name) for run in own) for side in (1, 2)] for name in ("turns", "bytes_read")
        )
        questions, share = sum(run[2].questions for run in own), read[1] / read[0]
        print(f"| {label}", len(own), *turns, questions, f"{read[0]:,}", f"{read[1]:,} ({share:.2f}) |", sep=" | ")

    print(
        "\n| | Tasks | Turns, no proxy | Turns | Questions | Bytes read, no proxy | Bytes read |\n|---"
        + "|--:" * 6
        + "|"
    )
    for kind in (SMALL, BULK, FINAL):
        row(kind, [run for run in runs if run[0].kind == kind])
    row("All", runs)
    slow = [(task, a, b) for task, a, b in runs if task.kind != FINAL and b.turns > a.turns + 1]
    for task, a, b in slow:
        print(f"{b.turns} turns for {a.turns}: {task.request}")


if __name__ == "__main__":
    asyncio.run(main())
