"""An executor does only what it is asked. The chores are the daemon's."""

import asyncio
import os

from cutonce.backends.launcher import Launcher
from cutonce.calls.caller import LOCAL
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.executor import Executor
from tests.server.console.test_command import opened
from tests.support.harness import STORE
from tests.support.processes import cutonce, eventually

APPLY = "approvals: {wait: 0, apply: true}"
UNDOABLE = """
gates: {undoable: allow}
intents:
  add:
    apply:
      - {call: s.put, with: {key: b, value: 7}, undo: [{call: s.put, with: {key: b, value: 2}}]}
"""


async def test_it_starts_no_task_of_its_own(write_policy):
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger:
        before = asyncio.all_tasks()
        async with Executor(load(write_policy("version: 1", APPLY)), ledger, Launcher()):
            assert asyncio.all_tasks() == before


async def test_looking_at_an_undo_leaves_an_approved_plan_for_a_daemon(store, write_policy, guard, stack):
    path = write_policy(STORE, APPLY, UNDOABLE)
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger, Executor(load(path), ledger, Launcher()) as executor:
        run = (await executor.call("add", {}, LOCAL)).plan_id
        plan = (await executor.call("delete", {"key": "a"}, LOCAL)).plan_id
        await cutonce("approve", plan, "--yes", check=True)
        before = dict(store.data)

        for command in (["undo", run], ["rewind"]):
            assert "Nothing changed" in (await cutonce(*command, "-c", path, stdin="n\n")).stderr
        _, visitor = await opened(stack, "-c", path)
        assert (await visitor.get(f"plans/{run}/undo")).field("fingerprint")
        assert ((await ledger.plans.get(plan)).state, store.data) == ("approved", before)

    await guard(STORE, APPLY, UNDOABLE)
    await eventually(lambda: "a" not in store.data)
