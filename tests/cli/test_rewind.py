"""`cutonce rewind`, `diff` and `sessions`, with the real filesystem and git servers."""

import contextlib
import json
import os
import random
import re
import subprocess

import pytest
from mcp import Client, StdioServerParameters

from cutonce.calls.caller import LOCAL, Caller
from tests.support.harness import ADS, STORE
from tests.support.processes import CUTONCE, cutonce, forked
from tests.support.programs import ROOT, need

START = {"a.txt": "one\n", "b.txt": "two\n", "c.txt": "three\n"}


class Project:
    def __init__(self, root):
        self.root = root
        self.proxy = None

    def __getitem__(self, name):
        return str(self.root / name)

    @property
    def files(self):
        return {each.name: each.read_text() for each in self.root.iterdir() if each.is_file()}

    def git(self, *args):
        command = ["git", "-C", self.root, "-c", "user.name=n", "-c", "user.email=n@example.com", *args]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    async def call(self, tool, session="chat", **args):
        answer = await self.proxy.proxy.call(tool, args, LOCAL.in_session(session))
        assert answer.plan_id and not answer.result.get("isError"), answer
        return answer.plan_id

    async def write(self, name, content, **options):
        return await self.call("write_file", path=self[name], content=content, **options)

    async def edit(self, name, old, new):
        return await self.call("edit_file", path=self[name], edits=[{"oldText": old, "newText": new}])


@pytest.fixture
def folder(tmp_path):
    (root := tmp_path / "project").mkdir()
    for name, text in START.items():
        (root / name).write_text(text)
    return Project(root)


@pytest.fixture
async def project(folder, guard):
    backend = {"pack": "filesystem", "command": need("mcp-server-filesystem"), "args": [str(folder.root)]}
    folder.proxy = await guard(f"version: 1\ngates: {{reversible: allow}}\nbackends: {json.dumps({'s': backend})}")
    return folder


@contextlib.asynccontextmanager
async def wrapped(root, *args, **variables):
    flags = ["wrap", "--set", "gates.reversible=allow", *args]
    server = StdioServerParameters(command=CUTONCE, args=flags, cwd=root, env=os.environ | variables)
    async with Client(server, mode="legacy") as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, result

        yield call


async def test_several_wrapped_servers_go_back_with_one_bare_command(folder):
    folder.git("init", "-qb", "main")
    folder.git("add", ".")
    folder.git("commit", "-qm", "start")
    async with (
        wrapped(folder.root, "--pack", "filesystem", "--", need("mcp-server-filesystem"), ".") as files,
        wrapped(folder.root, "--pack", "git", "--", need("mcp-server-git")) as git,
    ):
        await git("git_create_branch", repo_path=folder[""], branch_name="work")
        await git("git_checkout", repo_path=folder[""], branch_name="work")
        await files("write_file", path="a.txt", content="first\n")
        await files("edit_file", path=folder["a.txt"], edits=[{"oldText": "first", "newText": "second"}])
        await files("move_file", source="a.txt", destination="moved.txt")
        await files("write_file", path="moved.txt", content="third\n")
        await git("git_add", repo_path=folder[""], files=["."])
        await files("write_file", path="b.txt", content="changed\n")
    changed = folder.files

    (below := folder.root / "below").mkdir()
    bare = {"cwd": below, "env": os.environ | {"PATH": "/usr/bin:/bin"}}
    declined = await cutonce("rewind", stdin="n\n", **bare)
    assert (declined.returncode, folder.files) == (1, changed)
    assert "The branch work." in declined.stdout
    done = await cutonce("rewind", stdin="y\n", **bare)
    assert done.returncode == 0, done.stderr
    assert (folder.files, folder.git("status", "-sb")) == (START, "## main")


async def test_any_mix_of_writes_to_a_few_files_goes_back(project):
    chance, files, folders = random.Random(1), list(START), ["."]
    for i in range(40):
        kind, name, new = chance.randrange(5), chance.choice(files), f"{chance.choice(folders)}/{i}"
        if kind == 0:
            await project.write(name, f"{i}\n")
        elif kind == 1:
            await project.edit(name, "\n", f" {i}\n")
        elif kind == 2:
            await project.call("move_file", source=project[name], destination=project[new])
            files[files.index(name)] = new
        elif kind == 3:
            await project.call("create_directory", path=project[new])
            folders.append(new)
        else:
            await project.write(new, "new\n")
            files.append(new)
    done = await cutonce("rewind", "--yes")
    assert done.returncode == 0, done.stderr
    assert {each.name: each.read_text() for each in project.root.iterdir() if ".undone-" not in each.name} == START


