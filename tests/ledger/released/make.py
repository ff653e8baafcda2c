"""Has the released commit 588bb4c write a ledger on each database, and saves it here.

`<database>.sql` is the dump. `<database>.json` is what the release printed about it, and the backends' state.
A new format is no reason to run this again. To add a case, run from the project's root:

    git worktree add ../released 588bb4c
    python -m venv ../released/.venv && ../released/.venv/bin/pip install -e '../released[postgres]'
    .venv/bin/python -m tests.ledger.released.make ../released
"""

import asyncio
import contextlib
import json
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.ledger.released.deployment import ADS_POLICY, HERE, TWO_BACKENDS, deployed
from tests.support.postgres import postgres_server
from tests.support.programs import need

RELEASE = "588bb4c"
LASTING = """
# Added to the released example, so that neither the token nor the log lapses.
approvals: {ttl: 36500d, wait: 0s}
audit: {retention: 36500d}
"""
BATCH = [
    {"tool": "set_floor", "args": {"adUnitId": "video", "network": "a", "floor": 7}},
    {"tool": "put", "args": {"key": "greeting", "value": {"text": "it's 100% \\ 😀"}}},
]


async def apply(proxy, tool, status, **args):
    preview = await proxy.call(tool, **args)
    answer = await proxy.call(tool, **args, dryRun=False)
    assert (preview["status"], answer["status"]) == ("planned", status), answer
    return answer["planId"]


async def write(database, url, folder, python):
    async with deployed(url, folder, python) as site:
        async with site.serving(ADS_POLICY) as proxy:
            await proxy.call("list_ad_units")
            await proxy.call("align_ecpm_floors", adUnitId="home", targetFloor=101)
            ids = {"pending": (await proxy.call("disable_mediation_group", groupId="g1"))["confirmToken"]}
            ids["intent"] = await apply(proxy, "align_ecpm_floors", "applied", adUnitId="home", targetFloor=2)
            site.ads.fail("set_ecpm_floor", "drop")
            ids["stuck"] = await apply(proxy, "align_ecpm_floors", "needs_attention", adUnitId="feed", targetFloor=5)
        async with site.serving(TWO_BACKENDS) as proxy:
            ids["batch"] = await apply(proxy, "batch", "applied", calls=BATCH)
        said = {
            "plans": {name: json.loads(await site.cutonce("show", each, "--json")) for name, each in ids.items()},
            "log": json.loads(await site.cutonce("log", "--json")),
            "floors": site.ads.floors,
            "store": site.store.data,
        }
    (HERE / f"{database}.json").write_text(json.dumps(said, indent=1) + "\n")


def output(*argv):
    return subprocess.check_output(argv, text=True)


def save_dump(url, folder, release):
    database = url.partition(":")[0]
    if database == "sqlite":
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            lines = list(connection.iterdump())
    else:
        dump = output(need("pg_dump"), "--inserts", "--no-owner", url)
        # Comments and psql's own commands vary with its version.
        lines = [line for line in dump.split("\n") if line and not line.startswith(("--", "\\"))]
    header = f"-- Written by commit {release}, through make.py. Do not edit."
    (folder / f"{database}.sql").write_text("\n".join([header, *lines, ""]), encoding="utf-8")


def python_of(checkout, release):
    """Checks that it runs the release, unchanged."""
    python = checkout / ".venv/bin/python"
    assert output("git", "-C", checkout, "describe", "--always", "--dirty", "--exclude=*").startswith(release)
    assert not output("git", "-C", checkout, "status", "--porcelain", "--untracked-files=no")
    assert output(python, "-P", "-c", "import cutonce; print(cutonce.__file__)").startswith(str(checkout))
    return python


def main(checkout):
    python = python_of(checkout, RELEASE)
    ADS_POLICY.write_text((checkout / "policies/examples/ads.yaml").read_text() + LASTING)
    with tempfile.TemporaryDirectory() as folder, postgres_server() as postgres:
        for database, url in (("sqlite", f"sqlite:///{folder}/ledger.db"), ("postgresql", postgres.new_database())):
            asyncio.run(write(database, url, Path(folder), python))
            save_dump(url, HERE, RELEASE)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
