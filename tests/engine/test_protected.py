"""An agent cannot open its own gate."""

import json
import os
from pathlib import Path

import pytest

from cutonce.engine.planning.protected import ProtectedFiles
from tests.support.harness import STORE
from tests.support.programs import need

FREE = "gates: {reversible: allow, destructive: allow}"


@pytest.fixture
def policy(tmp_path):
    for folder in ("project/conf", "project/src", "other"):
        (tmp_path / folder).mkdir(parents=True)
    (policy := tmp_path / "project/conf/cutonce.yaml").touch()
    (tmp_path / "other/soft").symlink_to(policy)
    (tmp_path / "other/folder").symlink_to(policy.parent)
    (tmp_path / "other/dangling").symlink_to(policy.with_suffix(".lock"))
    os.link(policy, tmp_path / "other/hard")
    return policy


def named(policy, args, touches=()):
    args = json.loads(json.dumps(args).replace("@", str(policy.parents[2])))
    return ProtectedFiles([policy, policy.with_suffix(".lock")]).named_by(args, touches, [str(policy.parents[1])])


@pytest.mark.parametrize(
    "args",
    [
        *({"path": each} for each in ("@/project/conf/cutonce.yaml", "conf/cutonce.yaml", "./conf//cutonce.yaml")),
        *({"path": each} for each in ("src/../conf/cutonce.yaml", "gone/../conf/cutonce.yaml", "conf/cutonce.lock")),
        *({"path": f"@/other/{each}"} for each in ("soft", "hard", "dangling", "folder/cutonce.lock", "folder/..")),
        *({"source": each} for each in ("conf", "conf/", ".", "@", "/", "~/project")),
        {"uri": "file://@/project/conf/cutonce%2Eyaml"},
        {"path": "conf/CUTONCE.LOCK"},
        {"edits": [{"paths": ["a", "conf/cutonce.yaml"]}]},
        {"files": {"conf/cutonce.yaml": None}},
        {"cwd": "@/project/conf", "file": "cutonce.yaml"},
        {"command": "sed -i s/a/b/ conf/cutonce.yaml; ls"},
        {"query": "VACUUM INTO '@/project/conf/cutonce.lock'"},
    ],
    ids=str,
)
def test_every_spelling_is_found(policy, args, monkeypatch):
    monkeypatch.setenv("HOME", str(policy.parents[2]))
    assert named(policy, args)


@pytest.mark.parametrize(
    "args",
    [
        *({"path": each} for each in ("src", "conf/other.yaml", "cutonce.yaml", "", "a\0b", "x" * 5000, "file://[")),
        {"path": "README.md", "content": "See conf/cutonce.yaml for the rules."},
        {"repo_path": "@/project", "message": "Mend the tests"},
        {"command": "ls . /"},
    ],
    ids=lambda args: str(args)[:60],
)
def test_other_writes_are_left_alone(policy, args):
    assert named(policy, args) is None


def test_with_touches_only_a_parent_that_is_touched_counts(policy):
    assert named(policy, {"path": "src/a", "oldText": "."}, ["src/a"]) is None
    assert named(policy, {"name": "x"}, [str(policy.parent)]) and named(policy, {"a": "conf/cutonce.yaml"}, ["x"])


async def test_an_edit_of_the_policy_waits_for_a_person_whatever_the_rules_say(guard, tmp_path):
    backend = f"backends: {{fs: {{command: {need('mcp-server-filesystem')}, args: [{tmp_path}], pack: filesystem}}}}"
    proxy = await guard("version: 1", backend, FREE, "builtins: [batch]")
    before = proxy.path.read_text()
    edit = {"path": proxy.path.name, "edits": [{"oldText": "version: 1", "newText": "version: 1 # edited"}]}
    answer = await proxy.call("edit_file", **edit)
    batch = await proxy.call("batch", calls=[{"tool": "edit_file", "args": edit}])
    ledger = await proxy.call("move_file", source=str(tmp_path / "ledger.db-wal"), destination=str(tmp_path / "x"))
    assert [each["status"] for each in (answer, batch, ledger)] == ["needs_approval"] * 3
    assert (proxy.path.name in answer["notice"], proxy.path.read_text(), Path("x").exists()) == (True, before, False)
    await proxy.approve(answer["confirmToken"])
    await proxy.result("edit_file", **edit, confirmToken=answer["confirmToken"])
    assert "# edited" in proxy.path.read_text()


async def test_a_rejection_holds_for_a_tool_that_is_otherwise_always_allowed(store, guard):
    proxy = await guard(STORE, FREE)
    await proxy.reject((await proxy.call("put", key=str(proxy.path), value=1))["confirmToken"])
    assert ((await proxy.call("put", key=str(proxy.path), value=1))["status"], store.called("put")) == ("rejected", [])


async def test_a_name_that_is_known_only_after_a_write_stops_the_run(store, guard):
    intent = """
    intents:
      relay:
        input: {type: object, properties: {name: {type: string}}}
        apply:
          - {id: made, call: s.put, with: {key: "${{ args.name }}", value: 1}, leaves: A key.}
          - {call: s.put, with: {key: "${{ made.data.key + '.yaml' }}", value: 1}}
    """
    proxy = await guard(STORE, FREE, intent)
    assert (await proxy.call("relay", name=proxy.path.stem))["status"] == "rolled_back"
    assert proxy.path.name not in store.data


async def test_the_settings_that_hold_hooks_need_a_person_through_mcp_too(store, guard):
    proxy = await guard(STORE, FREE)
    assert (await proxy.call("put", key="/any/project/.claude/settings.json", value=1))["status"] == "needs_approval"
    await proxy.result("put", key="/any/project/.claude/notes.md", value=1)
    assert len(store.called("put")) == 1
