"""An approval of a command covers the loss that was shown."""

import asyncio

import pytest

from cutonce.shell.losses import has_grown
from tests.hooks.test_front import start  # noqa: F401
from tests.support.processes import eventually


@pytest.fixture
def folder(home):
    (path := home / "scratch").mkdir()
    (path / "run.log").write_text("one\n")
    return path


@pytest.mark.parametrize("wait", [0, 60])
async def test_a_loss_that_has_grown_is_asked_about_again(start, folder, wait):  # noqa: F811
    agent = await start(wait=wait)
    asking = asyncio.create_task(agent.ask(f"rm -rf {folder}"))
    await eventually(agent.ledger.plans.waiting)
    await asyncio.wait([asking], timeout=0.2)
    for number in range(200):
        (folder / f"{number}.txt").write_text("work")
    await agent.approve()
    refusal = await asking if wait else await agent.ask(f"rm -rf {folder}")
    assert ("It would lose 201 files" in refusal, len(list(folder.iterdir()))) == (True, 201)

    await agent.approve()
    (folder / "run.log").write_text("one\ntwo\n")
    run = await agent.ledger.plans.get((await agent.run(f"rm -rf {folder}")).plan_id)
    assert (folder.exists(), run.impact["files"]["count"], run.impact["files"]["bytes"]) == (False, 201, 808)


@pytest.mark.parametrize(
    ("now", "grown"),
    [
        ({}, False),
        ({"count": 5, "bytes": 1}, False),
        ({"count": 510, "bytes": 1_000_000}, False),
        ({"count": 511}, True),
        ({"bytes": 2_000_000}, True),
        ({"complete": False}, True),
        ({"paths": ["/a", "/b"]}, True),
    ],
)
def test_only_as_much_as_a_log_grows_is_covered(now, grown):
    shown = {"paths": ["/a"], "count": 500, "bytes": 1000, "complete": True}
    assert has_grown({"files": shown}, {"files": shown | now}) is grown


def test_a_loss_of_a_kind_that_was_not_shown_has_grown():
    commits = [{"branch": "origin/main", "count": count, "newest": []} for count in (1, 2)]
    assert has_grown({"commits": commits[:1]}, {"commits": commits[1:]})
    assert has_grown({}, {"files": {"paths": ["/a"], "count": 1, "bytes": 0, "complete": True}})
    assert not has_grown({"commits": commits}, {"commits": commits})
