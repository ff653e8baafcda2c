"""What the releases wrote keeps working. Each `make.py` under `released` says how its dumps were made.

Only commands and calls touch the ledger here, so this holds for every later format. If it fails, fix the code or
the migration, and leave the dumps alone: people have such ledgers.
"""

import asyncio
import contextlib
import json
import sqlite3

import pytest

from cutonce.engine.planning.subjects import subject
from cutonce.ledger.ledger import Ledger
from tests.ledger.released.deployment import ADS_POLICY, HERE, TWO_BACKENDS, deployed
from tests.ledger.released.format2 import site as format2
from tests.support.processes import run
from tests.support.programs import need


async def restore(url, dump):
    if url.startswith("sqlite"):
        with contextlib.closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as connection:
            connection.executescript(f"PRAGMA journal_mode = WAL; {dump}")
    else:
        await run(need("psql"), "-X", "-v", "ON_ERROR_STOP=1", url, stdin=dump, encoding="utf-8", check=True)


@pytest.fixture
async def released(either_ledger):
    """Restores the dump of format 1, and gives what the release said about it."""
    database = either_ledger.partition(":")[0]
    await restore(either_ledger, (HERE / f"{database}.sql").read_text(encoding="utf-8"))
    return json.loads((HERE / f"{database}.json").read_text())


@pytest.fixture
async def second(either_ledger, tmp_path):
    """The same for format 2, with its files and checkpoints, all moved from their folder to the test's."""
    stem = format2.HERE / either_ledger.partition(":")[0]
    dump, said = (stem.with_suffix(suffix).read_text(encoding="utf-8") for suffix in (".sql", ".json"))
    then, now = format2.named_after(json.loads(said)["folder"]), format2.named_after(tmp_path)
    for old, new in zip(then, now, strict=True):
        dump, said = dump.replace(old, new), said.replace(old, new)
    await restore(either_ledger, dump)
    await run("tar", "-xpf", stem.with_suffix(".tar.gz"), "--no-same-owner", cwd=tmp_path, check=True)
    (tmp_path / format2.CHECKPOINTS / then[1]).rename(tmp_path / format2.CHECKPOINTS / now[1])
    return json.loads(said)