async def test_diff_is_the_net_change_and_then_the_other_writes(project):
    await project.write("a.txt", "draft\n")
    await project.edit("a.txt", "draft", "final \x1b[2J")
    await project.write("new.txt", "new\n")
    await project.call("move_file", source=project["b.txt"], destination=project["d.txt"])
    diff, _, others = (await cutonce("diff")).stdout.partition("\n# Other writes")
    assert diff == (
        "--- a/project/a.txt\n+++ b/project/a.txt\n@@ -1 +1 @@\n-one\n+final \\x1b[2J\n"
        "--- /dev/null\n+++ b/project/new.txt\n@@ -0,0 +1 @@\n+new\n"
    )
    assert ("move_file" in others, "write_file" in others) == (True, False)
    assert f"path: {project['b.txt']} → {project['d.txt']}" in others
    [listed] = json.loads((await cutonce("sessions", "--json")).stdout)
    assert (listed["id"], listed["runs"], "project/a.txt" in listed["changed"]) == ("chat", 4, True)


async def test_a_rewind_can_be_undone_and_made_again(either_ledger, project):
    first = await project.write("a.txt", "1\n")
    await project.edit("a.txt", "1", "2")
    await project.call("move_file", source=project["a.txt"], destination=project["d.txt"])
    await project.write("new.txt", "new\n")
    changed, policy = project.files, ("-c", project.proxy.path, "--yes")
    for _ in range(2):
        assert (await cutonce("rewind", *policy)).returncode == 0
        assert project.files == START | {name: "new\n" for name in project.files if name.startswith("new.txt.undone-")}
        rewind = await project.proxy.ledger.plans.undoing(first)
        assert (rewind.tool, rewind.state) == ("rewind", "applied")
        redone = await cutonce("undo", rewind.id, *policy)
        assert (redone.returncode, project.files) == (0, changed), redone.stderr
        assert await project.proxy.ledger.plans.undoing(first) is None


async def test_an_undo_shows_from_what_to_what(project):
    run = await project.write("a.txt", "agent\n")
    done = await cutonce("undo", run, "--yes", check=True)
    assert re.search(r"Changes.*-agent.*\+one", done.stdout, re.S), done.stdout
    [change] = (await project.proxy.ledger.plans.undoing(run)).changes
    assert (change["before"], change["after"]) == ({"text": "agent\n"}, {"text": project.files["a.txt"]})


@pytest.mark.parametrize("how", ["afterwards", "between", "another session"])
async def test_what_someone_else_changed_stops_it_or_is_left_alone(project, how):
    await project.write("a.txt", "agent\n")
    await project.write("b.txt", "agent\n")
    if how == "another session":
        await project.write("b.txt", "agent\n", session="other")
    else:
        (project.root / "b.txt").write_text("agent\nperson\n")
    if how == "between":
        await project.edit("b.txt", "agent", "again")
    await project.write("c.txt", "agent\n")
    before, times = project.files, [each.stat().st_mtime_ns for each in project.root.iterdir()]

    refused = await cutonce("rewind", "chat", "--yes")
    assert (refused.returncode, "b.txt" in refused.stderr, "a.txt" in refused.stderr) == (1, True, False)
    assert times == [each.stat().st_mtime_ns for each in project.root.iterdir()]
    assert (await cutonce("rewind", "chat", "--yes", "--skip-changed")).returncode == 0
    assert project.files == START | {"b.txt": before["b.txt"]}


async def test_a_change_that_shows_only_on_the_way_puts_everything_back(project):
    await project.write("a.txt", "agent\n")
    await project.write("b.txt", "agent\n")
    (project.root / "b.txt").write_text("person\n")
    await project.call("move_file", source=project["b.txt"], destination=project["d.txt"])
    await project.write("c.txt", "agent\n")
    before = project.files
    refused = await cutonce("rewind", "--yes")
    assert (refused.returncode, "b.txt has changed" in refused.stderr, project.files) == (1, True, before)
    skipped = await cutonce("rewind", "--yes", "--skip-changed")
    assert ("b.txt has changed" in skipped.stdout, project.files) == (True, START | {"b.txt": "person\n"})


async def test_to_keeps_that_run_and_since_takes_all_of_the_folder_s_sessions(project):
    await project.write("a.txt", "old session\n", session="old")
    kept = await project.write("a.txt", "kept\n")
    await project.write("a.txt", "dropped\n")
    await cutonce("rewind", "--to", kept[:8], "--yes")
    assert project.files["a.txt"] == "kept\n"
    assert "not a run of this session" in (await cutonce("rewind", "old", "--to", kept)).stderr
    await cutonce("rewind", "--since", "1h", "--yes")
    assert project.files == START
    again = await cutonce("rewind")
    assert (again.returncode, "nothing to take back" in again.stdout) == (0, True)


