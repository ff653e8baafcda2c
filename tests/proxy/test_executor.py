"""An executor does only what it is asked. The chores are the daemon's."""

import asyncio
import os

from cutonce.backends.launcher import Launcher
from cutonce.calls.caller import LOCAL
from cutonce.ledger.ledger import Ledger
from cutonce.policy.loading import load
from cutonce.proxy.executor import Executor
from tests.support.harness import STORE
from tests.support.processes import cutonce, eventually

APPLY = "approvals: {wait: 0, apply: true}"


async def test_it_starts_no_task_of_its_own(write_policy):
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger:
        before = asyncio.all_tasks()
        async with Executor(load(write_policy("version: 1", APPLY)), ledger, Launcher()):
            assert asyncio.all_tasks() == before


async def test_an_approved_plan_waits_for_a_daemon(store, write_policy, guard):
    file = load(write_policy(STORE, APPLY))
    async with Ledger(os.environ["CUTONCE_LEDGER"]) as ledger, Executor(file, ledger, Launcher()) as executor:
        plan = (await executor.call("delete", {"key": "a"}, LOCAL)).plan_id
        await cutonce("approve", plan, "--yes")
        assert ((await ledger.plans.get(plan)).state, store.called("delete")) == ("approved", [])
    await guard(STORE, APPLY)
    await eventually(lambda: "a" not in store.data)