def as_released(now, then):
    """`now` without the fields that later releases have added."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: as_released(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return [as_released(*pair) for pair in zip(now, then, strict=True)]
    return now


async def test_what_the_release_left_open_can_be_finished(released, either_ledger, stack, tmp_path):
    site = await stack.enter_async_context(deployed(either_ledger, tmp_path))
    ads, store, plans = site.ads, site.store, released["plans"]
    ads.floors, store.data = released["floors"], released["store"]
    token, intent, batch, stuck = (plans[name]["id"] for name in ("pending", "intent", "batch", "stuck"))

    async def read(*command):
        return json.loads(await site.cutonce(*command, "--json"))

    # Everything reads as it did, although several processes are the first to open the ledger.
    waiting, *shown = await asyncio.gather(read("pending"), *(read("show", plan["id"]) for plan in plans.values()))
    assert [(each["id"], each["status"]) for each in waiting] == [(token, "pending"), (stuck, "needs_attention")]
    assert as_released(dict(zip(plans, shown, strict=True)), plans) == plans

    # The token is honoured only if the backend's identity, the call's key and the plan's fingerprint are unchanged.
    async with site.serving(ADS_POLICY) as proxy:
        again = await proxy.call("disable_mediation_group", groupId="g1")
        assert (again["status"], again["confirmToken"], ads.disabled) == ("needs_approval", token, [])
        await site.cutonce("approve", token, "--yes")
        for _ in range(2):
            answer = await proxy.call("disable_mediation_group", groupId="g1", confirmToken=token)
            assert (answer, ads.disabled) == ({"disabled": "g1"}, ["g1"])

    assert (ads.floors["home"], ads.floors["video"]) == ({"a": 2, "b": 2, "c": 2}, {"a": 7})
    assert store.data != {"greeting": "héllo"}
    await asyncio.gather(
        site.cutonce("undo", intent, "-c", ADS_POLICY, "--yes"),
        site.cutonce("undo", batch, "-c", TWO_BACKENDS, "--yes"),
        site.cutonce("resolve", stuck, "--note", "The floor is right."),
    )
    assert ads.floors == {"home": {"a": 1.5, "b": 0.5, "c": 3.0}, "feed": {"a": 1.0}, "video": {"a": 4.25}}
    assert store.data == {"greeting": "héllo"}

    waiting, resolved, log = await asyncio.gather(read("pending"), read("show", stuck), read("log"))
    assert (waiting, resolved["status"]) == ([], "resolved")
    assert resolved["reason"] == plans["stuck"]["reason"] + " Resolved: The floor is right."
    old_ids = {call["id"] for call in released["log"]}
    assert as_released([call for call in log if call["id"] in old_ids], released["log"]) == released["log"]
    assert [call["tool"] for call in log if call["id"] not in old_ids].count("disable_mediation_group") == 3


async def test_the_first_releases_writes_gain_their_subjects(released, either_ledger):
    async with Ledger(either_ledger) as ledger:
        writes = [step for name in ("intent", "batch") for step in await ledger.steps(released["plans"][name]["id"])]
    named = [["adUnitId", "network"]] * 4 + [["key"]]
    undos = [[{"args": {name: step.args[name] for name in names}}] for step, names in zip(writes, named, strict=True)]
    assert [step.subject for step in writes] == [subject(s.args, (), u) for s, u in zip(writes, undos, strict=True)]


async def test_the_first_releases_undo_is_still_known_as_one(either_ledger):
    database = either_ledger.partition(":")[0]
    plans = json.loads((HERE / f"{database}.json").read_text())["plans"]
    run, undo = plans["intent"]["id"], plans["batch"]["id"]
    table = "plans" if database == "sqlite" else "public.plans"
    link = f"UPDATE {table} SET undoes = '{run}' WHERE id = '{undo}';"
    await restore(either_ledger, (HERE / f"{database}.sql").read_text(encoding="utf-8") + link)
    async with Ledger(either_ledger) as ledger:
        assert (await ledger.plans.undoing(run)).id == undo
        assert {step.state for step in await ledger.steps(run)} == {"undone"}
        assert undo not in [each.plan_id for each in await ledger.writes_since(await ledger.plans.get(run))]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


async def test_the_second_releases_runs_and_checkpoints_can_be_taken_back(second, either_ledger, stack, tmp_path):
    site = await stack.enter_async_context(format2.site_in(tmp_path, either_ledger))
    ads, plans, project = site.ads, second["plans"], tmp_path / "project"
    ads.floors, ids = second["floors"], {name: plan["id"] for name, plan in plans.items()}

    outputs = await asyncio.gather(*(site.cutonce("show", each, "--json") for each in ids.values()))
    for (name, plan), shown in zip(plans.items(), map(json.loads, outputs), strict=True):
        if name.endswith(("undone", "rewound")):  # The release said `applied` here, and "Undone" in words.
            shown["status"] = plan["status"]
        assert as_released(shown, plan) == plan, name
    assert "-print('one')\n+two\n" in await site.cutonce("diff", "coding")
    assert "-two\n+2\n" in await site.cutonce("diff", second["session"])

    assert contents(project) == {"main.py": b"two\n", "new.txt": b"old\r\n"}
    await site.cutonce("rewind", "coding", "--yes")
    assert contents(project) == format2.PROJECT
    git = await run("sh", "-c", "git log --format=%s && git status --short", cwd=project)
    assert git.stdout == "first\n"
    await site.cutonce("undo", ids["hook rewind"], "--yes")
    assert contents(project) == format2.PROJECT | {"draft.txt": b"draft\n"}

    assert contents(tmp_path / "files") == {"notes.txt": b"tea\n", "list.txt": b"one\n2\n"}
    assert ads.floors["home"] == {"a": 2, "b": 2, "c": 2}
    await site.cutonce("rewind", second["session"], "--yes")
    assert ads.floors == {"home": {"a": 1.5, "b": 0.5, "c": 3.0}, "feed": {"a": 1.0}, "video": {"a": 4.25}}
    assert contents(tmp_path / "files") == format2.FILES

    await site.cutonce("approve", ids["waiting"], "--yes")
    async with site.serving(tmp_path / "cutonce.yaml") as proxy:
        answer = await proxy.call("disable_group", groupId="g1", confirmToken=ids["waiting"])
    assert (answer, ads.disabled) == ({"disabled": "g1"}, ["g1"])