@pytest.mark.parametrize(
    ("passed", "boundary"),
    [(1, "undoing journalled"), (1, "undoing journalled sent done"), (2, "undoing"), (2, "undoing journalled sent")],
    ids=["before a move", "after a move", "before a write", "after a write"],
)
async def test_a_rewind_that_is_killed_is_finished_by_the_next(project, tmp_path, boundary, passed):
    await project.write("a.txt", "1\n")
    await project.write("a.txt", "2\n")
    await project.call("move_file", source=project["a.txt"], destination=project["d.txt"])
    last = await project.write("b.txt", "3\n")
    changed = project.files
    (tmp_path / "trap").write_text(f"SIGKILL {'undoing journalled sent done undone ' * passed}{boundary}")
    killed = await forked(ROOT / "tests/support/crashing.py", "rewind", "--yes")
    assert killed.returncode == -9, killed.stderr

    done = await cutonce("rewind", "--yes")
    assert (done.returncode, project.files) == (0, START), done.stderr
    assert await project.proxy.ledger.plans.waiting() == []
    assert await project.proxy.ledger.plans.undoing(last)
    if boundary.endswith("sent"):
        redone = await cutonce("undo", done.stdout.split()[-1].strip("`."), "--yes")
        assert (redone.returncode, project.files) == (0, changed), redone.stderr


ONBOARD = """
gates: {undoable: allow}
intents:
  onboard:
    apply:
      - id: made
        call: s.create
        with: {value: 0}
        undo:
          - {id: found, call: s.get, with: {key: "${{ result.data.key }}"}}
          - {require: found.data.value == 2, message: It is in use.}
          - {call: s.delete, with: {key: "${{ result.data.key }}"}}
      - {call: s.put, with: {key: "${{ made.data.key }}", value: 1}, undo: covered}
      - {call: s.put, with: {key: "${{ made.data.key }}", value: 2}, undo: covered}
"""


async def test_a_covered_write_goes_back_with_the_earlier_one_and_only_then(store, guard):
    proxy, before = await guard(STORE, ONBOARD), dict(store.data)
    runs = [(await proxy.call("onboard"))["planId"] for _ in range(2)]

    async def states():
        return [{step.state for step in await proxy.ledger.steps(run)} for run in runs]

    store.data["id1"] = "a person's"
    assert "It is in use." in (await cutonce("rewind", "--yes")).stderr
    await cutonce("rewind", "--yes", "--skip-changed", check=True)
    assert (store.data, await states()) == (before | {"id1": "a person's"}, [{"done"}, {"undone"}])
    store.data["id1"] = 2
    await cutonce("rewind", "--yes", check=True)
    assert (store.data, await states()) == (before, [{"undone"}, {"undone"}])


async def test_a_credential_is_never_kept_and_is_asked_for(ads, guard, tmp_path, monkeypatch):
    monkeypatch.setenv("ADS_TOKEN", "hunter2-hunter2")
    with_key = ADS.replace("    url:", '    headers: {Authorization: "Bearer ${ADS_TOKEN}"}\n    url:', 1)
    proxy, before = await guard(with_key), dict(ads.floors["home"])
    await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=2)
    await proxy.apply("align_ecpm_floors", adUnitId="home", targetFloor=4)
    assert not any(b"hunter2" in each.read_bytes() for each in tmp_path.glob("ledger.db*"))

    monkeypatch.delenv("ADS_URL")
    without = await cutonce("rewind", "--yes", env={k: v for k, v in os.environ.items() if k != "ADS_TOKEN"})
    assert (without.returncode, "cannot reach" in without.stderr, "ADS_TOKEN" in without.stderr) == (1, True, True)
    assert (await cutonce("rewind", "--yes")).returncode == 0
    assert ads.floors["home"] == before


async def test_a_wrapped_command_with_a_credential_must_be_given_again(folder, tmp_path):
    script = tmp_path / "server"
    script.write_text(f"#!/bin/sh\nexec {need('mcp-server-filesystem')} {folder.root}\n")
    script.chmod(0o755)
    server = ["--pack", "filesystem", "--", str(script), "ghp_0123456789abcdefghij"]
    async with wrapped(tmp_path, *server) as files:
        await files("write_file", path=folder["a.txt"], content="changed\n")
    assert not any(b"ghp_" in each.read_bytes() for each in tmp_path.glob("ledger.db*"))
    assert "Give it after `--`" in (await cutonce("rewind", "--yes")).stderr
    assert ((await cutonce("rewind", "--yes", *server)).returncode, folder.files) == (0, START)


async def test_a_session_belongs_to_its_caller(project):
    await project.write("a.txt", "local\n")
    await project.proxy.result("write_file", Caller("bot", session="chat"), path=project["b.txt"], content="bot\n")
    assert "--caller" in (await cutonce("rewind", "chat", "--yes")).stderr
    await cutonce("rewind", "chat", "--caller", "bot", "--yes")
    assert project.files == START | {"a.txt": "local\n"}


async def test_with_no_session_it_says_where_to_look():
    for arguments in (["rewind"], ["diff", "nothing"]):
        done = await cutonce(*arguments, env={k: v for k, v in os.environ.items() if k != "CUTONCE_LEDGER"})
        assert (done.returncode, "`cutonce sessions`" in done.stderr) == (1, True)
