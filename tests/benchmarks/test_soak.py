"""One round of the soak's rewinds and restarts, and that its check notices a record that is wrong."""

import asyncio
import os

from benchmarks.soak.deployment import Deployment
from benchmarks.soak.restarts import Restarts
from benchmarks.soak.rewinds import Rewinds


async def test_a_rewind_and_a_restart_agree_with_the_backends_records(tmp_path):
    async def one_round(work):
        async with work.running():
            await work.round(1)

    deployment = Deployment(tmp_path, 60, os.environ["CUTONCE_LEDGER"])
    works = Rewinds(deployment), Restarts(deployment)
    async with deployment.running():
        await asyncio.gather(*map(one_round, works))
        await deployment.account(*works)
        assert deployment.faults == []
        assert (deployment.counts["MCP writes rewound"], deployment.counts["shell commands rewound"]) == (9, 3)

        (tmp_path / "wrong.record").write_text("remove rewound-1-0/1\nadd stray\n")
        (record := tmp_path / "personal.record").write_text(record.read_text().replace("ann-1@", "bob-1@"))
        await deployment.account(*works)
    assert [fault.split(" got ")[0] for fault in deployment.faults] == [
        "rewound-1-0/1",
        "ann-1",
        "nobody asked for stray",
    ]
