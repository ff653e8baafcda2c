"""A call that a client ran itself is an ordinary run, with an ordinary undo."""

import os

import pytest

from cutonce.backends.launcher import Launcher
from cutonce.calls.answers import Status
from cutonce.calls.caller import LOCAL
from cutonce.engine.undoing.spans import NEVER_ENDED, close_span, open_span
from cutonce.engine.undoing.stored import span_of
from cutonce.ledger.ledger import Ledger
from cutonce.policy.client import hooks_policy
from cutonce.proxy.proxy import Proxy
from tests.support.processes import cutonce


@pytest.fixture
def project(tmp_path):
    (root := tmp_path / "a ${{ project }}").mkdir()
    (root / "kept.txt").write_bytes(b"one\r\n")
    return root


@pytest.fixture
async def proxy(either_ledger, stack):
    ledger = await stack.enter_async_context(Ledger(os.environ["CUTONCE_LEDGER"]))
    return await stack.enter_async_context(Proxy(hooks_policy(None), ledger, Launcher()))


async def begin(proxy, project, command):
    answer = await proxy.call("client.shell", {"command": command, "cwd": str(project), "project": str(project)}, LOCAL)
    assert answer.status is Status.PASSED, answer
    await open_span(proxy.runtime, command, answer)
    return answer.plan_id


async def test_undo_takes_a_call_back_with_no_policy(proxy, project):
    run = await begin(proxy, project, "mv kept.txt moved.txt")
    [step] = await proxy.ledger.steps(run)
    assert (span_of(step), step.leaves) == (None, NEVER_ENDED)

    (project / "kept.txt").rename(project / "moved.txt")
    await close_span(proxy.runtime, "mv kept.txt moved.txt")
    [step] = await proxy.ledger.steps(run)
    assert (span_of(step).project, step.leaves) == (str(project), None)
    assert (await proxy.ledger.plans.get(run)).subject == ["kept.txt", "moved.txt"]
    gone, made = step.changes
    assert (gone["resource"], gone["action"], gone["before"]["bytes"]) == (f"file{project}/kept.txt", "delete", 5)
    assert (made["resource"], made["action"], made["after"]) == (f"file{project}/moved.txt", "create", gone["before"])

    done = await cutonce("undo", run, "--yes")
    assert (done.returncode, "moved.txt" in done.stdout) == (0, True), done.stderr
    assert {each.name: each.read_bytes() for each in project.iterdir()} == {"kept.txt": b"one\r\n"}
    [back] = await proxy.ledger.steps((await proxy.ledger.steps(run))[0].undone_by)
    assert [each["action"] for each in back.changes] == ["create", "delete"]


async def test_undo_keeps_what_a_person_changed_since(proxy, project):
    run = await begin(proxy, project, "make")
    (project / "kept.txt").write_text("the agent's")
    await close_span(proxy.runtime, "make")
    (project / "kept.txt").write_text("the person's")
    done = await cutonce("undo", run, "--yes")
    assert (done.returncode, "kept.txt" in done.stderr) == (1, True)
    assert (project / "kept.txt").read_text() == "the person's"


async def test_a_call_that_changed_nothing_has_nothing_to_take_back(proxy, project):
    run = await begin(proxy, project, "make test")
    await close_span(proxy.runtime, "make test")
    [step] = await proxy.ledger.steps(run)
    assert (step.undo, step.leaves) == (None, None)
    assert "changed nothing" in (await cutonce("undo", run, "--yes")).stderr
