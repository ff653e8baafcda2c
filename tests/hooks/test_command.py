"""The real command and its resident, and all that can go wrong between them."""

import asyncio
import json
import os
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from cutonce.approvals import actions
from cutonce.files.places import checkpoints_folder, residents_folder
from cutonce.hooks import command, resident
from cutonce_adapters.hooks.clients import CLIENTS
from tests.support.processes import cutonce, eventually, is_running, run


def event(project, text, client="claude", **fields):
    return CLIENTS[client].event(text, str(project), "one") | fields


def refusal(done):
    """What the model is told, or None if the hook had no objection."""
    assert "Traceback" not in done.stderr
    if done.returncode == 2:
        return done.stderr
    assert done.returncode == 0
    return json.loads(done.stdout)["hookSpecificOutput"]["permissionDecisionReason"] if done.stdout else None


def resident_id():
    [lock] = Path(residents_folder()).glob("*.lock")
    return int(lock.read_text())


async def test_racing_hooks_share_one_private_resident_which_stop_ends(hook, project, ledger):
    (project / "cutonce.yaml").write_text("version: 1\nunlisted: deny")  # Never read.
    os.chdir(project)
    answers = await asyncio.gather(*(hook(event(project, f"ls {i}")) for i in range(6)))
    assert [(each.returncode, each.stdout, each.stderr) for each in answers] == [(0, "", "")] * 6
    [address] = Path(residents_folder()).glob("*.sock")
    serving = [each.pid for each in psutil.process_iter(["cmdline"]) if str(address) in (each.info["cmdline"] or ())]
    pid = resident_id()
    assert serving == [pid]
    assert [stat.S_IMODE(each.stat().st_mode) for each in (address.parent, address)] == [0o700, 0o600]

    assert (await cutonce("hook", "stop")).stdout == "Stopped.\n"
    await eventually(lambda: not is_running(pid))
    assert len(await ledger.audit.latest(100)) == 6


async def test_a_broken_event_is_refused_and_another_tools_is_ignored(hook, project, ledger):
    good = event(project, "ls")
    broken = ["", "{", "[]", "[" * 100_000, good | {"tool_input": None}, good | {"cwd": "here"}, {"tool_name": "Bash"}]
    for each in broken:
        said = refusal(await hook(each))
        assert "The event cannot be read" in said and "cutonce hook uninstall claude" in said
    for each in (good | {"tool_name": "mcp__files__delete"}, good | {"hook_event_name": "Stop"}):
        assert refusal(await hook(each)) is None
    await cutonce("hook", "stop")
    assert await ledger.audit.latest(100) == []


async def test_a_killed_resident_refuses_what_it_held_and_its_successor_goes_on(hook, project, precious, ledger):
    moving = event(project, "mv old.txt new.txt")
    assert refusal(await hook(moving)) is None
    (project / "old.txt").rename(project / "new.txt")
    held = asyncio.create_task(hook(event(project, f"rm {precious}")))
    await eventually(ledger.plans.waiting)
    os.kill(resident_id(), signal.SIGKILL)
    assert "ended before it had answered" in refusal(await held)

    assert refusal(await hook(moving | {"hook_event_name": "PostToolUse"})) is None
    [move] = await ledger.plans.history(9)
    assert move.subject == ["new.txt", "old.txt"]


async def test_an_approval_outlasts_a_client_that_has_left(hook, project, precious, ledger):
    held = event(project, f"rm {precious}")
    words = [sys.executable, "-m", "cutonce", "hook", "claude"]
    with subprocess.Popen(words, stdin=subprocess.PIPE) as leaving:
        leaving.stdin.write(json.dumps(held).encode())
        leaving.stdin.close()
        [plan] = await eventually(ledger.plans.waiting)
        leaving.kill()
    await hook(event(project, "ls"))  # By its answer, the resident has seen the other one leave.
    await actions.approve(ledger, plan, "person")
    assert refusal(await hook(held)) is None


async def test_a_silent_resident_is_given_up_on(hook, project, monkeypatch):
    await hook(listing := event(project, "ls"))
    os.kill(resident_id(), signal.SIGSTOP)
    monkeypatch.setattr(command, "PATIENCE", 0.2)
    with pytest.raises(command.HookError, match="does not answer"):
        command.ask("claude", None, json.dumps(listing).encode())


async def test_an_upgrade_replaces_the_resident(hook, project, monkeypatch):
    await hook(listing := event(project, "ls"))
    old = resident_id()
    monkeypatch.setattr(command, "__version__", "99")
    assert command.ask("claude", None, json.dumps(listing).encode()) == b""
    assert resident_id() != old
    await eventually(lambda: not is_running(old))


async def test_it_follows_its_policy(hook, project, write_policy):
    policy, listing = write_policy("version: 1"), event(project, "ls")
    assert refusal(await hook(listing, policy=policy)) is None
    policy.write_text("version: 1\nrules: 3")
    assert f"{policy}:2" in refusal(await hook(listing, policy=policy))
    policy.write_text("version: 1\ndeny: [{tools: client.*, reason: Not today.}]")
    assert "Not today." in refusal(await hook(listing, policy=policy))


async def test_a_ledger_that_cannot_be_opened_refuses_and_a_closing_event_only_warns(hook, project, monkeypatch):
    monkeypatch.setenv("CUTONCE_LEDGER", str(project / "main.py"))
    assert "The ledger" in refusal(await hook(event(project, "ls")))
    done = await hook(event(project, "make", hook_event_name="PostToolUse"))
    assert (done.returncode, done.stdout, "cannot be taken back" in done.stderr) == (1, "", True)


async def test_a_folder_that_others_can_reach_is_refused(hook, project):
    os.makedirs(residents_folder())
    os.chmod(residents_folder(), 0o777)
    assert "Other users can reach" in refusal(await hook(event(project, "ls")))


async def test_an_idle_resident_deletes_old_checkpoints_and_ends(hook, project, write_policy, monkeypatch, tmp_path):
    await hook(event(project, "make"))
    assert list(Path(checkpoints_folder()).glob("*/contents.db"))
    monkeypatch.setattr(resident, "IDLE", 0.5)
    listener = socket.create_server("idle.sock", family=socket.AF_UNIX)
    policy = write_policy("version: 1\naudit: {retention: 50ms}")
    await resident.Resident(listener, os.open("lock", os.O_CREAT), str(tmp_path / "idle.sock"), "", policy).serve()
    assert not list(Path(checkpoints_folder()).glob("*/contents.db"))


async def test_the_command_imports_next_to_nothing(project):
    words = [sys.executable, "-X", "importtime", "-m", "cutonce", "hook", "claude"]
    for _ in range(2):  # The first starts the resident.
        done = await run(*words, stdin=json.dumps(event(project, "ls")))
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "cutonce.hooks.command" in imported
    assert imported.isdisjoint({"asyncio", "click", "json", "socket", "subprocess", "cutonce_adapters"})


async def test_a_deleted_ledger_refuses_one_call_and_not_the_rest(hook, project):
    assert refusal(await hook(event(project, "touch a"))) is None
    Path(os.environ["CUTONCE_LEDGER"].removeprefix("sqlite:///")).unlink()
    assert "deleted or replaced" in refusal(await hook(event(project, "touch b")))
    assert refusal(await hook(event(project, "touch c"))) is None
