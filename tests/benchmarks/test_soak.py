"""One round of the soak's kinds of work, and that its check notices a record that is wrong."""

import asyncio
import os
import re

from benchmarks.rig.client import connected
from benchmarks.soak.changes import WRITES, Changes
from benchmarks.soak.deployment import Deployment
from benchmarks.soak.restarts import Restarts
from benchmarks.soak.rewinds import Rewinds
from benchmarks.soak.shop import Shop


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


async def test_changes_and_their_undos_agree_with_the_backends_state(tmp_path, postgres):
    shop = Shop(tmp_path, postgres.new_database(), deaths=0)
    deployment = Deployment(tmp_path, 60, os.environ["CUTONCE_LEDGER"], shop.backends())
    changes = Changes(deployment, shop)
    async with changes.running(), deployment.running(), connected(deployment.replicas[0].url) as client:
        for kind in WRITES:
            await changes.round([client, client], kind, kind, "never")
        await changes.round([client, client], "early", "cascade", "after the preview")
        await changes.round([client, client], "late", "script", "after the write")
        await changes.add([client, client])
        await changes.collect()
        assert deployment.faults == []
        undone = [times for what, times in deployment.counts.items() if re.fullmatch("undos.*: applied", what)]
        assert (sum(undone), deployment.counts["additions to one row"]) == (len(WRITES), 1), deployment.counts

        await shop.change("resize", "card", 7)
        await shop.change("counted", "customer", 2)
        await changes.collect()
    assert [fault.split()[0] for fault in deployment.faults] == ["resize", "one"]
